// Every host, with its state and the version that it runs.

import { actionButton } from "../actions/dialog.js";
import { releaseSeveral } from "../actions/fleet.js";
import { amendAddress, deploymentHref, hostHref, hrefWith } from "../address.js";
import { get, query } from "../api.js";
import { fill, h } from "../dom.js";
import { byName, counted, elapsed, labelValue, moment, number } from "../format.js";
import { badge, chipLink, deploymentLink, mark, NODE_STATES, searchBox, table } from "../parts.js";
import { poll, succession } from "../poll.js";

const REFRESH_MS = 3000;
/** Text with none of these is a word to search for. */
const PATTERN_SIGNS = /[,:!&*?~[\s]/;
const PAGE_SIZE = 200;
const VERSIONS_SHOWN = 8;
/** The first of these labels that a host has is taken for the version, until the viewer chooses another. */
const USUAL_KEYS = ["release", "version", "git.commit"];

/**
 * @param {Host} host
 * @param {string} state
 */
function isIn(host, state) {
  if (state === "drifted") return host.drifted.length > 0;
  return state === "broken" || state === "held" ? host[state] : host.state === state;
}

/**
 * @param {View} view
 * @returns {Move}
 */
export function showFleet({ root, signal: life, caller }) {
  const [summary, list] = [h("div", "toolbar summary"), h("div", "card flush", h("p", "empty", "Loading…"))];
  const [notices, buttons] = [h("div", { role: "status" }), h("div", "controls")];
  const pattern = searchBox("pattern", "Name, group or pattern");
  const keys = h("select", {
    onchange: () => amendAddress({ label: keys.value, version: "", unversioned: "" }),
  });
  const chooser = h("label", { className: "inline muted", hidden: true }, "Version by label", keys);
  const nextSignal = succession(life);
  document.title = "Fleet · drover";
  root.append(
    h("div", "title", h("h1", "", "Fleet"), h("div", "controls", buttons, chooser, pattern.input)),
    notices,
    summary,
    list,
  );

  /**
   * @param {Host[]} hosts
   * @param {URLSearchParams} parameters
   */
  function draw(hosts, parameters) {
    const chosenKey = parameters.get("label") || undefined;
    const inUse = hosts.flatMap(({ labels }) => Object.keys(labels));
    const known = [...new Set(inUse.concat(chosenKey ?? []))].sort(byName);
    const key = chosenKey ?? USUAL_KEYS.find((key) => known.includes(key)) ?? known[0] ?? USUAL_KEYS[0];
    fill(keys, ...known.map((name) => h("option", { value: name, defaultSelected: name === key }, name)));
    chooser.hidden = known.length < 2;
    const [state, version] = [parameters.get("state"), parameters.get("version")];
    const isFiltered = version !== null || parameters.has("unversioned");
    fill(
      summary,
      stateChips(hosts, state),
      (known.length > 0 || isFiltered) && versionChips(hosts, key, parameters),
    );
    const stuck = hosts.filter(({ broken, held }) => broken || held);
    const text = parameters.get("pattern")?.trim() ?? "";
    const release = releaseSeveral(PATTERN_SIGNS.test(text) ? text : text ? "" : "all");
    fill(buttons, caller.role === "operator" && stuck.length > 1 && actionButton(release, life));
    const shown = hosts
      .filter((host) => !state || isIn(host, state))
      .filter((host) => !version || host.labels[key] === version)
      .filter((host) => !parameters.has("unversioned") || !Object.hasOwn(host.labels, key))
      .sort((a, b) => byName(a.uid, b.uid));
    const pages = Math.max(1, Number(parameters.get("pages")) || 1);
    const rows = shown.slice(0, pages * PAGE_SIZE).map((host) => row(host, key));
    const nothing =
      hosts.length > 0 || text ? "No host matches." : "No host is in the inventory, or has been deployed to.";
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

  poll({ pauseMs: REFRESH_MS, signal: life, onRefusal: () => fill(notices) }, async () => {
    fill(notices, inventoryNotice(await get("/inventory", life)));
  });

  return ({ parameters }) => {
    const [signal, text] = [nextSignal(), pattern.read(parameters)];
    const wanted = query(PATTERN_SIGNS.test(text) ? { pattern: text } : { search: text });
    const onRefusal = (/** @type {string} */ message) => {
      fill(summary);
      fill(list, h("p", "empty", message.endsWith("matches no host") ? "No host matches." : message));
    };
    poll({ pauseMs: REFRESH_MS, signal, onRefusal, vital: true }, async () =>
      draw(await get(`/fleet${wanted}`, signal), parameters),
    );
  };
}

/** @param {InventoryState} inventory */
function inventoryNotice({ problem, read_at, is_dynamic }) {
  const age = read_at && elapsed(read_at, null);
  if (!problem) return is_dynamic && age && h("p", "facts muted", `The inventory was read ${age} ago.`);
  const effect = age
    ? `Groups are as they were ${age} ago.`
    : "Groups are missing here, and so are the hosts that no deployment has had.";
  return h("p", "notice error", `The daemon cannot read its inventory: ${problem}. ${effect}`);
}

/**
 * @param {Host[]} hosts
 * @param {string | null} chosen
 */
function stateChips(hosts, chosen) {
  const chips = [...NODE_STATES, "broken", "held", "drifted"].map((state) => {
    const count = hosts.filter((host) => isIn(host, state)).length;
    const [isChosen, content] = [
      state === chosen,
      [mark({ held: "broken", drifted: "paused" }[state] ?? state), h("b", "", number(count)), ` ${state}`],
    ];
    return (
      (count > 0 || isChosen) && chipLink({ state: isChosen ? "" : state, pages: "" }, isChosen, ...content)
    );
  });
  const all = chipLink({ state: "", pages: "" }, !chosen, counted(hosts.length, "host"));
  return h("div", { className: "chips", role: "group", ariaLabel: "States" }, all, ...chips);
}

/**
 * The commonest come first. The chosen one is always there, so that it can be undone.
 * @param {Host[]} hosts
 * @param {string} key
 * @param {URLSearchParams} parameters
 */
function versionChips(hosts, key, parameters) {
  const [chosen, wantsNone] = [parameters.get("version"), parameters.has("unversioned")];
  const labelled = hosts.filter(({ labels }) => Object.hasOwn(labels, key));
  const byVersion = Map.groupBy(labelled, ({ labels }) => labels[key]);
  if (chosen && !byVersion.has(chosen)) byVersion.set(chosen, []);
  const shown = [...byVersion]
    .sort((a, b) => b[1].length - a[1].length)
    .filter(([version], rank) => rank < VERSIONS_SHOWN || version === chosen || parameters.has("versions"));
  /** @type {(changes: Record<string, string>, isChosen: boolean, name: string, count: number) => HTMLElement} */
  const chip = (changes, isChosen, name, count) => {
    const address = { label: key, version: "", unversioned: "", pages: "", ...(isChosen ? {} : changes) };
    return chipLink(address, isChosen, h("b", "", name), ` on ${number(count)}`);
  };
  const [others, unlabelled] = [byVersion.size - shown.length, hosts.length - labelled.length];
  return h(
    "div",
    { className: "chips", role: "group", ariaLabel: "Versions" },
    h("span", "muted", key),
    ...shown.map(([version, { length }]) =>
      chip({ version }, version === chosen, labelValue(key, version), length),
    ),
    others > 0 && h("a", { href: hrefWith({ versions: "all" }) }, `and ${number(others)} more`),
    (unlabelled > 0 || wantsNone) && chip({ unversioned: "true" }, wantsNone, "no version", unlabelled),
  );
}

/**
 * It leads to the deployment that has set it, where that is known.
 * @param {Host} host
 * @param {string} key
 */
function versionOf({ labels, labelled_by }, key) {
  if (!Object.hasOwn(labels, key)) return null;
  const [properties, text] = [{ className: "code", title: key }, labelValue(key, labels[key])];
  return Object.hasOwn(labelled_by, key)
    ? h("a", { ...properties, href: deploymentHref(labelled_by[key]) }, text)
    : h("span", properties, text);
}

/**
 * @param {Host} host
 * @param {string} key
 */
function row(host, key) {
  const { uid, state, broken, held, failed_task, owed_handlers, deployment, actor, at } = host;
  const owed = owed_handlers.length > 0 && `owes ${owed_handlers.join(", ")}`;
  const tags = [broken && "broken", held && "held"].map((tag) => tag && h("span", "tag loud", tag));
  const drift = host.drifted.length > 0 && h("a", { className: "tag", href: "#/drift" }, "drifted");
  const remark = [failed_task && `in ${failed_task}`, owed].filter(Boolean).join(" · ");
  return [
    [h("a", { href: hostHref(uid), className: "name" }, uid)],
    [
      h("div", "tagged", state ? badge(state) : h("span", "muted", "never deployed"), ...tags, drift),
      remark && h("div", { className: "muted clip", title: remark }, remark),
    ],
    [versionOf(host, key)],
    [deployment && deploymentLink(deployment), actor && h("span", "muted", ` by ${actor}`)],
    [at && moment(at)],
  ];
}
