// The flame graph of some slices of a timeline. Callers are above their calls, and each bar is divided into the
// time in which the devices were idle and the rest.

import { h } from "./dom.js";
import { legend, share } from "./figures.js";
import { duration, percent } from "./format.js";

const FLAME_ROW_PX = 20;
const MOST_FLAME_ROWS = 14;
const NARROWEST_PART = 1 / 250;

const callNode = (frame) => ({ frame, ms: 0, idleMs: 0, calls: new Map() });

// It names the same line in any answer, which a frame's number does not.
const frameKey = ({ name, source }) => `${name} (${source})`;

const shortName = ({ name, source }) => `${name === "<module>" ? "" : name} ${source.split("/").at(-1)}`.trim();

function pathTo(frames, last) {
  const path = [];

  for (let at = last; at !== null; at = frames[at].parent) path.unshift(frames[at]);
  return path;
}

// With a focus it holds only what is under that frame, wherever that is called from.
function callTree(frames, slices, focus) {
  const root = callNode(null), sums = new Map();

  for (const [last, ms, idleMs] of slices.flatMap((slice) => slice.samples)) {
    const [before = 0, idleBefore = 0] = sums.get(last) ?? [];
    sums.set(last, [before + ms, idleBefore + idleMs]);
  }
  for (const [last, [ms, idleMs]] of sums) {
    const path = pathTo(frames, last), first = focus ? path.findIndex((frame) => frameKey(frame) === focus) : 0;
    let node = root;

    if (first < 0) continue;
    for (const frame of [null, ...path.slice(first)]) {
      if (frame) node = node.calls.get(frameKey(frame)) ?? node.calls.set(frameKey(frame), callNode(frame)).get(frameKey(frame));
      node.ms += ms;
      node.idleMs += idleMs;
    }
  }
  return root;
}

function placeCalls(node, beforeMs, row, leastMs) {
  const calls = row < MOST_FLAME_ROWS ? [...node.calls.values()].filter((call) => call.ms >= leastMs) : [];

  // The idlest come first, so that they lie under the idle part of their caller.
  return calls.sort((a, b) => b.idleMs / b.ms - a.idleMs / a.ms || b.ms - a.ms).flatMap((call) => {
    beforeMs += call.ms;
    return [{ ...call, beforeMs: beforeMs - call.ms, row }, ...placeCalls(call, beforeMs - call.ms, row + 1, leastMs)];
  });
}

// A nested svg cuts its text off at its edge.
function flameBar({ frame, ms, idleMs, beforeMs, row }, wholeMs, parts) {
  const label = `${frameKey(frame)}: ${duration(ms)}. ${parts.idle}: ${percent(100 * idleMs / ms)}`;

  return h(frame.user ? "svg.frame.own" : "svg.frame", {
    x: share(beforeMs, wholeMs), width: share(ms, wholeMs), y: row * FLAME_ROW_PX, height: FLAME_ROW_PX,
    "data-frame": frameKey(frame), role: "button", tabindex: frame.user ? 0 : -1,
  },
  h("title", label),
  h("rect.part-busy", { width: "100%", height: "100%" }),
  h("rect.part-unused", { width: share(idleMs, ms), height: "100%" }),
  ms > 8 * NARROWEST_PART * wholeMs && h("text", { x: 4, y: 14 }, shortName(frame)),
  h("rect.edge", { width: "100%", height: "100%" }));
}

// isBlind: the devices could not be asked, so all that is known is whether the loop waited for them.
export function flameView(frames, slices, focus, isBlind) {
  const root = callTree(frames, slices, focus);
  const bars = placeCalls(root, 0, 0, NARROWEST_PART * root.ms);
  const parts = isBlind ? { idle: "Not waiting for the devices", busy: "Waiting for them" } : { idle: "Devices idle", busy: "Devices busy" };
  const msOf = { unused: root.idleMs, busy: root.ms - root.idleMs };

  return h("div.flame",
    h("h3", "Where the loop was", h("small", focus ? `under ${focus}` : "click a call to see what is under it"),
      focus && h("button.text", { type: "button", "data-frame": "" }, "All calls")),
    bars.length === 0 ? h("p.quiet", "There are no samples of this.") : [
      legend({ unused: parts.idle, busy: parts.busy }, (part) => h("strong", duration(msOf[part]))),
      h("svg", { height: FLAME_ROW_PX * (1 + Math.max(...bars.map(({ row }) => row))), role: "group", "aria-label": "Flame graph" },
        bars.map((placed) => flameBar(placed, root.ms, parts))),
    ]);
}
