// Commands for the reader to paste into a shell. None holds the token itself.

import { access, url } from "./api.js";

const quote = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

export const xprofCommand = (location) =>
  `xprof --logdir ${quote(location.replace(/\/plugins\/profile(\/[^/]+)?$/, ""))}`;

function curlCommand(request) {
  const token = access() === "open" ? "" : ' -H "Authorization: Bearer $PATHPROF_TOKEN"';
  return `curl ${quote(url("traces?wait"))}${token} -d ${quote(JSON.stringify(request))}`;
}

// The same trace again, less what can be used only once. One that ran until it was stopped is repeated for as
// long as it ran, since nobody is there to stop the next.
export function repeatCommand(trace) {
  const { session_id, start_timestamp_ms, start_timestamp_ns, ...request } = trace.request;
  const ranMs = Date.parse(trace.stopped_at) - Date.parse(trace.started_at);

  if (request.duration_ms === 0 && !request.steps) request.duration_ms = ranMs > 0 ? Math.max(Math.floor(ranMs / 1000) * 1000, 1000) : undefined;
  return curlCommand({ ...request, target: trace.target });
}

export function attachCommand() {
  const token = access() === "open" ? "" : ' PATHPROF_TOKEN="${PATHPROF_TOKEN:?set it to the full token}"';
  return `PATHPROF_URL=${quote(url(".").replace(/\/$/, ""))}${token} python -m pathprof train.py`;
}
