// Signs in, and shows the page that the address names.

import { get, link, poll, token } from "./api.js";
import { showDeployment } from "./deployment.js";
import { fill, h } from "./dom.js";
import { showList } from "./list.js";
import { failure } from "./parts.js";

const [main, account, connection] = ["main", "#account", "#connection"].map(
  (selector) => /** @type {HTMLElement} */ (document.querySelector(selector)),
);

/** @type {Caller | undefined} */
let caller;
/** @type {{ id?: string, selectNode?: (uid?: string) => void, life: AbortController }} */
let page = { life: new AbortController() };

/** Ends whatever the page before still awaits. */
function newPage() {
  page.life.abort();
  page = { life: new AbortController() };
  document.title = "drover";
  const root = h("div", "page");
  main.replaceChildren(root);
  return { root, signal: page.life.signal };
}

function route() {
  if (location.hash.startsWith("#token=")) {
    token.set(decodeURIComponent(location.hash.slice("#token=".length)));
    history.replaceState(null, "", "#/");
    return signIn();
  }
  if (!caller) return token.get() ? signIn() : askForToken();
  const [, , id, , uid] = location.hash.split("/").map(decodeURIComponent);
  if (!id || id !== page.id) {
    const { root, signal } = newPage();
    if (id) Object.assign(page, { id, selectNode: showDeployment(root, id, caller, signal) });
    else showList(root, signal);
  }
  page.selectNode?.(uid);
}

function signIn() {
  const { root, signal } = newPage();
  const identify = async () => {
    caller = /** @type {Caller} */ (await get("/me", signal));
    const signOut = h("button", { className: "quiet", onclick: () => askForToken() }, "Sign out");
    account.replaceChildren(h("span", "muted", `${caller.name} · ${caller.role}`), signOut);
    route();
    return true;
  };
  poll(1000, signal, identify, (message) => fill(root, failure(message)));
}

/** @param {string} [complaint] */
function askForToken(complaint) {
  caller = undefined;
  token.forget();
  account.replaceChildren();
  const input = h("input", { type: "password", name: "token", required: true, pattern: "\\s*[!-~]+\\s*" });
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    token.set(input.value.trim());
    signIn();
  };
  newPage().root.append(
    h(
      "form",
      { className: "card sign-in", onsubmit },
      h("h1", "", "Sign in"),
      complaint && failure(complaint),
      h("label", "", "Token", input),
      h("p", "muted", "Unless tokens are configured, the daemon keeps one in the file that its log names."),
      h("button", "primary", "Sign in"),
    ),
  );
  input.focus();
}

link.addEventListener("unauthorized", () => askForToken("The daemon does not know that token."));
link.addEventListener("down", () =>
  fill(connection, "Connection lost, so this may be out of date. Retrying…"),
);
link.addEventListener("up", () => fill(connection));
window.addEventListener("hashchange", route);
route();
