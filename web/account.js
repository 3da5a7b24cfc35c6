// A run's account: where all of its time went, and what to change.

import { h } from "./dom.js";
import { HEADINGS, badge, bar, card, headingLegend, nameTable, note, stackedBar, tile, time } from "./figures.js";
import { clock, count, duration, facts, hostNames, number, percent, signed } from "./format.js";
import { timelineCard } from "./timeline.js";
import { forBrowser, inWords } from "./words.js";

export const lossList = (findings) =>
  h("ol.rows", findings.map(({ code, message, source, lost_ms }) =>
    h("li", h("p.loss", lost_ms > 0 && h("strong", duration(lost_ms)), h("span", inWords(code)), source && h("code.source", source)),
      h("p.finding", message))));

export const programsCard = (programs, about) =>
  programs.length > 0 && card("programs", "The devices' time", about,
    nameTable(["Program", "", "Share", "Launches"], programs.map(({ name, source, launches, percent: part }) =>
      ({ name: name ?? "programs that were queued together", source, cells: [bar(part, 100), percent(part), launches && number(launches)] }))));

// The headings end to end. Only the `most` largest are named.
export function accountBar({ time: ms, wall_ms }, most = Infinity) {
  const figures = (key) => [h("strong", percent(100 * ms[key] / wall_ms)), most === Infinity && [" ", h("small", duration(ms[key]))]];

  return h("div.account", stackedBar(HEADINGS, (key) => ms[key], wall_ms),
    headingLegend((key) => ms[key], wall_ms, figures, most));
}

// linkTo is as in timeline.js. An incident that only a recording shows has no id, and so no address.
export function incidentRow(incident, linkTo, { withTarget = false } = {}) {
  const { id, kind, target, began_at, ended_at, lost_ms, hosts = [] } = incident;
  const href = id && linkTo?.("incident", id), name = facts(withTarget && target, inWords(kind));

  return h("li", { "data-key": id },
    h("div.line", h("strong", href ? h("a", { href }, name) : name), !ended_at && badge("ongoing"), time(began_at)),
    h("p.quiet", facts(incident.count > 1 && `${number(incident.count)} times`, lost_ms && `${duration(lost_ms)} lost`, hostNames(hosts))),
    h("p.finding", forBrowser(incident.verdict)));
}

export const incidentsOfRun = ({ incidents }, linkTo) =>
  incidents.length > 0 && card("incidents", "Incidents", "the newest first", h("ul.rows", incidents.map((each) => incidentRow(each, linkTo))));

function attemptsCard({ attempts, began_at: runBegan, wall_ms }) {
  const row = ({ began_at, ended_at, state, exit_code, steps, restored_step, redone_steps }, at) => {
    const ms = (ended_at ? Date.parse(ended_at) : Date.parse(runBegan) + wall_ms) - Date.parse(began_at);

    return {
      name: `${at + 1}. ${inWords(state)}`,
      about: facts(clock(began_at), exit_code > 0 && `exit status ${exit_code}`, restored_step !== null && `from step ${number(restored_step)}`,
        redone_steps > 0 && `${count(redone_steps, "step")} lost`),
      cells: [bar(ms, wall_ms), duration(ms), steps === null ? "" : number(steps)],
    };
  };

  return card("attempts", "Attempts", "the latest first", nameTable(["Attempt", "", "Length", "Steps"], attempts.map(row).reverse()));
}

function sharesTable(heading, changes, describe) {
  const largest = Math.max(...changes.map(({ change_points }) => Math.abs(change_points)));
  const row = (change) => ({
    ...describe(change),
    cells: [bar(Math.abs(change.change_points), largest, change.change_points > 0 === (change.name === "compute_ms") ? "good" : "bad"),
      signed(change.change_points, (points) => `${points.toFixed(1)} pts`), percent(change.base_percent), percent(change.percent)],
  });

  return changes.length > 0 && h("div.changes", nameTable([heading, "", "Change", "Base", "Now"], changes.map(row)));
}

// baseName may be text or an element.
export function runComparison({ verdict, warnings, headings, findings }, baseName, base, run) {
  const side = (label, { time: ms, wall_ms, step }) =>
    [h("p.quiet", facts(label, duration(wall_ms), step && `${duration(step.ms)} a step`)), stackedBar(HEADINGS, (key) => ms[key], wall_ms)];

  return card("comparison", ["Against ", baseName], null,
    h("p.verdict", verdict),
    warnings.map((warning) => note("warn", warning)),
    h("div.breakdown", side("Base", base), side("This run", run)),
    sharesTable("Heading, as a share of the run", headings, ({ name }) => ({ name: HEADINGS[name] })),
    sharesTable("Loss", findings, ({ code, source }) => ({ name: inWords(code), source })));
}

const runFigures = ({ wall_ms, ended_at, step, devices_busy_percent: busy }) =>
  h("dl.figures",
    tile("Length", duration(wall_ms), ended_at ? `until ${clock(ended_at)}` : "so far"),
    step && tile("Steps", number(step.count), inWords(step.source)),
    step && tile("Mean step", duration(step.ms), "pauses included"),
    busy !== null && tile("Devices busy", percent(busy), step ? "during the steps" : "of the whole run"));

// The timeline may be missing. `incidents` is the card that lists them.
export const accountView = (run, timeline, { stretch, linkTo, incidents }) => [
  h("section.card.answer", h("p.verdict", run.verdict), accountBar(run), runFigures(run)),
  run.warnings.map(({ message }) => note("info", { message })),
  run.findings.length > 0 && card("losses", "Losses", "the costliest first", lossList(run.findings)),
  timeline && timelineCard(run, timeline, stretch, linkTo),
  incidents,
  run.attempts.length > 1 && attemptsCard(run),
  programsCard(run.programs, "of the whole run"),
];
