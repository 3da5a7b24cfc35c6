"""A long life on all four routes uses no more memory, threads or descriptors than a short one."""

import collections
import itertools
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from faults import ScriptedAgent, check_database, record, usage
from harness import succeeded, wait_until
from standins import JaxHost

ROUNDS = 10
READ_EVERY = 50


def take_traces(service, target, numbers, last, **fields):
    """Takes traces on one target until the shared `numbers` reach `last`, and counts them."""
    taken = 0
    while (number := next(numbers)) < last:
        request = {"target": target, "duration_ms": 1, "queue": True, "labels": {"n": str(number)}}
        trace = succeeded(service.post("/traces?wait", request | fields).expect(201))
        taken += 1
        if number % READ_EVERY == 0:
            assert service.summary(trace)["steps"]["count"] > 0
            assert service.traces(f"label=n:{number}")[0]["id"] == trace["id"]
            assert service.get("/metrics").status == 200
    return taken


def test_resources_stay_flat(serve, keep, storage, proxy, profiling_server, full, request):
    total = 100_000 if full else 100
    targets = {f"grpc-{number}": keep(JaxHost()).url for number in range(2)}
    in_bucket = {"ifrt": proxy.url, "http": profiling_server.url}
    flags = [f"--target={name}={url}" for name, url in (targets | in_bucket).items()]
    flags += ["--allow-proxy-session", "--gcs=anonymous", "--keep-bytes=1000000"]
    service = serve(*flags, env=storage.env)
    for name in (f"agent-{number}" for number in range(6)):
        targets[name] = keep(ScriptedAgent(service.port, name))
        service.wait_for_target(name)

    requests = {name: {"log_dir": f"gs://bucket/{name}"} for name in in_bucket}
    requests |= {name: {} for name in targets}
    samples, counts, began = [], collections.Counter(), time.monotonic()
    size = total // ROUNDS if full else total // 2
    for first in range(0, total, size):
        numbers = itertools.count(first)
        with ThreadPoolExecutor(len(requests)) as pool:
            work = {
                name: pool.submit(take_traces, service, name, numbers, first + size, **fields)
                for name, fields in requests.items()
            }
        for name, future in work.items():
            counts[name.split("-")[0]] += future.result()
        storage.buckets["bucket"].clear()
        samples.append(usage(service))

    record(request, traces=dict(counts), seconds=round(time.monotonic() - began))
    record(request, **dict(zip(samples[0]._fields, zip(*samples, strict=True), strict=True)))
    assert counts.total() == total
    wait_until(lambda: usage(service).descriptors <= samples[0].descriptors + 8, "descriptors")
    if full:
        early, late = samples[1:4], samples[-3:]  # The first round fills SQLite's caches.
        for name, slack in {"megabytes": 2, "threads": 4}.items():
            before, after = ([getattr(one, name) for one in part] for part in (early, late))
            assert statistics.median(after) <= max(before) + slack, samples
    service.stop()
    check_database(service.data_dir / "pathprof.db")
