"""Attaches the agent to each Python of a job that `pathprof run` has started.

This folder stays on PYTHONPATH, so a Python of any version may run this file. It keeps to syntax
that all of them read, and lets no error of its own out.
"""

import os
import sys

HERE = os.path.dirname(os.path.abspath(__file__))
PACKAGES = HERE.rsplit(os.sep, 3)[0]
OLDEST_PYTHON = (3, 10)


def attach():
    # type: () -> None
    sys.path.insert(0, PACKAGES)
    try:
        from pathprof._agent import ways_in

        ways_in.automatically(may_wait=True)
    except Exception as error:
        if sys.stderr:
            sys.stderr.write("pathprof: not attached: " + repr(error) + "\n")
    finally:
        sys.path.remove(PACKAGES)


def run_hidden_sitecustomize():
    # type: () -> None
    """Python loads only the first sitecustomize on its path, and Debian, for one, has its own."""
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if __name__ not in str(error):
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


if __name__ == "sitecustomize":
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != HERE]
    if sys.version_info >= OLDEST_PYTHON:
        attach()
    run_hidden_sitecustomize()
