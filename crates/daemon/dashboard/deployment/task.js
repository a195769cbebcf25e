// One task on one node: its row in the list, and all that is known of it.

import { h } from "../dom.js";
import { counted, elapsed } from "../format.js";
import { diff, mark } from "../parts.js";

/**
 * What the panel shows. `item` and `attempt` are left out where the most telling one will do.
 * @typedef {{ task: number, item?: number, attempt?: number, showsAllItems?: boolean }} Choice
 */

/** A loop can have thousands. Beyond these, those that went wrong are shown, and as many that changed. */
const MOST_ITEMS = 200;

/** @param {Outcome} outcome In the words of `ansible-playbook`. */
const statusOf = ({ status, changed }) => (status === "ok" && changed ? "changed" : status);

/** @param {Task} task */
const stateOf = ({ outcome, state }) => (outcome ? statusOf(outcome) : state);

/** @param {Outcome} outcome */
const wentWrong = ({ status }) => status !== "ok" && status !== "skipped";

/**
 * One try of a playbook's task can take several attempts, of which the last has its output.
 * @param {Task} task
 * @param {Attempt[]} attempts
 * @param {Outcome | null | undefined} outcome
 */
const tries = ({ type, retried }, attempts, outcome) =>
  attempts.filter(
    ({ number }, index) =>
      type || index === attempts.length - 1 || (outcome?.retried ?? retried).includes(number),
  );

/** @param {Task} task */
const nameOf = ({ name, outcome }) => outcome?.name ?? name;

/** @param {Outcome[]} items The first that went wrong, or else the last that changed something, or that ran. */
const mostTelling = (items) =>
  [
    items.findIndex(wentWrong),
    items.findLastIndex(({ changed }) => changed),
    items.findLastIndex(({ status }) => status !== "skipped"),
  ].find((index) => index >= 0) ?? items.length - 1;

/**
 * The one that failed the node, whatever has run since in a `rescue` or an `always`.
 * @param {Task[]} tasks
 * @param {DeployedNode} node
 */
export function failingTask(tasks, { failed_task }) {
  const failed = tasks.filter((task) => task.state === "error" && task.outcome?.status !== "rescued");
  return failed.findLast((task) => task.name === failed_task) ?? failed[0];
}

/**
 * @param {Task} task
 * @param {Choice} choice
 * @returns {{ item?: number, attempts: Attempt[], attempt?: Attempt }} `attempts` are those of the item.
 */
export function resolve(task, choice) {
  const { items, state } = task;
  // The item after the last is the one that is running.
  const item =
    items.length === 0
      ? undefined
      : (choice.item ?? (state === "running" ? items.length : mostTelling(items)));
  const own = item === undefined ? undefined : items[item]?.attempts;
  const taken = new Set(items.flatMap((each) => each.attempts));
  const isOwn = (/** @type {Attempt} */ { number }) => (own ? own.includes(number) : !taken.has(number));
  const attempts = tries(task, task.attempts.filter(isOwn), item === undefined ? task.outcome : items[item]);
  return {
    item,
    attempts,
    attempt: attempts.find(({ number }) => number === choice.attempt) ?? attempts.at(-1),
  };
}

/**
 * @param {Task} task
 * @param {number} index
 * @param {boolean} isCurrent
 * @param {(choice: Choice) => void} choose
 */
export function taskRow(task, index, isCurrent, choose) {
  const [{ type, started_at, ended_at, attempts, items, outcome }, name] = [task, nameOf(task)];
  const kind = outcome?.is_handler ? "handler" : type;
  const { length } = tries(task, attempts, outcome);
  const parts = items.length > 0 ? counted(items.length, "item") : length > 1 && `${length} attempts`;
  const content = [
    mark(stateOf(task)),
    h("span", { className: "clip", title: name }, name, kind && h("span", "muted", ` ${kind}`)),
    h("span", "muted", stateOf(task), parts && `, ${parts}`),
    h("span", "muted aside", attempts.length > 0 && elapsed(started_at, ended_at)),
    attempts.length === 0 && h("span", "said muted", task.message ?? task.cause),
  ];
  if (!started_at) return h("li", "", h("div", "", ...content));
  const properties = {
    ariaCurrent: `${isCurrent}`,
    value: `${index}`,
    onclick: () => choose({ task: index }),
  };
  return h("li", "", h("button", properties, ...content));
}

/**
 * @param {Task} task
 * @param {Choice} choice
 * @param {(choice: Choice) => void} choose
 */
export function taskDetail(task, choice, choose) {
  const { item, attempts, attempt } = resolve(task, choice);
  const outcome = item === undefined ? task.outcome : task.items[item];
  /** @type {(target: Choice, isPressed: boolean, ...content: import("../dom.js").Child[]) => HTMLElement} */
  const chip = (part, isPressed, ...content) => {
    const target = { showsAllItems: choice.showsAllItems, ...part };
    const [ariaPressed, value] = [`${isPressed}`, JSON.stringify(target)];
    return h("button", { className: "chip", ariaPressed, value, onclick: () => choose(target) }, ...content);
  };
  const changed = new Set(task.items.filter((each) => each.changed).slice(0, MOST_ITEMS));
  const itemChips = task.items.flatMap((each, index) => {
    const isNotable = index < MOST_ITEMS || index === item || wentWrong(each) || changed.has(each);
    if (!isNotable && !choice.showsAllItems) return [];
    const status = h("span", "muted", ` ${statusOf(each)}`);
    const label = each.item ?? `item ${index + 1}`;
    return chip({ task: choice.task, item: index }, index === item, mark(statusOf(each)), label, status);
  });
  const others = task.items.length - itemChips.length;
  const running = { task: choice.task, item: task.items.length };
  if (item !== undefined && task.state === "running") {
    itemChips.push(chip(running, item === running.item, mark("running"), `item ${running.item + 1}`));
  }
  const attemptChips = attempts.map(({ number }, index) =>
    chip({ task: choice.task, item, attempt: number }, number === attempt?.number, `attempt ${index + 1}`),
  );
  const isLast = attempt === attempts.at(-1);
  const said =
    isLast && outcome ? outcome.message : (attempt?.cause ?? (attempt ? null : (task.cause ?? task.message)));
  const { place, delegate } = task.outcome ?? outcome ?? {};
  return [
    h(
      "p",
      "caption",
      h("b", "", nameOf(task)),
      h("span", `toned ${stateOf(task)}`, ` ${stateOf(task)}`),
      place && h("span", "muted code", ` ${place}`),
    ),
    itemChips.length > 0 &&
      h(
        "div",
        "chips items",
        ...itemChips,
        others > 0 && chip({ ...choice, showsAllItems: true }, false, `and ${counted(others, "other item")}`),
      ),
    attemptChips.length > 1 && h("div", "chips", ...attemptChips),
    (outcome?.delegate ?? delegate) && h("p", "muted", `Delegated to ${outcome?.delegate ?? delegate}`),
    said && h("p", "reason", said),
    ...(outcome?.warnings ?? []).map((warning) => h("p", "reason toned paused", `Warning: ${warning}`)),
    outcome?.diff && diff(outcome.diff),
  ];
}
