// The form that takes a trace. It sends only what was changed, so that the service's defaults hold.

import { outage } from "./answers.js";
import { parseJson } from "./api.js";
import { h, show } from "./dom.js";
import { isUp, stillHolds } from "./jobs.js";
import { linkTo } from "./place.js";
import { mayChange } from "./traces.js";

export const form = document.getElementById("take");

const lengths = { duration_ms: 2000, steps: 5, open: "" }; // each unit keeps its own number
let unitShown = "duration_ms";
let chosenTarget = null; // by the reader, or by what was opened or traced last; until then the first live one is offered
let refusal = null; // of the request as it stands, as {message, code, target}

// Not form.elements[name]: one field is named "length", which there is the number of fields.
const field = (name) => form.querySelector(`[name=${name === "duration_ms" ? "length" : name}]`);

const wordsFor = (input) => `“${input.getAttribute("aria-label") ?? input.closest("label").textContent.trim().split(/\n| \(/)[0].trim()}”`;

const mistake = (input, problem) => Object.assign(new Error(`${wordsFor(input)} ${problem}`), { input });

function parseLabels(text, input) {
  const labels = new Map();

  for (const pair of text.split(",").map((part) => part.trim()).filter(Boolean)) {
    const [, key, value] = /^([^=]*[^=\s])\s*=\s*(.*)$/.exec(pair) ?? [];

    if (!key) throw mistake(input, `needs "${pair}" written as key=value.`);
    if (/[\s;][^\s=]+\s*=/.test(value)) throw mistake(input, `needs a comma between the labels in "${pair}".`);
    if (labels.has(key)) throw mistake(input, `has "${key}" twice. Keep one.`);
    labels.set(key, value);
  }
  return Object.fromEntries(labels);
}

function parseAdvanced(text, input) {
  try {
    return parseJson(text);
  } catch (error) {
    throw mistake(input, `is not JSON: ${error.message}`);
  }
}

const PARSERS = { labels: parseLabels, advanced_configuration: parseAdvanced, queue: () => true };

// Throws an Error for people to read.
export function readRequest() {
  const invalid = form.querySelector("input:invalid");

  if (invalid) throw mistake(invalid, `needs a whole number, ${invalid.min} or more.`);
  const { length, unit, ...fields } = Object.fromEntries(new FormData(form));
  const request = unit === "open" ? { duration_ms: 0 } : { [field("unit").value]: Number(length) };

  for (const [name, text] of Object.entries(fields)) {
    const parse = PARSERS[name] ?? (field(name).hasAttribute("data-number") ? Number : String);
    if (text.trim()) request[name] = parse(text.trim(), field(name));
  }
  return request;
}

// The service names fields as the API does: first in its message, or by a name with an underscore.
function inTheFormsWords(error) {
  let input;
  const message = error.message.replace(/^(?:labels|steps)\b|(?<![\w/"-])[a-z]+(?:_[a-z]+)+(?![\w/"-])/g, (name) => {
    const named = field(name === "steps" ? "length" : name);

    input ??= named;
    return named ? wordsFor(named) : name;
  });

  return { message, input: input ?? (error.code === "log_dir_not_allowed" && field("log_dir")) };
}

// Opens and focuses the field at fault.
export function refuse(error) {
  const { message, input } = error.input ? error : inTheFormsWords(error);
  const isRefused = error.code || error.input || error.status < 500; // A proxy's refusal has no code.
  const doubt = isRefused ? "" : " The trace may not have been started: see whether it comes into the list below.";

  refusal = { message: message + doubt, code: error.code, target: field("target").value, isNew: true };
  if (!input) return;
  input.closest("details")?.setAttribute("open", "");
  input.focus();
}

export const chooseTarget = (name) => (chosenTarget = name);

export const forgetRefusal = () => (refusal = null);

// Why the service would refuse the request now, or null.
function obstacle(target) {
  const unit = field("unit").value, waits = field("queue").checked || field("delay_ms").value > 0;
  const orWait = "To wait for it, tick “Wait in line” under Options.";

  if (!target) return "There is no job to trace yet.";
  if (unit === "steps" && target.kind !== "agent") return "Only the agent counts steps. Choose ms for this target.";
  if (unit === "open" && target.kind === "http") return "An http:// target cannot be stopped. Choose ms for it.";
  if (waits || target.state === "ready") return null;
  if (target.state === "disconnected") return `The job ${target.name} is not connected. ${orWait}`;
  if (!target.active_trace) return `The job ${target.name} is still ending a trace. ${orWait}`;
  return [`The job ${target.name} is busy with `, h("a", { href: linkTo("trace", target.active_trace) }, "a trace"), `. ${orWait}`];
}

export const isBlocked = () => form.querySelector(".primary").ariaDisabled === "true";

function offerFields(target) {
  const offer = (input, works) => (input.disabled = !works);

  offer(field("length"), field("unit").value !== "open");
  offer(field("unit").querySelector("[value=steps]"), !target || target.kind === "agent");
  offer(field("unit").querySelector("[value=open]"), target?.kind !== "http");
  for (const label of form.querySelectorAll("[data-kinds]")) {
    label.hidden = Boolean(target) && !label.dataset.kinds.includes(target.kind);
    offer(label.control, !label.hidden);
  }
  offer(field("log_dir"), mayChange());
  field("log_dir").placeholder = mayChange() ? "the service's" : "the service's; another needs the full token";
}

// The targets come with the live ones first.
export function drawForm(listed) {
  // The form stays with its job while that is away, so that the button never traces another by surprise.
  const isAway = chosenTarget && !listed.some(({ name }) => name === chosenTarget);
  const targets = isAway ? [...listed, { name: chosenTarget, kind: "agent", state: "disconnected" }] : listed;
  const target = targets.find(({ name }) => name === chosenTarget) ?? targets[0];
  const blocked = obstacle(target);
  const box = document.getElementById("refusal");

  show(field("target"), targets.map((each) =>
    h("option", { "data-key": each.name, value: each.name }, each.name, !isUp(each) && " (not reachable)")));
  if (field("target").value !== (target?.name ?? "")) field("target").value = target?.name ?? "";
  document.getElementById("target-choice").hidden = targets.length === 0;
  offerFields(target);

  // A refusal that is about the target's state is told by the obstacle instead, for as long as it lasts.
  if (refusal && (refusal.target !== target?.name || refusal.code === "target_busy" || !stillHolds(refusal.code, target))) refusal = null;
  form.querySelector(".primary").ariaDisabled = String(Boolean(blocked || outage()));
  show(document.getElementById("obstacle"), !outage() && blocked);
  show(box, refusal?.message);
  if (refusal?.isNew) box.scrollIntoView({ block: "nearest" });
  if (refusal) refusal.isNew = false;
}

field("target").addEventListener("input", ({ target }) => (chosenTarget = target.value));
field("target").addEventListener("change", ({ target }) => (chosenTarget = target.value));

field("unit").addEventListener("change", ({ target: { value: unit } }) => {
  lengths[unitShown] = field("length").value;
  field("length").value = lengths[(unitShown = unit)];
});
