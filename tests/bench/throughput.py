"""Requests a second, from wrk."""

import contextlib
import re

from figures import Figure, ratio_at_least
from harness import Process, Service, free_port, is_listening, run, wait_until
from measure import in_turns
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


def get(folder):
    with JaxHost() as host, Service(folder, "--target", host.url) as service:
        path = f"/traces/{service.good_trace()['id']}"
        with _nginx(folder, service.get(path).text) as nginx_url:
            ours, nginx = in_turns(
                ROUNDS, lambda: _wrk(service.url + path), lambda: _wrk(nginx_url + path)
            )
    yield Figure("`GET /traces/{id}`", "/s", ours, ratio_at_least(0.6), nginx, "nginx")


def _wrk(url):
    """Gives the rate of the replies, which must all be good."""
    result = run("wrk", "-t1", f"-c{CONNECTIONS}", f"-d{SECONDS}", url)
    report = result.stdout + result.stderr
    assert result.returncode == 0 and not re.search("Non-2xx|Socket errors", report), report
    return float(re.search(r"Requests/sec: *(\S+)", report)[1])


@contextlib.contextmanager
def _nginx(folder, reply):
    port, settings = free_port(), folder / "nginx.conf"
    settings.write_text(NGINX % (port, re.sub(r"['$\\]", "_", reply)))
    command = ["nginx", "-p", folder, "-c", settings, "-e", "stderr"]
    with Process(command, folder / "nginx.log") as nginx:
        wait_until(lambda: is_listening(port) or not nginx.running, "nginx to listen")
        assert nginx.running, nginx.output
        yield f"http://127.0.0.1:{port}"
