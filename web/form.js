// The form that takes a trace. It sends only what was changed, so that the service's defaults hold.

import { parseJson } from "./api.js";
import { h, show } from "./dom.js";

const DEFAULT_LENGTHS = { duration_ms: 2000, steps: 5, open: "" };

export const form = document.getElementById("take");

// form.elements.length would be their count.
const field = (name) => form.querySelector(`[name=${name}]`);

function parseLabels(text) {
  const pairs = text.split(",").filter((pair) => pair.trim()).map((pair) => {
    const [, key, value] = /^([^=]+)=(.*)$/.exec(pair.trim()) ?? [];
    if (!key) throw new Error(`Write the label "${pair.trim()}" as key=value.`);
    return [key.trim(), value.trim()];
  });
  return Object.fromEntries(pairs);
}

function parseAdvanced(text) {
  try {
    return parseJson(text);
  } catch (error) {
    throw new Error(`The advanced configuration is not JSON: ${error.message}`);
  }
}

const PARSERS = { labels: parseLabels, advanced_configuration: parseAdvanced, queue: () => true };

// Throws an Error for people to read.
export function readRequest() {
  const { length, unit, ...fields } = Object.fromEntries(new FormData(form));
  const request = unit === "open" ? { duration_ms: 0 } : { [unit]: Number(length) };

  for (const [name, text] of Object.entries(fields)) {
    const parse = PARSERS[name] ?? (field(name).hasAttribute("data-number") ? Number : String);
    if (text.trim()) request[name] = parse(text.trim());
  }
  return request;
}

export function showRefusal(message) {
  const refusal = document.getElementById("refusal");

  refusal.textContent = message;
  refusal.hidden = !message;
}

export function offerTargets(targets) {
  show(field("target"), targets.map(({ name }) => h("option", { "data-key": name }, name)));
  document.getElementById("target-choice").hidden = targets.length < 2;
}

field("unit").addEventListener("change", ({ target }) => {
  field("length").value = DEFAULT_LENGTHS[target.value];
  field("length").disabled = target.value === "open";
});
