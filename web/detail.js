// One trace in full.

import { tracePath } from "./api.js";
import { comparisonView, summaryView } from "./charts.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { badge, button, card, command, facts, isLive, note, progress, traceLength } from "./parts.js";

const WAITING_FOR = {
  queued: (trace) => (trace.scheduled_at ? `Due at ${format.date(trace.scheduled_at)}.` : "Waiting for the target."),
  running: () => "Recording. Stop keeps what it has so far; Cancel discards it.",
  collecting: () => "The job is writing the trace. A large one can take minutes.",
};

const hasFiles = ({ output }) => output.files.length > 0 && !output.pruned_at;

function baseChoice(trace, { traces, base }) {
  const others = traces.filter((other) => other.id !== trace.id && other.state === "succeeded");
  const choices = new Map(others.map((other) => [other.id, format.traceName(other)]));

  if (base && !choices.has(base)) choices.set(base, base);
  return choices.size > 0 &&
    h("select", { id: "base", "aria-label": "Compare with" },
      h("option", { value: "" }, base ? "No comparison" : "Compare with…"),
      [...choices].map(([id, name]) =>
        h("option", { "data-key": id, value: id, selected: id === base }, id === trace.baseline ? `${name} (baseline)` : name)));
}

function actions(trace, state) {
  const readable = trace.state === "succeeded" && trace.output.verified;
  const xprof = trace.state === "succeeded" && !trace.output.pruned_at && trace.output.xprof_url;

  return h("div.actions",
    readable && baseChoice(trace, state),
    readable && hasFiles(trace) && button("Open in Perfetto", "perfetto", trace.id),
    /^https?:/.test(xprof) && h("a.button", { href: xprof, target: "_blank", rel: "noreferrer" }, "Open in XProf"),
    trace.state === "running" && button("Stop", "stop", trace.id),
    isLive(trace) ? button("Cancel", "cancel", trace.id) : button("Delete", "delete", trace.id));
}

function heading(trace, state) {
  const oneWorker = trace.profile_request && trace.options.max_num_hosts === 1;

  return h("header.heading",
    h("div.title",
      h("div.line", h("h2", format.traceName(trace)), badge(trace.state)),
      h("p.quiet", facts(trace.target, traceLength(trace), format.date(trace.created_at), `from ${trace.source}`,
        oneWorker && "only one worker is traced (max_num_hosts)")),
      h("ul.labels", Object.entries(trace.labels).map(([key, value]) => h("li", `${key}=${value}`)))),
    actions(trace, state));
}

// A misleading finding is also one of the trace's warnings, and is shown once.
function notes(trace, summary) {
  const findings = summary?.findings.filter(({ code }) => !trace.warnings.some((warning) => warning.code === code));

  return [
    trace.error && note("bad", trace.error),
    trace.warnings.map((warning) => note("warn", warning)),
    findings?.map((finding) => note("info", finding)),
  ];
}

function downloads(trace) {
  const { files, pruned_at, verified } = trace.output;
  const link = (name, path) => h("a", { href: path, download: name }, name);

  return h("ul.files",
    files.map((file) =>
      h("li", pruned_at ? file.name : link(file.name, tracePath(trace.id, "files", file.name)),
        h("span.quiet", format.size(file.bytes)))),
    verified && !pruned_at && trace.state === "succeeded" &&
      h("li", link(`${format.traceName(trace)}.json.gz`, tracePath(trace.id, "perfetto")), h("span.quiet", "for Perfetto")));
}

function outputCard(trace, withToken) {
  const { location, pruned_at, verified, files } = trace.output;
  const written = location && (trace.state === "succeeded" || files.length > 0);
  const standing = pruned_at ? `files removed ${format.ago(pruned_at)}` : verified ? "verified" : "not verified";

  return card("output", written ? ["Output", h("small", standing)] : "Request",
    files.length > 0 && downloads(trace),
    written && command("Location", location),
    written && !pruned_at && command("View", format.xprofCommand(location)),
    command("Repeat", format.curlCommand(format.repeatRequest(trace), withToken)));
}

function hostsCard(hosts) {
  const troubleFirst = [...hosts].sort((a, b) => Boolean(b.error) - Boolean(a.error));

  return card("reports", "Hosts",
    h("ul.rows", troubleFirst.map((host) =>
      h("li", h("div.line", h("strong", host.name), badge(host.state)), host.error && h("p.quiet", host.error.message)))));
}

function optionsCard({ id, options, request, profile_request }) {
  const row = ([name, value]) => [
    h("dt", name),
    h(name in request ? "dd.given" : "dd", typeof value === "string" ? value : JSON.stringify(value)),
  ];

  return card("options", ["Options", h("small", `of trace ${id}`)],
    h("dl", Object.entries(options).filter(([, value]) => value !== null).map(row)),
    profile_request &&
      h("details", h("summary", "The Pathways request"), h("pre", JSON.stringify(profile_request, null, 2))));
}

// Results are {value} or {error} once they have been fetched.
function resultsView({ summary, baseSummary, comparison }) {
  const error = summary?.error ?? comparison?.error ?? baseSummary?.error;

  return [
    error && note("info", error),
    summary?.value && comparison?.value && baseSummary?.value &&
      comparisonView(comparison.value, baseSummary.value, summary.value),
    summary?.value && summaryView(summary.value, comparison?.value?.step),
  ];
}

export function detailView(trace, results, state) {
  return h("article", { "data-key": trace.id },
    heading(trace, state),
    isLive(trace) && h("div.card.waiting", h("p", WAITING_FOR[trace.state](trace)), progress(trace)),
    notes(trace, results.summary?.value),
    resultsView(results),
    outputCard(trace, state.needsToken),
    h("div.pair", { "data-key": "record" }, optionsCard(trace), trace.hosts.length > 0 && hostsCard(trace.hosts)));
}

export function welcomeView({ needsToken, targets }) {
  const request = { duration_ms: 2000, ...(targets.length > 1 && { target: targets[0].name }) };

  return h("div.card.welcome",
    h("svg", { viewBox: "0 0 120 44", "aria-hidden": "true" },
      [[0, 0, 120], [0, 16, 68], [72, 16, 48], [10, 32, 40], [80, 32, 22]].map(([x, y, width]) =>
        h("rect", { x, y, width, height: 12, rx: 3 }))),
    h("h2", "No traces yet"),
    h("p.quiet", "Take one with the form or from a shell, and see where the job's time goes."),
    command("Trace", format.curlCommand(request, needsToken)));
}

export const missingView = (error) => note("bad", { message: error.message });
