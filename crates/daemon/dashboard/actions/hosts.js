// The hosts that an action would reach, listed in its dialog as its pattern is typed.

import { fill, h } from "../dom.js";
import { byName, counted } from "../format.js";
import { failure } from "../parts.js";
import { poll, succession } from "../poll.js";

/** The daemon compiles a playbook for each answer, so it is not asked at each key. */
const AFTER_TYPING_MS = 300;

/**
 * @typedef {object} Reach
 * @property {string} field The request's name for the pattern.
 * @property {string} caption
 * @property {string} [initial]
 * @property {(pattern: string, signal: AbortSignal) => Promise<{ uid: string, warning?: string }[]>} find
 */

/**
 * @param {Reach} reach
 * @param {HTMLButtonElement} proceed It works only while the list is that of the pattern, and has a host.
 * @param {AbortSignal} life
 */
export function hostList({ field, caption, initial, find }, proceed, life) {
  const input = h("input", { name: field, value: initial ?? "", autocomplete: "off", spellcheck: false });
  const list = h("div", { className: "reach", role: "status", ariaLabel: "Hosts" });
  const nextSignal = succession(life);
  /** @type {string[]} */
  let shown = [];

  /** @type {(uids: string[], ...content: import("../dom.js").Child[]) => void} */
  const settle = (uids, ...content) => {
    [shown, list.ariaBusy, proceed.disabled] = [uids, "false", uids.length === 0];
    fill(list, ...content);
  };

  function refresh(delayMs = 0) {
    const signal = nextSignal();
    settle([], h("p", "muted", "Finding its hosts…"));
    list.ariaBusy = "true";
    const onRefusal = (/** @type {string} */ message) => settle([], failure(message));
    const step = async () => {
      const hosts = await find(input.value.trim(), signal);
      if (!signal.aborted)
        settle(
          hosts.map(({ uid }) => uid),
          ...describe(hosts),
        );
      return true;
    };
    setTimeout(() => poll({ pauseMs: 0, signal, onRefusal, onSilence: onRefusal }, step), delayMs);
  }

  input.oninput = () => refresh(AFTER_TYPING_MS);
  refresh();
  return {
    element: h("div", "column", h("label", "", caption, input), list),
    choices: () => ({ [field]: input.value.trim() || null, hosts: shown }),
    refresh,
  };
}

/** @param {{ uid: string, warning?: string }[]} hosts Those with a warning come first. */
function describe(hosts) {
  if (hosts.length === 0) return [h("p", "muted", "No host.")];
  const kinds = [...Map.groupBy(hosts, ({ warning }) => warning ?? "")].sort(([a], [b]) => byName(b, a));
  return kinds.map(([warning, alike]) => {
    const names = alike.map(({ uid }) => uid).sort(byName);
    const title = h("b", "", `${counted(names.length, "host")}${warning && ` ${warning}`}: `);
    return h("p", warning && "notice paused", title, names.join(", "));
  });
}
