// What an operator can do to a deployment, each behind a confirmation.

import { messageOf, path, post } from "./api.js";
import { fill, h } from "./dom.js";
import { short } from "./format.js";
import { deploymentHref, failure } from "./parts.js";

/** @typedef {{ label: string, style: string, effect: string, offered: (deployment: Overview) => boolean }} Action */

/** @type {Action[]} */
const ACTIONS = [
  {
    label: "Pause",
    style: "",
    effect: "Running tasks finish, and no other starts until someone resumes.",
    offered: ({ state }) => state === "running" || state === "waiting",
  },
  {
    label: "Resume",
    style: "primary",
    effect: "Tasks start again.",
    offered: ({ state }) => state === "paused",
  },
  {
    label: "Stop",
    style: "danger",
    effect: "No further task starts. Running tasks are awaited, and then the deployment ends in error.",
    offered: ({ state, ended_at }) => !ended_at && state !== "stopping",
  },
  {
    label: "Kill",
    style: "danger",
    effect: "Running tasks are ended at once, which may leave their nodes half configured.",
    offered: ({ state }) => state === "stopping",
  },
  {
    label: "Retry",
    style: "primary",
    effect:
      "A new deployment runs what is left: the tasks of a graph that did not pass, or a whole playbook on the hosts that are not ready.",
    offered: ({ ended_at, nodes, retries }) =>
      ended_at !== null && retries.length === 0 && nodes.error + nodes.stopped > 0,
  },
];

/** @param {Overview} deployment */
export const actionButtons = (deployment) =>
  ACTIONS.filter((action) => action.offered(deployment)).map((action) =>
    h(
      "button",
      { className: action.style, value: action.label, onclick: () => confirm(action, deployment) },
      action.label,
    ),
  );

/**
 * @param {Action} action
 * @param {Deployment} deployment
 */
function confirm({ label, style, effect }, { id, name }) {
  const reason = h("input", { name: "reason", maxLength: 1000, autocomplete: "off" });
  const outcome = h("div", "");
  const proceed = h("button", style || "primary", label);
  const cancel = h("button", { onclick: () => dialog.close() }, "Cancel");
  cancel.type = "button";
  const onsubmit = async (/** @type {Event} */ event) => {
    event.preventDefault();
    proceed.disabled = true;
    try {
      /** @type {Deployment} */
      const answer = await post(path`/deployments/${id}/${label.toLowerCase()}`, { reason: reason.value });
      dialog.close();
      if (answer.id !== id) location.hash = deploymentHref(answer.id);
    } catch (error) {
      fill(outcome, failure(messageOf(error)));
      proceed.disabled = false;
    }
  };
  const dialog = h(
    "dialog",
    { ariaLabel: label, onclose: () => dialog.remove() },
    h(
      "form",
      { onsubmit },
      h("h2", "", `${label} ${name}? `, h("span", "code muted", short(id))),
      h("p", "", effect),
      h("label", "", "Reason, recorded with your name", reason),
      outcome,
      h("div", "controls", cancel, proceed),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
}
