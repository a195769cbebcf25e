// Numbers, names and times, as people read them.

import { now } from "./poll.js";

/** @param {number} value */
export const number = (value) => value.toLocaleString("en");

/**
 * @param {number} count
 * @param {string} noun
 */
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {string} id */
export const short = (id) => id.slice(0, 8);

/** @param {number} milliseconds */
export function duration(milliseconds) {
  const seconds = Math.floor(milliseconds / 1000);
  const minutes = Math.floor(seconds / 60);
  if (seconds < 1) return `${Math.max(0, Math.round(milliseconds))} ms`;
  if (seconds < 10) return `${(milliseconds / 1000).toFixed(1)} s`;
  if (minutes < 1) return `${seconds} s`;
  if (minutes < 60) return `${minutes} min ${seconds % 60} s`;
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/**
 * @param {string | null} start
 * @param {string | null} end Null for now.
 */
export const elapsed = (start, end) =>
  start ? duration((end ? Date.parse(end) : now()) - Date.parse(start)) : "";

const TIME = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const DATE = new Intl.DateTimeFormat(undefined, {
  dateStyle: "medium",
  timeStyle: "short",
  hourCycle: "h23",
});

/** @param {string} time */
export function moment(time) {
  const date = new Date(time);
  return (date.toDateString() === new Date().toDateString() ? TIME : DATE).format(date);
}

/** @param {number} milliseconds */
export const clockTime = (milliseconds) => TIME.format(milliseconds);

/** @param {string} name One of the API's, such as `stop_after_host`. */
export const spaced = (name) => name.replaceAll("_", " ");

/** Puts web2 before web10. */
export const byName = new Intl.Collator("en", { numeric: true }).compare;

/**
 * @param {string[]} names
 * @param {number} most
 */
export const someOf = (names, most) =>
  names.slice(0, most).join(", ") + (names.length > most ? ` and ${number(names.length - most)} more` : "");

/**
 * A commit's is shortened, as git does it.
 * @param {string} key
 * @param {string} value
 */
export const labelValue = (key, value) => (key === "git.commit" ? short(value) : value);

/** @param {Stage} stage */
const playName = ({ play, play_number, plays }) =>
  plays > 1 ? `${play} (play ${play_number} of ${plays})` : play;

/** @param {Stage} stage */
export const stageName = (stage) =>
  stage.batches > 1 ? `${playName(stage)}, batch ${stage.batch} of ${stage.batches}` : playName(stage);

/** @param {Approval} approval */
export const approvalsGiven = ({ given, needed }) =>
  `${given.length} of ${needed} given${given.length > 0 ? `, by ${given.join(" and ")}` : ""}`;
