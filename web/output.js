// What a trace left, and how it was asked for.

import { ask } from "./answers.js";
import { call, tracePath } from "./api.js";
import { h } from "./dom.js";
import { card } from "./figures.js";
import { date, number, size } from "./format.js";
import { badge, command } from "./parts.js";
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

// {offered(file), whole, why}: which files can be fetched, whether all can, and why some cannot.
// Of many files the first few are checked, and if all of those are gone the rest are taken to be.
export function filesOf(trace) {
  const { files, pruned_at } = trace.output;

  if (pruned_at) {
    const why = `Retention removed its files on ${date(pruned_at)}, to stay within the service's --keep limits.`;
    return { offered: () => false, why: hasSummary(trace) ? `${why} Its summary is kept.` : why };
  }
  if (files.length === 0 || isLive(trace)) return { offered: () => false };
  const checks = new Map(files.slice(0, FILES_CHECKED).map((file) =>
    [file, ask(filePath(trace, file), { load: checkFile, keepMs: CHECK_EVERY_MS }).value]));
  const isThere = (check) => check?.refusal === null;
  const refusal = [...checks.values()].find((check) => check?.refusal)?.refusal;
  const anyThere = [...checks.values()].some(isThere);

  return {
    offered: (file) => (checks.has(file) ? isThere(checks.get(file)) : anyThere),
    whole: [...checks.values()].every(isThere),
    why: refusal && `${anyThere ? "Some of its" : "Its"} files cannot be fetched from here: ${refusal}`,
  };
}

const andMore = (items) => items.length > MOST_ROWS && h("li.quiet", `and ${number(items.length - MOST_ROWS)} more`);

function downloads(trace, { offered, whole }) {
  const { files } = trace.output;
  const download = (name, path) => h("a", { href: path, download: name }, name);

  return h("ul.files",
    files.slice(0, MOST_ROWS).map((file) =>
      h("li", offered(file) ? download(file.name, filePath(trace, file)) : file.name, h("span.quiet", size(file.bytes)))),
    andMore(files),
    whole && hasSummary(trace) &&
      h("li", download(`${traceName(trace)}.json.gz`, tracePath(trace.id, "perfetto")), h("span.quiet", "for Perfetto")));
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
    written && !pruned_at && command("View", xprofCommand(location)),
    NO_REPEAT[trace.source] ? h("p.quiet", NO_REPEAT[trace.source]) : command("Repeat", repeatCommand(trace)));
}

export function reportsCard(hosts) {
  const rank = (host) => (host.error ? 0 : host.state === "succeeded" ? 2 : 1);
  const troubleFirst = [...hosts].sort((a, b) => rank(a) - rank(b));

  return card("reports", "Hosts", null,
    h("ul.rows", troubleFirst.slice(0, MOST_ROWS).map((host) =>
      h("li", h("div.line", h("strong", host.name), badge(host.state)), host.error && h("p.quiet", host.error.message))),
    andMore(hosts)));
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
