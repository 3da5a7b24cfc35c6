"""How a request is read: its defaults, its tolerated spellings, and each way to get it wrong."""

import json
import random
import re
import time
from urllib.parse import urlencode

import pytest
from harness import Service, nowhere, warning_codes

CLEAN = {"duration_ms": 2500, "host_tracer_level": 0, "enable_hlo_proto": False, "session_id": "a"}
HOUR_MS = 3_600_000


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """Dry runs and refusals change nothing, so these tests share a service."""
    targets = [f"default=grpc://{nowhere()}", f"pw=ifrt://{nowhere()}", f"web=http://{nowhere()}"]
    flags = [word for target in targets for word in ("--target", target)]
    with Service(tmp_path_factory.mktemp("service"), *flags, "--allow-proxy-session") as service:
        yield service
        assert service.traces() == []


def options_of(service, body, **options):
    return service.post("/traces?dry_run=true", body, **options).expect(200)["options"]


@pytest.mark.parametrize("body", [None, "", "{}", " \r\n", "\ufeff"])
def test_an_empty_body_means_the_defaults(service, body):
    options = options_of(service, body)
    assert re.fullmatch(r"\d{4}(_\d\d){5}.*", options["session_id"])
    defaults = {
        "duration_ms": 2000,
        "host_tracer_level": 2,
        "device_tracer_level": 1,
        "python_tracer_level": 0,
        "enable_hlo_proto": True,
        "include_dataset_ops": True,
        "raise_error_on_start_failure": False,
        "advanced_configuration": {},
        "log_dir": str(service.data_dir / "traces"),
    }
    assert {name: options[name] for name in defaults} == defaults


@pytest.mark.parametrize(
    "content_type", ["application/json", "text/plain", "application/x-www-form-urlencoded"]
)
def test_the_content_type_does_not_matter(service, content_type):
    for body in json.dumps(CLEAN), urlencode(CLEAN), urlencode(CLEAN) + "\r\n":
        options = options_of(service, body, headers={"Content-Type": content_type})
        assert options == options_of(service, CLEAN)


def respell(rng):
    """CLEAN as some person or program might write it."""

    def name(words):
        first, *rest = words.split("_")
        camel = first + "".join(word.title() for word in rest)
        return rng.choice(
            [words, words.upper(), words.title(), camel, camel[0].upper() + camel[1:]]
        )

    values = {
        "duration_ms": ["2500", '"2500"', "2500.0", "2.5e3", "25E2", '" 2500 "'],
        "host_tracer_level": ["0", '"0"', "0.0"],
        "enable_hlo_proto": ["false", '"false"', '"False"'],
        "session_id": ['"a"'],
        "log_dir": ["null", '""'],
        "labels": ["null", '""', "{}"],
        "delay_ms": ["null", '""'],
    }
    members = [f'"{name(key)}": {rng.choice(texts)}' for key, texts in values.items()]
    rng.shuffle(members)
    end = rng.choice(["", " ", "\n", "\r\n", "\r\n\t"])
    return rng.choice(["", "\ufeff"]) + f"{end}{{{end}" + f",{end}".join(members) + f"{end}}}{end}"


def test_ordinary_variations_mean_the_same(service):
    rng = random.Random(1)
    wanted = options_of(service, CLEAN)
    assert wanted.items() >= CLEAN.items()
    for body in (respell(rng) for _ in range(200)):
        assert options_of(service, body) == wanted, body


@pytest.mark.parametrize("field", ["log_dir", "repository_path", "repositoryPath"])
def test_a_location_is_trimmed(service, field):
    assert options_of(service, {field: " gs://bucket/logs// \n"})["log_dir"] == "gs://bucket/logs"


@pytest.mark.parametrize(
    "body",
    [
        '{"duration_ms": 500',
        '{"duration_ms": 500,}',
        "{'duration_ms': 500}",
        "{duration_ms: 500}",
        "{“duration_ms”: 500}",
        '{"duration_ms": 500} {}',
        b'{"labels": {"a": "\xff"}}',
        '{"labels": ' * 3000,
    ],
    ids=range(8),
)
def test_broken_json_is_refused(service, body):
    assert service.post("/traces", body).problem(400, "invalid_json")


