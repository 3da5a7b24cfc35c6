// One trace in full.

import { ask, askById, pollFaster } from "./answers.js";
import { tracePath } from "./api.js";
import { comparisonView } from "./comparison.js";
import { h } from "./dom.js";
import { badge, note } from "./figures.js";
import { count, date, facts } from "./format.js";
import { baseChoice } from "./history.js";
import { filesOf, optionsCard, outputCard } from "./output.js";
import { button, compareButton, progress } from "./parts.js";
import { link, linkTo, place } from "./place.js";
import { reportsCard, summaryView } from "./summary.js";
import { delivered, endings, hasLostJob, hasSummary, isLive, isOverdue, mayChange, traceLength, traceName } from "./traces.js";
import { forBrowser } from "./words.js";

// A summary changes only when someone has the files read again.
const RESULT = { keepMs: 30000 };

const askSummary = (id) => ask(tracePath(id, "summary"), RESULT);

function doing(trace, targets) {
  if (trace.state === "queued") return trace.scheduled_at ? `Due at ${date(trace.scheduled_at)}.` : "Waiting for the target.";
  if (!isLive(trace)) return "The trace has ended.";
  if (hasLostJob(trace, targets)) return "The job is gone. Unless it comes back, what it has not delivered is lost.";
  if (trace.hosts.length > 0 && delivered(trace) === trace.hosts.length) return "Reading the files.";
  if (delivered(trace) > 0) return `${delivered(trace)} of ${count(trace.hosts.length, "host")} have delivered.`;
  if (trace.state === "collecting") return "The job is writing the trace. A large one can take minutes.";
  if (isOverdue(trace)) return "The time is up, and the job has not answered yet. It may be writing the trace, frozen or gone.";
  return trace.source === "job" ? "Recording." : "Recording. Stop keeps what it has so far.";
}

// This card comes first and its buttons keep their places, whatever the trace does next.
function controls(trace, targets) {
  const { stop, finish, cancel, why } = endings(trace, targets);
  const ours = trace.source !== "job";

  if (isLive(trace) && trace.state !== "queued") pollFaster();
  return h("div.card.controls",
    h("div.buttons",
      ours && button(trace.state === "queued" ? "Withdraw" : "Stop", "stop", trace.id, Boolean(stop)),
      button("Finish now", "finish", trace.id, Boolean(finish)),
      ours && mayChange() && button("Discard", "cancel", trace.id, Boolean(cancel))),
    h("p", doing(trace, targets), why && ` ${why}`),
    progress(trace, targets));
}

function actions(trace, files, base) {
  const report = tracePath(trace.id, "report") + (base ? `?${new URLSearchParams({ base })}` : "");
  const xprof = trace.state === "succeeded" && !trace.output.pruned_at && trace.output.xprof_url;

  return h("div.actions",
    hasSummary(trace) && compareButton(),
    hasSummary(trace) && (files.readable || !files.why) && button("Open in Perfetto", "perfetto", trace.id, files.readable),
    hasSummary(trace) && h("a.button.report-link", { href: report, download: "" }, "Report"),
    /^https?:/.test(xprof) && h("a.button", { href: xprof, target: "_blank", rel: "noreferrer" }, "Open in XProf"),
    mayChange() ? button("Delete", "delete", trace.id) : h("span.quiet", "Deleting needs the full token."));
}

function heading(trace, summary) {
  const oneWorker = trace.profile_request && trace.options.max_num_hosts === 1;
  const labelLink = ([key, value]) => h("li", h("a", { href: link({ search: `${key}=${value}`, traces: "" }) }, `${key}=${value}`));

  return h("div.title",
    h("div.line", h("h2", traceName(trace)), badge(trace.state)),
    h("p.quiet", trace.source !== "import" && [h("a", { href: trace.run ? linkTo("run", trace.run) : linkTo("job", trace.target) }, trace.target), " · "],
      facts(traceLength(trace), summary?.steps && count(summary.steps.count, "step"),
      date(trace.created_at), `from ${trace.source}`, oneWorker && "only one worker is traced (Hosts, at most)")),
    h("ul.labels", Object.entries(trace.labels).map(labelLink)));
}

