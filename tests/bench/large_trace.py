"""The summary and the Perfetto export of a large trace that real JAX records."""

import functools
import gzip
import json
import os
import resource
import tempfile
from pathlib import Path

from asked_job import PATIENCE, AskedJob
from figures import EQUAL, NONE, Figure, at_most, at_most_more, ratio_at_most, times_faster
from harness import BINARY, RELEASE_1_0, Process, run
from measure import in_turns, megabytes, milliseconds

SIZE = 100_000_000
STRAY_MB = 0.05  # A dozen pages. Two runs on one file differ by a few.
OLD = RELEASE_1_0 / "pathprof"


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

    yield from _beside_release_1_0(what, [small], 1.25)
    hosts = [_write(folder / f"host-{number}.xplane.pb", 1) for number in range(8)]
    yield from _beside_release_1_0("Summary of eight such hosts", hosts, 0.7)

    assert _summarise(large)["events"] == 10 * _summarise(small)["events"]
    what = "Summary of ten times as much"
    ours, base = in_turns(7, *(lambda f=f: milliseconds(_summarise, f) for f in (large, small)))
    yield Figure(what, "ms", ours, ratio_at_most(10), base, "100 MB")
    ours, base = in_turns(3, *(lambda f=f: _sampled_peak(f, "RssAnon") for f in (large, small)))
    yield Figure("Its peak private memory", "MB", ours, at_most_more(STRAY_MB), base, "100 MB")
    ours = [_sampled_peak(small, "VmHWM")]
    yield Figure("Peak resident memory for 100 MB", "MB", ours, at_most(64))


def _beside_release_1_0(what, files, most):
    ours, old = in_turns(
        9, *(lambda p=p: milliseconds(_run, p, "summary", "--json", *files) for p in (BINARY, OLD))
    )
    yield Figure(what, "ms", ours, ratio_at_most(most), old, "release 1.0")


def perfetto(folder):
    trace, export = _write(folder / "trace.xplane.pb", 1), folder / "export.json.gz"
    with AskedJob(folder, "jax_reader", trace) as jax:
        ours, exporting, converting = in_turns(
            3,
            lambda: milliseconds(_run, BINARY, "perfetto", "-o", export, trace),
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

    exports = {BINARY: export, OLD: folder / "old.json.gz"}
    ours, old = in_turns(
        5, *(lambda p=p: _cpu_ms(p, "perfetto", "-o", exports[p], trace) for p in exports)
    )
    yield Figure("Its CPU time", "ms", ours, ratio_at_most(0.6), old, "release 1.0")
    ours, old = ([file.stat().st_size / 1e6] for file in exports.values())
    yield Figure("Its size", "MB", ours, ratio_at_most(1.3), old, "release 1.0")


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


def _cpu_ms(*command):
    def of_children():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) * 1000

    before = of_children()
    _run(*command)
    return of_children() - before


def _summarise(path):
    return json.loads(_run(BINARY, "summary", "--json", path))


def _sampled_peak(path, field):
    """It never sleeps: the peak is brief, and a short run would seem smaller than a long one."""
    peak = 0
    with Process([BINARY, "summary", path], path.with_suffix(".log")) as process:
        while process.running:
            peak = max(peak, megabytes(process.pid, field))
        assert process.wait() == 0, process.output
    return peak
