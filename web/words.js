// The service's codes, as people say them.

const WORDS = {
  // Incidents
  slow_step: "slow steps", stall: "stall", recompile: "compiling again", memory_growth: "memory rising", crash: "crash",
  // Findings
  host_bound: "host work in every step", host_sync: "reading results", step_spike: "pauses", dispatch_bound: "launching",
  not_jitted: "op by op", checkpoint_wait: "checkpoints", slow_startup: "start-up", slow_compile: "compiling",
  copy_bound: "copies", collective_bound: "collectives", redone: "redone steps", restart: "restarts",
  // Runs
  lost: "killed",
  // What a step begins at
  marker: "as the job marks them", call: "calls of pathprof.step()", found: "runs of its main program",
};

export const inWords = (code) => (Object.hasOwn(WORDS, code) ? WORDS[code] : code.replaceAll("_", " "));

// The service words its advice for curl, and here there are buttons for that.
export const forBrowser = (text) => text
  .replace(/GET \/targets\/\S+\/stacks/, "“Take stacks”")
  .replace(/GET \/targets\/\S+\/memory/, "“Memory by line”")
  .replace("`pathprof why`", "“Why?”")
  .replace(/; GET \/.*$/, ".");
