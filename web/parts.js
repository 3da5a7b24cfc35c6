// Small pieces that several of the page's views use.

import { outage } from "./answers.js";
import { now } from "./api.js";
import { h } from "./dom.js";
import { ago, date } from "./format.js";
import { shareDone } from "./traces.js";

const TONES = {
  ready: "good", ok: "good", succeeded: "good",
  busy: "live", running: "live", collecting: "live",
  draining: "warn", slow: "warn", queued: "warn",
  disconnected: "bad", failed: "bad", stalled: "bad", ongoing: "bad",
};

export const badge = (state) => h(`span.badge.${TONES[state] ?? "plain"}`, state);

export const dot = (state) => h(`span.dot.${TONES[state] ?? "plain"}`, { role: "img", "aria-label": state, title: state });

export const time = (at) => h("time", { datetime: at, title: date(at) }, ago(now() - Date.parse(at)));

// A button that does not work now can stay in its place, so that no other slides under a finger.
export const button = (label, action, id, works = true) =>
  h("button", { type: "button", "data-key": action, "data-action": action, "data-id": id, disabled: !works || Boolean(outage()) }, label);

// A list is {name, cursors}, whose cursors are those of the pages that lead to the one shown.
export function pager(list, next) {
  list.next = next;
  return (list.cursors.length > 0 || next) &&
    h("div.pager", button("Newer", "newer", list.name, list.cursors.length > 0), button("Older", "older", list.name, Boolean(next)));
}

export const command = (label, text) =>
  h("div.command", { "data-key": label }, h("span", label), h("code", text),
    h("button", { type: "button", "data-action": "copy", "aria-label": `Copy: ${label}` }, "Copy"));

// Without a known end the bar has no value, and shows only that something is going on.
export const progress = (trace) =>
  ["running", "collecting"].includes(trace.state) && !outage()
    ? h("progress", { "aria-label": "Progress", value: shareDone(trace)?.toFixed(3) })
    : null;
