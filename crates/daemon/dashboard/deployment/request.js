// What was asked: what would run, where, and with which variables. It is read only once it is opened.

import { get, path } from "../api.js";
import { fill, h, sized } from "../dom.js";
import { counted, moment, number, someOf } from "../format.js";
import { failure } from "../parts.js";
import { poll } from "../poll.js";

const MOST_NAMES = 30;
const MOST_BATCHES = 300;

/**
 * @param {string} id
 * @param {AbortSignal} signal
 */
export function requestCard(id, signal) {
  const content = h("div", "", h("p", "muted", "Loading…"));
  const card = h(
    "details",
    { className: "card request", ariaLabel: "Request" },
    h("summary", "", "What was asked"),
    content,
  );
  const read = () =>
    poll({ pauseMs: 0, signal, onRefusal: (message) => fill(content, failure(message)) }, async () => {
      /** @type {PlannedRequest} */
      const request = await get(path`/deployments/${id}/request`, signal);
      const plays = request.plays.map((each) => play(each, ""));
      const rollback = request.rollback_plays.map((each) => play(each, "On failure: "));
      fill(content, h("dl", "", ...terms(request)), ...plays, ...rollback);
      return true;
    });
  card.addEventListener("toggle", read, { once: true });
  return card;
}

/** @param {PlannedRequest} request */
function terms(request) {
  const { at, not_after, variables } = request;
  const assignments = Object.entries(variables ?? {}).map(([name, value]) =>
    h("div", "code", `${name} = ${JSON.stringify(value)}`),
  );
  const hidden = request.playbooks.length > 0 && !variables && "not shown to a viewer";
  return Object.entries({
    Reason: request.reason,
    Credentials: request.credentials.join(", "),
    Repair: request.repair && "it mends the broken hosts that it makes ready",
    "Not before": at && moment(at),
    "Not after": not_after && moment(not_after),
    Playbooks: request.playbooks.join(", "),
    "On failure": request.on_failure,
    Inventories: request.inventories.join(", "),
    Limit: request.limit,
    Tags: request.tags.join(", "),
    "Skipped tags": request.skip_tags.join(", "),
    Variables: assignments.length > 0 ? h("div", "", ...assignments) : hidden,
    Folder: request.folder,
    Files: someOf(request.files, MOST_NAMES),
  }).flatMap(([term, value]) => (value ? [h("dt", "muted", term), h("dd", "", value)] : []));
}

/**
 * @param {PlannedPlay} play
 * @param {string} prefix
 */
export function play({ name, harmless, batches, tasks }, prefix) {
  const hosts = batches.slice(0, MOST_BATCHES).map((batch) => h("li", "", someOf(batch, MOST_NAMES)));
  const others = batches.length - hosts.length;
  const size =
    counted(batches.flat().length, "host") +
    (batches.length > 1 ? ` in ${number(batches.length)} batches` : "");
  return h(
    "div",
    "play",
    h("h3", "", prefix + name, harmless && h("span", "tag", "harmless")),
    h(
      "dl",
      "",
      h("dt", "muted", size),
      h("dd", "", h("ol", "", ...hosts), others > 0 && h("p", "muted", `and ${number(others)} more`)),
      h("dt", "muted", counted(tasks.length, "task")),
      h("dd", "", h("ol", "", ...tasks.map(task))),
    ),
  );
}

/** @param {PlannedTask} task */
function task({ name, place, is_handler, depth, action, arguments: given }) {
  const words = Object.entries(given ?? {}).map(
    ([key, value]) => `${key}=${typeof value === "string" ? value : JSON.stringify(value)}`,
  );
  const item = h(
    "li",
    "",
    name,
    is_handler && h("span", "muted", " handler"),
    place && h("span", "muted code", ` ${place}`),
    (words.length > 0 || action !== name) &&
      action &&
      h("div", "code invocation", `${action} ${words.join("\n")}`),
  );
  return sized(item, { depth });
}
