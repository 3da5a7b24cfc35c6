"""Reading what a job wrote to Cloud Storage."""

import pytest
from harness import failed, file_names, wait_until, warning_codes
from standins import make_xspace
from standins.pathways_cluster import cluster_files, worker_file

LOGS = "gs://bucket/my logs+é%20"


@pytest.fixture
def cloud(serve, proxy, storage):
    def start(mode="anonymous"):
        flags = ["--target", proxy.url, "--allow-proxy-session", "--log-dir", LOGS, "--gcs", mode]
        return serve(*flags, env=storage.env)

    return start


def test_a_listing_is_read_to_its_last_page(cloud, proxy, storage):
    storage.page_size, proxy.workers = 2, 7
    storage.write(f"{LOGS}/plugins/profile/run-2/neighbour.xplane.pb", b"")
    service = cloud()
    trace = service.good_trace(session_id="run", max_num_hosts=7)
    sizes = {file["name"]: file["bytes"] for file in trace["output"]["files"]}
    assert sizes == {name: len(data) for name, data in cluster_files(7).items()}
    assert (trace["output"]["verified"], trace["warnings"]) == (True, [])
    assert len(service.summary(trace)["devices"]) == 7
    assert not any(request.headers["Authorization"] for request in storage.requests)


def test_with_gcs_off_a_trace_is_not_verified_and_says_so(cloud, storage):
    service = cloud("off")
    trace = service.good_trace()
    assert not trace["output"]["verified"]
    assert "--gcs" in str(trace["warnings"])
    assert "no summary" in service.get(f"/traces/{trace['id']}/summary").json["detail"]
    assert storage.requests == []


def test_a_missing_bucket_is_caught_before_the_job_is_touched(cloud, proxy):
    service = cloud()
    service.flags += ["--allow-log-dir", "gs://absent"]
    service.restart()
    error = failed(service.trace(log_dir="gs://absent"), "storage_error")
    assert "absent" in error["message"]
    assert proxy.calls == 0
    service.good_trace()


def test_a_bucket_that_we_may_not_read_does_not_stop_the_trace(cloud, storage):
    storage.denied.add("bucket")
    trace = cloud().good_trace()
    assert "bucket_unchecked" in warning_codes(trace)
    assert not trace["output"]["verified"]


def test_a_folder_that_exists_in_the_bucket_is_not_overwritten(cloud, proxy, storage):
    storage.write(f"{LOGS}/plugins/profile/run/{worker_file(0)}", b"theirs")
    reply = cloud().post("/traces?wait", {"duration_ms": 10, "session_id": "run"})
    assert (reply.json.get("error") or reply.json)["code"] == "name_taken"
    assert proxy.calls == 0


def test_metadata_tokens_are_kept_and_renewed(cloud, storage):
    storage.needs_token = True
    service = cloud("metadata")
    for _ in range(2):
        assert service.good_trace()["output"]["verified"]
    assert storage.tokens_served == 1

    storage.revoke_tokens()
    storage.token_seconds = 30  # So near its end that it must not be kept.
    assert service.good_trace()["output"]["verified"]
    served, storage.requests = storage.tokens_served, []
    assert service.good_trace()["output"]["verified"]
    assert storage.tokens_served > served
    assert 401 not in [request.status for request in storage.requests]
    assert "ya29." not in service.output


def test_a_token_file_is_read_again_when_it_changes(cloud, storage, tmp_path):
    storage.needs_token = True
    token_file = tmp_path / "gcs-token"
    token_file.write_text(storage.new_token() + "\n")
    service = cloud(f"token-file:{token_file}")
    assert service.good_trace()["output"]["verified"]
    storage.revoke_tokens()
    token_file.write_text(storage.new_token())
    assert service.good_trace()["output"]["verified"]
    assert storage.tokens_served == 0


def test_passing_failures_are_retried(cloud, storage):
    storage.failures.extend([429, None, 503, "cut", None, 408, None, "cut", None, 500])
    trace = cloud().good_trace()
    assert (trace["output"]["verified"], trace["warnings"]) == (True, [])
    assert not storage.failures


def test_storage_that_fails_after_the_trace_is_not_called_verified(cloud, proxy, storage):
    service = cloud()
    trace = service.start_trace(duration_ms=0)
    wait_until(lambda: proxy.starts)
    storage.denied.add("bucket")
    trace = service.stop_trace(trace)
    assert not trace["output"]["verified"]
    assert "403" in str(trace["warnings"]) + str(trace["error"])


def test_a_download_streams_through_the_service(cloud, proxy):
    data = make_xspace(megabytes=10)
    proxy.files = {worker_file(0): data}
    service = cloud()
    path = f"/traces/{service.good_trace()['id']}/files/{worker_file(0)}"
    assert service.get(path).body == data
    part = service.get(path, headers={"Range": "bytes=4000000-5000000"})
    assert (part.status, part.body) == (206, data[4_000_000:5_000_001])


def test_files_of_other_formats_are_listed_and_left_alone(cloud, proxy):
    others = {"head.trace.json.gz": b"\x1f\x8b?", "a b#é.txt": b"notes", "empty.log": b""}
    proxy.files = cluster_files(1) | others
    service = cloud()
    trace = service.good_trace()
    assert sorted(file_names(trace)) == sorted(proxy.files)
    assert service.get(f"/traces/{trace['id']}/files/a%20b%23%C3%A9.txt").body == b"notes"
    proxy.files = others
    failed(service.trace(duration_ms=10), "no_files")


def test_a_file_of_no_bytes_means_that_the_trace_was_too_large(cloud, proxy):
    proxy.files = cluster_files(1) | {worker_file(0): b""}
    error = failed(cloud().trace(duration_ms=10), "empty_trace")
    assert "2 GB" in error["message"] + error["hint"]


def test_delete_never_touches_the_bucket(cloud, storage):
    service = cloud()
    trace = service.good_trace()
    storage.requests = []
    service.delete(f"/traces/{trace['id']}").expect(204)
    service.stop()
    assert storage.requests == []
