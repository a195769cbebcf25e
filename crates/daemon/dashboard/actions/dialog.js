// Asks before an action is sent.

import { deploymentHref } from "../address.js";
import { path } from "../api.js";
import { fill, h } from "../dom.js";
import { short } from "../format.js";
import { failure } from "../parts.js";
import { hostList } from "./hosts.js";
import { compose, dismiss, outbox, possibleStarts, send } from "./outbox.js";

const MAY_HAVE_STARTED =
  "You have asked for this before, and the outcome is unknown. With the same choices and reason, that request " +
  "is sent again and runs only once. With others, this is a new request.";

/**
 * @typedef {object} Action
 * @property {string} verb
 * @property {string} subject
 * @property {string} route
 * @property {string} effect
 * @property {string} [caption] For its button, if the verb is not enough.
 * @property {"primary" | "danger"} [style]
 * @property {string} [hold]
 * @property {() => import("../dom.js").Child[]} [fields]
 * @property {import("./hosts.js").Reach} [reach] It cannot be confirmed until these hosts are shown.
 * @property {(form: FormData) => object} [choices] What the fields add to the request.
 * @property {(refusal: string) => import("../dom.js").Child} [remedy] A field that can overcome a refusal.
 */

/**
 * An action on a deployment.
 * @param {Named} deployment
 * @param {string} verb
 * @param {string} effect
 * @param {Partial<Action>} [rest]
 * @returns {Action}
 */
export const action = ({ id, name }, verb, effect, rest) => ({
  verb,
  effect,
  subject: `${name} (${short(id)})`,
  route: path`/deployments/${id}/${verb.toLowerCase()}`,
  ...rest,
});

/**
 * @param {Action} action
 * @param {AbortSignal} signal The page's, whose dialogs end with it.
 */
export function actionButton(action, signal) {
  // `fill` keeps a button that looks the same, so all that tells two actions apart must be in an attribute.
  const value = JSON.stringify(action);
  const onclick = () => confirm(action, signal);
  return h("button", { className: action.style ?? "", value, onclick }, action.caption ?? action.verb);
}

/**
 * @param {"radio" | "checkbox"} type
 * @param {Partial<HTMLInputElement>} properties
 * @param {string} caption
 * @param {string} [hint]
 */
export const option = (type, properties, caption, hint) =>
  h("label", "option", h("input", { type, ...properties }), caption, hint && h("span", "muted", hint));

/**
 * @param {Action} action
 * @param {AbortSignal} signal
 */
function confirm({ verb, subject, route, effect, style, hold, fields, reach, choices, remedy }, signal) {
  const reason = h("input", { name: "reason", maxLength: 1000, autocomplete: "off", autofocus: true });
  const [outcome, remedies, life] = [h("div", ""), h("div", ""), new AbortController()];
  const proceed = h("button", style ?? "primary", verb);
  const hosts = reach && hostList(reach, proceed, life.signal);
  const inputs = h(
    "fieldset",
    "",
    hosts?.element,
    ...(fields?.() ?? []),
    h("label", "", "Reason, recorded with your name", reason),
    outcome,
    remedies,
  );
  const cancel = h("button", { onclick: () => dialog.close() }, "Cancel");
  cancel.type = "button";

  /** @param {boolean} isSending What is on its way cannot be cancelled. */
  function showSending(isSending) {
    inputs.disabled = proceed.disabled = isSending;
    fill(proceed, isSending ? "Sending…" : verb);
    fill(cancel, isSending ? "Close" : "Cancel");
    (isSending ? cancel : reason).focus();
  }

  async function onsubmit(/** @type {Event} */ event) {
    event.preventDefault();
    const chosen = { hold, ...hosts?.choices(), ...choices?.(new FormData(form)) };
    const letter = compose({ title: `${verb} ${subject}`, route, choices: chosen, reason: reason.value });
    const showDoubt = () =>
      fill(
        outcome,
        letter.state === "unknown" && h("p", "notice paused", `The outcome is unknown. ${letter.cause}`),
      );
    showSending(true);
    outbox.addEventListener("change", showDoubt);
    await send(letter);
    outbox.removeEventListener("change", showDoubt);
    if (!dialog.open) return;
    if (letter.state === "refused") {
      dismiss(letter);
      fill(outcome, failure(letter.cause ?? ""));
      if (!remedies.hasChildNodes()) fill(remedies, remedy?.(letter.cause ?? ""));
      showSending(false);
      return hosts?.refresh();
    }
    dialog.close();
    if (letter.started) location.hash = deploymentHref(letter.started);
  }

  const form = h(
    "form",
    { onsubmit },
    h("h2", "", `${verb} ${subject}?`),
    h("p", "", effect),
    possibleStarts(route).length > 0 && h("p", "notice paused", MAY_HAVE_STARTED),
    inputs,
    h("div", "controls", cancel, proceed),
  );
  // A browser cannot point at a field that is folded away.
  const unfold = (/** @type {Event} */ { target }) =>
    target instanceof Element && target.closest("details")?.toggleAttribute("open", true);
  form.addEventListener("invalid", unfold, { capture: true });
  const dialog = h("dialog", { ariaLabel: verb }, form);
  const opener = /** @type {HTMLElement} */ (document.activeElement);
  dialog.onclose = () => {
    life.abort();
    dialog.remove();
    // The action may have taken its own button away.
    if (!opener.isConnected && !signal.aborted)
      document.querySelector("main")?.querySelector("div")?.focus({ preventScroll: true });
  };
  signal.addEventListener("abort", () => dialog.close(), { signal: life.signal });
  window.addEventListener("hashchange", () => dialog.close(), { signal: life.signal });
  document.body.append(dialog);
  dialog.showModal();
}
