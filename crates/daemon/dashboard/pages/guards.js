// What holds deployments back: awaited approvals, each guard with who is down and who waits, and workers.

import { judgements, obstacleToApproval } from "../actions/deployment.js";
import { actionButton } from "../actions/dialog.js";
import { freezeOrThaw, release, releaseSeveral } from "../actions/fleet.js";
import { currentAddress, deploymentHref, hostHref, hrefWith } from "../address.js";
import { get } from "../api.js";
import { fill, h } from "../dom.js";
import { approvalsGiven, counted, elapsed, moment, number, short, someOf } from "../format.js";
import { auditEntry, badge, card, deploymentLink, entry, failure, labelTags, mark } from "../parts.js";
import { poll, refreshNow } from "../poll.js";
import { webhooksCard } from "./webhooks.js";
import { unservedZones, workersCard } from "./workers.js";

const REFRESH_MS = 2000;
const HOSTS_NAMED = 6;
const MOST_ENTRIES = 50;
const ACTIONS_SHOWN = 5;

/**
 * @param {View} view
 * @returns {Move}
 */
export function showGuards(view) {
  const { root, signal } = view;
  const column = () => h("div", "column");
  const [zones, approvals, guards, workers, webhooks] = [column(), column(), column(), column(), column()];
  document.title = "Guards · drover";
  root.append(
    h("div", "title", h("h1", "", "Guards")),
    h("div", "column guards", zones, approvals, guards, workers, webhooks),
  );

  /** @type {<T>(route: string, place: HTMLElement, show: (answer: T) => import("../dom.js").Child[]) => void} */
  const keep = (route, place, show) => {
    const onRefusal = (/** @type {string} */ message) => fill(place, failure(message));
    // Guards that cannot be read, because of a broken inventory, are no outage.
    poll({ pauseMs: REFRESH_MS, signal, onRefusal, vital: place === approvals }, async () =>
      fill(place, ...show(await get(route, signal))),
    );
  };
  keep(
    "/deployments?state=waiting,running,paused&limit=1000",
    approvals,
    (/** @type {Page<Deployment>} */ page) => [approvalsCard(page.items, view)],
  );
  keep("/guards", guards, (/** @type {Guard[]} */ all) =>
    all.length > 0
      ? all.map((guard) => guardCard(guard, view))
      : [
          h(
            "p",
            "card empty",
            "The settings have no guards, so deployments together can take any number of hosts down.",
          ),
        ],
  );
  keep("/zones", zones, unservedZones);
  keep("/workers", workers, (/** @type {ZoneWorker[]} */ all) => [all.length > 0 && workersCard(all)]);
  keep("/webhooks", webhooks, (/** @type {Webhook[]} */ all) => [all.length > 0 && webhooksCard(all)]);
  return refreshNow;
}

/**
 * Canaries await approvals too, and belong to no guard.
 * @param {Deployment[]} deployments
 * @param {View} view
 */
function approvalsCard(deployments, { caller, signal }) {
  const entries = deployments.toReversed().flatMap((deployment) =>
    deployment.holds.flatMap((hold) => {
      if (!hold.approval) return [];
      const { id, name, labels, submitter, accepted_at } = deployment;
      const buttons = judgements(deployment, hold, caller, false).map((action) =>
        actionButton(action, signal),
      );
      const obstacle = obstacleToApproval(hold.approval, caller);
      return entry(
        [
          h("a", { href: deploymentHref(id), className: "name" }, name),
          h("span", "muted code", short(id)),
          ...labelTags(labels),
        ],
        h("span", "controls", ...buttons),
        `${hold.reason} · ${approvalsGiven(hold.approval)} · `,
        `submitted ${submitter ? `by ${submitter} ` : ""}at ${moment(accepted_at)}`,
        obstacle && h("div", "", obstacle),
      );
    }),
  );
  return card("Awaiting approval", listOr("Nothing awaits approval.", entries));
}

/**
 * @param {Guard} guard
 * @param {View} view
 */
function guardCard(guard, { caller, signal }) {
  const { name, closed, down, waiting, max_down, actions } = guard;
  const offer = (/** @type {import("../actions/dialog.js").Action} */ action) =>
    caller.role === "operator" && actionButton(action, signal);
  const downs = down
    .toSorted((a, b) => Number(b.broken) - Number(a.broken))
    .map(({ uid, since, deployment, broken, held }) =>
      entry(
        [h("a", { href: hostHref(uid), className: "name" }, mark(broken ? "broken" : "running"), uid)],
        broken && offer(release(uid)),
        broken ? "left broken by " : "being deployed by ",
        deploymentLink(deployment),
        ` · down for ${elapsed(since, null)}`,
        held && " · a command may still run there",
      ),
    );
  const hasSeveralBroken = down.filter(({ broken }) => broken).length > 1;
  const allowed = max_down === null ? "" : ` of ${number(max_down)} allowed`;
  const part = (
    /** @type {string} */ title,
    /** @type {string} */ count,
    /** @type {HTMLElement} */ content,
  ) =>
    h(
      "div",
      { role: "group", ariaLabel: title },
      h("h3", "", title, h("span", "muted", ` ${count}`)),
      content,
    );
  const state = closed
    ? badge("paused", closed.kind === "freeze" ? "frozen" : "closed")
    : badge("ready", "open");
  return h(
    "section",
    { className: "card guard", ariaLabel: `Guard ${name}` },
    h(
      "div",
      "title",
      h("div", "heading", h("h2", "", name), state),
      h(
        "div",
        "controls",
        hasSeveralBroken && offer(releaseSeveral(guard.pattern)),
        offer(freezeOrThaw(guard)),
      ),
    ),
    h("p", "facts muted", ...rules(guard).map((rule) => rule && h("span", "", rule))),
    closed && h("p", "notice paused", closed.reason),
    h(
      "div",
      "parts",
      part("Down", number(down.length) + allowed, listOr("No host is down.", downs)),
      part("Waiting", number(waiting.length), listOr("No deployment waits.", waiting.map(waiter))),
      part("Freezes", "", listOr("It has not been frozen.", actions.slice(-ACTIONS_SHOWN).map(auditEntry))),
    ),
  );
}

/** @param {Guard} guard */
const rules = ({ pattern, size, max_down, one_at_a_time, windows, approvals, approvers }) => [
  `${counted(size, "host")} of ${pattern}`,
  max_down !== null && `at most ${number(max_down)} down`,
  one_at_a_time && `one ${one_at_a_time} at a time`,
  ...windows,
  approvals > 0 &&
    counted(approvals, "approval") + (approvers.length > 0 ? ` from ${approvers.join(" or ")}` : ""),
];

/** @param {Waiter} waiter */
const waiter = ({ deployment, name, submitter, hold, hosts, since }) =>
  entry(
    [
      h("a", { href: deploymentHref(deployment), className: "name" }, name),
      submitter && h("span", "muted", `by ${submitter}`),
    ],
    `for ${elapsed(since, null)}`,
    hold.reason,
    hosts.length > 0 && h("div", "", `It asks for ${someOf(hosts, HOSTS_NAMED)}.`),
  );

/**
 * @param {string} nothing
 * @param {HTMLElement[]} entries
 */
function listOr(nothing, entries) {
  const shown = currentAddress().parameters.has("all") ? entries : entries.slice(0, MOST_ENTRIES);
  const others = entries.length - shown.length;
  if (entries.length === 0) return h("p", "muted", nothing);
  return h(
    "ul",
    "entries",
    ...shown,
    others > 0 && h("li", "", h("a", { href: hrefWith({ all: "true" }) }, `and ${number(others)} more`)),
  );
}
