// A playbook's `PLAY RECAP`, once it has ended.

import { nodeHref } from "../address.js";
import { get, path } from "../api.js";
import { fill, h } from "../dom.js";
import { byName, counted, number } from "../format.js";
import { card, failure, table } from "../parts.js";
import { poll } from "../poll.js";

const MOST_HOSTS = 50;
const COUNTS = /** @type {const} */ ([
  "ok",
  "changed",
  "unreachable",
  "failed",
  "skipped",
  "rescued",
  "ignored",
]);

/**
 * @param {HTMLElement} place
 * @param {string} id
 * @param {() => Deployment} deployment Gives its latest state.
 * @param {AbortSignal} signal
 */
export function showRecap(place, id, deployment, signal) {
  poll({ pauseMs: 500, signal, onRefusal: (message) => fill(place, failure(message)) }, async () => {
    const { ended_at, stage } = deployment();
    if (!ended_at || !stage) return ended_at !== null;
    /** @type {HostRecap[]} */
    const hosts = await get(path`/deployments/${id}/recap`, signal);
    const hasFailed = (/** @type {HostRecap} */ host) => Number(host.failed + host.unreachable > 0);
    hosts.sort((a, b) => hasFailed(b) - hasFailed(a) || byName(a.node, b.node));
    const columns = COUNTS.filter((name) => hosts.some((host) => host[name] > 0));
    const rows = hosts
      .slice(0, MOST_HOSTS)
      .map((host) => [
        [h("a", { href: nodeHref(id, host.node), className: "name" }, host.node)],
        ...columns.map((name) => [h("span", host[name] ? `toned ${name}` : "muted", number(host[name]))]),
      ]);
    const others = hosts.length - rows.length;
    const more = others > 0 && h("p", "muted more", `and ${counted(others, "other host")}`);
    fill(
      place,
      rows.length > 0 && card("Recap", h("div", "wide", table("recap", ["Host", ...columns], rows)), more),
    );
    return true;
  });
}
