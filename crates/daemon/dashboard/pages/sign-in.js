// The form that asks for a token.

import { h } from "../dom.js";
import { failure } from "../parts.js";

/** @param {string} text A header can carry nothing else. */
export const isToken = (text) => /^[!-~]+$/.test(text);

/**
 * @param {HTMLElement} root
 * @param {(token: string) => void} signIn
 * @param {string} [complaint]
 */
export function showSignIn(root, signIn, complaint) {
  const input = h("input", { type: "password", name: "token", required: true });
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    signIn(input.value.trim());
  };
  root.append(
    h(
      "form",
      { className: "card sign-in", onsubmit },
      h("h1", "", "Sign in"),
      complaint && failure(complaint),
      h("label", "", "Token", input),
      h("p", "muted", "Unless tokens are configured, the daemon keeps one in the file that its log names."),
      h("button", "primary", "Sign in"),
    ),
  );
  input.focus();
}
