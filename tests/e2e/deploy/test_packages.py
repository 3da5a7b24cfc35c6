"""The Dockerfile's steps, the .deb that they make, the pure wheel, and what they install."""

import os
import re
import shutil
import stat
import sys

import pytest
from deployment import BUILD_PATIENCE, dockerfile, output_of, tool
from deployment.installs import SLOW_JOB, check_account, commit_all
from harness import DEMO, ROOT, Client, free_port, run, trace_files

PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
OFFLINE = ["--no-index", "--no-build-isolation"]
CLEAN = {"PYTHONPATH": None}


def apt_packages(command):
    """What an `apt-get install` among the commands of a RUN installs."""
    found = re.search(r"apt-get install([^&]*)", command)
    return found and [word for word in found[1].split() if not word.startswith("-")]


def run_build_stage(source):
    """Runs the Dockerfile's first stage, but for apt, and returns the .deb that the next takes."""
    for name in "cmake", "ninja", "dpkg-shlibdeps", "file":
        tool(name)
    env = {"CMAKE_BUILD_PARALLEL_LEVEL": os.cpu_count()}
    if shutil.which("ccache"):
        env["CMAKE_C_COMPILER_LAUNCHER"] = "ccache"
        env |= {"CCACHE_BASEDIR": source, "CCACHE_NOHASHDIR": 1}  # The folder is new each time.
    build, installed, _ = dockerfile.stages()
    for instruction, text in build:
        if instruction == "COPY":
            assert text == ". ."
            dockerfile.copy_context(source)
        elif instruction == "RUN" and not apt_packages(text):
            output_of("sh", "-c", text, cwd=source, env=env, timeout=BUILD_PATIENCE)
    taken = next(text for instruction, text in installed if instruction == "COPY")
    wanted = taken.split()[1].removeprefix(dict(build)["WORKDIR"] + "/")
    (deb,) = source.glob(wanted)
    return deb


def check_deb(deb, root):
    """Unpacks it in `root`."""
    output_of("dpkg-deb", "--extract", deb, root)
    program = root / "usr/bin/pathprof"
    version = output_of("dpkg-deb", "--field", deb, "Version")
    assert output_of(program, "--version") == f"pathprof {version}"
    assert "Apache License" in (root / "usr/share/doc/pathprof/copyright").read_text()
    assert not list(root.rglob("__pycache__"))
    assert all(path.stat().st_mode & stat.S_IROTH for path in root.rglob("*"))

    depends = re.findall(r"(?:^|, )([^ ,\n]+)", output_of("dpkg-deb", "--field", deb, "Depends"))
    assert "ca-certificates" in depends
    assert not [name for name in depends if re.search(r"-dev$|^lib(a|ub|t)san", name)]
    provided = {os.path.basename(path) for path in output_of("dpkg", "-L", *depends).splitlines()}
    needed = set(re.findall(r"NEEDED +(\S+)", output_of("objdump", "-p", program)))
    assert needed and needed <= provided
    assert "Inst pathprof" in output_of("apt-get", "install", "--simulate", "--reinstall", deb)


def install_wheel(folder):
    source = shutil.copytree(ROOT / "python", folder / "source")
    output_of(*PIP, "wheel", *OFFLINE, "--wheel-dir", folder, source, env=CLEAN)
    (wheel,) = folder.glob("pathprof-*-py3-none-any.whl")
    return pip_install(wheel, folder)


def install_from_git(folder):
    """From a repository of the files as they are now, committed or not."""
    repository = folder / "repository"
    shutil.copytree(ROOT / "python", repository / "python")
    shutil.copy(ROOT / ".gitignore", repository)
    return pip_install(f"{commit_all(repository)}#subdirectory=python", folder)


def pip_install(requirement, folder):
    output_of(*PIP, "install", *OFFLINE, "--target", folder / "site", requirement, env=CLEAN)
    return folder / "site"


@pytest.fixture
def trace_with(spawn, tmp_path):
    """Traces the demo with an installed program and package, and returns the trace's summary."""

    def trace(program, python_path, *launcher):
        client, env = Client(free_port()), {"PYTHONPATH": python_path}
        flags = ["--listen", f"127.0.0.1:{client.port}", "--data-dir", tmp_path / "data"]
        service = spawn(program, "serve", *flags, cwd=tmp_path)
        service.wait_for_output("listening on")
        source = "import pathprof; print(pathprof.__version__, pathprof.__file__)"
        version, file = output_of(sys.executable, "-c", source, env=env).split(maxsplit=1)
        assert file.startswith(str(tmp_path))
        assert output_of(program, "--version") == f"pathprof {version}\n"

        script = shutil.copy(DEMO, tmp_path)
        env["PATHPROF_URL"] = client.url
        job = spawn(sys.executable, *launcher, script, "--fault=callback", env=env, cwd=tmp_path)
        job.wait_for_output(r"^step 0\b")
        taken = client.good_trace(duration_ms=None, steps=5)
        job.kill()
        assert service.stop() == 0
        return output_of(program, "summary", *trace_files(taken))

    return trace


def test_the_image_has_all_that_the_build_needs():
    """The next test builds with whatever this machine has, so it would miss one."""
    ours = re.search(r"BUILD_PACKAGES=\(([^)]*)\)", (ROOT / "scripts/build.sh").read_text())
    packages = apt_packages(dockerfile.stages()[0][0][1])
    assert set(packages) == set(ours[1].split()) - {"ca-certificates"} | {"dpkg-dev", "file"}


def test_every_way_to_install_gives_a_verdict(tmp_path, trace_with):
    """One test, because it makes an optimised build, whichever one is under test."""
    pytest.importorskip("setuptools", "77", reason="building offline takes setuptools 77")
    source, unpacked, prefix = tmp_path / "src", tmp_path / "deb", tmp_path / "prefix"
    check_deb(run_build_stage(source), unpacked)
    output_of("cmake", "--install", source / "build", "--prefix", prefix)
    shutil.rmtree(source)

    packaged, launcher = unpacked / "usr", ("-m", "pathprof")
    job = sys.executable, DEMO, *SLOW_JOB
    check_account(run(packaged / "bin/pathprof", "run", "--", *job, env=CLEAN))
    for root, python_path, words in [
        (packaged, packaged / "share/pathprof/python/autoattach", ()),
        (packaged, install_wheel(tmp_path / "wheel"), launcher),
        (prefix, install_from_git(tmp_path / "git"), launcher),
    ]:
        summary = trace_with(root / "bin/pathprof", python_path, *words)
        assert "waiting for callbacks" in summary and f"{DEMO.name}:" in summary
        shutil.rmtree(tmp_path / "data")
