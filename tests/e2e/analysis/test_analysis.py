"""What pathprof says is in a trace, held against JAX's own reader and against real samples."""

import collections
import gzip
import itertools
import json
import os
import re

import pytest
from harness import ask_pathprof, run_pathprof, succeeded, trace_files, warning_codes
from jax.profiler import ProfileData
from standins import JaxHost, make_xspace

pytestmark = pytest.mark.filterwarnings("ignore:builtin type .* has no __module__")

SAMPLES = ["gpu_jax_te_fused_attn", "mi300_jax08_conv", "tpu_v6e_inference"]
NS_IN_MS = 1e-6  # ProfileData gives whole nanoseconds, so each event may be off by one.

LOOPING_JOB = """
    import sys, jax, jax.numpy as jnp

    @jax.jit
    def step(x):
        return jnp.sort(jax.lax.fori_loop(0, 3, lambda _, x: jnp.tanh(x @ x), x))

    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    x = jnp.ones((200, 200))
    with jax.profiler.trace(sys.argv[1], profiler_options=options):
        for number in range(30):
            with jax.profiler.StepTraceAnnotation("train", step_num=number):
                step(x).block_until_ready()
"""

PRODUCT_JOB = """
    import sys, time, jax, jax.numpy as jnp

    step, x = jax.jit(lambda x: (x.T @ x).sum(axis=0)), jnp.ones((2048, 768))
    step(x).block_until_ready()
    with jax.profiler.trace(sys.argv[1]):
        began = time.monotonic()
        for _ in range(10):
            step(x).block_until_ready()
        print("took", 1000 * (time.monotonic() - began))
"""

Event = collections.namedtuple("Event", "plane line name start_ns duration_ns stats")


def events_by_jax(path):
    return [
        Event(plane.name, line.name, e.name, e.start_ns, e.duration_ns, dict(e.stats))
        for plane in ProfileData.from_file(str(path)).planes
        for line in plane.lines
        for e in line.events
    ]


def busy_percent(events):
    events = sorted(events, key=lambda event: event.start_ns)
    covered, reached = 0, events[0].start_ns
    for event in events:
        end = event.start_ns + event.duration_ns
        covered += max(0, end - max(event.start_ns, reached))
        reached = max(reached, end)
    return 100 * covered / (reached - events[0].start_ns)


def until_their_ends(ops, events):
    """An op may go on in the thread pool after its event, and is done before its end is noted."""
    ends = {event.stats.get("_c"): event.start_ns for event in events if event.name[:5] == "end: "}
    return [
        op._replace(duration_ns=max(op.duration_ns, ends.get(op.stats.get("_p"), 0) - op.start_ns))
        for op in ops
    ]


def export(output, *paths):
    result = run_pathprof("perfetto", "-o", output, *paths)
    assert result.returncode == 0, result.stderr
    return slices(output.read_bytes())


def slices(packed):
    return [e for e in json.loads(gzip.decompress(packed))["traceEvents"] if e["ph"] == "X"]


def findings(summary):
    return {finding["code"]: finding["message"] for finding in summary["findings"]}


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def assert_matches_jax(summary, path):
    """For the trace of a CPU job whose steps are annotated."""
    events = events_by_jax(path)
    ops = [event for event in events if "hlo_op" in event.stats]
    starts = [event.start_ns / 1e6 for event in events if "step_num" in event.stats]
    assert summary["events"] == len(events)
    assert len(summary["top_ops"]) == min(20, len({op.stats["hlo_op"] for op in ops})) > 0
    longest = until_their_ends(ops, events)
    for op in summary["top_ops"]:
        least, most = (
            [run.duration_ns / 1e6 for run in runs if run.stats["hlo_op"] == op["name"]]
            for runs in (ops, longest)
        )
        assert op["count"] == len(least)
        slack = 2 * len(least) * NS_IN_MS
        assert sum(least) - slack <= op["total_ms"] <= sum(most) + slack
    [device] = summary["devices"]
    assert busy_percent(ops) - 0.01 <= device["busy_percent"] <= busy_percent(longest) + 0.01
    steps = summary["steps"]
    assert abs(steps["count"] - len(starts)) <= 2
    if steps["source"] == "host_annotation":
        between = [later - earlier for earlier, later in itertools.pairwise(starts)]
        assert steps["series"]["ms"][: len(between)] == pytest.approx(between, abs=2 * NS_IN_MS)


