// A run from left to right: its headings, its steps and what happened to it, with the flame graph of a stretch.

import { h } from "./dom.js";
import { HEADINGS, axisTop, card, headingLegend, share, toneOfState } from "./figures.js";
import { flameView } from "./flame.js";
import { clock, duration, facts, number, percent } from "./format.js";
import { forBrowser, inWords } from "./words.js";

const LANE_UNITS = 1000;
const HEADROOM = 1.1;
const TALLEST_STEP = 3; // times the usual one

// A span is {from, to} in Unix ms, as is whatever is drawn in one.
const unitsAt = (span, at) => +(LANE_UNITS * Math.min(Math.max((at - span.from) / (span.to - span.from || 1), 0), 1)).toFixed(2);

// From `low` to `high` of the lane's height.
const block = (span, { from, to }, low, high) =>
  `M${unitsAt(span, from)} ${(1 - low).toFixed(3)}V${(1 - high).toFixed(3)}H${unitsAt(span, to)}V${(1 - low).toFixed(3)}z`;

const lane = (key, label, ...content) =>
  h(`div.lane.${key}`, h("p.quiet", label), h("svg", { viewBox: `0 0 ${LANE_UNITS} 1`, preserveAspectRatio: "none" }, content));

export const clockAxis = ({ from, to }) =>
  h("p.quiet.clocks", [0, 1, 2, 3, 4].map((quarter) => h("span", clock(from + quarter * (to - from) / 4))));

// The median, in which a long step counts once, however many columns it covers.
function usualStepMs(columns) {
  const weight = ({ from, to, ms }) => Math.min((to - from) / ms, 1);
  let left = columns.reduce((sum, column) => sum + weight(column), 0) / 2;

  return [...columns].sort((a, b) => a.ms - b.ms).find((column) => (left -= weight(column)) <= 0).ms;
}

// Columns are {from, to, ms}. The scale is that of usual steps, and one that is far longer is cut off.
export function stepLane(span, columns) {
  const longestMs = Math.max(...columns.map(({ ms }) => ms));
  const topMs = axisTop(Math.min(HEADROOM * longestMs, TALLEST_STEP * usualStepMs(columns)));
  const outline = (isCut) =>
    columns.filter(({ ms }) => ms > topMs === isCut).map((column) => block(span, column, 0, Math.min(column.ms / topMs, 1))).join("");

  return lane("steps", facts(`Step time, 0 to ${duration(topMs)}`, longestMs > topMs && `grey is longer, up to ${duration(longestMs)}`),
    h("path.main", { d: outline(false) }), h("path.part-idle", { d: outline(true) }));
}

// Marks are {from, to, tone, title, href}, of which the last may be missing.
function markLane(key, label, span, marks) {
  const drawn = ({ tone, title, href, ...period }) =>
    h("svg:a", { href, tabindex: -1 }, h("title", title), h(`path.mark.${tone}`, { d: block(span, period, 0, 1) }));
  const within = marks.filter(({ from, to }) => to >= span.from && from <= span.to);

  return within.length > 0 && lane(`marks.${key}`, label, within.map(drawn));
}

const periodOf = (span, began, ended) => ({ from: Date.parse(began), to: ended ? Date.parse(ended) : span.to });

// Each repeat has a mark of its own. linkTo(kind, id) gives the address of an incident or a trace, if there is one.
export const incidentLane = (span, incidents, linkTo) =>
  markLane("troubles", "Incidents", span, incidents.flatMap((incident) =>
    (incident.repeats?.length > 1 ? incident.repeats : [incident]).map(({ began_at, ended_at }) => ({
      ...periodOf(span, began_at, ended_at), tone: ["stall", "crash"].includes(incident.kind) ? "bad" : "warn",
      title: `${clock(began_at)}: ${forBrowser(incident.verdict)}`, href: incident.id && linkTo?.("incident", incident.id),
    }))));

