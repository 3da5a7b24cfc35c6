"""A stand-in proves something only if real clients take it for the real thing."""

import gzip
import importlib.util
import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest
from agent_jobs import need_pathwaysutils_token
from google.api_core import exceptions
from google.auth.credentials import AnonymousCredentials
from google.cloud import storage as google_storage
from google.oauth2.credentials import Credentials
from harness import PATIENCE, Client, free_port, run, wait_until
from jax.profiler import ProfileData
from standins import JaxHost, make_xspace
from standins.messages import message_class, proxy_class
from standins.pathways_proxy import PROTOCOLS

NO_PROXY = [("grpc.enable_http_proxy", 0)]
REQUEST = {
    "traceLocation": "gs://bucket/logs",
    "maxNumHosts": 2,
    "xprofTraceOptions": {"traceDirectory": "gs://bucket/logs", "traceSessionName": "run"},
}

# Takes one trace for each line of stdin, each in a session of its own, and prints how it went.
JAXLIB_CLIENT = """
    import gc, json, os, sys
    from jax.extend.backend import ifrt_proxy
    from jax.extend.ifrt_programs import ifrt_programs as programs

    def trace(request):
        options = ifrt_proxy.ClientConnectionOptions()
        options.connection_timeout_in_seconds = 1
        client = ifrt_proxy.get_client(os.environ["JAX_BACKEND_TARGET"], options)
        program = programs.make_plugin_program(json.dumps({"profileRequest": request}))
        executable = client.compile_ifrt_program(program, programs.make_plugin_compile_options())
        for _ in "start", "stop":
            executable.execute_sharded([], with_tokens=True).consume_token().block_until_ready()

    for number, line in enumerate(sys.stdin):
        try:
            trace(json.loads(line))
            outcome = "traced"
        except Exception as error:
            outcome = repr(error)
        gc.collect()
        print(f"outcome {number}: {outcome}")
"""


@pytest.fixture
def jaxlib_trace(proxy, script_job):
    client = script_job(JAXLIB_CLIENT, env=proxy.job_env)
    sent = []

    def trace(request):
        client.send(json.dumps(request))
        outcome = client.wait_for_output(rf"outcome {len(sent)}: (.*)\n")[1]
        sent.append(request)
        wait_until(lambda: not proxy.in_session, "the session to end")
        return outcome

    return trace


def test_jaxlib_traces_through_the_proxy_on_every_protocol(proxy, storage, jaxlib_trace):
    for proxy.protocol in PROTOCOLS[:-1]:  # The last is newer than jaxlib.
        assert jaxlib_trace(REQUEST) == "traced"
        fetched = "loaded_executable_fetch_execute_result" in proxy.sessions[-1].kinds
        assert fetched == (proxy.protocol >= 21)
    assert proxy.requests == [REQUEST] * 10
    assert sorted(storage.buckets["bucket"]) == [
        "logs/plugins/profile/run/client-head.xplane.pb",
        "logs/plugins/profile/run/server-worker-0.0.0.xplane.pb",
        "logs/plugins/profile/run/server-worker-1.0.0.xplane.pb",
    ]
    assert jaxlib_trace({"traceLocation": "gs://bucket/bare"}) == "traced"
    assert (proxy.starts, proxy.stops) == (11, 11)


def test_jaxlib_sees_the_faults_of_the_proxy(proxy, jaxlib_trace):
    assert "has no field maxHosts" in jaxlib_trace(REQUEST | {"maxHosts": 1})
    assert "wrong type" in jaxlib_trace(REQUEST | {"maxNumHosts": "1"})
    for proxy.fault, words in {
        "reject": "Bad PluginProgram",
        "fail_start": "could not start",
        "fail_stop": "could not stop",
        "drop_stop": "was terminated",
        "busy": "Unable to establish connection",
    }.items():
        assert words in jaxlib_trace(REQUEST)


def test_the_proxy_serves_one_client_and_can_hang_its_stop(proxy, script_job):
    proxy.fault = "hang_stop"
    first, second = (script_job(JAXLIB_CLIENT, env=proxy.job_env) for _ in range(2))
    first.send(json.dumps(REQUEST))
    wait_until(lambda: proxy.stops, "the stop")
    second.send(json.dumps(REQUEST))
    second.wait_for_output("outcome 0: .*Unable to establish connection")
    assert "outcome" not in first.output
    proxy.fault = None
    first.wait_for_output("outcome 0: traced")


