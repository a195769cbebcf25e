// When each task ran, from its first start on any node to its last end. A playbook's batches are drawn apart.

import { get, path } from "../api.js";
import { fill, h, sized } from "../dom.js";
import { counted, duration, number, someOf, stageName } from "../format.js";
import { failure, mark } from "../parts.js";
import { now, poll } from "../poll.js";

const REFRESH_MS = 1000;
/** A graph may give each of its tasks a name of its own, and a playbook may have a batch for each host. */
const MOST_ROWS = 500;
const HOSTS_NAMED = 3;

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
  /** @type {Batch[]} */
  let batches = [];

  /** @returns {Promise<{ span: TaskSpan, batch?: Batch }[]>} */
  async function read() {
    if (!deployment().stage) {
      /** @type {TaskSpan[]} */
      const spans = await get(path`/deployments/${id}/timeline`, signal);
      return spans.map((span) => ({ span }));
    }
    const past = batches.slice(0, -1);
    batches = past.concat(await get(path`/deployments/${id}/batches?skip=${past.length}`, signal));
    return batches.flatMap((batch) => batch.tasks.map((span) => ({ span, batch })));
  }

  poll({ pauseMs: REFRESH_MS, signal, onRefusal: (message) => fill(note, failure(message)) }, async () => {
    const { began_at, ended_at } = deployment();
    if (!began_at) return ended_at !== null;
    const all = await read();
    const ran = all.filter(({ span }) => span.running + span.passed + span.failed + span.rescued > 0);
    const shown = ran.filter(
      ({ span }, index) => index >= ran.length - MOST_ROWS || span.failed || span.running,
    );
    const start = Date.parse(ran[0]?.span.first_started_at);
    const length = Math.max(
      1,
      ran.reduce((latest, { span }) => Math.max(latest, endOf(span)), start) - start,
    );
    const followsTheEnd = rows.scrollHeight - rows.scrollTop - rows.clientHeight < 8;
    const lines = shown.flatMap(({ span, batch }, index) => [
      batch && batch !== shown[index - 1]?.batch && batchRow(batch),
      row(span, start, length, batch !== undefined),
    ]);
    fill(rows, ran.length > 0 && axis(length), ...lines);
    if (followsTheEnd && deployment().state !== "ready") rows.scrollTop = rows.scrollHeight;
    fill(
      note,
      ran.length === 0 && "No task has run. ",
      ran.length > shown.length && `Not shown: ${counted(ran.length - shown.length, "earlier task")}. `,
      all.length > ran.length && `Skipped on every node: ${counted(all.length - ran.length, "task")}.`,
    );
    return ended_at !== null;
  });
}

/** @param {TaskSpan} span */
const endOf = (span) => (span.running || !span.last_ended_at ? now() : Date.parse(span.last_ended_at));

/** @param {number} length */
function axis(length) {
  const header = (/** @type {string} */ className, /** @type {(HTMLElement | string)[]} */ ...content) =>
    h("span", { className, role: "columnheader" }, ...content);
  const ticks = ["0", duration(length / 2), duration(length)].map((tick) => h("span", "", tick));
  const cells = [header("", "Task"), header("ticks", ...ticks), header("counts", "Nodes")];
  return h("div", { className: "axis muted", role: "row" }, ...cells);
}

/** @param {Batch} batch */
function batchRow(batch) {
  const hosts = h("span", "muted", ` ${someOf(batch.hosts, HOSTS_NAMED)}`);
  const header = h("span", { className: "clip", role: "rowheader" }, h("b", "", stageName(batch)), hosts);
  return h("div", { className: "batch", role: "row" }, header);
}

/**
 * @param {TaskSpan} span
 * @param {number} start
 * @param {number} length
 * @param {boolean} isPlaybook
 */
function row(span, start, length, isPlaybook) {
  const { name, failed, rescued, running, passed, ignored, changed } = span;
  const [from, to] = [Date.parse(span.first_started_at), endOf(span)];
  const counts = Object.entries({
    error: failed,
    rescued,
    ignored,
    running,
    changed,
    [isPlaybook ? "ok" : "ready"]: passed - ignored - changed,
  }).filter(([, count]) => count > 0);
  const state = running ? "running" : counts[0][0];
  const bar = sized(h("span", state), { from: (from - start) / length, length: (to - from) / length });
  const tally = (/** @type {[string, number]} */ [state, count]) =>
    h("span", "", mark(state), `${number(count)} ${state === "error" ? "failed" : state}`);
  const title = `${duration(to - from)}, from ${duration(from - start)}`;
  return h(
    "div",
    { role: "row" },
    h(
      "span",
      { className: failed ? "clip failed" : "clip", role: "rowheader", title: name },
      name,
      span.is_handler && h("span", "muted", " handler"),
    ),
    h("span", { className: "track", role: "cell", title }, bar),
    h("span", { className: "counts muted", role: "cell" }, ...counts.map(tally)),
  );
}
