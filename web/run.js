// One run in full, with how its job is now while it goes on. A job's page is that of its latest run.

import { accountView, incidentsOfRun, runComparison } from "./account.js";
import { ask, askById } from "./answers.js";
import { call, pathOf } from "./api.js";
import { h } from "./dom.js";
import { badge, card, note } from "./figures.js";
import { count, date, facts } from "./format.js";
import { incidentsCard, runRow, runsCard } from "./front.js";
import { baseLink } from "./history.js";
import { isUp, newsOf } from "./jobs.js";
import { askList, listView } from "./lists.js";
import { answerCards, nowView, questions } from "./now.js";
import { button, compareButton, missingView } from "./parts.js";
import { isName, link, linkTo, place } from "./place.js";
import { mayChange } from "./traces.js";

const LONGEST_KEEP_MS = 60000;

// A long run takes long to judge, and changes slowly.
const keepMsOf = (run) => Math.min((run?.wall_ms ?? 0) / 120, LONGEST_KEEP_MS);

// With no limit on the wait, which a poll has.
const loadTimeline = async (path) => (await call(path)).json();

function comparisonOf(run) {
  const id = place().base;

  if (!id) return null;
  const { value: base, error } = askById("runs", id, { keepMs: LONGEST_KEEP_MS });
  const comparison = base && ask(`${pathOf("runs", run.id, "compare")}?base=${id}`, { keepMs: keepMsOf(run), version: run.state }).value;
  const end = h("a.end", { href: link({ base: null }) }, "End the comparison");

  if (error) return h("div.note.info.no-base", h("p", error.status === 404 ? `The base, ${id}, has been deleted or never existed.` : error.message), end);
  return comparison &&
    runComparison(comparison, [h("a", { href: linkTo("run", id) }, base.target), h("small", date(base.began_at)), end], base, run);
}

const baseChoice = (run) =>
  card("bases", "Choose the base", "the run to compare this one with",
    listView(askList("bases", "runs"), "rows", (other) => other.id !== run.id && runRow(other, baseLink(other.id)), "There is no other run."));

function runActions(run, isLive) {
  const report = pathOf("runs", run.id, "report") + (isName(place().base ?? "") ? `?base=${place().base}` : "");

  return [
    compareButton(),
    h("a.button.report-link", { href: report, download: "" }, "Report"),
    !isLive && mayChange() && button("Delete", "delete-run", run.id),
  ];
}

// Either of the job, {target, state}, and the run may be missing. `live` is the target's details while it is there.
function heading(name, job, run, live) {
  const hosts = live?.hosts.length || run?.host_count, isGone = job?.target.state === "disconnected";
  const withheld = isGone ? "Forgetting the job, or deleting a run," : run && !live && "Deleting";

  return h("header.heading",
    h("div.title",
      h("div.line", h("h2", h("a", { href: linkTo("job", name) }, name)), (job ?? run) && badge((job ?? run).state)),
      h("p.quiet", facts(hosts && count(hosts, "host"), run?.platform), run && [(hosts || run.platform) && " · ",
        h("a.run-link", { href: linkTo("run", run.id) }, `the run that began ${date(run.began_at)}`)])),
    h("div.actions",
      live && questions(live),
      run && runActions(run, Boolean(live)),
      isGone && mayChange() && button("Forget the job", "forget", name),
      withheld && !mayChange() && h("span.quiet", `${withheld} needs the full token.`)));
}

// `lists` are the cards of a job's page, which take the place of the run's own incidents.
function page(name, job, run, asked, lists) {
  const details = job && (isUp(job.target) || !run) ? ask(pathOf("targets", name)).value : null;
  const live = details && details.state !== "disconnected" ? details : null;
  const version = [run?.state, newsOf(job?.target)].join();
  const { value: timeline, error } = run ? ask(pathOf("runs", run.id, "timeline"), { keepMs: keepMsOf(run), version, load: loadTimeline }) : {};

  return h("article", { "data-key": `job ${name}` },
    heading(name, job, run, live),
    answerCards(asked),
    run && [place().choose && baseChoice(run), comparisonOf(run)],
    details && nowView(details),
    !job && !run && note("info", { message: `There is no job ${name} now, and no run of it.` }),
    run && [
      details && h("h3.divider", "The whole run"),
      accountView(run, timeline, { stretch: place(), linkTo, incidents: lists ? null : timeline && incidentsOfRun(timeline, linkTo) }),
    ],
    error && note("info", { message: `Its timeline is missing: ${error.message}` }),
    lists && h("div.columns", lists));
}

// What is known of the run already tells how soon to ask again.
function askRun(id, jobs) {
  const job = jobs.find(({ target, run }) => id === target.run || id === run?.id);

  return askById("runs", id, { keepMs: keepMsOf(job?.run), version: newsOf(job?.target) });
}

// `jobs` is what askJobs() gives, and `asked` is as in now.js. Each returns {view, name}, where the name is the job's.
export function runView(id, jobs, asked) {
  const { value: run, error } = askRun(id, jobs);

  if (!run) return { view: error && missingView("run", id, error) };
  const job = jobs.find(({ target, run: latest }) => run.id === (target.run ?? latest?.id));

  return { view: page(run.target, job, run, asked), name: run.target };
}

// Runs and incidents outlive their target.
export function jobView(name, jobs, asked) {
  if (!isName(name)) return { view: missingView("job", name, { status: 404 }) };
  const job = jobs.find(({ target }) => target.name === name);
  const latest = ask(`runs?target=${name}&limit=1`).value?.runs, id = job?.target.run ?? latest?.[0]?.id;
  const run = id && (askRun(id, jobs).value ?? latest?.find((listed) => listed.id === id));

  return { view: latest && page(name, job, run, asked, [incidentsCard(name), runsCard("Earlier runs", [id], name)]), name };
}
