// What a caller can do to a job.

import { path } from "../api.js";
import { counted } from "../format.js";

/** @typedef {import("./dialog.js").Action} Action */

/** @param {string} name As `PROJECT/NAME`. */
export function jobRoute(name) {
  const [project, own] = name.split("/");
  return path`/jobs/${project}/${own}`;
}

/**
 * It names the preview's commit, so that nothing runs that was not shown.
 * @param {string} name
 * @param {object} asked What the preview was made for.
 * @param {Preview} preview
 * @returns {Action}
 */
export function start(name, asked, { check, commit, plays }) {
  const hosts = counted(new Set(plays.flatMap(({ batches }) => batches.flat())).size, "host");
  return {
    verb: "Start",
    subject: name,
    effect: check ? `It looks at ${hosts}, and changes nothing.` : `It runs on ${hosts}.`,
    route: `${jobRoute(name)}/launch`,
    style: "primary",
    choices: () => ({ ...asked, commit: commit.id }),
  };
}

/**
 * @param {string} name
 * @param {Schedule} schedule
 * @returns {Action}
 */
export function pauseOrResume(name, { paused_by }) {
  const [verb, effect] = paused_by
    ? ["Resume", "It goes on from its next due time."]
    : ["Pause", "It starts nothing until it is resumed. The job can still be started by hand."];
  const route = `${jobRoute(name)}/schedule/${verb.toLowerCase()}`;
  return { verb, effect, route, caption: `${verb} schedule`, subject: `the schedule of ${name}` };
}
