// The deployments, newest first.

import { get, poll } from "./api.js";
import { fill, h } from "./dom.js";
import { elapsed, moment, number, short } from "./format.js";
import { deploymentBadge, deploymentHref, failure, NODE_STATES, stateBar } from "./parts.js";

const REFRESH_MS = 2000;
const PAGE_SIZE = "30";
const FILTERS = { All: "", Active: "waiting,running,paused,stopping", Failed: "error", Ready: "ready" };
const COLUMNS = ["State", "Deployment", "Nodes", "Accepted", "Duration"];

/**
 * @param {HTMLElement} root
 * @param {AbortSignal} signal
 */
export function showList(root, signal) {
  const [filters, rows, footer] = [h("div", "chips"), h("tbody", ""), h("div", "list-footer")];
  const search = h("input", { type: "search", placeholder: "Name or id", ariaLabel: "Find a deployment" });
  let state = "";
  let reading = new AbortController();

  /** @param {number[]} cursors Those that lead to the page to show. */
  function load(cursors) {
    reading.abort();
    reading = new AbortController();
    const until = AbortSignal.any([signal, reading.signal]);
    const wanted = {
      limit: PAGE_SIZE,
      state,
      search: search.value.trim(),
      cursor: `${cursors.at(-1) ?? ""}`,
    };
    const query = new URLSearchParams(Object.entries(wanted).filter(([, value]) => value));
    const refresh = async () => {
      /** @type {Page<Deployment>} */
      const { items, next } = await get(`/deployments?${query}`, until);
      fill(rows, ...items.map(row));
      fill(
        footer,
        items.length === 0 &&
          h("p", "empty", query.size > 1 ? "No deployment matches." : "No deployments yet."),
        cursors.length > 0 && turn("Newer", cursors.slice(0, -1)),
        next !== null && turn("Older", [...cursors, next]),
      );
      return false;
    };
    poll(REFRESH_MS, until, refresh, (message) => fill(footer, failure(message)));
    fill(filters, ...Object.entries(FILTERS).map(([label, states]) => chip(label, states)));
  }

  const turn = (/** @type {string} */ label, /** @type {number[]} */ cursors) =>
    h("button", { value: cursors.join(), onclick: () => load(cursors) }, label);

  function chip(/** @type {string} */ label, /** @type {string} */ states) {
    const onclick = () => {
      state = states;
      load([]);
    };
    return h(
      "button",
      { className: "chip", value: label, ariaPressed: `${state === states}`, onclick },
      label,
    );
  }

  search.oninput = () => load([]);
  const head = h("thead", "", h("tr", "", ...COLUMNS.map((column) => h("th", "", column))));
  root.append(
    h("div", "title", h("h1", "", "Deployments"), h("div", "controls", filters, search)),
    h("div", "card flush", h("table", "deployments", head, rows), footer),
  );
  load([]);
}

/** @param {Deployment} deployment */
function row(deployment) {
  const { id, nodes, reason } = deployment;
  const counts = NODE_STATES.filter((state) => nodes[state]).map(
    (state) => `${number(nodes[state])} ${state}`,
  );
  const cells = [
    [deploymentBadge(deployment)],
    [
      h("a", { href: deploymentHref(id), className: "name" }, deployment.name),
      deployment.simulated && h("span", "tag", "simulated"),
      deployment.check && h("span", "tag", "check"),
      deployment.set_aside !== null && h("span", "tag", "set aside"),
      deployment.retry_of && h("span", "tag", "retry"),
      h("div", "muted clip", h("span", "code", short(id)), reason && ` · ${reason}`),
    ],
    [stateBar(nodes), h("div", "muted clip", counts.join(" · "))],
    [moment(deployment.accepted_at)],
    [elapsed(deployment.began_at, deployment.ended_at)],
  ];
  return h("tr", "", ...cells.map((content) => h("td", "", ...content)));
}
