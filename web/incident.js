// One incident in full.

import { askById } from "./answers.js";
import { now } from "./api.js";
import { h } from "./dom.js";
import { badge, card } from "./figures.js";
import { date, duration, facts, hostNames, number } from "./format.js";
import { missingView } from "./parts.js";
import { linkTo } from "./place.js";
import { stacksView } from "./stacks.js";
import { forBrowser, inWords } from "./words.js";

const LEAD_MS = 1000; // a crash takes no time, and what is of interest is just before it

export function incidentView(id) {
  const { value: incident, error } = askById("incidents", id);

  if (!incident) return error && missingView("incident", id, error);
  const { kind, target, began_at, ended_at, lost_ms, hosts, source, stacks, run, trace } = incident;
  const stretch = { from: Date.parse(began_at) - LEAD_MS, to: ended_at ? Date.parse(ended_at) : now() };

  return h("article", { "data-key": id },
    h("header.heading",
      h("div.title", h("div.line", h("h2", `${target}: ${inWords(kind)}`), !ended_at && badge("ongoing")),
        h("p.quiet", facts(date(began_at) + (ended_at && ended_at !== began_at ? ` to ${date(ended_at)}` : ""),
          incident.count > 1 && `${number(incident.count)} times`, lost_ms && `${duration(lost_ms)} lost`, hostNames(hosts)))),
      h("div.actions",
        run && h("a.button.to-run", { href: linkTo("run", run, stretch) }, "In its run"),
        trace && h("a.button", { href: linkTo("trace", trace) }, "Its trace"),
        h("a.button", { href: linkTo("job", target) }, "The job"))),
    h("section.card.answer", h("p.verdict", forBrowser(incident.verdict)), source && h("code.source", source)),
    stacks && card("stacks", "The stacks at the time", null, stacksView(stacks)));
}
