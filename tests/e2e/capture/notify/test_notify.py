"""--notify, with webhooks on loopback."""

import contextlib
import errno
import itertools
import re
import sqlite3

import pytest
from faults import Fleet, Saboteur
from harness import nowhere, run_pathprof, wait_until
from standins import ScriptedRecorder, Webhook
from standins.webhook import SECRET
from watching import wait_for_health, wait_for_incident


@pytest.fixture
def webhook(keep):
    return keep(Webhook())


@pytest.fixture
def job(keep):
    """`job(service, target)` is the recorder of a job of one host."""

    def start(service, target="train"):
        fleet = keep(Fleet(service.port, 1, b"", target, recorder=ScriptedRecorder))
        service.wait_for_hosts(1, target)
        return fleet.hosts[0].recorder

    return start


@pytest.fixture
def crash(job):
    def happen(service, target="train", message="bad shard"):
        job(service, target).raise_exception(message)
        return wait_for_incident(service, "crash", target)

    return happen


def posts(webhook, count):
    wait_until(lambda: len(webhook.bodies) >= count, f"{count} posts")
    return webhook.bodies


def targets_of(bodies):
    return [body["incident"]["target"] for body in bodies]


def query(service, sql):
    with (
        contextlib.closing(sqlite3.connect(service.data_dir / "pathprof.db")) as database,
        database,
    ):
        return database.execute(sql).fetchall()


def waiting(service):
    return len(query(service, "SELECT id FROM notifications"))


def test_a_stall_is_posted_as_it_opens_and_as_it_ends(serve, webhook, job):
    service = serve(
        "--stall-after-ms=1000", env={"PATHPROF_NOTIFY": f"{webhook.url},{webhook.url}"}
    )
    recorder = job(service)
    wait_for_health(service, "ok", "train")
    recorder.stall()
    (opened,) = posts(webhook, 1)
    assert set(opened) == {"text", "event", "incident", "url"}
    assert (opened["event"], opened["incident"]["ended_at"]) == ("opened", None)
    assert opened["url"] == f"{service.url}/#?job=train"
    assert opened["text"].startswith("train: stall incident opened\n")
    assert opened["text"].endswith(opened["url"])
    assert opened["incident"]["verdict"] in opened["text"].replace("\u200b", "")

    recorder.step_ms = 100
    ended = wait_until(lambda: [body for body in webhook.bodies if body["event"] == "ended"])[0]
    assert ended["incident"]["id"] == opened["incident"]["id"] and ended["incident"]["ended_at"]
    assert [body["incident"]["kind"] for body in webhook.bodies].count("stall") == 2


@pytest.mark.parametrize("google_chat", [False, True])
def test_a_jobs_text_stays_text(serve, keep, crash, google_chat):
    webhook = keep(Webhook(google_chat))
    service = serve("--notify", webhook.url, "--external-url=https://pathprof.example/")
    message = "``` <!channel> <users/all> @here #ops <https://a.example|x> www.b.example &lt;"
    assert message in crash(service, "c.example", message)["verdict"]
    text, link = posts(webhook, 1)[0]["text"].rsplit("\n", 1)
    assert link == "https://pathprof.example/#?job=c.example"
    assert not re.search(r"[<>]|[@#.]\w|:/", text) and text.count("`") == 6
    shown = text.replace("\u200b", "")
    assert "\u2039users/all\u203a @here #ops" in shown
    assert ("example &lt;" if google_chat else "example &amp;lt;") in shown


def test_messages_wait_in_order_through_a_kill(serve, webhook, crash):
    webhook.kill()
    service = serve("--notify", webhook.url)
    for target in "abc":
        crash(service, target)
    wait_until(lambda: service.get("/readyz").expect(200)["notify"] == "failing")
    assert service.output.count("webhook 1 cannot be reached") == 1
    service.kill()

    webhook.start()
    service.start()
    assert targets_of(posts(webhook, 3))[:3] == ["a", "b", "c"]
    # A slow machine only widens these.
    assert all(later - earlier > 0.9 for earlier, later in itertools.pairwise(webhook.times))
    wait_until(lambda: waiting(service) == 0)
    assert service.get("/readyz").expect(200)["notify"] == "ok"


