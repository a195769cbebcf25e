// One host across all deployments: what it runs, who has it, and how it got there.

import { actionButton } from "../actions/dialog.js";
import { release } from "../actions/fleet.js";
import { deploymentHref, nodeHref } from "../address.js";
import { get, path, query } from "../api.js";
import { fill, h } from "../dom.js";
import { counted, labelValue, moment, short } from "../format.js";
import { badge, deploymentLink, labelTags, paging, rehearsalTag, table } from "../parts.js";
import { poll, succession } from "../poll.js";

const REFRESH_MS = 2000;
const PAGE_SIZE = 30;
const COLUMNS = ["State", "Deployment", "Changed", "Who", "When"];

/**
 * @param {View} view
 * @returns {Move}
 */
export function showHost({ root, signal: life, caller, subject: uid, back }) {
  const [heading, buttons] = [h("div", "heading", h("h1", "", uid)), h("div", "controls")];
  const [notices, list] = [h("div", { role: "status" }), h("div", "card flush", h("p", "empty", "Loading…"))];
  const facts = h("p", "facts muted");
  const nextSignal = succession(life);
  document.title = `${uid} · drover`;
  root.append(
    h("a", { href: back, className: "back" }, "Fleet"),
    h("div", "title", heading, buttons),
    facts,
    notices,
    list,
  );

  /** @param {NodeHistory} history */
  function drawHead({ host, claims }) {
    const isStuck = host?.broken || claims.some((claim) => claim.needs_release);
    fill(heading, h("h1", "", uid), host?.state && badge(host.state), ...labelTags(host?.labels ?? {}));
    fill(buttons, isStuck && caller.role === "operator" && actionButton(release(uid), life));
    fill(facts, ...(host ? factsOf(host) : []));
    fill(notices, ...(host ? damageNotices(host) : []), ...claims.map(claimNotice));
  }

  return ({ parameters }) => {
    const [signal, { cursor, turns }] = [nextSignal(), paging(parameters)];
    const onRefusal = (/** @type {string} */ message) =>
      fill(list, h("p", "empty", `No history: ${message}.`));
    poll({ pauseMs: REFRESH_MS, signal, onRefusal, vital: true }, async () => {
      /** @type {NodeHistory} */
      const history = await get(path`/nodes/${uid}` + query({ cursor, limit: PAGE_SIZE }), signal);
      drawHead(history);
      const shown = table("list history", COLUMNS, rows(history, uid, cursor === undefined));
      fill(list, shown || h("p", "empty", "Its deployments have expired."), turns(history.deployments.next));
    });
  };
}

/** @param {Host} host These outlive its deployments. */
const factsOf = ({ deployment, actor, at, labels, labelled_by }) => [
  deployment &&
    h(
      "span",
      "",
      "last deployment ",
      deploymentLink(deployment),
      actor && ` by ${actor}`,
      at && ` at ${moment(at)}`,
    ),
  ...Object.entries(labelled_by)
    .filter(([key]) => key !== "git.clean")
    .map(([key, id]) => h("span", "", `${key}=${labelValue(key, labels[key])} set by `, deploymentLink(id))),
];

/** @param {Host} host */
const damageNotices = ({ broken_in, failed_task, owed_handlers }) => [
  broken_in &&
    h(
      "p",
      "notice error",
      "It is broken: ",
      deploymentLink(broken_in),
      failed_task ? ` failed on it in the task "${failed_task}".` : " left it half done.",
      " Its guards count it as down until it is repaired or released.",
    ),
  owed_handlers.length > 0 &&
    h("p", "notice paused", `Handlers were notified and have not run: ${owed_handlers.join(", ")}.`),
];

/** @param {Claim} claim */
const claimNotice = ({ deployment, needs_release }) =>
  needs_release
    ? h(
        "p",
        "notice error",
        "A command of ",
        deploymentLink(deployment),
        " could not be confirmed dead. No other deployment gets this host until it is, or the host is released.",
      )
    : h("p", "notice running", "Deployment ", deploymentLink(deployment), " has it now.");

/**
 * Newest first. Only the visits come in pages, so the first page has all the rest.
 * @param {NodeHistory} history
 * @param {string} uid
 * @param {boolean} isFirstPage
 */
function rows({ deployments, delegations, releases }, uid, isFirstPage) {
  const visits = deployments.items.map(({ node, ...visit }) => ({
    at: node.worked_at ?? visit.accepted_at,
    cells: [
      [badge(node.state)],
      deploymentCell(
        visit,
        nodeHref(visit.deployment, uid),
        visit.reason,
        node.cause ?? (node.state === "ready" ? null : visit.obstacle),
      ),
      [node.changed !== null && `${counted(node.changed, "task")} changed`],
      [visit.actor],
    ],
  }));
  const delegated = delegations.map((visit) => ({
    at: visit.began_at ?? visit.accepted_at,
    cells: [
      [h("span", "tag", "delegate")],
      deploymentCell(visit, deploymentHref(visit.deployment), "it ran commands for other hosts"),
      [],
      [visit.actor],
    ],
  }));
  const released = releases.map(({ at, actor, reason }) => ({
    at,
    cells: [[h("span", "tag", "released")], [reason], [], [actor]],
  }));
  return [...visits, ...(isFirstPage ? [...delegated, ...released] : [])]
    .sort((a, b) => Date.parse(b.at) - Date.parse(a.at))
    .map(({ at, cells }) => [...cells, [moment(at)]]);
}

/**
 * @param {Omit<Delegation, "began_at">} visit
 * @param {string} href
 * @param {...(string | null)} remarks
 */
const deploymentCell = ({ deployment, name, rehearsal, labels }, href, ...remarks) => [
  h(
    "div",
    "tagged",
    h("a", { href, className: "name" }, name),
    rehearsalTag(rehearsal),
    ...labelTags(labels),
  ),
  h(
    "div",
    "muted clip",
    h("span", "code", short(deployment)),
    ...remarks.map((remark) => remark && ` · ${remark}`),
  ),
];
