// Who reaches the hosts of each zone.

import { h } from "../dom.js";
import { counted, elapsed } from "../format.js";
import { card, entry, mark } from "../parts.js";

/** @param {ZoneWorker[]} workers */
export const workersCard = (workers) => card("Workers", h("ul", "entries", ...workers.map(worker)));

/** @param {Zone[]} zones */
export const unservedZones = (zones) =>
  zones
    .filter(({ workers }) => workers === 0)
    .map(({ name }) => h("p", "notice error", `Zone ${name} has no worker, so its hosts wait.`));

/** @param {ZoneWorker} worker */
function worker({ zone, name, version, connections, last_heard, refusal }) {
  return entry(
    [h("span", "name", mark(refusal ? "error" : "ready"), zone), h("span", "muted", name)],
    counted(connections, "connection"),
    `version ${version}, heard ${elapsed(last_heard, null)} ago`,
    refusal && h("div", "", `It gets no work: ${refusal}`),
  );
}
