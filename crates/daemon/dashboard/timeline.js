// When each task ran, from its first start on any node to its last end.

import { get, path, poll } from "./api.js";
import { fill, h, sized } from "./dom.js";
import { counted, duration, number } from "./format.js";
import { failure, mark } from "./parts.js";

const REFRESH_MS = 1000;
/** A graph may give each of its tasks a name of its own. */
const MOST_ROWS = 500;

/**
 * @param {HTMLElement} card
 * @param {string} id
 * @param {() => Deployment} deployment Gives its latest state.
 * @param {AbortSignal} signal
 */
export function showTimeline(card, id, deployment, signal) {
  const rows = h("div", { className: "timeline", role: "table", ariaLabel: "Tasks", tabIndex: 0 });
  const note = h("div", "muted more");
  card.append(rows, note);
  const refresh = async () => {
    const { ended_at } = deployment();
    /** @type {TaskSpan[]} */
    const spans = await get(path`/deployments/${id}/timeline`, signal);
    const ran = spans.filter((span) => span.running + span.passed + span.failed > 0);
    const shown = ran.filter((span, index) => index >= ran.length - MOST_ROWS || span.failed || span.running);
    const start = Date.parse(ran[0]?.first_started_at);
    const length = Math.max(1, ran.reduce((latest, span) => Math.max(latest, endOf(span)), start) - start);
    const followsTheEnd = rows.scrollHeight - rows.scrollTop - rows.clientHeight < 8;
    fill(rows, ran.length > 0 && axis(length), ...shown.map((span) => row(span, start, length)));
    if (followsTheEnd && !ended_at) rows.scrollTop = rows.scrollHeight;
    fill(
      note,
      ran.length === 0 && "No task has run. ",
      ran.length > shown.length && `Not shown: ${counted(ran.length - shown.length, "earlier task")}. `,
      spans.length > ran.length && `Skipped on every node: ${counted(spans.length - ran.length, "task")}.`,
    );
    return ended_at !== null;
  };
  poll(REFRESH_MS, signal, refresh, (message) => fill(note, failure(message)));
}

/** @param {TaskSpan} span */
const endOf = (span) => (span.running || !span.last_ended_at ? Date.now() : Date.parse(span.last_ended_at));

/** @param {number} length */
function axis(length) {
  const header = (/** @type {string} */ className, /** @type {(HTMLElement | string)[]} */ ...content) =>
    h("span", { className, role: "columnheader" }, ...content);
  const ticks = ["0", duration(length / 2), duration(length)].map((tick) => h("span", "", tick));
  const cells = [header("", "Task"), header("ticks", ...ticks), header("counts", "Nodes")];
  return h("div", { className: "axis muted", role: "row" }, ...cells);
}

/**
 * @param {TaskSpan} span
 * @param {number} start
 * @param {number} length
 */
function row(span, start, length) {
  const [from, to] = [Date.parse(span.first_started_at), endOf(span)];
  const state = span.running ? "running" : span.failed > span.passed ? "error" : "ready";
  const bar = sized(h("span", state), { from: (from - start) / length, length: (to - from) / length });
  const counts = Object.entries({ error: span.failed, running: span.running, ready: span.passed }).map(
    ([state, count]) => count > 0 && h("span", { title: `${count} ${state}` }, number(count), mark(state)),
  );
  const title = `${duration(to - from)}, from ${duration(from - start)}`;
  return h(
    "div",
    { role: "row" },
    h(
      "span",
      { className: span.failed ? "clip failed" : "clip", role: "rowheader", title: span.name },
      span.name,
    ),
    h("span", { className: "track", role: "cell", title }, bar),
    h("span", { className: "counts", role: "cell" }, ...counts),
  );
}
