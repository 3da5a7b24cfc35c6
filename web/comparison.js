// How a trace differs from a base: the verdict, both steps on one scale, and what accounts for the change.

import { h } from "./dom.js";
import { PARTS, bar, card, legend, nameTable, note, stackedBar, stepChart, tile } from "./figures.js";
import { duration, facts, percent, signed } from "./format.js";

const toneOf = (change) => (change > 0 ? "bad" : change < 0 ? "good" : "plain");

function bothBreakdowns(breakdown) {
  const totalOf = (key) => Object.keys(PARTS).reduce((sum, part) => sum + breakdown[part][key], 0);
  const longestMs = Math.max(totalOf("base_ms"), totalOf("ms"));
  const side = (label, key) =>
    [h("p.quiet", `${label}: a mean step of ${duration(totalOf(key))}`), stackedBar(PARTS, (part) => breakdown[part][key], longestMs)];

  return h("div.breakdown", side("Base", "base_ms"), side("This trace", "ms"),
    legend(PARTS, (part) => h("strong", signed(breakdown[part].change_ms, duration))));
}

function changesTable(heading, changes) {
  const largest = Math.max(...changes.map((change) => Math.abs(change.change_ms)));
  const known = (ms) => (ms === null ? "small" : duration(ms));
  const row = ({ name, source, scope, base_ms, ms, change_ms }) => ({
    name, source, about: scope,
    cells: [bar(Math.abs(change_ms), largest, toneOf(change_ms)), signed(change_ms, duration), known(base_ms), known(ms)],
  });

  return nameTable([heading, "", "Change", "Base", "Now"], changes.map(row));
}

// A change within the noise gets no colour.
function bothSteps(comparison, base, trace) {
  const { step, significant } = comparison;
  const longestMs = Math.max(base.max_ms, trace.max_ms);
  const change = facts(signed(step.change_ms, duration), step.change_percent !== null && signed(step.change_percent, percent),
    typeof step.noise_ms === "number" && `noise ${duration(step.noise_ms)}`);

  return h("div.sides",
    h("div", h("dl", tile("Base", duration(step.base_ms), comparison.verdict ? "the mean step" : "the median step")), stepChart(base, longestMs)),
    h("div", h("dl", tile("This trace", duration(step.ms), change, toneOf(significant ? step.change_ms : 0))),
      stepChart(trace, longestMs)));
}

// baseName may be text or an element.
export function comparisonView(comparison, baseName, baseSummary, summary) {
  const { verdict, breakdown, idle, scopes, ops, per } = comparison;

  return card("comparison", ["Against ", baseName], null,
    verdict && h("p.verdict", verdict),
    comparison.warnings.map((warning) => note("warn", warning)),
    breakdown && bothBreakdowns(breakdown),
    idle.length > 0 && h("div.changes.idle", changesTable("Host's work while devices idle, per step", idle)),
    scopes?.length > 0 && h("div.changes.scopes", changesTable(`Scope, per ${per}`, scopes)),
    ops.length > 0 && h("div.changes.ops", changesTable(`Op, per ${per}`, ops)),
    comparison.step && baseSummary.steps && summary.steps && bothSteps(comparison, baseSummary.steps, summary.steps));
}
