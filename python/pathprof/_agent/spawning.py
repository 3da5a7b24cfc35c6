"""Carries the attachment into the children that multiprocessing starts in a new interpreter.

multiprocessing pickles a dictionary of settings for each such child, and ignores keys that it does
not know. One more entry, which runs a few lines as it is unpickled, needs no change to the
environment, and comes before any of the job's code.
"""

import functools
from pathlib import Path
from types import ModuleType
from typing import Any

from .settings import Arguments

# An exception here would kill the child. Its sys.path is replaced right afterwards.
_IN_CHILD = """
import sys
sys.path.append(folder)
try:
    from pathprof._agent import ways_in
    ways_in.in_spawned_child(*arguments)
except Exception as error:
    print("pathprof: not attached in a child process:", repr(error), file=sys.stderr)
"""


class _Attachment:
    def __init__(self, arguments: Arguments):
        self._names = {"folder": str(Path(__file__).parents[2]), "arguments": tuple(arguments)}

    def __reduce__(self) -> tuple[Any, ...]:
        return exec, (_IN_CHILD, self._names)


def patch(spawn: ModuleType, arguments: Arguments) -> None:
    """Takes the module multiprocessing.spawn."""
    prepare = spawn.get_preparation_data

    @functools.wraps(prepare)
    def get_preparation_data(*args: Any, **kwargs: Any) -> dict[str, Any]:
        return {**prepare(*args, **kwargs), "pathprof": _Attachment(arguments)}

    vars(spawn)["get_preparation_data"] = get_preparation_data
