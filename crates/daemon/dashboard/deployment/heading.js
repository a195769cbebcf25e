// What stands under a deployment's name: its facts, and why it is as it is.

import { isOrphan, isStoppingAfterHosts } from "../actions/deployment.js";
import { h } from "../dom.js";
import { approvalsGiven, elapsed, moment, short, stageName } from "../format.js";
import { deploymentLink, labelTags } from "../parts.js";

/** @typedef {import("../dom.js").Child} Child */

const ORIGINS = { queue: "from the queue", http: "submitted", run: "from drover run" };
const REHEARSALS = {
  simulation: "a simulation",
  check: "a check",
  noop_run: "a noop run",
  dry_run: "a dry run",
};
const GUARDS_HOLDS = ["window", "freeze", "room"];

/** @param {Overview} deployment */
export function factsOf(deployment) {
  const { id, task_uuid, origin, submitter, accepted_at, began_at, ended_at, stage } = deployment;
  const related = (/** @type {string} */ relation, /** @type {string | null} */ other) =>
    other && h("span", "", `${relation} `, deploymentLink(other));
  const labels = labelTags(deployment.labels);
  return [
    h("span", { className: "code", title: `id ${id}\ntask_uuid ${task_uuid}` }, short(id)),
    h("span", "", `${ORIGINS[origin]} ${submitter ? `by ${submitter} ` : ""}at ${moment(accepted_at)}`),
    began_at && h("span", "", `${ended_at ? "took" : "running for"} ${elapsed(began_at, ended_at)}`),
    stage && deployment.state !== "ready" && h("span", "stage", ended_at && "ended in ", stageName(stage)),
    related("retry of", deployment.retry_of),
    ...deployment.retries.map((retry) => related("retried as", retry)),
    related("rollback of", deployment.rollback_of),
    related("rolled back by", deployment.rollback),
    labels.length > 0 && h("span", "", ...labels),
  ];
}

/**
 * @param {string} tone
 * @param {string | null} reason
 * @param {...Child} outlook
 */
const notice = (tone, reason, ...outlook) =>
  h("p", `notice ${tone}`, h("span", "reason", reason), h("span", "muted", ...outlook));

/** @param {Overview} deployment */
export function noticesOf(deployment) {
  const { rehearsal, set_aside, reason } = deployment;
  const unattended = "Nobody runs it, and it keeps its nodes, until it is resumed or abandoned.";
  return [
    rehearsal && notice("rehearsal", `This is ${REHEARSALS[rehearsal]}, which changes no node.`),
    ...(set_aside === null
      ? [ownerNotice(deployment), ...stateNotices(deployment)]
      : [notice("error", reason, unattended)]),
  ];
}

/** @param {Overview} deployment */
function ownerNotice(deployment) {
  if (isOrphan(deployment)) {
    const command = h("span", "code", `drover run --continue ${short(deployment.id)}`);
    return notice(
      "error",
      "Nobody runs it: its drover run is gone.",
      "Go on with ",
      command,
      ", or abandon it.",
    );
  }
  // One that waits to begin needs no owner.
  const isDropped = deployment.unowned && deployment.began_at !== null;
  return (
    isDropped && notice("paused", "Nobody runs it: its daemon is gone.", "Another daemon takes it over.")
  );
}

/** @param {Overview} deployment */
function stateNotices(deployment) {
  const { state, reason, holds, waiting_for } = deployment;
  const isToldByAHold = holds.some((hold) => reason?.includes(hold.reason));
  const other = state === "waiting" && waiting_for ? ["See ", deploymentLink(waiting_for)] : [];
  const outlook = stopOutlook(deployment);
  return [
    ...holds.map(holdNotice),
    ((reason && !isToldByAHold) || outlook) &&
      notice(state, isToldByAHold ? null : reason, outlook, ...other),
  ];
}

/** @param {Overview} deployment */
function stopOutlook(deployment) {
  if (isOrphan(deployment)) return null;
  if (deployment.killing) return "Running tasks are being killed. One that ignores TERM gets KILL.";
  if (isStoppingAfterHosts(deployment)) return "The hosts that have begun finish, and no other begins.";
  return deployment.state === "stopping" && "Running tasks are awaited, and no other starts.";
}

/** @param {Hold} hold */
const holdNotice = ({ kind, reason, approval, after_host }) =>
  notice(
    "paused",
    reason,
    approval && `Approvals: ${approvalsGiven(approval)}.`,
    kind === "operator" && after_host && "The hosts that have begun finish, and no other begins.",
    GUARDS_HOLDS.includes(kind) && h("a", { href: "#/guards" }, "See the guards"),
  );
