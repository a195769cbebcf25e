// What needs attention in a deployment: budgets, failures, stragglers, and what operators have done.

import { h, sized } from "./dom.js";
import { elapsed, moment, number } from "./format.js";
import { card, mark, nodeHref } from "./parts.js";

const ENTRIES_LISTED = 5;
const NODES_NAMED = 4;
/** Up to this budget, a gauge has a notch for each node. */
const MOST_NOTCHES = 20;

/**
 * @param {Overview} deployment
 * @param {FleetNode[]} nodes
 * @param {string} id The deployment's, as the address has it.
 */
export function sideCards({ state, groups, actions, ended_at }, nodes, id) {
  const isGoingOn = !ended_at && state !== "stopping";
  const gauges = groups.flatMap((group) =>
    group.budget === null ? [] : gauge(group, group.budget, isGoingOn),
  );
  return [
    gauges.length > 0 && card("Failure budgets", h("ul", "entries budgets", ...gauges)),
    failures(nodes, id),
    !ended_at && stragglers(nodes, id),
    actions.length > 0 && card("Actions", h("ul", "entries", ...actions.map(action))),
  ];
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
 * One entry for each cause, with root causes before the nodes that they block.
 * @param {FleetNode[]} nodes
 * @param {string} id
 */
function failures(nodes, id) {
  const failed = nodes.filter((node) => node.state === "error");
  const blocked = nodes.filter((node) => node.charged && node.state !== "error");
  const byCause = [...Map.groupBy([...failed, ...blocked], (node) => node.cause).values()];
  const entries = firstFew(byCause, (alike) => {
    const links = alike
      .slice(0, NODES_NAMED)
      .map((node) => link(id, node, node.state === "error" ? "error" : "blocked"));
    const others = alike.length - links.length;
    return entry(links, others > 0 ? `and ${number(others)} more` : "", alike[0].cause);
  });
  return byCause.length > 0 && card("Failures", ...entries);
}

/**
 * @param {FleetNode[]} nodes
 * @param {string} id
 */
function stragglers(nodes, id) {
  const busy = nodes.flatMap((node) =>
    node.task_started_at ? { node, since: Date.parse(node.task_started_at) } : [],
  );
  const oldestFirst = busy.sort((a, b) => a.since - b.since).map(({ node }) => node);
  return card(
    "Longest running",
    busy.length === 0 && h("p", "muted", "No task is running."),
    ...firstFew(oldestFirst, (node) =>
      entry([link(id, node, "running")], elapsed(node.task_started_at, null), node.task),
    ),
  );
}

/**
 * @template T
 * @param {T[]} items
 * @param {(item: T) => HTMLElement} show
 */
const firstFew = (items, show) => [
  h("ul", "entries", ...items.slice(0, ENTRIES_LISTED).map(show)),
  items.length > ENTRIES_LISTED && h("p", "muted more", `and ${number(items.length - ENTRIES_LISTED)} more`),
];

/**
 * @param {string} id
 * @param {FleetNode} node
 * @param {string} state
 */
const link = (id, { uid }, state) => h("a", { href: nodeHref(id, uid), className: "name" }, mark(state), uid);

/**
 * @param {HTMLElement[]} subjects
 * @param {string} aside
 * @param {string | null} detail
 */
const entry = (subjects, aside, detail) =>
  h(
    "li",
    "",
    h("span", "subjects", ...subjects),
    h("span", "muted aside", aside),
    h("div", "detail", detail),
  );

/** @param {Overview["actions"][number]} action */
function action({ kind, actor, reason, at }) {
  return entry([h("span", "", h("b", "", kind), ` by ${actor}`)], moment(at), reason);
}
