"""Traces, summaries and comparisons as a notebook shows them."""

import urllib.parse
from collections.abc import Iterable, Mapping, Sequence

from .._errors import Json
from . import parts
from .parts import AMBER, BLUE, GREEN, GREY, MAX_ROWS, RED, text

STATE_COLOURS = {"succeeded": GREEN, "failed": RED, "cancelled": "#888"}
PARTS = {
    "compute": ("Compute", BLUE),
    "collective": ("Collectives", AMBER),
    "copy": ("Copies", "#14b8a6"),
    "idle": ("Idle", GREY),
}


def trace(record: Json, found: Json | None, url: str) -> str:
    labels = "".join(f" · {key}={value}" for key, value in record["labels"].items())
    about = f"{record['target']} · {record['source']} · {record['created_at']}{labels}"
    shown = [
        f"<h4>{_state(record)} {text(record['id'])}</h4><p><small>{text(about)}</small></p>",
        parts.note(record["error"], RED) if record["error"] else "",
        summary(found, record["warnings"]) if found else _notes(record["warnings"], []),
        f"<h4>Files</h4><p><code>{text(record['output']['location'] or '')}</code></p>",
        _links(record, url, found is not None),
    ]
    return f"<section>{''.join(shown)}</section>"


def summary(found: Json, warnings: Sequence[Json] = ()) -> str:
    """Keys that an earlier release did not write are null, or absent if it is the one serving."""
    compiled = found["compilations"].get("functions")
    shown = [
        parts.verdict(found),
        _breakdown(found.get("breakdown")),
        _notes(warnings, found["findings"]),
        _times("While the devices were idle", "what the host did", found.get("idle"), "ms"),
        _times("Scopes", "by self time", found.get("scopes"), "self_ms"),
        _times("Top ops", "by self time", found["top_ops"], "self_ms"),
        _times("Compilations", "", compiled, "total_ms"),
        _steps(found["steps"]),
        _devices(found["devices"]),
    ]
    return "".join(shown)


def history(records: Iterable[Json]) -> str:
    columns = ("id", "target", "source", "created_at")
    heading = "".join(f"<th>{name}</th>" for name in ("state", *columns))
    rows = ([_state(record), *(text(record[name]) for name in columns)] for record in records)
    return parts.table(rows, f"<tr>{heading}</tr>")


def comparison(changes: Json, base_html: str, trace_html: str) -> str:
    shown = [parts.verdict(changes), _notes(changes["warnings"], [])]
    if step := changes["step"]:
        percent = "" if step["change_percent"] is None else f" ({step['change_percent']:+.1f}%)"
        times = f"{parts.ms(step['base_ms'])} → {parts.ms(step['ms'])}{percent}"
        shown.append(parts.heading("Step time", times))
    if breakdown := changes.get("breakdown"):
        sides_ms = [{part: breakdown[part][key] for part in PARTS} for key in ("base_ms", "ms")]
        longest = max(sum(side.values()) for side in sides_ms)
        shown += [_stacked(side, longest) for side in sides_ms]
        shown.append(_legend({part: f"{breakdown[part]['change_ms']:+.3g} ms" for part in PARTS}))
    shown.append(_changes("Scopes that changed most", changes["per"], changes.get("scopes")))
    shown.append(_changes("Ops that changed most", changes["per"], changes["ops"]))
    sides = f'<div class="sides">{base_html}{trace_html}</div>'
    return f"<section>{''.join(shown)}</section>{parts.heading('The base, then the trace')}{sides}"


def _breakdown(breakdown: Json | None) -> str:
    if not breakdown or not breakdown["total_ms"]:
        return ""
    total, times = breakdown["total_ms"], {part: breakdown[f"{part}_ms"] for part in PARTS}
    whole = "The mean step" if breakdown["per"] == "step" else "The whole trace"
    shares = _legend({part: f"{ms / total:.1%}" for part, ms in times.items()})
    return parts.heading(whole, parts.ms(total)) + _stacked(times, total) + shares


def _stacked(times: Mapping[str, float], whole: float) -> str:
    blocks, before = [], 0.0
    for part, ms in times.items():
        place = f'x="{before / (whole or 1):.2%}" width="{ms / (whole or 1):.2%}"'
        blocks.append(f'<rect {place} height="16" fill="{PARTS[part][1]}"/>')
        before += ms
    return f'<svg height="19" aria-hidden="true">{"".join(blocks)}</svg>'


