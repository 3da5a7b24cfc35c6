// What summaries, accounts and comparisons are drawn with. Every picture has its numbers beside it.

import { h } from "./dom.js";
import { clock, count, duration, facts, number } from "./format.js";
import { inWords } from "./words.js";

const ROWS_AT_FIRST = 8;
const SHORT_NAME = 22;
const MOST_ROWS = 256;

// The parts of a breakdown, in the order of its bar.
export const PARTS = { compute: "Compute", collective: "Collectives", copy: "Copies", idle: "Idle" };

// The same for a run.
export const HEADINGS = {
  compute_ms: "Compute", host_ms: "Host", startup_ms: "Start-up", compile_ms: "Compiling", checkpoint_ms: "Checkpoints",
  evaluation_ms: "Evaluation", stall_ms: "Stall", restart_ms: "Restarts", redone_ms: "Redone", unknown_ms: "Unknown",
};

// Of traces, jobs, runs and incidents.
const TONES = {
  good: ["ok", "succeeded", "finished"],
  live: ["running", "collecting", "starting"],
  warn: ["slow", "queued", "memory_growth"],
  bad: ["failed", "lost", "stalled", "unreachable", "ongoing"],
};

export const toneOfState = (state) => Object.keys(TONES).find((tone) => TONES[tone].includes(state)) ?? "plain";

export const badge = (state) => h(`span.badge.${toneOfState(state)}`, inWords(state));

export const time = (at) => h("time", { datetime: at }, clock(at));

export const share = (value, whole) => `${whole > 0 ? (100 * value / whole).toFixed(2) : 0}%`;

export const card = (key, title, about, ...content) =>
  h(`section.card.${key}`, h("h3", title, about && h("small", about)), content);

export const note = (tone, { code, message, hint }) =>
  h(`div.note.${tone}`, code && h("code", code), h("p", message), hint && h("p.hint", hint));

export const tile = (label, value, detail, tone = "plain") =>
  h("div.tile", h("dt", label), h(`dd.figure.${tone}`, value), h("dd.quiet", detail));

export const bar = (value, whole, tone = "main") =>
  h("td", h("svg.bar", { "aria-hidden": "true" }, h(`rect.${tone}`, { width: share(value, whole), height: "100%", rx: 2 })));

// The parts end to end, on a scale on which the whole width is wholeMs.
export function stackedBar(parts, msOf, wholeMs) {
  let beforeMs = 0;

  return h("svg.stacked", { "aria-hidden": "true" }, Object.keys(parts).map((part) => {
    const x = share(beforeMs, wholeMs);
    beforeMs += msOf(part);
    return h(`rect.part-${part}`, { x, width: share(msOf(part), wholeMs), height: "100%" });
  }));
}

export const legend = (parts, describe) =>
  h("dl.legend", Object.entries(parts).map(([part, name]) =>
    h("div", h("dt", h(`span.dot.part-${part}`), name), h("dd", describe(part)))));

// Of the `most` largest headings, less any that would read 0.0%.
export function headingLegend(msOf, wholeMs, describe, most = Infinity) {
  const named = Object.keys(HEADINGS).filter((key) => msOf(key) > wholeMs / 2000).sort((a, b) => msOf(b) - msOf(a)).slice(0, most);

  return legend(Object.fromEntries(Object.entries(HEADINGS).filter(([key]) => named.includes(key))), describe);
}

// The folder that holds every row's source. It is named once, and left out of the rows.
function commonFolder(rows) {
  const [first = "", ...rest] = rows.map((row) => row.source).filter(Boolean);
  let end = first.lastIndexOf("/") + 1;

  while (end > 1 && !rest.every((source) => source.startsWith(first.slice(0, end)))) {
    end = first.lastIndexOf("/", end - 2) + 1;
  }
  return end > 1 ? first.slice(0, end) : "";
}

const table = (headings, rows) =>
  h("table", h("thead", h("tr", headings.map((text) => h("th", { scope: "col" }, text)))), h("tbody", rows));

// A row is {name, source, about, cells}, of which source and about may be missing. Names are never cut.
export function nameTable(headings, rows) {
  const folder = commonFolder(rows);
  const lines = rows.slice(0, MOST_ROWS).map(({ name, source, about, cells }) =>
    h("tr",
      h([name, source?.slice(folder.length), about].filter(Boolean).join(" ").length > SHORT_NAME ? "th.long" : "th", { scope: "row" },
        name && h("span.name", name), source && h("code.source", source.slice(folder.length)),
        about && h("small", about)),
      cells.map((cell) => (cell instanceof Node ? cell : h("td", cell)))));
  const rest = lines.slice(ROWS_AT_FIRST);

  return [
    table(headings, lines.slice(0, ROWS_AT_FIRST)),
    rest.length > 0 && h("details.more",
      h("summary", facts(`${rest.length} more`, rows.length > MOST_ROWS && `${number(rows.length)} in all`)),
      table(headings, rest)),
    folder && h("p.quiet.folder", "Files are in ", h("code", folder)),
  ];
}

// The next round number, whose half is round too.
export function axisTop(ms) {
  const power = 10 ** Math.floor(Math.log10(ms || 1));
  return power * ([1, 1.2, 1.6, 2, 3, 4, 5, 6, 8].find((factor) => factor * power >= ms) ?? 10);
}

const axis = (topMs) =>
  h("div.axis", { "aria-hidden": "true" }, [topMs, topMs / 2, 0].map((ms) => h("span", ms ? duration(ms) : "0")));

export function stepChart(steps, longestMs) {
  const { series, median_ms } = steps;
  const topMs = axisTop(longestMs);
  const slots = Math.max(series.ms.length, 12);
  const medianY = share(topMs - median_ms, topMs);
  const label = `${count(steps.count, "step")}, with a median of ${duration(median_ms)}`;

  const column = (ms, index) =>
    h(`rect.${ms > 1.5 * median_ms ? "warn" : "main"}`, {
      x: share(index + 0.12, slots), width: share(0.76, slots),
      y: share(topMs - ms, topMs), height: share(ms, topMs), rx: 1.5,
    }, h("title", `Step ${index * series.steps_per_point + 1}: ${duration(ms)}`));

  return h("div.chart",
    axis(topMs),
    h("svg", { role: "img", "aria-label": label }, series.ms.map(column),
      h("line", { x1: 0, x2: "100%", y1: medianY, y2: medianY })));
}
