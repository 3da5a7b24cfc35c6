"""Flags and variables of `pathprof serve`, and its refusals to start."""

import pytest
from harness import BINARY, Client, nowhere, run_pathprof


@pytest.fixture
def refusal(tmp_path):
    def output_of(*flags, env=None):
        env = {"PATHPROF_DATA_DIR": tmp_path, "PATHPROF_LISTEN": "127.0.0.1:0"} | (env or {})
        result = run_pathprof("serve", *flags, env=env)
        assert result.returncode > 0
        assert "listening on" not in result.stderr
        return result.stderr

    return output_of


def test_version_and_help():
    assert run_pathprof("--version").stdout.startswith("pathprof 1.")
    overview = run_pathprof("--help").stdout
    for command in "serve", "collect", "summary", "compare", "report", "perfetto":
        assert command in overview
        result = run_pathprof(command, "--help")
        assert result.returncode == 0 and f"pathprof {command}" in result.stdout
    assert run_pathprof("srve").returncode == run_pathprof().returncode == 2


def test_each_flag_is_a_variable_and_the_flag_wins(serve):
    env = {"PATHPROF_TARGET": f"train=grpc://{nowhere()}", "PATHPROF_MAX_DURATION_MS": 100}
    service = serve("--max-duration-ms=300", env=env)
    assert list(service.targets()) == ["train"]
    assert service.dry_run(duration_ms=300)
    service.post("/traces", {"duration_ms": 301}).problem(400, "invalid_request")


def test_the_data_lives_in_the_xdg_state_folder(spawn, tmp_path):
    process = spawn(BINARY, "serve", "--listen", "127.0.0.1:0", env={"XDG_STATE_HOME": tmp_path})
    client = Client(int(process.wait_for_output(r"listening on http://[\d.]+:(\d+)\D")[1]))
    assert client.get("/healthz").status == client.get("/readyz").status == 200
    assert (tmp_path / "pathprof/pathprof.db").exists()
    assert process.stop() == 0


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("--max-queue 5", "--max-queued"),
        ("--max-queued many", "max-queued"),
        ("--max-auto-percent 101", "max-auto-percent"),
        ("--target", "--target"),
        ("--listen 127.0.0.1:65536", "--listen"),
        ("--target 127.0.0.1:1", "grpc://"),
        ("--target grpc://127.0.0.1", "port"),
        ("--target grpc://127.0.0.1:1?write=me", "write"),
        ("--target a=grpc://127.0.0.1:1 --target a=grpc://127.0.0.1:2", '"a"'),
        ("--target ifrt://127.0.0.1:1", "--allow-proxy-session"),
        ("--log-dir gs:/bucket", "gs://"),
        ("--gcs on", "metadata"),
        ("--token-file /no/such/file", "/no/such/file"),
        ("--token-file /dev/null", "/dev/null"),
        ("--rules /no/such/file", "/no/such/file"),
    ],
)
def test_a_bad_flag_is_named(refusal, flags, named):
    assert named.lower() in refusal(*flags.split()).lower()


def test_a_token_that_would_limit_nothing_is_refused(refusal, tmp_path):
    (tmp_path / "token").write_text("same")
    flags = "--agent-token-file", tmp_path / "token"
    assert "a full token too" in refusal(*flags)
    for others in {"TOKEN": "same"}, {"TOKEN": "full", "TRIGGER_TOKEN": "same"}:
        env = {f"PATHPROF_{name}": token for name, token in others.items()}
        assert "--agent-token-file have the same token" in refusal(*flags, env=env)


def test_a_bad_variable_is_named(refusal):
    assert "PATHPROF_MAX_QUEUED" in refusal(env={"PATHPROF_MAX_QUEUED": "many"})


def test_listening_beyond_loopback_needs_a_token(refusal):
    assert "--allow-anonymous" in refusal("--listen", "0.0.0.0:0")


def test_a_taken_port_is_named(refusal, serve):
    address = f"127.0.0.1:{serve().port}"
    assert address in refusal("--listen", address)
