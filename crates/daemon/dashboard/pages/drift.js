// The hosts that differ from their repository, grouped by equal differences.

import { jobHref, nodeHref } from "../address.js";
import { get } from "../api.js";
import { fill, h } from "../dom.js";
import { byName, counted, moment, number } from "../format.js";
import { deploymentLink, diff, failure } from "../parts.js";
import { poll, refreshNow } from "../poll.js";

const REFRESH_MS = 5000;
const MOST_GROUPS = 100;
const HOSTS_NAMED = 30;
const MOST_CHANGES = 30;

/**
 * @param {View} view
 * @returns {Move}
 */
export function showDrift({ root, signal }) {
  const groups = h("div", "column guards", h("p", "card empty", "Loading…"));
  const meaning = "Hosts that a job's last check would change. A real run of the same playbook clears them.";
  document.title = "Drift · drover";
  root.append(h("div", "title", h("h1", "", "Drift")), h("p", "facts muted", meaning), groups);
  const onRefusal = (/** @type {string} */ message) => fill(groups, failure(message));
  poll({ pauseMs: REFRESH_MS, signal, onRefusal, vital: true }, async () => {
    /** @type {Drift[]} */
    const all = await get("/drift", signal);
    const none = all.length === 0 && h("p", "card empty", "No check has found a host that has drifted.");
    fill(groups, none, ...all.slice(0, MOST_GROUPS).map(group), others(all, MOST_GROUPS));
  });
  return refreshNow;
}

/**
 * @param {unknown[]} all
 * @param {number} shown
 */
const others = (all, shown) =>
  all.length > shown && h("span", "muted", `and ${number(all.length - shown)} more`);

/** @param {Drift} drift */
function group({ job, deployment, at, hosts, changes }) {
  const links = hosts
    .toSorted(byName)
    .slice(0, HOSTS_NAMED)
    .map((uid) => h("a", { href: nodeHref(deployment, uid) }, uid));
  const check = h(
    "span",
    "muted",
    h("a", { href: jobHref(job) }, job),
    ` · ${moment(at)} · `,
    deploymentLink(deployment),
  );
  return h(
    "section",
    "card column drift",
    h(
      "div",
      "title",
      h("h2", "", `${counted(hosts.length, "host")} with ${counted(changes.length, "difference")}`),
      check,
    ),
    h("div", "subjects", ...links, others(hosts, HOSTS_NAMED)),
    ...changes
      .slice(0, MOST_CHANGES)
      .map(({ task, item, diff: text }) =>
        h("div", "part", h("h3", "", item ? `${task} (${item})` : task), text && diff(text)),
      ),
    others(changes, MOST_CHANGES),
  );
}
