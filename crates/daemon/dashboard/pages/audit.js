// The audit trail, newest first.

import { get, query } from "../api.js";
import { fill, h } from "../dom.js";
import { moment, spaced } from "../format.js";
import { deploymentLink, failure, paging, table } from "../parts.js";
import { poll, succession } from "../poll.js";

const REFRESH_MS = 5000;
const PAGE_SIZE = 50;
const COLUMNS = ["Action", "Who", "What", "Why", "When"];

/**
 * @param {View} view
 * @returns {Move}
 */
export function showAudit({ root, signal: life }) {
  const [list, nextSignal] = [h("div", "card flush", h("p", "empty", "Loading…")), succession(life)];
  document.title = "Audit · drover";
  root.append(h("div", "title", h("h1", "", "Audit trail")), list);

  return ({ parameters }) => {
    const [signal, { cursor, turns }] = [nextSignal(), paging(parameters)];
    const onRefusal = (/** @type {string} */ message) => fill(list, failure(message));
    poll({ pauseMs: REFRESH_MS, signal, onRefusal, vital: true }, async () => {
      /** @type {Page<TrailEntry>} */
      const { items, next } = await get(`/audit${query({ cursor, limit: PAGE_SIZE })}`, signal);
      const nothing = h("p", "empty", "Nobody has done anything yet.");
      fill(list, table("list audit", COLUMNS, items.map(row)) || nothing, turns(next));
    });
  };
}

/** @param {TrailEntry} action */
const row = ({ kind, actor, subject, deployment, reason, at }) => [
  [h("b", "", spaced(kind))],
  [actor],
  [subject && `${subject} `, deployment && deploymentLink(deployment)],
  [reason],
  [moment(at)],
];
