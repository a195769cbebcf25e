// The nodes of a deployment by group: named tiles when few are shown, and small cells when many are.
// An update touches only the cells of the nodes in it.

import { fill, h, sized } from "../dom.js";
import { byName, counted, number } from "../format.js";
import { mark } from "../parts.js";
import { hasEndedEarly } from "./heading.js";

/** @type {[number, string][]} The look of cells, by the most nodes that it suits. */
const DENSITIES = [
  [36, "tiles"],
  [400, "large"],
  [3000, "medium"],
  [Infinity, "small"],
];
/** More would stall the page. Where groups overlap, those beyond this many cells start closed. */
const MOST_CELLS = 12_000;
/** A group with more nodes than that draws only this many. */
const CELLS_OF_A_HUGE_GROUP = 3000;

/**
 * @typedef {object} Section
 * @property {string[]} uids
 * @property {string[]} drawn Those of them that have a cell.
 * @property {HTMLDetailsElement} box
 * @property {HTMLElement} note
 * @property {HTMLElement} cells
 * @property {HTMLElement} more Says how many have none.
 */

export class Grid {
  element = h("div", "groups");
  /** @type {Map<string, DeployedNode>} */
  nodes = new Map();
  /** @type {Map<string, HTMLAnchorElement[]>} A node has a cell in each open group that it is in. */
  #cells = new Map();
  /** @type {Membership[]} */
  #groups = [];
  /** @type {Section[]} */
  #sections = [];
  /** @type {Set<string>} The nodes that pass the filter. */
  #shown = new Set();
  #passes = (/** @type {DeployedNode} */ _node) => true;
  #density = "";
  /** @type {string | undefined} */
  #selected;
  #hrefOf;
  #nothing = h("p", "empty", "No node matches.");

  /** @param {(uid: string) => string} hrefOf */
  constructor(hrefOf) {
    this.#hrefOf = hrefOf;
  }

  /** @param {Group[]} groups A playbook can add groups and members as it runs. */
  knowsMembersOf(groups) {
    const known = this.#groups;
    return (
      groups.length === known.length &&
      groups.every(({ size }, index) => size === known[index].members.length)
    );
  }

  /** @param {Membership[]} groups */
  setGroups(groups) {
    this.#groups = groups;
    this.#build();
  }

