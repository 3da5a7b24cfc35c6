"""deploy/monitoring, with real Prometheus and Alertmanager, and Grafana's requests."""

import functools
import json
import re
import shutil
from urllib.parse import urlencode, urlsplit

import pytest
import yaml
from deployment import DEPLOY, output_of, tool
from faults import Fleet
from harness import Client, free_port, is_listening, succeeded, wait_until
from standins import ScriptedRecorder

MONITORING = DEPLOY / "monitoring"
DASHBOARD = json.loads((MONITORING / "grafana-dashboard.json").read_text())
VARIABLES = {variable["name"]: variable for variable in DASHBOARD["templating"]["list"]}
TRIGGER_TOKEN = "trigger-token"


@pytest.fixture
def token_file(tmp_path):
    path = tmp_path / "trigger-token"
    path.write_text(TRIGGER_TOKEN)
    return path


def copy_config(name, folder, changes):
    text = (MONITORING / name).read_text()
    for old, new in changes.items():
        assert old in text, f"{name} no longer has {old}"
        text = text.replace(old, str(new))
    (folder / name).write_text(text)
    return folder / name


@pytest.fixture
def monitor(spawn, tmp_path, token_file):
    """Starts both programs on our files, with other addresses and shorter waits."""
    alertmanager = shutil.which("alertmanager") or tool("prometheus-alertmanager")
    prometheus = tool("prometheus")

    def start(program, config, *flags):
        port = free_port()
        spawn(program, f"--config.file={config}", f"--web.listen-address=127.0.0.1:{port}", *flags)
        wait_until(lambda: is_listening(port) and Client(port).get("/-/ready").status == 200)
        return Client(port)

    def started(service):
        ours = {
            "pathprof.pathprof.svc:8642": f"127.0.0.1:{service.port}",
            "/etc/pathprof/trigger-token": token_file,
        }
        config = copy_config("alertmanager.yaml", tmp_path, ours | {": 1m": ": 1s"})
        flags = f"--storage.path={tmp_path / 'alerts'}", "--cluster.listen-address="
        alerts = start(alertmanager, config, *flags)
        # Seconds of history are soon mostly slow, and against their median the alert would end.
        copy_config("rules.yaml", tmp_path, {"for: 1m": "for: 1s", "time(0.5,": "time(0.2,"})
        changes = ours | {"15s": "500ms", "alertmanager:9093": f"127.0.0.1:{alerts.port}"}
        config = copy_config("prometheus.yaml", tmp_path, changes)
        flags = f"--storage.tsdb.path={tmp_path / 'series'}", "--rules.alert.resend-delay=1s"
        return start(prometheus, config, *flags)

    return started


def values(prometheus, query):
    result = prometheus.get(f"/api/v1/query?{urlencode({'query': query})}").expect(200)
    return [float(series["value"][1]) for series in result["data"]["result"]]


def fill(text, **variables):
    """Puts values in for Grafana's $name, ${name} and ${name:raw}."""
    return re.sub(r"\$\{?(\w+)(:raw)?\}?", lambda found: variables[found[1]], text)


def test_a_slowdown_gets_exactly_one_trace(serve, demo_job, monitor, token_file):
    service = serve("--trigger-token-file", token_file, token="full-token")
    job = demo_job(service=service, env={"PATHPROF_TARGET": "train"})
    prometheus = monitor(service)
    wait_until(lambda: values(prometheus, "count_over_time(pathprof_step_seconds[1h]) >= 24"))
    assert service.traces() == []

    job.slow_file.touch()
    (trace,) = wait_until(service.traces, "the alert's trace")
    trace = succeeded(service.wait(trace))
    assert (trace["source"], trace["target"]) == ("alert", "train")
    assert trace["labels"]["alertname"] == "SlowSteps"
    assert "sort" in service.summary(trace)["top_ops"][0]["name"]

    repeats = 'pathprof_triggers_skipped_total{reason="repeat"} >= 2'
    wait_until(lambda: values(prometheus, repeats), "Alertmanager to repeat itself")
    assert [found["id"] for found in service.traces()] == [trace["id"]]

    metrics = service.get("/metrics").text
    assert 'pathprof_traces_total{state="succeeded",source="alert"} 1\n' in metrics
    output_of(tool("promtool"), "check", "metrics", input=metrics)
    check_dashboard_queries(prometheus)


def check_dashboard_queries(prometheus):
    for panel in DASHBOARD["panels"]:
        for query in panel["targets"]:
            expression = fill(query["expr"], target="train", __range="1h")
            wait_until(functools.partial(values, prometheus, expression), expression)
    choices = re.fullmatch(r"label_values\((\w+), (\w+)\)", VARIABLES["target"]["query"])
    found = prometheus.get(f"/api/v1/label/{choices[2]}/values?match[]={choices[1]}")
    assert found.expect(200)["data"] == ["train"]


def test_a_stall_raises_an_alert(serve, monitor, keep):
    service = serve("--stall-after-ms=1000")
    fleet = keep(Fleet(service.port, 1, b"", "train", recorder=ScriptedRecorder))
    prometheus = monitor(service)
    firing = 'ALERTS{alertname="JobStalled", alertstate="firing", target="train"}'
    wait_until(lambda: values(prometheus, 'pathprof_target_health{health="ok"} == 1'))
    assert not values(prometheus, firing)

    fleet.hosts[0].recorder.stall()
    wait_until(lambda: values(prometheus, firing), "the alert")
    (alert,) = prometheus.get("/api/v1/alerts").expect(200)["data"]["alerts"]
    assert alert["annotations"]["summary"].startswith("train has made no step for ")
    assert "pathprof_target" not in alert["labels"]


