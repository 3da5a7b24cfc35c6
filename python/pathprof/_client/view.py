"""Traces as HTML for a notebook: no scripts, nothing loaded, and colours that suit either theme.

Names, labels and messages are the users' text, so every value goes in through `_text`.
"""

import html
import urllib.parse
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .._errors import Json

BLUE, GREEN, AMBER, RED, GREY = "#3b82f6", "#16a34a", "#d97706", "#dc2626", "#8888"
STATE_COLOURS = {"succeeded": GREEN, "failed": RED, "cancelled": "#888"}
PARTS = {
    "compute": ("Compute", BLUE),
    "collective": ("Collectives", AMBER),
    "copy": ("Copies", "#14b8a6"),
    "idle": ("Idle", GREY),
}
MAX_ROWS = 10

STYLE = f"""<style>
.pathprof {{ font: 13px/1.5 system-ui, sans-serif; max-width: 1100px; overflow-wrap: anywhere }}
.pathprof section {{ flex: 1 1 380px; min-width: 0; max-width: 720px }}
.pathprof .sides {{ display: flex; flex-wrap: wrap; gap: 0 32px }}
.pathprof h4 {{ margin: 14px 0 4px; font-size: 13px }}
.pathprof p {{ margin: 4px 0 }}
.pathprof small {{ font-size: inherit; font-weight: normal; opacity: .7 }}
.pathprof a {{ color: {BLUE}; margin-right: 12px }}
.pathprof .note {{ border-left: 3px solid; padding-left: 8px }}
.pathprof table {{ width: 100%; border-collapse: collapse; table-layout: fixed; margin: 0;
  font: inherit; color: inherit }}
.pathprof table tr {{ background: none }}
.pathprof table :is(td, th) {{ padding: 1px 8px 1px 0; text-align: left; border: 0 }}
.pathprof .bars td:first-child {{ width: 55% }}
.pathprof .verdict {{ margin: 8px 0; font-size: 15px; font-weight: 600 }}
.pathprof .part {{ display: inline-block; margin-right: 16px }}
.pathprof svg {{ display: block; width: 100% }}
</style>"""


def page(body: str) -> str:
    return f'{STYLE}<div class="pathprof">{body}</div>'


def trace(record: Json, found: Json | None, url: str) -> str:
    labels = "".join(f" · {key}={value}" for key, value in record["labels"].items())
    about = f"{record['target']} · {record['source']} · {record['created_at']}{labels}"
    parts = [
        f"<h4>{_state(record)} {_text(record['id'])}</h4><p><small>{_text(about)}</small></p>",
        _note(record["error"], RED) if record["error"] else "",
        summary(found, record["warnings"]) if found else _notes(record["warnings"], []),
        f"<h4>Files</h4><p><code>{_text(record['output']['location'] or '')}</code></p>",
        _links(record, url, found is not None),
    ]
    return f"<section>{''.join(parts)}</section>"


def summary(found: Json, warnings: Sequence[Json] = ()) -> str:
    """Keys that an earlier release did not write are null, or absent if it is the one serving."""
    compiled = found["compilations"].get("functions")
    parts = [
        _verdict(found),
        _breakdown(found.get("breakdown")),
        _notes(warnings, found["findings"]),
        _times("While the devices were idle", "what the host did", found.get("idle"), "ms"),
        _times("Scopes", "by self time", found.get("scopes"), "self_ms"),
        _times("Top ops", "by self time", found["top_ops"], "self_ms"),
        _times("Compilations", "", compiled, "total_ms"),
        _steps(found["steps"]),
        _devices(found["devices"]),
    ]
    return "".join(parts)


def history(records: Iterable[Json]) -> str:
    columns = ("id", "target", "source", "created_at")
    heading = "".join(f"<th>{name}</th>" for name in ("state", *columns))
    rows = ([_state(record), *(_text(record[name]) for name in columns)] for record in records)
    return _table(rows, f"<tr>{heading}</tr>")


def comparison(changes: Json, base_html: str, trace_html: str) -> str:
    parts = [_verdict(changes), _notes(changes["warnings"], [])]
    if step := changes["step"]:
        percent = "" if step["change_percent"] is None else f" ({step['change_percent']:+.1f}%)"
        times = f"{_ms(step['base_ms'])} → {_ms(step['ms'])}{percent}"
        parts.append(_heading("Step time", times))
    if breakdown := changes.get("breakdown"):
        sides_ms = [{part: breakdown[part][key] for part in PARTS} for key in ("base_ms", "ms")]
        longest = max(sum(side.values()) for side in sides_ms)
        parts += [_stacked(side, longest) for side in sides_ms]
        parts.append(_legend({part: f"{breakdown[part]['change_ms']:+.3g} ms" for part in PARTS}))
    parts.append(_changes("Scopes that changed most", changes["per"], changes.get("scopes")))
    parts.append(_changes("Ops that changed most", changes["per"], changes["ops"]))
    sides = f'<div class="sides">{base_html}{trace_html}</div>'
    return f"<section>{''.join(parts)}</section>{_heading('The base, then the trace')}{sides}"


