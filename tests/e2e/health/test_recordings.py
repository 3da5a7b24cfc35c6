"""What the commands make of a recording, whole or not."""

import gzip
import random

import pytest
from accounts import RECORDINGS
from harness import ask_pathprof, run_pathprof

pytest_plugins = ["browser"]

LINEN, FASTER = RECORDINGS / "linen.pathprof", RECORDINGS / "linen_no_loader.pathprof"


def refusal(path):
    result = run_pathprof("summary", path)
    assert (result.returncode, result.stdout) == (1, "")
    assert str(path) in result.stderr
    return result.stderr


def test_the_text_has_every_finding_and_fits_a_terminal():
    text = run_pathprof("summary", LINEN).stdout
    assert text.startswith("This run took") and max(map(len, text.splitlines())) <= 100
    for finding in ask_pathprof("summary", LINEN)["findings"]:
        assert finding["message"].partition(" goes to ")[2] in " ".join(text.split())


def test_a_copy_under_another_name_or_unpacked_reads_the_same(tmp_path):
    (tmp_path / "download").write_bytes(LINEN.read_bytes())
    (tmp_path / "plain.pathprof").write_bytes(gzip.decompress(LINEN.read_bytes()))
    for name in "download", "plain.pathprof":
        assert ask_pathprof("summary", tmp_path / name) == ask_pathprof("summary", LINEN)


def test_two_runs_are_compared_and_gated():
    comparison = ask_pathprof("compare", FASTER, LINEN)
    assert comparison["significant"] and "slower" in comparison["verdict"]
    assert "flax_linen.py" in comparison["verdict"]
    assert run_pathprof("compare", "--fail-over", 5, FASTER, LINEN).returncode == 3
    assert run_pathprof("compare", "--fail-over", 5, LINEN, FASTER).returncode == 0


def test_the_report_shows_the_account(browser, tmp_path):
    assert run_pathprof("report", LINEN, "-o", tmp_path / "report.html").returncode == 0
    browser.open((tmp_path / "report.html").as_uri())
    browser.wait_for_text("body", "saving checkpoints")
    browser.wait_for_text("body", "train_step")


def test_one_that_is_cut_short_gives_a_marked_part_and_passes_no_gate(tmp_path):
    cut, data = tmp_path / "cut.pathprof", LINEN.read_bytes()
    for size in len(data) // 2, len(data) - 1:
        cut.write_bytes(data[:size])
        run = ask_pathprof("summary", cut)
        assert run["verdict"].startswith("The recording is cut short")
        assert run["wall_ms"] <= ask_pathprof("summary", LINEN)["wall_ms"]
        assert run_pathprof("compare", "--fail-over", 50, LINEN, cut).returncode == 1
    for size in 0, 12:
        cut.write_bytes(data[:size])
        refusal(cut)


def test_a_flipped_bit_never_gives_another_account_unmarked(tmp_path):
    whole, path, chance = ask_pathprof("summary", LINEN), tmp_path / "x.pathprof", random.Random(1)
    for _ in range(40):
        data = bytearray(LINEN.read_bytes())
        data[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
        path.write_bytes(data)
        if run_pathprof("summary", path).returncode == 0:
            run = ask_pathprof("summary", path)
            assert run == whole or "cut short" in run["verdict"]
        else:
            refusal(path)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (b"pathprof recording 2\n", "Upgrade"),
        (b"hello\n", "does not begin as a recording"),
        (b"pathprof recording 1\n" + b"x" * 2**21, "damaged"),
    ],
    ids=["newer", "other", "endless line"],
)
def test_what_is_no_recording_is_refused(text, words, tmp_path):
    (tmp_path / "x.pathprof").write_bytes(gzip.compress(text))
    assert words in refusal(tmp_path / "x.pathprof")


def test_one_that_is_too_large_is_refused_unread(tmp_path):
    with (tmp_path / "x.pathprof").open("wb") as file:
        file.write(LINEN.read_bytes())
        file.truncate(2**30)
    assert "too large" in refusal(tmp_path / "x.pathprof")
