// The fields of a job's form, which are made from its inputs.

import { option } from "../actions/dialog.js";
import { h } from "../dom.js";

/** No input can have this sign in its name. */
const OWN = ":";

/**
 * @param {Job} job
 * @param {string[]} refs The patterns of the branches and tags that may be named.
 */
export const fields = ({ inputs, check }, refs) => [
  ...inputs.map(field),
  refs.length > 0 &&
    labelled(
      "Branch or tag",
      `Optional: ${refs.join(", ")}`,
      h("input", { name: `${OWN}ref`, autocomplete: "off" }),
    ),
  !check &&
    option("checkbox", { name: `${OWN}check` }, "Only find out what would change", "No host is changed."),
];

/**
 * The body of a preview or a launch. An empty field is not given, so that its default holds.
 * @param {FormData} form
 */
export const asked = (form) => ({
  inputs: Object.fromEntries([...form].filter(([name, value]) => !name.startsWith(OWN) && value !== "")),
  ref: `${form.get(`${OWN}ref`) ?? ""}`.trim() || null,
  check: form.has(`${OWN}check`),
});

/**
 * @param {string} caption
 * @param {string} hint
 * @param {HTMLElement} control
 */
const labelled = (caption, hint, control) =>
  h("label", "", h("b", "", caption), control, hint && h("span", "muted", hint));

/** @param {JobInput} input */
function field(input) {
  const { name, type, description, required, pattern, min, max, within } = input;
  const hints = [
    description?.replace(/\.?\s*$/, "."),
    !required && input.default === null && "Optional.",
    type === "hosts" && `Hosts or groups${within ? ` within ${within}` : ""}, with commas between them.`,
    pattern && !description && `It must match ${pattern}`,
    min !== null && `At least ${min}.`,
    max !== null && `At most ${max}.`,
  ];
  return labelled(name, hints.filter(Boolean).join(" "), control(input));
}

/**
 * A pattern is left to the daemon, since a browser's regular expressions differ from its own.
 * @param {JobInput} input
 */
function control({ name, type, required, choices, min, max, default: preset }) {
  if (type === "bool" || choices.length > 0) {
    const options = (type === "bool" ? [true, false] : choices).map((choice) => {
      const caption = type === "bool" ? (choice ? "yes" : "no") : `${choice}`;
      return h("option", { value: `${choice}`, defaultSelected: choice === preset }, caption);
    });
    return h("select", { name, required }, preset === null && h("option", { value: "" }), ...options);
  }
  return h("input", {
    name,
    required,
    type: type === "int" ? "number" : type === "secret" ? "password" : "text",
    defaultValue: `${preset ?? ""}`,
    min: `${min ?? ""}`,
    max: `${max ?? ""}`,
    autocomplete: type === "secret" ? "new-password" : "off",
    autocapitalize: "off",
    spellcheck: false,
  });
}
