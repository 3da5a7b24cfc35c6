"""A workstation's way into a bucket: tokens from a stand-in gcloud, and a project that pays."""

import os
import threading

import pytest
from harness import run_pathprof, wait_until, warning_codes
from standins import make_xspace

RUN = "gs://bucket/plugins/profile/run"
NOT_LOGGED_IN = "ERROR: (gcloud.auth.print-access-token) No account is selected."


class Gcloud:
    """Notes its arguments, and then runs the shell commands given to `does`."""

    def __init__(self, folder, storage):
        self.program, self._log = folder / "gcloud", folder / "calls"
        self._log.touch()
        self.env = storage.env | {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}
        self.does(f"echo {storage.new_token()}")

    def does(self, commands):
        draft = self.program.with_suffix(".new")
        draft.write_text(f'#!/bin/sh\necho "$@" >>"{self._log}"\n{commands}\n')
        draft.chmod(0o755)
        draft.replace(self.program)

    @property
    def calls(self):
        return self._log.read_text().splitlines()


@pytest.fixture
def gcloud(tmp_path_factory, storage):
    storage.needs_token = True
    storage.write(f"{RUN}/host.xplane.pb", make_xspace())
    return Gcloud(tmp_path_factory.mktemp("bin"), storage)


@pytest.fixture
def service(serve, host, gcloud):
    flags = "--target", host.url, "--log-dir", "gs://bucket", "--gcs", "gcloud"
    return serve(*flags, env=gcloud.env)


def summary(gcloud, *flags, **env):
    return run_pathprof("summary", "--gcs", "gcloud", *flags, RUN, env=gcloud.env | env)


def test_a_token_is_kept_until_it_is_refused(service, gcloud, storage):
    assert gcloud.calls == []
    for _ in range(2):
        assert service.good_trace()["output"]["verified"]
    assert gcloud.calls == ["auth print-access-token"]

    storage.revoke_tokens()
    gcloud.does(f"echo 'Updates are available.' >&2; printf '{storage.new_token()}\\r\\n'")
    assert service.good_trace()["output"]["verified"]
    assert len(gcloud.calls) == 2
    assert "ya29." not in service.output and storage.tokens_served == 0


def test_readers_whose_token_ends_together_renew_it_once(gcloud, storage):
    for number in range(8):
        storage.write(f"{RUN}/worker-{number}.xplane.pb", make_xspace())

    def end_the_token():
        """In this order, or a third reader could be refused and then get the old token again."""
        gcloud.does(f"echo {(token := storage.new_token())}")
        storage.revoke_tokens(but=token)

    places, together, waited = threading.Semaphore(2), threading.Barrier(2, end_the_token), []

    def hold_two_readers(request):
        if request.query.get("alt") == "media" and places.acquire(blocking=False):
            waited.append(request)
            together.wait(60)

    storage.on_request = hold_two_readers
    assert summary(gcloud).returncode == 0
    assert [request.status for request in waited] == [401, 401]
    assert len(gcloud.calls) == 2


def test_a_service_recovers_once_its_user_has_logged_in(service, gcloud, storage):
    gcloud.does(f"echo '{NOT_LOGGED_IN}' >&2; exit 1")
    trace = service.good_trace()
    assert not trace["output"]["verified"] and "not_verified" in warning_codes(trace)
    assert NOT_LOGGED_IN in str(trace["warnings"])

    gcloud.does(f"echo {storage.new_token()}")
    wait_until(lambda: service.good_trace()["output"]["verified"])


@pytest.mark.parametrize(
    ("commands", "message"),
    [
        (f"echo '{NOT_LOGGED_IN}' >&2; exit 1", NOT_LOGGED_IN),
        ("read password || exit 1; echo ya29.secret", "it gave no reason"),
        ("kill -TERM $$; echo ya29.secret", "it gave no reason"),
        ("echo Your token is ya29.secret", "other than an access token"),
        ("echo ya29.secret; echo X-Other:header", "other than an access token"),
        ("true", "other than an access token"),
    ],
)
def test_a_failure_of_gcloud_is_told_at_once(gcloud, storage, commands, message):
    gcloud.does(commands)
    result = summary(gcloud)
    assert result.returncode == 1 and "ya29" not in result.stderr
    assert message in result.stderr and "gcloud auth login" in result.stderr
    assert (len(gcloud.calls), storage.requests) == (1, [])


def test_gcloud_may_be_missing(gcloud):
    gcloud.program.unlink()
    result = summary(gcloud, PATH=gcloud.program.parent)
    assert result.returncode == 1
    assert "cannot run gcloud" in result.stderr and "PATH" in result.stderr


def test_a_requester_pays_bucket_needs_a_project(gcloud, storage):
    storage.payers["bucket"] = {"example.com:team"}
    assert "with --gcs-user-project" in summary(gcloud).stderr
    assert "serviceUsageConsumer" in summary(gcloud, "--gcs-user-project", "a&b").stderr
    assert storage.requests[-1].query["userProject"] == "a&b"
    assert summary(gcloud, "--gcs-user-project", "example.com:team").returncode == 0
    assert summary(gcloud, PATHPROF_GCS_USER_PROJECT="example.com:team").returncode == 0


def test_the_service_bills_that_project_for_all_that_it_reads(serve, host, storage):
    storage.payers["bucket"] = {"team"}
    flags = "--target", host.url, "--log-dir", "gs://bucket", "--gcs", "anonymous"
    unpaid = serve(*flags, env=storage.env).good_trace()
    assert not unpaid["output"]["verified"] and "--gcs-user-project" in str(unpaid["warnings"])

    service = serve(*flags, "--gcs-user-project", "team", env=storage.env)
    trace = service.good_trace(session_id="paid")
    assert (trace["output"]["verified"], trace["warnings"]) == (True, [])
    [file] = trace["output"]["files"]
    assert len(service.get(f"/traces/{trace['id']}/files/{file['name']}").body) == file["bytes"]