def _verdict(answer: Json) -> str:
    return f'<p class="verdict">{_text(answer["verdict"])}</p>' if answer.get("verdict") else ""


def _breakdown(breakdown: Json | None) -> str:
    if not breakdown or not breakdown["total_ms"]:
        return ""
    total, times = breakdown["total_ms"], {part: breakdown[f"{part}_ms"] for part in PARTS}
    whole = "The mean step" if breakdown["per"] == "step" else "The whole trace"
    shares = _legend({part: f"{ms / total:.1%}" for part, ms in times.items()})
    return _heading(whole, _ms(total)) + _stacked(times, total) + shares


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
        _bar_row(
            change,
            abs(change["change_ms"]) / largest,
            f"{_ms(change['base_ms'])} → {_ms(change['ms'])}",
            RED if change["change_ms"] > 0 else GREEN,
        )
        for change in changes[:MAX_ROWS]
    )
    return _heading(title, f"per {per}") + _table(rows)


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
        f'<a href="{_text(address)}" target="_blank" rel="noopener">{_text(label)}</a>'
        for label, address in links.items()
        if address.startswith(("http://", "https://"))
    )
    return f"<p>{' '.join(anchors)}</p>"


def _notes(warnings: Sequence[Json], findings: Sequence[Json]) -> str:
    warned = {warning["code"] for warning in warnings}
    notes = [_note(warning, AMBER) for warning in warnings]
    notes += [_note(finding, BLUE) for finding in findings if finding["code"] not in warned]
    return "".join(notes)


def _note(note: Json, colour: str) -> str:
    hint = f"<br><small>{_text(note['hint'])}</small>" if note.get("hint") else ""
    words = f"<b>{_text(note['code'])}</b> {_text(note['message'])}{hint}"
    return f'<p class="note" style="border-color:{colour}">{words}</p>'


def _steps(steps: Json | None) -> str:
    if not steps:
        return ""
    figures = (f"{name} {_ms(steps[f'{name}_ms'])}" for name in ("median", "p95", "max"))
    heading = _heading("Step times", f"{steps['count']} steps · {' · '.join(figures)}")
    return heading + _columns(steps["series"]["ms"], steps["median_ms"])


def _columns(times: Sequence[float], median: float) -> str:
    """A column for each step, and a line at the median."""
    top, width = max([*times, median]) or 1, max(len(times), 24)
    columns = "".join(
        f'<rect x="{index}" y="{1 - ms / top:.4f}" width=".8" height="{ms / top:.4f}" '
        f'fill="{AMBER if ms > 1.5 * median else BLUE}"><title>{_ms(ms)}</title></rect>'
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
        _bar_row(
            row,
            row[key] / largest,
            _ms(row[key]) + (f" ({row['count']:,}x)" if "count" in row else ""),
        )
        for row in rows[:MAX_ROWS]
    )
    return _heading(title, detail) + _table(cells)


def _devices(devices: list[Json]) -> str:
    if not devices:
        return ""
    idlest = sorted(devices, key=lambda device: device["busy_percent"])[:MAX_ROWS]
    rows = (
        _bar_row(d, d["busy_percent"] / 100, f"{d['busy_percent']:.1f}%", GREEN) for d in idlest
    )
    shown = f"the {MAX_ROWS} idlest devices" if len(devices) > MAX_ROWS else ""
    return _heading("Busy share", shown) + _table(rows)


def _bar_row(row: Json, share: float, value: str, colour: str = BLUE) -> list[str]:
    track = '<rect width="100%" height="10" fill="#8882"/>'
    bar = f'<rect width="{share:.1%}" height="10" fill="{colour}"/>'
    about = " · ".join(row[key] for key in ("scope", "host", "source") if row.get(key))
    label = f"{_text(row['name'])} <small>{_text(about)}</small>"
    return [label, f'<svg height="10" aria-hidden="true">{track}{bar}</svg>', _text(value)]


def _table(rows: Iterable[list[str]], heading: str = "") -> str:
    lines = ("".join(f"<td>{cell}</td>" for cell in row) for row in rows)
    body = "".join(f"<tr>{line}</tr>" for line in lines)
    return f'<table class="{"list" if heading else "bars"}">{heading}{body}</table>'


def _heading(title: str, detail: str = "") -> str:
    return f"<h4>{title} <small>{_text(detail)}</small></h4>"


def _state(record: Json) -> str:
    colour = STATE_COLOURS.get(record["state"], BLUE)
    return f'<span style="color:{colour}">{_text(record["state"])}</span>'


def _ms(value: float | None) -> str:
    if value is None:
        return "unknown"
    return f"{value:,.0f} ms" if value >= 100 else f"{value:.3g} ms"


def _text(value: Any) -> str:
    return html.escape(str(value))
