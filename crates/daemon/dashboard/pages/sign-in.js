// The form that offers the providers, and asks for a token.

import { get } from "../api.js";
import { fill, h } from "../dom.js";
import { failure } from "../parts.js";
import { poll } from "../poll.js";
import { goToProvider } from "../provider.js";

/** @param {string} text A header can carry nothing else. */
export const isToken = (text) => /^[!-~]+$/.test(text);

/**
 * @param {Pick<View, "root" | "signal">} view
 * @param {(token: string) => void} signIn
 * @param {string} [complaint]
 */
export function showSignIn({ root, signal }, signIn, complaint) {
  const input = h("input", { type: "password", name: "token", required: true });
  const [outcome, providers] = [h("div", "column", complaint && failure(complaint)), h("div", "column")];
  const proceed = h("button", "primary", "Sign in");
  /** @param {{ name: string }} provider */
  function button({ name }) {
    const onclick = () => goToProvider(name).catch(({ message }) => fill(outcome, failure(message)));
    return h("button", { type: "button", className: "primary", onclick }, `Sign in with ${name}`);
  }
  poll({ pauseMs: 0, signal, onRefusal: (message) => fill(outcome, failure(message)) }, async () => {
    fill(providers, ...(await get("/sign-in", signal)).map(button));
    proceed.classList.toggle("primary", !providers.hasChildNodes());
    return true;
  });
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    signIn(input.value.trim());
  };
  root.append(
    h(
      "form",
      { className: "card sign-in", onsubmit },
      h("h1", "", "Sign in"),
      outcome,
      providers,
      h("label", "", "Token", input),
      h("p", "muted", "Unless tokens are configured, the daemon keeps one in the file that its log names."),
      proceed,
    ),
  );
  input.focus();
}
