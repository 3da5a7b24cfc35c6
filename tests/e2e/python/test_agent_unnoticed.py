"""A job can't tell that the agent is there: each program does the same with plain Python.

The programs are in support/agent_jobs/ordinary.
"""

import json
import shutil
import threading
import zipapp
from typing import NamedTuple

import pytest
from agent_jobs import FOLDER
from agent_jobs.fixtures import *  # noqa: F403
from harness import JOB_PYTHON, ROOT, run, wait_until
from standins import Listener

PROGRAMS = FOLDER / "ordinary"
ATTACH = 'if __import__("os").environ.get("PATHPROF_CALL"): __import__("pathprof").attach()\n'
FORMS = {
    "script": ["./app/train.py"],
    "module": ["-m", "app.train"],
    "folder": ["app"],
    "archive": ["app.pyz"],
    "compiled": ["app/train.pyc"],
}
WAYS = ["launcher", "launcher_in_place", "autoattach", "call"]


class Outcome(NamedTuple):
    status: int
    stdout: str
    stderr: str
    files: dict


def names(kind):
    return sorted(file.stem for file in (PROGRAMS / kind).glob("*.py"))


class Comparison:
    """Runs one program in several ways, each time in a new folder with the same path."""

    def __init__(self, folder, source, form="script"):
        self.folder, self.source, self.form = folder, ATTACH + source, form
        self.beside = {}  # More files for the working folder.
        self.sitecustomize = ""

    def run(self, way=None, options=(), listener=None, typed="", env=None):
        """With a listener, the program's `warm_up` lasts until the agent has told it of JAX."""
        work, ready = self.folder / "work", self.folder / "ready"
        before = self._lay_out(work)
        ready.unlink(missing_ok=True)
        if listener:
            threading.Thread(target=_touch_once_recorded, args=[ready, listener]).start()
        else:
            ready.touch()
        variables = {
            "PYTHONPATH": f"{self._site(way)}:{ROOT / 'python'}:{PROGRAMS}",
            "PYTHONUNBUFFERED": None,
            "PATHPROF_CALL": 1 if way == "call" else None,
            "READY": ready,
            **(listener.agent_env if listener else {}),
            **(env or {}),
        }
        launcher = ["-m", "pathprof"] if way and way.startswith("launcher") else []
        command = JOB_PYTHON, *options, *launcher, *FORMS[self.form], "-m", "--help", "a b"
        result = run(*command, env=variables, cwd=work, input=typed)
        new = (file for file in set(work.rglob("*")) - before if "__pycache__" not in file.parts)
        files = {file.name: file.read_bytes() for file in new if file.is_file()}
        return Outcome(result.returncode, result.stdout, result.stderr, files)

    def _lay_out(self, work):
        shutil.rmtree(work, ignore_errors=True)
        (app := work / "app").mkdir(parents=True)
        for name in "train.py", "__main__.py":
            (app / name).write_text(self.source)
        for name, text in self.beside.items():
            (work / name).write_text(text)
        if self.form == "archive":
            zipapp.create_archive(app)
        if self.form == "compiled":
            run(JOB_PYTHON, "-m", "compileall", "-b", "train.py", cwd=app, check=True)
        return set(work.rglob("*"))

    def _site(self, way):
        """The path's first folder. A sitecustomize of the job's keeps the launcher in place."""
        site, package = self.folder / "site", self.folder / "pathprof"
        shutil.rmtree(site, ignore_errors=True)
        site.mkdir()
        if way == "autoattach":
            shutil.copy(ROOT / "python/autoattach/sitecustomize.py", site)
            package.unlink(missing_ok=True)
            package.symlink_to(ROOT / "python/pathprof")
        elif way == "launcher_in_place" or self.sitecustomize:
            (site / "sitecustomize.py").write_text(self.sitecustomize)
        return site


def _touch_once_recorded(file, listener):
    wait_until(lambda: listener.polls and listener.find("set", key="platform"), "the agent")
    file.touch()


def read(kind, name):
    return (PROGRAMS / kind / f"{name}.py").read_text()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", names("without_jax"))
def test_a_program_starts_and_ends_as_with_plain_python(tmp_path, name, form):
    program = Comparison(tmp_path, read("without_jax", name), form)
    plain = program.run()
    assert plain.stdout or plain.files
    for way in WAYS:
        if (way, name) != ("launcher_in_place", "looks_at_its_start"):
            assert program.run(way) == plain, way


@pytest.mark.parametrize("name", names("with_jax"))
def test_a_job_runs_beside_a_working_agent_as_with_plain_python(tmp_path, name):
    program = Comparison(tmp_path, read("with_jax", name))
    plain = program.run()
    assert (plain.status, bool(plain.stdout)) == (0, True) or "Error: " in plain.stderr
    for way in "launcher", "autoattach", "call":
        with Listener() as listener:
            is_heard = name != "cannot_import_it"
            assert program.run(way, listener=listener if is_heard else None) == plain, way


@pytest.mark.parametrize("form", ["script", "module"])
@pytest.mark.parametrize("way", ["launcher", "launcher_in_place"])
def test_modules_in_the_working_folder_are_not_the_launchers(tmp_path, way, form):
    program = Comparison(tmp_path, "import logging, random; print(logging, random)", form)
    shadowed = "logging", "random", "typing", "socket", "json", "struct", "enum"
    program.beside = {f"{name}.py": "print('importing', __name__)" for name in shadowed}
    plain = program.run()
    assert plain.status == 0 and program.run(way) == plain


