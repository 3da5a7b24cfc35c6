"""What stands between deploy/ and a running program: manifests, an API server and a node."""

import shutil

import pytest
from harness import ROOT, run

DEPLOY = ROOT / "deploy"
BUILD_PATIENCE = 550  # Seconds, for a whole build on a busy machine.


def tool(name):
    """The path of a program. Skips the test without it."""
    return shutil.which(name) or pytest.skip(f"{name} is not on PATH")


def output_of(*command, **options):
    """Runs a command that must succeed."""
    result = run(*command, **options)
    assert result.returncode == 0, f"{command}:\n{result.stdout}{result.stderr}"
    return result.stdout
