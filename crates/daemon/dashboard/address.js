// What follows the `#`. It holds all that a view depends on, so Back and a pasted link show the same.

import { path, query } from "./api.js";

/** @param {string} text One with a stray `%` stands for itself. */
function decode(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

/** @returns {Address} */
export function currentAddress() {
  const [segments, ...rest] = location.hash.split("?");
  return {
    segments: segments.split("/").slice(1).map(decode),
    parameters: new URLSearchParams(rest.join("?")),
  };
}

/** Takes a `#token=` out of the address, and out of the history. */
export function takeToken() {
  const [rest, given] = location.hash.split("#token=");
  if (given === undefined) return undefined;
  history.replaceState(null, "", rest || "#/");
  return decode(given);
}

/**
 * The present address, with these parameters changed.
 * @param {Record<string, string>} changes
 */
export const hrefWith = (changes) =>
  (location.hash.split("?")[0] || "#/") +
  query({ ...Object.fromEntries(currentAddress().parameters), ...changes });

/**
 * Goes there without an entry in the history, as suits each key that is typed.
 * @param {Record<string, string>} changes
 */
export function amendAddress(changes) {
  history.replaceState(null, "", hrefWith(changes));
  window.dispatchEvent(new HashChangeEvent("hashchange"));
}

/** @param {string} id */
export const deploymentHref = (id) => path`#/deployments/${id}`;

/**
 * @param {string} id
 * @param {string} uid
 */
export const nodeHref = (id, uid) => path`#/deployments/${id}/nodes/${uid}`;

/** @param {string} uid */
export const hostHref = (uid) => path`#/fleet/${uid}`;

/** @param {string} name As `PROJECT/NAME`. */
export const jobHref = (name) => path`#/jobs/${name}`;