def test_the_proxy_refuses_an_unknown_field(proxy, keep):
    get_version = keep(grpc.insecure_channel(proxy.address, NO_PROXY)).unary_unary(
        "/xla.ifrt.proxy.GrpcIfrtService/GetVersion"
    )
    offer = proxy_class("GrpcGetVersionRequest")(max_version={"protocol_version": 26})
    assert get_version(offer.SerializeToString())
    offer.max_version.MergeFromString(b"\x78\x01")
    with pytest.raises(grpc.RpcError):
        get_version(offer.SerializeToString())
    assert proxy.violations.pop() == "unknown fields in GetVersion"


class ProfilerCalls:
    def __init__(self, channel):
        self._call = lambda name: channel.unary_unary(f"/tensorflow.ProfilerService/{name}")

    def profile(self, duration_ms, **fields):
        options = {"version": 1, "host_tracer_level": 2, "duration_ms": duration_ms}
        request = message_class("tensorflow.ProfileRequest")(session_id="s", opts=options, **fields)
        return self._call("Profile").future(request.SerializeToString(), timeout=PATIENCE)

    def terminate(self):
        request = message_class("tensorflow.TerminateRequest")(session_id="s")
        self._call("Terminate")(request.SerializeToString())

    def monitor(self):
        return self._call("Monitor").future(b"")


@pytest.mark.parametrize("kind", ["real", "stand-in"])
def test_the_host_behaves_as_jax_does(kind, demo_job, keep, tmp_path):
    port = (demo_job(profiler_server=True) if kind == "real" else keep(JaxHost())).port
    calls = ProfilerCalls(keep(grpc.insecure_channel(f"127.0.0.1:{port}", NO_PROXY)))
    probe = calls.monitor()
    assert (probe.code(), probe.details()) == (grpc.StatusCode.UNIMPLEMENTED, "unimplemented.")

    reply = calls.profile(200, emit_xspace=True).result()
    assert message_class("tensorflow.ProfileResponse").FromString(reply).xspace.planes

    calls.profile(10, repository_root=str(tmp_path), host_name="a:1").result()
    assert (tmp_path / "s/a_1.xplane.pb").stat().st_size

    calls.terminate()  # A stray one cuts the next capture.
    calls.profile(600_000, emit_xspace=True).result()

    rivals = [calls.profile(600_000, emit_xspace=True) for _ in range(2)]
    (loser,) = wait_until(lambda: [call for call in rivals if call.done()])
    assert loser.code() == grpc.StatusCode.INTERNAL
    assert "Another profiling session active." in loser.details()
    calls.terminate()
    assert {call.code() for call in rivals} == {grpc.StatusCode.OK, loser.code()}


def test_jax_reads_the_made_up_trace():
    def count(data):
        planes = ProfileData.from_serialized_xspace(data).planes
        return sum(len(list(line.events)) for plane in planes for line in plane.lines)

    tpu = ProfileData.from_serialized_xspace(make_xspace()).find_plane_with_name("/device:TPU:0")
    lines = {line.name: list(line.events) for line in tpu.lines}
    assert [step.duration_ns for step in lines["Steps"]] == [10**7] * 5
    assert [op.name for op in lines["XLA Ops"][:3]] == ["fusion.1", "all-reduce.2", "copy.3"]
    assert count(make_xspace(steps=0)) == 0
    large = make_xspace(megabytes=2)
    assert count(large) == 60_030
    assert len(large) == pytest.approx(2e6, rel=0.1)


def google_client(storage, credentials=None):
    return google_storage.Client(
        "project",
        credentials or AnonymousCredentials(),
        client_options={"api_endpoint": storage.url},
    )


def test_googles_client_lists_and_reads(storage):
    names = [f"a b/{number}+%.pb" for number in range(7)]
    for name in [*names, "a b/deeper/x", "other"]:
        storage.write(f"gs://bucket/{name}", name.encode() * 10)
    storage.page_size = 2
    client = google_client(storage)

    listing = client.list_blobs("bucket", prefix="a b/", delimiter="/")
    blobs = list(listing)
    assert [(blob.name, blob.size) for blob in blobs] == [(name, 100) for name in names]
    assert (listing.prefixes, listing.page_number) == ({"a b/deeper/"}, 4)
    assert blobs[0].download_as_bytes() == names[0].encode() * 10
    assert blobs[1].download_as_bytes(start=4, end=6) == b"1+%"
    with pytest.raises(exceptions.NotFound, match="bucket does not exist"):
        list(client.list_blobs("absent"))
    with pytest.raises(exceptions.NotFound):
        client.bucket("bucket").blob("absent").download_as_bytes()


def test_googles_client_deletes(storage):
    storage.write("gs://bucket/a b/c", b"data")
    blob = google_client(storage).bucket("bucket").blob("a b/c")
    blob.delete()
    assert storage.buckets == {"bucket": {}}
    with pytest.raises(exceptions.NotFound):
        blob.delete()