@pytest.mark.parametrize("name", SAMPLES)
def test_the_summary_of_a_sample_matches_its_reference(samples, name):
    path = samples / f"xplanes/{name}.xplane.pb"
    reference = json.loads((samples / "xplanes/REFERENCE.json").read_text())[path.name]
    summary = ask_pathprof("summary", path)
    ops = {op["name"]: op for op in summary["top_ops"]}

    assert summary["events"] == reference["events"]
    for op in reference["top_ops_by_total"]:
        assert ops[op["name"]]["count"] == op["count"]
        assert ops[op["name"]]["total_ms"] == pytest.approx(
            op["total_ms"], abs=op["count"] * NS_IN_MS
        )
    busy = {device["name"]: device["busy_percent"] for device in summary["devices"]}
    assert busy == pytest.approx(reference["busy_percent"], abs=0.0011)
    if modules := reference.get("modules_on_device_0"):
        step = max(modules.values(), key=lambda module: module["count"] * module["median_ms"])
        assert summary["steps"]["count"] == step["count"]
        assert summary["steps"]["median_ms"] == pytest.approx(step["median_ms"], rel=1e-3)


@pytest.mark.parametrize("name", SAMPLES)
def test_the_export_of_a_sample_holds_every_event_at_its_time(samples, name, tmp_path):
    path = samples / f"xplanes/{name}.xplane.pb"
    exported, expected = export(tmp_path / "out.json.gz", path), events_by_jax(path)

    assert len(exported) == len(expected)
    for ours, theirs in zip(exported, expected, strict=True):
        assert abs(round(ours["ts"] * 1000) - theirs.start_ns) <= 1
        assert abs(round(ours["dur"] * 1000) - theirs.duration_ns) <= 1
        assert ours.get("args", {}).get("hlo_op") == theirs.stats.get("hlo_op")


def test_a_trace_that_jax_wrote_reads_as_jax_reads_it(script_job, tmp_path):
    assert script_job(LOOPING_JOB, tmp_path / "logs").wait() == 0
    [path] = tmp_path.glob("logs/plugins/profile/*/*.xplane.pb")
    summary = ask_pathprof("summary", tmp_path / "logs")

    assert_matches_jax(summary, path)
    assert summary["compilations"]["count"] == 1
    assert summary["compilations"]["functions"][0]["name"] == "step"
    assert summary["compilations"]["functions"][0]["source"]
    assert "compiled_in_window" in findings(summary)
    assert "no_device_data" not in findings(summary)
    assert len(export(tmp_path / "out.json.gz", path)) == summary["events"]


def test_a_product_in_the_thread_pool_has_the_time_that_the_job_waited(script_job, tmp_path):
    job = script_job(PRODUCT_JOB, tmp_path / "logs")
    waited_ms = float(job.wait_for_output(r"took (\S+)\n")[1])
    assert job.wait() == 0
    op = ask_pathprof("summary", tmp_path / "logs")["top_ops"][0]

    # On a busy machine, XLA's thread may note an op's end only after the job has gone on.
    assert op["category"] == "matmul" and waited_ms / 2 < op["total_ms"] < 1.2 * waited_ms


