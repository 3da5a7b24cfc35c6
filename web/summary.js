// A summary: the verdict, where the time goes, and then the evidence. What a summary lacks is left out,
// and one that release 1.0 stored lacks much.

import { h } from "./dom.js";
import { PARTS, badge, bar, card, legend, nameTable, note, stackedBar, stepChart, tile } from "./figures.js";
import { count, duration, facts, number, percent, size } from "./format.js";
import { inWords } from "./words.js";

const MOST_HOST_REPORTS = 100;
const STEP_SOURCES = {
  steps_line: "as the device marks them",
  host_annotation: "as the job annotates them",
  dominant_module: "by runs of the main XLA program",
};

const sumOf = (rows, key) => rows.reduce((sum, row) => sum + row[key], 0);

function breakdownView(breakdown) {
  const msOf = (part) => breakdown[`${part}_ms`];
  const whole = breakdown.per === "step" ? "The mean step" : "The whole trace";

  return h("div.breakdown",
    h("p.quiet", `${whole}, ${duration(breakdown.total_ms)}, on the average device`),
    stackedBar(PARTS, msOf, breakdown.total_ms),
    legend(PARTS, (part) => [h("strong", percent(100 * msOf(part) / (breakdown.total_ms || 1))), " ", h("small", duration(msOf(part)))]));
}

const answerCard = ({ verdict, breakdown }) =>
  (verdict || breakdown) && h("section.card.answer", verdict && h("p.verdict", verdict), breakdown && breakdownView(breakdown));

function tiles({ steps, devices, device_count, compilations, events, host_count, utilization, memory }) {
  const known = (value) => typeof value === "number";

  return h("dl.tiles",
    tile("Median step", steps ? duration(steps.median_ms) : "–",
      steps ? facts(count(steps.count, "step"), `p95 ${duration(steps.p95_ms)}`) : "no whole step"),
    tile("Busy", devices.length > 0 ? percent(sumOf(devices, "busy_percent") / devices.length) : "–",
      count(device_count, "device")),
    known(utilization?.flops_percent) && tile("FLOP/s", percent(utilization.flops_percent), "of the peak"),
    known(utilization?.bandwidth_percent) && tile("Bandwidth", percent(utilization.bandwidth_percent), "of the peak"),
    memory && tile("Peak memory", size(memory.peak_bytes), memory.limit_bytes && `of ${size(memory.limit_bytes)}`),
    tile("Compilations", number(compilations.count),
      compilations.count > 0 ? `took ${duration(compilations.total_ms)}` : "during the trace"),
    tile("Events", number(events), count(host_count, "host")));
}

const findingsCard = (title, findings) =>
  card("findings", title, findings.length > 1 && "the costliest first",
    h("ul.rows", findings.map((finding) =>
      h("li", h("span.kind", inWords(finding.code)), finding.percent > 0 && h("small", `${percent(finding.percent)} of the time`),
        h("p", finding.message)))));

const idleCard = ({ idle, host_count }) =>
  card("idle", "While the devices were idle", "what the host did",
    nameTable(["Host's work", "", "Time"], idle.map(({ name, source, host, ms }) =>
      ({ name, source, about: host_count > 1 && host, cells: [bar(ms, idle[0].ms, "part-idle"), duration(ms)] }))));

// Scopes, ops and categories each give their share of the time of all ops.
function selfTimeCells(row, rows, { categories }) {
  const allMs = categories?.length > 0 && sumOf(categories, "self_ms");
  return [bar(row.self_ms, rows[0].self_ms), duration(row.self_ms), allMs ? percent(100 * row.self_ms / allMs) : ""];
}

const selfTimeCard = (key, title, heading, rows, summary) =>
  card(key, title, "over all devices",
    nameTable([heading, "", "Self time", "Share"], rows.map((row) => ({ ...row, cells: selfTimeCells(row, rows, summary) }))));

