// One deployment's page, kept current by its stream of updates.

import { actionButtons } from "./actions.js";
import { follow, get, path, poll } from "./api.js";
import { fill, h } from "./dom.js";
import { counted, elapsed, moment, number, short } from "./format.js";
import { Grid } from "./grid.js";
import { showNode } from "./node.js";
import {
  card,
  deploymentBadge,
  deploymentLink,
  failure,
  mark,
  NODE_STATES,
  nodeHref,
  stateBar,
} from "./parts.js";
import { sideCards } from "./side.js";
import { showTimeline } from "./timeline.js";

const ORIGINS = { queue: "from the queue", http: "submitted over HTTP", run: "from drover run" };

/**
 * @param {HTMLElement} root
 * @param {string} id
 * @param {Caller} caller
 * @param {AbortSignal} signal
 * @returns {(uid?: string) => void} Opens a node's panel, or closes it.
 */
export function showDeployment(root, id, caller, signal) {
  const [heading, buttons, facts] = [h("div", "heading"), h("div", "controls"), h("p", "facts muted")];
  const [notices, progress, legend] = [h("div", { role: "status" }), h("div", "progress"), h("div", "chips")];
  const [side, timeline] = [h("div", "column"), card("Timeline")];
  const search = h("input", {
    type: "search",
    placeholder: "Filter by node or task",
    ariaLabel: "Find nodes",
  });
  const grid = new Grid((uid) => nodeHref(id, uid));
  /** @type {Overview | undefined} */
  let latest;
  /** @type {NodeState | undefined} */
  let onlyState;
  let panel = new AbortController();

  /** @param {NodeState | undefined} state */
  function filter(state) {
    onlyState = state;
    grid.filter(state, search.value.trim());
    draw();
  }

  function chip(/** @type {NodeState} */ state, /** @type {number} */ count) {
    const onclick = () => filter(onlyState === state ? undefined : state);
    const properties = { className: "chip", ariaPressed: `${onlyState === state}`, value: state, onclick };
    return h("button", properties, mark(state), h("b", "", number(count)), ` ${state}`);
  }

  function draw() {
    if (!latest) return;
    const { nodes, name, state } = latest;
    document.title = `${latest.ended_at ? state : `${latest.progress}%`} · ${name} · drover`;
    fill(
      heading,
      h("h1", "", name),
      deploymentBadge(latest),
      latest.simulated && h("span", "tag", "simulated"),
      latest.check && h("span", "tag", "check"),
      latest.set_aside !== null && h("span", "tag", "set aside"),
    );
    fill(buttons, ...(caller.role === "operator" ? actionButtons(latest) : []));
    fill(facts, ...factsOf(latest));
    fill(notices, noticeOf(latest));
    fill(progress, stateBar(nodes), h("span", "", shareReady(nodes)));
    fill(legend, ...NODE_STATES.map((state) => chip(state, nodes[state])));
    fill(side, ...sideCards(latest, [...grid.nodes.values()], id));
  }

  const fleet = h(
    "section",
    { className: "card", ariaLabel: "Nodes" },
    progress,
    h("div", "toolbar", legend, search),
    grid.element,
  );
  const body = h("div", { className: "columns", hidden: true }, h("div", "column", fleet, timeline), side);
  const back = h("a", { href: "#/", className: "back" }, "Deployments");
  root.append(back, h("div", "title", heading, buttons), facts, notices, body);
  search.oninput = () => filter(onlyState);

  const complain = (/** @type {string} */ message) => fill(notices, failure(message));
  const receive = (/** @type {Update} */ { deployment, nodes }) => {
    if (!latest) showTimeline(timeline, id, () => latest ?? deployment, signal);
    latest = deployment;
    body.hidden = nodes.length + grid.nodes.size === 0;
    grid.update(nodes, deployment.groups);
    draw();
  };
  const start = async () => {
    grid.setGroups(await get(path`/deployments/${id}/groups`, signal));
    follow(id, signal, receive, complain);
    return true;
  };
  poll(1000, signal, start, complain);
  const clock = setInterval(draw, 1000);
  signal.addEventListener("abort", () => clearInterval(clock));

  return (uid) => {
    panel.abort();
    panel = new AbortController();
    if (uid !== undefined) showNode(root, id, uid, AbortSignal.any([signal, panel.signal]));
    grid.select(uid);
  };
}

/** @param {Record<NodeState, number>} nodes */
function shareReady(nodes) {
  const total = NODE_STATES.reduce((sum, state) => sum + nodes[state], 0);
  return `${number(nodes.ready)} of ${counted(total, "node")} ready`;
}

/** @param {Overview} deployment */
function factsOf({ id, task_uuid, origin, accepted_at, began_at, ended_at, retry_of, retries }) {
  return [
    h("span", { className: "code", title: `id ${id}\ntask_uuid ${task_uuid}` }, short(id)),
    h("span", "", `${ORIGINS[origin]} at ${moment(accepted_at)}`),
    began_at && h("span", "", `${ended_at ? "took" : "running for"} ${elapsed(began_at, ended_at)}`),
    retry_of && h("span", "", "retry of ", deploymentLink(retry_of)),
    ...retries.map((retry) => h("span", "", "retried as ", deploymentLink(retry))),
  ];
}

/** @param {Overview} deployment */
function noticeOf({ state, reason, waiting_for, set_aside }) {
  if (set_aside !== null) {
    const outlook = "Nobody runs it, and it keeps its nodes, until it is resumed or abandoned.";
    return h("p", "notice error", h("span", "reason", reason), h("span", "muted", outlook));
  }
  if (state === "waiting" && waiting_for) {
    return h("p", "notice", h("span", "reason", reason), "See ", deploymentLink(waiting_for));
  }
  const outlook =
    state === "stopping" && h("span", "muted", " Running tasks are awaited, and no other starts.");
  return reason && h("p", `notice ${state}`, h("span", "reason", reason), outlook);
}
