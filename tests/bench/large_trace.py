"""The summary and the Perfetto export of a large trace that real JAX records."""

import functools
import gzip
import json
import os
import tempfile
import time
from pathlib import Path

from asked_job import PATIENCE, AskedJob
from figures import EQUAL, NONE, Figure, ratio_at_most, times_faster
from harness import BINARY, Process, run_pathprof
from measure import in_turns, megabytes, milliseconds

SIZE = 100_000_000


def summary(folder):
    small, large = _write(folder / "small.xplane.pb", 1), _write(folder / "large.xplane.pb", 10)
    what = f"Summary of {small.stat().st_size / 1e6:.0f} MB"
    with AskedJob(folder, "jax_reader", small) as jax:
        ours, with_stats, without = in_turns(
            3,
            lambda: milliseconds(_summarise, small),
            lambda: jax.ask("read_stats"),
            lambda: jax.ask("read_times"),
        )
    yield Figure(what, "ms", ours, times_faster(25), with_stats, "`ProfileData`")
    yield Figure(what, "ms", ours, NONE, without, "`ProfileData`, skipping stats")

    assert _summarise(large)["events"] == 10 * _summarise(small)["events"]
    what = "Summary of ten times as much"
    ours, base = in_turns(7, *(lambda f=f: milliseconds(_summarise, f) for f in (large, small)))
    yield Figure(what, "ms", ours, ratio_at_most(10), base, "100 MB")
    ours, base = in_turns(3, lambda: _private_megabytes(large), lambda: _private_megabytes(small))
    yield Figure("Its peak private memory", "MB", ours, ratio_at_most(1), base, "100 MB")


def perfetto(folder):
    trace, export = _write(folder / "trace.xplane.pb", 1), folder / "export.json.gz"
    with AskedJob(folder, "jax_reader", trace) as jax:
        ours, exporting, converting = in_turns(
            3,
            lambda: milliseconds(_pathprof, "perfetto", "-o", export, trace),
            lambda: jax.ask("export"),
            lambda: jax.ask("convert"),
        )
        events = jax.ask("count")
    what = f"Perfetto export of {trace.stat().st_size / 1e6:.0f} MB"
    whole = list(map(sum, zip(exporting, converting, strict=True)))
    yield Figure(what, "ms", ours, NONE, whole, "JAX's Perfetto export")
    yield Figure(
        what, "ms", ours, times_faster(15), exporting, "only its first half, `trace.json.gz`"
    )
    with gzip.open(export) as lines:
        exported = sum(b'"ph":"X"' in line for line in lines)
    yield Figure("Events in it", "", [exported], EQUAL, [events], "`ProfileData`")


@functools.cache
def _recording():
    with tempfile.TemporaryDirectory() as folder:
        with AskedJob(folder, "small_ops", "record", "trace", SIZE) as job:
            assert job.wait(PATIENCE) == 0, job.output
        return Path(folder, "trace").read_bytes()


def _write(path, copies):
    """XSpaces joined end to end are one XSpace, with the planes of all."""
    with path.open("wb") as file:
        file.writelines([_recording()] * copies)
        file.flush()
        os.fsync(file.fileno())  # Now, and not in the background of a measurement.
    return path


def _pathprof(*arguments):
    result = run_pathprof(*arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def _summarise(path):
    return json.loads(_pathprof("summary", "--json", path))


def _private_megabytes(path):
    """The kernel keeps no peak of this, so it is sampled. The rounding hides stray pages."""
    peak = 0
    with Process([BINARY, "summary", path], path.with_suffix(".log")) as process:
        while process.running:
            peak = max(peak, megabytes(process.pid, "RssAnon"))
            time.sleep(0.001)
        assert process.wait() == 0, process.output
    return round(peak, 1)
