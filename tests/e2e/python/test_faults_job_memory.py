"""A trace never runs the job out of memory, and gives back what it took."""

import re
import resource
from pathlib import Path

import pytest
from agent_jobs import marked_steps, open_trace
from agent_jobs.fixtures import *  # noqa: F403
from harness import PATIENCE, failed, succeeded, wait_until, warning_codes
from pathprof._agent import memory
from pathprof._job.room import MB, Room, _mounts

# Hundreds of thousands of tiny ops a second, each of which is an event.
DENSE = """
    import jax
    spin = jax.jit(lambda x: jax.lax.fori_loop(0, 200, lambda _, x: jax.numpy.tanh(x @ x) + 1, x))
    matrix = jax.numpy.ones((48, 48))

    def step():
        with jax.profiler.StepTraceAnnotation("train", step_num=next(numbers)):
            spin(matrix).block_until_ready()
"""
LIMITS = {"VmData": resource.RLIMIT_DATA, "VmSize": resource.RLIMIT_AS}


def size(job, kind="VmRSS"):
    return int(re.search(rf"{kind}:\s*(\d+)", Path(f"/proc/{job.pid}/status").read_text())[1]) << 10


def leave_room(job, megabytes, kind="VmData"):
    resource.prlimit(job.pid, LIMITS[kind], (size(job, kind) + megabytes * MB, -1))


def trace_until_the_limit(service, job, seconds_to_shrink):
    before = size(job)
    trace = succeeded(service.trace(duration_ms=0))
    assert "memory_limit" in warning_codes(trace)
    assert marked_steps(trace)
    wait_until(lambda: size(job) < 1.1 * before, "the job to shrink", seconds_to_shrink)
    job.run_steps(3)


@pytest.mark.parametrize("kind", LIMITS)
def test_a_trace_ends_before_the_room_does(service, puppet, kind):
    job = puppet(service, DENSE)
    job.run_steps(50)
    leave_room(job, 300, kind)
    trace_until_the_limit(service, job, PATIENCE)


@pytest.mark.parametrize("megabytes", [300, 600, 1200])
def test_it_does_so_twenty_times_out_of_twenty(service, puppet, megabytes, full):
    if not full:
        pytest.skip("twenty runs take minutes: ./run prove")
    for _ in range(20):
        job = puppet(service, DENSE)
        job.run_steps(50)
        leave_room(job, megabytes)
        trace_until_the_limit(service, job, 5)
        job.tell("sys.exit()")
        assert job.wait() == 0


def test_with_no_room_the_trace_fails_before_it_starts(service, puppet):
    job = puppet(service)
    job.run_steps(10)
    leave_room(job, 40)
    message = failed(service.trace(duration_ms=50), "target_error")["message"]
    assert "no memory to spare" in message and "RLIMIT_DATA" in message

    leave_room(job, 400)
    service.wait_for_target()
    assert "memory_limit" not in warning_codes(service.stop_trace(open_trace(service, job)))


def test_a_long_python_trace_is_warned_of(service, puppet):
    def warns(trace):
        return "long_python_trace" in warning_codes(trace)

    puppet(service)
    for length in {"duration_ms": 0}, {"duration_ms": 30_000}, {"steps": 1000}:
        assert warns(service.dry_run(python_tracer_level=1, **length))
        assert not warns(service.dry_run(**length))
    for length in {}, {"steps": 5}:
        assert not warns(service.dry_run(python_tracer_level=1, **length))
    assert warns(service.cancel_trace(service.start_trace(python_tracer_level=1, duration_ms=0)))


