// How each job stands, in one word. That takes its target, its latest run and whether its memory is rising.

import { ask, askById } from "./answers.js";
import { now } from "./api.js";
import { toneOfState } from "./figures.js";
import { inWords } from "./words.js";

const MOST_RUNS_ASKED = 50;
const RUN_KEEP_MS = 10000;
const NEWS_FOR_MS = 24 * 36e5;
const WORST_FIRST = ["stalled", "failed", "lost", "slow", "memory_growth", "unreachable"];

// Only an agent's state says whether its job is there. Of another target, the last trace is all we know.
export const isUp = ({ state, kind, last_error }) =>
  state !== "disconnected" && (kind === "agent" || last_error?.code !== "target_unreachable");

export const liveFirst = (targets) => [...targets].sort((a, b) => isUp(b) - isUp(a));

// Whether what a refusal with this code said of a target is still so. The target may be undefined.
export function stillHolds(code, target) {
  if (code === "unknown_target") return !target;
  if (code === "target_unreachable") return !target || !isUp(target);
  if (code === "target_busy") return ["busy", "draining"].includes(target?.state);
  return true;
}

// It changes whenever there is news of a target's run that should not wait.
export const newsOf = (target) => target && [target.state, target.health, target.run, !isUp(target) && target.verdict].join();

function stateOf(target, run, leaks) {
  if (target.kind !== "agent") return isUp(target) ? "no_agent" : "unreachable";
  if (target.health === "stalled" || target.health === "slow") return target.health;
  if (run && run.state !== "running" && target.state !== "starting" && target.health === "unknown") return run.state;
  if (!isUp(target) || target.state === "starting") return target.state;
  if (leaks) return "memory_growth";
  return target.health === "ok" ? "ok" : "running";
}

// A job that ended badly is trouble for a day.
function rank({ target, run, state }) {
  const isOld = state === run?.state && now() - Date.parse(run.ended_at) > NEWS_FOR_MS;

  return WORST_FIRST.includes(state) && !isOld ? WORST_FIRST.indexOf(state) : WORST_FIRST.length + !isUp(target);
}

const troubleFirst = (jobs) => jobs.sort((a, b) => rank(a) - rank(b) || a.target.name.localeCompare(b.target.name));

// The list's copy of a run costs the service least. But the newest of a name can be one that was imported.
function askRun(target) {
  const options = { keepMs: RUN_KEEP_MS, version: newsOf(target) };
  const newest = (target.run || !isUp(target)) && ask(`runs?target=${target.name}&limit=1`, options).value?.runs[0];

  if (!newest) return undefined;
  return target.run && newest.id !== target.run ? askById("runs", target.run, options).value : newest;
}

// [{target, run, state}], trouble first. A run may be missing.
export function askJobs(targets) {
  const leaks = targets.length > 0 && ask("incidents?kind=memory_growth&limit=100").value?.incidents || [];
  const job = (target, run) =>
    ({ target, run, state: stateOf(target, run, leaks.some((leak) => leak.target === target.name && !leak.ended_at)) });

  return troubleFirst(troubleFirst(targets.map((target) => job(target))).map(({ target }, at) =>
    job(target, target.kind === "agent" && at < MOST_RUNS_ASKED ? askRun(target) : undefined)));
}

// For the tab's title: "🔴 train stalled +2", or null.
export function troubleOf(jobs) {
  const [worst, ...others] = jobs.filter((job) => rank(job) < WORST_FIRST.length);
  const sign = worst && (toneOfState(worst.state) === "bad" ? "🔴" : "🟠");

  return worst && `${sign} ${worst.target.name}: ${inWords(worst.state)}${others.length > 0 ? `, and ${others.length} more` : ""}`;
}
