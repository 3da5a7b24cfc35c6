"""Whether the devices have work: programs run in order, so they do if a result is not ready."""

import functools
import sys
import weakref
from collections.abc import Sequence
from itertools import filterfalse
from operator import is_, methodcaller
from typing import Any

from .._job import jax_api
from .samples import BUSY, IDLE, UNKNOWN

Results = Sequence[weakref.ref[Any]]  # One or two of a launch's, which the job may have dropped.

ARRAY = jax_api.find("jax._src.array", "ArrayImpl")
_follow = methodcaller("__call__")
_is_none = functools.partial(is_, None)


def obstacle() -> str | None:
    """Why asking might harm the job, if it might."""
    if jax_api.on_pathways():
        return "On Pathways, asking whether the devices have work can block the job."
    if "t" in sys.abiflags:
        return "On a free-threaded Python, asking whether the devices have work can crash the job."
    return None if ARRAY else "This JAX has a kind of array that the recorder does not know."


def state_of(results: Results) -> int:
    """`is_ready` crashes the process if the array has been deleted, so no other thread may run
    between the two questions. Chained in C, they share one hold of the GIL. The methods are
    the class's, since binding one can start a collection before Python 3.12.
    """
    alive = filterfalse(_is_none, map(_follow, results))
    try:
        ready = next(map(ARRAY.is_ready, filterfalse(ARRAY.is_deleted, alive)), None)
    except RuntimeError:  # It has been donated, or its program has failed.
        return UNKNOWN
    return UNKNOWN if ready is None else IDLE if ready else BUSY


def scalars_among(results: Results) -> list[object]:
    return [it for it in map(_follow, results) if it is not None and not it.aval.shape]
