// Keeps pages current by asking again and again, and knows when that fails.
// A browser has six connections to a server for all its tabs, so none is held open for a stream.

import { Refusal, Silence } from "./api.js";

const OVERDUE_MS = 4000;
const AFTER_FAILURE_MS = 1000;
const WHILE_HIDDEN_MS = 5000;

/** @type {Map<object, string>} Why each vital poll that is failing does. */
const troubles = new Map();
let lastContact = Date.now();

/** Emits `change` when `outage` may have changed. */
export const link = new EventTarget();

/** Why the page is out of date, if it is. */
export const outage = () => troubles.values().next().value;

/** The time that the page shows. It stands still during an outage, since nothing is known to be running. */
export const now = () => (troubles.size > 0 ? lastContact : Date.now());

/**
 * @typedef {object} Polling
 * @property {number} pauseMs A step may change it.
 * @property {AbortSignal} signal
 * @property {(message: string) => void} onRefusal
 * @property {(message: string) => void} [onSilence]
 * @property {boolean} [vital] The daemon answers it at once, so a failure or a long wait is an outage.
 */

/**
 * Repeats `step` until it returns true or the signal aborts. A step never overlaps the one before.
 * @param {Polling} polling
 * @param {() => Promise<boolean | void>} step
 */
export async function poll(polling, step) {
  const { signal, onRefusal, vital } = polling;
  const report = (/** @type {string | undefined} */ trouble) => {
    if (!vital) return;
    if (trouble && !signal.aborted) troubles.set(polling, trouble);
    else troubles.delete(polling);
    link.dispatchEvent(new Event("change"));
  };
  signal.addEventListener("abort", () => report(undefined));
  while (!signal.aborted) {
    const began = Date.now();
    const overdue = setTimeout(report, OVERDUE_MS, "The daemon does not answer.");
    let pause = AFTER_FAILURE_MS;
    try {
      const isDone = await step();
      if (vital) lastContact = Date.now();
      report(undefined);
      if (isDone) return;
      // What is costly to answer is asked for less often.
      pause = Math.max(polling.pauseMs, Math.min(Date.now() - began, 2 * polling.pauseMs));
    } catch (error) {
      if (signal.aborted) return;
      if (error instanceof Silence) (polling.onSilence ?? report)(error.message);
      else if (!(error instanceof Refusal)) reportError(error);
      else if (vital && error.status >= 500) report(`The daemon says: ${error.message}.`);
      else {
        report(undefined);
        onRefusal(error.message);
      }
    } finally {
      clearTimeout(overdue);
    }
    await rest(Math.max(pause, document.hidden ? WHILE_HIDDEN_MS : 0));
  }
}

/**
 * It ends early when the tab comes into view, or an action has changed something.
 * @param {number} milliseconds
 */
function rest(milliseconds) {
  const over = new AbortController();
  const [end, { signal }] = [() => over.abort(), over];
  const timer = setTimeout(end, milliseconds);
  document.addEventListener("visibilitychange", end, { signal });
  link.addEventListener("refresh", end, { signal });
  return new Promise((resolve) => signal.addEventListener("abort", () => resolve(clearTimeout(timer))));
}

export const refreshNow = () => link.dispatchEvent(new Event("refresh"));

/**
 * Gives a new signal at each call, and aborts the one before.
 * @param {AbortSignal} parent Aborts them all.
 */
export function succession(parent) {
  let current = new AbortController();
  return () => {
    current.abort();
    current = new AbortController();
    return AbortSignal.any([parent, current.signal]);
  };
}
