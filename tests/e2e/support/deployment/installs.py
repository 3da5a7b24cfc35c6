"""What the tests of each way to install share."""

import re

from harness import DEMO

from . import output_of, tool

SLOW_JOB = "--fault=input", "--steps=40"  # The demo's arguments.
SLOW_LINE = re.compile(rf"load_batch \({DEMO.name}:\d+\)")


def check_account(result):
    """`result` is that of `pathprof run` on the demo with SLOW_JOB."""
    assert result.returncode == 0 and SLOW_LINE.search(result.stderr), result.stderr


def commit_all(folder):
    """Makes a repository of the folder, and returns its URL for pip."""
    git = [tool("git"), "-C", folder, "-c", "user.name=tests", "-c", "user.email="]
    for words in ["init"], ["add", "."], ["commit", "--message", "Add the files"]:
        output_of(*git, *words, env={"HOME": folder})
    return f"git+{folder.as_uri()}"
