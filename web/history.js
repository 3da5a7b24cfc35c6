// Lists of traces that can be searched: the history, and the choice of a base.

import { pollFaster } from "./answers.js";
import { h } from "./dom.js";
import { card, time } from "./figures.js";
import { count, facts } from "./format.js";
import { askList, listView } from "./lists.js";
import { button, dot, progress } from "./parts.js";
import { link, linkTo, place } from "./place.js";
import { endings, hasLostJob, hasSummary, mayChange, traceLength, traceName } from "./traces.js";
import { inWords } from "./words.js";

const SEARCH_KEEP_MS = 10000; // it reads the whole history
const CHOICES = {
  state: ["queued", "running", "collecting", "succeeded", "failed", "cancelled"],
  source: ["api", "job", "alert", "rule", "import"],
};

// A field sets the part of the address that it names, and takes its list back to the first page.
const setting = (part, list, label) => ({ "data-part": part, "data-list": list, "data-value": place()[part], "aria-label": label });

const searchField = (part, list) =>
  h("input", {
    ...setting(part, list, "Search the traces"), type: "search", maxlength: 200, spellcheck: "false", autocapitalize: "off",
    placeholder: "Search: job, name, key=value",
  });

const choiceField = (part) =>
  h("select", setting(part, "traces", `Filter by ${part}`),
    h("option", { value: "" }, `Any ${part}`), CHOICES[part].map((value) => h("option", { value }, value)));

const askTraces = (list, filters) =>
  askList(list, "traces", { ...filters, search: filters.search.trim() }, { keepMs: filters.search ? SEARCH_KEEP_MS : 0 });

function rowContent(trace, targets = []) {
  const outcome = trace.state === "succeeded"
    ? trace.warnings.length > 0 && count(trace.warnings.length, "warning")
    : hasLostJob(trace, targets) ? "its job is gone" : inWords(trace.error?.code ?? trace.state);

  return [
    h("div.line", dot(trace.state), h("strong", traceName(trace))),
    h("p.quiet", time(trace.created_at), " · ",
      facts(trace.target, traceLength(trace), !["api", trace.target].includes(trace.source) && trace.source, outcome)),
    h("ul.labels", Object.entries(trace.labels).map(([key, value]) => h("li", `${key}=${value}`))),
  ];
}

export function historyView(targets) {
  const { id, search, state, source } = place();
  const row = (trace) => {
    if (trace.state === "running" || trace.state === "collecting") pollFaster();
    return h("li", { "data-key": trace.id },
      h("a", { href: linkTo("trace", trace.id), "aria-current": trace.id === id && "true" }, rowContent(trace, targets), progress(trace, targets)),
      trace.state === "running" && endings(trace, targets).stop && button("Stop", "stop", trace.id));
  };

  return [
    h("div.filters", searchField("search", "traces"), choiceField("state"), choiceField("source")),
    listView(askTraces("traces", { search, state, source }), "history", row, search || state || source ? "No trace matches." : "None yet."),
  ];
}

// upload is {isBusy, error}.
export const importView = ({ isBusy, error }) => [
  mayChange()
    ? button(isBusy ? "Importing…" : "Import a trace or a run…", "choose-file", null, !isBusy)
    : h("p.quiet", "Importing needs the full token."),
  error && h("p.trouble", { role: "alert" }, error),
];

export const baseLink = (base) => link({ base, choose: "", among: "", bases: "" });

export function baseChoice({ id }) {
  const row = (other) =>
    other.id !== id && h("li", { "data-key": other.id },
      hasSummary(other)
        ? h("a", { href: baseLink(other.id) }, rowContent(other))
        : h("div.unusable", rowContent(other), h("p.quiet", "Its files were not read, so it cannot be a base.")));

  return card("bases", "Choose the base", "the trace to compare this one with",
    h("div.filters", searchField("among", "bases")),
    listView(askTraces("bases", { search: place().among, state: "succeeded" }), "history", row, "There is no such other trace."));
}
