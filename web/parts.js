// Small pieces that several views use.

import { now } from "./api.js";
import { h } from "./dom.js";
import * as format from "./format.js";

const TONES = {
  ready: "good", succeeded: "good",
  busy: "live", running: "live", collecting: "live",
  draining: "warn", queued: "warn",
  disconnected: "bad", failed: "bad",
};

export const isLive = (trace) => ["queued", "running", "collecting"].includes(trace.state);

export const traceLink = (id) => `#${id}`;

export const badge = (state) => h(`span.badge.${TONES[state] ?? "plain"}`, state);

export const dot = (state) => h(`span.dot.${TONES[state] ?? "plain"}`, { role: "img", "aria-label": state, title: state });

export const facts = (...items) => items.filter(Boolean).join(" · ");

export const time = (at) => h("time", { datetime: at, title: format.date(at) }, format.ago(at));

export const button = (label, action, id) => h("button", { "data-key": action, "data-action": action, "data-id": id }, label);

export const card = (key, title, ...content) =>
  h(`section.card.${key}`, h("h3", title), content);

export const note = (tone, { code, message, hint }) =>
  h(`div.note.${tone}`, code && h("code", code), h("p", message), hint && h("p.hint", hint));

export const command = (label, text) =>
  h("div.command", h("span", label), h("code", text),
    h("button", { "data-action": "copy", "aria-label": `Copy: ${label}` }, "Copy"));

export const table = (headings, rows) =>
  h("table", h("thead", h("tr", headings.map((text) => h("th", { scope: "col" }, text)))), h("tbody", rows));

// What was asked for, or how long it ran once it has.
export function traceLength({ options, started_at, stopped_at, state }) {
  if (options.steps) return format.count(options.steps, "step");
  if (started_at && stopped_at && state === "succeeded") {
    const ranMs = Date.parse(stopped_at) - Date.parse(started_at);
    if (!options.duration_ms || ranMs < options.duration_ms * 0.95) return format.duration(ranMs);
  }
  return options.duration_ms ? format.duration(options.duration_ms) : "until stopped";
}

// Without a known end the bar has no value, and shows only that something is going on.
export function progress(trace) {
  const timed = trace.state === "running" && trace.options.duration_ms > 0;
  const share = (now() - Date.parse(trace.started_at)) / trace.options.duration_ms;

  if (!isLive(trace) || trace.state === "queued") return null;
  return h("progress", { "aria-label": "Progress", value: timed ? Math.min(Math.max(share, 0), 1).toFixed(3) : null });
}
