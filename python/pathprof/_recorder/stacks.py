"""The whole stacks of all threads, for a question or for an overdue step."""

import json
from collections.abc import Iterable
from types import CodeType

from .._errors import Json
from .._guest.threads import hidden
from . import frames, gil, text, threads
from .owners import Owner, owner_of
from .places import Places, line_of

MAX_ENTRIES = MAX_FRAMES = 64
OUTER_FRAMES = 16  # Of a stack that is too deep, these are kept beside the innermost.
ANSWER_BYTES, EVENT_BYTES = 40_000, 16_000

Line = tuple[CodeType, int]


def of_all_threads(places: Places, loop: int, most_bytes: int) -> Json:
    entries: dict[tuple[bool, str], Json] = {}
    names = {ident: thread.name for ident, thread in threads.known().items()}
    for ident, stack in frames.of_all_threads().items():
        if ident in hidden:
            continue
        name = text.thread_name(names.get(ident, "unnamed"))
        gil.share()
        key = ident == loop, format_frames((call[0], line_of(call)) for call in stack)
        if key not in entries:
            entries[key] = {"name": name, "loop": key[0], "count": 0}
            entries[key] |= {"place": places.of(stack).to_json(), "frames": key[1]}
        entries[key]["count"] += 1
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
