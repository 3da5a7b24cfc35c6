"""Measures pathprof against its targets, and prints a Markdown table. See docs/performance.md."""

import argparse
import os
import platform
import re
import resource
import sys
import tempfile
import time
from importlib.metadata import version
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "e2e/support"))

import accounts_cost
import agent_cost
import figures
import finishing
import footprint
import history
import large_trace
import many_hosts
import peers
import recorder_cost
import recorders
import runs
import spread
import starting
import throughput
import trace_cost
from harness import ROOT

# Each takes an empty folder and yields figures.
ROWS = {
    "agent-time": agent_cost.agent_time,
    "agent-memory": agent_cost.agent_memory,
    "recorder-cost": recorder_cost.recorder,
    "peers": peers.peers,
    "run": accounts_cost.launch,
    "recording": accounts_cost.recordings,
    "start": starting.start,
    "trace-cost": trace_cost.trace_cost,
    "finish": finishing.finish,
    "spread": spread.spread,
    "hosts": many_hosts.hosts,
    "scaling": many_hosts.scaling,
    "recorders": recorders.recorders,
    "bucket": many_hosts.bucket,
    "get": throughput.get,
    "history": history.history,
    "runs": runs.runs,
    "idle": footprint.idle,
    "summary": large_trace.summary,
    "perfetto": large_trace.perfetto,
}


def chosen_rows():
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(ROWS)}; default: all")
    names = parser.parse_args().names
    for name in names:
        if name not in ROWS:
            parser.error(f"there is no row {name!r}; choose from {', '.join(ROWS)}")
    return names or list(ROWS)


def machine():
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    gibibytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, "
        f"{gibibytes:.0f} GiB, Python {platform.python_version()}, JAX {version('jax')}. "
        f"Load average at the start: {os.getloadavg()[0]:.1f}."
    )


def main():
    names, began, verdicts = chosen_rows(), time.monotonic(), []
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # For 256 stand-ins.
    print(machine(), figures.HEADER, sep="\n\n", flush=True)
    for name in names:
        # Not in /tmp, which may be memory, where an fsync is free.
        with tempfile.TemporaryDirectory(prefix="build-bench-", dir=ROOT) as folder:
            for figure in ROWS[name](Path(folder)):
                print(figure.line(name), flush=True)
                if figure.target is not figures.NONE:
                    verdicts.append(figure.met)
    print(f"\n{sum(verdicts)} of {len(verdicts)} targets met, in {time.monotonic() - began:.0f} s.")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
