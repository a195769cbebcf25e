// Small pieces that several views share.

import { path } from "./api.js";
import { h, sized } from "./dom.js";
import { number, short } from "./format.js";

/** @type {NodeState[]} In the order in which a bar fills. */
export const NODE_STATES = ["ready", "error", "stopped", "running", "pending"];

/**
 * A state's shape and colour. It always stands beside the state's name, or has a label.
 * @param {string} state
 */
export const mark = (state) => h("span", `mark ${state}`);

/**
 * @param {string} state
 * @param {string | false} [detail]
 */
export const badge = (state, detail) => h("span", `badge ${state}`, mark(state), state, detail);

/**
 * An ended deployment's progress is always 100%, which would mislead beside stopped nodes.
 * @param {Deployment} deployment
 */
export const deploymentBadge = ({ state, progress }) =>
  badge(state, (state === "running" || state === "paused") && ` ${progress}%`);

/** @param {string} id */
export const deploymentHref = (id) => path`#/deployments/${id}`;

/**
 * @param {string} id
 * @param {string} uid
 */
export const nodeHref = (id, uid) => path`#/deployments/${id}/nodes/${uid}`;

/** @param {string} id */
export const deploymentLink = (id) => h("a", { href: deploymentHref(id), className: "code" }, short(id));

/** @param {Record<NodeState, number>} counts */
export function stateBar(counts) {
  const states = NODE_STATES.filter((state) => counts[state] > 0);
  const ariaLabel = states.map((state) => `${number(counts[state])} ${state}`).join(", ") || "no nodes";
  const segments = states.map((state) => sized(h("span", state), { share: counts[state] }));
  return h("div", { className: "bar", role: "img", ariaLabel }, ...segments);
}

/**
 * @param {string} title
 * @param {...import("./dom.js").Child} children
 */
export const card = (title, ...children) =>
  h("section", { className: "card", ariaLabel: title }, h("h2", "", title), ...children);

/** @param {string} message */
export const failure = (message) => h("p", { className: "notice error", role: "alert" }, message);
