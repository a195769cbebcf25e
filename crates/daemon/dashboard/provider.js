// Signing in at an OpenID provider: the browser goes there, and comes back with a code.

import { path, post } from "./api.js";

const STORAGE_KEY = "drover.sign-in";

const redirect_uri = location.origin + location.pathname;

/** @param {string} issuer */
export async function goToProvider(issuer) {
  /** @type {SignInStart} */
  const { url, ...secrets } = await post(path`/sign-in/${issuer}/start`, { redirect_uri });
  sessionStorage.setItem(STORAGE_KEY, JSON.stringify({ ...secrets, issuer, hash: location.hash }));
  location.assign(url);
}

export const isBackFromProvider = () => new URLSearchParams(location.search).has("state");

/**
 * It takes the code out of the address, and restores the page that was asked for.
 * @returns {Promise<Session>}
 */
export async function finishSignIn() {
  const reply = new URLSearchParams(location.search);
  const { issuer, state, verifier, nonce, hash } = JSON.parse(sessionStorage.getItem(STORAGE_KEY) ?? "{}");
  sessionStorage.removeItem(STORAGE_KEY);
  history.replaceState(null, "", redirect_uri + (hash ?? ""));
  // Any page can send a browser here, with the code of somebody else.
  if (reply.get("state") !== state) throw new Error("that sign-in was not begun in this tab");
  const code = reply.get("code");
  if (!code) throw new Error(`the provider says ${reply.get("error_description") ?? reply.get("error")}`);
  return post(path`/sign-in/${issuer}/finish`, { code, verifier, nonce, redirect_uri });
}
