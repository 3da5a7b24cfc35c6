// Draws the whole page from three things: the address (place.js), what the service says (answers.js), and
// the little that is below. Buttons change one of those and never the page, so nothing shown can outlive
// its cause.

import { ask, keepDrawn, outage, redraw, refresh } from "./answers.js";
import { access, call, post, targetPath, tracePath } from "./api.js";
import { detailView, missingView, welcomeView } from "./detail.js";
import { h, show } from "./dom.js";
import { drawForm, forgetRefusal, form, isBlocked, readRequest, refuse } from "./form.js";
import { date } from "./format.js";
import { askPage, historyView, importView, isFiltered } from "./history.js";
import { jobView } from "./job.js";
import { openInPerfetto } from "./perfetto.js";
import { FILTERS, link, place, traceLink } from "./place.js";
import { liveFirst, rulesView, targetsView } from "./targets.js";
import { askTrace, delivered, isLive, traceName } from "./traces.js";

const TOAST_MS = 3000;
const TOAST_MS_A_LETTER = 50;
const SECOND_TAP_MS = 700;
const SECOND_TAP_PX = 30;

const lists = { history: { name: "history", filters: {}, cursors: [] }, bases: null, incidents: { name: "incidents", cursors: [] } };
let snapshots = {}; // the stacks and memory that the reader has taken of the open job
let newest = null; // shown when the address names none; it stays while newer ones come
let shown = null; // the trace in full
let watched = null; // its id, if it was live while shown
let uploading = false;

const byId = (id) => document.getElementById(id);

function followAddress() {
  const filters = Object.fromEntries(FILTERS.map((name) => [name, place()[name]]));

  if (FILTERS.some((name) => filters[name] !== lists.history.filters[name])) Object.assign(lists.history, { filters, cursors: [] });
}

function detail(page, targets) {
  if (place().job) {
    shown = null;
    return jobView(place().job, snapshots, lists.incidents);
  }
  newest ??= page?.traces[0]?.id;
  const id = place().id || newest;

  if (!id) return page && !isFiltered(lists.history) && welcomeView(targets);
  const listed = page?.traces.find((trace) => trace.id === id);
  const { value = shown?.id === id ? shown : null, error } = listed ? { value: listed } : askTrace(id);

  shown = error ? null : value;
  if (!shown) return error && missingView(id, error);
  watched = isLive(shown) || watched === id ? id : null;
  return detailView(shown, { targets, watched, bases: lists.bases });
}

function outageView({ error, since }) {
  if (error.status === 401) return ["The token is no longer accepted. ", h("a", { href: `sign-in.html${location.hash}` }, "Sign in")];
  return `${error.message} ${since ? `This is how things stood on ${date(since)}. ` : ""}Trying again…`;
}

function draw() {
  followAddress();
  const known = ask("targets").value?.targets, targets = liveFirst(known ?? []);
  const rules = ask("rules").value?.rules;
  const page = askPage(lists.history).value;

  show(byId("detail"), detail(page, targets));
  show(byId("targets"), known && targetsView(targets, Boolean(byId("detail").querySelector(".welcome"))));
  show(byId("target-names"), [...new Set([...targets.map(({ name }) => name), ...page?.traces.map(({ target }) => target) ?? []])]
    .map((value) => h("option", { value })));
  if (known) drawForm(targets);
  show(byId("history"), historyView(lists.history, shown?.id, targets));
  show(byId("import"), importView(uploading));
  show(byId("rules"), rules && rulesView(rules, targets));
  show(byId("token"), access() !== "open" &&
    h("a", { href: `sign-in.html${location.hash}` }, access() === "trigger" ? "Trigger token: change" : "Change token"));
  show(byId("connection"), outage() && outageView(outage()));
  document.body.classList.toggle("stale", Boolean(outage()));
  document.body.classList.toggle("opened", Boolean(place().id || place().job));
  document.title = shown && place().id ? `${traceName(shown)} · pathprof` : "pathprof";
}

let toastTimer;

function toast(message) {
  byId("toast").textContent = message;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (byId("toast").textContent = ""), TOAST_MS + TOAST_MS_A_LETTER * message.length);
}

// Browsers give the clipboard only to https and localhost. Elsewhere the old way still works.
async function copy(code) {
  getSelection().selectAllChildren(code);
  if (navigator.clipboard) await navigator.clipboard.writeText(code.textContent);
  else if (!document.execCommand("copy")) throw new Error("It is selected: press Ctrl-C to copy it.");
  toast("Copied.");
}

async function take() {
  forgetRefusal();
  try {
    const trace = await post("traces", readRequest());
    lists.history.cursors = [];
    location.hash = traceLink(trace.id);
  } catch (error) {
    await refresh();
    refuse(error);
    redraw();
  }
}

