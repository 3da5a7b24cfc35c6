"""`pathprof run` as a process: the job must not be able to tell that it has a parent in between."""

import ast
import contextlib
import json
import os
import pty
import re
import resource
import select
import shlex
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import BINARY, PATIENCE, ROOT, Client, environment, is_listening, run, wait_until

INHERITED = "pathprof/_launcher/inherited"
WHERE = "import pathprof; print(pathprof.__file__)"
VARIABLES = "import json, os; print(json.dumps(dict(os.environ)))"
MARKER = signal.SIGRTMAX

# Prints each signal that it gets. It blocks them first, so that none is lost or ends it.
LISTENER = """
import os, signal
heard = signal.valid_signals() - {signal.SIGTSTP}
signal.pthread_sigmask(signal.SIG_BLOCK, heard)
print("ready", os.getpid(), os.environ["PATHPROF_URL"])
while True:
    print("got", signal.sigwaitinfo(heard).si_signo)
"""


@pytest.fixture
def env(tmp_path):
    """No package is installed. The temporary folder must be empty again after each test."""
    (tmp_path / "tmp").mkdir()
    yield {
        "PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin",
        "PYTHONPATH": None,
        "TMPDIR": tmp_path / "tmp",
        "HOME": tmp_path / "home",
    }
    wait_until(lambda: not list((tmp_path / "tmp").glob("pathprof-*")), "the run's folder to go")


@pytest.fixture
def pathprof_run(env, tmp_path):
    def run_it(*words, status=0, variables=None, **options):
        result = run(BINARY, "run", *words, env=env | (variables or {}), cwd=tmp_path, **options)
        assert result.returncode == status, result.stderr
        return result

    return run_it


@pytest.fixture
def python(pathprof_run):
    """Runs source code, and returns what it printed."""
    return lambda source, **options: pathprof_run("--", "python", "-c", source, **options).stdout


@pytest.fixture
def listener(env, spawn):
    """Starts a job that prints its signals. Adds the job's pid and the service's port."""

    def start(first=""):
        process = spawn(BINARY, "run", "--", "python", "-c", first + LISTENER, env=env)
        found = process.wait_for_output(r"ready (\d+) http://127.0.0.1:(\d+)\n")
        process.job, process.port = map(int, found.groups())
        return process

    return start


def heard(process):
    """All that the job has got. Signals are taken in order of number, so the marker comes last."""
    markers = process.output.count(f"got {MARKER}\n")
    process.signal(MARKER)
    wait_until(lambda: process.output.count(f"got {MARKER}\n") > markers, "the marker")
    return [n for n in map(int, re.findall(r"got (\d+)", process.output)) if n != MARKER]


