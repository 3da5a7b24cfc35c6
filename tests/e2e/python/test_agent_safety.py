"""The agent never harms the job: each promise of docs/agent.md, on a real JAX process."""

import ctypes
import re
import signal
import socket
import threading
import time
from pathlib import Path

import pytest
from agent_jobs import marked_steps, need_jax, open_trace
from agent_jobs.fixtures import *  # noqa: F403
from harness import failed, free_port, succeeded, wait_until, warning_codes


def test_jax_and_its_backends_are_left_to_the_job(service, puppet):
    setup = """
        import pathprof
        pathprof.attach()
        assert "jax" not in sys.modules
        import jax
        real_step, step = step, lambda: time.sleep(0.01)
    """
    job = puppet(service, setup, launcher=False, wait=False)
    job.run_steps(50)
    assert job.ask("jax._src.xla_bridge.backends_are_initialized()") is False
    assert wait_until(service.targets)["default"]["state"] != "ready"
    job.do("step = real_step")
    service.wait_for_target()


def test_a_child_forked_in_mid_trace_is_on_its_own(service, puppet):
    job = puppet(service, "import signal, warnings; warnings.simplefilter('ignore')")
    trace = open_trace(service, job)
    statuses = job.do("""
        def sockets():
            links = (f"/proc/self/fd/{fd}" for fd in os.listdir("/proc/self/fd"))
            return sum("socket:" in os.readlink(link) for link in links if os.path.exists(link))

        def exits():
            import atexit, jax
            for hook in jax._src.api.clean_up, jax._src.dispatch.wait_for_tokens:
                atexit.unregister(hook)  # JAX's own don't survive a fork.
            atexit._run_exitfuncs()
            os._exit(10 + sockets())

        while sockets() < 2:
            step()
        result = []
        for child in exits, signal.pause:
            if not (pid := os.fork()):
                child()
            if child is signal.pause:
                os.kill(pid, signal.SIGTERM)
            result.append(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    """)
    assert statuses == [10, -signal.SIGTERM]
    assert job.ask("profiling()")
    assert "job_exited" not in warning_codes(succeeded(service.stop_trace(trace)))


@pytest.fixture
def impostor(keep):
    """`impostor(reply)` is the URL of a server that gives every request those bytes."""

    def start(reply):
        listener = keep(socket.create_server(("127.0.0.1", 0)))
        asked = []

        def serve():
            while True:
                try:
                    connection = keep(listener.accept()[0])
                    asked.append(connection.recv(1 << 16))
                    connection.sendall(reply)
                except OSError:
                    return

        threading.Thread(target=serve, daemon=True).start()
        return f"http://127.0.0.1:{listener.getsockname()[1]}", asked

    return start


def http_reply(body, status=200):
    head = f"HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {len(body)}\r\n\r\n"
    return head.encode() + body


BAD_REPLIES = {
    "silence": b"",
    "not_http": b"\x00\xff\n" * 100,
    "not_json": http_reply(b"<html>\xff"),
    "error_page": http_reply(b"<html>", 502),
    "wrong_shape": http_reply(b'{"order": [1]}'),
    "senseless_order": http_reply(b'{"order": {"trace": "x", "action": "start", "options": 7}}'),
}


@pytest.mark.parametrize("reply", BAD_REPLIES)
def test_a_broken_service_never_reaches_the_job(puppet, impostor, reply):
    url, asked = impostor(BAD_REPLIES[reply])
    job = puppet(None, "import pathprof; pathprof.attach()", env={"PATHPROF_URL": url})
    wait_until(lambda: len(asked) >= (1 if reply == "silence" else 3))
    job.do("import jax\nwith jax.profiler.trace('own'): step()")
    job.tell("sys.exit(7)")
    assert job.wait() == 7
    assert "Traceback" not in job.output
    assert list(job.folder.glob("own/plugins/profile/*/*.xplane.pb"))


