// Numbers, times and output, as people read them.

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
  start ? duration((end ? Date.parse(end) : Date.now()) - Date.parse(start)) : "";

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

// biome-ignore lint/suspicious/noControlCharactersInRegex: it is these that are to go
const TERMINAL_STYLING = /\x1b\[[0-9;?]*[A-Za-z]/g;

/** @param {string} output */
export const unstyled = (output) => output.replace(TERMINAL_STYLING, "");
