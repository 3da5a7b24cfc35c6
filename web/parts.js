// Small pieces that several of the page's views use.

import { outage } from "./answers.js";
import { h } from "./dom.js";
import { note, toneOfState } from "./figures.js";
import { link, place } from "./place.js";
import { hasLostJob, shareDone } from "./traces.js";

export const dot = (state) => h(`span.dot.${toneOfState(state)}`, { role: "img", "aria-label": state, title: state });

// A button that does not work now can stay in its place, so that no other slides under a finger.
export const button = (label, action, id, works = true) =>
  h("button", { type: "button", "data-key": action, "data-action": action, "data-id": id, disabled: !works || Boolean(outage()) }, label);

// It opens the list of bases, and closes it again.
export const compareButton = () =>
  h("a.button.choose-base", { href: link({ choose: place().choose ? "" : "base", among: "", bases: "" }) }, "Compare with…");

export const command = (label, text) =>
  h("div.command", { "data-key": label }, h("span", label), h("code", text),
    h("button", { type: "button", "data-action": "copy", "aria-label": `Copy: ${label}` }, "Copy"));

// Without a known end the bar has no value, and shows only that something is going on.
export const progress = (trace, targets) =>
  ["running", "collecting"].includes(trace.state) && !outage() && !hasLostJob(trace, targets)
    ? h("progress", { "aria-label": "Progress", value: shareDone(trace)?.toFixed(3) })
    : null;

export const missingView = (kind, id, error) =>
  note("bad", { message: error.status === 404 ? `There is no ${kind} ${id}. It may have been deleted.` : error.message });
