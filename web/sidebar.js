// The lists beside the trace: targets, history and rules.

import { h } from "./dom.js";
import * as format from "./format.js";
import { badge, button, dot, facts, progress, time, traceLength, traceLink } from "./parts.js";

function targetView(target) {
  const stepTime = target.step_ms && `${format.duration(target.step_ms)} a step`;
  const seen = target.state === "disconnected" && target.last_seen && `seen ${format.ago(target.last_seen)}`;

  return h("li", { "data-key": target.name },
    h("div.line", h("strong", target.name), badge(target.state)),
    h("p.quiet", { title: target.hosts.join("\n") },
      facts(target.kind, format.count(target.hosts.length, "host"), stepTime, seen)),
    target.last_error && h("p.trouble", { title: target.last_error.message }, target.last_error.message));
}

export function targetsView(targets) {
  if (targets.length > 0) return h("ul.rows", targets.map(targetView));
  return h("p.quiet", "None yet. Start your job with ", h("code", "python -m pathprof train.py"),
    ", or the service with ", h("code", "--target"), ".");
}

function historyRow(trace, selected) {
  const outcome = trace.state === "succeeded"
    ? trace.warnings.length > 0 && format.count(trace.warnings.length, "warning")
    : trace.error?.code ?? trace.state;

  return h("li", { "data-key": trace.id },
    h("a", { href: traceLink(trace.id), "aria-current": trace.id === selected && "true" },
      h("div.line", dot(trace.state), h("strong", format.traceName(trace)), time(trace.created_at)),
      h("p.quiet", facts(trace.target, traceLength(trace), trace.source !== "api" && trace.source, outcome)),
      progress(trace)),
    trace.state === "running" && button("Stop", "stop", trace.id));
}

export function historyView({ traces, selected, cursors, nextCursor }) {
  return [
    traces.length > 0
      ? h("ul.history", traces.map((trace) => historyRow(trace, selected)))
      : h("p.quiet", "None yet."),
    (cursors.length > 0 || nextCursor) &&
      h("div.pager", cursors.length > 0 && button("Newer", "newer"), nextCursor && button("Older", "older")),
  ];
}

function ruleView(rule) {
  const when = rule.slow_step
    ? `after ${format.count(rule.slow_step.steps, "step")} over ${rule.slow_step.factor}× the median`
    : `every ${format.duration(rule.every_ms)}`;

  return h("li", { "data-key": rule.name },
    h("div.line", h("strong", rule.name),
      rule.last_fired_at
        ? h("a", { href: traceLink(rule.last_trace) }, "fired ", time(rule.last_fired_at))
        : h("span.quiet", "not fired yet")),
    h("p.quiet", facts(rule.trace?.target, when)),
    rule.last_skip && h("p.skipped", "Skipped ", time(rule.last_skip.at), `: ${rule.last_skip.message}`));
}

export function rulesView(rules) {
  if (rules.length > 0) return h("ul.rows", rules.map(ruleView));
  return h("p.quiet", "None. A rule traces on a schedule or when steps slow down: see ", h("code", "POST /rules"), ".");
}
