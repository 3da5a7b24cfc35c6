// Commands for the reader to paste into a shell. None holds the token itself.

import { access, url } from "./api.js";

const quote = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

export const xprofCommand = (location) =>
  `xprof --logdir ${quote(location.replace(/\/plugins\/profile(\/[^/]+)?$/, ""))}`;

export function curlCommand(request) {
  const token = access() === "open" ? "" : ' -H "Authorization: Bearer $PATHPROF_TOKEN"';
  return `curl ${quote(url("traces?wait"))}${token} -d ${quote(JSON.stringify(request))}`;
}

// The same trace again, less what can be used only once.
export function repeatCommand(trace) {
  const { session_id, start_timestamp_ms, start_timestamp_ns, ...request } = trace.request;
  return curlCommand({ ...request, target: trace.target });
}

export function attachCommand() {
  const token = access() === "open" ? "" : ' PATHPROF_TOKEN="${PATHPROF_TOKEN:?set it to the full token}"';
  return `PATHPROF_URL=${quote(url(".").replace(/\/$/, ""))}${token} python -m pathprof train.py`;
}
