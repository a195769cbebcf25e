// What an operator can do to a guard or a host.

import { get, path, query } from "../api.js";

/** @typedef {import("./dialog.js").Action} Action */

/**
 * @param {Guard} guard
 * @returns {Action}
 */
export function freezeOrThaw({ name, closed }) {
  const subject = `guard ${name}`;
  if (closed?.kind === "freeze") {
    const effect = "The deployments that wait for it go on, as far as its other rules allow.";
    return { verb: "Thaw", subject, effect, route: path`/guards/${name}/thaw`, style: "primary" };
  }
  const effect =
    "No deployment begins on another of its hosts until it is thawed. What has begun is finished.";
  return { verb: "Freeze", subject, effect, route: path`/guards/${name}/freeze` };
}

/**
 * @param {string} initial A pattern.
 * @returns {Action}
 */
export const releaseSeveral = (initial) => ({
  verb: "Release",
  caption: "Release several",
  subject: "hosts",
  effect:
    "They count as up again, and other deployments may have them. " +
    "Make sure first that they work, and that no command of an earlier deployment still runs on them.",
  route: "/fleet/release",
  reach: { field: "pattern", caption: "The broken and held hosts of a pattern", initial, find: stuckHosts },
});

/** @type {import("./hosts.js").Reach["find"]} */
async function stuckHosts(pattern, signal) {
  /** @type {Host[]} */
  const hosts = pattern ? await get(`/fleet${query({ pattern })}`, signal) : [];
  return hosts
    .filter(({ broken, held }) => broken || held)
    .map(({ uid, held }) => (held ? { uid, warning: "where a command may still run" } : { uid }));
}

/**
 * @param {string} uid
 * @returns {Action}
 */
export const release = (uid) => ({
  verb: "Release",
  subject: uid,
  effect:
    "It counts as up again, and other deployments may have it. " +
    "Make sure first that it works, and that no command of an earlier deployment still runs on it.",
  route: path`/nodes/${uid}/release`,
});
