"""status, why, stacks, trace, runs and incidents, as they are at a terminal and in a pipe."""

import contextlib
import json
import os
import pty
import subprocess

import pytest
from accounts import RECORDINGS
from faults import Fleet, ScriptedAgent
from harness import BINARY, environment, nowhere, run_pathprof
from standins import ScriptedRecorder, make_xspace
from watching import wait_for_health, wait_for_incident

COMMANDS = "status", "why", "stacks", "trace", "runs", "incidents"


@pytest.fixture
def service(serve):
    return serve("--stall-after-ms=2000", token="the-token")


@pytest.fixture
def open_service(serve, keep):
    service = serve("--stall-after-ms=2000")
    service.fleet = keep(
        Fleet(service.port, 2, make_xspace(), "x" * 100, recorder=ScriptedRecorder)
    )
    service.wait_for_hosts(2, "x" * 100)
    wait_for_health(service, "ok", "x" * 100, saying="Steps take")
    return service


def ask(service, *arguments, status=0, **env):
    result = run_pathprof(*arguments, env=service.agent_env | env)
    said = result.stdout + result.stderr
    assert result.returncode == status, said
    if "--json" in arguments:
        return json.loads(result.stdout)
    assert max(map(len, said.splitlines())) <= 80 and "\033" not in said and "\r" not in said, said
    return " ".join(said.split())


def at_terminal(service, *arguments, **env):
    ours, its = pty.openpty()
    with subprocess.Popen(
        [BINARY, *arguments], stdout=its, stderr=its, env=environment(service.agent_env | env)
    ):
        os.close(its)
        shown = b""
        with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:
            while piece := terminal.read(4096):
                shown += piece
    return shown.decode()


def test_one_target_needs_no_name_and_each_answer_fits(open_service):
    service, name = open_service, "x" * 100
    assert "2 hosts" in ask(service, "status") and "Steps take 100 ms" in ask(service, "status")
    assert "the devices' work on the op fusion.1" in ask(service, "why")
    assert "MainThread (the loop) on 2 hosts" in ask(service, "stacks")
    assert "A step takes 10" in ask(service, "trace", "--duration-ms=10")
    assert ask(service, "trace", "--duration-ms=10", "--json")["state"] == "succeeded"
    assert (
        ask(service, "status", "--json")["name"] == ask(service, "why", "--json")["target"] == name
    )
    assert ask(service, "incidents") == "There are no incidents."

    service.fleet.hosts[1].recorder.stall()
    service.fleet.hosts[0].recorder.step_ms = float("inf")
    stall = wait_for_incident(service, "stall", name)
    assert stall["id"] in ask(service, "incidents") and "ongoing" in ask(service, "incidents")
    assert "> load_batch /app/train.py:42" in ask(service, "incidents", stall["id"])
    assert ask(service, "why").startswith("stalled") and "train.py:42" in ask(service, "why")


def test_a_terminal_gets_colour_and_progress(open_service):
    assert "\033[1;32mok\033[0m" in at_terminal(open_service, "status")
    assert "\033" not in at_terminal(open_service, "status", NO_COLOR="1")
    shown = at_terminal(open_service, "trace", "--duration-ms=1500")
    assert "\rTracing... 1 s" in shown and "\rA step takes" in shown


def test_runs_are_listed_and_an_account_is_that_of_its_recording(service):
    assert ask(service, "runs") == "There are no runs."
    for name in "nnx", "linen":
        file = RECORDINGS / f"{name}.pathprof"
        run = service.request("PUT", f"/imports/{file.name}", file.read_bytes()).expect(201)
    listed = ask(service, "runs", "--limit=1")
    assert run["id"] in listed and run["verdict"] in listed and "raise --limit" in listed
    assert ask(service, "runs", run["id"]).endswith(ask(service, "summary", file))
    assert ask(service, "runs", run["id"], "--json") == run


@pytest.mark.parametrize("command", COMMANDS)
def test_an_error_says_what_to_do(service, storage, tmp_path, command):
    assert "pathprof serve" in ask(service, command, status=1, PATHPROF_URL=nowhere())
    assert ask(service, command, "--json", status=1, PATHPROF_URL=nowhere())["error"]["hint"]
    other = storage.env["STORAGE_EMULATOR_HOST"]
    assert "Check PATHPROF_URL" in ask(service, command, status=1, PATHPROF_URL=other)
    assert "PATHPROF_TOKEN" in ask(service, command, status=1, PATHPROF_TOKEN=None)
    assert f"pathprof {command} --help" in ask(service, command, "a", "b", status=2)
    assert "PATHPROF_URL" in ask(service, command, "--help")

    # As in the service's own container.
    (tmp_path / "token").write_text("the-token\r\n")
    env = {"PATHPROF_URL": None, "PATHPROF_LISTEN": f"0.0.0.0:{service.port}"}
    env |= {"PATHPROF_TOKEN": None, "PATHPROF_TOKEN_FILE": tmp_path / "token"}
    said = ask(service, command, "absent/..", status=1, **env)
    assert f"`pathprof {command}` lists them" in said or "python -m pathprof" in said


def test_several_targets_are_listed_and_one_must_be_named(serve, keep):
    service = serve()
    assert "No job is attached" in ask(service, "status")
    agents = [keep(ScriptedAgent(service.port, name)) for name in ("one", "two")]
    for name in "one", "two":
        service.wait_for_target(name)
    assert "ready one" in ask(service, "status") and "ready two" in ask(service, "status")
    assert "Name one of these: one, two" in ask(service, "why", status=1).replace(
        "two, one", "one, two"
    )
    assert "there is no target three" in ask(service, "trace", "three", status=1)
    agents[0].data = b"no trace"
    assert "corrupt_trace" in ask(service, "trace", "one", "--duration-ms=10", status=1)
