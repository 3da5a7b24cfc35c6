// The jobs, and the rules that trace them.

import { pollFaster } from "./answers.js";
import { access } from "./api.js";
import { h } from "./dom.js";
import { count, duration, facts } from "./format.js";
import { badge, button, command, time } from "./parts.js";
import { jobLink, traceLink } from "./place.js";
import { attachCommand } from "./shell.js";
import { mayChange } from "./traces.js";

// Only an agent's state says whether its job is there. Of another target, the last trace is all we know.
export const isUp = ({ state, kind, last_error }) =>
  state !== "disconnected" && (kind === "agent" || last_error?.code !== "target_unreachable");

export const liveFirst = (targets) => [...targets].sort((a, b) => isUp(b) - isUp(a));

// Whether what a refusal with this code said of a target is still so. The target may be undefined.
export function stillHolds(code, target) {
  if (code === "unknown_target") return !target;
  if (code === "target_unreachable") return !target || !isUp(target);
  if (code === "target_busy") return ["busy", "draining"].includes(target?.state);
  return true;
}

export const attachHelp = () => [
  h("p.quiet", "Install the agent in the job's Python, from pathprof's source folder. Then start your program through it",
    access() === "open" ? "." : ", with the service's full token in PATHPROF_TOKEN."),
  command("Install", "python -m pip install ./python"),
  command("Attach", attachCommand()),
  h("p.quiet", "A job that runs JAX's profiler server needs no agent: start the service with ",
    h("code", "--target grpc://HOST:PORT"), "."),
];

function targetView(target) {
  const { name, state, last_error } = target;
  const gone = state === "disconnected";

  if (state === "busy" || state === "draining") pollFaster();
  return h("li", { "data-key": name },
    h("div.line", h("strong", h("a", { href: jobLink(name) }, name)),
      target.active_trace && h("a", { href: traceLink(target.active_trace) }, "its trace"),
      gone && mayChange() && button("Forget", "forget", name),
      target.health !== "unknown" && badge(target.health),
      badge(state)),
    h("p.quiet", facts(target.kind, !gone && count(target.hosts.length, "host"), target.step_ms && `${duration(target.step_ms)} a step`),
      gone && target.last_seen && [" · seen ", time(target.last_seen)]),
    ["slow", "stalled"].includes(target.health) && h("p.finding", target.verdict),
    last_error && stillHolds(last_error.code, target) && h("p.trouble", `Its last trace failed: ${last_error.message}`));
}

export function targetsView(targets, helpIsElsewhere) {
  return [
    targets.length > 0 ? h("ul.rows", targets.map(targetView)) : h("p.quiet", "None yet."),
    !helpIsElsewhere && !targets.some(isUp) && h("details.attach", h("summary", "Attach a job"), attachHelp()),
  ];
}

function ruleView(rule, targets) {
  const { slow_step, last_skip, last_fired_at } = rule;
  const when = slow_step
    ? `after ${count(slow_step.steps, "step")} over ${slow_step.factor}× the usual`
    : `every ${duration(rule.every_ms)}`;
  const target = rule.trace?.target ? targets.find(({ name }) => name === rule.trace.target) : targets[0];
  const skipped = last_skip && stillHolds(last_skip.reason, target);

  return h("li", { "data-key": rule.name },
    h("div.line", h("strong", rule.name),
      last_fired_at ? h("a", { href: traceLink(rule.last_trace) }, "fired ", time(last_fired_at)) : h("span.quiet", "not fired yet")),
    h("p.quiet", facts(rule.trace?.target, when)),
    skipped && h("p.skipped", "Skipped ", time(last_skip.at), `: ${last_skip.message}`));
}

export function rulesView(rules, targets) {
  if (rules.length > 0) return h("ul.rows", rules.map((rule) => ruleView(rule, targets)));
  return h("p.quiet", "None. A rule traces on a schedule or when steps slow down: see ", h("code", "POST /rules"), ".");
}
