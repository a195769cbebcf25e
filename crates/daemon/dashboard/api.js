// The daemon's HTTP API. Paths are relative, so the dashboard also works behind a proxy's prefix.

const TOKEN_KEY = "drover.token";
const SESSION_KEY = "drover.session";
/** A token that ends within this time may not last until the daemon looks at it. */
const MARGIN_MS = 10_000;
/** Longer than the daemon waits for a node's output, and than it takes to replay a large journal. */
const DEADLINE_MS = 30_000;

/** Emits `unauthorized`, with the cause as its detail, when the token is refused. */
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
  /** @param {Session} session A provider's, which says how the token is renewed. */
  setFrom({ token: value, issuer, expires_at, refresh_token }) {
    token.set(value);
    sessionStorage.setItem(SESSION_KEY, JSON.stringify({ issuer, expires_at, refresh_token }));
  },
  forget() {
    sessionStorage.removeItem(TOKEN_KEY);
    sessionStorage.removeItem(SESSION_KEY);
  },
};

/** @type {Promise<void> | undefined} A provider may take each refresh token only once, so all requests share this. */
let renewal;

async function renewIfDue() {
  const stored = sessionStorage.getItem(SESSION_KEY);
  /** @type {Omit<Session, "token"> | null} */
  const session = JSON.parse(stored ?? "null");
  if (!session?.refresh_token || Date.parse(session.expires_at) > Date.now() + MARGIN_MS) return;
  const { issuer, refresh_token } = session;
  const renewed = await exchange(path`/sign-in/${issuer}/finish`, posting({ refresh_token }));
  // Its owner may have signed out meanwhile.
  if (sessionStorage.getItem(SESSION_KEY) === stored) token.setFrom(renewed);
}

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
  renewal ??= renewIfDue().finally(() => {
    renewal = undefined;
  });
  await renewal;
  return exchange(route, init);
}

/**
 * @param {string} route
 * @param {RequestInit} init
 */
async function exchange(route, init) {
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
  if (response.status === 401) gate.dispatchEvent(new CustomEvent("unauthorized", { detail: body.error }));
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
export const post = (route, body) => send(route, posting(body));

/** @param {object} body */
const posting = (body) => ({
  method: "POST",
  headers: { "content-type": "application/json" },
  body: JSON.stringify(body),
});
