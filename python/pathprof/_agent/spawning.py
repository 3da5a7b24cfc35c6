"""Carries the attachment into the children that multiprocessing starts in a new interpreter.

multiprocessing pickles a dictionary of settings for each such child, and ignores keys that it does
not know. One more entry, which runs a few lines as it is unpickled, needs no change to the
environment, and comes before any of the job's code.
"""

from .._guest import faults
from .arguments import Arguments

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType

# An exception here would kill the child.
_IN_CHILD = """
import sys
sys.path.insert(0, folder)
try:
    from pathprof._agent import ways_in
except (ImportError, SyntaxError) as error:
    print("pathprof: not attached in a child process:", repr(error), file=sys.stderr)
else:
    ways_in.in_spawned_child(**arguments)
finally:
    sys.path.remove(folder)
"""


class _Attaching:
    def __init__(self, arguments: Arguments):
        self._names = {"folder": __file__.rsplit("/", 3)[0], "arguments": vars(arguments)}

    def __reduce__(self) -> tuple[object, ...]:
        return exec, (_IN_CHILD, self._names)


def patch(spawn: "ModuleType", arguments: Arguments) -> None:
    """Takes the module multiprocessing.spawn. That may come before JAX, and so before `hooks`."""
    prepare = spawn.get_preparation_data

    def get_preparation_data(name: str) -> dict[str, object]:
        try:
            return {**prepare(name), "pathprof": _Attaching(arguments)}
        except BaseException as error:
            faults.drop_our_frames(error)
            raise

    vars(spawn)["get_preparation_data"] = get_preparation_data
