// Small pieces that several views share.

import { amendAddress, deploymentHref, hrefWith } from "./address.js";
import { query } from "./api.js";
import { h, sized } from "./dom.js";
import { labelValue, moment, number, short, spaced } from "./format.js";

/** @typedef {import("./dom.js").Child} Child */

/** @type {NodeState[]} In the order in which a bar fills. */
export const NODE_STATES = ["ready", "error", "stopped", "running", "pending"];

/**
 * A state's shape and colour. It always stands beside the state's name, or has a label.
 * @param {string} state
 */
export const mark = (state) => h("span", `mark ${state}`);

/**
 * @param {string} state
 * @param {string} [caption]
 */
export const badge = (state, caption = state) => h("span", `badge ${state}`, mark(state), caption);

/**
 * An ended deployment's progress is always 100%, which would mislead beside stopped nodes.
 * @param {Deployment} deployment
 */
export const deploymentBadge = ({ state, progress }) =>
  badge(state, state === "running" || state === "paused" ? `${state} ${progress}%` : state);

/** @param {Rehearsal | null} rehearsal */
export const rehearsalTag = (rehearsal) =>
  rehearsal && h("span", "tag rehearsal", rehearsal === "simulation" ? "simulated" : spaced(rehearsal));

/** @param {Deployment} deployment */
export const deploymentTags = ({ rehearsal, overrides, set_aside, retry_of, rollback_of }) => [
  rehearsalTag(rehearsal),
  ...overrides.map((guard) => h("span", "tag loud", `overrides ${guard}`)),
  set_aside !== null && h("span", "tag loud", "set aside"),
  retry_of && h("span", "tag", "retry"),
  rollback_of && h("span", "tag", "rollback"),
];

/**
 * Each leads to the deployments that have it. A clean checkout is the rule, so it goes unsaid.
 * @param {Labels} labels
 */
export const labelTags = (labels) =>
  Object.entries(labels)
    .map(([key, value]) => [`${key}=${value}`, `${key}=${labelValue(key, value)}`])
    .filter(([label]) => label !== "git.clean=true")
    .map(([label, shown]) => h("a", { className: "tag label", href: `#/${query({ label })}` }, shown));

/** @param {string} id */
export const deploymentLink = (id) => h("a", { href: deploymentHref(id), className: "code" }, short(id));

/** @param {Record<NodeState, number>} counts */
export function stateBar(counts) {
  const states = NODE_STATES.filter((state) => counts[state] > 0);
  const ariaLabel = states.map((state) => `${number(counts[state])} ${state}`).join(", ") || "no nodes";
  const segments = states.map((state) => sized(h("span", state), { share: counts[state] }));
  return h("div", { className: "bar", role: "img", ariaLabel }, ...segments);
}

/**
 * @param {string} title
 * @param {...Child} children
 */
export const card = (title, ...children) =>
  h("section", { className: "card", ariaLabel: title }, h("h2", "", title), ...children);

/** @param {string} message */
export const failure = (message) => h("p", { className: "notice error", role: "alert" }, message);

/**
 * An item of a list of class `entries`.
 * @param {Child[]} subjects
 * @param {Child} aside
 * @param {...Child} detail
 */
export const entry = (subjects, aside, ...detail) =>
  h(
    "li",
    "",
    h("span", "subjects", ...subjects),
    h("span", "muted aside", aside),
    h("div", "detail", ...detail),
  );

/** @param {AuditEntry} action */
export const auditEntry = ({ kind, actor, reason, at }) =>
  entry([h("span", "", h("b", "", spaced(kind)), ` by ${actor}`)], moment(at), reason);

/**
 * @param {string} className
 * @param {string[]} columns
 * @param {Child[][][]} rows What each cell of each has.
 */
export function table(className, columns, rows) {
  const row = (/** @type {Child[][]} */ cells) => h("tr", "", ...cells.map((cell) => h("td", "", ...cell)));
  const head = h("thead", "", h("tr", "", ...columns.map((column) => h("th", "", column))));
  return rows.length > 0 && h("table", className, head, h("tbody", "", ...rows.map(row)));
}

/**
 * A filter that is kept in the address.
 * @param {Record<string, string>} changes
 * @param {boolean} isChosen
 * @param {...Child} content
 */
export const chipLink = (changes, isChosen, ...content) =>
  h("a", { className: "chip", href: hrefWith(changes), ariaCurrent: `${isChosen}` }, ...content);

/**
 * A box whose text is a parameter of the address. Typing leads to the first page.
 * @param {string} name
 * @param {string} placeholder
 */
export function searchBox(name, placeholder) {
  const input = h("input", {
    type: "search",
    name,
    placeholder,
    ariaLabel: placeholder,
    autocomplete: "off",
  });
  input.oninput = () => amendAddress({ [name]: input.value, pages: "" });
  /** @param {URLSearchParams} parameters */
  const read = (parameters) => {
    if (input.value !== (parameters.get(name) ?? "")) input.value = parameters.get(name) ?? "";
    return input.value.trim();
  };
  return { input, read };
}

/**
 * The address has the cursors that lead to its page, since the API only pages forward.
 * @param {URLSearchParams} parameters
 */
export function paging(parameters) {
  const cursors = (parameters.get("pages") ?? "").split(".").filter((cursor) => /^\d+$/.test(cursor));
  const turn = (/** @type {string} */ label, /** @type {(string | number)[]} */ pages) =>
    h(
      "a",
      { className: "button", href: hrefWith({ pages: pages.join(".") }), onclick: () => scrollTo(0, 0) },
      label,
    );
  const turns = (/** @type {number | null} */ next) =>
    h(
      "div",
      "list-footer",
      cursors.length > 0 && turn("Newer", cursors.slice(0, -1)),
      next !== null && turn("Older", [...cursors, next]),
    );
  return { cursor: cursors.at(-1), turns };
}

/** @param {string} text */
export function diff(text) {
  const kindOf = (/** @type {string} */ line) =>
    /^(---|\+\+\+|@@) /.test(line) ? "muted" : { "+": "added", "-": "removed" }[line[0]];
  const lines = text
    .trimEnd()
    .split("\n")
    .map((line) => h("span", kindOf(line) ?? "", `${line}\n`));
  return h("pre", { className: "diff", tabIndex: 0, role: "region", ariaLabel: "Diff" }, ...lines);
}
