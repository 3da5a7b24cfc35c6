"""A damaged archive gives exactly the trace that was packed, or a refusal: never another trace."""

import bz2
import gzip
import json
import lzma
import random
import subprocess
import zipfile

import pytest
from archives import as_tar, as_zip
from harness import PATIENCE, run_pathprof, succeeded, trace_files
from standins import make_xspace

A, B = make_xspace("a"), make_xspace("b", steps=7)
FILES = {"logs/plugins/profile/s/a.xplane.pb": A, "logs/plugins/profile/s/b.xplane.pb": B}
BOTH, ONE = {"a.xplane.pb": A, "b.xplane.pb": B}, {"a.xplane.pb": A}
TAR = as_tar(FILES, "w")
SECOND_ENTRY = TAR.index(b"logs/plugins/profile/s/b")


def gzipped(data):
    return gzip.compress(data, mtime=0)


def in_members(data, at):
    return gzipped(data[:at]) + gzipped(data[at:])


def with_zstd(data):
    return subprocess.run(["zstd", "--check"], input=data, capture_output=True, check=True).stdout


def as_zip64(files):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", 1)
        return as_zip(files)


# Each of these has a checksum over its data. A plain tar has none.
FORMS = {
    "gz": (lambda: gzipped(A), ONE),
    "gz in members": (lambda: in_members(A, 300), ONE),
    "tar.gz": (lambda: gzipped(TAR), BOTH),
    "tar.gz in members": (lambda: in_members(TAR, SECOND_ENTRY), BOTH),
    "tar.gz with a long end": (lambda: gzipped(TAR + bytes(1 << 20)), BOTH),
    "tar.xz": (lambda: lzma.compress(TAR + bytes(1 << 20)), BOTH),
    "tar.bz2": (lambda: bz2.compress(TAR), BOTH),
    "tar.zst": (lambda: with_zstd(TAR + bytes(1 << 20)), BOTH),
    "tar of gz": (
        lambda: as_tar({f"{name}.gz": gzipped(data) for name, data in FILES.items()}, "w")[:4096],
        BOTH,
    ),
    "zip": (lambda: as_zip(FILES), BOTH),
    "stored zip": (lambda: as_zip(FILES, zipfile.ZIP_STORED), BOTH),
    "zip64": (lambda: as_zip64(FILES), BOTH),
}


def flipped(data, bit):
    changed = bytearray(data)
    changed[bit // 8] ^= 1 << bit % 8
    return bytes(changed)


@pytest.fixture
def imported(serve):
    """Gives the files that an upload leaves, by name, or else the reason for its refusal."""
    service = serve()

    def result(data):
        reply = service.request("PUT", f"/imports/a.xplane.pb.gz?wait={PATIENCE}", data)
        if reply.status != 201:
            assert reply.status in (400, 413, 422), reply.text
            assert service.traces() == []
            return reply.json["detail"]
        trace = succeeded(reply.json)
        files = {path.name: path.read_bytes() for path in trace_files(trace)}
        service.delete(f"/traces/{trace['id']}").expect(204)
        return files

    return result


@pytest.fixture
def refusal(imported, tmp_path):
    """The reason for which both an import and a command refuse an archive."""

    def result(data):
        (tmp_path / "sent").write_bytes(data)
        command = run_pathprof("summary", "--json", "sent", cwd=tmp_path)
        assert command.returncode == 1, command.stdout
        error = json.loads(command.stdout)["error"]
        assert error["code"] == "corrupt_trace" and isinstance(imported(data), str)
        return error["message"]

    return result


@pytest.mark.parametrize("form", FORMS)
def test_no_flipped_bit_and_no_cut_gives_another_trace(imported, form, full):
    pack, files = FORMS[form]
    whole, chance = pack(), random.Random(form)
    assert imported(whole) == files
    bits, cuts = range(8 * len(whole)), range(1, len(whole))
    if not full:
        bits, cuts = chance.sample(bits, 100), chance.sample(cuts, 20)
    for bit in bits:
        found = imported(flipped(whole, bit))
        assert isinstance(found, str) or found == files, f"bit {bit}"
    for cut in cuts:
        found = imported(whole[:cut])
        assert isinstance(found, str) or found == files, f"cut at {cut}"


@pytest.mark.parametrize("form", ["gz", "gz in members", "tar.gz with a long end"])
def test_the_checksum_and_the_length_of_gzip_are_checked(refusal, form):
    whole = FORMS[form][0]()
    assert "incorrect data check" in refusal(flipped(whole, 8 * (len(whole) - 8)))
    assert "incorrect length check" in refusal(flipped(whole, 8 * (len(whole) - 4)))
    assert "cut short" in refusal(whole[:-1])
    assert "damaged" in refusal(whole + b"more")


@pytest.mark.parametrize("form", ["tar.xz", "tar.bz2", "tar.zst"])
def test_a_checksum_after_the_end_of_the_tar_is_reached(refusal, form):
    whole = FORMS[form][0]()
    assert "cannot be unpacked" in refusal(flipped(whole, 8 * (len(whole) - 2)))
    assert "cannot be unpacked" in refusal(whole[:-2])


@pytest.mark.parametrize("compress", [bytes, gzipped])
def test_a_tar_that_lacks_its_end_is_refused(refusal, imported, compress):
    """A long name takes an entry of its own, before the file's."""
    tar = as_tar({f"{'long' * 30}/{name}": data for name, data in BOTH.items()}, "w")
    end = tar.index(B) + len(B) + -len(B) % 512
    for cut in range(512, end + 1, 512):
        assert "cannot be unpacked" in refusal(compress(tar[:cut])), cut
    assert imported(compress(tar[: end + 1024])) == BOTH


def test_a_gz_in_a_tar_must_be_gzip(refusal):
    tar = as_tar({"a.xplane.pb.gz": flipped(gzipped(A), 0), "b.xplane.pb": B}, "w")
    assert "gzip data is damaged" in refusal(tar)


def test_a_zip_must_agree_with_its_directory(refusal):
    whole = as_zip(FILES)
    assert "directory" in refusal(whole[: whole.rindex(b"PK\3\4")])
    assert "directory" in refusal(whole.replace(b"b.xplane.pb", b"b.xplane.pc", 1))


def test_a_long_name_that_is_damaged_loses_no_host(refusal):
    tar = as_tar({"a.xplane.pb": A, f"{'long' * 30}.xplane.pb": B}, "w")
    assert "cannot be unpacked" in refusal(tar.replace(b"140 path=", b"150 path="))


def test_a_name_in_another_character_set_is_no_damage(imported):
    tar = as_tar(BOTH | {"ö.txt": b""}, "w")
    assert imported(tar.replace("ö".encode(), b"\xf6\xf6")) == BOTH


def test_what_is_joined_or_padded_is_read_whole(imported):
    first, second = (as_tar({name: data}, "w") for name, data in FILES.items())
    assert imported(first + second) == imported(gzipped(first) + gzipped(second)) == BOTH
    assert imported(gzipped(TAR) + bytes(5000)) == BOTH


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize("pack", [as_tar, as_zip])
def test_two_files_cannot_have_one_name(refusal, imported, pack):
    for name, store in (
        ("a.xplane.pb", bytes),
        ("./a.xplane.pb", bytes),
        ("a.xplane.pb.gz", gzipped),
    ):
        assert "two different files named a.xplane.pb" in refusal(
            pack([("a.xplane.pb", A), (name, store(B))])
        )
        assert imported(pack([("a.xplane.pb", A), (name, store(A))])) == ONE
