"""How the commands find a trace: in folders, buckets, archives and pipes."""

import gzip
import json
import os
import signal
import subprocess
import tarfile

import pytest
from archives import as_tar, as_zip, as_zstd
from harness import BINARY, environment, run, run_pathprof, wait_until
from standins import make_xspace
from standins.messages import message_class

SESSION = "run/train/plugins/profile/2026_03_01_10_00_00"
TWO_HOSTS = {f"{SESSION}/{host}.xplane.pb": make_xspace() for host in ("w0", "wö")}


def taken_at(seconds, **options):
    """A trace that began that many seconds later than others."""
    space = message_class("tensorflow.profiler.XSpace").FromString(make_xspace(**options))
    for stat in space.planes[-1].stats:
        stat.uint64_value += round(seconds * 10**9)
    return space.SerializeToString()


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


@pytest.fixture
def summary(tmp_path):
    """Runs `pathprof summary --json` in tmp_path, and checks that it leaves nothing behind."""
    (tmp_path / "temporary").mkdir()

    def result(*arguments, env=None, **options):
        env = {"TMPDIR": tmp_path / "temporary"} | (env or {})
        ended = run_pathprof("summary", "--json", *arguments, cwd=tmp_path, env=env, **options)
        assert list((tmp_path / "temporary").iterdir()) == []
        return ended

    return result


def hosts(result):
    assert result.returncode == 0, result.stderr
    return sorted(host["name"] for host in json.loads(result.stdout)["hosts"])


def refusal(result):
    assert result.returncode == 1
    assert json.loads(result.stdout)["error"]["message"] in result.stderr
    return result.stderr


def test_any_folder_above_a_trace_finds_it_also_through_links(summary, tmp_path):
    write(tmp_path / "logs", TWO_HOSTS | {"run/checkpoints/1/data": b"x"})
    (tmp_path / "logs/latest").symlink_to("run")
    (tmp_path / "logs/loop").symlink_to(".")
    for folder in ".", "logs/", "logs/run", "logs/latest/train/plugins":
        assert hosts(summary(folder)) == ["w0", "wö"]


@pytest.mark.parametrize(
    ("sessions", "found"),
    [
        ({"10_00_17/a": 0, "10_00_18/b": 0.2, "10_00_19/c": 0.1}, ["a", "b", "c"]),
        ({"09_59_59/a": 0, "10_00_00/b": 0, "10_00_05/a": 6, "10_00_06/c": 6}, ["a", "c"]),
        ({"10_00_00/a": 0, "11_00_00/b": 3600}, ["b"]),
        ({"10_00_00/a": 3600, "18_00_00/b": 0}, ["a"]),  # b's host is in another time zone.
    ],
)
def test_the_newest_capture_is_read_with_all_its_hosts(summary, tmp_path, sessions, found):
    for age, (name, seconds) in enumerate(sessions.items()):
        path = f"plugins/profile/2026_03_01_{name}.xplane.pb"
        os.utime(write(tmp_path, {path: taken_at(seconds)}) / path, (1000 - age,) * 2)
    assert hosts(summary(".")) == found


def test_separate_runs_are_listed_and_never_merged(summary, tmp_path):
    phases = {"prefill": 0, "decode": 5}
    for phase, seconds in phases.items():
        write(tmp_path / "logs" / phase, {"plugins/profile/s/w0.xplane.pb": taken_at(seconds)})

    assert "logs: it holds 2 separate runs: decode, prefill" in refusal(summary("logs"))
    assert "separate runs of one host" in refusal(summary("logs/prefill", "logs/decode"))
    assert hosts(summary("logs/decode", "./logs/decode/")) == ["w0"]

    write(
        tmp_path / "flat", {f"{phase}/w0.xplane.pb": taken_at(at) for phase, at in phases.items()}
    )
    told = summary("flat").stderr
    assert "flat/decode, the newest of 2 sessions.\nBefore it came prefill." in told


@pytest.mark.parametrize(
    ("name", "advice"), [("w0.xplane.riegeli", "XProf"), ("w0.trace.json.gz", "Use the .xplane.pb")]
)
def test_another_format_is_named_and_not_called_damaged(summary, tmp_path, name, advice):
    files = {f"logs/{name}": gzip.compress(b"{}") if name.endswith(".gz") else b"\x83\xaf" * 32}
    write(tmp_path, files | {"logs.zip": as_zip(files)})
    for argument in "logs", f"logs/{name}", "logs.zip":
        message = refusal(summary(argument))
        assert advice in message and "(unsupported_format)" in message and "again" not in message