async function upload(file) {
  uploading = true;
  redraw();
  try {
    const response = await call(`imports/${encodeURIComponent(file.name)}`, { method: "PUT", body: file });
    location.hash = traceLink((await response.json()).id);
  } catch (error) {
    toast(error.message);
  }
  uploading = false;
  byId("upload").value = "";
  refresh();
}

async function remove(id) {
  if (!confirm(`Delete ${traceName(shown)}, and the local files that pathprof wrote for it?`)) return;
  await call(tracePath(id), { method: "DELETE" });
  await refresh();
  newest = null;
  lists.history.cursors = [];
  history.replaceState(null, "", link({ id: "", base: null }));
  byId("detail").focus({ preventScroll: true });
}

async function takeSnapshot(name, kind) {
  const value = await (await call(targetPath(name, kind))).json();

  if (place().job === name) snapshots[kind] = { at: Date.now(), value };
}

// These have the service or the job do something.
const CHANGES = {
  take,
  stop: (id) => post(tracePath(id, "stop")),
  cancel: (id) => confirm(`Discard ${traceName(shown)}? What it has recorded will be lost.`) && post(tracePath(id, "cancel")),
  finish: (id) =>
    confirm(`Finish with the ${delivered(shown)} of ${shown.hosts.length} hosts that have delivered? The others' data will be lost.`) &&
    post(tracePath(id, "finish")),
  reread: (id) => post(tracePath(id, "summary")),
  delete: remove,
  forget: (name) => call(targetPath(name), { method: "DELETE" }),
  stacks: (name) => takeSnapshot(name, "stacks"),
  memory: (name) => takeSnapshot(name, "memory"),
};

const ACTIONS = {
  perfetto: (id) => openInPerfetto(id, traceName(shown)),
  copy: (_, pressed) => copy(pressed.previousElementSibling),
  older: (name) => lists[name].cursors.push(lists[name].next),
  newer: (name) => lists[name].cursors.pop(),
  "choose-file": () => byId("upload").click(),
  skip: () => byId("detail").focus(),
  "choose-base": () => (lists.bases = lists.bases ? null : { name: "bases", filters: { target: "", label: "", state: "succeeded" }, cursors: [] }),
};

// The latest change, as {button, x, y, until}. Until it has been drawn for a moment, a tap on the same
// button or the same spot is the other half of a double tap, whatever has come to lie there.
let latest = null;

const isSecondTap = (event, button) =>
  latest && performance.now() < latest.until &&
  (button === latest.button || (event.detail > 0 && Math.hypot(event.clientX - latest.x, event.clientY - latest.y) < SECOND_TAP_PX));

async function change(event, button) {
  const tap = (latest = { button, x: event.clientX, y: event.clientY, until: Infinity });

  button.ariaBusy = "true";
  try {
    await CHANGES[button.dataset.action](button.dataset.id);
  } finally {
    // The reader can mend a refused request and send it again at once.
    tap.until = performance.now() + (button.type === "submit" && byId("refusal").textContent ? 0 : SECOND_TAP_MS);
    button.ariaBusy = null;
    refresh();
  }
}

// Enter in a field of the form is a click on its button too.
document.addEventListener("click", async (event) => {
  const button = event.target.closest("[data-action]"), action = button?.dataset.action;
  const ignored = isSecondTap(event, button) || (action === "take" && isBlocked());

  if (button || ignored) event.preventDefault();
  // The trace that is open already gives no hashchange.
  else if (event.target.closest("a")?.href === location.href) scrollTo(0, 0);
  if (!button || ignored) return;
  try {
    await (CHANGES[action] ? change(event, button) : ACTIONS[action](button.dataset.id, button));
  } catch (error) {
    toast(error.message);
  }
  redraw();
});

document.addEventListener("change", ({ target: { dataset, value } }) => {
  if (dataset.list === "history") location.hash = link({ [dataset.filter]: value.trim() });
  if (dataset.list === "bases") Object.assign(lists.bases, { cursors: [], filters: { ...lists.bases.filters, [dataset.filter]: value.trim() } });
  redraw();
});

byId("upload").addEventListener("change", ({ target }) => target.files[0] && upload(target.files[0]));

form.addEventListener("input", () => {
  forgetRefusal();
  latest = latest?.until === Infinity ? latest : null;
  redraw();
});

let opened = place();

addEventListener("hashchange", () => {
  const moved = ["id", "base", "job"].some((part) => place()[part] !== opened[part]);

  opened = place();
  if (moved) {
    lists.bases = null;
    lists.incidents.cursors = [];
    snapshots = {};
  }
  redraw();
  if (moved) scrollTo(0, 0);
});

keepDrawn(draw);