def test_bad_settings_are_named_and_do_no_harm(puppet):
    attach = "import pathprof; pathprof.attach()"
    job = puppet(None, attach, env={"PATHPROF_URL": "ftp://user:secret@127.0.0.1"})
    assert "http://" in job.output and "secret" not in job.output
    job = puppet(None, attach, env={"PATHPROF_YIELD_TIMEOUT": "soon"})
    assert "PATHPROF_YIELD_TIMEOUT must be a number" in job.output


def test_the_jobs_random_numbers_are_left_alone(puppet):
    setup = "import pathprof, random; random.seed(1); state = random.getstate(); pathprof.attach()"
    job = puppet(None, setup)
    job.wait_for_output("keeps trying")
    job.run_steps(20)
    assert job.ask("random.getstate() == state")


def test_a_trace_outlives_a_killed_service_and_ends_by_itself(service, puppet):
    job = puppet(service)
    trace = open_trace(service, job, duration_ms=2000)
    service.kill()
    job.do("while profiling(): step()")
    service.start()
    assert len(marked_steps(succeeded(service.wait(trace)))) >= 3
    service.wait_for_target()
    succeeded(service.stop_trace(open_trace(service, job)))


def test_a_frozen_service_holds_up_neither_the_job_nor_its_exit(service, puppet):
    job = puppet(service)
    open_trace(service, job)
    service.process.signal(signal.SIGSTOP)
    try:
        job.do("import jax\nwith jax.profiler.trace('own'): step()")
        job.tell("sys.exit(7)")
        assert job.wait() == 7
    finally:
        service.kill()


EXITS = {
    "return": ("sys.exit()", 0),
    "status": ("sys.exit(7)", 7),
    "exception": ("1 / 0", 1),
    "handled_sigterm": (
        "signal.signal(15, lambda *_: sys.exit(143)); os.kill(os.getpid(), 15)",
        143,
    ),
    "interrupt": ("os.kill(os.getpid(), 2); step()", -signal.SIGINT),
}


@pytest.mark.parametrize("python_tracer_level", [0, 1])
@pytest.mark.parametrize("way", EXITS)
def test_an_exit_keeps_both_the_trace_and_its_status(service, puppet, way, python_tracer_level):
    job = puppet(service, "import signal; signal.signal(2, signal.default_int_handler)")
    trace = open_trace(service, job, python_tracer_level=python_tracer_level)
    job.tell(EXITS[way][0])
    assert job.wait() == EXITS[way][1]
    trace = succeeded(service.wait(trace))
    assert "job_exited" in warning_codes(trace)
    assert len(marked_steps(trace)) >= 3
    service.wait_for_target(state="disconnected")


def signal_masks(job):
    """The signals that the process catches and ignores, as the kernel has them."""
    return re.findall(r"Sig(?:Cgt|Ign):.*", Path(f"/proc/{job.pid}/status").read_text())


def test_a_trace_changes_how_no_signal_is_handled(service, puppet):
    plain, job = puppet(None), puppet(service)
    trace = open_trace(service, job)
    assert signal_masks(job) == signal_masks(plain)
    succeeded(service.stop_trace(trace))


@pytest.mark.parametrize("way", ["holding_the_gil", "on_a_native_thread"])
def test_sigterm_kills_a_job_in_mid_trace(service, puppet, way):
    job = puppet(service, "import ctypes, threading")
    trace = open_trace(service, job)
    if way == "holding_the_gil":
        job.tell("""
            libc, mutex = ctypes.PyDLL(None), ctypes.create_string_buffer(128)
            libc.pthread_mutex_lock(mutex)
            say("stuck")
            libc.pthread_mutex_lock(mutex)
        """)
        job.wait_for_output("^stuck$")
        job.signal(signal.SIGTERM)
    else:
        pythons = job.ask("[thread.native_id for thread in threading.enumerate()]")
        tasks = {
            int(task.name): task / "status" for task in Path(f"/proc/{job.pid}/task").iterdir()
        }
        # Ours block all signals, so the kernel never chooses them.
        takers = {task for task in tasks if re.search(r"SigBlk:\s+0+\n", tasks[task].read_text())}
        native = min(takers - {*pythons})
        assert ctypes.CDLL(None).tgkill(job.pid, native, signal.SIGTERM) == 0
    assert job.wait() == -signal.SIGTERM
    service.cancel_trace(trace)


