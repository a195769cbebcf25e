// What stands under a deployment's name: its facts, and why it is as it is.

import { isOrphan, isStoppingAfterHosts, obstacleToApproval } from "../actions/deployment.js";
import { jobHref } from "../address.js";
import { h } from "../dom.js";
import { approvalsGiven, byName, counted, elapsed, moment, short, someOf, stageName } from "../format.js";
import { deploymentLink, labelTags } from "../parts.js";
import { may } from "../permissions.js";

/** @typedef {import("../dom.js").Child} Child */

const ORIGINS = { queue: "from the queue", http: "submitted", run: "from drover run" };
const REHEARSALS = {
  simulation: "a simulation",
  check: "a check",
  noop_run: "a noop run",
  dry_run: "a dry run",
};
const HOSTS_NAMED = 6;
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
    deployment.stage && began_at && h("span", "", changes(deployment)),
    deployment.job && h("span", "", h("a", { href: jobHref(deployment.job) }, "its job")),
    related("retry of", deployment.retry_of),
    ...deployment.retries.map((retry) => related("retried as", retry)),
    related("rollback of", deployment.rollback_of),
    ...deployment.rollbacks.map(({ id, state }) =>
      h(
        "span",
        "",
        state === "ready" ? "rolled back by " : "rollback ",
        deploymentLink(id),
        state !== "ready" && ` (${state})`,
      ),
    ),
    labels.length > 0 && h("span", "", ...labels),
  ];
}

/** @param {Deployment} deployment */
const changes = ({ rehearsal, changed_hosts }) =>
  `${rehearsal ? "would change" : "changed"} ${changed_hosts > 0 ? counted(changed_hosts, "host") : "nothing"}`;

/**
 * @param {string} tone
 * @param {string | null} reason
 * @param {...Child} outlook
 */
const notice = (tone, reason, ...outlook) =>
  h("p", `notice ${tone}`, h("span", "reason", reason), h("span", "muted", ...outlook));

/**
 * @param {Overview} deployment
 * @param {DeployedNode[]} nodes
 * @param {Caller} caller
 */
export function noticesOf(deployment, nodes, caller) {
  const { rehearsal, set_aside, reason } = deployment;
  const unattended = "Nobody runs it, and it keeps its nodes, until it is resumed or abandoned.";
  return [
    rehearsal && notice("rehearsal", `This is ${REHEARSALS[rehearsal]}, which changes no node.`),
    ...(set_aside === null
      ? [ownerNotice(deployment), ...stateNotices(deployment, caller)]
      : [notice("error", reason, unattended)]),
    ...earlyEnds(nodes),
    owedHandlers(nodes),
  ];
}

/** @param {DeployedNode[]} nodes */
const named = (nodes) => someOf(nodes.map(({ uid }) => uid).sort(byName), HOSTS_NAMED);

/** @param {DeployedNode} node A `meta` task has ended one of its plays, and its cause says which. */
export const hasEndedEarly = ({ state, cause, charged }) => state === "ready" && cause !== null && !charged;

/** @param {DeployedNode[]} nodes */
const earlyEnds = (nodes) =>
  [...Map.groupBy(nodes.filter(hasEndedEarly), ({ cause }) => cause)].map(([cause, alike]) =>
    notice(
      "paused",
      cause,
      `The rest of it did not run on ${counted(alike.length, "host")}: ${named(alike)}.`,
    ),
  );

/** @param {DeployedNode[]} nodes */
function owedHandlers(nodes) {
  const owing = nodes.filter((node) => node.owed_handlers.length > 0);
  const handlers = [...new Set(owing.flatMap((node) => node.owed_handlers))].join(", ");
  return (
    owing.length > 0 &&
    notice(
      "paused",
      `Handlers were notified and have not run: ${handlers}.`,
      `A retry runs them on ${named(owing)}.`,
    )
  );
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

/**
 * @param {Overview} deployment
 * @param {Caller} caller
 */
function stateNotices(deployment, caller) {
  const { state, reason, holds, waiting_for } = deployment;
  const isToldByAHold = holds.some((hold) => reason?.includes(hold.reason));
  const other = state === "waiting" && waiting_for ? ["See ", deploymentLink(waiting_for)] : [];
  const outlook = stopOutlook(deployment);
  return [
    ...holds.map((hold) => holdNotice(hold, caller)),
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

/**
 * @param {Hold} hold
 * @param {Caller} caller
 */
const holdNotice = ({ kind, reason, approval, after_host }, caller) =>
  notice(
    "paused",
    reason,
    approval && `Approvals: ${approvalsGiven(approval)}. `,
    approval && obstacleToApproval(approval, caller),
    kind === "operator" && after_host && "The hosts that have begun finish, and no other begins.",
    GUARDS_HOLDS.includes(kind) &&
      may(caller, "read", null) &&
      h("a", { href: "#/guards" }, "See the guards"),
  );
