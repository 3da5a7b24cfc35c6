"""The summary and the Perfetto export of a large trace that real JAX records."""

import functools
import gzip
import json
import os
import tempfile
from pathlib import Path

from asked_job import PATIENCE, AskedJob
from figures import EQUAL, NONE, Figure, at_most, at_most_more, ratio_at_most, times_faster
from harness import BINARY, run
from measure import STRAY_MB, in_turns, milliseconds, summary_peak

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
    ours, base = in_turns(3, *(lambda f=f: summary_peak(f, "RssAnon") for f in (large, small)))
    yield Figure("Its peak private memory", "MB", ours, at_most_more(STRAY_MB), base, "100 MB")
    ours = [summary_peak(small, "VmHWM")]
    yield Figure("Peak resident memory for 100 MB", "MB", ours, at_most(64))


def perfetto(folder):
    trace, export = _write(folder / "trace.xplane.pb", 1), folder / "export.json.gz"
    with AskedJob(folder, "jax_reader", trace) as jax:
        ours, exporting = in_turns(
            3,
            lambda: milliseconds(_run, BINARY, "perfetto", "-o", export, trace),
            lambda: jax.ask("export"),
        )
        events = jax.ask("count")
    what = f"Perfetto export of {trace.stat().st_size / 1e6:.0f} MB"
    yield Figure(what, "ms", ours, times_faster(15), exporting, "JAX's `trace.json.gz`")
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


def _run(*command):
    result = run(*command)
    assert result.returncode == 0, result.stderr
    return result.stdout


def _summarise(path):
    return json.loads(_run(BINARY, "summary", "--json", path))
