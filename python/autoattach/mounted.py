"""Autoattach for a container, where PYTHONPATH can be replaced but not added to.

This file is installed as the __init__.py of the agent's folder. Mounted in Python's standard
library as `sitecustomize/`, that folder is imported as Python starts, in virtual environments too.
Left empty, it does nothing, because Python prefers any real module to a folder with no __init__.py.
"""

import os
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec, spec_from_file_location

HERE = os.path.dirname(os.path.abspath(__file__))


def run_autoattach() -> None:
    file = os.path.join(HERE, "autoattach", "sitecustomize.py")
    spec = spec_from_file_location("pathprof_autoattach", file)
    if spec and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))


def run_hidden_sitecustomize() -> None:
    """The image's own is a file beside this folder, as on Debian, or comes later on the path."""
    if os.path.exists(HERE + ".py"):
        spec = spec_from_file_location(__name__, HERE + ".py")
    else:
        spec = PathFinder.find_spec(__name__, sys.path[sys.path.index(os.path.dirname(HERE)) + 1 :])
    if spec and spec.loader:
        module = sys.modules[__name__] = module_from_spec(spec)
        spec.loader.exec_module(module)


try:
    run_autoattach()
finally:
    run_hidden_sitecustomize()