def test_googles_client_reads_a_gzipped_object(storage):
    data = b"plain " * 100
    stored = gzip.compress(data)
    storage.write("gs://bucket/file", stored, encoding="gzip")
    blob = google_client(storage).bucket("bucket").get_blob("file")
    assert (blob.content_encoding, blob.size) == ("gzip", len(stored))
    assert blob.download_as_bytes() == data
    assert blob.download_as_bytes(raw_download=True) == stored


def test_googles_client_names_the_project_that_pays(storage):
    storage.payers["bucket"] = {"team"}
    storage.write("gs://bucket/file", b"data")
    client = google_client(storage)
    assert client.bucket("bucket", user_project="team").blob("file").download_as_bytes() == b"data"
    with pytest.raises(exceptions.BadRequest, match="requester pays"):
        list(client.list_blobs("bucket"))


def test_googles_client_retries_the_injected_failures(storage):
    storage.failures.extend([429, 503])
    retry = google_storage.retry.DEFAULT_RETRY.with_delay(initial=0.001)
    assert list(google_client(storage).list_blobs("bucket", retry=retry)) == []
    listings = [request for request in storage.requests if request.path.endswith("/o")]
    assert [request.status for request in storage.requests[:2]] == [429, 503]
    assert listings[-1].status == 200


def test_tokens_come_from_the_metadata_server_and_expire(storage):
    storage.needs_token = True
    path = "/computeMetadata/v1/instance/service-accounts/default/token"
    metadata = Client(storage.port)
    assert metadata.get(path).status == 403
    token = metadata.get(path, headers={"Metadata-Flavor": "Google"}).json["access_token"]
    assert list(google_client(storage, Credentials(token)).list_blobs("bucket")) == []

    storage.token_seconds = -1
    for refused in None, storage.new_token():
        assert Client(storage.port, refused).get("/storage/v1/b/bucket/o").status == 401


def test_what_ignores_the_stand_in_cannot_reach_the_real_cloud(silent_port):
    result = run("curl", "--max-time", 5, f"https://127.0.0.1:{silent_port}/")
    assert result.returncode == 7, result.stderr  # The proxy refuses, where the port would not.


# Its server, with nothing that needs orbax, a computation or cloud credentials.
PATHWAYSUTILS_SERVER = """
    import sys, unittest.mock
    sys.modules["pathwaysutils._initialize"] = unittest.mock.Mock()
    from pathwaysutils import profiling, proxy_backend
    profiling._original_start_trace = profiling._original_stop_trace = lambda **_: None
    profiling._first_profile_start = False
    profiling.monkey_patch_jax()
    proxy_backend.register_backend_factory()
    profiling.start_server(int(sys.argv[1]))
    input()
"""


@pytest.fixture(params=["real", "stand-in"])
def profiling_port(request, profiling_server, proxy, script_job):
    if request.param == "stand-in":
        profiling_server.token = "token"
        return profiling_server.port
    if not (package := importlib.util.find_spec("pathwaysutils")):
        pytest.skip("pathwaysutils is not installed")
    need_pathwaysutils_token(package.origin)
    port = free_port()
    env = proxy.job_env | {
        "PYTHONPATH": Path(package.origin).parents[1],
        "PATHWAYS_PROFILING_SERVER_HOST": "127.0.0.1",
        "PATHWAYS_PROFILING_AUTH_TOKEN": "token",
    }
    script_job(PATHWAYSUTILS_SERVER, port, env=env).wait_for_output("Uvicorn running")
    return port


def test_the_profiling_server_behaves_as_that_of_pathwaysutils(profiling_port, storage):
    client = Client(profiling_port, "token")
    body = {"duration_ms": 50, "repository_path": "gs://bucket/logs"}
    assert (client.get("/").status, client.get("/profiling").status) == (404, 405)
    assert client.with_token("wrong").post("/profiling", body).status == 401
    assert client.post("/profiling", {"duration_ms": 50}).status == 422
    refusal = client.post("/profiling", body | {"repository_path": "/local"})
    assert (refusal.status, refusal.text) == (500, "Internal Server Error")

    began = time.monotonic()
    assert client.post("/profiling", body).expect(200) == {"response": "profiling completed"}
    assert time.monotonic() - began >= 0.05
    assert len(storage.buckets["bucket"]) == 2

    with ThreadPoolExecutor(2) as pool:
        rivals = pool.map(client.post, ["/profiling"] * 2, [body | {"duration_ms": 1000}] * 2)
        assert sorted(reply.status for reply in rivals) == [200, 500]
