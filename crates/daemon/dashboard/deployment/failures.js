// What has failed, by cause. The first failure is first, since the later ones often follow from it.

import { nodeHref } from "../address.js";
import { get, path } from "../api.js";
import { h } from "../dom.js";
import { moment, number } from "../format.js";
import { card, entry, mark } from "../parts.js";
import { failingTask } from "./task.js";

const CAUSES_AT_FIRST = 5;
const NODES_AT_FIRST = 4;
const REVEALED_AT_ONCE = 50;

/** @param {DeployedNode} node Its own failure comes before one that blocks it, and that before one that was forgiven. */
const rank = ({ state }) => (state === "error" ? 0 : state === "ready" ? 2 : 1);
const MARKS = ["error", "blocked", "ignored"];

export class Failures {
  #id;
  #signal;
  #redraw;
  /** @type {Map<string | undefined, number>} How many more are asked for: of a cause's nodes, or else of the causes. */
  #revealed = new Map();
  /** @type {Map<string, Task | undefined>} Each node's failing task. */
  #tasks = new Map();

  /**
   * @param {string} id
   * @param {AbortSignal} signal
   * @param {() => void} redraw
   */
  constructor(id, signal, redraw) {
    this.#id = id;
    this.#signal = signal;
    this.#redraw = redraw;
  }

  /**
   * @param {Deployment} deployment
   * @param {DeployedNode[]} nodes
   */
  card({ stage }, nodes) {
    const ordered = nodes
      .filter((node) => node.state === "error" || node.charged)
      .map((node) => ({ node, at: node.failed_at ? Date.parse(node.failed_at) : Number.MAX_SAFE_INTEGER }))
      .sort((a, b) => rank(a.node) - rank(b.node) || a.at - b.at)
      .map(({ node }) => node);
    const causes = [...Map.groupBy(ordered, (node) => node.cause ?? "")];
    const [shown, more] = this.#cut(causes, CAUSES_AT_FIRST);
    const entries = shown.map(([cause, alike]) => {
      const [first, [named, others]] = [alike[0], this.#cut(alike, NODES_AT_FIRST, cause)];
      const links = named.map((node) =>
        h("a", { href: nodeHref(this.#id, node.uid), className: "name" }, mark(MARKS[rank(node)]), node.uid),
      );
      const task = stage && first.state === "error" ? this.#failingTask(first) : undefined;
      // A cause reaches reports, and so has only the item's number.
      const item = task?.items.findIndex(({ status }) => status === task.outcome?.status) ?? -1;
      const place = task?.outcome?.place;
      return entry(
        [...links, others],
        first.failed_at && moment(first.failed_at),
        cause,
        item >= 0 && h("div", "", `Item ${item + 1} is ${task?.items[item].item}`),
        place && h("div", "code", place),
      );
    });
    return (
      causes.length > 0 && card("Failures", h("ul", "entries", ...entries), more && h("p", "more", more))
    );
  }

  /**
   * @template T
   * @param {T[]} items
   * @param {number} atFirst
   * @param {string} [cause]
   * @returns {[T[], HTMLElement | false]} Those to show, and a button for the rest.
   */
  #cut(items, atFirst, cause) {
    const shown = items.slice(0, atFirst + (this.#revealed.get(cause) ?? 0));
    const onclick = () => {
      this.#revealed.set(cause, (this.#revealed.get(cause) ?? 0) + REVEALED_AT_ONCE);
      this.#redraw();
    };
    const [others, value] = [items.length - shown.length, cause ?? ""];
    return [
      shown,
      others > 0 && h("button", { className: "link", value, onclick }, `and ${number(others)} more`),
    ];
  }

  /** @param {DeployedNode} node */
  #failingTask(node) {
    if (!this.#tasks.has(node.uid)) {
      this.#tasks.set(node.uid, undefined);
      const learn = (/** @type {Task[]} */ tasks) => {
        this.#tasks.set(node.uid, failingTask(tasks, node));
        this.#redraw();
      };
      const askAgain = () => this.#tasks.delete(node.uid);
      get(path`/deployments/${this.#id}/nodes/${node.uid}/tasks`, this.#signal).then(learn, askAgain);
    }
    return this.#tasks.get(node.uid);
  }
}
