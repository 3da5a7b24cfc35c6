"""The launcher, autoattach and the wheel, in programs that need no service."""

import ast
import shutil
import sys
import zipfile

import pytest
from harness import ROOT, run

AUTOATTACH = ROOT / "python/autoattach"


def test_a_folder_that_is_run_cannot_import_from_beside_it(tmp_path):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/__main__.py").write_text("import outsider")
    (tmp_path / "outsider.py").touch()
    for launcher in [], ["-m", "pathprof"]:
        assert (
            "No module named 'outsider'"
            in run(sys.executable, *launcher, "app", cwd=tmp_path).stderr
        )


@pytest.mark.parametrize("words", [[], ["-m"], ["--what"], ["absent.py"]])
def test_the_launcher_explains_itself(words):
    result = run(sys.executable, "-m", "pathprof", *words)
    assert result.returncode == 2
    assert "usage: python -m pathprof" in result.stderr


def test_autoattach_loads_nothing_into_a_program_without_jax():
    command = [sys.executable, "-c", "import sys; print(*sys.modules)"]
    plain = run(*command, env={"PYTHONPATH": None}).stdout.split()
    attached = run(*command, env={"PYTHONPATH": AUTOATTACH}).stdout.split()
    assert set(attached) == {*plain, "sitecustomize"}


def test_autoattach_runs_the_sitecustomize_that_it_hides(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.path.append('/added'); ran = True")
    source = "import sitecustomize as s, sys, pathprof; print(s.ran, *sys.path[1:3], sys.path[-1])"
    result = run(sys.executable, "-c", source, env={"PYTHONPATH": f"{AUTOATTACH}:{tmp_path}"})
    assert (result.stdout, result.stderr) == (f"True {AUTOATTACH} {tmp_path} /added\n", "")


def test_a_broken_package_does_not_stop_the_job_importing_jax(tmp_path):
    shutil.copytree(AUTOATTACH, tmp_path / "autoattach")
    result = run(sys.executable, "-c", "import jax", env={"PYTHONPATH": tmp_path / "autoattach"})
    assert result.returncode == 0
    assert "pathprof: not attached" in result.stderr


def test_autoattach_keeps_to_old_syntax():
    tree = ast.parse((AUTOATTACH / "sitecustomize.py").read_text(), feature_version=(3, 4))
    assert not any(isinstance(node, ast.JoinedStr) for node in ast.walk(tree))


def test_the_wheel_builds_offline_and_needs_only_the_standard_library(tmp_path):
    pytest.importorskip("setuptools", "77", reason="building offline takes setuptools 77")
    source = shutil.copytree(ROOT / "python", tmp_path / "source")
    pip = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
    built = run(*pip, "wheel", "--no-index", "--no-build-isolation", "-w", tmp_path, source)
    assert built.returncode == 0, built.stderr
    (wheel,) = tmp_path.glob("pathprof-*-py3-none-any.whl")
    files = {"pathprof/py.typed", "pathprof/_launcher/startup/sitecustomize.py"}
    assert files <= set(zipfile.ZipFile(wheel).namelist())
    check = "import pathprof._agent.agent; print(pathprof.__file__)"
    assert str(wheel) in run(sys.executable, "-S", "-c", check, env={"PYTHONPATH": wheel}).stdout


def test_the_client_needs_none_of_the_agents_unix_modules():
    source = "import sys; sys.modules.update(fcntl=None, resource=None); from pathprof import *"
    assert run(sys.executable, "-c", source).returncode == 0
