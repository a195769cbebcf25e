// Every host, with its state and the version that it runs.

import { amendAddress, hostHref, hrefWith } from "../address.js";
import { get, query } from "../api.js";
import { fill, h } from "../dom.js";
import { byName, counted, labelValue, moment, number } from "../format.js";
import { badge, chipLink, deploymentLink, mark, NODE_STATES, searchBox, table } from "../parts.js";
import { poll, succession } from "../poll.js";

const REFRESH_MS = 3000;
const PAGE_SIZE = 200;
const VERSIONS_SHOWN = 8;
/** The first of these labels that a host has is taken for the version, until the viewer chooses another. */
const USUAL_KEYS = ["release", "version", "git.commit"];

/**
 * @param {Host} host
 * @param {string} state
 */
const isIn = (host, state) => (state === "broken" ? host.broken : host.state === state);

/**
 * @param {View} view
 * @returns {Move}
 */
export function showFleet({ root, signal: life }) {
  const [summary, list] = [h("div", "toolbar summary"), h("div", "card flush", h("p", "empty", "Loading…"))];
  const pattern = searchBox("pattern", "Name, group or pattern");
  const keys = h("select", { onchange: () => amendAddress({ label: keys.value, version: "" }) });
  const chooser = h("label", { className: "inline muted", hidden: true }, "Version by label", keys);
  const nextSignal = succession(life);
  document.title = "Fleet · drover";
  root.append(
    h("div", "title", h("h1", "", "Fleet"), h("div", "controls", chooser, pattern.input)),
    summary,
    list,
  );

  /**
   * @param {Host[]} hosts
   * @param {URLSearchParams} parameters
   */
  function draw(hosts, parameters) {
    const known = [...new Set(hosts.flatMap(({ labels }) => Object.keys(labels)))].sort(byName);
    const key = [parameters.get("label"), ...USUAL_KEYS].find((key) => known.includes(key ?? "")) ?? known[0];
    fill(keys, ...known.map((name) => h("option", { value: name, defaultSelected: name === key }, name)));
    chooser.hidden = known.length < 2;
    const [state, version] = [parameters.get("state"), parameters.get("version")];
    fill(summary, stateChips(hosts, state), key && versionChips(hosts, key, version));
    const shown = hosts
      .filter((host) => !state || isIn(host, state))
      .filter((host) => !version || host.labels[key] === version)
      .sort((a, b) => byName(a.uid, b.uid));
    const pages = Math.max(1, Number(parameters.get("pages")) || 1);
    const rows = shown.slice(0, pages * PAGE_SIZE).map((host) => row(host, key));
    const nothing =
      hosts.length > 0 ? "No host matches." : "No host is in the inventory, or has been deployed to.";
    fill(
      list,
      table("list hosts", ["Host", "State", "Version", "Last deployment", "When"], rows) ||
        h("p", "empty", nothing),
      shown.length > rows.length &&
        h(
          "div",
          "list-footer",
          h("span", "muted", `${number(rows.length)} of ${counted(shown.length, "host")}`),
          h("a", { className: "button", href: hrefWith({ pages: `${pages + 1}` }) }, "Show more"),
        ),
    );
  }

  return ({ parameters }) => {
    const [signal, text] = [nextSignal(), pattern.read(parameters)];
    // A plain word is a group, or any part of a name.
    const wanted = query({ pattern: /^[\w.-]+$/.test(text) ? `${text},*${text}*` : text });
    const onRefusal = (/** @type {string} */ message) => {
      fill(summary);
      fill(list, h("p", "empty", message.endsWith("matches no host") ? "No host matches." : message));
    };
    poll({ pauseMs: REFRESH_MS, signal, onRefusal, vital: true }, async () =>
      draw(await get(`/fleet${wanted}`, signal), parameters),
    );
  };
}

/**
 * @param {Host[]} hosts
 * @param {string | null} chosen
 */
function stateChips(hosts, chosen) {
  const chips = [...NODE_STATES, "broken"].map((state) => {
    const count = hosts.filter((host) => isIn(host, state)).length;
    const [isChosen, content] = [state === chosen, [mark(state), h("b", "", number(count)), ` ${state}`]];
    return (
      (count > 0 || isChosen) && chipLink({ state: isChosen ? "" : state, pages: "" }, isChosen, ...content)
    );
  });
  const all = chipLink({ state: "", pages: "" }, !chosen, counted(hosts.length, "host"));
  return h("div", { className: "chips", role: "group", ariaLabel: "States" }, all, ...chips);
}

/**
 * The commonest come first.
 * @param {Host[]} hosts
 * @param {string} key
 * @param {string | null} chosen
 */
function versionChips(hosts, key, chosen) {
  const labelled = hosts.filter(({ labels }) => Object.hasOwn(labels, key));
  const versions = [...Map.groupBy(labelled, ({ labels }) => labels[key])].sort(
    (a, b) => b[1].length - a[1].length,
  );
  const chips = versions.slice(0, VERSIONS_SHOWN).map(([version, { length }]) => {
    const changes = { label: key, version: version === chosen ? "" : version, pages: "" };
    return chipLink(
      changes,
      version === chosen,
      h("b", "", labelValue(key, version)),
      ` on ${number(length)}`,
    );
  });
  const others = versions.length - chips.length;
  return h(
    "div",
    { className: "chips", role: "group", ariaLabel: "Versions" },
    h("span", "muted", key),
    ...chips,
    others > 0 && h("span", "muted", `and ${number(others)} more`),
  );
}

/**
 * @param {Host} host
 * @param {string} key
 */
const row = ({ uid, state, broken, labels, deployment, actor, at }, key) => [
  [h("a", { href: hostHref(uid), className: "name" }, uid)],
  [
    h(
      "div",
      "tagged",
      state ? badge(state) : h("span", "muted", "never deployed"),
      broken && h("span", "tag loud", "broken"),
    ),
  ],
  [Object.hasOwn(labels, key) && h("span", { className: "code", title: key }, labelValue(key, labels[key]))],
  [deployment && deploymentLink(deployment), actor && h("span", "muted", ` by ${actor}`)],
  [at && moment(at)],
];
