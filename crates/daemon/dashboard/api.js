// The daemon's HTTP API. Paths are relative, so the dashboard also works behind a proxy's prefix.

const TOKEN_KEY = "drover.token";
const RECONNECT_MS = 1000;
/** The daemon sends a sign of life every 5 s. Without this, a dead link would look like a quiet deployment. */
const SILENCE_MS = 15_000;

/** Emits `unauthorized` when the token is refused, and `up` or `down` as the daemon answers or not. */
export const link = new EventTarget();

/** An answer with a status of 400 or more. */
export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** The token lasts as long as the tab. It is no cookie, so no other site can make the browser send it. */
export const token = {
  get: () => sessionStorage.getItem(TOKEN_KEY),
  set: (/** @type {string} */ value) => sessionStorage.setItem(TOKEN_KEY, value),
  forget: () => sessionStorage.removeItem(TOKEN_KEY),
};

/**
 * A template tag that keeps each value within one segment of a path.
 * @param {TemplateStringsArray} parts
 * @param {...(string | number)} values
 */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

/** @param {unknown} error */
export const messageOf = (error) =>
  error instanceof Refusal ? error.message : "The daemon does not answer.";

/**
 * @param {string} route
 * @param {RequestInit} init
 */
async function send(route, init) {
  const headers = { ...init.headers, authorization: `Bearer ${token.get()}` };
  const response = await fetch(`api/v1${route}`, { ...init, headers });
  link.dispatchEvent(new Event(response.status === 503 ? "down" : "up"));
  if (response.ok) return response;
  if (response.status === 401) link.dispatchEvent(new Event("unauthorized"));
  const problem = await response.json().catch(() => ({ error: response.statusText }));
  throw new Refusal(response.status, problem.error);
}

/**
 * @param {string} route
 * @param {AbortSignal} signal
 */
export const get = async (route, signal) => (await send(route, { signal })).json();

/**
 * @param {string} route
 * @param {object} body
 */
export async function post(route, body) {
  const headers = { "content-type": "application/json" };
  return (await send(route, { method: "POST", headers, body: JSON.stringify(body) })).json();
}

/**
 * Repeats `step` until it returns true or the signal aborts. A step never overlaps the one before.
 * @param {number} pauseMs
 * @param {AbortSignal} signal
 * @param {() => Promise<boolean>} step
 * @param {(message: string) => void} onRefusal
 */
export async function poll(pauseMs, signal, step, onRefusal) {
  while (!signal.aborted) {
    try {
      if (await step()) return;
    } catch (error) {
      if (error instanceof Refusal) {
        onRefusal(error.message);
        if (error.status < 500) return;
      } else if (!signal.aborted) {
        link.dispatchEvent(new Event("down"));
        // A stream that was given up for its silence is no fault of the page.
        if (!(error instanceof DOMException && error.name === "AbortError")) console.warn(error);
      }
    }
    await new Promise((resolve) => setTimeout(resolve, pauseMs));
  }
}

/**
 * Follows a deployment to its end, across lost connections. EventSource cannot send a token, hence fetch.
 * @param {string} id
 * @param {AbortSignal} signal
 * @param {(update: Update) => void} onUpdate
 * @param {(message: string) => void} onRefusal
 */
export function follow(id, signal, onUpdate, onRefusal) {
  /** @type {Record<string, string>} */
  const headers = {};
  const connect = async () => {
    const silence = new AbortController();
    const giveUpLater = () => setTimeout(() => silence.abort(), SILENCE_MS);
    let timer = giveUpLater();
    const init = { headers, signal: AbortSignal.any([signal, silence.signal]) };
    for await (const event of events(await send(path`/deployments/${id}/events`, init))) {
      clearTimeout(timer);
      timer = giveUpLater();
      if (!event.data) continue;
      /** @type {Update} */
      const update = JSON.parse(event.data);
      headers["last-event-id"] = event.id;
      onUpdate(update);
      if (update.deployment.ended_at) return true;
    }
    return false;
  };
  return poll(RECONNECT_MS, signal, connect, onRefusal);
}

/** @param {Response} response */
async function* events(response) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let chunk = await reader?.read(); chunk?.value; chunk = await reader?.read()) {
    const blocks = (unfinished + chunk.value).split("\n\n");
    unfinished = blocks.pop() ?? "";
    for (const block of blocks) {
      const lines = block.split("\n");
      const field = (/** @type {string} */ name) =>
        lines.find((line) => line.startsWith(name))?.slice(name.length) ?? "";
      yield { id: field("id: "), data: field("data: ") };
    }
  }
}
