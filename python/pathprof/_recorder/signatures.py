"""What a call of a compiled function looked like, and how it differs from the nearest before it.

A signature holds shapes, types and hashes, and none of the job's values.
"""

import dataclasses
import inspect
import sys
from collections.abc import Iterator, Mapping, Sequence
from types import FrameType
from typing import Any, NamedTuple

from .._guest.faults import ignoring
from .._job import jax_api
from . import launches

MOST_PARTS, MOST_CHANGES, DEEPEST = 2048, 3, 12
SETTINGS = (
    "jax_default_matmul_precision",
    "jax_enable_x64",
    "jax_numpy_rank_promotion",
    "jax_numpy_dtype_promotion",
    "jax_default_prng_impl",
    "jax_default_device",
    "jax_debug_nans",
    "jax_threefry_partitionable",
)

# What may differ, the weightiest first: a sharding can be written anew and mean the same.
STRUCTURE, SHAPE, STATIC, SETTING, SHARDING = CAUSES = (
    "structure",
    "shape",
    "static",
    "setting",
    "sharding",
)


class Part(NamedTuple):
    cause: str
    shown: str  # Empty for a value of the job's.
    hash: int = 0


Signature = dict[tuple[str, str], Part]  # By the user's name for it, and its cause.


class Call:
    def __init__(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any], info: Any):
        """Without JAX's `info`, all that is no array is static, as under Equinox's `filter_jit`."""
        self.function = function
        names = _parameter_names(function, len(args))
        numbers = [n for n in getattr(info, "static_argnums", ()) if -len(args) <= n < len(args)]
        static = {*(names[n] for n in numbers), *getattr(info, "static_argnames", ())}
        self.signature: Signature = dict(_settings())
        shared: dict[Part, Part] = {}  # A model has thousands, and few that differ.
        for name, value in {**dict(zip(names, args, strict=True)), **kwargs}.items():
            walk = _static_parts(name, value) if name in static else _parts(name, value, not info)
            for path, part in walk:
                if len(self.signature) < MOST_PARTS:
                    self.signature[sys.intern(path), part.cause] = shared.setdefault(part, part)

    def explain(self, earlier: Sequence[Signature]) -> tuple[str, str]:
        """The cause, and the changes in words. Both are "" if one of those had the same."""
        changes = min((list(self._changes_from(before)) for before in earlier), key=_distance)
        cause = min((cause for cause, _ in changes), key=CAUSES.index, default="")
        words = [words for its_cause, words in changes if its_cause == cause]
        more = [f"and {len(words) - MOST_CHANGES} more"] if len(words) > MOST_CHANGES else []
        return cause, "; ".join(words[:MOST_CHANGES] + more)

    def _changes_from(self, before: Signature) -> Iterator[tuple[str, str]]:
        for key in before.keys() - self.signature.keys():
            yield STRUCTURE, f"{key[0]}: no longer passed"
        for key, now in self.signature.items():
            old = before.get(key)
            if old is None and key[1] != SHARDING:
                yield STRUCTURE, f"{key[0]}: newly passed"
            elif old and old != now:
                is_shown = old.shown != now.shown
                yield now.cause, f"{key[0]}: {old.shown} -> {now.shown}" if is_shown else key[0]


def find_call(function: Any, in_jax: dict[str, FrameType], caller: FrameType | None) -> Call | None:
    """The call as the user wrote it, which a library's wrapper may have taken apart."""
    if caller and caller.f_code.co_name == "_call" and "equinox" in caller.f_code.co_filename:
        variables = caller.f_locals
        wrapped = variables["jit_wrapper"].__wrapped__
        return Call(wrapped, variables["args"], variables["kwargs"], None)
    if function is None or not (frame := launches.pmap_frame(in_jax) or in_jax.get("cache_miss")):
        return None
    variables = frame.f_locals
    return Call(function, variables["args"], variables["kwargs"], variables.get("jit_info", True))


def _distance(changes: list[tuple[str, str]]) -> tuple[int, int]:
    return len(changes), -min((CAUSES.index(cause) for cause, _ in changes), default=0)


def _settings() -> Iterator[tuple[tuple[str, str], Part]]:
    config = sys.modules["jax"].config
    for name in SETTINGS:
        yield (name, SETTING), Part(SETTING, str(getattr(config, name, None))[:40])
    with ignoring(Exception):
        mesh = jax_api.find("jax._src.mesh", "get_abstract_mesh")()
        yield (
            ("the mesh in use", SETTING),
            Part(SETTING, str(dict(mesh.shape)) if mesh.shape else "none"),
        )


def _parts(path: str, value: Any, filters: bool, depth: int = 0) -> Iterator[tuple[str, Part]]:
    if hasattr(value, "shape") and hasattr(value, "dtype"):
        weak = "weak " if getattr(value, "weak_type", False) else ""
        yield path, Part(SHAPE, f"{weak}{value.dtype}[{','.join(map(str, value.shape))}]")
        yield path, _sharding_of(value)
        return
    children, structure = _one_level(value)
    if structure.num_nodes == structure.num_leaves == 1 or depth > DEEPEST:
        yield from (
            _static_parts(path, value) if filters else [(path, Part(SHAPE, type(value).__name__))]
        )
        return
    keys = {key for key, _ in children}
    static = (
        [f.name for f in dataclasses.fields(value) if f".{f.name}" not in keys]
        if _is_record(value)
        else []
    )
    for name in static:
        yield from _static_parts(f"{path}.{name}", getattr(value, name, None))
    if not static and type(value) not in (dict, list, tuple, type(None)):
        yield path, Part(STATIC, "", _hash(structure.node_data()))
    for key, child in children:
        yield from _parts(path + key, child, filters, depth + 1)


def _one_level(value: Any) -> tuple[list[tuple[str, Any]], Any]:
    tree_util = sys.modules["jax"].tree_util
    children, structure = tree_util.tree_flatten_with_path(value, lambda node: node is not value)
    return [(tree_util.keystr(key), child) for key, child in children], structure


def _static_parts(path: str, value: Any) -> Iterator[tuple[str, Part]]:
    if _is_record(value) and path.count(".") < DEEPEST:
        for field in dataclasses.fields(value):
            yield from _static_parts(f"{path}.{field.name}", getattr(value, field.name, None))
    else:
        yield path, Part(STATIC, "", _hash(value))


def _is_record(value: Any) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type)


def _hash(value: Any) -> int:
    with ignoring(TypeError):
        return hash(str(value) if type(value) is int else value)  # That of -1 is that of -2.
    return 0


def _sharding_of(array: Any) -> Part:
    if not getattr(array, "_committed", False):
        return Part(SHARDING, "not placed")
    sharding = array.sharding
    spec = getattr(sharding, "spec", None)
    return Part(SHARDING, "one device" if spec is None else f"P{tuple(spec)}", hash(sharding))


def _parameter_names(function: Any, count: int) -> list[str]:
    names = []
    with ignoring(TypeError, ValueError):
        parameters = inspect.signature(function).parameters.values()
        names = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    return [*names, *(f"argument {index + 1}" for index in range(len(names), count))][:count]
