// What an operator can do to a deployment, each behind a confirmation.

import { messageOf, path, post } from "./api.js";
import { fill, h } from "./dom.js";
import { short } from "./format.js";
import { deploymentHref, failure } from "./parts.js";

/**
 * @typedef {object} Action
 * @property {string} label
 * @property {string} style
 * @property {string} effect
 * @property {string} [hold] The one that a resume ends.
 * @property {(deployment: Overview) => boolean} offered
 */

/** @type {Action[]} */
const ACTIONS = [
  {
    label: "Pause",
    style: "",
    effect: "Running tasks finish, and no other starts until someone resumes.",
    offered: ({ state }) => state === "running" || state === "waiting",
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

/** @type {Action[]} */
const WHILE_SET_ASIDE = [
  {
    label: "Resume",
    style: "primary",
    effect: "A daemon takes it up again. Unless the cause is mended, it is set aside once more.",
    offered: () => true,
  },
  {
    label: "Abandon",
    style: "danger",
    effect: "It ends in error. Running tasks are killed, and their nodes are held until that has succeeded.",
    offered: () => true,
  },
];

/**
 * A resume names its hold, so that it cannot end another that has begun meanwhile.
 * @param {Hold[]} holds
 * @returns {Action[]}
 */
const resumes = (holds) =>
  holds.map(({ name, reason }) => ({
    label: "Resume",
    style: "primary",
    effect: holds.length > 1 ? `This ends one hold of ${holds.length}: ${reason}.` : "Tasks start again.",
    hold: name,
    offered: () => true,
  }));

/** @param {Overview} deployment */
export function actionButtons(deployment) {
  const { holds, set_aside } = deployment;
  const actions = set_aside === null ? [...resumes(holds), ...ACTIONS] : WHILE_SET_ASIDE;
  return actions
    .filter((action) => action.offered(deployment))
    .map((action) => {
      const caption = action.hold && holds.length > 1 ? `${action.label} ${action.hold}` : action.label;
      const onclick = () => confirm(action, deployment);
      return h("button", { className: action.style, value: caption, onclick }, caption);
    });
}

/**
 * @param {Action} action
 * @param {Deployment} deployment
 */
function confirm({ label, style, effect, hold }, { id, name }) {
  const reason = h("input", { name: "reason", maxLength: 1000, autocomplete: "off" });
  const outcome = h("div", "");
  const proceed = h("button", style || "primary", label);
  const cancel = h("button", { onclick: () => dialog.close() }, "Cancel");
  cancel.type = "button";
  const onsubmit = async (/** @type {Event} */ event) => {
    event.preventDefault();
    proceed.disabled = true;
    try {
      const justification = { reason: reason.value, hold };
      /** @type {Deployment} */
      const answer = await post(path`/deployments/${id}/${label.toLowerCase()}`, justification);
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