@pytest.mark.parametrize(
    "packed",
    [
        as_tar(TWO_HOSTS),
        as_tar(TWO_HOSTS, "w"),
        as_tar({f"/{name}.gz": gzip.compress(data) for name, data in TWO_HOSTS.items()}, "w:xz"),
        as_tar(TWO_HOSTS, "w:bz2"),
        as_zstd(as_tar(TWO_HOSTS, "w")),
        as_zip(TWO_HOSTS | {f"__MACOSX/{SESSION}/._w0.xplane.pb": b"junk"}),
    ],
    ids=["tar.gz", "tar", "tar.xz of gz", "tar.bz2", "tar.zst", "zip"],
)
def test_an_archive_is_read_from_a_file_or_a_pipe_whatever_its_name(summary, tmp_path, packed):
    write(tmp_path, {"download": packed})
    assert hosts(summary("download")) == ["w0", "wö"]
    for pipeline in 'cat download | "$0" summary --json -', '"$0" summary --json <(cat download)':
        assert hosts(run("bash", "-c", pipeline, BINARY, cwd=tmp_path)) == ["w0", "wö"]


def test_one_file_may_be_gzipped_or_piped(summary, tmp_path):
    data = make_xspace()
    write(tmp_path, {"a/w.1.xplane.pb.gz": gzip.compress(data), "a/w2.xplane.pb": data})
    assert hosts(summary("a/w.1.xplane.pb.gz")) == ["w.1"]
    assert hosts(summary("a")) == ["w.1", "w2"]
    with (tmp_path / "a/w2.xplane.pb").open() as file:
        assert hosts(summary("-", stdin=file)) == ["stdin"]
    assert "gave no bytes" in refusal(summary("-", stdin=subprocess.DEVNULL))


def test_no_entry_lands_outside_the_folder(summary, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    link = {"type": tarfile.SYMTYPE, "linkname": str(outside)}
    archives = {
        "up.tar": {"../../../outside/a.xplane.pb": make_xspace()},
        "link.tar": {"a.xplane.pb": link},
        "through.tar": {"door": link, "door/a.xplane.pb": make_xspace()},
        "absolute.tar": {f"{outside}/a.xplane.pb": make_xspace()},
    }
    write(tmp_path, {name: as_tar(files) for name, files in archives.items()})

    assert "leads outside" in refusal(summary("up.tar"))
    assert "a link instead of the file" in refusal(summary("link.tar"))
    assert hosts(summary("through.tar")) == hosts(summary("absolute.tar")) == ["a"]
    assert list(outside.iterdir()) == []


def test_an_archive_past_a_limit_is_refused(summary, tmp_path):
    huge = tarfile.TarInfo("a.xplane.pb")
    huge.size = 1 << 40
    archives = {
        "declared.tar": huge.tobuf() + bytes(4096),
        "bomb.xplane.pb.gz": gzip.compress(b"x" * (1 << 20)) * 300,
        "many.zip": as_zip({str(number): b"" for number in range(20_001)}),
    }
    write(tmp_path, archives)

    assert "over 256 MiB" in refusal(summary("declared.tar"))
    assert "over 256 MiB" in refusal(summary("bomb.xplane.pb.gz"))
    assert "over 20000 entries" in refusal(summary("many.zip"))


def test_a_signal_leaves_no_temporary_files(tmp_path):
    env = environment({"TMPDIR": tmp_path})
    with subprocess.Popen([BINARY, "summary", "-"], stdin=subprocess.PIPE, env=env) as command:
        wait_until(lambda: list(tmp_path.glob("*/*/stdin")))
        command.send_signal(signal.SIGTERM)
        assert command.wait() == -signal.SIGTERM
    assert list(tmp_path.iterdir()) == []


def test_a_bucket_is_read_with_gcs(summary, storage):
    for name, data in (TWO_HOSTS | {"sent.zip": as_zip(TWO_HOSTS)}).items():
        storage.write(f"gs://bucket/{name}", data)

    def from_bucket(name):
        return summary("--gcs", "anonymous", f"gs://bucket{name}", env=storage.env)

    for name in "", "/run/", "/sent.zip":
        assert hosts(from_bucket(name)) == ["w0", "wö"]
    assert hosts(from_bucket(f"/{SESSION}/w0.xplane.pb")) == ["w0"]
    assert "gs://bucket/absent" in refusal(from_bucket("/absent"))


def test_a_damaged_file_among_several_is_left_out_and_named(summary, tmp_path):
    good = make_xspace()
    write(tmp_path / "logs", {"a.xplane.pb": good, "b.xplane.pb": good[:-9], "c.xplane.pb": b""})
    result = summary("logs")

    assert hosts(result) == ["a"]
    assert "left out logs/b.xplane.pb" in result.stderr and "logs/c.xplane.pb" in result.stderr
    assert "2 of 3 files" in json.loads(result.stdout)["findings"][-1]["message"]
    export = run_pathprof("perfetto", "-o", "out.json.gz", "logs", cwd=tmp_path)
    assert export.returncode == 0 and "left out logs/b.xplane.pb" in export.stderr
    assert "b.xplane.pb" in refusal(summary("logs/b.xplane.pb", "logs/c.xplane.pb"))