def test_a_log_folder_stands_for_its_newest_session(tmp_path):
    sessions = tmp_path / "plugins/profile"
    old = write(sessions / "z-old/gone.xplane.pb", make_xspace())
    os.utime(old, (1, 1))
    for host in "worker-10", "worker-2":
        write(sessions / f"new/{host}.xplane.pb", make_xspace())
    write(sessions / "new/notes.txt", b"not a trace")

    for folder in tmp_path, sessions, sessions / "new", f"{sessions}/new/":
        assert [host["name"] for host in ask_pathprof("summary", folder)["hosts"]] == [
            "worker-2",
            "worker-10",
        ]
    assert "new, the newest of 2 sessions" in run_pathprof("summary", tmp_path).stderr
    assert ask_pathprof("summary", old, old, sessions / "new")["host_count"] == 3


def test_names_from_files_stay_text(tmp_path):
    name = 'a\x1b[2J\x9b"\n%s'
    path = write(tmp_path / "w\x07.xplane.pb", make_xspace(ops_ms={name: 9}))
    text = run_pathprof("summary", path).stdout

    assert '  a\\x1B[2J\\xC2\\x9B"\\x0A%s' in text
    assert "%  w\\x07 /device:TPU:0\n" in text
    assert ask_pathprof("summary", path)["top_ops"][0]["name"] == name
    assert name in {event["name"] for event in export(tmp_path / "out.json.gz", path)}


def test_a_long_name_is_shortened_in_text_and_whole_in_json(tmp_path):
    name = "void kernel<" + "é, " * 100 + "last_argument>"
    path = write(tmp_path / "worker.xplane.pb", make_xspace(ops_ms={name: 99}))
    text = run_pathprof("summary", path).stdout

    assert len(re.findall(r"void kernel<[é, ]{,25}\.\.\.[é, ]{,10}last_argument>", text)) == 2
    assert ask_pathprof("summary", path)["top_ops"][0]["name"] == name


def test_the_gate_takes_several_runs_a_side_and_fails_when_it_cannot_judge(tmp_path):
    def run_of(name, *hosts_ms, cut=0):
        for host, ms in enumerate(hosts_ms):
            data = make_xspace(steps=12, ops_ms={"fusion.1": ms})
            write(tmp_path / name / f"w{host}.xplane.pb", data[: len(data) - cut * host])
        return name

    def gate(*arguments):
        result = run_pathprof("compare", "--fail-over", 5, *arguments, cwd=tmp_path)
        return result.returncode, result.stderr

    bases = [word for n in range(3) for word in ("--base", run_of(f"base-{n}", 99 + n, 99))]
    same = [run_of(f"same-{n}", 101 - n, 99) for n in range(3)]
    slower = [run_of(f"slower-{n}", 99, 119 + n) for n in range(3)]

    assert gate(*bases, *same) == (0, "")
    assert gate(*bases, *slower)[0] == gate(*bases, slower[0])[0] == 3
    comparison = json.loads(run_pathprof("compare", "--json", *bases, *slower, cwd=tmp_path).stdout)
    assert (comparison["runs"], comparison["step"]["ms"]) == ({"base": 3, "new": 3}, 121)
    for arguments, status, cause in [
        ([*bases, *same[:2], run_of("odd", 160, 99)], 1, "Add runs"),
        (["base-0", run_of("cut", 99, 160, cut=9)], 1, "1 of 2 files cannot be read"),
        ([*bases, "same-0", "same-0"], 1, "same-0 is given twice"),
        (["base-0", *same], 2, "--base"),
    ]:
        result = gate(*arguments)
        assert result[0] == status and cause in result[1], result


