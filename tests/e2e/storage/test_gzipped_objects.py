"""Objects that a bucket keeps with Content-Encoding: gzip."""

import gzip
import json
import random

import pytest
from archives import as_tar
from harness import PATIENCE, host_states, run_pathprof, succeeded
from standins import make_xspace

DATA = make_xspace()
FOLDER = "gs://bucket/logs/plugins/profile/s"


@pytest.fixture
def service(serve, storage, tmp_path):
    (tmp_path / "temporary").mkdir()
    yield serve("--gcs=anonymous", env=storage.env | {"TMPDIR": tmp_path / "temporary"})
    assert list((tmp_path / "temporary").iterdir()) == []


def import_folder(service):
    return succeeded(service.post(f"/imports?wait={PATIENCE}", {"location": FOLDER}).expect(201))


def test_one_is_verified_and_downloaded_as_its_plain_bytes(service, storage):
    large = make_xspace(warnings=[random.Random(0).randbytes(9 << 20).hex()])
    storage.write(f"{FOLDER}/w0.xplane.pb", gzip.compress(large, 1), encoding="gzip")
    trace = import_folder(service)
    assert trace["output"]["verified"] and service.summary(trace)["steps"]["count"] == 5
    path = f"/traces/{trace['id']}/files/w0.xplane.pb"
    storage.failures.extend([None, "cut", 503])
    assert service.get(path).body == large
    assert service.get(path, headers={"Range": "bytes=-10"}).body == large[-10:]


def test_a_damaged_one_fails_its_host(service, storage):
    whole = gzip.compress(DATA)
    for host, stored in {"a": whole[:-8] + bytes(8), "b": whole[:-1], "c": whole}.items():
        storage.write(f"{FOLDER}/{host}.xplane.pb", stored, encoding="gzip")
    states = host_states(import_folder(service))
    assert states == {"a": "corrupt_trace", "b": "corrupt_trace", "c": "succeeded"}


@pytest.mark.parametrize(
    ("name", "plain"),
    [
        ("w0.xplane.pb", DATA),
        ("w0.xplane.pb.gz", DATA),
        ("logs.tar.gz", as_tar({"w0.xplane.pb": DATA}, "w")),
        ("twice.tar.gz", as_tar({"w0.xplane.pb": DATA})),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_command_reads_one(storage, name, plain):
    storage.write(f"{FOLDER}/{name}", gzip.compress(plain), encoding="gzip")
    result = run_pathprof(
        "summary", "--json", "--gcs=anonymous", f"{FOLDER}/{name}", env=storage.env
    )
    assert result.returncode == 0, result.stderr
    assert [host["name"] for host in json.loads(result.stdout)["hosts"]] == ["w0"]
