"""The wheel in dist/, and a git URL. `./run wheel` runs these; `./run test` does not."""

import http.server
import json
import os
import re
import shutil
import ssl
import threading
import zipfile
from pathlib import Path

import pytest
from deployment import BUILD_PATIENCE, dockerfile, output_of
from deployment.installs import SLOW_JOB, check_account, commit_all
from harness import DEMO, JOB_PYTHON, ROOT, Client, free_port, run

(WHEEL,) = (ROOT / "dist").glob("*.whl")
TOOLS = Path(os.environ["PATHPROF_WHEEL_TOOLS"])
(SYSROOT,) = TOOLS.glob("*/sysroot")
JAX = Path(JOB_PYTHON).parents[1]
PIP_INSTALL = "-m", "pip", "--disable-pip-version-check", "install", "--no-index"

TELL_ALL = """
import json, os, sys
import jax

jax.numpy.ones(2).block_until_ready()
told = {"python": sys.executable, "variables": dict(os.environ)}
for name, pid in ("own", "self"), ("parents", os.getppid()):
    with open(f"/proc/{pid}/maps") as maps:
        told[name] = sorted({line.split()[-1] for line in maps if ".so" in line})
print(json.dumps(told))
"""


class Root:
    """A system of nothing but the oldest glibc, a Python with JAX, and a venv in `home`."""

    def __init__(self, home):
        self.home = home
        self.venv = home / "venv"
        self.program = self.venv / "bin/pathprof"
        self.env = {"PYTHONPATH": None, "LD_LIBRARY_PATH": None, "TMPDIR": None, "HOME": home}

    def enter(self, path=None, files=()):
        """The words before a command. `files` are more of them, each as (ours, its path)."""
        words = ["bwrap", "--die-with-parent", "--dev", "/dev", "--proc", "/proc", "--dir", "/tmp"]
        glibc = (SYSROOT / "lib64", "/lib64"), (SYSROOT / "lib64", "/lib")
        for source, place in *glibc, (JAX, JAX), *files:
            words += "--ro-bind", source, place
        words += "--bind", self.home, self.home, "--chdir", self.home
        return [*words, "--setenv", "PATH", path or self.venv / "bin"]

    def run(self, *command, env=None, **options):
        return run(*self.enter(**options), *command, env=self.env | (env or {}))

    def output_of(self, *command, **options):
        result = self.run(*command, **options)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = Root(tmp_path_factory.mktemp("home"))
    root.output_of(JOB_PYTHON, "-m", "venv", "--system-site-packages", "--without-pip", root.venv)
    root.output_of("python", *PIP_INSTALL, shutil.copy(WHEEL, root.home))
    shutil.copy(DEMO, root.home)
    (root.home / "tell_all.py").write_text(TELL_ALL)
    return root


def test_it_is_at_most_40_mb():
    assert WHEEL.stat().st_size <= 40_000_000


def test_each_library_comes_with_its_licence():
    with zipfile.ZipFile(WHEEL) as wheel:
        names = wheel.namelist()
        (index,) = (name for name in names if name.endswith("/licenses/LIBRARIES"))
        packages = re.findall(
            r"^(\S+) \S+ \S+: (.*)((?:\n    .*)+)", wheel.read(index).decode(), re.M
        )
    libraries = [Path(name).name for name in names if re.search(r"\.so(\.|$)", name)]
    assert libraries
    assert sorted(libraries) == sorted(name for *_, owned in packages for name in owned.split())
    for package, licence, _ in packages:
        assert licence == "blessing" or any(f"/licenses/{package}/" in name for name in names)
        assert not licence.startswith("GPL") or re.search("OR LGPL|GCC-exception", licence)


def test_it_gives_an_account_on_the_oldest_glibc_that_it_claims(root):
    glibc = root.output_of("python", "-c", "import os; print(os.confstr('CS_GNU_LIBC_VERSION'))")
    assert glibc == "glibc 2.28\n" and "manylinux_2_28_" in WHEEL.name
    check_account(root.run("pathprof", "run", DEMO.name, *SLOW_JOB))


def test_the_package_is_there_and_can_find_the_program(root):
    source = (
        "import pathprof, sysconfig; print(pathprof.__version__, sysconfig.get_path('scripts'))"
    )
    version, scripts = root.output_of("python", "-c", source).split()
    assert root.output_of(f"{scripts}/pathprof", "--version") == f"pathprof {version}\n"
    assert root.program.read_bytes().startswith(b"\x7fELF")


