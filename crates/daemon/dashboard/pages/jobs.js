// The jobs that the caller may see.

import { deploymentHref, jobHref } from "../address.js";
import { get } from "../api.js";
import { fill, h } from "../dom.js";
import { counted, moment } from "../format.js";
import { deploymentBadge, failure, rehearsalTag, searchBox, table } from "../parts.js";
import { poll, succession } from "../poll.js";

const REFRESH_MS = 3000;

/**
 * @param {View} view
 * @returns {Move}
 */
export function showJobs({ root, signal: life }) {
  const [notices, list] = [h("div", { role: "status" }), h("div", "card flush", h("p", "empty", "Loading…"))];
  const [search, nextSignal] = [searchBox("search", "Name or purpose"), succession(life)];
  document.title = "Jobs · drover";
  root.append(h("div", "title", h("h1", "", "Jobs"), h("div", "controls", search.input)), notices, list);

  return ({ parameters }) => {
    const [signal, text] = [nextSignal(), search.read(parameters).toLowerCase()];
    const onRefusal = (/** @type {string} */ message) => fill(list, failure(message));
    poll({ pauseMs: REFRESH_MS, signal, onRefusal, vital: true }, async () => {
      /** @type {Jobs} */
      const { projects, jobs } = await get("/jobs", signal);
      const found = jobs.filter(({ name, about }) => `${name} ${about ?? ""}`.toLowerCase().includes(text));
      const nothing =
        jobs.length > 0
          ? "No job matches."
          : "There is no job that you may see. Jobs come from the file drover-jobs.yml of a project.";
      fill(notices, ...projects.map(projectNotice));
      fill(
        list,
        table("list jobs", ["Job", "Last run", "Next run"], found.map(row)) || h("p", "empty", nothing),
      );
    });
  };
}

/** @param {Project} project */
export const projectNotice = ({ name, problem }) =>
  problem && h("p", "notice error", h("span", "reason", `The jobs of ${name} cannot be started: ${problem}`));

/** @param {Job} job */
const row = ({ name, about, check, last, schedule }) => [
  [
    h(
      "div",
      "tagged",
      h("a", { href: jobHref(name), className: "name" }, name),
      rehearsalTag(check ? "check" : null),
    ),
    about && h("div", "muted", about),
  ],
  last ? lastRun(last) : [h("span", "muted", "never run")],
  schedule ? nextRun(schedule) : [],
];

/** @param {Deployment} deployment */
function lastRun(deployment) {
  const { id, accepted_at, submitter, changed_hosts, rehearsal } = deployment;
  const changes =
    changed_hosts > 0 && `${rehearsal ? "would change" : "changed"} ${counted(changed_hosts, "host")}`;
  return [
    h(
      "div",
      "tagged",
      deploymentBadge(deployment),
      h("a", { href: deploymentHref(id) }, moment(accepted_at)),
    ),
    h("div", "muted", [submitter, changes].filter(Boolean).join(" · ")),
  ];
}

/** @param {Schedule} schedule */
export const nextRun = ({ definition, next, paused_by, skipped }) => [
  paused_by ? h("span", "tag loud", `paused by ${paused_by}`) : h("span", "", next ? moment(next) : "never"),
  h("div", "muted code", definition),
  skipped && h("div", "muted", `The last was skipped: ${skipped}`),
];
