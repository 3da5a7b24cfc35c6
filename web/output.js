// What a trace left, and how it was asked for.

import { ask } from "./answers.js";
import { call, tracePath } from "./api.js";
import { h } from "./dom.js";
import { card } from "./figures.js";
import { date, number, size } from "./format.js";
import { command } from "./parts.js";
import { repeatCommand, xprofCommand } from "./shell.js";
import { hasSummary, isLive, traceName } from "./traces.js";

const FILES_CHECKED = 4;
const CHECK_EVERY_MS = 15000;
const MOST_ROWS = 100;

const filePath = (trace, file) => tracePath(trace.id, "files", file.name);

// Only the disk or the bucket knows whether a file is still there, so we ask for its first byte.
async function checkFile(path) {
  try {
    const response = await call(path, { headers: { Range: "bytes=0-0" } });
    response.body.cancel(); // A proxy may have ignored the range.
    return { refusal: null };
  } catch (error) {
    if (!error.code || error.status === 401) throw error;
    return { refusal: error.status === 403 || error.status === 404 ? error.message : null };
  }
}

// The export and the summary are made of these alone.
const isXplane = (file) => file.name.endsWith(".xplane.pb") && !file.damaged;

function whyPruned(trace) {
  const what = trace.source === "job" ? "the service's copies of its files" : "its files";

  return [
    `Retention removed ${what} on ${date(trace.output.pruned_at)}, to stay within the service's --keep limits.`,
    trace.source === "job" && "What the job wrote was left alone.",
    hasSummary(trace) && "Its summary is kept.",
  ].filter(Boolean).join(" ");
}

// {offered(file), readable, why}: which files can be fetched, whether those with the events can, and why some
// cannot. Of many files a few are checked, and if all of those are gone the rest are taken to be.
export function filesOf(trace) {
  const { files, pruned_at } = trace.output;
  const removed = files.filter((file) => pruned_at && (trace.source !== "job" || file.copied));
  const left = isLive(trace) ? [] : files.filter((file) => !removed.includes(file)).sort((a, b) => isXplane(b) - isXplane(a));
  const checks = new Map(left.slice(0, FILES_CHECKED).map((file) =>
    [file, ask(filePath(trace, file), { load: checkFile, keepMs: CHECK_EVERY_MS }).value]));
  const isThere = (check) => check?.refusal === null;
  const refusal = [...checks.values()].find((check) => check?.refusal)?.refusal;
  const anyThere = [...checks.values()].some(isThere);
  const offered = (file) => !removed.includes(file) && (checks.has(file) ? isThere(checks.get(file)) : anyThere);

  return {
    offered,
    readable: files.some(isXplane) && files.filter(isXplane).every(offered),
    why: pruned_at ? whyPruned(trace) : refusal && `${anyThere ? "Some of its" : "Its"} files cannot be fetched from here: ${refusal}`,
  };
}

const andMore = (items) => items.length > MOST_ROWS && h("li.quiet", `and ${number(items.length - MOST_ROWS)} more`);

function downloads(trace, { offered, readable }) {
  const { files } = trace.output;
  const download = (name, path) => h("a", { href: path, download: name }, name);

  return h("ul.files",
    files.slice(0, MOST_ROWS).map((file) =>
      h("li", offered(file) ? download(file.name, filePath(trace, file)) : file.name, h("span.quiet", size(file.bytes)))),
    andMore(files),
    readable && hasSummary(trace) &&
      h("li", download(`${traceName(trace)}.trace.json.gz`, tracePath(trace.id, "perfetto")), h("span.quiet", "for Perfetto")));
}

const NO_REPEAT = {
  job: "The job's own code started this trace, so no request repeats it.",
  import: "This trace was imported, so no request repeats it.",
};

// availability is what filesOf() returns.
export function outputCard(trace, availability) {
  const { location, pruned_at, verified, files } = trace.output;
  const written = location && (trace.state === "succeeded" || files.length > 0);

  return card("output", written ? "Output" : "Request", written && (verified ? "verified" : "not verified"),
    availability.why && h("p.why", availability.why),
    files.length > 0 && downloads(trace, availability),
    written && command("Location", location),
    written && (!pruned_at || trace.source === "job") && command("View", xprofCommand(location)),
    NO_REPEAT[trace.source] ? h("p.quiet", NO_REPEAT[trace.source]) : command("Repeat", repeatCommand(trace)));
}

export function optionsCard({ id, options, request, profile_request }) {
  const row = ([name, value]) => [
    h("dt", name),
    h(name in request ? "dd.given" : "dd", typeof value === "string" ? value : JSON.stringify(value)),
  ];

  return card("options", "Options", `of trace ${id}`,
    h("dl", Object.entries(options).filter(([, value]) => value !== null).map(row)),
    profile_request &&
      h("details", h("summary", "The Pathways request"), h("pre", JSON.stringify(profile_request, null, 2))));
}
