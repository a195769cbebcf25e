// What a caller may do to a deployment as it is now.

import { may } from "../permissions.js";
import { action, option } from "./dialog.js";
import { repeats } from "./repeats.js";

/** @typedef {import("./dialog.js").Action} Action */

const RESUMABLE = ["operator", "canary", "task"];

/** @param {Deployment} deployment Its `drover run` has died, and no daemon takes that over. */
export const isOrphan = ({ unowned, origin }) => unowned && origin === "run";

/** @param {Overview} deployment Hosts that have begun still start tasks, and then it ends. */
export const isStoppingAfterHosts = ({ actions, ended_at }) =>
  !ended_at &&
  actions.some(({ kind }) => kind === "stop_after_host") &&
  !actions.some(({ kind }) => kind === "stop" || kind === "kill");

/**
 * @param {Overview} deployment
 * @param {Caller} caller
 * @returns {Action[]}
 */
export function deploymentActions(deployment, caller) {
  const { holds, set_aside, ended_at } = deployment;
  const awaited = set_aside === null ? holds.filter((hold) => hold.approval) : [];
  const verdicts = awaited.flatMap((hold) => judgements(deployment, hold, caller, awaited.length > 1));
  const isOperator = caller.role === "operator";
  if (!may(caller, "launch", deployment.job)) return verdicts;
  if (ended_at) return repeats(deployment, isOperator);
  if (set_aside === null && !isOrphan(deployment))
    return [...verdicts, ...steering(deployment).filter(({ verb }) => isOperator || verb !== "Kill")];
  if (!isOperator) return [];
  const resume = "A daemon takes it up again. Unless the cause is mended, it is set aside once more.";
  const abandon =
    "It ends in error. Running tasks are killed, and their nodes are held until that has succeeded.";
  return [
    ...(deployment.origin === "run" ? [] : [action(deployment, "Resume", resume, { style: "primary" })]),
    action(deployment, "Abandon", abandon, { style: "danger" }),
  ];
}

/**
 * Each names its hold, so that it cannot count for another that has begun meanwhile.
 * @param {Deployment} deployment
 * @param {Hold} hold
 * @param {Caller} caller
 * @param {boolean} isOneOfSeveral
 */
export function judgements(deployment, { name: hold, reason, approval }, caller, isOneOfSeveral) {
  if (!approval || !may(caller, "approve", deployment.job)) return [];
  if (approval.approvers.length > 0 && !approval.approvers.includes(caller.name)) return [];
  const suffix = isOneOfSeveral ? ` ${hold}` : "";
  const approve = action(deployment, "Approve", `Your approval counts towards this: ${reason}.`, {
    hold,
    style: "primary",
    caption: `Approve${suffix}`,
  });
  const reject = action(deployment, "Reject", "It ends in error, and no further task starts.", {
    hold,
    style: "danger",
    caption: `Reject${suffix}`,
  });
  return obstacleToApproval(approval, caller) ? [reject] : [approve, reject];
}

/**
 * Why the caller is offered no Approve, if that is so.
 * @param {Approval} approval
 * @param {Caller} caller
 */
export function obstacleToApproval({ submitter, given, approvers }, { name, role }) {
  if (role === "viewer" || role === "launcher") return `A ${role} cannot approve.`;
  if (submitter === name) return "You submitted it, so somebody else must approve it.";
  if (given.includes(name)) return "You have approved it.";
  return approvers.length > 0 && !approvers.includes(name) && "You are not one of its approvers.";
}

/** @param {Overview} deployment */
function steering(deployment) {
  const { state, holds, killing } = deployment;
  const kill = action(
    deployment,
    "Kill",
    "Running tasks are ended at once, which may leave their nodes half configured.",
    { style: "danger" },
  );
  if (killing) return [];
  if (isStoppingAfterHosts(deployment)) {
    const effect = "No further task starts, even on the hosts that have begun. Running tasks are awaited.";
    return [action(deployment, "Stop", effect, { style: "danger", caption: "Stop now" }), kill];
  }
  if (state === "stopping") return [kill];
  const resumes = holds
    .filter(({ kind, approval }) => RESUMABLE.includes(kind) && !approval)
    .map(({ name: hold, reason }) =>
      holds.length > 1
        ? { hold, caption: `Resume ${hold}`, effect: `This ends one hold of ${holds.length}: ${reason}.` }
        : { hold, effect: "Tasks start again." },
    );
  const isPaused = holds.some(({ kind, after_host }) => kind === "operator" && !after_host);

  return [
    ...resumes.map((resume) => action(deployment, "Resume", resume.effect, { ...resume, style: "primary" })),
    ...(isPaused
      ? []
      : [action(deployment, "Pause", "It waits until someone resumes it.", AFTER_TASK_OR_HOST)]),
    action(deployment, "Stop", "It ends in error, with work left undone.", {
      ...AFTER_TASK_OR_HOST,
      style: "danger",
    }),
  ];
}

/** @type {Partial<Action>} */
const AFTER_TASK_OR_HOST = {
  fields: () => [
    option(
      "radio",
      { name: "after", value: "task", checked: true },
      "After the running tasks",
      "A running task goes through the rest of its loop and its retries, and no other starts. " +
        "A host may be left half done, for example drained.",
    ),
    option(
      "radio",
      { name: "after", value: "host" },
      "After the hosts that have begun",
      "They finish their play, with handlers, and no other host begins.",
    ),
  ],
  choices: (form) => ({ after_host: form.get("after") === "host" }),
};