@pytest.mark.parametrize(
    "body",
    [
        '{"duration_ms": 1, "duration_ms": 2}',
        '{"duration_ms": 1, "durationMs": 2}',
        "duration_ms=1&duration_ms=2",
        '{"log_dir": "gs://a", "repository_path": "gs://b"}',
    ],
)
def test_a_field_given_twice_is_refused(service, body):
    assert re.search("duration_ms|log_dir", service.post("/traces", body).expect(400)["detail"])


@pytest.mark.parametrize(
    ("typo", "meant"),
    [
        ("duration", "duration_ms"),
        ("durration_ms", "duration_ms"),
        ("host_trace_level", "host_tracer_level"),
        ("label", "labels"),
        ("advanced_config", "advanced_configuration"),
    ],
)
def test_an_unknown_field_gets_the_nearest_name(service, typo, meant):
    for body in {typo: 1}, f"{typo}=1":
        detail = service.post("/traces", body).problem(400, "unknown_field")
        assert f'"{typo}"' in detail and meant in detail


@pytest.mark.parametrize(
    ("method", "path", "meant"),
    [
        ("POST", "/traces?wiat=1", "wait"),
        ("POST", "/traces?dry_rum=true", "dry_run"),
        ("POST", "/traces?wait=1&wait=2", "wait"),
        ("POST", "/traces?wait=soon", "wait"),
        ("POST", "/traces?wait=-1", "wait"),
        ("POST", "/traces?duration_ms=500", "duration_ms"),
        ("GET", "/traces?stat=failed", "state"),
        ("GET", "/traces?state=done", "state"),
        ("GET", "/traces?source=cron", "source"),
        ("GET", "/traces?limit=0", "limit"),
        ("GET", "/traces?label=no-colon", "label"),
        ("GET", "/traces?cursor=%27%3B--", "cursor"),
        ("GET", "/targets?verbose=1", "verbose"),
    ],
)
def test_a_bad_query_is_refused(service, method, path, meant):
    assert meant in service.request(method, path).expect(400)["detail"]


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("duration_ms", -1),
        ("duration_ms", 1.5),
        ("duration_ms", "2s"),
        ("duration_ms", "2,000"),
        ("duration_ms", True),
        ("duration_ms", [1]),
        ("duration_ms", 600_001),
        ("duration_ms", 2**32 + 1),
        ("host_tracer_level", 4),
        ("device_tracer_level", 2),
        ("python_tracer_level", 2),
        ("enable_hlo_proto", "perhaps"),
        ("max_num_hosts", 0),
        ("delay_ms", -1),
        ("session_id", "../up"),
        ("session_id", "a/b"),
        ("session_id", ".hidden"),
        ("session_id", "é"),
        ("session_id", "a" * 129),
        ("advanced_configuration", [1]),
        ("advanced_configuration", {"key": 1.5}),
        ("advanced_configuration", {"key": {"nested": 1}}),
        ("advanced_configuration", {"override_hostname": "../../outside"}),
        ("labels", {"key": [1]}),
        ("labels", {"k" * 65: ""}),
        ("labels", {"key": "é" * 129}),
        ("labels", {str(number): "" for number in range(33)}),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_value_is_named(service, field, value):
    assert field in service.post("/traces", {field: value}).problem(400, "invalid_request")


def test_values_at_their_limits_pass(service):
    labels = {f"{number:064}": "é" * 128 for number in range(32)}
    options = service.dry_run(duration_ms=600_000, session_id="a" * 128, labels=labels)["options"]
    assert (options["duration_ms"], options["session_id"]) == (600_000, "a" * 128)


