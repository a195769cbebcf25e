// One deployment's page.

import { deploymentActions } from "../actions/deployment.js";
import { actionButton } from "../actions/dialog.js";
import { amendAddress, currentAddress, deploymentHref, nodeHref } from "../address.js";
import { get, path, query } from "../api.js";
import { fill, h } from "../dom.js";
import { counted, number } from "../format.js";
import {
  card,
  deploymentBadge,
  deploymentTags,
  failure,
  mark,
  NODE_STATES,
  searchBox,
  stateBar,
} from "../parts.js";
import { poll, succession } from "../poll.js";
import { Failures } from "./failures.js";
import { Grid } from "./grid.js";
import { factsOf, noticesOf } from "./heading.js";
import { showNode } from "./node.js";
import { showRecap } from "./recap.js";
import { requestCard } from "./request.js";
import { actionsCard, budgetsCard, stragglersCard } from "./side.js";
import { showTimeline } from "./timeline.js";

const REFRESH_MS = 300;
/** One that has ended can still be retried or rolled back. */
const REFRESH_AFTER_END_MS = 2000;

/**
 * @param {View} view
 * @returns {Move}
 */
export function showDeployment({ root, signal, caller, subject: id, back }) {
  const [heading, buttons, facts] = [h("div", "heading"), h("div", "controls"), h("p", "facts muted")];
  const [notices, side] = [
    h("div", { role: "status" }, h("p", "empty", "Loading…")),
    h("div", "column side"),
  ];
  const [timeline, recap] = [card("Timeline"), h("div", "column")];
  const [nodes, failures, request] = [nodesCard(id), new Failures(id, signal, draw), requestCard(id, signal)];
  const first = h("div", "column", nodes.element, timeline, recap, request);
  const body = h("div", { className: "columns", hidden: true }, first, side);
  root.append(
    h("a", { href: back, className: "back" }, "Deployments"),
    h("div", "title", heading, buttons),
    facts,
    notices,
    body,
  );
  /** @type {Overview | undefined} */
  let latest;
  /** @type {number | undefined} */
  let after;

  function draw() {
    if (!latest) return;
    const [{ name, state, ended_at }, all] = [latest, [...nodes.grid.nodes.values()]];
    document.title = `${state === "running" ? `${latest.progress}%` : state} · ${name} · drover`;
    fill(heading, h("h1", "", name), deploymentBadge(latest), ...deploymentTags(latest));
    fill(buttons, ...deploymentActions(latest, caller).map((action) => actionButton(action, signal)));
    fill(facts, ...factsOf(latest));
    fill(notices, ...noticesOf(latest, all, caller));
    nodes.count(latest.nodes);
    const isBusy = !ended_at && latest.began_at !== null;
    fill(
      side,
      budgetsCard(latest),
      failures.card(latest, all),
      isBusy && stragglersCard(all, id),
      actionsCard(latest),
    );
    body.hidden = false;
    nodes.element.hidden = all.length === 0;
    timeline.hidden = !latest.began_at || all.length === 0;
  }

  const onRefusal = (/** @type {string} */ message) => {
    fill(notices, failure(message));
    fill(buttons);
  };
  const polling = { pauseMs: REFRESH_MS, signal, onRefusal, vital: true };
  poll(polling, async () => {
    /** @type {Changes} */
    const changes = await get(path`/deployments/${id}/changes` + query({ after }), signal);
    const [{ deployment, position }, isFirst] = [changes, !latest];
    if (!nodes.grid.knowsMembersOf(deployment.groups))
      nodes.grid.setGroups(await get(path`/deployments/${id}/groups`, signal));
    [latest, after] = [deployment, position];
    if (deployment.ended_at) polling.pauseMs = REFRESH_AFTER_END_MS;
    nodes.grid.update(changes.nodes, deployment.groups);
    draw();
    if (!isFirst) return;
    showTimeline(timeline, id, () => latest ?? deployment, signal);
    showRecap(recap, id, () => latest ?? deployment, signal);
    // An approver needs to see this, and a dry run has nothing else to show.
    request.open = deployment.holds.some((hold) => hold.approval) || changes.nodes.length === 0;
  });

  // A node's link and its panel's Close keep the grid's filter.
  root.addEventListener("click", ({ target }) => {
    const link = target instanceof Element ? target.closest("a") : null;
    if (!link?.hash.startsWith(deploymentHref(id))) return;
    link.hash = link.hash.split("?")[0] + query(Object.fromEntries(currentAddress().parameters));
  });
  const nextPanel = succession(signal);
  /** @type {string | undefined} */
  let opened;
  return ({ segments: [, , , uid], parameters }) => {
    nodes.filter(parameters);
    if (uid === opened) return;
    opened = uid;
    const life = nextPanel();
    if (uid !== undefined) showNode({ root, caller }, id, uid, life);
    nodes.grid.select(uid);
  };
}

/**
 * The grid, with its counts and filters.
 * @param {string} id
 */
function nodesCard(id) {
  const [progress, legend] = [h("div", "progress"), h("div", "chips")];
  const search = searchBox("find", "Filter by node or task");
  search.input.ariaLabel = "Find nodes";
  const grid = new Grid((uid) => nodeHref(id, uid));
  /** @type {NodeState | undefined} */
  let onlyState;

  /** @param {Record<NodeState, number>} counts */
  function count(counts) {
    const chip = (/** @type {NodeState} */ state) => {
      const onclick = () => amendAddress({ state: onlyState === state ? "" : state });
      const properties = { className: "chip", ariaPressed: `${onlyState === state}`, value: state, onclick };
      return h("button", properties, mark(state), h("b", "", number(counts[state])), ` ${state}`);
    };
    const total = NODE_STATES.reduce((sum, state) => sum + counts[state], 0);
    fill(
      progress,
      stateBar(counts),
      h("span", "", `${number(counts.ready)} of ${counted(total, "node")} ready`),
    );
    fill(legend, ...NODE_STATES.map(chip));
  }

  /** @param {URLSearchParams} parameters */
  function filter(parameters) {
    onlyState = NODE_STATES.find((state) => state === parameters.get("state"));
    for (const chip of legend.querySelectorAll("button")) chip.ariaPressed = `${chip.value === onlyState}`;
    grid.filter(onlyState, search.read(parameters));
  }

  const toolbar = h("div", "toolbar", legend, search.input);
  return {
    grid,
    count,
    filter,
    element: h("section", { className: "card", ariaLabel: "Nodes" }, progress, toolbar, grid.element),
  };
}