class Machine:
    """A /proc and a /sys/fs/cgroup in a folder, since a test may not make real cgroups."""

    def __init__(self, folder):
        self.folder, self.proc = folder, folder / "proc"
        self.set(heap=100, available=64_000)

    def write(self, name, *lines):
        (file := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text("".join(f"{line}\n" for line in lines))

    def set(self, heap, available):
        self.write("proc/self/status", f"VmRSS:\t{heap + 50 << 10} kB", f"RssFile:\t{50 << 10} kB")
        self.write("proc/meminfo", f"MemAvailable: {available << 10} kB")

    def mount(self, membership, root, kind):
        self.write("proc/self/cgroup", "5:cpu,cpuacct:/other", membership)
        self.write(
            "proc/self/mountinfo", f"40 36 0:36 {root} {self.folder}/cg rw shared:9 - {kind}"
        )

    def least_room(self):
        return min(Room(self.proc).measure().values()) // MB


@pytest.fixture
def machine(tmp_path):
    _mounts.cache_clear()  # An earlier test's folder may have had the same name.
    return Machine(tmp_path)


def test_the_room_under_cgroup_v2_is_the_least_of_all_ancestors(machine):
    machine.mount("0::/pod/job", "/", "cgroup2 cgroup2 rw")
    for group, limit, used in ("pod/job", "max", 500), ("pod", 2000 * MB, 1900):
        machine.write(f"cg/{group}/memory.max", limit)
        machine.write(f"cg/{group}/memory.high", "max")
        machine.write(f"cg/{group}/memory.current", used * MB)
        machine.write(f"cg/{group}/memory.stat", f"active_file {100 * MB}", f"shmem {50 * MB}")
    assert machine.least_room() == 200
    machine.write("cg/pod/job/memory.high", 550 * MB)
    assert machine.least_room() == 150


@pytest.mark.parametrize(("root", "folder"), [("/", "cg/docker/abc"), ("/docker/abc", "cg")])
def test_the_room_under_cgroup_v1_counts_the_file_cache(machine, root, folder):
    machine.mount("4:memory:/docker/abc", root, "cgroup cgroup rw,memory")
    machine.write(f"{folder}/memory.limit_in_bytes", 9223372036854771712)
    machine.write(f"{folder}/memory.usage_in_bytes", 990 * MB)
    machine.write(f"{folder}/memory.stat", f"total_inactive_file {300 * MB}")
    assert machine.least_room() == 64_000
    machine.write(f"{folder}/memory.limit_in_bytes", 1000 * MB)
    assert machine.least_room() == 310


@pytest.mark.parametrize(
    ("grown", "others_took", "ends"),
    [(30, 0, False), (80, 0, True), (30, 90, True), (1, 500, False), (1, 960, True)],
)
def test_neighbours_that_trace_too_share_the_room(machine, monkeypatch, grown, others_took, ends):
    monkeypatch.setattr(memory, "Room", lambda: Room(machine.proc))
    machine.set(heap=100, available=1000)
    budget = memory.Budget()
    machine.set(heap=100 + grown, available=1000 - grown - others_took)
    assert bool(budget.check()) == ends


def test_the_room_is_checked_less_often_only_while_all_of_it_is_ample(machine, monkeypatch):
    def seconds_to_next_check(grown, cgroup_limit):
        machine.set(heap=100 + grown, available=64_000 - grown)
        machine.write("cg/memory.max", cgroup_limit * MB)
        assert budget.check() is None
        return budget.check_seconds

    monkeypatch.setattr(memory, "Room", lambda: Room(machine.proc))
    machine.mount("0::/", "/", "cgroup2 cgroup2 rw")
    machine.write("cg/memory.max", 100_000 * MB)
    machine.write("cg/memory.current", 0)
    budget = memory.Budget()
    assert budget.check_seconds == 0.025
    assert seconds_to_next_check(grown=0, cgroup_limit=100_000) == 0.1
    assert seconds_to_next_check(grown=0, cgroup_limit=14_000) == 0.025
    assert seconds_to_next_check(grown=3500, cgroup_limit=100_000) == 0.1
    assert seconds_to_next_check(grown=3600, cgroup_limit=100_000) == 0.025
