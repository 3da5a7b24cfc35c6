// The front page: the jobs with trouble first, and what has ended or gone wrong before.

import { accountBar, incidentRow } from "./account.js";
import { pollFaster } from "./answers.js";
import { access } from "./api.js";
import { h } from "./dom.js";
import { badge, card, time } from "./figures.js";
import { count, duration, facts } from "./format.js";
import { isUp, stillHolds } from "./jobs.js";
import { PAGE_SIZE, askList, listView } from "./lists.js";
import { command } from "./parts.js";
import { linkTo } from "./place.js";
import { attachCommand } from "./shell.js";
import { forBrowser } from "./words.js";

const HEADINGS_NAMED = 3;
const LONGEST_PAGE = 200;

const attachHelp = () => [
  h("p.quiet", "Install the agent in the job's Python, from pathprof's source folder. Then start your program through it",
    access() === "open" ? "." : ", with the service's full token in PATHPROF_TOKEN."),
  command("Install", "python -m pip install ./python"),
  command("Attach", attachCommand()),
  h("p.quiet", "A job that runs JAX's profiler server needs no agent: start the service with ",
    h("code", "--target grpc://HOST:PORT"), "."),
];

const welcomeView = () =>
  h("div.card.welcome",
    h("svg", { viewBox: "0 0 120 44", "aria-hidden": "true" },
      [[0, 0, 120], [0, 16, 68], [72, 16, 48], [10, 32, 40], [80, 32, 22]].map(([x, y, width]) =>
        h("rect", { x, y, width, height: 12, rx: 3 }))),
    h("h2", "No jobs yet"),
    attachHelp());

const lengthOf = ({ wall_ms, ended_at, attempts }) =>
  facts(`${ended_at ? "ran" : "running"} for ${duration(wall_ms)}`, attempts.length > 1 && count(attempts.length, "attempt"));

export const runRow = (run, href = linkTo("run", run.id)) =>
  h("li", { "data-key": run.id },
    h("div.line", h("strong", h("a", { href }, run.target)), badge(run.state)),
    h("p.quiet", "began ", time(run.began_at), ` · ${lengthOf(run)}`),
    h("p.finding", run.verdict),
    accountBar(run, HEADINGS_NAMED));

// A job that has ended leads to its run, which stays the same when the job starts again.
function jobRow({ target, run, state }) {
  const { name, kind, last_error } = target, hasEnded = state === run?.state && run.ended_at;

  if (target.state === "busy" || target.state === "draining") pollFaster();
  return h("li", { "data-key": name },
    h("div.line", h("strong", h("a", { href: hasEnded ? linkTo("run", run.id) : linkTo("job", name) }, name)),
      target.active_trace && h("a", { href: linkTo("trace", target.active_trace) }, "being traced"), badge(state)),
    h("p.quiet",
      facts(kind !== "agent" && kind, target.hosts.length > 0 && count(target.hosts.length, "host"),
        target.step_ms && `${duration(target.step_ms)} a step`, run && lengthOf(run)),
      !isUp(target) && (hasEnded || target.last_seen) && [hasEnded ? " · ended " : " · seen ", time(hasEnded || target.last_seen)]),
    kind === "agent" && h("p.finding", forBrowser(hasEnded ? run.verdict : target.verdict)),
    last_error && stillHolds(last_error.code, target) && h("p.trouble", `Its last trace failed: ${last_error.message}`),
    run && accountBar(run, HEADINGS_NAMED));
}

// Of one job if it is named. The runs in `shown` are on the page already.
export function runsCard(title, shown, target) {
  const list = askList("runs", "runs", { target, limit: Math.min(PAGE_SIZE + shown.length, LONGEST_PAGE) });
  const rows = list.rows?.filter(({ id }) => !shown.includes(id));

  return (rows?.length > 0 || list.pager || list.error) &&
    card("runs", title, null, listView({ ...list, rows }, "rows", (run) => runRow(run), "None on this page."));
}

export function incidentsCard(target) {
  const list = askList("incidents", "incidents", { target });
  const row = (incident) => incidentRow(incident, linkTo, { withTarget: !target });

  return (list.rows?.length > 0 || list.pager || list.error) &&
    card("incidents", "Incidents", "the newest first", listView(list, "rows", row, "None on this page."));
}

export function frontView(jobs) {
  const runs = runsCard("Ended runs", jobs.map(({ run }) => run?.id)), incidents = incidentsCard();

  return h("article.front", jobs.length === 0 && !runs && !incidents ? welcomeView() : [
    card("jobs", "Jobs", jobs.length > 1 && "trouble first",
      jobs.length > 0 ? h("ul.rows", jobs.map(jobRow)) : h("p.quiet", "None is connected."),
      !jobs.some(({ target }) => isUp(target)) && h("details.attach", h("summary", "Attach a job"), attachHelp())),
    h("div.columns", runs, incidents),
  ]);
}
