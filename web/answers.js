// What the service has said. A view asks for a path each time it is drawn. Whatever is asked for is kept
// fresh, and whatever no longer is gets dropped. A refusal is an answer like any other, so it lasts only
// as long as the service keeps giving it.

import { get, pathOf } from "./api.js";
import { isName } from "./place.js";

const POLL_MS = 2000;
const LIVE_POLL_MS = 400;
const HIDDEN_POLL_MS = 15000; // the tab's title is still read

const entries = new Map();
let asked = new Set();
let draw, timer, live, heardAt;

// {value}, {error}, or {} until the first answer. A value that rarely changes can be kept for keepMs, or
// until its version changes.
export function ask(path, { keepMs = 0, version, load = get } = {}) {
  if (!entries.has(path)) entries.set(path, { answer: {}, at: -Infinity, load });
  const entry = entries.get(path);

  // Of several views that ask for the same, the least patient counts.
  Object.assign(entry, asked.has(path) ? { keepMs: Math.min(keepMs, entry.keepMs) } : { keepMs, version });
  asked.add(path);
  return entry.answer;
}

export const askById = (route, id, options) => (isName(id) ? ask(pathOf(route, id), options) : { error: { status: 404 } });

// For a view that shows something under way.
export const pollFaster = () => (live = true);

// Why the answers are out of date, as {error, since}, or null.
export function outage() {
  const error = [...entries.values()].find((entry) => entry.trouble)?.trouble;
  return error ? { error, since: heardAt } : null;
}

async function renew(path, entry) {
  const turn = (entry.turn = {});

  entry.versionAsked = entry.version;
  const answer = await entry.load(path).then((value) => ({ value }), (error) => ({ error }));

  if (entry.turn !== turn) return;
  const trouble = answer.error && (!answer.error.code || answer.error.status === 401) ? answer.error : null;

  Object.assign(entry, { turn: null, at: performance.now(), trouble }, !trouble && { answer });
  if (!trouble) heardAt = Date.now();
  redraw();
}

function renewWhatIsDue() {
  const pollMs = document.hidden ? HIDDEN_POLL_MS : live && !outage() ? LIVE_POLL_MS : POLL_MS;
  const dueAt = ({ at, answer, trouble, keepMs, version, versionAsked }) =>
    (version === versionAsked ? at + Math.max(pollMs, answer.value && !trouble ? keepMs : 0) : 0);

  clearTimeout(timer);
  // Asking again without the token would bring up the browser's prompt without end.
  if (outage()?.error.status === 401) return;
  for (const [path, entry] of entries) {
    if (!entry.turn && dueAt(entry) <= performance.now()) renew(path, entry);
  }
  timer = setTimeout(redraw, pollMs);
}

export function redraw() {
  asked = new Set();
  live = false;
  draw();
  for (const path of entries.keys()) {
    if (!asked.has(path)) entries.delete(path);
  }
  renewWhatIsDue();
}

// After a change, answers that are on their way may be from before it.
export async function refresh() {
  await Promise.all([...entries].map(([path, entry]) => renew(path, entry)));
}

export function keepDrawn(view) {
  draw = view;
  document.addEventListener("visibilitychange", redraw);
  redraw();
}
