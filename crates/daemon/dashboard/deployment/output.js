// What an attempt has printed, live while it runs.

import { get, path } from "../api.js";
import { fill, h } from "../dom.js";
import { poll, succession } from "../poll.js";
import { onScreen } from "./terminal.js";

const REFRESH_MS = 1000;
const SLACK_PX = 8;

export class OutputView {
  #note = h("p", { className: "toned paused", role: "status" });
  #text = h("pre", { tabIndex: 0, role: "region", ariaLabel: "Output" });
  element = h("div", { className: "output", hidden: true }, this.#note, this.#text);
  /** @type {number | undefined} */
  #attempt;
  /** What is on the screen, and what the daemon gave last. They differ while the one is being read. */
  #shown = "";
  #latest = "";
  /** How far it was scrolled when its end was last in view. */
  #topAtEnd = 0;
  #route;
  #nextSignal;

  /**
   * @param {string} route The node's.
   * @param {AbortSignal} signal
   */
  constructor(route, signal) {
    this.#route = route;
    this.#nextSignal = succession(signal);
    const keepEndInView = new ResizeObserver(() => this.isBeingRead || this.#scrollToEnd());
    keepEndInView.observe(this.#text);
    signal.addEventListener("abort", () => keepEndInView.disconnect());
  }

  /** Whether the viewer has scrolled back, or selected some of it. A box that has shrunk hides its end too. */
  get isBeingRead() {
    const [text, selection] = [this.#text, getSelection()];
    const hasSelected = selection?.isCollapsed === false && text.contains(selection.anchorNode);
    if (text.scrollHeight - text.scrollTop - text.clientHeight <= SLACK_PX) this.#topAtEnd = text.scrollTop;
    return hasSelected || text.scrollTop < this.#topAtEnd - SLACK_PX;
  }

  #scrollToEnd() {
    this.#text.scrollTop = this.#text.scrollHeight;
    this.#topAtEnd = this.#text.scrollTop;
  }

  get isBehind() {
    return this.#shown !== this.#latest;
  }

  follow() {
    getSelection()?.removeAllRanges();
    if (this.#latest) this.#draw(false);
  }

  /**
   * @param {number | undefined} attempt
   * @param {() => void} onChange
   */
  show(attempt, onChange) {
    if (attempt === this.#attempt) return;
    const signal = this.#nextSignal();
    [this.#attempt, this.#shown, this.#latest] = [attempt, "", ""];
    this.element.hidden = attempt === undefined;
    fill(this.#note);
    fill(this.#text, h("span", "muted", "Loading…"));
    if (attempt === undefined) return;
    const onRefusal = (/** @type {string} */ message) => {
      fill(this.#note, message);
      if (!this.#shown) fill(this.#text);
    };
    poll({ pauseMs: REFRESH_MS, signal, onRefusal, onSilence: onRefusal }, async () => {
      // A node that does not answer ties up one of the few connections that all tabs share.
      if (document.hidden) return false;
      /** @type {Output} */
      const { text, complete } = await get(this.#route + path`/attempts/${attempt}/output`, signal);
      if (signal.aborted) return true;
      fill(this.#note);
      this.#latest = onScreen(text);
      if (this.#latest) this.#draw(this.#shown !== "" && this.isBeingRead);
      else fill(this.#text, h("span", "muted", complete ? "No output." : "No output yet."));
      onChange();
      return complete;
    });
  }

  /** @param {boolean} staysPut Long output loses its middle as it grows, so only what adds to the end can be shown. */
  #draw(staysPut) {
    if (staysPut && !this.#latest.startsWith(this.#shown)) return;
    this.#shown = this.#latest;
    fill(this.#text, this.#shown);
    if (!staysPut) this.#scrollToEnd();
  }
}
