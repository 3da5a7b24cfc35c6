"""A run's timeline against its account."""

import collections
import contextlib
import sqlite3

import pytest
from accounts import RECORDINGS
from standins import MadeUpRun


def restarted():
    """The last attempt goes back further than the one before it."""
    run = MadeUpRun().start().train(100).save().train(100).save().train(50, loading=1).kill()
    run.start(after_ms=5000, restoring=200).train(30).fail("NaN")
    return run.start(after_ms=9000, restoring=100).train(100).finish().file()


FILES = {"restarted": restarted, "empty": MadeUpRun().start().kill().file} | {
    name: (RECORDINGS / f"{name}.pathprof").read_bytes
    for name in ("linen", "keras", "numpyro", "linen_pathways")
}


@pytest.mark.parametrize("name", FILES)
def test_the_slices_add_up_to_the_account_and_the_samples_to_the_profile(serve, name):
    service = serve()
    run = service.request("PUT", "/imports/a.pathprof", FILES[name]()).expect(201)
    timeline = service.get(f"/runs/{run['id']}/timeline").expect(200)
    slices = timeline["slices"]

    assert {sum(one["time"].values()) for one in slices[:-1]} == {timeline["slice_ms"]}
    total = sum((collections.Counter(one["time"]) for one in slices), collections.Counter())
    assert total == collections.Counter(run["time"])
    assert (total["redone_ms"] > 0) == (name == "restarted")

    profile = service.get(f"/runs/{run['id']}/profile?format=collapsed").text.splitlines()
    samples = [sample for one in slices for sample in one["samples"]]
    assert sum(ms for _, ms, _ in samples) == sum(int(line.split()[-1]) for line in profile)
    assert all((frame["parent"] or 0) <= at for at, frame in enumerate(timeline["frames"]))


def test_the_time_of_a_recording_that_has_been_dropped_is_unknown(serve):
    service = serve()
    run = MadeUpRun().start().train(20).finish().import_into(service)
    service.stop()
    with contextlib.closing(sqlite3.connect(service.data_dir / "pathprof.db")) as database:
        database.executescript("DELETE FROM facts; UPDATE attempts SET stage = 4")
    service.start()

    timeline = service.get(f"/runs/{run['id']}/timeline").expect(200)
    assert sum(one["time"]["unknown_ms"] for one in timeline["slices"]) == run["wall_ms"]
    assert timeline["frames"] == []
