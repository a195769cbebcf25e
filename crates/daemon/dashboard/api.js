// The daemon's HTTP API. Paths are relative, so the dashboard also works behind a proxy's prefix.

const TOKEN_KEY = "drover.token";
/** Longer than the daemon waits for a node's output, and than it takes to replay a large journal. */
const DEADLINE_MS = 30_000;

/** Emits `unauthorized` when the token is refused. */
export const gate = new EventTarget();

/** The daemon's own answer, with a status of 400 or more. */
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

/** No answer came, or only a proxy's. The daemon may have had the request all the same. */
export class Silence extends Error {}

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

/**
 * A query with its question mark, short of the parameters that are empty.
 * @param {Record<string, string | number | undefined>} parameters
 */
export function query(parameters) {
  const given = Object.entries(parameters).filter(([, value]) => value !== undefined && value !== "");
  return given.length > 0 ? `?${new URLSearchParams(given.map(([name, value]) => [name, `${value}`]))}` : "";
}

/**
 * @param {string} route
 * @param {RequestInit} init
 */
async function send(route, init) {
  const headers = { ...init.headers, authorization: `Bearer ${token.get()}` };
  const signal = AbortSignal.any([AbortSignal.timeout(DEADLINE_MS), ...(init.signal ? [init.signal] : [])]);
  const fail = () => Promise.reject(new Silence("The daemon does not answer."));
  const response = await fetch(`api/v1${route}`, { ...init, headers, signal }).catch(fail);
  if (response.status === 204) return null;
  const isJson = /^application\/json\s*(;|$)/i.test(response.headers.get("content-type") ?? "");
  const body = isJson ? await response.json().catch(fail) : undefined;
  if (isJson && response.ok) return body;
  if (typeof body?.error !== "string")
    throw new Silence(`A proxy answers ${response.status} for the daemon.`);
  if (response.status === 401) gate.dispatchEvent(new Event("unauthorized"));
  throw new Refusal(response.status, body.error);
}

/**
 * @param {string} route
 * @param {AbortSignal} signal
 */
export const get = (route, signal) => send(route, { signal });

/**
 * @param {string} route
 * @param {object} body
 */
export const post = (route, body) =>
  send(route, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify(body),
  });
