// Running a deployment that has ended again, in part or in full.

import { get, path, query } from "../api.js";
import { h } from "../dom.js";
import { short } from "../format.js";
import { action, option } from "./dialog.js";

/**
 * @param {Overview} deployment
 * @param {boolean} isOperator Others repeat it as it is, with no new variables, hosts or overrides.
 */
export function repeats(deployment, isOperator) {
  const { nodes, retries, actions } = deployment;
  const hasWorkLeft = nodes.error + nodes.stopped > 0;
  const canRetry = hasWorkLeft && retries.length === 0 && !actions.some(({ kind }) => kind === "abandon");
  // The files of a playbook that `drover run` ran are not stored.
  const canRedeploy = (hasWorkLeft || nodes.ready > 0) && !(deployment.origin === "run" && deployment.stage);
  return [
    ...(canRetry ? [retry(deployment, isOperator)] : []),
    ...(canRedeploy ? [redeploy(deployment, isOperator)] : []),
  ];
}

/**
 * @param {Overview} deployment
 * @param {boolean} isOperator
 */
function retry(deployment, isOperator) {
  const effect = deployment.stage
    ? "A new deployment runs the stored playbook on the hosts that are not ready. " +
      (deployment.job
        ? "To use mended files, launch the job again."
        : `To use mended files, run: drover retry ${short(deployment.id)} --playbook FILE`)
    : "A new deployment runs the work that did not pass, as it is stored.";
  const starts = () => [
    option("radio", { name: "from", value: "start", checked: true }, "From the beginning"),
    option(
      "radio",
      { name: "from", value: "failure" },
      "From the failure",
      "Each host goes on at the task that did not pass.",
    ),
  ];
  const variables = () => h("label", "", "Other variables, one KEY=VALUE a line", variablesBox());
  return action(deployment, "Retry", effect, {
    style: "primary",
    fields: () => (deployment.stage ? [...starts(), isOperator && more(variables())] : [more()]),
    choices: (form) => ({
      from_failure: form.get("from") === "failure",
      force: form.has("force"),
      variables: Object.fromEntries(lines(`${form.get("variables") ?? ""}`).map(assignment)),
      overrides: overrides(form),
    }),
    remedy: (refusal) =>
      refusal.includes("--force") &&
      option("checkbox", { name: "force", required: true }, "Retry all the same, and undo that newer work"),
  });
}

/**
 * @param {Overview} deployment
 * @param {boolean} isOperator
 */
function redeploy(deployment, isOperator) {
  const effect = "A new deployment runs all of it again, with the stored files, variables and labels.";
  if (!isOperator) return action(deployment, "Redeploy", effect);
  /** @type {import("./hosts.js").Reach["find"]} */
  const find = async (limit, signal) => {
    /** @type {RedeploymentPreview} */
    const preview = await get(path`/deployments/${deployment.id}/redeploy` + query({ limit }), signal);
    const added = new Set(preview.added);
    return preview.hosts.map((uid) =>
      added.has(uid) ? { uid, warning: "that the original never had" } : { uid },
    );
  };
  return action(deployment, "Redeploy", effect, {
    reach: { field: "limit", caption: "A pattern of hosts, in place of the original's limit", find },
    fields: () => [more()],
    choices: (form) => ({ overrides: overrides(form) }),
  });
}

/** @param {...HTMLElement} fields */
const more = (...fields) =>
  h(
    "details",
    "",
    h("summary", "muted", "More options"),
    ...fields,
    h("label", "", "Guards to override, which needs a reason", h("input", { name: "overrides" })),
  );

/** @param {FormData} form */
const overrides = (form) => `${form.get("overrides") ?? ""}`.split(/[\s,]+/).filter(Boolean);

/** @param {string} text */
const lines = (text) => text.split(/\r?\n/).filter((line) => line.trim());

/** @param {string} line */
const assignment = (line) => [
  line.slice(0, line.indexOf("=")).trim(),
  line.slice(line.indexOf("=") + 1).trim(),
];

function variablesBox() {
  const box = h("textarea", { name: "variables", rows: 2, spellcheck: false });
  box.oninput = () => {
    const wrong = lines(box.value).find((line) => line.trim().indexOf("=") < 1);
    box.setCustomValidity(wrong === undefined ? "" : `"${wrong}" is not KEY=VALUE.`);
  };
  return box;
}
