// How a job is at this moment, and what the reader has asked of it.

import { lossList } from "./account.js";
import { ask } from "./answers.js";
import { now } from "./api.js";
import { h } from "./dom.js";
import { bar, card, nameTable, note, tile } from "./figures.js";
import { clock, duration, facts, number, percent, size } from "./format.js";
import { button } from "./parts.js";
import { linkTo, place } from "./place.js";
import { stacksView } from "./stacks.js";
import { clockAxis, incidentLane, stepLane } from "./timeline.js";
import { forBrowser, inWords } from "./words.js";

const ACTIVITIES = {
  device: "waiting for the devices", dispatch: "dispatching", compile: "compiling", gc: "collecting garbage",
  wait: "waiting",
};

function tiles({ step, memory, devices_busy_percent: busy }) {
  const used = (label, bytes, limit) => bytes > 0 && tile(label, size(bytes), limit ? `of ${size(limit)}` : `on ${memory.host}`);
  const sinceMs = Math.round(step?.seconds_since_last) * 1000;

  return (step || memory) && h("dl.figures",
    step?.ms > 0 && tile("Step", duration(step.ms), step.usual_ms ? `usually ${duration(step.usual_ms)}` : "warming up"),
    step && busy !== null && tile("Devices busy", percent(busy), "of the last minute"),
    step && tile("Last step", sinceMs > 0 ? `${duration(sinceMs)} ago` : "just now", step.count > 0 && `number ${number(step.count)}`),
    memory && used("Device memory", memory.device_bytes, memory.device_limit_bytes),
    memory && used("Host memory", memory.host_bytes, memory.host_limit_bytes));
}

// Time runs up to now, so a stall shows as the gap that it is.
function paceView({ name, step: { series } }) {
  const columns = series.map(({ at, ms, steps }, index) =>
    ({ from: index ? Date.parse(series[index - 1].at) : Date.parse(at) - ms * steps, to: Date.parse(at), ms })).filter(({ ms }) => ms > 0);
  const span = { from: columns[0]?.from, to: Math.max(now(), columns.at(-1)?.to) };
  const incidents = ask(`incidents?target=${name}&limit=10`).value?.incidents ?? [];

  return columns.length > 0 && h("div.pace", stepLane(span, columns), incidentLane(span, incidents, linkTo), clockAxis(span));
}

const lastMinute = ({ findings, time: rows, time_host, hosts }) =>
  rows.length > 0 && h("details.time",
    h("summary", `Where the last minute went${hosts.length > 1 ? `, on ${time_host}` : ""}`),
    lossList(findings),
    nameTable(["Function", "", "Share"], rows.map((row) =>
      ({ ...row, about: ACTIVITIES[row.activity], cells: [bar(row.percent, 100), percent(row.percent)] }))));

const memoryView = ({ lines, bytes }) =>
  lines.length > 0 && nameTable(["Made at", "", "Size", "Arrays"], lines.map((line) => ({
    name: line.source ? "" : "an unknown line", source: line.source,
    cells: [bar(line.bytes, bytes), size(line.bytes), number(line.arrays)],
  })));

const diagnosisView = ({ findings, warnings, trace }) => [
  warnings.map(({ message }) => note("info", { message: forBrowser(message) })),
  lossList(findings),
  trace && h("p.evidence", h("a", { href: linkTo("trace", trace) }, "The trace that was taken for this")),
];

// Each of these costs the job a moment, so it is asked only on request, and says when that was.
const answerCard = (key, title, asked, view) =>
  asked && card(key, title, facts(asked.value?.host && `on ${asked.value.host}`, `asked at ${clock(asked.at)}`),
    asked.value ? [h("p.finding.gist", forBrowser(asked.value.verdict)), view(asked.value)]
    : asked.error ? h("p.trouble", asked.error)
    : h("progress", { "aria-label": "Asking the job" }));

const hostChoice = (hosts) =>
  h("select", { "data-part": "host", "data-value": hosts.includes(place().host) ? place().host : "", "aria-label": "The host whose memory to show" },
    h("option", { value: "" }, "of the fullest host"), hosts.map((host) => h("option", { value: host }, `of ${host}`)));

// What can be asked of a job that is there.
export function questions({ name, state, recorder, hosts }) {
  const answers = recorder.on && state !== "starting";

  return [
    button("Why?", "why", name),
    answers && [button("Take stacks", "stacks", name), button("Memory by line", "memory", name), hosts.length > 1 && hostChoice(hosts)],
  ];
}

// `asked` holds {at, value, error} for each of `why`, `stacks` and `memory` that the reader has pressed.
export const answerCards = (asked) => [
  answerCard("why", "Why?", asked.why, diagnosisView),
  answerCard("stacks", "Stacks", asked.stacks, stacksView),
  answerCard("memory", "Live device arrays", asked.memory, memoryView),
];

export const nowView = (target) => [
  card("now", "Now", null, h("p.verdict", forBrowser(target.verdict)), tiles(target), target.step && paceView(target), lastMinute(target)),
  target.recorder.off.map(({ part, reason }) =>
    !target.verdict.includes(reason) && note("info", { message: `The recorder's part “${inWords(part)}” is off. ${reason}` })),
];
