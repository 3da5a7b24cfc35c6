"""Attaches the agent to the Python that the launcher has started, and leaves no sign of itself."""

import os
import sys

HERE = os.path.dirname(os.path.abspath(__file__))
PACKAGES = HERE.rsplit(os.sep, 3)[0]


def restore_path() -> None:
    sys.path.remove(HERE)
    sys.path_importer_cache.pop(HERE, None)
    if "PATHPROF_PYTHONPATH" in os.environ:
        os.environ["PYTHONPATH"] = os.environ.pop("PATHPROF_PYTHONPATH")
    else:
        del os.environ["PYTHONPATH"]


def attach() -> None:
    sys.path.insert(0, PACKAGES)
    try:
        import pathprof
    finally:
        sys.path.remove(PACKAGES)
    pathprof.attach()


if __name__ == "sitecustomize":
    restore_path()
    attach()
    # Runs the one that this hides. If there is none, the error tells Python just that.
    del sys.modules[__name__]
    __import__(__name__)
