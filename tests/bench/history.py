"""A long history against a short one."""

import contextlib
import functools
import os
import sqlite3
import subprocess
import time
from statistics import median

from figures import Figure, ratio_at_most
from harness import Client, Service, environment
from measure import in_turns, milliseconds
from standins import JaxHost

LONG, SHORT = 1_000_000, 1_000

# Each query, and how many traces it finds in either history.
QUERIES = {
    "state=failed": 50,
    "target=job-0&label=team:0": 50,
    "state=succeeded&label=age:oldest": 50,
    "state=failed&target=job-1": 0,  # Both are common, and they never meet.
    "state=failed&label=team:1": 0,
}

# Copies the one real trace. There are four targets and five teams, and a tenth has failed.
FILL = """
PRAGMA journal_mode = OFF;
PRAGMA synchronous = OFF;
PRAGMA cache_size = -500000;
CREATE TEMP TABLE original AS SELECT * FROM traces;
WITH RECURSIVE numbers(n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count}),
copies AS (
    SELECT n, printf('%026d', n) AS id, iif(n % 10, 'succeeded', 'failed') AS state,
           'job-' || (n % 4) AS target
    FROM numbers)
INSERT INTO traces (seq, id, state, target, source, created_ms, location, owns_files, stored_bytes,
                    notes, document)
SELECT n, c.id, c.state, c.target, source, created_ms, location || n, owns_files, stored_bytes,
       notes, json_set(document, '$.id', c.id, '$.state', c.state, '$.target', c.target)
FROM copies AS c CROSS JOIN original;
INSERT INTO labels SELECT seq, 'team:' || (seq % 5), state, target, source FROM traces;
INSERT INTO labels SELECT seq, 'age:oldest', state, target, source FROM traces WHERE seq <= 100;
PRAGMA journal_mode = WAL;
"""


def history(folder):
    long, short = (_with_history(folder / str(count), count) for count in (LONG, SHORT))

    def compare(what, rounds, measure):
        ours, base = in_turns(rounds, lambda: measure(long), lambda: measure(short))
        return Figure(
            f"{what} at {LONG:,} traces", "ms", ours, ratio_at_most(2), base, f"{SHORT:,}"
        )

    yield compare("Start-up", 20, _start_up_ms)
    with long, short:
        long.start()
        short.start()
        pages = [
            compare("The worst of five filters", 40, functools.partial(_page_ms, query))
            for query in QUERIES
        ]
        yield max(pages, key=lambda page: median(page.ours) / median(page.baseline))


def _with_history(folder, count):
    """A service that is not running."""
    with JaxHost() as host, Service(folder, "--target", host.url) as service:
        service.good_trace()
    path = service.data_dir / "pathprof.db"
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.executescript(FILL.format(count=count))
        assert database.execute("SELECT traces FROM totals").fetchall() == [(count,)]
    with path.open("rb") as file:
        os.fsync(file.fileno())  # Or the service's first commit would pay for the filling.
    return service


def _page_ms(query, service):
    replies = []
    taken = milliseconds(lambda: replies.append(service.get(f"/traces?{query}&limit=50")))
    assert len(replies[0].expect(200)["traces"]) == QUERIES[query]
    return taken


def _start_up_ms(service):
    """Reads the log from a pipe, because `Service.start` polls too coarsely to be timed."""
    command, began = service.command, time.perf_counter()
    with subprocess.Popen(command, env=environment(), stderr=subprocess.PIPE) as process:
        try:
            assert any(b"listening on" in line for line in process.stderr), "it did not start"
            Client(service.port).get("/traces?limit=1").expect(200)
            return (time.perf_counter() - began) * 1000
        finally:
            process.terminate()
