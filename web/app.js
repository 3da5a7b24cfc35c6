// The page's state, the polling that keeps it current, and what its buttons do. The address holds
// what is shown, as #ID or #ID?base=ID, so that it can be shared.

import * as api from "./api.js";
import { detailView, missingView, welcomeView } from "./detail.js";
import { show } from "./dom.js";
import { form, offerTargets, readRequest, showRefusal } from "./form.js";
import { traceName } from "./format.js";
import { isLive, traceLink } from "./parts.js";
import { openInPerfetto } from "./perfetto.js";
import { historyView, rulesView, targetsView } from "./sidebar.js";

const PAGE_SIZE = 10;
const POLL_MS = 2000;
const LIVE_POLL_MS = 400;
const TOAST_MS = 5000;

const state = {
  targets: [],
  rules: [],
  traces: [],
  cursors: [], // of the pages of history that lead to this one
  nextCursor: null,
  selected: null,
  base: null,
  trace: null, // the selected one, as {value} or {error}
  results: new Map(), // likewise, by path; a trace's results never change
  needsToken: false,
};

const byId = (id) => document.getElementById(id);

// Turns the service's refusal into a value. Other failures may pass, and are tried again.
async function outcome(path) {
  try {
    return { value: await api.get(path) };
  } catch (error) {
    if (error.status < 500) return { error };
    throw error;
  }
}

function resultPaths({ id, state: traceState, output }, base) {
  if (traceState !== "succeeded" || !output.verified) return {};
  return {
    summary: api.tracePath(id, "summary"),
    ...(base && {
      baseSummary: api.tracePath(base, "summary"),
      comparison: `${api.tracePath(id, "compare")}?${new URLSearchParams({ base })}`,
    }),
  };
}

async function loadLists() {
  const query = new URLSearchParams({ limit: PAGE_SIZE });

  if (state.cursors.length > 0) query.set("cursor", state.cursors.at(-1));
  const [page, { targets }, { rules }] = await Promise.all([`traces?${query}`, "targets", "rules"].map(api.get));
  return { traces: page.traces, nextCursor: page.next_cursor, targets, rules };
}

async function loadSelection(traces) {
  const [id, query] = location.hash.slice(1).split("?");
  const selected = id || traces[0]?.id;
  const listed = traces.find((trace) => trace.id === selected);
  const trace = listed ? { value: listed } : selected && (await outcome(api.tracePath(selected)));
  const base = new URLSearchParams(query).get("base") ?? trace?.value?.baseline;
  const results = new Map();

  for (const path of Object.values(trace?.value ? resultPaths(trace.value, base) : {})) {
    results.set(path, state.results.get(path) ?? (await outcome(path)));
  }
  return { selected, base, trace, results };
}

function detail() {
  if (!state.trace) return welcomeView(state);
  if (state.trace.error) return missingView(state.trace.error);
  const paths = Object.entries(resultPaths(state.trace.value, state.base));
  const results = Object.fromEntries(paths.map(([name, path]) => [name, state.results.get(path)]));
  return detailView(state.trace.value, results, state);
}

function render() {
  // Pinned, so that a newer trace does not replace the one being read.
  if (state.selected && !location.hash) history.replaceState(null, "", traceLink(state.selected));
  offerTargets(state.targets);
  show(byId("targets"), targetsView(state.targets));
  show(byId("history"), historyView(state));
  show(byId("rules"), rulesView(state.rules));
  show(byId("detail"), detail());

  // Once a reader has used a menu it ignores its markup, so Back would leave it behind.
  const menu = byId("base");
  if (menu && menu.value !== (state.base ?? "")) menu.value = state.base ?? "";
}

let latestRefresh = 0;
let pollTimer;

async function refresh() {
  const turn = ++latestRefresh;
  let trouble = null;

  clearTimeout(pollTimer);
  try {
    const lists = await loadLists();
    const selection = await loadSelection(lists.traces);
    if (turn !== latestRefresh) return;
    Object.assign(state, lists, selection);
    render();
  } catch (error) {
    if (turn !== latestRefresh) return;
    trouble = error;
  }
  // Asking again without the token would bring up the browser's prompt without end.
  const lockedOut = trouble?.status === 401;
  const soon = !trouble && state.traces.some((trace) => isLive(trace) && trace.state !== "queued");

  show(byId("connection"), trouble && `${trouble.message} ${lockedOut ? "Reload to sign in." : "Trying again…"}`);
  if (!lockedOut && !document.hidden) pollTimer = setTimeout(refresh, soon ? LIVE_POLL_MS : POLL_MS);
}

let toastTimer;

function toast(message) {
  byId("toast").textContent = message;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (byId("toast").textContent = ""), TOAST_MS);
}

// Browsers give the clipboard only to https and localhost. Elsewhere the old way still works.
async function copy(code) {
  getSelection().selectAllChildren(code);
  if (navigator.clipboard) await navigator.clipboard.writeText(code.textContent);
  else if (!document.execCommand("copy")) throw new Error("It is selected: press Ctrl-C to copy it.");
  toast("Copied.");
}

async function remove(id) {
  if (!confirm(`Delete ${traceName(state.trace.value)}, and the local files that pathprof wrote for it?`)) return;
  await api.call(api.tracePath(id), { method: "DELETE" });
  history.replaceState(null, "", location.pathname);
  state.cursors = [];
  byId("detail").focus({ preventScroll: true });
}

const ACTIONS = {
  stop: (id) => api.post(api.tracePath(id, "stop")),
  cancel: (id) => api.post(api.tracePath(id, "cancel")),
  delete: remove,
  perfetto: (id) => openInPerfetto(id, traceName(state.trace.value)),
  copy: (_, button) => copy(button.previousElementSibling),
  older: () => state.cursors.at(-1) === state.nextCursor || state.cursors.push(state.nextCursor),
  newer: () => state.cursors.pop(),
  skip: () => byId("detail").focus(),
};

document.addEventListener("click", async ({ target }) => {
  const button = target.closest("[data-action]");

  if (!button) return;
  try {
    await ACTIONS[button.dataset.action](button.dataset.id, button);
  } catch (error) {
    toast(error.message);
  }
  refresh();
});

// An empty base turns off the comparison that a triggered trace opens with.
byId("detail").addEventListener("change", ({ target }) => {
  location.hash = `${traceLink(state.selected)}?${new URLSearchParams({ base: target.value })}`;
});

let submitting = false;

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (submitting) return;
  submitting = true;
  showRefusal("");
  try {
    const trace = await api.post("traces", readRequest());
    state.cursors = [];
    location.hash = traceLink(trace.id);
  } catch (error) {
    showRefusal(error.message);
  }
  submitting = false;
});

addEventListener("hashchange", refresh);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
state.needsToken = await api.needsToken();
refresh();
