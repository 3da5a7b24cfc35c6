"""pathprof.Client, and what a notebook shows of its results."""

import _thread
import html.parser
import threading

import numpy as np
import pathprof
import pytest
from faults import ScriptedAgent
from harness import ask_pathprof, host_states, nowhere, trace_files, wait_until
from jax.profiler import ProfileOptions
from standins import make_xspace

TOKEN = "the-notebooks-token"
MARKUP = "<img src=x onerror='alert(1)'>"


@pytest.fixture
def service(serve, host):
    return serve("--target", host.url, "--xprof-url", "http://xprof.example", token=TOKEN)


@pytest.fixture
def client(service):
    return pathprof.Client(service.url + "/", TOKEN)


class View(html.parser.HTMLParser):
    """The tags, links and text of what a notebook would show."""

    def __init__(self, shown):
        super().__init__()
        self.tags, self.links, self.text, self.report = [], [], "", ""
        self.feed(shown._repr_html_())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name == "href"]
        self.report += dict(attributes).get("srcdoc", "")

    def handle_data(self, data):
        self.text += data


def test_a_trace_waits_shows_progress_and_downloads_for_xprof(client, capsys, tmp_path):
    trace = client.trace(duration_ms=50, session_id="run1")
    assert trace.state == "succeeded"
    assert capsys.readouterr().out.rstrip().endswith(f"\r{trace.id} succeeded")
    folder = trace.download(tmp_path / "logs")
    assert folder == tmp_path / "logs/plugins/profile/run1"
    (original,) = trace_files(trace)
    assert [(f.name, f.read_bytes()) for f in folder.iterdir()] == [
        (original.name, original.read_bytes())
    ]


def test_profile_options_at_jaxs_defaults_count_as_unset(client):
    def sent(options, **fields):
        trace = client.start(profiler_options=options, queue=True, **fields)
        return {k: v for k, v in client.cancel(trace)["request"].items() if k != "queue"}

    options = ProfileOptions()
    assert sent(options) == {}
    options.duration_ms, options.host_tracer_level = 700, 0
    options.advanced_configuration = {"tpu_trace_mode": "TRACE_COMPUTE", "n": 3, "on": True}
    assert sent(options, duration_ms=50, python_tracer_level=1) == {
        "duration_ms": 50,
        "host_tracer_level": 0,
        "python_tracer_level": 1,
        "advanced_configuration": options.advanced_configuration,
    }


def test_numpys_numbers_are_numbers_at_any_depth(client):
    trace = client.start(duration_ms=np.int64(50), labels={"step": np.int64(7)}, queue=True)
    assert (trace["request"]["duration_ms"], trace["labels"]) == (50, {"step": "7"})


def test_stop_keeps_and_cancel_discards(client, service, host):
    trace = client.start(duration_ms=0)
    with pytest.raises(pathprof.Error, match="wait_timeout"):
        client.wait(trace, timeout=0.1)
    assert client.stop(trace.id)["output"]["files"]
    service.wait_for_target()
    trace = client.cancel(client.start(duration_ms=0))
    with pytest.raises(pathprof.Error, match="cancelled"):
        client.wait(trace)
    with pytest.raises(pathprof.Error, match="no_files"):
        trace.download()


def test_a_hung_host_is_given_up_and_a_dead_target_forgotten(serve, keep):
    service = serve()
    client = pathprof.Client(service.url)
    agents = [keep(ScriptedAgent(service.port, host=f"w{n}", index=n, count=2)) for n in range(2)]
    agents[1].fault = "hang"
    service.wait_for_hosts(2)
    trace = client.start(duration_ms=10)
    wait_until(lambda: "succeeded" in host_states(client.get(trace)).values())
    assert host_states(client.finish(trace)) == {"w0": "succeeded", "w1": "timeout"}

    with pytest.raises(pathprof.Error, match="wrong_state"):
        client.forget_target("default")
    for agent in agents:
        agent.kill()
        service.post("/agent/v1/poll", agent.identity | {"leaving": True}).expect(200)
    service.wait_for_target(state="disconnected")
    assert "is off" not in View(client.target()).text
    client.forget_target("default")
    assert client.targets() == [] and client.get(trace).state == "succeeded"


def test_an_interrupted_cell_stops_its_trace(client, service):
    def interrupt():
        wait_until(lambda: "running" in "".join(shown))
        _thread.interrupt_main()

    shown = []
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("sys.stdout.write", shown.append)
        threading.Thread(target=interrupt).start()
        client.trace(duration_ms=0)
    assert client.wait(client.list()[0]).state == "succeeded"


def test_a_wait_outlasts_a_restart_of_the_service(client, service):
    trace = client.start(duration_ms=50, delay_ms=3000)
    restart = threading.Timer(0.5, service.restart)
    restart.start()
    assert client.wait(trace).state == "succeeded"
    restart.join()


