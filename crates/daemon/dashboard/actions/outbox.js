// Sends actions, and remembers each until its outcome is known. Each has a key, so sending it again is safe.

import { post, Refusal } from "../api.js";
import { refreshNow } from "../poll.js";

const STORAGE_KEY = "drover.outbox";
/** After this an answer is still awaited, but no longer expected. */
const OVERDUE_MS = 5000;
const DONE_SHOWN_MS = 6000;

/**
 * @typedef {object} Letter
 * @property {string} title Such as "Stop site.yml".
 * @property {string} route
 * @property {object} choices The body, short of the reason and the key.
 * @property {string} reason
 * @property {string} key
 * @property {"sending" | "unknown" | "done" | "refused"} state
 * @property {string} [cause] Why it is unknown or refused.
 * @property {string} [started] The deployment that it has started.
 */

/** @param {Letter} letter */
const isUnsettled = ({ state }) => state === "sending" || state === "unknown";

/** @type {Set<Letter>} Those that were unsettled outlast a reload. */
export const letters = new Set(JSON.parse(sessionStorage.getItem(STORAGE_KEY) ?? "[]"));

/** Emits `change`. */
export const outbox = new EventTarget();

function announce() {
  const unsettled = [...letters].filter(isUnsettled);
  const kept = unsettled.map((letter) => ({ ...letter, state: "unknown", cause: "The page was left." }));
  sessionStorage.setItem(STORAGE_KEY, JSON.stringify(kept));
  outbox.dispatchEvent(new Event("change"));
}

/** @param {Letter} letter */
export function dismiss(letter) {
  letters.delete(letter);
  announce();
}

/**
 * One who asks again for what may have happened already means the same action, so it keeps its key.
 * @param {Pick<Letter, "title" | "route" | "choices" | "reason">} content
 * @returns {Letter}
 */
export function compose(content) {
  const meaning = (/** @type {typeof content} */ { route, choices }) => JSON.stringify([route, choices]);
  const earlier = [...letters].find((letter) => isUnsettled(letter) && meaning(letter) === meaning(content));
  // `randomUUID` exists only over HTTPS.
  const key = crypto.getRandomValues(new Uint32Array(4)).join("-");
  return earlier ?? { ...content, key, state: "sending" };
}

/** @param {Letter} letter */
export async function send(letter) {
  const isRepeat = letters.has(letter);
  /** @type {(state: Letter["state"], cause?: string) => void} */
  const become = (state, cause) => {
    // An earlier try may have been answered meanwhile.
    if (letter.state === "done") return;
    letters.add(Object.assign(letter, { state, cause }));
    announce();
  };
  become("sending");
  const overdue = setTimeout(become, OVERDUE_MS, "unknown", "The daemon has not answered yet.");
  try {
    const answer = await post(letter.route, { ...letter.choices, reason: letter.reason, key: letter.key });
    if (/\/(retry|redeploy)$/.test(letter.route)) letter.started = answer.id;
    // An answer that is late stays, since its sender may have looked away.
    if (letter.state === "sending") setTimeout(dismiss, DONE_SHOWN_MS, letter);
    become("done");
    refreshNow();
  } catch (error) {
    // A database can fail after its commit, and a token that is refused now says nothing of an earlier try.
    const isFinal = error instanceof Refusal && error.status < 500 && !(isRepeat && error.status === 401);
    become(isFinal ? "refused" : "unknown", /** @type {Error} */ (error).message);
  } finally {
    clearTimeout(overdue);
  }
}
