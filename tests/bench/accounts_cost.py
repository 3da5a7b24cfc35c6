"""What `pathprof run` adds to a job, and what recordings cost to keep and to judge."""

import gzip
import itertools
import sys

from accounts import RECORDINGS
from figures import Figure, at_most, at_most_more, ratio_at_most
from harness import ROOT, ask_pathprof, run, run_pathprof
from measure import STRAY_MB, in_turns, milliseconds, summary_peak

JOB = sys.executable, ROOT / "demo/train.py", "--steps=20", "--pause-ms=0"
USUAL_RATE = 5  # The stored runs are short, and so have five times the samples of a long one.


def launch(_):
    def under_run():
        assert run_pathprof("run", "--", *JOB).returncode == 0

    ours, base = in_turns(
        15, lambda: milliseconds(under_run) / 1000, lambda: milliseconds(run, *JOB) / 1000
    )
    yield Figure("A short job under `pathprof run`", "s", ours, at_most_more(0.3), base, "alone")


def recordings(folder):
    run = ask_pathprof("summary", RECORDINGS / "linen.pathprof")
    lines = gzip.decompress((RECORDINGS / "linen.pathprof").read_bytes()).decode().splitlines()
    rows = [line.split("\t") for line in lines]
    paths = [folder / f"{hours}.pathprof" for hours in (24, 2.4)]
    for path in paths:
        with gzip.open(path, "wt") as file:
            file.writelines(
                "\t".join(map(str, row)) + "\n" for row in _lengthen(rows, float(path.stem))
            )
        assert (
            ask_pathprof("summary", path)["wall_ms"] > float(path.stem) * 3_600_000 > run["wall_ms"]
        )
    ours, base = in_turns(
        9, *(lambda p=p: milliseconds(run_pathprof, "summary", p) / 1000 for p in paths)
    )
    what, tenth = "A day's recording, read and judged", "a tenth of it"
    yield Figure(what, "s", ours, at_most(1))
    yield Figure(what, "s", ours, ratio_at_most(11), base, tenth)
    ours, base = in_turns(3, *(lambda p=p: summary_peak(p, "RssAnon") for p in paths))
    yield Figure("Its peak private memory", "MB", ours, at_most_more(STRAY_MB), base, tenth)
    yield Figure("An hour's recording of a host", "MB", [_hourly_bytes(rows) / 1e6], at_most(1))


def _loop_of(rows):
    """The chunks of the steady state, thinned to the usual rate: lists of rows, without the `t`."""
    starts = [n for n, row in enumerate(rows) if row[0] == "t"]
    steady = starts[len(starts) // 3 : -20]
    facts = [row for row in rows[steady[0] : steady[-1]] if row[0] in ("s", "l", "o", "g")]
    samples, marks, ms, is_kept = itertools.count(1), {}, 0, False
    for row in facts:
        if row[0] == "s":
            ms += int(row[1])
            if is_kept := next(samples) % USUAL_RATE == 0:
                yield from [["s", ms, *row[2:]], *marks.values()]
                marks, ms = {}, 0
        elif row[0] == "l":
            marks[row[1]] = row
        elif row[0] == "g" or is_kept:
            yield row


def _hourly_bytes(rows):
    """The loop's own minute is compressed by itself, since a repeat of it would shrink unduly."""
    loop = list(_loop_of(rows))
    ms = sum(row[1] for row in loop if row[0] == "s")
    chunks = "".join(f"t\t{n}\t{1003 * n}\n" for n in range(ms // 1000))
    text = "".join("\t".join(map(str, row)) + "\n" for row in loop) + chunks
    names = "".join("\t".join(row) + "\n" for row in rows if row[0] in ("file", "at", "do"))
    return len(gzip.compress(text.encode())) * 3_600_000 / ms + len(gzip.compress(names.encode()))


def _lengthen(rows, hours):
    last = max(n for n, row in enumerate(rows) if row[0] == "l")
    yield from rows[: last + 1]
    loop, ms = list(_loop_of(rows)), 0
    counts = {row[1]: int(row[2]) for row in rows if row[0] == "l"}
    while ms < hours * 3_600_000:
        seen = {}
        for row in loop:
            if row[0] == "l":
                counts[row[1]] += int(row[2]) - seen.get(row[1], int(row[2]) - 1)
                seen[row[1]] = int(row[2])
            ms += row[1] if row[0] == "s" else 0
            yield ["l", row[1], counts[row[1]], row[3]] if row[0] == "l" else row
    yield rows[-1]