  /**
   * @param {DeployedNode[]} changed All nodes, the first time.
   * @param {Group[]} groups
   */
  update(changed, groups) {
    const known = this.nodes.size;
    for (const node of changed) this.nodes.set(node.uid, node);
    if (changed.length > 0) this.#refresh(changed);
    // A playbook can add hosts as it runs.
    if (this.nodes.size > known) this.#build();
    this.#sections.slice(0, Math.min(groups.length, this.#groups.length)).forEach(({ note }, index) => {
      const { size, spent } = groups[index];
      fill(note, counted(size, "node"), spent > 0 && ` · ${number(spent)} failed or blocked`);
    });
  }

  /**
   * @param {NodeState | undefined} state
   * @param {string} text
   */
  filter(state, text) {
    const sought = text.toLowerCase();
    this.#passes = (node) =>
      (!state || node.state === state) &&
      `${node.uid}\n${node.task ?? ""}\n${node.failed_task ?? ""}`.toLowerCase().includes(sought);
    this.#refresh([...this.nodes.values()]);
  }

  /** @param {string | undefined} uid */
  select(uid) {
    const affected = [this.#selected, uid].flatMap((uid) => this.nodes.get(uid ?? "") ?? []);
    this.#selected = uid;
    this.#refresh(affected);
    this.#cells.get(uid ?? "")?.[0]?.scrollIntoView({ block: "nearest" });
  }

  /** @param {DeployedNode[]} changed */
  #refresh(changed) {
    for (const node of changed) {
      if (this.#passes(node)) this.#shown.add(node.uid);
      else this.#shown.delete(node.uid);
    }
    const density = DENSITIES.find(([most]) => this.#shown.size <= most)?.[1] ?? "";
    const stale = density === this.#density ? changed : this.nodes.values();
    this.#density = density;
    this.element.className = `groups ${density}`;
    for (const node of stale) for (const cell of this.#cells.get(node.uid) ?? []) this.#paint(cell, node);
    for (const section of this.#sections) {
      const { box, uids, more } = section;
      const count = uids.filter((uid) => this.#shown.has(uid)).length;
      box.hidden = count === 0;
      this.#populate(section);
      const undrawn = box.open ? count - section.drawn.length : 0;
      fill(
        more,
        undrawn > 0 && `and ${number(undrawn)} more. Failed nodes come first, and a filter finds any other.`,
      );
      // Few tiles leave room for another group beside them.
      box.style.width = density === "tiles" ? `calc(${count} * var(--tile-step) - var(--gap))` : "";
    }
    this.#nothing.hidden = this.#shown.size > 0;
  }

  #build() {
    const grouped = new Set(this.#groups.flatMap((group) => group.members));
    const others = [...this.nodes.keys()].filter((uid) => !grouped.has(uid));
    const rest = { name: grouped.size ? "other nodes" : "all nodes", members: others };
    let room = MOST_CELLS;
    this.#cells.clear();
    sized(this.element, {
      letters: [...this.nodes.keys()].reduce((most, uid) => Math.max(most, uid.length), 0),
    });
    this.#sections = [...this.#groups, rest].map(({ name, members }, index) => {
      const note = h("span", "muted", counted(members.length, "node"));
      const cells = h("div", { className: "cells", role: "group", ariaLabel: name, tabIndex: 0 });
      const more = h("p", "muted more");
      const box = h("details", "", h("summary", "", h("span", "name", name), note), cells, more);
      const section = { uids: members.sort(byName), drawn: [], box, note, cells, more };
      cells.onkeydown = (event) => moveFocus(cells, event);
      box.ontoggle = () => this.#refresh([]);
      room -= members.length > MOST_CELLS ? CELLS_OF_A_HUGE_GROUP : members.length;
      box.open = index === 0 || room >= 0;
      return section;
    });
    this.element.replaceChildren(...this.#sections.map(({ box }) => box), this.#nothing);
    this.#refresh([]);
  }

  /** @param {Section} section */
  #populate(section) {
    const { uids, drawn, box, cells } = section;
    if (!box.open) return;
    const wanted = uids.length > MOST_CELLS ? this.#foremost(uids) : uids;
    if (wanted.length === drawn.length && wanted.every((uid, index) => uid === drawn[index])) return;
    cells.replaceChildren();
    for (const uid of drawn)
      this.#cells.set(uid, this.#cells.get(uid)?.filter((cell) => cell.parentNode) ?? []);
    section.drawn = wanted;
    for (const node of wanted.flatMap((uid) => this.nodes.get(uid) ?? [])) {
      const cell = h("a", { href: this.#hrefOf(node.uid), tabIndex: -1 });
      this.#cells.set(node.uid, [...(this.#cells.get(node.uid) ?? []), cell]);
      this.#paint(cell, node);
      cells.append(cell);
    }
  }

  /** @param {string[]} uids Those of a huge group. */
  #foremost(uids) {
    const hasFailed = (/** @type {string} */ uid) => this.nodes.get(uid)?.state === "error";
    const shown = uids.filter((uid) => this.#shown.has(uid));
    const first = shown.slice(0, CELLS_OF_A_HUGE_GROUP).filter((uid) => !hasFailed(uid));
    return shown.filter(hasFailed).concat(first).slice(0, CELLS_OF_A_HUGE_GROUP);
  }

  /**
   * @param {HTMLAnchorElement} cell
   * @param {DeployedNode} node
   */
  #paint(cell, node) {
    const { uid, state, task, cause, tasks_ended, tasks_total } = node;
    const hidden = !this.#shown.has(uid);
    const isTile = this.#density === "tiles" && !hidden;
    const className = `${isTile ? "tile" : "mark"} ${state}${uid === this.#selected ? " selected" : ""}`;
    if (cell.className !== className) cell.className = className;
    cell.hidden = hidden;
    const [activity, done] = [task ?? cause, `${tasks_ended}/${tasks_total}`];
    cell.title = `${uid}: ${state}, ${done} tasks${activity ? `\n${activity}` : ""}`;
    if (isTile) {
      fill(
        cell,
        h("span", "name", mark(state), uid),
        h("span", "muted clip", task ?? outcomeOf(node)),
        h("span", "muted tally", done),
        sized(h("span", "done"), { used: tasks_ended / Math.max(1, tasks_total) }),
      );
    } else if (cell.hasChildNodes()) cell.replaceChildren();
  }
}

/** @param {DeployedNode} node */
function outcomeOf(node) {
  const { state, failed_task, changed, owed_handlers } = node;
  if (state === "error" && failed_task) return failed_task;
  if (hasEndedEarly(node)) return "ended early";
  if (owed_handlers.length > 0) return `${state}, owes ${counted(owed_handlers.length, "handler")}`;
  if (state !== "ready" || changed === null) return state;
  return changed ? `${changed} changed` : "unchanged";
}

/**
 * A group is one stop for the Tab key, and the arrow keys move within it.
 * @param {HTMLElement} group
 * @param {KeyboardEvent} event
 */
function moveFocus(group, event) {
  const cells = /** @type {HTMLElement[]} */ ([...group.children]).filter((cell) => !cell.hidden);
  const columns = getComputedStyle(group).gridTemplateColumns.split(" ").length;
  const here = cells.indexOf(/** @type {HTMLElement} */ (event.target));
  /** @type {Record<string, number | undefined>} */
  const moves = {
    ArrowRight: here + 1,
    ArrowLeft: here - 1,
    ArrowDown: here < 0 ? 0 : here + columns,
    ArrowUp: here - columns,
    Home: 0,
    End: cells.length - 1,
  };
  const there = moves[event.key];
  if (there === undefined || event.altKey) return;
  event.preventDefault();
  cells[there]?.focus();
}