def test_the_program_and_the_job_each_keep_their_own_libraries(root):
    """JAX's folder has a gRPC, an OpenSSL and a libstdc++ of the same names as ours."""
    env = {"LD_LIBRARY_PATH": JAX / "lib"}
    alone = json.loads(root.output_of("python", "tell_all.py", env=env))
    told = json.loads(root.output_of("pathprof", "run", "tell_all.py", env=env))
    ours = f"{root.venv}/libexec/pathprof/"
    assert {path for path in told["parents"] if not path.startswith("/lib")} == {
        str(path) for path in Path(ours).iterdir()
    }
    assert not [path for path in told["own"] if path.startswith(ours)]
    changed = {name for name, _ in alone["variables"].items() ^ told["variables"].items()}
    assert {name for name in changed if not name.startswith("PATHPROF_")} <= {"PYTHONPATH"}


def test_a_script_runs_in_the_python_on_the_path_and_not_in_the_wheels(root):
    told = json.loads(root.output_of(root.program, "run", "tell_all.py", path=JAX / "bin"))
    assert told["python"] == JOB_PYTHON


def test_a_crash_is_named_by_its_signal(root):
    (root.home / "crash.py").write_text(
        "import os, jax\njax.numpy.ones(2)\nos.kill(os.getpid(), 9)"
    )
    assert "SIGKILL" in root.run("pathprof", "run", "crash.py").stderr


def test_its_service_traces_a_real_job_by_grpc(root, spawn, demo_job):
    job, client = demo_job(profiler_server=True), Client(free_port())
    flags = "--listen", f"127.0.0.1:{client.port}", "--data-dir", "data", "--target", job.url
    spawn(*root.enter(), "pathprof", "serve", *flags, env=root.env).wait_for_output("listening on")
    assert client.summary(client.good_trace(duration_ms=1000))["top_ops"]


def make_certificate(stem):
    key, certificate = stem.with_suffix(".key"), stem.with_suffix(".pem")
    names = "-subj", f"/CN={stem.name}", "-addext", "subjectAltName=IP:127.0.0.1"
    files = "-keyout", key, "-out", certificate
    output_of("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *names, *files)
    return certificate, key


@pytest.fixture
def https(tmp_path):
    """A server that refuses every request, and counts them."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.requests += 1
            self.send_error(403)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = 0
        server.certificate, key = make_certificate(tmp_path / "server")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(server.certificate, key)
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    "place", ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"]
)
def test_https_trusts_what_the_system_trusts(root, https, tmp_path, place):
    env = {"STORAGE_EMULATOR_HOST": f"https://127.0.0.1:{https.server_port}", "HTTPS_PROXY": None}
    command = "pathprof", "summary", "--gcs=anonymous", "gs://bucket/trace"
    stranger, _ = make_certificate(tmp_path / "stranger")
    assert "certificate" in root.run(*command, env=env, files=[(stranger, place)]).stderr
    assert https.requests == 0
    root.run(*command, env=env, files=[(https.certificate, place)])
    assert https.requests > 0


def test_no_library_reads_from_the_builders_folders(root):
    for library in (root.venv / "libexec/pathprof").iterdir():
        assert os.fsencode(TOOLS.parent) not in library.read_bytes(), library


def test_a_git_url_gives_an_account(tmp_path):
    """With this system's compiler and libraries. The wheel's tools bring the backend."""
    repository, venv = tmp_path / "repository", tmp_path / "venv"
    dockerfile.copy_context(repository)
    shutil.copy(ROOT / "pyproject.toml", repository)
    output_of(TOOLS / "bin/python", "-m", "venv", "--system-site-packages", "--without-pip", venv)
    install = *PIP_INSTALL, "--no-build-isolation", commit_all(repository)
    output_of(venv / "bin/python", *install, env={"PYTHONPATH": None}, timeout=BUILD_PATIENCE)
    assert list(venv.glob("lib/*/site-packages/pathprof/__init__.py"))
    job = "run", "--", JOB_PYTHON, DEMO, *SLOW_JOB
    check_account(run(venv / "bin/pathprof", *job, env={"PYTHONPATH": None}))
