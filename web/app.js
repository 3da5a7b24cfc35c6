// Draws the whole page from three things: the address (place.js), what the service says (answers.js), and
// the little that is below. Buttons change one of those and never the page, so nothing shown can outlive
// its cause.

import { ask, askById, keepDrawn, outage, redraw, refresh } from "./answers.js";
import { access, call, pathOf, post, tracePath } from "./api.js";
import { detailView } from "./detail.js";
import { h, show } from "./dom.js";
import { chooseTarget, drawForm, forgetRefusal, form, isBlocked, readRequest, refuse } from "./form.js";
import { date, facts } from "./format.js";
import { frontView } from "./front.js";
import { historyView, importView } from "./history.js";
import { incidentView } from "./incident.js";
import { askJobs, liveFirst, troubleOf } from "./jobs.js";
import { missingView } from "./parts.js";
import { openInPerfetto } from "./perfetto.js";
import { SUBJECTS, amend, linkTo, place } from "./place.js";
import { rulesView } from "./rules.js";
import { jobView, runView } from "./run.js";
import { watchStretch } from "./stretch.js";
import { delivered, isLive, traceName } from "./traces.js";

const TOAST_MS = 3000;
const TOAST_MS_A_LETTER = 50;
const SECOND_TAP_MS = 700;
const SECOND_TAP_PX = 30;
const TYPING_MS = 200;

let asked = {}; // what the reader has asked of the open job; see now.js
let shown = null; // the trace in full
let watched = null; // its id, if it was live while shown
let isAimed = false; // the form has turned to the job of what is open
const upload = { isBusy: false, error: null };

const byId = (id) => document.getElementById(id);

function traceView(id, targets) {
  const { value, error } = askById("traces", id);

  shown = value;
  if (!shown) return { view: error && missingView("trace", id, error) };
  watched = isLive(shown) || watched === id ? id : null;
  return { view: detailView(shown, { targets, watched }), name: shown.target, title: traceName(shown) };
}

// {view, name, title} of what the address names. The name is that of its job.
function subject(jobs, targets) {
  const { id, run, job, incident } = place();

  if (id) return traceView(id, targets);
  if (incident) return { view: incidentView(incident) };
  if (run) return runView(run, jobs, asked);
  return job ? jobView(job, jobs, asked) : { view: frontView(jobs) };
}

function outageView({ error, since }) {
  if (error.status === 401) return ["The token is no longer accepted. ", h("a", { href: `sign-in.html${location.hash}` }, "Sign in")];
  return `${error.message} ${since ? `This is how things stood on ${date(since)}. ` : ""}Trying again…`;
}

function draw() {
  const known = ask("targets").value?.targets, targets = liveFirst(known ?? []), jobs = askJobs(targets);
  const rules = ask("rules").value?.rules;
  const { view, name, title = name } = subject(jobs, targets);

  if (!isAimed && targets.some((target) => target.name === name)) {
    chooseTarget(name);
    isAimed = true;
  }
  show(byId("detail"), known && view);
  if (known) drawForm(targets);
  show(byId("history"), historyView(targets));
  show(byId("import"), importView(upload));
  show(byId("rules"), rules && rulesView(rules, targets));
  show(byId("token"), access() !== "open" &&
    h("a", { href: `sign-in.html${location.hash}` }, access() === "trigger" ? "Trigger token: change" : "Change token"));
  show(byId("connection"), outage() && outageView(outage()));
  document.body.classList.toggle("stale", Boolean(outage()));
  document.body.classList.toggle("opened", SUBJECTS.some((part) => place()[part]));
  document.title = facts(outage() ? "No answer" : troubleOf(jobs), title, "pathprof");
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
    const request = readRequest();

    chooseTarget(request.target);
    location.hash = linkTo("trace", (await post("traces", request)).id, { traces: "" });
  } catch (error) {
    if (error.code) await refresh();
    refuse(error);
    redraw();
  }
}

async function importFile(file) {
  Object.assign(upload, { isBusy: true, error: null });
  redraw();
  try {
    const record = await (await call(pathOf("imports", file.name), { method: "PUT", body: file })).json();
    location.hash = linkTo(record.attempts ? "run" : "trace", record.id);
  } catch (error) {
    upload.error = error.message;
  }
  upload.isBusy = false;
  byId("upload").value = "";
  refresh();
}

// What is open goes, and the front page takes its place.
async function remove(path, question) {
  if (question && !confirm(question)) return;
  await call(path, { method: "DELETE" });
  location.replace(linkTo());
}

async function askJob(kind, path, options) {
  const answer = (asked[kind] = { at: Date.now() });

  redraw();
  try {
    answer.value = await (await call(path, options)).json();
  } catch (error) {
    answer.error = error.message;
  }
}

function askMemory(name) {
  const host = document.querySelector("[data-part=host]")?.value;

  return askJob("memory", pathOf("targets", name, "memory") + (host ? `?${new URLSearchParams({ host })}` : ""));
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
  delete: (id) => remove(tracePath(id), `Delete ${traceName(shown)}, and the local files that pathprof wrote for it?`),
  "delete-run": (id) => remove(pathOf("runs", id), "Delete this run, with its recording?"),
  forget: async (name) => {
    await remove(pathOf("targets", name));
    chooseTarget(null);
  },
  why: (name) => askJob("why", `${pathOf("targets", name, "diagnosis")}?wait`, { method: "POST" }),
  stacks: (name) => askJob("stacks", pathOf("targets", name, "stacks")),
  memory: askMemory,
};

const ACTIONS = {
  perfetto: (id) => openInPerfetto(id, traceName(shown)),
  copy: (_, pressed) => copy(pressed.previousElementSibling),
  "choose-file": () => byId("upload").click(),
  skip: () => form.querySelector(".primary").focus(),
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
  // What is open already gives no hashchange.
  else if (event.target.closest("a")?.href === location.href) scrollTo(0, 0);
  if (!button || ignored) return;
  try {
    await (CHANGES[action] ? change(event, button) : ACTIONS[action](button.dataset.id, button));
  } catch (error) {
    toast(error.message);
  }
  redraw();
});

let typingTimer;

function followField({ dataset: { part, list }, value }) {
  clearTimeout(typingTimer);
  if (place()[part] !== value) amend({ [part]: value, ...(list && { [list]: "" }) });
  redraw();
}

document.addEventListener("input", ({ target }) => {
  if (!target.matches("input[data-part]")) return;
  clearTimeout(typingTimer);
  typingTimer = setTimeout(() => followField(target), TYPING_MS);
});

document.addEventListener("change", ({ target }) => {
  if (target.dataset.part) followField(target);
  if (target.dataset.part === "host" && asked.memory) askMemory(document.querySelector("[data-action=memory]").dataset.id).then(redraw);
  redraw();
});

watchStretch((changes) => {
  if (Object.entries(changes).every(([part, value]) => place()[part] === String(value))) return;
  amend(changes);
  redraw();
});

byId("upload").addEventListener("change", ({ target }) => target.files[0] && importFile(target.files[0]));

form.addEventListener("input", () => {
  forgetRefusal();
  latest = latest?.until === Infinity ? latest : null;
  redraw();
});

let opened = place();

addEventListener("hashchange", () => {
  const moved = [...SUBJECTS, "base"].some((part) => place()[part] !== opened[part]);

  opened = place();
  if (moved) {
    asked = {};
    isAimed = false;
    upload.error = null;
  }
  redraw();
  if (moved) scrollTo(0, 0);
});

keepDrawn(draw);
