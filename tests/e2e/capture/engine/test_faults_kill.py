"""kill -9 at random moments, while clients start, stop and cancel traces on two routes."""

import collections
import contextlib
import http.client
import itertools
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from faults import ScriptedAgent, check_database, record
from harness import Process, trace_files, wait_until
from harness.client import ENDED
from standins import JaxHost, grpc_target, make_xspace

SEED = 1
DATA = make_xspace()


class Caller:
    """Uses one target through every crash, and remembers all that the service has told it."""

    def __init__(self, service, target):
        self.service, self.target = service, target
        self.random = random.Random(f"{SEED}/{target}")
        self.accepted = {}  # The id for each idempotency key.
        self.endings = {}  # The document of each trace that was seen to have ended.

    def run(self, finish):
        for number in itertools.count():
            if finish.is_set():
                return
            key = f"{self.target}-{number}"
            request = {"target": self.target, "queue": True, "labels": {"key": key}}
            request["duration_ms"] = self.random.choice([1, 5, 20])
            trace = self.ask("POST", "/traces", request, {"Idempotency-Key": key})
            self.accepted[key] = trace["id"]
            action = self.random.choices(["stop", "cancel", "wait", "leave"], [2, 1, 6, 1])[0]
            if action in ("stop", "cancel"):
                self.ask("POST", f"/traces/{trace['id']}/{action}")
            if action != "leave":
                self.ask("GET", f"/traces/{trace['id']}?wait=30")

    def ask(self, *request):
        def answer():
            with contextlib.suppress(OSError, http.client.HTTPException):
                reply = self.service.request(*request)
                # After a restart, an idle agent's target is unknown until it has dialled again.
                return None if b'"unknown_target"' in reply.body else reply

        reply = wait_until(answer, "the service to come back")
        assert reply.status in (200, 201), reply.text
        trace = reply.json
        if trace["state"] in ENDED:
            assert self.endings.setdefault(trace["id"], trace) == trace
        return trace


def kill_while_starting(service, seconds):
    with Process(service.command, service.folder / "early.log") as early:
        time.sleep(seconds)
        assert early.running, early.output


def crash_repeatedly(service, kills):
    """The sleeps are the point here: they choose the moments."""
    moments = random.Random(SEED)
    start_seconds = 0
    for number in range(kills):
        time.sleep(moments.uniform(0, 0.7 if moments.random() < 0.05 else 0.12))
        service.kill()
        if number % 10 == 1:
            kill_while_starting(service, moments.uniform(0, start_seconds))
        if number % 100 == 0:
            check_database(service.data_dir / "pathprof.db")
        began = time.monotonic()
        service.start()
        start_seconds = time.monotonic() - began


def test_no_trace_is_lost_repeated_or_left_unfinished(serve, keep, full, request):
    kills = 1000 if full else 8
    jobs = {"one": [keep(JaxHost(DATA))], "two": [keep(JaxHost(DATA)), keep(JaxHost(DATA))]}
    service = serve(*(f"--target={name}={grpc_target(hosts)}" for name, hosts in jobs.items()))
    agents = [keep(ScriptedAgent(service.port, "solo", DATA))]
    for index in range(2):
        identity = {"host": f"worker-{index}", "index": index, "count": 2}
        agents.append(keep(ScriptedAgent(service.port, "pair", DATA, **identity)))
    wait_until(lambda: sum(len(t["hosts"]) for t in service.targets().values()) == 6, "the agents")
    callers = [Caller(service, target) for target in service.targets()]

    finish = threading.Event()
    with ThreadPoolExecutor(len(callers)) as pool:
        load = [pool.submit(caller.run, finish) for caller in callers]
        try:
            crash_repeatedly(service, kills)
        finally:
            finish.set()
    for future in load:
        future.result()

    for state in ("queued", "running", "collecting"):
        for trace in service.traces(f"state={state}"):
            service.wait(trace)
    traces = {trace["id"]: trace for trace in service.traces()}
    outcomes = collections.Counter(
        (trace["error"] or {"code": trace["state"]})["code"] for trace in traces.values()
    )
    recorded = {file for trace in traces.values() for file in trace_files(trace)}
    strays = len(set(service.data_dir.rglob("*.xplane.pb")) - recorded)
    record(request, kills=kills, traces=len(traces), outcomes=dict(outcomes), stray_files=strays)

    accepted = [item for caller in callers for item in caller.accepted.items()]
    assert sorted((t["labels"]["key"], t["id"]) for t in traces.values()) == sorted(accepted)
    for caller in callers:
        assert caller.endings == {id: traces[id] for id in caller.endings}
    sessions = [[r.session_id for r in host.requests] for job in jobs.values() for host in job]
    for starts in sessions + [agent.starts for agent in agents]:
        assert len(starts) == len(set(starts))
    # A host is busy if it has yet to notice that its last caller was killed.
    assert set(outcomes) <= {"succeeded", "cancelled", "interrupted", "target_busy"}
    for trace in traces.values():
        assert all(file.read_bytes() == DATA for file in trace_files(trace)), trace
        assert trace["state"] != "succeeded" or trace_files(trace), trace
    assert not list(service.data_dir.rglob(".pathprof-part-*"))

    for caller in callers:
        service.good_trace(target=caller.target)
    service.stop()
    check_database(service.data_dir / "pathprof.db")