def test_a_start_in_the_wrong_units_gets_a_hint(service):
    now_ms = time.time_ns() // 10**6
    for fields in (
        {"start_timestamp_ms": now_ms // 1000},
        {"start_timestamp_ms": now_ms * 1000},
        {"start_timestamp_ns": now_ms},
        {"start_timestamp_ms": now_ms - 2 * HOUR_MS},
        {"start_timestamp_ms": now_ms + 8 * 24 * HOUR_MS},
    ):
        assert "units" in service.post("/traces", fields).problem(400, "invalid_request")
    both = {"start_timestamp_ms": now_ms, "delay_ms": 1}
    assert "delay_ms" in service.post("/traces", both).problem(400, "invalid_request")


def test_an_unknown_target_is_refused_and_an_address_is_no_target(service):
    assert "defualt" in service.post("/traces", {"target": "defualt"}).problem(
        400, "unknown_target"
    )
    assert service.post("/traces", {"target": f"grpc://{nowhere()}"}).status == 400


def test_values_as_a_dashboard_sends_them_mean_what_they_say(serve, host):
    keys = {"tpu_power_trace_level": "2", "something_new": "2"}
    labels = {"step": 1200, "rate": 0.1, "warm": True}
    trace = serve("--target", host.url).good_trace(labels=labels, advanced_configuration=keys)
    assert trace["labels"] == {"step": "1200", "rate": "0.1", "warm": "true"}
    assert trace["options"]["advanced_configuration"] == keys | {"tpu_power_trace_level": 2}
    assert trace["warnings"] == []


def test_suspect_advanced_keys_pass_with_a_warning(service):
    def warnings(**keys):
        plan = service.dry_run(advanced_configuration=keys)
        assert plan["options"]["advanced_configuration"] == keys
        return [warning["message"] for warning in plan["warnings"]]

    assert warnings(tpu_trace_mode="TRACE_COMPUTE", something_new=-(2**63)) == []
    (near_miss,) = warnings(tpu_trace_mod="TRACE_COMPUTE")
    assert "tpu_trace_mode" in near_miss
    (wrong_type,) = warnings(tpu_num_chips_to_profile_per_task="one")
    assert "integer" in wrong_type


@pytest.mark.parametrize(
    ("target", "field", "value"),
    [
        ("pw", "device_tracer_level", 0),
        ("pw", "enable_hlo_proto", False),
        ("web", "host_tracer_level", 3),
        ("web", "advanced_configuration", {"key": 1}),
        ("web", "session_id", "mine"),
        ("web", "max_num_hosts", 4),
    ],
)
def test_an_option_that_the_route_cannot_carry_is_reported(service, target, field, value):
    base = {"target": target, "log_dir": "gs://bucket"}
    assert "option_ignored" not in warning_codes(service.dry_run(**base, host_tracer_level=2))
    warnings = service.dry_run(**base, **{field: value})["warnings"]
    (message,) = (w["message"] for w in warnings if w["code"] == "option_ignored")
    assert field in message


@pytest.mark.parametrize(
    ("target", "field"),
    [
        ("default", "steps"),
        ("pw", "steps"),
        ("web", "steps"),
        ("default", "profile_request"),
        ("web", "profile_request"),
    ],
)
def test_what_cannot_be_ignored_is_refused(service, target, field):
    bodies = {
        "steps": {"steps": 5, "log_dir": "gs://bucket"},
        "profile_request": {"profile_request": {"traceLocation": "gs://bucket"}},
    }
    reply = service.post("/traces", bodies[field] | {"target": target})
    assert field in reply.problem(400, "unsupported_option")


@pytest.mark.parametrize("target", ["pw", "web"])
def test_pathways_needs_a_bucket(service, target):
    assert "--log-dir gs://" in service.post("/traces", {"target": target}).expect(400)["detail"]


def test_a_body_may_hold_64_kib(service):
    assert options_of(service, "{}".ljust(65_536))
    for size in 65_537, 1_000_000:
        service.post("/traces", "{}".ljust(size)).problem(413, "too_large")
    chunked = iter([b" " * 40_000, b" " * 40_000, b"{}"])
    service.post("/traces", chunked).problem(413, "too_large")


def test_unknown_paths_and_methods(service):
    for path in "/trace", "/traces/none", "/traces/none/summary":
        service.get(path).problem(404, "not_found")
    for path in "/traces%00", "/traces/%ff":
        service.get(path).problem(400, "invalid_request")
    for action in "stop", "cancel":
        service.post(f"/traces/{'0' * 26}/{action}").problem(404, "not_found")
    reply = service.request("PUT", "/traces")
    reply.problem(405, "method_not_allowed")
    assert {"GET", "POST"} <= set(reply.headers["Allow"].replace(" ", "").split(","))


def test_mangled_bodies_get_an_answer_in_valid_json(service):
    rng = random.Random(2)
    seed = json.dumps(CLEAN | {"labels": {"é": "✓"}}, ensure_ascii=False).encode()
    for _ in range(300):
        body = bytearray(seed)
        at = rng.randrange(len(body))
        body[at : at + rng.randrange(4)] = rng.randbytes(rng.randrange(4))
        reply = service.post("/traces?dry_run=true", bytes(body))
        assert reply.status in (200, 400), body
        assert reply.json["options" if reply.status == 200 else "detail"]
