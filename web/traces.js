// What follows from a trace's record: its name and length, and what can be done with it.

import { access, now } from "./api.js";
import { count, duration } from "./format.js";

const OVERDUE_MS = 5000;

export const isLive = (trace) => ["queued", "running", "collecting"].includes(trace.state);

export const hasSummary = (trace) => trace.state === "succeeded" && trace.output.verified;

export const traceName = ({ id, options, request }) =>
  options.session_id ?? request.file ?? request.location?.split("/").findLast(Boolean) ?? id;

// The service waits a while for a job to come back before it gives its trace up.
export const hasLostJob = (trace, targets) =>
  ["running", "collecting"].includes(trace.state) && (trace.hosts.length === 0 || delivered(trace) < trace.hosts.length) &&
  targets.some(({ name, kind, hosts }) => name === trace.target && kind === "agent" && hosts.length === 0);

// What was asked for while it is to come, and then how long it really ran. The times of one that has failed
// tell only when it was given up.
export function traceLength(trace) {
  const { options, started_at, stopped_at } = trace;

  if (trace.source === "import" || trace.state === "failed") return null;
  if (started_at && stopped_at) return duration(Date.parse(stopped_at) - Date.parse(started_at));
  if (!isLive(trace)) return null;
  if (options.steps) return `for ${count(options.steps, "step")}`;
  return options.duration_ms ? `for ${duration(options.duration_ms)}` : "until stopped";
}

// From 0 to 1, or null if the end is not known.
export function shareDone({ state, options, started_at }) {
  if (state !== "running" || !(options.duration_ms > 0) || options.steps) return null;
  return Math.min(Math.max((now() - Date.parse(started_at)) / options.duration_ms, 0), 1);
}

// A job that is frozen, or whose machine has gone, closes no connection.
export const isOverdue = ({ state, options, started_at }) =>
  state === "running" && options.duration_ms > 0 && !options.steps && now() > Date.parse(started_at) + options.duration_ms + OVERDUE_MS;

export const mayChange = () => access() !== "trigger";

export const delivered = (trace) => trace.hosts.filter((host) => host.state === "succeeded").length;

// Which of the ways to end a trace would work now, and why others would not.
export function endings(trace, targets) {
  if (!isLive(trace)) return {};
  const finish = delivered(trace) > 0 && delivered(trace) < trace.hosts.length;

  if (trace.source === "job") return { finish, why: "The job started this trace, and only the job can end it." };
  const runsOn = trace.state === "running" && targets.find(({ name }) => name === trace.target)?.kind === "http";

  return {
    stop: trace.state !== "collecting" && !runsOn && !hasLostJob(trace, targets),
    finish,
    cancel: trace.state !== "queued" && mayChange(),
    why: [
      runsOn && "An http:// target cannot stop early.",
      !mayChange() && trace.state !== "queued" && "Discarding it needs the full token.",
    ].filter(Boolean).join(" "),
  };
}