def test_a_list_follows_pages_and_filters(client):
    ids = [client.start(delay_ms=3_600_000, labels={"k": f"a&b {n % 2}"}).id for n in range(105)]
    assert [trace.id for trace in client.list(limit=None)] == ids[::-1]
    assert len(client.list(limit=101)) == 101
    assert [trace.id for trace in client.list(limit=2, label="k:a&b 1")] == [ids[103], ids[101]]
    assert ids[-1] in View(client.list()).text
    assert [target["name"] for target in client.targets()] == ["default"]


def test_errors_carry_the_code_and_what_to_do(client, service, host):
    def failure(call, *arguments, **fields):
        with pytest.raises(pathprof.Error) as caught:
            call(*arguments, **fields)
        return caught.value

    assert "duration_ms" in failure(client.trace, duraton_ms=5).message
    assert failure(client.get, "../targets").code == "not_found"
    assert failure(pathprof.Client(service.url, "wrong").list).code == "unauthorized"
    assert "pathprof serve" in failure(pathprof.Client(nowhere()).list).hint
    assert failure(pathprof.Client, "grpc://127.0.0.1:1").code == "invalid_url"

    host.kill()
    error = failure(client.trace, duration_ms=50)
    assert error.code == "target_unreachable"
    assert error.hint and error.hint in str(error) and error.hint in View(error.trace).text


def test_a_trace_shows_its_report_and_links(client, service):
    trace = client.trace(duration_ms=50, labels={MARKUP: MARKUP})
    summary, view = trace.summary(), View(trace)
    assert trace.location in view.text and MARKUP in view.text
    assert view.report == View(summary).report == service.get(f"/traces/{trace.id}/report").text
    assert "img" not in view.tags and "script" not in view.tags
    assert trace["output"]["xprof_url"] in view.links
    ours = [link.removeprefix(service.url) for link in view.links if link.startswith(service.url)]
    assert [service.get(link.split("#")[0]).status for link in ours] == [200] * 3


def test_a_comparison_shows_the_slower_op_and_a_job_its_run(serve, demo_job):
    service = serve()
    job = demo_job(service=service)
    service.wait_for_target()
    client, options = pathprof.Client(service.url), ProfileOptions()
    options.duration_ms = 700  # `steps` takes its place.
    base = client.trace(steps=3, profiler_options=options)
    job.slow_file.touch()
    slow = client.trace(steps=3)
    comparison = slow.compare(base)
    assert "sort" in comparison["ops"][0]["name"]
    assert View(comparison).report == service.get(f"/traces/{slow.id}/report?base={base.id}").text

    run, diagnosis = client.run(), client.diagnose()
    assert [it["id"] for it in client.runs("default")] == [run["id"]] == [diagnosis["run"]]
    assert run["id"] in View(client.runs()).text and run["id"] in View(run).report
    assert diagnosis["verdict"] in View(diagnosis).text and run.compare(run["id"])["verdict"]
    assert ask_pathprof("summary", run.save(job.folder / "run.pathprof"))["id"] == run["id"]


def test_a_file_a_folder_and_a_bucket_are_imported(serve, storage, tmp_path):
    flags = "--allow-log-dir", tmp_path / "allowed", "--allow-log-dir", "gs://bucket"
    client = pathprof.Client(serve(*flags, "--gcs", "anonymous", env=storage.env).url)
    name = "plugins/profile/one/w 0.xplane.pb"
    storage.write(f"gs://bucket/logs/{name}", make_xspace())
    for folder in "allowed", "private":
        (tmp_path / folder / name).parent.mkdir(parents=True)
        (tmp_path / folder / name).write_bytes(make_xspace())

    for place, stays in [
        (tmp_path / "private" / name, False),
        (tmp_path / "private", False),
        (tmp_path / "allowed", True),
        ("gs://bucket/logs", True),
    ]:
        trace = client.import_trace(place, labels={"run": 7}, progress=False)
        assert (trace["source"], trace["labels"]) == ("import", {"run": "7"})
        assert trace.location.startswith(str(place)) == stays
        assert trace.summary(reread=True)["steps"]["median_ms"] == 10
    with pytest.raises(pathprof.Error, match="there is no"):
        client.import_trace(tmp_path / "absent")
    assert "w 0" in trace.report(tmp_path / "report.html", base=trace).read_text()


def test_a_job_with_the_agent_token_is_told_which_token_the_client_needs(
    serve, tmp_path, monkeypatch
):
    (file := tmp_path / "agent-token").write_text("the-agents-token\n")
    (upload := tmp_path / "large.xplane.pb").write_bytes(bytes(20_000_000))
    service = serve("--agent-token-file", file, token=TOKEN)
    monkeypatch.delenv("PATHPROF_TOKEN", raising=False)
    monkeypatch.setenv("PATHPROF_TOKEN_FILE", str(file))
    client = pathprof.Client(service.url)
    for call in client.trace, client.list, client.target, lambda: client.import_trace(upload):
        with pytest.raises(pathprof.Error, match=r"^forbidden: the agent token .* the full token"):
            call()
    assert pathprof.Client(service.url, TOKEN).list() == []
