// The hosts' stacks. Those of the loop are open, and those of other threads a click away.

import { h } from "./dom.js";
import { note } from "./figures.js";
import { count, hostNames } from "./format.js";

// Its host_count is of those that answered.
export function stacksView({ groups, silent_hosts, host_count, threads_left_out }) {
  const isAll = (here) => here > 1 && here === host_count && silent_hosts.length === 0;
  const group = ({ hosts, host_count: here, thread, loop, frames }) =>
    h("details.stack", { open: loop },
      h("summary", h("strong", thread), ` on ${isAll(here) ? `all ${here} hosts` : hostNames(hosts, here)}`),
      h("ul", frames.map((frame) => h(frame.user ? "li" : "li.library", h("span.name", frame.function), h("code.source", frame.source)))));

  return [
    silent_hosts.length > 0 && note("warn", { message: `No answer came from ${hostNames(silent_hosts)}.` }),
    groups.map(group),
    threads_left_out > 0 && h("p.quiet", `Left out: ${count(threads_left_out, "thread")}.`),
  ];
}