function opsCard(summary) {
  const rows = summary.top_ops.map((op) =>
    ({ ...op, about: facts(op.scope, op.category, op.program, count(op.count, "call")) }));

  return selfTimeCard("ops", "Top ops", "Op", rows, summary);
}

const compilationsCard = (functions) =>
  card("compilations", "Compilations", null,
    nameTable(["Function", "", "Time", "Count"], functions.map((row) =>
      ({ ...row, cells: [bar(row.total_ms, sumOf(functions, "total_ms"), "warn"), duration(row.total_ms), number(row.count)] }))));

function stepsCard({ steps, host_count }) {
  const grouped = steps.series.steps_per_point > 1 && `the longest of each ${steps.series.steps_per_point}`;
  const about = facts(STEP_SOURCES[steps.source], host_count > 1 && `on the slowest host, ${steps.series.host}`, grouped,
    "the dashed line is the median");

  return card("steps", "Step times", about, stepChart(steps, steps.max_ms));
}

function devicesCard({ devices, host_count }) {
  const row = ({ host, name, busy_percent }) => ({
    name: name.replace(/^\/\w+:/, ""),
    about: host_count > 1 && host,
    cells: [bar(busy_percent, 100, busy_percent < 50 ? "warn" : "good"), percent(busy_percent)],
  });

  return card("devices", "Devices", null, nameTable(["Device", "", "Busy"], devices.map(row)));
}

function hostsCard(hosts) {
  const slowestFirst = [...hosts].sort((a, b) => b.median_step_ms - a.median_step_ms);
  const row = ({ name, median_step_ms }) =>
    ({ name, cells: [bar(median_step_ms, slowestFirst[0].median_step_ms), duration(median_step_ms)] });

  return card("hosts", "Step by host", null, nameTable(["Host", "", "Median"], slowestFirst.map(row)));
}

// How each of a trace's hosts has fared.
export function reportsCard(hosts) {
  const rank = (host) => (host.error ? 0 : host.state === "succeeded" ? 2 : 1);
  const troubleFirst = [...hosts].sort((a, b) => rank(a) - rank(b));

  return card("reports", "Hosts", null,
    h("ul.rows", troubleFirst.slice(0, MOST_HOST_REPORTS).map((host) =>
      h("li", h("div.line", h("strong", host.name), badge(host.state)), host.error && h("p.quiet", host.error.message))),
    hosts.length > MOST_HOST_REPORTS && h("li.quiet", `and ${number(hosts.length - MOST_HOST_REPORTS)} more`)));
}

// Warnings are those of the trace. They include the misleading findings, each of which is shown once,
// as is the finding that the verdict tells.
export function summaryView(summary, warnings = [], { withSteps = true } = {}) {
  const unwarned = summary.findings.filter(({ code }) => !warnings.some((warning) => warning.code === code));
  const findings = unwarned.filter((finding) => !finding.misleading && !summary.verdict?.includes(finding.message));
  const timedHosts = summary.hosts.filter((host) => host.median_step_ms !== null);
  const some = (rows) => rows?.length > 0;

  return [
    answerCard(summary),
    [...warnings, ...unwarned.filter((finding) => finding.misleading)].map((warning) => note("warn", warning)),
    tiles(summary),
    some(findings) && findingsCard(summary.verdict ? "Other findings" : "Findings", findings),
    some(summary.idle) && idleCard(summary),
    some(summary.scopes) && selfTimeCard("scopes", "Scopes", "Scope", summary.scopes, summary),
    some(summary.top_ops) && opsCard(summary),
    some(summary.compilations.functions) && compilationsCard(summary.compilations.functions),
    summary.steps && withSteps && stepsCard(summary),
    h("div.columns",
      some(summary.categories) && selfTimeCard("categories", "Kinds of op", "Kind", summary.categories, summary),
      some(summary.devices) && devicesCard(summary),
      timedHosts.length > 1 && hostsCard(timedHosts)),
  ];
}
