// Signs in, and shows the page that the address names.

import { dismissAll, setSender } from "./actions/outbox.js";
import { showOutbox } from "./actions/tray.js";
import { currentAddress, takeToken } from "./address.js";
import { gate, get, token } from "./api.js";
import { showDeployment } from "./deployment/page.js";
import { fill, h, sized } from "./dom.js";
import { clockTime } from "./format.js";
import { showAudit } from "./pages/audit.js";
import { showDrift } from "./pages/drift.js";
import { showFleet } from "./pages/fleet.js";
import { showGuards } from "./pages/guards.js";
import { showHost } from "./pages/host.js";
import { showJob } from "./pages/job.js";
import { showJobs } from "./pages/jobs.js";
import { showList } from "./pages/list.js";
import { isToken, showSignIn } from "./pages/sign-in.js";
import { failure } from "./parts.js";
import { may } from "./permissions.js";
import { link, now, outage, poll, succession } from "./poll.js";
import { finishSignIn, isBackFromProvider } from "./provider.js";

const [header, main, nav, account, connection, outbox] = [
  "header",
  "main",
  "nav",
  "#account",
  "#connection",
  "#outbox",
].map((selector) => /** @type {HTMLElement} */ (document.querySelector(selector)));

/** @type {Record<string, string>} The last address of each section, so that its link keeps a search. */
const sections = {
  Deployments: "#/",
  Jobs: "#/jobs",
  Drift: "#/drift",
  Fleet: "#/fleet",
  Guards: "#/guards",
  Audit: "#/audit",
};
/** All that somebody with only some jobs can read. */
const SECTIONS_OF_JOBS = ["Deployments", "Jobs", "Drift"];
const nextLife = succession(new AbortController().signal);
/** @type {Caller | undefined} */
let caller;
/** @type {{ name: string, move: Move } | undefined} */
let page;

/** Ends whatever the page before still awaits. */
function newPage() {
  const [root, signal] = [h("div", { className: "page", tabIndex: -1 }), nextLife()];
  page = undefined;
  document.title = "drover";
  main.replaceChildren(root);
  return { root, signal };
}

/**
 * @param {string[]} segments
 * @returns {[string, (view: View) => Move]}
 */
function pageAt([kind, subject]) {
  if (kind === "deployments" && subject) return ["Deployments", showDeployment];
  if (kind === "fleet") return ["Fleet", subject ? showHost : showFleet];
  if (kind === "jobs") return ["Jobs", subject ? showJob : showJobs];
  if (kind === "drift") return ["Drift", showDrift];
  if (kind === "audit") return ["Audit", showAudit];
  return kind === "guards" ? ["Guards", showGuards] : ["Deployments", showList];
}

function route() {
  const given = takeToken();
  if (given !== undefined) return signIn(given);
  if (!caller) return token.get() === null ? askForToken() : enter(false);
  const address = currentAddress();
  const [[section, show], subject] = [pageAt(address.segments), address.segments[1] ?? ""];
  const name = `${section}/${subject}`;
  if (!subject) sections[section] = location.hash || "#/";
  if (page?.name !== name) {
    page = { name, move: show({ ...newPage(), caller, subject, back: sections[section] }) };
    scrollTo(0, 0);
  }
  page.move(address);
  const readsAll = may(caller, "read", null);
  const links = Object.entries(sections)
    .filter(([label]) => readsAll || SECTIONS_OF_JOBS.includes(label))
    .map(([label, href]) => h("a", { href, ariaCurrent: `${label === section}` }, label));
  fill(nav, ...links);
}

/** @param {string} secret */
function signIn(secret) {
  if (!isToken(secret)) return askForToken("That is not a token. It may have been cut short.");
  forgetCaller();
  token.set(secret);
  enter(true);
}

/** @param {boolean} isFirstPage After signing in, and not after a reload. */
function enter(isFirstPage) {
  const { root, signal } = newPage();
  fill(root, h("p", "empty", "Signing in…"));
  poll(
    { pauseMs: 0, signal, vital: true, onRefusal: (message) => fill(root, failure(message)) },
    async () => {
      caller = /** @type {Caller} */ (await get("/me", signal));
      setSender(caller.name);
      const leave = h("button", { className: "quiet", onclick: signOut }, "Sign out");
      account.replaceChildren(h("span", "muted", `${caller.name} · ${caller.role}`), leave);
      if (isFirstPage && caller.role === "launcher" && ["", "#/"].includes(location.hash))
        history.replaceState(null, "", sections.Jobs);
      route();
      return true;
    },
  );
}

function signOut() {
  askForToken();
  dismissAll();
}

function forgetCaller() {
  caller = undefined;
  setSender(undefined);
  token.forget();
  account.replaceChildren();
  nav.replaceChildren();
}

/** @param {string} [complaint] */
function askForToken(complaint) {
  forgetCaller();
  showSignIn(newPage(), signIn, complaint);
}

/** @param {string} cause */
const turnAway = (cause) => askForToken(`You are not signed in: ${cause}.`);

gate.addEventListener("unauthorized", (event) => turnAway(/** @type {CustomEvent} */ (event).detail));
link.addEventListener("change", () => {
  const cause = outage();
  main.classList.toggle("stale", cause !== undefined);
  fill(
    connection,
    cause && h("p", "", h("b", "", `Connection lost at ${clockTime(now())}.`), ` ${cause} Retrying…`),
  );
});
window.addEventListener("hashchange", route);
// Large text makes the header wrap, and what is fixed below it has to know.
new ResizeObserver(([{ target }]) =>
  sized(document.documentElement, { header: target.getBoundingClientRect().height }),
).observe(header);
showOutbox(outbox);
if (isBackFromProvider()) {
  finishSignIn()
    .then(token.setFrom)
    .then(
      () => enter(true),
      ({ message }) => turnAway(message),
    );
} else route();
