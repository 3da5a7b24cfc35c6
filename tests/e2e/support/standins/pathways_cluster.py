"""What lies behind both ways into Pathways: workers that write a trace to Cloud Storage."""

import datetime

from .xspace import make_xspace

CLIENT_FILE = "client-head.xplane.pb"


def worker_file(number):
    return f"server-worker-{number}.0.0.xplane.pb"


def cluster_files(workers):
    files = {worker_file(number): make_xspace(f"worker-{number}") for number in range(workers)}
    return files | {CLIENT_FILE: make_xspace("head", device=False)}


def write_trace(storage, log_dir, session, files):
    """With no `session`, Pathways names the folder after the time."""
    session = session or datetime.datetime.now().strftime("%Y_%m_%d_%H_%M_%S_%f")
    for name, data in files.items():
        storage.write(f"{log_dir.rstrip('/')}/plugins/profile/{session}/{name}", data)
