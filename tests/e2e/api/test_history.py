"""Listing and deleting traces, and pruning them by age, size and number."""

import random
from pathlib import Path
from urllib.parse import urlencode

from harness import trace_files, wait_until
from standins import make_xspace

FAR_AHEAD = 600_000


def ids(traces):
    return [trace["id"] for trace in traces]


def test_filters_and_pages_agree_with_a_plain_list(serve, host):
    service = serve("--target", f"a={host.url}", "--target", f"b={host.url}")
    assert service.get("/traces").json == {"traces": [], "next_cursor": None}
    rng = random.Random(3)
    owners = ["ana", "a:b", "100% 'é' & \"_\"", "an"]
    everything = []
    for _ in range(40):
        labels = {"owner": rng.choice(owners)}
        trace = service.start_trace(target=rng.choice("ab"), labels=labels, delay_ms=FAR_AHEAD)
        everything.insert(0, service.cancel_trace(trace) if rng.random() < 0.5 else trace)
    assert service.traces() == everything

    for _ in range(40):
        choices = {
            "state": rng.choice(["queued", "cancelled", "failed"]),
            "target": rng.choice("ab"),
            "source": rng.choice(["api", "api", "rule"]),
            "label": f"owner:{rng.choice(owners)}",
        }
        query = dict(rng.sample(sorted(choices.items()), rng.randrange(4)))
        wanted = [
            trace
            for trace in everything
            if query.items() <= (trace | {"label": f"owner:{trace['labels']['owner']}"}).items()
        ]
        found, limit, cursor = [], rng.randrange(1, 12), {}
        while cursor != {"cursor": None}:
            page = service.get(f"/traces?{urlencode(query | cursor)}&limit={limit}").expect(200)
            assert len(page["traces"]) == min(limit, len(wanted) - len(found))
            found, cursor = found + page["traces"], {"cursor": page["next_cursor"]}
        assert ids(found) == ids(wanted), query


def test_a_cursor_survives_new_and_deleted_traces(service):
    oldest, middle, _ = (service.good_trace() for _ in range(3))
    cursor = service.get("/traces?limit=2").json["next_cursor"]
    service.good_trace()
    service.delete(f"/traces/{middle['id']}").expect(204)
    assert service.get(f"/traces?cursor={cursor}").json["traces"] == [oldest]


def test_delete_removes_the_record_and_the_files(service):
    trace, other = service.good_trace(session_id="run"), service.good_trace()
    service.delete(f"/traces/{trace['id']}").expect(204)
    assert not Path(trace["output"]["location"]).exists()
    for method in "GET", "DELETE":
        service.request(method, f"/traces/{trace['id']}").problem(404, "not_found")
    assert service.traces() == [other]
    assert trace_files(other)[0].exists()
    service.good_trace(session_id="run")


def test_delete_leaves_what_pathprof_did_not_write(service):
    trace = service.good_trace()
    notes = Path(trace["output"]["location"], "notes.xplane.pb")
    notes.write_text("mine")
    service.delete(f"/traces/{trace['id']}").expect(204)
    assert list(notes.parent.iterdir()) == [notes]


def test_delete_leaves_what_the_job_wrote(serve, host):
    service = serve("--target", f"{host.url}?write=job")
    trace = service.good_trace()
    service.delete(f"/traces/{trace['id']}").expect(204)
    assert trace_files(trace)[0].exists()


def test_a_live_trace_cannot_be_deleted(service):
    for trace in service.start_trace(duration_ms=0), service.start_trace(delay_ms=FAR_AHEAD):
        service.delete(f"/traces/{trace['id']}").problem(409, "wrong_state")


def test_keep_traces_prunes_the_oldest_records_but_no_live_one(serve, host):
    service = serve("--target", host.url, "--keep-traces", 3)
    live = service.start_trace(delay_ms=FAR_AHEAD)
    traces = [service.good_trace() for _ in range(5)]
    wait_until(lambda: traces[1]["id"] not in ids(service.traces()), "pruning")
    assert set(ids(service.traces())) >= set(ids([live, *traces[3:]]))
    wait_until(lambda: not any(trace_files(trace)[0].exists() for trace in traces[:2]))
    assert trace_files(traces[-1])[0].exists()


def test_keep_bytes_prunes_the_oldest_files_and_keeps_the_records(serve, host):
    host.data = make_xspace(steps=50)
    service = serve("--target", host.url, "--keep-bytes", len(host.data) * 5 // 2)
    first = service.good_trace()
    summary = service.summary(first)
    traces = [first] + [service.good_trace() for _ in range(3)]

    wait_until(lambda: service.get_trace(traces[1])["output"]["pruned_at"], "pruning")
    assert [trace_files(trace)[0].exists() for trace in traces] == [False, False, True, True]
    assert [trace["state"] for trace in service.traces()] == ["succeeded"] * 4
    assert service.get_trace(first)["output"]["pruned_at"]
    assert service.summary(first) == summary
    download = service.get(f"/traces/{first['id']}/files/{trace_files(first)[0].name}")
    download.problem(404, "not_found")


def test_the_newest_trace_stays_however_large(serve, host):
    service = serve("--target", host.url, "--keep-bytes", 1)
    older, newest = service.good_trace(), service.good_trace()
    wait_until(lambda: service.get_trace(older)["output"]["pruned_at"], "pruning")
    service.stop()
    assert list(service.data_dir.rglob("*.xplane.pb")) == trace_files(newest)


def test_a_page_of_large_traces_ends_early_and_loses_none(service):
    large = {"advanced_configuration": {"filler": "x" * 60_000}, "delay_ms": FAR_AHEAD}
    traces = [service.start_trace(**large) for _ in range(25)]
    assert len(service.get("/traces").json["traces"]) < len(traces)
    assert ids(service.traces()) == ids(reversed(traces))
