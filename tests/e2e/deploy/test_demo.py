"""The README's first command. It builds build/pathprof if that is out of date."""

import os
import re
import signal
from pathlib import Path

from harness import DEMO, ROOT, Client, is_listening, run, succeeded
from reading import options_inside, step_numbers

SETUP_SECONDS = 900


def environment(tmp_path):
    return {"PATHPROF_DATA_DIR": tmp_path, "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME")}


def test_the_demo_prints_an_account_leaves_a_trace_and_serves_until_ctrl_c(spawn, tmp_path):
    result = run(ROOT / "run", "demo", "--once", env=environment(tmp_path), timeout=SETUP_SECONDS)
    assert result.returncode == 0, result.stderr
    assert "This run took" in result.stdout and "All of the time: " in result.stdout
    (path,) = Path(re.search("The trace is in (.*)", result.stdout)[1]).glob("*.xplane.pb")
    assert len(step_numbers(path)) >= 2
    line = int(re.search(r"train\.py:(\d+)", result.stdout.split("\n\n")[-1])[1])
    assert "jax.debug.callback" in DEMO.read_text().splitlines()[line - 1]
    options = options_inside(path)
    assert (options.host_tracer_level, options.python_tracer_level) == (2, 0)

    demo = spawn(ROOT / "run", "demo", env=environment(tmp_path))
    service = Client(int(demo.wait_for_output(r"status page is at http://[\d.]+:(\d+)/")[1]))
    try:
        assert len([succeeded(trace) for trace in service.traces()]) == 2
        assert service.targets()["default"]["kind"] == "agent"
    finally:
        demo.signal(signal.SIGINT)
        assert demo.wait() == 0
    assert not is_listening(service.port)
