// Pictures of a summary, and of a comparison. Every picture has its numbers beside it.

import { h } from "./dom.js";
import * as format from "./format.js";
import { card, facts, note, table } from "./parts.js";

const ROWS_AT_FIRST = 8;
const STEP_SOURCES = {
  steps_line: "as the device marks them",
  host_annotation: "as the job annotates them",
  dominant_module: "runs of the main XLA program",
};

const share = (value, whole) => `${whole > 0 ? (100 * value / whole).toFixed(2) : 0}%`;

const bar = (value, whole, tone = "main") =>
  h("svg.bar", { "aria-hidden": "true" }, h(`rect.${tone}`, { width: share(value, whole), height: "100%", rx: 2 }));

const nameCell = (name) => h("th", { scope: "row", title: name }, name);

const tile = (label, value, detail, tone = "plain") =>
  h("div.tile", h("dt", label), h(`dd.figure.${tone}`, value), h("dd.quiet", detail));

function longTable(headings, rows) {
  const rest = rows.slice(ROWS_AT_FIRST);

  return [
    table(headings, rows.slice(0, ROWS_AT_FIRST)),
    rest.length > 0 && h("details.more", h("summary", `${rest.length} more`), table(headings, rest)),
  ];
}

// The next round number, whose half is round too.
function axisTop(ms) {
  const power = 10 ** Math.floor(Math.log10(ms || 1));
  return power * ([1, 1.2, 1.6, 2, 3, 4, 5, 6, 8].find((factor) => factor * power >= ms) ?? 10);
}

function stepChart({ series, median_ms, count }, longestMs) {
  const topMs = axisTop(longestMs);
  const points = series.ms;
  const slots = Math.max(points.length, 12);
  const medianY = share(topMs - median_ms, topMs);
  const label = `${format.count(count, "step")}, with a median of ${format.duration(median_ms)}`;

  const column = (ms, index) =>
    h(`rect.${ms > 1.5 * median_ms ? "warn" : "main"}`, {
      x: share(index + 0.12, slots), width: share(0.76, slots),
      y: share(topMs - ms, topMs), height: share(ms, topMs), rx: 1.5,
    }, h("title", `Step ${index * series.steps_per_point + 1}: ${format.duration(ms)}`));

  return h("div.chart",
    h("div.axis", { "aria-hidden": "true" }, [topMs, topMs / 2, 0].map((ms) => h("span", ms ? format.duration(ms) : "0"))),
    h("svg", { role: "img", "aria-label": label }, points.map(column),
      h("line", { x1: 0, x2: "100%", y1: medianY, y2: medianY })));
}

function stepsCard({ steps, host_count }) {
  const grouped = steps.series.steps_per_point > 1 && `the longest of each ${steps.series.steps_per_point}`;
  const about = facts(STEP_SOURCES[steps.source], host_count > 1 && `on the slowest host, ${steps.series.host}`, grouped,
    "the dashed line is the median");

  return card("steps", ["Step times", h("small", about)], stepChart(steps, steps.max_ms));
}

function opsCard(ops) {
  const row = (op) =>
    h("tr", nameCell(op.name), h("td", bar(op.self_ms, ops[0].self_ms)),
      h("td", { title: `${format.duration(op.total_ms)} with the ops inside it` }, format.duration(op.self_ms)),
      h("td", format.number(op.count)));

  return card("ops", ["Top ops", h("small", "over all devices")], longTable(["Op", "", "Self time", "Calls"], ops.map(row)));
}

function devicesCard({ devices, host_count }) {
  const row = ({ host, name, busy_percent }) =>
    h("tr", nameCell(facts(name.replace(/^\/\w+:/, ""), host_count > 1 && host)),
      h("td", bar(busy_percent, 100, busy_percent < 50 ? "warn" : "good")), h("td", format.percent(busy_percent)));

  return card("devices", "Devices", longTable(["Device", "", "Busy"], devices.map(row)));
}

function hostsCard(hosts) {
  const slowestFirst = [...hosts].sort((a, b) => b.median_step_ms - a.median_step_ms);
  const row = ({ name, median_step_ms }) =>
    h("tr", nameCell(name), h("td", bar(median_step_ms, slowestFirst[0].median_step_ms)),
      h("td", format.duration(median_step_ms)));

  return card("hosts", "Step by host", longTable(["Host", "", "Median"], slowestFirst.map(row)));
}

function tiles({ steps, devices, device_count, compilations, events, host_count }) {
  const busy = devices.reduce((sum, device) => sum + device.busy_percent, 0) / devices.length;

  return h("dl.tiles",
    tile("Median step", steps ? format.duration(steps.median_ms) : "–",
      steps ? facts(format.count(steps.count, "step"), `p95 ${format.duration(steps.p95_ms)}`) : "no whole step"),
    tile("Busy", devices.length > 0 ? format.percent(busy) : "–", format.count(device_count, "device")),
    tile("Compilations", format.number(compilations.count),
      compilations.count > 0 ? `took ${format.duration(compilations.total_ms)}` : "during the trace"),
    tile("Events", format.number(events), format.count(host_count, "host")));
}

// Beside a comparison the steps are already drawn.
export function summaryView(summary, compared) {
  const timedHosts = summary.hosts.filter((host) => host.median_step_ms !== null);

  return [
    tiles(summary),
    summary.steps && !compared && stepsCard(summary),
    summary.top_ops.length > 0 && h("div.pair", opsCard(summary.top_ops),
      h("div.stack", devicesCard(summary), timedHosts.length > 1 && hostsCard(timedHosts))),
  ];
}

const toneOf = (change) => (change > 0 ? "bad" : change < 0 ? "good" : "plain");

function changesTable({ ops, per }) {
  const largest = Math.max(...ops.map((op) => Math.abs(op.change_ms)));
  const known = (ms) => (ms === null ? "small" : format.duration(ms));
  const row = (op) =>
    h("tr", nameCell(op.name), h("td", bar(Math.abs(op.change_ms), largest, toneOf(op.change_ms))),
      h("td", format.signed(op.change_ms, format.duration)), h("td", known(op.base_ms)), h("td", known(op.ms)));

  return longTable([`Op, per ${per}`, "", "Change", "Base", "This trace"], ops.map(row));
}

// Both charts have one scale, so that a slower trace looks it.
function sideBySide(step, base, trace) {
  const longestMs = Math.max(base.max_ms, trace.max_ms);
  const change = format.signed(step.change_ms, format.duration);
  const relative = step.change_percent !== null && format.signed(step.change_percent, format.percent);

  return h("div.sides",
    h("div", h("dl", tile("Base", format.duration(step.base_ms), "a step")), stepChart(base, longestMs)),
    h("div", h("dl", tile("This trace", format.duration(step.ms), facts(change, relative), toneOf(step.change_ms))),
      stepChart(trace, longestMs)));
}

export function comparisonView(comparison, baseSummary, summary) {
  return card("comparison", "Against the base",
    comparison.warnings.map((warning) => note("warn", warning)),
    comparison.step && sideBySide(comparison.step, baseSummary.steps, summary.steps),
    comparison.ops.length > 0 && changesTable(comparison));
}
