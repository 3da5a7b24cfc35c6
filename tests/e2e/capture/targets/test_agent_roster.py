"""Which hosts a target has, as their agents come and go."""

import contextlib
import http.client
import json

import pytest
from faults import ScriptedAgent
from harness import succeeded, warning_codes

IDENTITY = {"agent": "a", "target": "job", "run": "r", "host": "h", "backend": "jax"}


def test_a_trace_waits_for_the_hosts_that_are_still_connecting(serve, keep):
    service = serve()
    keep(ScriptedAgent(service.port, count=2))
    service.wait_for_target()
    trace = service.start_trace(duration_ms=10)
    assert trace["state"] == "queued"
    keep(ScriptedAgent(service.port, count=2, index=1, host="worker-1"))
    trace = succeeded(service.wait(trace))
    assert len(trace["output"]["files"]) == 2 and "hosts_missing" not in warning_codes(trace)


def test_after_a_restart_a_request_waits_for_the_agent(serve, keep):
    service = serve()
    with ScriptedAgent(service.port):
        service.wait_for_target()
        service.good_trace()
    service.restart()
    trace = service.start_trace(duration_ms=10)
    keep(ScriptedAgent(service.port))
    succeeded(service.wait(trace))


@pytest.mark.parametrize("keep_alive", [True, False])
def test_a_connection_closed_between_polls_is_a_hang_up_unless_it_was_to_close(serve, keep_alive):
    service = serve()
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", service.port)) as connection:
        # An order that we know nothing of is cancelled at once, so this poll is not held.
        poll = IDENTITY | {"trace": "0" * 26, "action": "start"}
        headers = {} if keep_alive else {"Connection": "close"}
        connection.request("POST", "/agent/v1/poll", json.dumps(poll), headers)
        assert json.load(connection.getresponse())["order"]["action"] == "cancel"
    twin = IDENTITY | {"agent": "b", "run": "other", "leaving": True}
    if keep_alive:
        service.wait_for_target("job", "disconnected")
        service.post("/agent/v1/poll", twin).expect(200)
    else:
        service.get("/healthz").expect(200)
        service.post("/agent/v1/poll", twin).problem(409, "name_taken")
