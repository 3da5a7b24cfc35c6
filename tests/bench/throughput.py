"""Requests a second, from wrk."""

import contextlib
import re
import sqlite3
import tempfile

from figures import Figure, ratio_at_least
from harness import Process, Service, free_port, is_listening, nowhere, run, wait_until
from measure import fsync_ms, in_turns
from standins import JaxHost

ROUNDS, SECONDS, CONNECTIONS = 5, 2, 16

NGINX = """
daemon off;
worker_processes 1;
pid nginx.pid;
events {}
http {
    access_log off;
    keepalive_requests 100000000;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    uwsgi_temp_path .; scgi_temp_path .;
    server {
        listen 127.0.0.1:%d;
        default_type application/json;
        return 200 '%s';
    }
}
"""

# A trace that starts in an hour stays queued, so that accepting is all that the service does.
POST_LATER_TRACE = """
wrk.method = "POST"
wrk.body = '{"delay_ms": 3600000}'
"""


def get(folder):
    with JaxHost() as host, Service(folder, "--target", host.url) as service:
        path = f"/traces/{service.good_trace()['id']}"
        with _nginx(folder, service.get(path).text) as nginx_url:
            ours, nginx = in_turns(
                ROUNDS, lambda: _wrk(service.url + path)[0], lambda: _wrk(nginx_url + path)[0]
            )
    yield Figure("`GET /traces/{id}`", "/s", ours, ratio_at_least(0.6), nginx, "nginx")


def accept(folder):
    script = folder / "post.lua"
    script.write_text(POST_LATER_TRACE)
    ours, disk = in_turns(
        ROUNDS, lambda: _accept_rate(folder, script), lambda: 1000 / fsync_ms(folder, 1000)
    )
    yield Figure("Traces accepted", "/s", ours, ratio_at_least(1.0), disk, "bare fsyncs")


def _accept_rate(folder, script):
    flags = "--target", f"grpc://{nowhere()}", "--max-queued", 1_000_000
    with Service(tempfile.mkdtemp(dir=folder), *flags) as service:
        rate, accepted = _wrk(f"{service.url}/traces", "--script", script)
        service.kill()
    with contextlib.closing(sqlite3.connect(service.data_dir / "pathprof.db")) as database:
        [(kept,)] = database.execute("SELECT count(*) FROM traces WHERE state = 'queued'")
    assert kept >= accepted, f"{accepted} traces were accepted, and {kept} outlived kill -9"
    return rate


def _wrk(url, *options):
    """Gives the rate and the count of the replies, which must all be good."""
    result = run("wrk", "-t1", f"-c{CONNECTIONS}", f"-d{SECONDS}", *options, url)
    report = result.stdout + result.stderr
    assert result.returncode == 0 and not re.search("Non-2xx|Socket errors", report), report
    rate, count = (
        re.search(r"Requests/sec: *(\S+)", report),
        re.search(r"(\d+) requests in", report),
    )
    return float(rate[1]), int(count[1])


@contextlib.contextmanager
def _nginx(folder, reply):
    port, settings = free_port(), folder / "nginx.conf"
    settings.write_text(NGINX % (port, re.sub(r"['$\\]", "_", reply)))
    command = ["nginx", "-p", folder, "-c", settings, "-e", "stderr"]
    with Process(command, folder / "nginx.log") as nginx:
        wait_until(lambda: is_listening(port) or not nginx.running, "nginx to listen")
        assert nginx.running, nginx.output
        yield f"http://127.0.0.1:{port}"
