// The panel of one node: why it is as it is, its tasks, and their output.

import { get, messageOf, path, poll } from "./api.js";
import { fill, h } from "./dom.js";
import { elapsed, unstyled } from "./format.js";
import { badge, deploymentHref, failure, mark, nodeHref } from "./parts.js";

const REFRESH_MS = 1000;

/**
 * @param {HTMLElement} root
 * @param {string} id
 * @param {string} uid
 * @param {AbortSignal} signal Closes the panel.
 */
export function showNode(root, id, uid, signal) {
  const route = path`/deployments/${id}/nodes/${uid}`;
  const [heading, why] = [h("div", "heading", h("h2", "", `Node ${uid}`)), h("div", "why")];
  const list = h("ol", { className: "tasks", ariaLabel: "Tasks" });
  const output = new OutputView(route, signal);
  const close = h("a", { href: deploymentHref(id), className: "close", ariaLabel: "Close" }, "×");
  const panel = h(
    "aside",
    { className: "panel", ariaLabel: `Node ${uid}`, tabIndex: -1 },
    h("div", "title", heading, close),
    why,
    list,
    output.element,
  );
  /** @type {Task[]} */
  let tasks = [];
  /** @type {number | undefined} The attempt that the viewer chose. Without one, the panel follows the latest. */
  let chosen;

  /** @param {number} attempt */
  function choose(attempt) {
    chosen = attempt;
    draw();
  }

  async function draw() {
    const number = chosen ?? tasks.flatMap((task) => task.attempts).at(-1)?.number;
    const task = tasks.find((task) => task.attempts.some((attempt) => attempt.number === number));
    fill(list, ...tasks.map((each) => taskRow(each, each === task, choose)));
    if (number !== output.attempt)
      list.querySelector("[aria-current=true]")?.scrollIntoView({ block: "nearest" });
    await output.show(task, number, choose);
  }

  const refresh = async () => {
    // The node comes first: if it has ended, what is read next is final.
    /** @type {FleetNode} */
    const node = await get(route, signal);
    fill(heading, h("h2", "", `Node ${uid}`), badge(node.state), h("span", "muted code", node.address));
    const [explanation, read] = await Promise.all([
      get(`${route}/why`, signal),
      get(`${route}/tasks`, signal),
    ]);
    fill(why, ...explain(explanation, id));
    tasks = read;
    await draw();
    return node.state !== "pending" && node.state !== "running" && output.complete;
  };

  const opener = document.activeElement;
  root.append(panel);
  panel.focus();
  const closeOnEscape = (/** @type {KeyboardEvent} */ event) => {
    if (event.key === "Escape" && !document.querySelector("dialog")) close.click();
  };
  document.addEventListener("keydown", closeOnEscape, { signal });
  signal.addEventListener("abort", () => {
    const hadFocus = panel.contains(document.activeElement);
    panel.remove();
    if (hadFocus && opener instanceof HTMLElement) opener.focus();
  });
  poll(REFRESH_MS, signal, refresh, (message) => fill(why, failure(message)));
}

/**
 * @param {Why} why
 * @param {string} id
 */
function explain({ summary, chain }, id) {
  const steps = chain.map(({ node, task, state }) =>
    h(
      "li",
      "",
      mark(state),
      h("span", "name", task),
      node === null ? " (sync point)" : h("span", "", " on ", h("a", { href: nodeHref(id, node) }, node)),
      h("span", "muted", ` · ${state}`),
    ),
  );
  return [h("p", "reason", summary), steps.length > 1 && h("ol", "chain", ...steps)];
}

/**
 * @param {Task} task
 * @param {boolean} isCurrent
 * @param {(attempt: number) => void} choose
 */
function taskRow({ name, state, type, started_at, ended_at, cause, message, attempts }, isCurrent, choose) {
  const last = attempts.at(-1);
  const content = [
    mark(state),
    h("span", { className: "clip", title: name }, name, type && h("span", "muted", ` ${type}`)),
    h("span", "muted", attempts.length > 1 ? `${state}, ${attempts.length} attempts` : state),
    h("span", "muted aside", last && elapsed(started_at, ended_at)),
  ];
  if (!last) return h("li", "", h("div", "", ...content, h("span", "said muted", message ?? cause)));
  const properties = {
    ariaCurrent: `${isCurrent}`,
    value: `${last.number}`,
    onclick: () => choose(last.number),
  };
  return h("li", "", h("button", properties, ...content));
}

class OutputView {
  #caption = h("div", "toolbar");
  #text = h("pre", { tabIndex: 0, role: "region", ariaLabel: "Output" });
  element = h("div", { className: "output", hidden: true }, this.#caption, this.#text);
  /** @type {number | undefined} */
  attempt;
  complete = true;
  #route;
  #signal;

  /**
   * @param {string} route The node's.
   * @param {AbortSignal} signal
   */
  constructor(route, signal) {
    this.#route = route;
    this.#signal = signal;
  }

  /**
   * @param {Task | undefined} task
   * @param {number | undefined} number
   * @param {(attempt: number) => void} choose
   */
  async show(task, number, choose) {
    if (!task || number === undefined) return;
    const attempts = task.attempts.map((attempt, index) => {
      const [ariaPressed, value] = [`${attempt.number === number}`, `${attempt.number}`];
      const onclick = () => choose(attempt.number);
      return h("button", { className: "chip", ariaPressed, value, onclick }, `attempt ${index + 1}`);
    });
    const { verdict, cause } = task.attempts.find((attempt) => attempt.number === number) ?? {};
    const title = h(
      "span",
      "",
      h("b", "", task.name),
      h("span", "muted", ` · ${cause ?? verdict ?? "live"}`),
    );
    fill(this.#caption, title, attempts.length > 1 && h("div", "chips", ...attempts));
    this.element.hidden = false;
    if (number === this.attempt && this.complete) return;

    const isNew = number !== this.attempt;
    [this.attempt, this.complete] = [number, false];
    /** @type {Output} */
    const output = await get(this.#route + path`/attempts/${number}/output`, this.#signal).catch((error) => ({
      text: messageOf(error),
      complete: false,
    }));
    if (number !== this.attempt) return;
    this.complete = output.complete;
    const text = this.#text;
    const followsTheEnd = isNew || text.scrollHeight - text.scrollTop - text.clientHeight < 8;
    fill(
      text,
      unstyled(output.text) || h("span", "muted", output.complete ? "No output." : "No output yet."),
    );
    if (followsTheEnd) text.scrollTop = text.scrollHeight;
  }
}
