// One job as the recorder sees it: how it is, where its time goes, and what has happened to it.

import { lossesCard, programsCard } from "./account.js";
import { ask } from "./answers.js";
import { now, targetPath } from "./api.js";
import { h } from "./dom.js";
import { axis, axisTop, bar, card, nameTable, note, share, tile } from "./figures.js";
import { count, date, duration, facts, number, percent, size } from "./format.js";
import { badge, button, pager, time } from "./parts.js";
import { traceLink } from "./place.js";

const INCIDENTS_A_PAGE = 10;
const MOST_HOSTS_NAMED = 8;
const ACTIVITIES = {
  device: "waiting for the devices", dispatch: "dispatching", compile: "compiling", gc: "collecting garbage",
  wait: "waiting",
};

const hostNames = (hosts, all = hosts.length) =>
  hosts.slice(0, MOST_HOSTS_NAMED).join(", ") + (all > MOST_HOSTS_NAMED ? ` and ${number(all - MOST_HOSTS_NAMED)} more` : "");

function tiles({ step, memory, state, devices_busy_percent: busy }) {
  const withoutUsual = state === "disconnected" ? "when last seen" : "warming up";
  const used = (label, bytes, limit) => bytes && tile(label, size(bytes), limit ? `of ${size(limit)}` : `on ${memory.host}`);

  return (step || memory) && h("dl.tiles",
    step?.ms && tile("Step", duration(step.ms), step.usual_ms ? `usually ${duration(step.usual_ms)}` : withoutUsual),
    step && busy !== null && tile("Devices busy", percent(busy), "of the last minute"),
    step && tile("Last step", duration(Math.round(step.seconds_since_last * 10) * 100), "ago"),
    step?.count && tile("Steps", number(step.count), `by ${step.source}`),
    memory && used("Device memory", memory.device_bytes, memory.device_limit_bytes),
    memory && used("Host memory", memory.host_bytes, memory.host_limit_bytes));
}

// Time runs from left to right and up to now, so a stall shows as the gap that it is.
function paceCard({ series }, incidents) {
  const ends = series.map((point) => Date.parse(point.at));
  const fromMs = ends[0] - series[0].ms * series[0].steps, spanMs = Math.max(now(), ends.at(-1)) - fromMs;
  const topMs = axisTop(Math.max(...series.map((point) => point.max_ms)));
  const across = (from, to) => ({
    x: share(Math.max(from - fromMs, 0), spanMs), width: share(Math.max(to - Math.max(from, fromMs), spanMs / 400), spanMs),
  });
  const column = (tone, ms, point, index) =>
    h(`rect.${tone}`, { ...across(ends[index - 1] ?? fromMs, ends[index]), y: share(topMs - ms, topMs), height: share(ms, topMs) },
      h("title", `${date(point.at)}: ${count(point.steps, "step")} of ${duration(point.ms)}, the longest ${duration(point.max_ms)}`));
  const endOf = (incident) => (incident.ended_at ? Date.parse(incident.ended_at) : fromMs + spanMs);
  const mark = (incident) =>
    h("rect.bad.mark", { ...across(Date.parse(incident.began_at), endOf(incident)), height: "100%" }, h("title", incident.verdict));

  return card("pace", "Step times", "the mean, with the longest behind it · incidents are shaded",
    h("div.chart", axis(topMs),
      h("svg", { role: "img", "aria-label": `Step times over the last ${duration(spanMs)}` },
        incidents.filter((incident) => endOf(incident) >= fromMs).map(mark),
        series.map((point, index) => column("main.longest", point.max_ms, point, index)),
        series.map((point, index) => column("main", point.ms, point, index)))),
    h("p.quiet.span", h("span", `${duration(spanMs)} ago`), h("span", "now")));
}

const timeCard = ({ time: rows, time_host, hosts }) =>
  card("time", "Where the last minute went", hosts.length > 1 && `on ${time_host}`,
    nameTable(["Function", "", "Share"], rows.map((row) =>
      ({ ...row, about: ACTIVITIES[row.activity], cells: [bar(row.percent, 100), percent(row.percent)] }))));