def test_the_rule_fires_only_on_a_lasting_slowdown(tmp_path):
    """With the rule's own times, on samples 15 s apart."""
    series = {"steady": "9 5 1x99", "pause": "1x80 9 9 9 1x20", "slow": "1x80 2x20"}
    labels = {"target": "slow", "pathprof_target": "slow"}
    alert = {"exp_labels": labels, "exp_annotations": {"summary": "A step of slow now takes 2s"}}
    test = {
        "interval": "15s",
        "input_series": [
            {"series": f'pathprof_step_seconds{{target="{name}"}}', "values": samples}
            for name, samples in series.items()
        ],
        "alert_rule_test": [
            {"alertname": "SlowSteps", "eval_time": f"{seconds}s", "exp_alerts": [alert] * firing}
            for seconds in range(0, 1500, 15)
            for firing in [seconds >= 81 * 15 + 60]
        ],
    }
    rules = [str(MONITORING / "rules.yaml")]
    suite = {"rule_files": rules, "evaluation_interval": "15s", "tests": [test]}
    (tmp_path / "test.yaml").write_text(json.dumps(suite))
    output_of(tool("promtool"), "test", "rules", tmp_path / "test.yaml")


def test_the_dashboard_shows_each_headings_share(tmp_path):
    """The counters move once a minute, and begin again with the service."""
    minutes = {("train", "compute"): 45, ("train", "host"): 15, ("other", "stall"): 60}
    series = [
        {
            "series": f'pathprof_run_seconds_total{{target="{target}",heading="{heading}"}}',
            "values": f"{seconds}+{seconds}x24 {seconds}+{seconds}x9",
        }
        for (target, heading), seconds in minutes.items()
    ]
    shares = {
        "Goodput": {"{}": 75},
        "Where the time": {'{heading="compute"}': 75, '{heading="host"}': 25},
    }
    queries = [
        {
            "expr": fill(f"round(100 * {query['expr']})", target="train", __range="1h"),
            "eval_time": "30m",
            "exp_samples": [{"labels": labels, "value": value} for labels, value in want.items()],
        }
        for title, want in shares.items()
        for query in next(it for it in DASHBOARD["panels"] if title in it["title"])["targets"]
    ]
    test = {"interval": "1m", "input_series": series, "promql_expr_test": queries}
    (tmp_path / "test.yaml").write_text(json.dumps({"tests": [test]}))
    assert "SUCCESS" in output_of(tool("promtool"), "test", "rules", tmp_path / "test.yaml")


@pytest.mark.parametrize(
    ("label", "receivers"), [("pathprof_target=train", "pathprof,people"), ("job=other", "people")]
)
def test_people_still_get_every_alert(label, receivers):
    config = f"--config.file={MONITORING / 'alertmanager.yaml'}"
    assert output_of(tool("amtool"), "config", "routes", "test", config, label).strip() == receivers


def test_the_button_takes_a_trace_with_the_viewers_token_alone(serve, host, token_file):
    """Sends what a browser does for Grafana's button, from the origin that deploy/ingress names."""
    kustomization = yaml.safe_load((DEPLOY / "ingress/kustomization.yaml").read_text())
    allowed = dict(pair.split("=") for pair in kustomization["configMapGenerator"][0]["literals"])
    flags = "--target", f"train={host.url}", "--trigger-token-file", token_file
    service = serve(*flags, token="full-token", env=allowed)
    browser, origin = service.with_token(None), {"Origin": allowed["PATHPROF_CORS_ORIGIN"]}

    (canvas,) = (panel for panel in DASHBOARD["panels"] if panel["type"] == "canvas")
    api = canvas["options"]["root"]["elements"][0]["config"]["api"]
    url = urlsplit(fill(api["endpoint"], url=VARIABLES["url"]["query"]))
    ingress = yaml.safe_load((DEPLOY / "ingress/ingress.yaml").read_text())
    assert (url.scheme, url.netloc) == ("https", ingress["spec"]["rules"][0]["host"])

    def click(token):
        headers = {name: fill(value, token=token) for name, value in api["headerParams"]}
        headers |= {"Content-Type": api["contentType"], "X-Grafana-Action": "1"}
        headers |= {"X-Grafana-Device-Id": "device"}
        asked = {"Access-Control-Request-Method": api["method"]}
        preflight = browser.request("OPTIONS", url.path, headers=origin | asked)
        assert preflight.headers["Access-Control-Allow-Origin"] == origin["Origin"]
        assert set(headers) <= set(preflight.headers["Access-Control-Allow-Headers"].split(", "))
        body = fill(api["data"], target="train", duration_ms="20")
        return browser.request(api["method"], url.path, body, origin | headers)

    assert VARIABLES["token"]["skipUrlSync"] and "current" not in VARIABLES["token"]
    click(VARIABLES["token"]["query"]).problem(401, "unauthorized")
    trace = succeeded(service.wait(click(TRIGGER_TOKEN).expect(201)))
    assert (trace["target"], trace["options"]["duration_ms"]) == ("train", 20)