function headingLane(span, slices) {
  const below = slices.map(() => 0);
  const outline = (key) => slices.map((slice, at) => {
    const low = below[at];

    below[at] += (slice.time[key] ?? 0) / (slice.to - slice.from);
    return below[at] > low ? block(span, slice, low, below[at]) : "";
  }).join("");

  return lane("headings", "Time by heading", Object.keys(HEADINGS).map((key) => h(`path.part-${key}`, { d: outline(key) })));
}

// The endings come last, so that no next attempt covers one.
function livesOf(span, attempts) {
  const lives = attempts.map(({ began_at, ended_at, state }, at) =>
    ({ ...periodOf(span, began_at, ended_at), tone: "part-busy", title: `Attempt ${at + 1}: ${inWords(state)}` }));

  return [...lives, ...lives.map((life, at) => ({ ...life, from: life.to, tone: `ending.${toneOfState(attempts[at].state)}` }))];
}

const eventLanes = (span, { attempts }, { checkpoints, incidents, traces }, linkTo) => [
  attempts.length > 1 && markLane("lives", "Attempts, and how they ended", span, livesOf(span, attempts)),
  markLane("saves", checkpoints.some(({ event }) => event !== "save") ? "Checkpoints: saved, and in grey restored" : "Checkpoints", span,
    checkpoints.map(({ at, event, step }) => ({
      ...periodOf(span, at, at), tone: event === "save" ? "part-checkpoint_ms" : "plain",
      title: `${clock(at)}: ${event === "save" ? "saved" : "restored"}${step === null ? "" : ` step ${number(step)}`}`,
    }))),
  incidentLane(span, incidents, linkTo),
  markLane("traces", "Traces", span, traces.map(({ id, started_at, stopped_at }) =>
    ({ ...periodOf(span, started_at, stopped_at), tone: "main", title: `${clock(started_at)}: a trace`, href: linkTo?.("trace", id) }))),
];

// The shares of the whole run are in its account.
function stretchView(slices, isWhole) {
  const { from } = slices[0], { to } = slices.at(-1);
  const msOf = (key) => slices.reduce((sum, slice) => sum + (slice.time[key] ?? 0), 0);
  const keys = headingLegend(msOf, to - from, (key) => !isWhole && h("strong", percent(100 * msOf(key) / (to - from))));

  return isWhole ? keys : h("div.stretch",
    h("h3", `${clock(from)} to ${clock(to)}`, h("small", duration(to - from)), h("button.text", { type: "button", "data-whole": true }, "The whole run")),
    keys);
}

// The stretch is as in stretch.js. One that lies outside the run is all of it.
export function timelineCard(run, timeline, stretch, linkTo) {
  const { slice_ms, wall_ms } = timeline, began = Date.parse(timeline.began_at), span = { from: began, to: began + wall_ms };
  const slices = timeline.slices.map((slice, at) =>
    ({ ...slice, at, ms: slice.step_ms, from: began + at * slice_ms, to: Math.min(began + (at + 1) * slice_ms, span.to) }));
  const touched = slices.filter(({ from, to }) => to > +stretch.from && from < +stretch.to);
  const chosen = touched.length > 0 ? touched : slices, stepping = slices.filter(({ ms }) => ms > 0);

  if (slices.length === 0) return null;
  const grid = { began, wall: wall_ms, ms: slice_ms, count: slices.length, first: chosen[0].at, last: chosen.at(-1).at };

  return card("timeline", "Timeline", "drag over it to narrow it to a stretch",
    h("div.lanes", { "data-slices": JSON.stringify(grid), tabindex: 0, role: "group", "aria-label": "Timeline. The arrow keys move the stretch, and with Shift its end." },
      headingLane(span, slices),
      stepping.length > 0 && stepLane(span, stepping),
      h("svg.shade", h("rect", { width: share(chosen[0].from - began, wall_ms), height: "100%" }),
        h("rect", { x: share(chosen.at(-1).to - began, wall_ms), width: "100%", height: "100%" }))),
    eventLanes(span, run, timeline, linkTo),
    clockAxis(span),
    stretchView(chosen, chosen.length === slices.length),
    flameView(timeline.frames, chosen, stretch.frame, run.warnings.some(({ code }) => code === "devices_unseen")));
}
