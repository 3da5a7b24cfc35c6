"""The stacks of a job's children, read from outside them, on each Python that we have."""

import os
import textwrap

import pytest
from harness import JOB_PYTHON

NAMED = (os.environ.get(f"PATHPROF_{name}", "") for name in ("LIBRARY_PYTHON", "OTHER_PYTHONS"))
PYTHONS = [JOB_PYTHON, *filter(None, os.pathsep.join(NAMED).split(os.pathsep))]

PRELUDE = '''
import json, multiprocessing, os, subprocess, sys, threading, time, traceback
from pathprof._recorder import child_stacks, children, line_tables

def until(condition):
    deadline = time.monotonic() + 20
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return value

def hang():
    """Leaves its true stack in a file."""
    publish(here()) or time.sleep(600)

def publish(stack):
    with open(f"{os.getpid()}.part", "w") as file:
        json.dump(stack, file)
    os.rename(file.name, f"{os.getpid()}.json")

def here():
    frames = traceback.walk_stack(sys._getframe(1))
    return [(frame.f_code.co_filename, frame.f_code.co_name, line) for frame, line in frames]

def true_stack(pid):
    until(lambda: os.path.exists(f"{pid}.json"))
    with open(f"{pid}.json") as file:
        return list(map(tuple, json.load(file)))

def assert_is_read(pid):
    expected = true_stack(pid)[:64]
    until(lambda: children.stack_of(pid) == expected)

def fork(work, *arguments):
    if pid := os.fork():
        return pid
    work(*arguments)
    os._exit(0)
'''


@pytest.fixture(params=PYTHONS)
def check(request, spawn, tmp_path, monkeypatch):
    """Runs a script that defines `main`, on a thread as the agent would, and ends its children."""
    monkeypatch.chdir(tmp_path)

    def run(source, prelude=PRELUDE):
        ending = """
            if __name__ == "__main__":
                from concurrent.futures import ThreadPoolExecutor
                ThreadPoolExecutor().submit(main).result()
                os._exit(0)
        """
        script = tmp_path / "job.py"
        script.write_text(prelude + textwrap.dedent(source) + textwrap.dedent(ending))
        job = spawn(request.param, script)
        assert job.wait() == 0, job.output

    return run


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_worker_is_read(check, method):
    check(f"""
        def main():
            worker = multiprocessing.get_context({method!r}).Process(target=hang, daemon=True)
            worker.start()
            assert_is_read(worker.pid)
            assert worker.pid in children.pids()
            assert children.is_fork(worker.pid) == {method == "fork"}
    """)


def test_of_a_subprocess_only_the_main_thread_and_the_short_name_are_read(check):
    check("""
        def with_threads():
            for _ in range(3):
                threading.Thread(target=time.sleep, args=[600]).start()
            hang()

        def main():
            command = sys.executable, "-c", "import job; job.with_threads()", "--token=secret"
            pid = subprocess.Popen(command).pid
            assert_is_read(pid)
            assert children.command_of(pid) == os.path.basename(sys.executable)[:15]
            assert not children.is_fork(pid)
    """)


def test_every_kind_of_frame_is_read(check):
    check(r"""
        import asyncio

        class Größe:
            def __init__(self, then):
                then()

        def 读取():
            for then in [int] * 100 + [hang]:  # A warm call of a class gets a hidden frame.
                Größe(then)
            yield

        async def serve():
            source = "\n" * 5000 + "sorted([1], key=lambda _: [x for x in 读取()])"
            exec(compile(source, "\U0001f40d\udcff.py", "exec"))

        def descend(depth):
            return list(map(descend, [depth - 1])) if depth else hang()

        def main():
            assert_is_read(fork(lambda: asyncio.run(serve())))
            assert_is_read(fork(descend, 150))
    """)


def test_lines_are_those_that_python_finds(check):
    check("""
        import argparse

        def compare(code):
            for start, end, line in code.co_lines():
                for offset in (start, end - 2) if end > start else ():
                    found = line_tables.line_at(code.co_linetable, code.co_firstlineno, offset)
                    assert found == line, (code, offset)
            for inner in code.co_consts:
                if isinstance(inner, type(code)):
                    compare(inner)

        def main():
            compare(argparse.__loader__.get_code("argparse"))
    """)


