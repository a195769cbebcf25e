// One job: its form, the preview of what that would start, and its latest runs.

import { actionButton } from "../actions/dialog.js";
import { jobRoute, pauseOrResume, start } from "../actions/jobs.js";
import { deploymentHref } from "../address.js";
import { get, post, query } from "../api.js";
import { fill, h } from "../dom.js";
import { moment } from "../format.js";
import { asked, fields } from "../job/form.js";
import { describe } from "../job/preview.js";
import { card, deploymentBadge, entry, failure, labelTags, rehearsalTag } from "../parts.js";
import { may } from "../permissions.js";
import { poll, refreshNow, succession } from "../poll.js";
import { nextRun, projectNotice } from "./jobs.js";

const REFRESH_MS = 3000;
const RUNS_SHOWN = 10;

/**
 * @param {View} view
 * @returns {Move}
 */
export function showJob({ root, signal, caller, subject: name, back }) {
  const [about, buttons, notices] = [
    h("p", "facts muted"),
    h("div", "controls"),
    h("div", { role: "status" }),
  ];
  const [first, side] = [h("div", "column"), h("div", "column side")];
  document.title = `${name} · drover`;
  root.append(
    h("a", { href: back, className: "back" }, "Jobs"),
    h("div", "title", h("h1", "", name), buttons),
    about,
    notices,
    h("div", "columns job", first, side),
  );
  /** What the form was made from. It is made again only if that changes, since that loses what was typed. */
  let declared = "";

  const onRefusal = (/** @type {string} */ message) => fill(notices, failure(message));
  poll({ pauseMs: REFRESH_MS, signal, onRefusal, vital: true }, async () => {
    /** @type {[Jobs, Page<Deployment>]} */
    const [{ projects, jobs }, runs] = await Promise.all([
      get("/jobs", signal),
      get(`/deployments${query({ label: `job=${name}`, limit: RUNS_SHOWN })}`, signal),
    ]);
    const job = jobs.find((each) => each.name === name);
    const project = projects.find((each) => name.startsWith(`${each.name}/`));
    fill(notices, (project && projectNotice(project)) || (!job && failure(`There is no job ${name}.`)));
    fill(side, job?.schedule && card("Next run", ...nextRun(job.schedule)), runsCard(runs.items));
    if (!job || !project) return;
    fill(about, job.about);
    const { schedule } = job;
    fill(
      buttons,
      schedule && caller.role === "operator" && actionButton(pauseOrResume(name, schedule), signal),
    );
    const current = JSON.stringify([job.inputs, job.check, project.refs]);
    if (current === declared) return;
    declared = current;
    const refusal = h("p", "card empty", "You may follow this job, but not start it.");
    first.replaceChildren(...(may(caller, "launch", name) ? launcher(job, project, signal) : [refusal]));
  });
  return refreshNow;
}

/**
 * The form, and the place of its preview. Only a preview has the button that starts.
 * @param {Job} job
 * @param {Project} project
 * @param {AbortSignal} life
 */
function launcher(job, { refs }, life) {
  const [outcome, nextSignal] = [h("div", { className: "column", tabIndex: -1 }), succession(life)];
  const proceed = h("button", "primary", "Preview");

  /** @param {...import("../dom.js").Child} content */
  function show(...content) {
    // A button that looks the same may stand for other inputs, so none is kept.
    outcome.replaceChildren();
    fill(outcome, ...content);
    proceed.classList.toggle("primary", !outcome.querySelector("button"));
  }

  async function onsubmit(/** @type {Event} */ event) {
    event.preventDefault();
    const [signal, body] = [nextSignal(), asked(new FormData(form))];
    show(h("p", "card empty", "Fetching the project…"));
    const content = await post(`${jobRoute(job.name)}/preview`, body).then(
      (/** @type {Preview} */ preview) =>
        card(
          "Preview",
          h(
            "div",
            "column",
            ...describe(preview),
            h("div", "controls", actionButton(start(job.name, body, preview), signal)),
          ),
        ),
      ({ message }) => failure(message),
    );
    if (signal.aborted) return;
    show(content);
    outcome.focus();
  }

  function oninput() {
    nextSignal();
    show();
  }

  const hint = h("span", "muted", "Nothing starts yet.");
  const form = h("form", { onsubmit, oninput }, ...fields(job, refs), h("div", "controls", proceed, hint));
  return [card("Start this job", form), outcome];
}

/** @param {Deployment[]} runs */
function runsCard(runs) {
  const item = (/** @type {Deployment} */ run) => {
    const { job: _, "schedule.due": __, ...labels } = run.labels;
    return entry(
      [
        deploymentBadge(run),
        h("a", { href: deploymentHref(run.id) }, moment(run.accepted_at)),
        rehearsalTag(run.rehearsal),
      ],
      run.submitter,
      h("div", "tagged", ...labelTags(labels)),
      run.reason,
    );
  };
  return card(
    "Latest runs",
    runs.length > 0 ? h("ul", "entries", ...runs.map(item)) : h("p", "muted", "None yet."),
  );
}