// The stacks of the loop are open, and those of other threads a click away.
function stacksView({ groups, silent_hosts, host_count, threads_left_out }) {
  const group = ({ hosts, host_count: here, thread, loop, frames }) =>
    h("details.stack", { open: loop },
      h("summary", h("strong", thread), ` on ${here === host_count && here > 1 ? `all ${here} hosts` : hostNames(hosts, here)}`),
      h("ul", frames.map((frame) => h(frame.user ? "li" : "li.library", h("span.name", frame.function), h("code.source", frame.source)))));

  return [
    silent_hosts.length > 0 && note("warn", { message: `No answer came from ${hostNames(silent_hosts)}.` }),
    groups.map(group),
    threads_left_out > 0 && h("p.quiet", `Left out: ${count(threads_left_out, "thread")}.`),
  ];
}

const memoryView = ({ lines, bytes }) =>
  lines.length > 0 && nameTable(["Made at", "", "Size", "Arrays"], lines.map((line) => ({
    name: line.source ? "" : "an unknown line", source: line.source,
    cells: [bar(line.bytes, bytes), size(line.bytes), number(line.arrays)],
  })));

// Each of these costs the job a moment, so it is taken only on request, and says when that was.
const snapshotCard = (key, title, snapshot, view) =>
  snapshot && card(key, title, `taken on ${date(snapshot.at)}`, h("p.finding", snapshot.value.verdict), view(snapshot.value));

function incidentView(incident) {
  const { id, kind, began_at, ended_at, lost_ms, hosts, stacks, trace } = incident;

  return h("li", { "data-key": id },
    h("div.line", h("code", kind), !ended_at && badge("ongoing"),
      h("span.quiet.about", facts(incident.count > 1 && `${number(incident.count)} times`, lost_ms && `${duration(lost_ms)} lost`, hostNames(hosts))),
      trace && h("a", { href: traceLink(trace) }, "its trace"), time(began_at)),
    h("p.finding", incident.verdict),
    stacks && h("details", h("summary", "The stacks at the time"), stacksView(stacks)));
}

const askIncidents = (target, cursor) =>
  ask(`incidents?${new URLSearchParams({ target, limit: INCIDENTS_A_PAGE, ...(cursor && { cursor }) })}`).value;

function incidentsCard(name, list) {
  const page = askIncidents(name, list.cursors.at(-1));

  return page && card("incidents", "Incidents", null,
    page.incidents.length > 0 ? h("ul.rows", page.incidents.map(incidentView)) : h("p.quiet", "None."),
    pager(list, page.next_cursor));
}

function healthView(target, snapshots) {
  const { name, state, kind, hosts, recorder, step } = target;
  const answers = recorder.on && !["disconnected", "starting"].includes(state);

  return [
    h("header.heading",
      h("div.title", h("div.line", h("h2", name), badge(target.health)),
        h("p.quiet", facts(kind, hosts.length > 0 && count(hosts.length, "host"), state))),
      answers && h("div.actions", button("Take stacks", "stacks", name), button("Memory by line", "memory", name))),
    h("section.card.answer", h("p.verdict", target.verdict)),
    state !== "disconnected" &&
      recorder.off.map(({ part, reason }) => !target.verdict.includes(reason) && note("info", { code: `${part} is off`, message: reason })),
    snapshotCard("stacks", "Stacks", snapshots.stacks, stacksView),
    snapshotCard("memory", "Live device arrays", snapshots.memory, memoryView),
    tiles(target),
    lossesCard(target.findings, "in the last minute"),
    step?.series.length > 0 && paceCard(step, askIncidents(name)?.incidents ?? []),
    target.time.length > 0 && timeCard(target),
    programsCard(target.programs, "in the last minute"),
  ];
}

// Incidents outlive their target. snapshots holds {at, value} for `stacks` and `memory`, once taken.
export function jobView(name, snapshots, incidents) {
  const named = /^[a-z\d][\w.-]*$/i.test(name);
  const { value: target, error } = named ? ask(targetPath(name)) : { error: {} };

  return h("article", { "data-key": `job ${name}` },
    target && healthView(target, snapshots),
    error && note("info", { message: `There is no target ${name} now.` }),
    named && incidentsCard(name, incidents));
}