@pytest.mark.parametrize("attacher", ["main", "other"])
def test_a_thread_that_imports_beside_the_agent_gets_one_copy_of_each_module(tmp_path, attacher):
    """It misses none meanwhile, and the job's own `opcode` still comes before Python's.

    Attaching does without `typing`: while that loads, another thread can't define a dataclass.
    """
    (tmp_path / "opcode.py").write_text("is_jobs = True")
    (tmp_path / "train.py").write_text("""if True:
        import importlib, pathprof, sys, threading

        midway, before, seen = threading.Barrier(2, timeout=60), set(sys.modules), []

        class Waits:
            def find_spec(self, name, *_):
                if name == "pathprof._agent.herald":
                    midway.wait(), midway.wait()

        def look():
            midway.wait()
            print(before - set(sys.modules))
            seen.append(__import__("ctypes"))
            midway.wait()

        sys.meta_path.insert(0, Waits())
        first, second = (pathprof.attach, look)[:: 1 if sys.argv[1] == "main" else -1]
        (thread := threading.Thread(target=second)).start()
        first()
        thread.join()
        print(seen == [__import__("ctypes")], __import__("opcode").is_jobs)
        print("typing" in set(sys.modules) - before)
    """)
    with Listener() as listener:
        env = {"PYTHONPATH": ROOT / "python", **listener.agent_env}
        result = run(JOB_PYTHON, "train.py", attacher, cwd=tmp_path, env=env)
    assert result.stdout == "set()\nTrue True\nFalse\n", result.stderr


@pytest.mark.parametrize(
    "options",
    [["-i"], ["-OO", "-Xdev"], ["-W", "error", "-bu"], ["-S"], ["-Xutf8=0"]],
    ids=" ".join,
)
def test_pythons_options_hold_for_the_program(tmp_path, options):
    program = Comparison(tmp_path, read("without_jax", "looks_at_itself") + "answer = 42")
    how = {"options": options, "typed": "answer\n", "env": {"LANG": "C"}}
    plain = program.run(**how)
    assert plain.status == 0 and program.run("launcher", **how) == plain


def test_the_jobs_sitecustomize_runs_once(tmp_path):
    program = Comparison(tmp_path, "print('training')")
    program.sitecustomize = "print('customising', flush=True)"
    assert program.run("launcher").stdout == "customising\ntraining\n"


@pytest.mark.parametrize(
    "launcher",
    [["-umpathprof"], ["-um", "pathprof"], ["-m", "cProfile", "-o", "out", "-m", "pathprof"]],
)
@pytest.mark.parametrize("path", [None, ""])
def test_the_launcher_attaches_however_it_is_started(tmp_path, launcher, path):
    (tmp_path / "pathprof").symlink_to(ROOT / "python/pathprof")
    source = "from os import environ as e; print(repr(e.get('PYTHONPATH')), *e)"
    (tmp_path / "train.py").write_text(source)
    result = run(JOB_PYTHON, *launcher, "train.py", cwd=tmp_path, env={"PYTHONPATH": path})
    found, *variables = result.stdout.split()
    assert found == repr(path) and "PATHPROF_ATTACHED_PID" in variables
    assert (tmp_path / "out").exists() == ("cProfile" in launcher)


def test_no_hook_swallows_what_a_signals_handler_raises(tmp_path, keep):
    program = Comparison(tmp_path, (FOLDER / "preempted.py").read_text())
    outcome = program.run("launcher", listener=keep(Listener()))
    assert outcome.status == 0, outcome.stderr
    counts = json.loads(outcome.stdout)
    assert counts.pop("collection") == [0, 0]  # Python would drop them, so none may land there.
    assert all(raised == arrived > 0 for raised, arrived in counts.values()), outcome.stdout


def test_a_fork_runs_none_of_our_code_for_python_would_drop_its_exceptions(tmp_path, keep):
    source = """if True:
        import os, sys, warnings
        from common import warm_up

        warm_up()
        warnings.simplefilter("ignore")
        files = set()
        os.register_at_fork(after_in_child=lambda: print(*files, flush=True))
        sys.setprofile(lambda frame, *_: files.add(frame.f_code.co_filename))
        if not os.fork():
            os._exit(0)
        os.wait()
    """
    stdout = Comparison(tmp_path, source).run("launcher", listener=keep(Listener())).stdout
    assert "/threading.py" in stdout and str(ROOT / "python") not in stdout


def test_a_thread_of_ours_that_logs_stays_unlisted(puppet):
    job = puppet(None, "import logging, pathprof, threading; pathprof.attach()")
    job.wait_for_output("keeps trying")
    assert job.ask("[thread.name for thread in threading.enumerate()]") == ["MainThread"]


def test_a_fault_in_any_hook_stays_ours(puppet, service):
    job = puppet(service, "import jax, pathprof")
    job.do("""
        from pathprof._job import step_log
        from pathprof._recorder import compiles, programs

        def fail(*_, **__):
            raise ValueError("a fault of pathprof's")

        step_log.StepLog.mark = compiles.Compiles.on_event = programs.Programs._count = fail
        for _ in range(3):
            step(), pathprof.step(), jax.jit(lambda x: x + 1)(1)
    """)
    assert job.running and "fault" not in job.output