def _legend(figures: Mapping[str, str]) -> str:
    items = (
        f'<span class="part"><span style="color:{colour}">■</span> {name} {figures[part]}</span>'
        for part, (name, colour) in PARTS.items()
    )
    return f"<p>{''.join(items)}</p>"


def _changes(title: str, per: str, changes: list[Json] | None) -> str:
    if not changes:
        return ""
    largest = max(abs(change["change_ms"]) for change in changes) or 1
    rows = (
        parts.bar_row(
            change,
            abs(change["change_ms"]) / largest,
            f"{parts.ms(change['base_ms'])} → {parts.ms(change['ms'])}",
            RED if change["change_ms"] > 0 else GREEN,
        )
        for change in changes[:MAX_ROWS]
    )
    return parts.heading(title, f"per {per}") + parts.table(rows)


def _links(record: Json, url: str, readable: bool) -> str:
    trace_id = urllib.parse.quote(record["id"], safe="")
    links = {"Status page": f"{url}/#{trace_id}", "XProf": record["output"]["xprof_url"] or ""}
    if readable:
        links["Perfetto file"] = f"{url}/traces/{trace_id}/perfetto"
    for file in record["output"]["files"][:MAX_ROWS]:
        name = urllib.parse.quote(file["name"], safe="")
        label = f"{file['name']} ({file['bytes'] / 1e6:.2f} MB)"
        links[label] = f"{url}/traces/{trace_id}/files/{name}"
    anchors = (
        f'<a href="{text(address)}" target="_blank" rel="noopener">{text(label)}</a>'
        for label, address in links.items()
        if address.startswith(("http://", "https://"))
    )
    return f"<p>{' '.join(anchors)}</p>"


def _notes(warnings: Sequence[Json], findings: Sequence[Json]) -> str:
    warned = {warning["code"] for warning in warnings}
    notes = [parts.note(warning, AMBER) for warning in warnings]
    notes += [parts.note(finding, BLUE) for finding in findings if finding["code"] not in warned]
    return "".join(notes)


def _steps(steps: Json | None) -> str:
    if not steps:
        return ""
    figures = (f"{name} {parts.ms(steps[f'{name}_ms'])}" for name in ("median", "p95", "max"))
    heading = parts.heading("Step times", f"{steps['count']} steps · {' · '.join(figures)}")
    return heading + _columns(steps["series"]["ms"], steps["median_ms"])


def _columns(times: Sequence[float], median: float) -> str:
    """A column for each step, and a line at the median."""
    top, width = max([*times, median]) or 1, max(len(times), 24)
    columns = "".join(
        f'<rect x="{index}" y="{1 - ms / top:.4f}" width=".8" height="{ms / top:.4f}" '
        f'fill="{AMBER if ms > 1.5 * median else BLUE}"><title>{parts.ms(ms)}</title></rect>'
        for index, ms in enumerate(times)
    )
    line = f'<rect y="{1 - median / top:.4f}" width="{width}" height=".012" fill="{GREY}"/>'
    frame = f'height="80" viewBox="0 0 {width} 1" preserveAspectRatio="none"'
    return f'<svg role="img" aria-label="Step times" {frame}>{columns}{line}</svg>'


def _times(title: str, detail: str, rows: list[Json] | None, key: str) -> str:
    if not rows:
        return ""
    largest = max(row[key] for row in rows) or 1
    cells = (
        parts.bar_row(
            row,
            row[key] / largest,
            parts.ms(row[key]) + (f" ({row['count']:,}x)" if "count" in row else ""),
        )
        for row in rows[:MAX_ROWS]
    )
    return parts.heading(title, detail) + parts.table(cells)


def _devices(devices: list[Json]) -> str:
    if not devices:
        return ""
    idlest = sorted(devices, key=lambda device: device["busy_percent"])[:MAX_ROWS]
    rows = (
        parts.bar_row(d, d["busy_percent"] / 100, f"{d['busy_percent']:.1f}%", GREEN)
        for d in idlest
    )
    shown = f"the {MAX_ROWS} idlest devices" if len(devices) > MAX_ROWS else ""
    return parts.heading("Busy share", shown) + parts.table(rows)


def _state(record: Json) -> str:
    colour = STATE_COLOURS.get(record["state"], BLUE)
    return f'<span style="color:{colour}">{text(record["state"])}</span>'
