"""The whole stacks of all threads, for a question or for an overdue step."""

import json
from collections.abc import Iterable
from types import CodeType

from .._errors import Json
from . import frames, text, threads
from .owners import Owner, owner_of
from .places import Place, Places

MAX_ENTRIES = MAX_FRAMES = 64
OUTER_FRAMES = 16  # Of a stack that is too deep, these are kept beside the innermost.
ANSWER_BYTES, EVENT_BYTES = 40_000, 16_000

Line = tuple[CodeType, int]


def of_all_threads(places: Places, loop: int, most_bytes: int) -> Json:
    entries: dict[tuple[bool, str], Json] = {}
    for is_loop, name, place, lines in _read(places, loop):
        written = format_frames(lines)
        entry = {"name": text.clean(name), "count": 0, "place": place.to_json(), "frames": written}
        entries.setdefault((is_loop, written), {**entry, "loop": is_loop})["count"] += 1
    ranked = sorted(entries.values(), key=lambda e: (not e["loop"], "source" not in e["place"]))
    kept: list[Json] = []
    for entry in ranked[:MAX_ENTRIES]:
        if (size := len(json.dumps(entry))) <= most_bytes:
            kept.append(entry)
            most_bytes -= size
    left_out = sum(entry["count"] for entry in ranked) - sum(entry["count"] for entry in kept)
    return {"threads": kept, **({"left_out": left_out} if left_out else {})}


def format_frames(lines: Iterable[Line], most_bytes: int = 12_000) -> str:
    """Takes the innermost first. The launcher's frames and our hooks' are left out."""
    rows = [
        f"{'u' if owner is Owner.USER else 'l'}\t{text.clean(code.co_name)}\t"
        + text.source(code.co_filename, line)
        for code, line in lines
        if (owner := owner_of(code.co_filename)) is not Owner.PATHPROF
        and not code.co_filename.endswith(("<frozen runpy>", "/runpy.py"))
    ]
    if len(rows) > MAX_FRAMES:
        del rows[MAX_FRAMES - OUTER_FRAMES : -OUTER_FRAMES]
    while len(json.dumps(rows)) > most_bytes:
        del rows[len(rows) * 3 // 4]
    return "\n".join(rows)


def _read(places: Places, loop: int) -> list[tuple[bool, str, Place, list[Line]]]:
    """Copies what is needed, so that no frame is held while it is put into words."""
    names = {ident: thread.name for ident, thread in threads.known().items()}
    found, innermost = [], frames.innermost()
    try:
        for ident, frame in innermost.items():
            if not (name := names.get(ident, "unnamed")).startswith(threads.OWN_PREFIX):
                stack = frames.outwards(frame)
                lines = [(each.f_code, each.f_lineno or 0) for each in stack]
                found.append((ident == loop, name, places.of(stack), lines))
        return found
    finally:
        innermost.clear()
        frame = None  # type: ignore[assignment]  # It may be this very frame.