def test_a_child_that_runs_gives_only_calls_that_it_makes(check):
    check("""
        def churn():
            while True:
                source = "def outer(): inner()\\ndef inner(): ['secret' + str(n) for n in range(9)]"
                exec(source + "\\nouter()", {})

        def main():
            pid = fork(churn)
            until(lambda: children.cpu_seconds([pid]) > 0.05)
            stacks = list(filter(None, (children.stack_of(pid) for _ in range(300))))
            known = {name for _, name, _ in here()} | {"fork", "churn", "<module>", "<listcomp>"}
            assert stacks and "secret" not in str(stacks)
            assert {name for stack in stacks for _, name, _ in stack} <= known | {"outer", "inner"}
    """)


def test_torn_memory_gives_no_exception_and_no_endless_work(check):
    check("""
        import random

        def main():
            pid, chance, pread, reads = fork(hang), random.Random(0), os.pread, []
            assert_is_read(pid)

            def torn(memory, size, address):
                reads.append(size)
                data = bytearray(pread(memory, size, address))
                if data and chance.random() < 0.03:
                    data[chance.randrange(len(data))] = chance.randrange(256)
                    loop = (address - 8).to_bytes(8, "little") * (size // 8)
                    data = chance.choice([data, data[:-1], b"", loop, b"\\xff" * size])
                return bytes(data)

            os.pread = torn
            for _ in range(500):
                reads.clear()
                assert len(children.stack_of(pid) or []) <= 64
                assert len(reads) < 4000 and max(reads) <= 65_536
    """)


def test_a_wrong_layout_gives_no_stack(check):
    check("""
        def main():
            pid, version = fork(hang), sys.version_info[:2]
            true_stack(pid)
            right = child_stacks._LAYOUTS.pop(version)
            assert children.stack_of(pid) is None
            for field, at in right._asdict().items():
                if at is not None and field != "owner":
                    wrong = (*at[:-1], at[-1] + 24) if isinstance(at, tuple) else at + 24
                    child_stacks._LAYOUTS[version] = right._replace(**{field: wrong})
                    assert children.stack_of(pid) is None, field
            child_stacks._LAYOUTS[version] = right
            assert_is_read(pid)
    """)


def test_other_programs_and_ended_children_have_no_stack_and_keep_their_status(check):
    check("""
        def main():
            assert children.pids() == []
            other, ended = subprocess.Popen(["sleep", "600"]).pid, fork(os._exit, 7)
            until(lambda: children.pids() == [other] and children.command_of(other) == "sleep")
            assert children.stack_of(other) is children.stack_of(ended) is None
            assert os.waitstatus_to_exitcode(os.waitpid(ended, 0)[1]) == 7
            assert children.stack_of(ended) is None and not children.is_fork(ended)
            assert (children.command_of(ended), children.cpu_seconds([ended])) == ("", 0)
    """)


def test_descendants_come_nearest_first_up_to_a_limit(check):
    check("""
        def with_a_child():
            with open("/proc/self/comm", "w") as name:
                name.write("a) Z 1 (b")
            fork(hang)
            hang()

        def main():
            first = fork(with_a_child)
            until(lambda: len(children.pids()) == 2)
            second = fork(hang)
            *near, far = children.pids()
            assert set(near) == {first, second} and children.is_fork(far)
            assert children.command_of(first) == "a) Z 1 (b"
            assert_is_read(far)
            children.MAX_CHILDREN = 2
            assert children.pids() == near
    """)


def test_it_imports_little_and_nothing_later(check):
    prelude = "import __future__, collections, ctypes, functools, itertools, os, sys, types\n"
    check(
        """
        import pathprof._recorder
        before = set(sys.modules)
        from pathprof._recorder import children
        assert all(name.startswith("pathprof._recorder.") for name in set(sys.modules) - before)
        loaded, (empty, _) = set(sys.modules), os.pipe()
        if not (pid := os.fork()):
            os.read(empty, 1)
        assert children.stack_of(pid) and children.command_of(pid) and children.is_fork(pid)
        assert children.cpu_seconds(children.pids()) < 1
        assert set(sys.modules) == loaded
        main = int
        """,
        prelude,
    )