def test_it_backs_off_and_waits_as_long_as_it_is_told(serve, webhook, crash):
    webhook.failures.extend([(429, {"Retry-After": 3}), 503])
    service = serve("--notify", webhook.url)
    crash(service)
    posts(webhook, 1)
    first, second, third = webhook.times
    assert second - first > 2.9 and third - second > 1.9
    wait_until(lambda: "webhook 1 works again" in service.output)
    assert service.output.count("webhook 1 answered") == 1


def test_a_message_that_is_refused_does_not_block_the_next(serve, webhook, crash):
    webhook.failures.extend([400] * 3)
    service = serve("--notify", webhook.url)
    crash(service, "a"), crash(service, "b")
    assert targets_of(posts(webhook, 1)) == ["b"]
    assert "so it is dropped" in service.output


def test_a_silent_webhook_holds_up_nothing(serve, webhook, crash, silent_port):
    service = serve(f"--notify=http://127.0.0.1:{silent_port}/", "--notify", webhook.url)
    crash(service, "a"), crash(service, "b")
    assert targets_of(posts(webhook, 2)) == ["a", "b"]
    service.stop()
    assert waiting(service) == 2


def test_no_redirect_is_followed_and_the_url_is_told_to_nobody(serve, webhook, keep, crash):
    elsewhere, dead = keep(Webhook()), nowhere()
    webhook.status = 307, {"Location": elsewhere.url}
    service = serve("--notify", webhook.url, "--notify", f"http://me:{SECRET}@{dead}/{SECRET}")
    crash(service)
    wait_until(lambda: "answered 307" in service.output and "webhook 2 cannot" in service.output)
    assert not elsewhere.times and waiting(service) == 2

    paths = "/metrics", "/readyz", "/incidents", "/targets/train"
    seen = service.output + "".join(service.get(path).text for path in paths)
    seen += "".join(file.read_text("latin-1") for file in service.data_dir.glob("pathprof.db*"))
    assert SECRET not in seen and webhook.address not in seen and dead not in seen
    assert f"port {dead.split(':')[1]}" not in seen


def test_the_outbox_is_bounded(serve, webhook, crash):
    webhook.status = 503
    service = serve("--notify", webhook.url)
    crash(service, "a")
    service.stop()
    query(
        service,
        """WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 999)
        INSERT INTO notifications SELECT NULL, i, iif(i, webhook, 'gone'), iif(i, written_ms, 0),
        document FROM n, notifications""",
    )
    service.start()
    crash(service, "b")
    assert waiting(service) == 1000 and "the oldest are dropped" in service.output
    newest = "SELECT document ->> '$.incident.target' FROM notifications ORDER BY seq DESC"
    assert query(service, newest)[0] == ("b",)


def test_a_message_outlasts_a_failed_commit(serve, webhook, job, tmp_path):
    saboteur = Saboteur.build(tmp_path)
    service = serve("--notify", webhook.url, env=saboteur.env)
    recorder = job(service)
    saboteur.sync_errno = errno.EIO
    recorder.raise_exception()
    wait_until(lambda: "crash incident" in service.output and service.get("/readyz").status == 503)
    assert not webhook.times
    saboteur.sync_errno = 0
    assert (
        posts(webhook, 1)[0]["incident"]["id"] == wait_for_incident(service, "crash", "train")["id"]
    )


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (f"--notify hooks.example/{SECRET}", "http://"),
        (f"--notify file:///{SECRET}", "number 1"),
        (f"--notify http://127.0.0.1:1/ http://127.0.0.1:1/{SECRET}", "a --notify of its own"),
        ("--external-url pathprof.example", "--external-url"),
    ],
)
def test_a_bad_url_is_refused_and_not_repeated(tmp_path, flags, named):
    result = run_pathprof("serve", "--listen=127.0.0.1:0", "--data-dir", tmp_path, *flags.split())
    assert result.returncode == 2 and named in result.stderr and SECRET not in result.stderr
