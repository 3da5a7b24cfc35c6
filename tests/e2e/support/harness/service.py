"""The program under test."""

import contextlib
import json
from pathlib import Path

from .client import Client
from .paths import BINARY
from .ports import hold_port
from .process import Process, assert_no_sanitizer_report, run


def run_pathprof(*arguments, **options):
    """Runs a command of pathprof's that ends by itself."""
    return run(BINARY, *arguments, **options)


def ask_pathprof(*arguments):
    """The JSON that such a command prints with --json. It must succeed."""
    result = run_pathprof(*arguments, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def account_of(folder, *job, flags=()):
    """The account of `pathprof run` on a job, and what the command left."""
    result = run_pathprof("run", *flags, "--json", folder / "run.json", "--", *job, timeout=300)
    return json.loads((folder / "run.json").read_text()), result


class Service(Client):
    """`pathprof serve FLAGS` on a loopback port, with its data and logs in `folder`.

    `token` goes to the service and into every request. `wrapper` is a command to run it under,
    such as prlimit. `flags`, `env` and `wrapper` can be changed before a restart.
    """

    def __init__(self, folder, *flags, env=None, token=None, port=0, wrapper=(), start=True):
        super().__init__(port, token)
        self.folder = Path(folder)
        self.data_dir = self.folder / "data"
        self.flags = list(flags)
        self.env = {"PATHPROF_TOKEN": token} | (env or {})
        self.wrapper = wrapper
        self.process = None
        self._runs = []
        if start:
            self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    @property
    def pid(self):
        return self.process.pid

    @property
    def output(self):
        """The log, over all restarts."""
        return "".join(process.output for process in self._runs)

    @property
    def agent_env(self):
        """The variables that make a job's agent dial this service."""
        return {"PATHPROF_URL": self.url, "PATHPROF_TOKEN": self.token}

    @property
    def command(self):
        place = ["--listen", f"127.0.0.1:{self.port}", "--data-dir", self.data_dir]
        return [*self.wrapper, BINARY, "serve", *place, *self.flags]

    def start(self):
        """Returns once it listens: on the same port and data folder, if it has run before."""
        assert self.process is None, "the service is already running"
        assert BINARY.exists(), f"there is no {BINARY}: run ./run build, or set PATHPROF_BINARY"
        self.process = Process(self.command, self.folder / f"serve-{len(self._runs)}.log", self.env)
        self._runs.append(self.process)
        try:
            found = self.process.wait_for_output(r"listening on http://127\.0\.0\.1:(\d+)\D")
        except BaseException:
            self.kill()
            raise
        self.port = int(found[1])

    def stop(self):
        """Sends SIGTERM, and checks that the exit is clean."""
        process = self.process
        try:
            status = process.stop()
        finally:
            self.kill()
        assert status == 0, f"the service ended with status {status}:\n{process.output}"

    def kill(self):
        """`kill -9`."""
        process, self.process = self.process, None
        process.kill()
        with contextlib.suppress(OSError):
            hold_port(self.port)
        assert_no_sanitizer_report(process.output)

    def restart(self):
        """Starts it again, after a clean stop if it is running."""
        self.close()
        self.start()

    def close(self):
        if self.process:
            self.stop()
