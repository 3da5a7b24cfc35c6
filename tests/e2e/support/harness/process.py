"""Child processes with a clean environment and a log."""

import contextlib
import os
import re
import signal
import subprocess
from pathlib import Path

from .paths import ROOT
from .ports import nowhere
from .wait import PATIENCE, wait_until

_INHERITED = re.compile(r"PATH|HOME|TMPDIR|LD_LIBRARY_PATH|OPENBLAS_\w+|(A|L|T|UB)SAN_\w+")
_SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|SUMMARY): \w+Sanitizer|: runtime error: ")

# A shell starts background commands with Ctrl-C ignored, and our children would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def environment(extra=None):
    """The developer's tokens, proxies and cloud accounts stay out. None removes a variable."""
    variables = {name: value for name, value in os.environ.items() if _INHERITED.fullmatch(name)}
    variables |= {
        "LANG": "C.UTF-8",
        "JAX_PLATFORMS": "cpu",
        "PYTHONPATH": ROOT / "python",
        "PYTHONUNBUFFERED": 1,
        "GCE_METADATA_HOST": nowhere(),
        "STORAGE_EMULATOR_HOST": f"http://{nowhere()}",
        # For JAX's exporter, which has no emulator. libcurl reads the capitals, and gRPC does not.
        "HTTPS_PROXY": f"http://{nowhere()}",
        "PATHPROF_URL": f"http://{nowhere()}",
    }
    variables |= extra or {}
    return {name: str(value) for name, value in variables.items() if value is not None}


def assert_no_sanitizer_report(output):
    assert not _SANITIZER_REPORT.search(output), output


def run(*command, env=None, timeout=PATIENCE, **options):
    """Runs a command to its end, and returns the CompletedProcess with its output as text."""
    result = subprocess.run(
        [str(word) for word in command],
        env=environment(env),
        capture_output=True,
        errors="replace",
        timeout=timeout,
        **options,
    )
    assert_no_sanitizer_report(result.stderr)
    return result


class Process:
    """A running command, whose stdout and stderr go to the file `log`."""

    def __init__(self, command, log, env=None, **options):
        self.log = Path(log)
        self.log.parent.mkdir(parents=True, exist_ok=True)
        with self.log.open("wb") as output:
            self.popen = subprocess.Popen(
                [str(word) for word in command],
                env=environment(env),
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,
                **options,
            )
        self.pid = self.popen.pid

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    @property
    def output(self):
        return self.log.read_text(errors="replace")

    @property
    def running(self):
        return self.popen.poll() is None

    def wait_for_output(self, pattern, timeout=PATIENCE):
        """Returns the match of a regular expression. Fails at once if the process ends first."""

        def match():
            running = self.running
            found = re.search(pattern, self.output, re.MULTILINE)
            assert found or running, f"ended without printing {pattern!r}:\n{self.output}"
            return found

        return wait_until(match, f"{pattern!r} in {self.log}", timeout)

    def send(self, line=""):
        """Writes a line to stdin."""
        self.popen.stdin.write(f"{line}\n".encode())
        self.popen.stdin.flush()

    def signal(self, number):
        self.popen.send_signal(number)

    def wait(self, timeout=PATIENCE):
        """Returns the exit status, which is -N after death by signal N."""
        return self.popen.wait(timeout)

    def stop(self, timeout=PATIENCE):
        """Sends SIGTERM and returns the exit status."""
        self.signal(signal.SIGTERM)
        return self.wait(timeout)

    def kill(self):
        """`kill -9`, children included. Can be repeated."""
        if self.popen.stdin.closed:
            return
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self.popen.wait()
        with contextlib.suppress(BrokenPipeError):
            self.popen.stdin.close()
