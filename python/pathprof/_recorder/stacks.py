"""The whole stacks of all threads, for a question or for a job that has gone quiet."""

from __future__ import annotations

import os

from .._errors import Json
from .._guest.imports import our_threads
from .._job import proc
from . import bytecode, children, frames, text, threads
from .owners import PATHPROF, USER, owner_of_function
from .paths import WAIT, Paths
from .rhythm import end_turn, share_gil

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    Line = tuple[str, str, int]  # A file, a function and a line.

MAX_ENTRIES = MAX_FRAMES = 64
MAX_CHILDREN = 16
OUTER_FRAMES = 16  # Of a stack that is too deep, these are kept beside the innermost.
ANSWER_BYTES, FACT_BYTES = 40_000, 16_000


def of_all_threads(paths: Paths, loop: int, jax_began: float, most_bytes: int) -> Json:
    """Those with one stack are one entry. A loop that waits may be waiting for a child."""
    found = _of_threads(paths, loop)
    if any(entry["role"] == "loop" and _may_wait_for_child(entry) for entry in found):
        found += _of_children(jax_began)
    entries: dict[tuple[str, str], Json] = {}
    for entry in found:
        entries.setdefault((entry["role"], entry["frames"]), {**entry, "count": 0})["count"] += 1
    kept: list[Json] = []
    for entry in sorted(entries.values(), key=_rank)[:MAX_ENTRIES]:
        if (size := text.size(entry["frames"] + str(entry["place"])) + 200) <= most_bytes:
            kept.append(entry)
            most_bytes -= size
    return {"threads": kept, "left_out": len(found) - sum(entry["count"] for entry in kept)}


def format_frames(lines: Iterable[Line], most_bytes: int = 12_000) -> str:
    """Takes the innermost first."""
    rows = [
        f"{'u' if owner == USER else 'l'}\t{text.clean(name)}\t{text.source(file, line)}"
        for file, name, line in lines
        if (owner := owner_of_function(file, name)) != PATHPROF
    ]
    if len(rows) > MAX_FRAMES:
        del rows[MAX_FRAMES - OUTER_FRAMES : -OUTER_FRAMES]
    while sum(map(text.size, rows)) > most_bytes:
        del rows[len(rows) * 3 // 4]
    return "\n".join(rows)


def users_line(lines: Iterable[Line]) -> Json:
    for file, function, line in lines:
        if owner_of_function(file, function) == USER:
            return {"function": text.clean(function), "source": text.source(file, line)}
    return {}


def as_fields(place: Json, formatted_frames: str) -> list[str]:
    """The end of a fact that holds a stack."""
    named = [place.get(key, "") for key in ("kind", "function", "source")]
    return [*named, formatted_frames.replace("\n", "\t")]


def _of_threads(paths: Paths, loop: int) -> list[Json]:
    names = {ident: thread.name for ident, thread in threads.known().items()}
    found = []
    for ident, stack in frames.of_all_threads().items():
        if ident not in our_threads:
            share_gil()
            lines = ((c.co_filename, c.co_name, bytecode.at(c, at).line) for c, at in stack)
            name = names.get(ident, "MainThread" if ident == loop else "unnamed")
            entry = {"name": text.thread_name(name), "role": "loop" if ident == loop else "thread"}
            found.append(
                {**entry, "place": paths.read(stack).place(), "frames": format_frames(lines)}
            )
    return found


def _may_wait_for_child(loop: Json) -> bool:
    callee = loop["place"].get("inside", "")
    is_named = any(word in callee for word in ("wait", "join", "system", "read", "recv"))
    return is_named or loop["place"]["kind"] == WAIT


def _of_children(jax_began: float) -> list[Json]:
    found = []
    for pid in children.pids()[:MAX_CHILDREN]:
        end_turn()
        lines = children.stack_of(pid) or []
        is_late = (
            children.is_fork(pid) and proc.began(pid) + 1 / os.sysconf("SC_CLK_TCK") > jax_began
        )
        name = f"process {pid} ({text.clean(children.command_of(pid))})"
        role = "late_fork" if is_late else "child"
        place = {"function": text.clean(lines[0][1]) if lines else "", **users_line(lines)}
        found.append({"name": name, "role": role, "place": place, "frames": format_frames(lines)})
    return found


def _rank(entry: Json) -> tuple[bool, bool]:
    return entry["role"] != "loop", "source" not in entry["place"]
