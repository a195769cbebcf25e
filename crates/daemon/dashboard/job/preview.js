// What a launch would do, in words that need no knowledge of Ansible.

import { play } from "../deployment/request.js";
import { h } from "../dom.js";
import { counted, number, short, someOf } from "../format.js";
import { deploymentLink } from "../parts.js";

const HOSTS_NAMED = 12;
const BATCHES_NAMED = 8;

/** @param {Preview} preview */
export function describe(preview) {
  const { check, plays, guards, warnings } = preview;
  const busy = plays.filter(({ batches }) => batches.flat().length > 0);
  return [
    check && h("p", "notice rehearsal", "This is a check, which changes no host."),
    ...warnings.map((warning) => h("p", "notice paused", warning)),
    ...guards.map(({ closed }) => closed && h("p", "notice paused", `It would wait: ${closed.reason}.`)),
    part("What is new", ...news(preview)),
    part("Where it runs, in this order", ...busy.map(hosts)),
    guards.length > 0 && part("What protects the hosts", ...guards.map(guard)),
    h("details", "request", h("summary", "", "Every task"), ...busy.map((each) => play(each, ""))),
  ];
}

/**
 * @param {string} title
 * @param {...import("../dom.js").Child} content
 */
const part = (title, ...content) => h("div", "part", h("h3", "", title), ...content);

/** @param {Commit} commit */
const commitLine = ({ id, subject, author }) =>
  h("p", "", h("span", "code", short(id)), ` ${subject} `, h("span", "muted", `by ${author}`));

/** @param {Preview} preview */
function news({ commit, compared_with, new_commits }) {
  if (!compared_with)
    return [h("p", "muted", "This job has not succeeded before. It runs:"), commitLine(commit)];
  const count = new_commits ? counted(new_commits.length, "commit") : "An unknown number of commits";
  const since = h("p", "muted", `${count} since its last success, `, deploymentLink(compared_with), ".");
  return [since, ...(new_commits?.length ? new_commits : [commit]).map(commitLine)];
}

/** @param {PlannedPlay} play */
function hosts({ name, batches }) {
  const pace = batches.length > 1 ? `in ${number(batches.length)} batches, one after the other` : "together";
  const size = batches.flat().length;
  const named = batches.slice(0, BATCHES_NAMED).map((batch) => someOf(batch, HOSTS_NAMED));
  return h(
    "div",
    "",
    h("p", "", h("b", "", name), `: ${counted(size, "host")} ${size > 1 ? pace : ""}`),
    h("p", "muted", [...named, ...(batches.length > named.length ? ["…"] : [])].join(" → ")),
  );
}

/** @param {PreviewedGuard} guard */
function guard({ name, hosts, max_down, approvals }) {
  const rules = [
    `it has ${number(hosts)} of these hosts`,
    max_down !== null && `at most ${number(max_down)} may be down at one time`,
    approvals > 0 && `it waits for ${counted(approvals, "approval")} from somebody else`,
  ];
  return h("p", "", h("b", "", `Guard ${name}`), `: ${rules.filter(Boolean).join(", and ")}.`);
}
