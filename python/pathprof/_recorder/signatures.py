"""What a call of a compiled function looked like, and how the next one differs.

A signature holds shapes, types and hashes, and none of the job's values.
"""

import inspect
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from .._guest.faults import ignoring

MAX_LEAVES = 4096
MAX_CHANGES = 3
NEW_SHARDING = "its sharding changed"


class Static(NamedTuple):
    hash: int


class Leaf(NamedTuple):
    type: str
    sharding: int  # A hash.


class Tree(NamedTuple):
    structure: int  # A hash.
    leaves: tuple[Leaf, ...]


Signature = dict[str, Static | Tree]


class Call:
    """It holds the job's arguments, so it must not outlive their call."""

    def __init__(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any], info: Any):
        names = _parameter_names(function, len(args))
        self._arguments = {**dict(zip(names, args, strict=True)), **kwargs}
        numbers = [n for n in getattr(info, "static_argnums", ()) if -len(args) <= n < len(args)]
        self._static = {*(names[n] for n in numbers), *getattr(info, "static_argnames", ())}
        self._tree_util = sys.modules["jax"].tree_util
        self._leaves: dict[Leaf, Leaf] = {}  # A model has thousands, and few that differ.
        self.signature: Signature = {name: self._describe(name) for name in self._arguments}

    def changes_from(self, before: Signature) -> list[str]:
        changes = [f"{name}: no longer passed" for name in before if name not in self.signature]
        for name, now in self.signature.items():
            if name not in before:
                changes.append(f"{name}: newly passed")
            elif now != before[name]:
                changes += self._changes_in(name, before[name], now)
        # A sharding can be written anew and mean the same, so any other change is the cause.
        changes = [change for change in changes if not change.endswith(NEW_SHARDING)] or changes
        more = [f"and {len(changes) - MAX_CHANGES} more"] if len(changes) > MAX_CHANGES else []
        return changes[:MAX_CHANGES] + more

    def _describe(self, name: str) -> Static | Tree:
        value = self._arguments[name]
        if name in self._static:
            # The hash of -1 is that of -2.
            return Static(hash(str(value) if type(value) is int else value))
        leaves, structure = self._tree_util.tree_flatten(value)
        described = map(_describe_leaf, leaves[:MAX_LEAVES])
        return Tree(hash(structure), tuple(self._leaves.setdefault(x, x) for x in described))

    def _changes_in(self, name: str, before: Static | Tree, now: Static | Tree) -> Iterator[str]:
        if isinstance(before, Static) or isinstance(now, Static):
            yield f"{name}: this static argument has a new value"
        elif before.structure != now.structure:
            yield f"{name}: the structure of its pytree changed"
        else:
            paths = self._tree_util.tree_flatten_with_path(self._arguments[name])[0]
            for (path, _), old, new in zip(paths, before.leaves, now.leaves, strict=False):
                if old.type != new.type:
                    yield f"{name}{self._tree_util.keystr(path)}: {old.type} -> {new.type}"
                elif old.sharding != new.sharding:
                    yield f"{name}{self._tree_util.keystr(path)}: {NEW_SHARDING}"


def _describe_leaf(leaf: Any) -> Leaf:
    if not hasattr(leaf, "shape") or not hasattr(leaf, "dtype"):
        return Leaf(type(leaf).__name__, 0)
    weak = "weak " if getattr(leaf, "weak_type", False) else ""
    shape = ",".join(map(str, leaf.shape))
    sharding = leaf.sharding if getattr(leaf, "_committed", False) else None
    return Leaf(f"{weak}{leaf.dtype}[{shape}]", hash(sharding))


def _parameter_names(function: Any, count: int) -> list[str]:
    names = []
    with ignoring(TypeError, ValueError):
        parameters = inspect.signature(function).parameters.values()
        names = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    return [*names, *(f"argument {index + 1}" for index in range(len(names), count))][:count]
