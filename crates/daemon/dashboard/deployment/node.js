// The panel of one node: why it is as it is, its tasks, and their output.

import { deploymentHref, hostHref, nodeHref } from "../address.js";
import { get, path } from "../api.js";
import { fill, h } from "../dom.js";
import { badge, failure, mark } from "../parts.js";
import { may } from "../permissions.js";
import { poll } from "../poll.js";
import { OutputView } from "./output.js";
import { failingTask, resolve, taskDetail, taskRow } from "./task.js";

/** @typedef {import("./task.js").Choice} Choice */

const REFRESH_MS = 1000;

/**
 * @param {Pick<View, "root" | "caller">} view
 * @param {string} id
 * @param {string} uid
 * @param {AbortSignal} signal Closes the panel.
 */
export function showNode({ root, caller }, id, uid, signal) {
  const route = path`/deployments/${id}/nodes/${uid}`;
  const title = () => h("h2", "", `Node ${uid}`);
  const [heading, why] = [h("div", "heading", title()), h("div", "why", h("p", "muted", "Loading…"))];
  const tasks = taskViewer(route, signal);
  const close = h("a", { href: deploymentHref(id), className: "close", ariaLabel: "Close" }, "×");
  const properties = { className: "panel", ariaLabel: `Node ${uid}`, tabIndex: -1 };
  const panel = h("aside", properties, h("div", "title", heading, close), why, ...tasks.elements);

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

  poll({ pauseMs: REFRESH_MS, signal, onRefusal: (message) => fill(why, failure(message)) }, async () => {
    // The node comes first: if it has ended, what is read next is final.
    /** @type {DeployedNode} */
    const node = await get(route, signal);
    const history =
      may(caller, "read", null) && h("span", "", h("a", { href: hostHref(uid) }, "its history"));
    const facts = h("p", "facts muted", h("span", "code", node.address), history);
    fill(heading, title(), badge(node.state), facts);
    fill(why, ...explain(await get(`${route}/why`, signal), id));
    tasks.update(node, await get(`${route}/tasks`, signal));
    return node.state !== "pending" && node.state !== "running";
  });
}

/**
 * Until the viewer chooses a task or begins to read one, it follows the node: to the running task, or to the failure.
 * @param {string} route
 * @param {AbortSignal} signal
 */
function taskViewer(route, signal) {
  const [list, detail] = [h("ol", { className: "tasks", ariaLabel: "Tasks" }), h("div", "task")];
  const output = new OutputView(route, signal);
  const follow = h("button", { className: "chip follow", hidden: true });
  /** @type {{ node: DeployedNode, tasks: Task[] } | undefined} */
  let known;
  /** @type {Choice | undefined} */
  let chosen;
  /** @type {Choice | undefined} */
  let shown;

  /** @param {Choice | undefined} choice */
  function choose(choice) {
    chosen = choice;
    output.follow();
    draw();
  }

  function draw() {
    if (!known) return;
    const { node, tasks } = known;
    if (output.isBeingRead) chosen ??= shown;
    const failing = node.state === "error" && failingTask(tasks, node);
    const choice = chosen ?? {
      task: failing ? tasks.indexOf(failing) : tasks.findLastIndex((task) => task.started_at),
    };
    const task = tasks[choice.task];
    const { item, attempt } = task ? resolve(task, choice) : {};
    fill(list, ...tasks.map((each, index) => taskRow(each, index, each === task, choose)));
    fill(detail, ...(task ? taskDetail(task, choice, choose) : []));
    output.show(attempt?.number, draw);
    follow.hidden = !task || !(node.state === "running" || output.isBehind);
    follow.ariaPressed = `${!chosen}`;
    fill(follow, chosen ? (output.isBehind ? "Follow: there is newer output" : "Follow") : "Following");
    if (choice.task !== shown?.task)
      list.querySelector("[aria-current=true]")?.scrollIntoView({ block: "nearest" });
    if (choice.task !== shown?.task || item !== shown?.item) revealItem(detail);
    shown = { ...choice, item, attempt: attempt?.number };
  }

  /** @type {(node: DeployedNode, tasks: Task[]) => void} */
  const update = (node, tasks) => {
    known = { node, tasks };
    draw();
  };
  follow.onclick = () => choose(chosen ? undefined : shown);
  return { update, elements: [list, h("div", "task-head", detail, follow), output.element] };
}

/** @param {HTMLElement} detail */
function revealItem(detail) {
  const chip = detail.querySelector(".items > [aria-pressed=true]");
  const list = chip?.parentElement;
  if (!chip || !list) return;
  const [own, all] = [chip.getBoundingClientRect(), list.getBoundingClientRect()];
  // `scrollIntoView` would move the whole panel too.
  if (own.top < all.top || own.bottom > all.bottom) list.scrollTop += own.top - all.top;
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
