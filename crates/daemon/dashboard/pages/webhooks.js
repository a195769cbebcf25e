// Whether those who are to be told have been.

import { h } from "../dom.js";
import { number, spaced } from "../format.js";
import { card, entry, mark } from "../parts.js";

/** @param {Webhook[]} webhooks */
export const webhooksCard = (webhooks) => card("Webhooks", h("ul", "entries", ...webhooks.map(webhook)));

/** @param {Webhook} webhook */
function webhook({ name, origin, on, waiting, given_up, undelivered }) {
  const error = undelivered.find((notification) => notification.error)?.error;
  return entry(
    [h("span", "name", mark(error ? "error" : "ready"), name), h("span", "muted", origin)],
    waiting + given_up > 0 ? `${number(waiting)} waiting, ${number(given_up)} given up` : "all delivered",
    `on ${on.map(spaced).join(", ")}`,
    error && h("div", "", `The last try failed: ${error}`),
  );
}
