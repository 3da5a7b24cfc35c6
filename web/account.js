// A run's account: where all of its time went, and what to change.

import { h } from "./dom.js";
import { bar, card, nameTable, note, tile } from "./figures.js";
import { count, duration, number, percent } from "./format.js";

const HEADINGS = {
  compute_ms: "Compute", host_ms: "Host", startup_ms: "Start-up", compile_ms: "Compiling", checkpoint_ms: "Checkpoints",
  evaluation_ms: "Evaluation", stall_ms: "Stall", restart_ms: "Restarts", redone_ms: "Redone", unknown_ms: "Unknown",
};

export const lossesCard = (findings, about) =>
  findings.length > 0 && card("losses", "Losses", about,
    h("ul.losses", findings.map(({ code, message, source, lost_ms, percent: part }) =>
      h("li", h("div.loss", h("strong", duration(lost_ms)), bar(part, 100), h("code", code), source && h("code.source", source)),
        h("p.finding", message)))));

export const programsCard = (programs, about) =>
  programs.length > 0 && card("programs", "The devices' time", about,
    nameTable(["Program", "", "Share", "Launches"], programs.map(({ name, source, launches, percent: part }) =>
      ({ name: name ?? "programs that were queued together", source, cells: [bar(part, 100), percent(part), launches && number(launches)] }))));

const headingsCard = ({ time, wall_ms }) =>
  card("headings", "All of the time", null,
    nameTable(["Heading", "", "Time", "Share"], Object.entries(HEADINGS).filter(([key]) => time[key] > 0).map(([key, name]) =>
      ({ name, cells: [bar(time[key], wall_ms), duration(time[key]), percent(100 * time[key] / wall_ms)] }))));

export const accountView = (run) => [
  h("section.card.answer", h("p.verdict", run.verdict)),
  run.warnings.map((warning) => note("info", warning)),
  h("dl.tiles",
    tile("Run", duration(run.wall_ms), run.state),
    tile("Goodput", percent(run.goodput_percent), "compute, of the whole run"),
    run.step && tile("Step", duration(run.step.ms), `the mean of ${count(run.step.count, "step")}`),
    run.devices_busy_percent !== null && tile("Devices busy", percent(run.devices_busy_percent), run.step ? "during the steps" : "of the whole run")),
  lossesCard(run.findings, "the costliest first"),
  headingsCard(run),
  programsCard(run.programs, "of the whole run"),
];