@pytest.mark.parametrize("command", [["summary"], ["perfetto", "-o", "out.json.gz"]])
@pytest.mark.parametrize(
    ("argument", "cause"),
    [
        ("absent", "cannot read absent: No such file"),
        ("bare", "no .xplane.pb file is in bare"),
        ("zero.xplane.pb", "over 2 GB"),
        ("cut.xplane.pb", "cut.xplane.pb: cut short"),
        ("page.html", "not an XSpace"),
        ("/dev/null", "not a regular file"),
        ("gs://bucket/trace", "Add --gcs gcloud"),
    ],
)
def test_bad_input_fails_with_its_cause_and_writes_nothing(tmp_path, command, argument, cause):
    (tmp_path / "bare").mkdir()
    write(tmp_path / "zero.xplane.pb", b"")
    write(tmp_path / "cut.xplane.pb", make_xspace()[:-9])
    write(tmp_path / "page.html", b"<html>Sign in</html>")
    write(tmp_path / "out.json.gz", b"earlier")
    result = run_pathprof(*command, argument, cwd=tmp_path)

    assert (result.returncode, result.stdout) == (1, "")
    assert cause in result.stderr
    assert [path.read_bytes() for path in tmp_path.glob("out*")] == [b"earlier"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["summary"], "name a trace"),
        (["summary", "--jsn", "x"], "unknown flag --jsn"),
        (["perfetto", "x"], "-o OUT.json.gz"),
        (["perfetto", "x", "-o"], "-o OUT.json.gz"),
        (["perfetto", "-o", "out.json.gz"], "name a trace"),
        (["perfetto", "-o", "a.xplane.pb", "b.xplane.pb"], "would overwrite a trace"),
    ],
)
def test_misuse_points_to_the_help(arguments, cause):
    result = run_pathprof(*arguments)

    assert result.returncode == 2
    assert cause in result.stderr
    assert f"pathprof {arguments[0]} --help" in result.stderr
    assert run_pathprof(arguments[0], "--help").stdout.startswith(f"Usage: pathprof {arguments[0]}")


def test_an_export_that_cannot_be_written_fails(tmp_path):
    path = write(tmp_path / "worker.xplane.pb", make_xspace())

    for output, cause in [("/dev/full", "No space left"), (tmp_path / "no/out.gz", "No such file")]:
        result = run_pathprof("perfetto", "-o", output, path)
        assert result.returncode == 1
        assert f"cannot write {output}: {cause}" in result.stderr


def test_the_comparison_names_the_op_that_was_slowed(demo_job, serve):
    job = demo_job(profiler_server=True)
    service = serve("--target", job.url)
    base = succeeded(service.trace(duration_ms=1000))
    job.slow_file.touch()
    slow = succeeded(service.trace(duration_ms=2000))
    comparison = service.get(f"/traces/{slow['id']}/compare?base={base['id']}").expect(200)

    assert comparison["step"]["change_ms"] > 0
    assert comparison["ops"][0]["name"].startswith("sort")
    assert comparison["ops"][0]["change_ms"] > 0
    assert_matches_jax(service.summary(base), *trace_files(base))
    assert service.summary(base) == ask_pathprof("summary", base["output"]["location"])


def test_slow_host_names_the_slowed_host_of_three(demo_job, serve):
    # Pauses, unlike work, take the same time however loaded the machine is.
    jobs = [demo_job("--pause-ms", pause, profiler_server=True) for pause in (50, 200, 50)]
    service = serve("--target", "grpc://" + ",".join(f"127.0.0.1:{job.port}" for job in jobs))
    trace = succeeded(service.trace(duration_ms=1500))
    summary = service.summary(trace)

    message = findings(summary)["slow_host"]
    assert [str(job.port) in message for job in jobs] == [False, True, False]
    exported = slices(service.get(f"/traces/{trace['id']}/perfetto").body)
    assert len(exported) == summary["events"]
    assert len({event["pid"] for event in exported if event["name"] == "train"}) == 3


def test_only_misleading_findings_are_warnings_on_the_trace(keep, serve):
    host = keep(JaxHost(make_xspace(idle_ms=90, warnings=["buffer full"])))
    service = serve("--target", host.url)
    trace = succeeded(service.trace(duration_ms=10))

    assert list(findings(service.summary(trace))) == ["events_dropped", "device_mostly_idle"]
    assert warning_codes(trace) == ["events_dropped"]