function incidentNote({ incident: id }) {
  const incident = askById("incidents", id).value;

  return incident && h("div.note.info.incident",
    h("p", `A rule took this trace for an incident. ${forBrowser(incident.verdict)}`), h("a", { href: linkTo("incident", id) }, "The incident"));
}

function whyNoSummary(trace) {
  if (trace.state === "cancelled") {
    return trace.started_at ? "This trace was cancelled, and what it had recorded was discarded." : "This trace was withdrawn before it began.";
  }
  return trace.state === "succeeded" && !hasSummary(trace) &&
    "The service did not read its files, so there is no summary and nothing to compare.";
}

function whyNoComparison(id, { value: base, error }) {
  if (error) return error.status === 404 ? `The base, ${id}, has been deleted or never existed.` : error.message;
  if (!base || hasSummary(base)) return null;
  if (isLive(base)) return `The base, ${traceName(base)}, is ${base.state}. The comparison comes when it ends.`;
  return `The base, ${traceName(base)}, has no summary: ${base.state === "succeeded" ? "its files were not read" : `it ${base.error ? "failed" : "was cancelled"}`}.`;
}

// {view, base, drawsSteps}, for the base in the address or else the trace's own.
function comparisonOf(trace, summary) {
  const id = place().base ?? trace.baseline;

  if (!id) return {};
  const answer = askById("traces", id), base = answer.value, usable = base && hasSummary(base);
  const baseSummary = usable ? askSummary(id) : {};
  const comparison = usable ? ask(`${tracePath(trace.id, "compare")}?${new URLSearchParams({ base: id })}`, RESULT) : {};
  const why = whyNoComparison(id, answer) ?? comparison.error?.message;
  const end = h("a.end", { href: link({ id: trace.id, base: trace.baseline ? "" : null }) }, "End the comparison");

  if (why) return { view: h("div.note.info.no-base", h("p", why), end) };
  if (!comparison.value || !baseSummary.value) return {};
  const name = [
    h("a", { href: linkTo("trace", id) }, traceName(base)),
    h("small", facts(id === trace.baseline && "its baseline", base.target, date(base.created_at),
      ...Object.entries(base.labels).map(([key, value]) => `${key}=${value}`))),
    end,
  ];

  return { view: comparisonView(comparison.value, name, baseSummary.value, summary), base: id, drawsSteps: comparison.value.step };
}

function results(trace, summary, files, { view, drawsSteps }) {
  return [
    view,
    !summary.verdict && h("div.note.info.outdated",
      h("p", "An earlier release made this summary, so it has no verdict, and its step times may cover only the dispatch."),
      files.readable && (mayChange() ? button("Read the files again", "reread", trace.id) : h("p", "Reading its files again needs the full token."))),
    summaryView(summary, trace.warnings, { withSteps: !drawsSteps }),
  ];
}

// watched: the reader has seen it live, so its controls stay.
export function detailView(trace, { targets, watched }) {
  const { value: summary, error } = hasSummary(trace) ? askSummary(trace.id) : {};
  const files = filesOf(trace);
  const compared = summary ? comparisonOf(trace, summary) : {};
  const message = error?.message ?? whyNoSummary(trace);
  // A service that could not look has listed no files, and only trying tells whether it now can.
  const couldBeRead = trace.state === "succeeded" && !hasSummary(trace) && (files.readable || trace.output.files.length === 0) && mayChange();

  return h("article", { "data-key": trace.id },
    watched && controls(trace, targets),
    h("header.heading", heading(trace, summary), !isLive(trace) && actions(trace, files, compared.base)),
    place().choose && baseChoice(trace),
    trace.incident && incidentNote(trace),
    trace.error && note("bad", trace.error),
    message && h("div.note.info.no-summary", h("p", message), couldBeRead && button("Try to read the files", "reread", trace.id)),
    summary ? results(trace, summary, files, compared) : trace.warnings.map((warning) => note("warn", warning)),
    outputCard(trace, files),
    h("div.columns", { "data-key": "record" }, optionsCard(trace), trace.hosts.length > 0 && reportsCard(trace.hosts)));
}