def test_the_jobs_own_trace_comes_first(service, puppet):
    job = puppet(service, "import jax")
    ours = open_trace(service, job)
    job.do("jax.profiler.start_trace('own'); train(2)")
    ours = succeeded(service.wait(ours))
    assert "preempted" in warning_codes(ours)
    assert len(marked_steps(ours)) >= 3

    service.wait_for_target(state="busy")
    service.post("/traces", {}).problem(409, "target_busy")
    job.do("jax.profiler.stop_trace()")
    (own,) = service.traces("source=job")
    assert len(marked_steps(succeeded(service.wait(own)))) >= 2
    service.wait_for_target()
    succeeded(service.stop_trace(open_trace(service, job)))


def test_a_trace_from_before_the_agent_came_is_left_alone(service, puppet):
    setup = "import jax, pathprof; jax.profiler.start_trace('own'); pathprof.attach()"
    job = puppet(service, setup, launcher=False)
    assert service.trace(duration_ms=50)["error"]["code"] == "target_busy"
    job.do("jax.profiler.stop_trace()")
    assert list(job.folder.glob("own/plugins/profile/*/*.xplane.pb"))


def test_a_stray_stop_fails_as_it_would_and_spares_our_trace(service, puppet):
    job = puppet(service, "import jax")
    alone = job.ask("raised(jax.profiler.stop_trace)")
    trace = open_trace(service, job)
    assert job.ask("raised(jax.profiler.stop_trace)") == alone == "RuntimeError: No profile started"
    assert job.ask("profiling()")
    succeeded(service.stop_trace(trace))


def test_profile_guided_optimisation_comes_first(service, puppet):
    job = puppet(service, "from jax._src.profiler import PGLEProfiler")
    trace = open_trace(service, job)
    job.do("runner = PGLEProfiler(1, 90)\nwith PGLEProfiler.trace(runner): step()")
    assert job.ask("runner.called_times") == 1
    assert "preempted" in warning_codes(succeeded(service.wait(trace)))


def test_a_job_that_traces_itself_all_the_time_never_collides_with_us(service, puppet):
    need_jax((0, 6, 2), "ProfileOptions")
    job = puppet(service, "import jax, random")
    job.do("""
        plain_step, chance = step, random.Random(1)
        options = jax.profiler.ProfileOptions()
        options.python_tracer_level = 0
        def step():
            time.sleep(chance.uniform(0, 0.05))
            with jax.profiler.trace("own", profiler_options=options):
                plain_step()
    """)
    for _ in range(20):
        trace = service.trace(duration_ms=20, queue=True)
        assert trace["state"] == "succeeded" or trace["error"]["code"] in (
            "target_busy",
            "empty_trace",
        )
    job.do("step = plain_step")
    assert all(trace["state"] != "failed" for trace in service.traces("source=job"))


def test_beside_jaxs_profiler_server_the_second_capture_fails_and_nothing_else(serve, puppet):
    """Google's ML Diagnostics starts that server in the job, and captures through it."""
    need_jax((0, 9, 2), "profiler server that can be stopped in mid-capture")
    port = free_port()
    service, other_tool = serve(), serve("--target", f"grpc://127.0.0.1:{port}")
    job = puppet(service, f"import jax; server = jax.profiler.start_server({port})")

    ours = open_trace(service, job)
    failed(other_tool.trace(duration_ms=100), "target_busy")
    job.run_steps(3)
    assert len(marked_steps(succeeded(service.stop_trace(ours)))) >= 6

    theirs = other_tool.start_trace(duration_ms=30_000)
    time.sleep(3)  # Nothing shows when JAX's server has begun, and a probe could get there first.
    failed(service.trace(duration_ms=10), "target_busy")
    job.run_steps(3)
    assert marked_steps(succeeded(other_tool.stop_trace(theirs)))
    service.good_trace(duration_ms=200)
