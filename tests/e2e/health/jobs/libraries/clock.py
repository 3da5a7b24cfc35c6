"""A job's own account of its time, which it writes to clock.json in its folder at exit.

Each moment goes to one heading. A job waits for its devices before it leaves a heading, or their
work would fall in the next. `costs` has the milliseconds of each `# Cost: NAME.` that was timed.
"""

import argparse
import atexit
import contextlib
import importlib
import json
import os
import threading
import time
from collections import Counter
from pathlib import Path

import jax

HEADINGS = "compute", "host", "startup", "compile", "checkpoint", "evaluation"
STAGES = "jaxpr_trace", "jaxpr_to_mlir_module", "backend_compile"
COMPILE_EVENTS = {f"/jax/core/compile/{stage}_duration" for stage in STAGES}


def arguments(*flags):
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=lambda name: Path(name).resolve())
    parser.add_argument("--seconds", type=float, default=10, help="from the second step on")
    for flag in "--pathways", *flags:
        parser.add_argument(flag, action="store_true")
    args = parser.parse_args()
    if args.pathways:  # A double of it, which makes the agent treat the job as one on Pathways.
        importlib.import_module("pathwaysutils").initialize()
    return args


def now():
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def process_start():
    ticks = Path("/proc/self/stat").read_text().rpartition(")")[2].split()[19]
    return int(ticks) / os.sysconf("SC_CLK_TCK")


def step_ms(starts):
    return 1000 * (starts[-1] - starts[0]) / (len(starts) - 1) if len(starts) > 1 else None


class Clock:
    def __init__(self, args):
        self.seconds, self.file = args.seconds, args.folder / "clock.json"
        self.began = self.since = process_start()
        self.heading, self.cost, self.cpu = "startup", None, 0
        self.time, self.costs = Counter(), Counter()
        self.step_starts, self.compiles = [], []
        args.folder.mkdir(parents=True, exist_ok=True)
        jax.monitoring.register_event_duration_secs_listener(self.note_compile)
        atexit.register(self.write)

    def note_compile(self, event, seconds, **_):
        if event in COMPILE_EVENTS and threading.current_thread() is threading.main_thread():
            start = now() - seconds
            while self.compiles and self.compiles[-1][0] > start:  # It was a part of this one.
                self.compiles.pop()
            self.compiles.append((start + seconds / 2, seconds))

    def switch(self, heading, cost=None):
        moment, compiling = now(), sum(seconds for _, seconds in self.compiles)
        cpu, self.cpu = time.thread_time() - self.cpu, time.thread_time()
        # What the thread itself does around a launch is not the devices' work.
        python = min(cpu, moment - self.since) if self.heading == "compute" and not compiling else 0
        self.move(python, "compute", "host")
        self.time["compile"] += compiling
        self.time[self.heading] += moment - self.since - compiling
        self.costs[self.cost] += moment - self.since
        self.heading, self.cost, self.since, self.compiles = heading, cost, moment, []

    def move(self, seconds, old, new):
        self.time[old] -= seconds
        self.time[new] += seconds

    @contextlib.contextmanager
    def timing(self, heading, cost=None):
        outer = self.heading, self.cost
        self.switch(heading, cost)
        yield
        self.switch(*outer)

    def begin_step(self, heading="host"):
        self.switch(heading)
        self.step_starts.append(self.since)

    def is_over(self):
        return len(self.step_starts) > 2 and now() - self.step_starts[1] > self.seconds

    def steps(self):
        while not self.is_over():
            self.begin_step()
            yield len(self.step_starts)

    def write(self):
        self.switch("host")
        warm = self.step_starts[1:]
        quarter = len(warm) // 4
        account = {
            "wall_ms": 1000 * (self.since - self.began),
            "steps": len(self.step_starts),
            "step_ms": step_ms(warm),
            "step_ms_by_quarter": [step_ms(warm[i * quarter :][:quarter]) for i in range(4)],
            "time": {f"{heading}_ms": 1000 * self.time[heading] for heading in HEADINGS},
            "costs": {cost: 1000 * seconds for cost, seconds in self.costs.items() if cost},
        }
        self.file.write_text(json.dumps(account, indent=2))
