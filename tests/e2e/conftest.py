"""Fixtures that start things for a test, and end them afterwards in reverse order.

Every log is printed at the end, which pytest shows only when the test has failed.
"""

import contextlib
import faulthandler
import itertools
import os
import re
import socket

import pytest

pytest.register_assert_rewrite("harness", "standins")

import harness  # noqa: E402
import standins  # noqa: E402

MOST_RETRIED = 4
_PACED = re.compile(
    r"tests/e2e/(analysis|deploy|health|python|web|server/test_(run|asking)|.*real_jax)"
)
_CRASH = re.compile(r"\wSanitizer|runtime error: |the service ended with status")


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run the fault tests at full size")


def pytest_runtest_call(item):
    if item.config.getoption("--full"):  # Taking long is then no hang.
        faulthandler.cancel_dump_traceback_later()


def pytest_terminal_summary(terminalreporter):
    for report in terminalreporter.getreports("passed") + terminalreporter.getreports("failed"):
        if figures := getattr(report, "user_properties", None):
            lines = [report.nodeid, *(f"    {name}: {value}" for name, value in figures)]
            terminalreporter.write_line("\n".join(lines))


def pytest_sessionfinish(session):
    """Tells `./run test` when the only failures may be due to the load of the other tests."""
    if terminal := session.config.pluginmanager.get_plugin("terminalreporter"):
        failures = terminal.getreports("failed") + terminal.getreports("error")
        if 0 < len(failures) <= MOST_RETRIED and all(map(_depends_on_pace, failures)):
            session.exitstatus = os.EX_TEMPFAIL


def _depends_on_pace(report):
    return _PACED.match(report.nodeid) and not _CRASH.search(report.longreprtext)


@pytest.fixture(scope="session")
def full(request):
    """Whether the fault tests run at full size, as in `./run prove`."""
    return request.config.getoption("--full")


@pytest.fixture(scope="session")
def samples():
    """The folder of real traces and recordings."""
    if not harness.SHARED.is_dir():
        pytest.skip("the sample files in ../shared/data are absent")
    return harness.SHARED


@pytest.fixture
def keep(tmp_path):
    """`keep(thing)` enters a context manager until the test ends, and returns its value.

    Asking for `tmp_path` makes that folder outlive the things.
    """
    with contextlib.ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def launch(keep, tmp_path):
    """Makes a fixture of a harness function that takes a folder and returns a thing with a log."""

    def fixture(name, start):
        folders = (tmp_path / f"{name}-{number}" for number in itertools.count())
        return lambda *args, **options: keep(_logged(next(folders), start, args, options))

    return fixture


@contextlib.contextmanager
def _logged(folder, start, args, options):
    try:
        with start(folder, *args, **options) as thing:
            yield thing
    finally:
        for log in sorted(folder.glob("*.log"))[-3:]:
            print(f"--- {log}\n{log.read_text(errors='replace')[-20_000:]}")


@pytest.fixture
def serve(launch):
    """`serve(*flags, env=, token=)` starts a `harness.Service`, which must later exit cleanly."""
    return launch("service", harness.Service)


@pytest.fixture
def demo_job(launch):
    """`demo_job(*arguments, service=, profiler_server=, env=)`: see `harness.demo_job`."""
    return launch("demo", harness.demo_job)


@pytest.fixture
def script_job(launch):
    """`script_job(source, *arguments, service=, launcher=, env=)`: see `harness.Job`."""
    return launch("script", harness.script_job)


@pytest.fixture
def spawn(launch):
    """`spawn(*command, env=)` starts any other program, as a `harness.Process`."""

    def start(folder, *command, **options):
        return harness.Process(command, folder / "output.log", **options)

    return launch("process", start)


@pytest.fixture
def storage(keep):
    """Cloud Storage with one empty bucket, gs://bucket. Give a service `env=storage.env`."""
    return keep(standins.CloudStorage())


@pytest.fixture
def host(keep, storage):
    """One stand-in JAX host. For more, `keep(standins.JaxHost())`."""
    return keep(standins.JaxHost(storage=storage))


@pytest.fixture
def proxy(keep, storage):
    return keep(standins.PathwaysProxy(storage))


@pytest.fixture
def profiling_server(keep, storage):
    return keep(standins.ProfilingServer(storage))


@pytest.fixture
def service(serve, host):
    """A service whose one target is `host`."""
    return serve("--target", host.url)


@pytest.fixture
def silent_port():
    """Accepts connections and never says a word, like a port-forward to a pod that is gone."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]
