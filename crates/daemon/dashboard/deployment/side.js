// The cards beside the nodes: budgets, stragglers, and what operators have done.

import { nodeHref } from "../address.js";
import { h, sized } from "../dom.js";
import { elapsed, number } from "../format.js";
import { auditEntry, card, entry, mark } from "../parts.js";

const STRAGGLERS_LISTED = 5;
/** Up to this budget, a gauge has a notch for each node. */
const MOST_NOTCHES = 20;

/** @param {Overview} deployment */
export function budgetsCard({ state, groups, ended_at }) {
  const isGoingOn = !ended_at && state !== "stopping";
  const gauges = groups.flatMap((group) =>
    group.budget === null ? [] : gauge(group, group.budget, isGoingOn),
  );
  return gauges.length > 0 && card("Failure budgets", h("ul", "entries budgets", ...gauges));
}

/**
 * @param {Group} group
 * @param {number} budget
 * @param {boolean} isGoingOn
 */
function gauge({ name, spent }, budget, isGoingOn) {
  const amount = `${number(spent)} spent, ${number(budget)} allowed`;
  const meter = h("div", {
    className: "gauge",
    role: "meter",
    ariaLabel: `Failure budget of ${name}`,
    ariaValueNow: `${Math.min(spent, budget)}`,
    ariaValueMax: `${budget}`,
    ariaValueText: amount,
  });
  const slots = Math.max(1, budget);
  sized(meter, { used: Math.min(1, spent / slots), notches: slots > MOST_NOTCHES ? 1 : slots });
  const isExceeded = spent > budget;
  const isUsedUp = isGoingOn && spent > 0 && spent === budget;
  return h(
    "li",
    isExceeded ? "exceeded" : "",
    h("span", "name", name),
    h("span", "aside", amount),
    meter,
    isExceeded && h("div", "detail", "exceeded"),
    isUsedUp && h("div", "detail", "one more failure stops the deployment"),
  );
}

/**
 * @param {DeployedNode[]} nodes
 * @param {string} id
 */
export function stragglersCard(nodes, id) {
  const busy = nodes.flatMap((node) =>
    node.task_started_at ? { node, since: Date.parse(node.task_started_at) } : [],
  );
  const oldest = busy.sort((a, b) => a.since - b.since).slice(0, STRAGGLERS_LISTED);
  const entries = oldest.map(({ node: { uid, task, task_started_at } }) =>
    entry(
      [h("a", { href: nodeHref(id, uid), className: "name" }, mark("running"), uid)],
      elapsed(task_started_at, null),
      task,
    ),
  );
  return card(
    "Longest running",
    busy.length === 0 ? h("p", "muted", "No task is running.") : h("ul", "entries", ...entries),
    busy.length > oldest.length && h("p", "muted more", `of ${number(busy.length)} that are running`),
  );
}

/** @param {Overview} deployment */
export const actionsCard = ({ actions }) =>
  actions.length > 0 && card("Actions", h("ul", "entries", ...actions.map(auditEntry)));
