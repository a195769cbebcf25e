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
 * @property {{ hold?: string, variables?: object, inputs?: object } | null} choices The body, short of the reason and the key.
 *   Null if it was not kept.
 * @property {string} reason
 * @property {string} key
 * @property {string} sender The name of whoever was signed in.
 * @property {"sending" | "unknown" | "done" | "refused"} state
 * @property {string} [cause] Why it is unknown or refused.
 * @property {string} [started] The deployment that it has started.
 */

/** @param {Letter} letter */
const isUnsettled = ({ state }) => state === "sending" || state === "unknown";

/** @param {string} route */
const startsDeployment = (route) => /\/(retry|redeploy|launch)$/.test(route);

/** @type {Set<Letter>} Those that were unsettled outlast a reload. */
const letters = new Set(JSON.parse(sessionStorage.getItem(STORAGE_KEY) ?? "[]"));
/** @type {string | undefined} */
let signedIn;

/** Emits `change`. */
export const outbox = new EventTarget();

export const ownLetters = () => (signedIn === undefined ? [] : [...letters]);

/**
 * A browser writes its storage to the disk, and variables and inputs may be passwords.
 * @param {Letter} letter
 */
function storable(letter) {
  const values = { ...letter.choices?.variables, ...letter.choices?.inputs };
  const choices = Object.keys(values).length > 0 ? null : letter.choices;
  return { ...letter, choices, state: "unknown", cause: "The page was left." };
}

function announce() {
  sessionStorage.setItem(STORAGE_KEY, JSON.stringify([...letters].filter(isUnsettled).map(storable)));
  outbox.dispatchEvent(new Event("change"));
}

/**
 * Another person's letters go. Without a name they are only hidden, since their sender may sign in again.
 * @param {string | undefined} name
 */
export function setSender(name) {
  signedIn = name;
  for (const letter of letters) if (name !== undefined && letter.sender !== name) letters.delete(letter);
  announce();
}

export function dismissAll() {
  letters.clear();
  announce();
}

/** @param {Letter} letter */
export function dismiss(letter) {
  letters.delete(letter);
  announce();
}

/**
 * The earlier letters that may have started a deployment by this route.
 * @param {string} route
 */
export const possibleStarts = (route) =>
  ownLetters().filter((letter) => isUnsettled(letter) && letter.route === route && startsDeployment(route));

/**
 * One who asks again in the same words for a deployment that may have started means that one, so it keeps its key.
 * Any other action is new: it does no harm twice, and the earlier one may have been undone since.
 * @param {Pick<Letter, "title" | "route" | "choices" | "reason">} content
 * @returns {Letter}
 */
export function compose(content) {
  const words = (/** @type {typeof content} */ { choices, reason }) => JSON.stringify([choices, reason]);
  const earlier = possibleStarts(content.route).find((letter) => words(letter) === words(content));
  // `randomUUID` exists only over HTTPS.
  const key = crypto.getRandomValues(new Uint32Array(4)).join("-");
  return earlier ?? { ...content, key, sender: signedIn ?? "", state: "sending" };
}

/** @param {Letter} letter */
export async function send(letter) {
  const isRepeat = letters.has(letter);
  /** @type {(state: Letter["state"], cause?: string) => void} */
  const become = (state, cause) => {
    // An earlier try may have been answered meanwhile.
    if (letter.state === "done") return;
    Object.assign(letter, { state, cause });
    if (letter.sender === signedIn) letters.add(letter);
    announce();
  };
  become("sending");
  const overdue = setTimeout(become, OVERDUE_MS, "unknown", "The daemon has not answered yet.");
  try {
    const answer = await post(letter.route, { ...letter.choices, reason: letter.reason, key: letter.key });
    if (startsDeployment(letter.route)) letter.started = answer.id;
    // An answer that is late stays, since its sender may have looked away.
    if (letter.state === "sending") setTimeout(dismiss, DONE_SHOWN_MS, letter);
    become("done");
    refreshNow();
  } catch (error) {
    // A database can fail after its commit, and a token that is refused now says nothing of an earlier try.
    const status = error instanceof Refusal ? error.status : 500;
    const isFinal = status < 500 && !(isRepeat && (status === 401 || status === 403));
    become(isFinal ? "refused" : "unknown", /** @type {Error} */ (error).message);
  } finally {
    clearTimeout(overdue);
  }
}
