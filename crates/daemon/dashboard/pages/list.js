// The deployments, newest first.

import { deploymentHref } from "../address.js";
import { get, query } from "../api.js";
import { fill, h } from "../dom.js";
import { elapsed, moment, number, short, stageName } from "../format.js";
import {
  chipLink,
  deploymentBadge,
  deploymentTags,
  failure,
  labelTags,
  NODE_STATES,
  paging,
  searchBox,
  stateBar,
  table,
} from "../parts.js";
import { poll, succession } from "../poll.js";

const REFRESH_MS = 2000;
const PAGE_SIZE = 30;
const COLUMNS = ["State", "Deployment", "Nodes", "Accepted", "Duration"];
const FILTERS = [
  { name: "", caption: "All", wanted: {} },
  { name: "active", caption: "Active", wanted: { state: "waiting,running,paused,stopping" } },
  { name: "ready", caption: "Ready", wanted: { state: "ready" } },
  { name: "failed", caption: "Failed", wanted: { state: "error" } },
  { name: "failed-nodes", caption: "With failed nodes", wanted: { failed_nodes: "true" } },
];

/**
 * @param {View} view
 * @returns {Move}
 */
export function showList({ root, signal: life }) {
  const [filters, list] = [h("div", "chips"), h("div", "card flush", h("p", "empty", "Loading…"))];
  const [search, label] = [searchBox("search", "Name or id"), searchBox("label", "Label, as key=value")];
  const nextSignal = succession(life);
  root.append(
    h("div", "title", h("h1", "", "Deployments"), h("div", "controls", filters, search.input, label.input)),
    list,
  );

  return ({ parameters }) => {
    const chosen = FILTERS.find(({ name }) => name === parameters.get("show")) ?? FILTERS[0];
    const { cursor, turns } = paging(parameters);
    const wanted = {
      ...chosen.wanted,
      search: search.read(parameters),
      label: label.read(parameters),
      cursor,
    };
    const nothing = query(wanted) ? "No deployment matches." : "No deployments yet.";
    const chips = FILTERS.map(({ name, caption }) =>
      chipLink({ show: name, pages: "" }, name === chosen.name, caption),
    );
    fill(filters, ...chips);
    const [signal, onRefusal] = [
      nextSignal(),
      (/** @type {string} */ message) => fill(list, failure(message)),
    ];
    poll({ pauseMs: REFRESH_MS, signal, onRefusal, vital: true }, async () => {
      /** @type {Page<Deployment>} */
      const { items, next } = await get(`/deployments${query({ ...wanted, limit: PAGE_SIZE })}`, signal);
      fill(list, table("list deployments", COLUMNS, items.map(row)) || h("p", "empty", nothing), turns(next));
    });
  };
}

/** @param {Deployment} deployment */
function row(deployment) {
  const { id, name, nodes, reason, stage, submitter, ended_at } = deployment;
  const counts = NODE_STATES.filter((state) => nodes[state]).map(
    (state) => `${number(nodes[state])} ${state}`,
  );
  if (deployment.changed_hosts > 0) counts.push(`${number(deployment.changed_hosts)} changed`);
  const remarks = [submitter, reason ?? (stage && !ended_at && stageName(stage))].filter(Boolean);
  const link = h("a", { href: deploymentHref(id), className: "name" }, name);
  return [
    [deploymentBadge(deployment)],
    [
      h("div", "tagged", link, ...deploymentTags(deployment), ...labelTags(deployment.labels)),
      h("div", "muted clip", h("span", "code", short(id)), remarks.map((remark) => ` · ${remark}`).join("")),
    ],
    [stateBar(nodes), h("div", "muted clip", counts.join(" · "))],
    [moment(deployment.accepted_at)],
    [elapsed(deployment.began_at, ended_at)],
  ];
}
