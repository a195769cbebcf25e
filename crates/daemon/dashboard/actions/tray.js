// Shows what has come of each action, on whichever page is open.

import { fill, h } from "../dom.js";
import { deploymentLink } from "../parts.js";
import { dismiss, outbox, ownLetters, send } from "./outbox.js";

const TONES = { sending: "running", unknown: "paused", done: "ready", refused: "error" };
const OUTCOMES = { sending: "being sent…", unknown: "outcome unknown", done: "accepted", refused: "refused" };

/** @param {HTMLElement} tray */
export function showOutbox(tray) {
  const draw = () => fill(tray, ...ownLetters().map(slip));
  outbox.addEventListener("change", draw);
  window.addEventListener("beforeunload", (event) => {
    if (ownLetters().some(({ state }) => state === "sending")) event.preventDefault();
  });
  draw();
}

/** @param {import("./outbox.js").Letter} letter */
function slip(letter) {
  const { title, state, cause, started, key: value } = letter;
  const advice = letter.choices
    ? "Sending it again settles that, and cannot do it twice."
    : "Its variables were not kept, so look for it among the deployments.";
  return h(
    "div",
    `notice ${TONES[state]}`,
    h(
      "p",
      "",
      h("b", "", title),
      `: ${OUTCOMES[state]}`,
      started && " as ",
      started && deploymentLink(started),
    ),
    cause && h("p", "", cause),
    state === "unknown" && h("p", "muted", `It may have been carried out. ${advice}`),
    state !== "sending" &&
      h(
        "div",
        "controls",
        state === "unknown" &&
          letter.choices &&
          h("button", { value, onclick: () => send(letter) }, "Send again"),
        h("button", { value, onclick: () => dismiss(letter) }, "Dismiss"),
      ),
  );
}
