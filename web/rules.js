// The rules that trace the jobs.

import { h } from "./dom.js";
import { time } from "./figures.js";
import { count, duration, facts } from "./format.js";
import { stillHolds } from "./jobs.js";
import { linkTo } from "./place.js";

function ruleView(rule, targets) {
  const { slow_step, last_skip, last_fired_at } = rule;
  const when = slow_step
    ? `after ${count(slow_step.steps, "step")} over ${slow_step.factor}× the usual`
    : `every ${duration(rule.every_ms)}`;
  const target = rule.trace?.target ? targets.find(({ name }) => name === rule.trace.target) : targets[0];
  const skipped = last_skip && stillHolds(last_skip.reason, target);

  return h("li", { "data-key": rule.name },
    h("div.line", h("strong", rule.name),
      last_fired_at ? h("a", { href: linkTo("trace", rule.last_trace) }, "fired ", time(last_fired_at)) : h("span.quiet", "not fired yet")),
    h("p.quiet", facts(rule.trace?.target, when)),
    skipped && h("p.skipped", "Skipped ", time(last_skip.at), `: ${last_skip.message}`));
}

export function rulesView(rules, targets) {
  if (rules.length > 0) return h("ul.rows", rules.map((rule) => ruleView(rule, targets)));
  return h("p.quiet", "None. A rule, which is added through the API, takes traces on a schedule or when steps slow down.");
}