def state(pid):
    """As ps has it, and Z for a process that has gone too."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    return "Z"


def children(pid):
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def await_state(states, *pids):
    wait_until(lambda: all(state(pid) in states for pid in pids), f"{pids} to be in {states}")


@pytest.mark.parametrize(
    "job", [["job.py"], ["-m", "job"], ["-mjob"], ["--", "python", "job.py"]], ids=" ".join
)
def test_all_that_follows_the_job_is_its_own(pathprof_run, tmp_path, job):
    (tmp_path / "job.py").write_text("import sys; print(ascii([sys.prefix, *sys.argv[1:]]))")
    words = ["--help", "--json", "/no/where", "--", "-m", "", "a b", "\udcff"]
    result = pathprof_run("--no-trace", "--json", "a.json", "--report=a.html", *job, *words)
    assert ast.literal_eval(result.stdout) == [sys.prefix, *words]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "name the job"),
        (["-m"], "-m must be followed by a module"),
        (["--"], "-- must be followed by a command"),
        (["--jsno", "a", "job.py"], "the nearest is --json"),
        (["--json", "--", "true"], "--json needs a value"),
        (["--json", "absent/a.json", "job.py"], "cannot write absent/a.json: No such file"),
        (["--report", "job.py/a.html", "job.py"], "cannot write job.py/a.html: Not a directory"),
        (["--record", "tmp", "job.py"], "cannot write tmp: Is a directory"),
    ],
)
def test_a_misuse_is_refused_before_the_job_starts(pathprof_run, tmp_path, words, message):
    (tmp_path / "job.py").write_text("print('ran')")
    result = pathprof_run(*words, status=2)
    assert message in result.stderr
    assert not result.stdout


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write anywhere")
def test_a_folder_that_cannot_be_written_is_refused(pathprof_run, tmp_path):
    (tmp_path / "closed").mkdir(0o500)
    assert "denied" in pathprof_run("--json", "closed/a.json", "--", "true", status=2).stderr


def test_a_program_that_cannot_start_has_a_shells_status(pathprof_run, tmp_path):
    (tmp_path / "job.py").write_text("print('ran')")
    bare = {"PATH": tmp_path}
    assert "no python or python3" in pathprof_run("job.py", status=127, variables=bare).stderr
    assert "cannot run absent" in pathprof_run("--", "absent", status=127, variables=bare).stderr
    assert "Permission denied" in pathprof_run("--", "./job.py", status=126).stderr
    (tmp_path / "python3").symlink_to(sys.executable)
    assert pathprof_run("job.py", variables=bare).stdout == "ran\n"


def test_the_job_does_not_start_without_a_temporary_folder(pathprof_run, tmp_path):
    result = pathprof_run("--", "echo", "ran", status=1, variables={"TMPDIR": tmp_path / "absent"})
    assert "Set TMPDIR" in result.stderr
    assert not result.stdout


def test_the_package_is_unpacked_once_and_mended(python, tmp_path):
    package = Path(python(WHERE).strip()).parent
    assert package.parent.parent == tmp_path / "home/.cache/pathprof"
    assert package.parent.stat().st_mode & 0o777 == 0o700

    def sources(folder):
        return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.py")}

    def times():
        return {path: path.stat().st_mtime_ns for path in package.rglob("*")}

    before = times()
    assert any(path.suffix == ".pyc" for path in before)
    python(WHERE)
    assert times() == before
    (package / "__init__.py").write_text("")
    shutil.rmtree(package / "_agent")
    python(WHERE)
    assert sources(package) == sources(ROOT / "python/pathprof")


def test_several_runs_unpack_at_once(python, tmp_path):
    source = f"import pathprof._agent.agent, pathprof._recorder.recorder; {WHERE}"
    variables = {"XDG_CACHE_HOME": tmp_path / "cache"}
    with ThreadPoolExecutor(4) as pool:
        (place,) = set(pool.map(lambda _: python(source, variables=variables), range(4)))
    assert place.startswith(f"{tmp_path}/cache/pathprof/")


@pytest.mark.parametrize("flaw", ["a file", "open to all", "another's", "a:colon", "no home"])
def test_a_cache_that_will_not_do_is_left_for_the_runs_folder(python, tmp_path, flaw):
    cache = tmp_path / flaw
    cache.touch() if flaw == "a file" else cache.mkdir()
    if flaw == "open to all":
        cache.chmod(0o777)
    if flaw == "another's":
        if os.geteuid() != 0:
            pytest.skip("only root can give a folder away")
        os.chown(cache, 12345, 12345)
    variables = {"HOME": None} if flaw == "no home" else {"XDG_CACHE_HOME": cache}
    assert python(WHERE, variables=variables).startswith(f"{tmp_path}/tmp/pathprof-")
    assert not list(tmp_path.rglob("*.py"))


def test_the_hidden_sitecustomize_runs_and_an_installed_package_does_not(python, tmp_path):
    site = tmp_path / "site"
    site.mkdir()
    (site / "pathprof.py").write_text("print('installed')")
    (site / "sitecustomize.py").write_text("print('hidden')")
    source = "import sys, sitecustomize, pathprof; print(sitecustomize.__file__, *sys.path[1:2])"
    output = python(source, variables={"PYTHONPATH": site})
    assert output == f"hidden\n{site}/sitecustomize.py {site}\n"


def test_the_sitecustomize_keeps_to_old_syntax():
    source = (ROOT / "python" / INHERITED / "sitecustomize.py").read_text()
    tree = ast.parse(source, feature_version=(3, 4))
    assert not any(isinstance(node, ast.JoinedStr) for node in ast.walk(tree))


def test_each_python_of_a_job_is_attached_to_the_same_run(pathprof_run):
    source = (
        "import os, sys; print('pathprof._agent.ways_in' in sys.modules, os.getenv('PATHPROF_RUN'))"
    )
    command = ["--", "sh", "-c", 'python -c "$0"; python -c "$0"', source]
    first, second = (set(pathprof_run(*command).stdout.splitlines()) for _ in range(2))
    assert len(first) == len(second) == 1
    assert first != second
    assert re.fullmatch("True [0-9a-f]{32}", first.pop())


def test_the_users_settings_reach_neither_the_service_nor_the_agent(python, tmp_path):
    mine = ["TOKEN", "AGENT_TOKEN", "TRIGGER_TOKEN", "TOKEN_FILE", "TARGET", "RUN", "LISTEN"]
    mine += ["DATA_DIR", "RULES", "GCS", "MIN_FREE_BYTES", "RECORDER"]
    variables = {f"PATHPROF_{name}": "mine" for name in mine}
    variables |= {"PATHWAYS_PROFILING_ALLOWED_GCS_BUCKETS": "mine", "PYTHONPATH": ""}
    seen = json.loads(python(VARIABLES, variables=variables))
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+", seen["PATHPROF_URL"])
    assert "mine" not in (seen["PATHPROF_TOKEN"], seen["PATHPROF_RUN"])
    assert seen["PATHPROF_TARGET"] == "default"
    assert not {"PATHPROF_TOKEN_FILE", "PATHPROF_RECORDER"} & set(seen)
    assert re.fullmatch(f"[^:]+/{INHERITED}", seen["PYTHONPATH"])
    assert seen["PATHWAYS_PROFILING_ALLOWED_GCS_BUCKETS"] == "mine"
    assert not (tmp_path / "mine").exists()


def test_the_service_is_private_and_lasts_as_long_as_the_job(spawn, env, tmp_path):
    job = 'echo "$PATHPROF_URL $PATHPROF_TOKEN"; read line'
    floor = {"PATHPROF_MIN_FREE_BYTES": 1 << 60}
    process = spawn(BINARY, "run", "--", "sh", "-c", job, env=env | floor)
    port, token = process.wait_for_output(r":(\d+) (\w+)\n").groups()
    Client(int(port)).get("/traces").expect(401)
    Client(int(port), token).get("/traces").expect(403)
    Client(int(port), token).post("/agent/v1/poll", {}).expect(400)
    (folder,) = (tmp_path / "tmp").iterdir()
    assert folder.stat().st_mode & 0o777 == 0o700
    started = children(process.pid)
    process.send()
    assert process.wait() == 0
    assert not folder.exists()
    assert not is_listening(int(port))
    assert {state(pid) for pid in started} == {"Z"}


def test_the_agent_of_a_jax_job_reaches_the_service(spawn, env, tmp_path):
    (tmp_path / "job.py").write_text(
        "import jax\n"
        "jax.numpy.ones(3)\n"
        "with jax.profiler.trace('own-trace'):\n"
        "    jax.numpy.ones(3).block_until_ready()\n"
        "print('traced')\n"
        "input()\n"
    )
    wrong = {"PATHPROF_TOKEN": "mine", "PATHPROF_TOKEN_FILE": tmp_path / "job.py"}
    process = spawn(BINARY, "run", "job.py", env=env | wrong, cwd=tmp_path)
    process.wait_for_output("traced")
    (journal,) = (tmp_path / "tmp").glob("*/pathprof.db-wal")
    wait_until(lambda: b"own-trace" in journal.read_bytes(), "the record of the job's trace")
    process.send()
    assert process.wait() == 0


def test_input_output_and_status_are_the_jobs(pathprof_run):
    result = pathprof_run("--", "sh", "-c", "cat; echo bad >&2; exit 42", status=42, input="fed")
    assert result.stdout == "fed"
    assert result.stderr.startswith("bad\n")


def unusual_start():
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGPIPE, signal.SIGCHLD):
        signal.signal(number, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1, signal.SIGTERM})
    resource.setrlimit(resource.RLIMIT_NOFILE, (200, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    os.umask(0o027)
    os.close(0)


@pytest.mark.parametrize("start", [None, unusual_start])
@pytest.mark.parametrize(
    "command",
    [
        ["grep", "-hE", "^(Sig(Blk|Ign)|Umask|Max)", "/proc/self/status", "/proc/self/limits"],
        ["ls", "/proc/self/fd"],
    ],
    ids=["signals and limits", "descriptors"],
)
def test_the_job_inherits_what_pathprof_was_given(pathprof_run, start, command):
    with open(os.devnull) as extra:
        options = {"preexec_fn": start, "pass_fds": [extra.fileno()], "stdin": subprocess.DEVNULL}
        assert pathprof_run("--", *command, **options).stdout == run(*command, **options).stdout


@pytest.mark.parametrize(("job", "status"), [(["sh", "-c", "exit 3"], 3), (["./absent"], 127)])
def test_a_closed_stderr_does_not_change_the_status(env, job, status):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing) as stderr:
        command = [BINARY, "run", "--", *job]
        assert subprocess.call(command, env=environment(env), stderr=stderr) == status


@pytest.mark.parametrize("name", ["INT", "TERM", "KILL", "PIPE", "QUIT", "SEGV"])
def test_pathprof_dies_of_the_jobs_signal_and_leaves_no_core(env, tmp_path, name):
    def allow_cores():
        signal.signal(signal.SIGQUIT, signal.SIG_DFL)  # A shell's background commands ignore it.
        resource.setrlimit(resource.RLIMIT_CORE, resource.getrlimit(resource.RLIMIT_CORE)[1:] * 2)

    command = [BINARY, "run", "--", "sh", "-c", f"ulimit -c 0; kill -{name} $$"]
    options = {"env": environment(env), "cwd": tmp_path, "preexec_fn": allow_cores}
    with subprocess.Popen(command, **options) as process:
        ending = os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
    assert (ending.si_code, ending.si_status) == (os.CLD_KILLED, signal.Signals[f"SIG{name}"])
    assert not list((tmp_path / "tmp").iterdir())


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_reaches_the_job_once_and_the_service_goes_on(listener, send):
    process, sent = listener(), []
    for name in ["INT", "TERM", "HUP", "QUIT", "USR1", "PIPE", "WINCH", "CONT", "RTMIN", "TERM"]:
        sent.append(signal.Signals[f"SIG{name}"])
        send(process.pid, sent[-1])
        assert heard(process) == sent
    Client(process.port).get("/healthz").expect(200)


def test_signals_for_the_group_and_for_pathprof_do_not_mix(listener):
    process = listener()
    for count, send in enumerate([os.killpg, os.kill, os.killpg, os.killpg, os.kill], 1):
        send(process.pid, signal.SIGTERM)
        assert heard(process) == [signal.SIGTERM] * count


def test_a_burst_of_queued_signals_arrives_whole(listener):
    process = listener()
    for _ in range(20):
        os.killpg(process.pid, signal.SIGRTMIN)
    assert heard(process) == [signal.SIGRTMIN] * 20


def test_a_job_that_has_left_the_group_still_gets_its_signals(listener):
    process = listener("import os; os.setsid()")
    os.killpg(process.pid, signal.SIGTERM)
    assert heard(process) == [signal.SIGTERM]


def test_whoever_picks_processes_by_name_finds_only_one_pathprof(listener):
    process = listener()
    for pid in children(process.pid):
        assert "pathprof" not in Path(f"/proc/{pid}/comm").read_text()
        if os.getpgid(pid) == process.pid:
            assert "pathprof" not in Path(f"/proc/{pid}/cmdline").read_text()


def test_a_job_that_is_stopped_by_its_pid_leaves_the_service_running(listener):
    process = listener()
    os.kill(process.job, signal.SIGSTOP)
    await_state("T", process.job)
    Client(process.port).get("/healthz").expect(200)
    os.kill(process.job, signal.SIGKILL)
    assert process.wait() == -signal.SIGKILL


def test_a_stopped_group_is_continued_through_pathprof(listener):
    process = listener()
    os.killpg(process.pid, signal.SIGSTOP)
    await_state("T", process.pid, process.job)
    process.signal(signal.SIGCONT)
    assert heard(process) == [signal.SIGCONT]


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_nothing_is_left_when_pathprof_is_killed(listener, send):
    process = listener()
    started = children(process.pid)
    send(process.pid, signal.SIGKILL)
    await_state("Z", *started)


class Terminal:
    """An interactive shell on a terminal of its own."""

    def __init__(self, folder, env):
        self.master, slave = pty.openpty()
        self.shell = subprocess.Popen(
            ["setsid", "--ctty", "bash", "--norc", "--noediting", "-i"],
            env=environment(env | {"PS1": "prompt>", "TERM": "dumb"}),
            cwd=folder,
            **dict.fromkeys(["stdin", "stdout", "stderr"], slave),
        )
        os.close(slave)
        self.unread = ""
        self.expect("prompt>")

    def close(self):
        for pid in children(self.shell.pid):
            with contextlib.suppress(ProcessLookupError):
                os.killpg(pid, signal.SIGKILL)
        self.shell.kill()
        self.shell.wait()
        os.close(self.master)

    def expect(self, pattern):
        while not (found := re.search(pattern, self.unread, re.DOTALL)):
            assert select.select([self.master], [], [], PATIENCE)[0], (pattern, self.unread)
            self.unread += os.read(self.master, 4096).decode()
        self.unread = self.unread[found.end() :]
        return found

    def type(self, keys, until):
        os.write(self.master, keys.encode())
        return self.expect(until)


@pytest.fixture
def terminal(env, keep, tmp_path):
    return keep(contextlib.closing(Terminal(tmp_path, env)))


RUN_JOB = f"{shlex.quote(str(BINARY))} run job.py"


def test_ctrl_c_reaches_the_job_once(terminal, tmp_path):
    (tmp_path / "job.py").write_text(LISTENER)
    terminal.type(f"{RUN_JOB}\n", until="ready")
    terminal.type("\x03", until="got 2\r")
    os.kill(os.tcgetpgrp(terminal.master), MARKER)
    assert terminal.expect(r"got (\d+)\r")[1] == str(int(MARKER))


def test_ctrl_z_and_fg_work_in_pdb(terminal, tmp_path):
    (tmp_path / "job.py").write_text("import sys\nanswer = 42\nbreakpoint()\nsys.exit(answer)\n")
    terminal.type(f"{RUN_JOB}\n", until=r"\(Pdb\)")
    for _ in range(2):
        terminal.type("\x1a", until="Stopped.*prompt>")
        terminal.type("fg\np answer * 101\n", until=r"4242.*\(Pdb\)")
    terminal.type("continue\n", until="prompt>")
    terminal.type("echo status $?\n", until="status 42")


def test_a_job_that_reads_in_the_background_waits_for_fg(terminal, tmp_path):
    (tmp_path / "job.py").write_text("print(input().upper())")
    terminal.type(f"set -b; {RUN_JOB} &\n", until="Stopped")
    terminal.type("fg\nword\n", until="WORD")


def test_a_stop_that_is_sent_to_pathprof_stops_the_job(terminal, tmp_path):
    (tmp_path / "job.py").write_text(LISTENER)
    job = int(terminal.type(f"{RUN_JOB}\n", until=r"ready (\d+) ")[1])
    os.kill(os.tcgetpgrp(terminal.master), signal.SIGTSTP)
    terminal.expect("Stopped.*prompt>")
    assert state(job) == "T"
    terminal.type("fg\n", until=f"got {int(signal.SIGCONT)}\r")
