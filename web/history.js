// Lists of traces that can be filtered and paged: the history, and the choice of a base.
// A list is {name, cursors}, as for pager(), and also has its filters.

import { ask, pollFaster } from "./answers.js";
import { h } from "./dom.js";
import { card } from "./figures.js";
import { count, facts } from "./format.js";
import { button, dot, pager, progress, time } from "./parts.js";
import { link, traceLink } from "./place.js";
import { endings, hasSummary, mayChange, traceLength, traceName } from "./traces.js";

const PAGE_SIZE = 10;
const CHOICES = {
  state: ["queued", "running", "collecting", "succeeded", "failed", "cancelled"],
  source: ["api", "job", "alert", "rule", "import"],
};

export const isFiltered = (list) => Object.values(list.filters).some(Boolean);

export function askPage({ filters: { label, ...filters }, cursors }) {
  const query = { ...filters, label: label.replace(/\s*=\s*/, ":"), cursor: cursors.at(-1), limit: PAGE_SIZE };

  if (label && !/[=:]/.test(label)) return { error: { message: "Write the label as key=value." } };
  return ask(`traces?${new URLSearchParams(Object.entries(query).filter(([, value]) => value))}`);
}

function filterField(list, name) {
  const attributes = { "data-list": list.name, "data-filter": name, "data-value": list.filters[name], "aria-label": `Filter by ${name}` };

  if (CHOICES[name]) {
    return h("select", attributes, h("option", { value: "" }, `Any ${name}`), CHOICES[name].map((value) => h("option", { value }, value)));
  }
  return h("input", {
    ...attributes, type: "search", spellcheck: "false", autocapitalize: "off",
    placeholder: name === "label" ? "Label: key=value" : "Any target", list: name === "target" && "target-names",
  });
}

function rowContent(trace) {
  const outcome = trace.state === "succeeded"
    ? trace.warnings.length > 0 && count(trace.warnings.length, "warning")
    : trace.error?.code ?? trace.state;

  return [
    h("div.line", dot(trace.state), h("strong", traceName(trace)), time(trace.created_at)),
    h("p.quiet", facts(trace.target, traceLength(trace), !["api", trace.target].includes(trace.source) && trace.source, outcome)),
    h("ul.labels", Object.entries(trace.labels).map(([key, value]) => h("li", `${key}=${value}`))),
  ];
}

function listView(list, filters, row) {
  const { value, error } = askPage(list);
  // The page before stays until the next has come, so that the list does not collapse in between.
  const page = (list.shown = value ?? (error ? null : list.shown));
  const rows = page?.traces.map(row).filter(Boolean);

  return [
    h("div.filters", filters.map((name) => filterField(list, name))),
    error && h("p.trouble", error.message),
    page && (rows.length > 0 ? h("ul.history", rows) : h("p.quiet", isFiltered(list) ? "No trace matches." : "None yet.")),
    pager(list, value?.next_cursor),
  ];
}

export function historyView(list, selected, targets) {
  const row = (trace) => {
    const recording = trace.state === "running" || trace.state === "collecting";

    if (recording) pollFaster();
    return h("li", { "data-key": trace.id },
      h("a", { href: traceLink(trace.id), "aria-current": trace.id === selected && "true" }, rowContent(trace), progress(trace)),
      trace.state === "running" && endings(trace, targets).stop && button("Stop", "stop", trace.id));
  };

  return listView(list, ["target", "label", "state", "source"], row);
}

export const importView = (uploading) =>
  mayChange() && button(uploading ? "Importing…" : "Import a trace…", "choose-file", null, !uploading);

export function baseChoice(list, { id }) {
  const row = (other) =>
    other.id !== id && h("li", { "data-key": other.id },
      hasSummary(other)
        ? h("a", { href: link({ id, base: other.id }) }, rowContent(other))
        : h("div.unusable", rowContent(other), h("p.quiet", "Its files were not read, so it cannot be a base.")));

  return card("bases", "Choose the base", "the trace to compare this one with", listView(list, ["target", "label"], row));
}
