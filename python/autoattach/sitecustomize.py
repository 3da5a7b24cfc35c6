"""With this folder on PYTHONPATH, every program that imports JAX gets the pathprof agent.

Every Python in the container runs this file, so it imports nothing new, keeps to syntax that all
of them read, and lets no error of its own out.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec  # noqa: F401

HERE = os.path.dirname(os.path.abspath(__file__))


class Finder:
    """Finds the pathprof package beside this folder, and attaches it when JAX is looked for."""

    finds_pathprof = True
    attached = False

    def find_spec(self, name, path=None, target=None):
        # type: (str, object, object) -> ModuleSpec | None
        if name == "pathprof":
            from importlib.machinery import PathFinder

            return PathFinder.find_spec(name, [os.path.dirname(HERE)])
        if name != "jax" or self.attached:
            return None
        self.attached = True
        try:
            from pathprof._agent import ways_in
        except (ImportError, SyntaxError) as error:
            sys.stderr.write("pathprof: not attached: " + repr(error) + "\n")
            return None
        from importlib.util import find_spec

        ways_in.automatically()
        return find_spec(name)  # Starts the search again, now with the agent's own finder.


def run_hidden_sitecustomize():
    # type: () -> None
    """Python loads only the first sitecustomize on its path, and Debian, for one, has its own."""
    ours, path = sys.modules.pop(__name__), sys.path[:]
    sys.path[:] = [entry for entry in path if os.path.abspath(entry) != HERE]
    hidden = [(index, entry) for index, entry in enumerate(path) if entry not in sys.path]
    try:
        __import__(__name__)
    except ImportError as error:
        if __name__ not in str(error):
            raise
    finally:
        sys.modules.setdefault(__name__, ours)
        for index, entry in hidden:
            sys.path.insert(index, entry)


# A container can have this file twice: on PYTHONPATH, and through mounted.py.
if sys.version_info >= (3, 10) and not any(hasattr(f, "finds_pathprof") for f in sys.meta_path):
    sys.meta_path.insert(0, Finder())
if __name__ == "sitecustomize":
    run_hidden_sitecustomize()
