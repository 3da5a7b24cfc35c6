"""Many runs against a few, and a long one."""

import contextlib
import os
import sqlite3

from accounts import RECORDINGS
from figures import NONE, Figure, at_most, ratio_at_most
from harness import Service
from measure import in_turns, megabytes, milliseconds
from standins import OldJob

MANY, FEW = 100_000, 1_000
MONTH = 30 * 24 * 3600

# Copies the one real run, among four targets.
FILL = """
WITH RECURSIVE numbers(n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count})
INSERT INTO runs SELECT n, printf('%026d', n), 'job-' || (n % 4), document
FROM numbers CROSS JOIN (SELECT document FROM runs);
"""


def runs(folder):
    with _with_runs(folder / "many", MANY) as many, _with_runs(folder / "few", FEW) as few:
        many.start()
        few.start()
        for query in "limit=50", "target=job-1":
            ours, base = in_turns(40, _timer(many, query), _timer(few, query))
            what = f"`/runs?{query}` at {MANY:,} runs"
            yield Figure(what, "ms", ours, ratio_at_most(1.2), base, f"{FEW:,}")
    yield from _month(folder / "month")


def _timer(service, query):
    assert len(service.get(f"/runs?{query}").expect(200)["runs"]) == 50
    return lambda: milliseconds(service.get, f"/runs?{query}")


def _with_runs(folder, count):
    with Service(folder) as service:
        recording = (RECORDINGS / "linen.pathprof").read_bytes()
        service.request("PUT", "/imports/linen.pathprof", recording).expect(201)
    path = service.data_dir / "pathprof.db"
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.executescript(FILL.format(count=count))
    with path.open("rb") as file:
        os.fsync(file.fileno())
    return service


def _month(folder):
    with Service(folder) as service:
        job = OldJob(service, MONTH)
        job.tell(MONTH - 20)
        path = f"/runs/{service.targets()['default']['run']}"

        def with_news():
            job.tell(1)
            return milliseconds(service.get, path)

        live = [with_news() for _ in range(20)]
        run = service.get(path).expect(200)
        assert run["step"]["count"] == 10 * MONTH and 73 < run["goodput_percent"] < 77, run
        yield Figure("The account of a live run of a month", "ms", live, at_most(100))
        drawn = [
            milliseconds(lambda: service.get(f"{path}/timeline").expect(200)) for _ in range(5)
        ]
        yield Figure("Its timeline", "ms", drawn, at_most(1000))
        yield Figure("The service meanwhile, resident", "MB", [megabytes(service.pid)], NONE)
