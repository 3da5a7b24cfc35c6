"""Traces as HTML for a notebook: no scripts, nothing loaded, and colours that suit either theme.

Names, labels and messages are the users' text, so every value goes in through `_text`.
"""

import html
import urllib.parse
from collections.abc import Iterable, Sequence
from typing import Any

from .._errors import Json

BLUE, GREEN, AMBER, RED, GREY = "#3b82f6", "#16a34a", "#d97706", "#dc2626", "#8888"
STATE_COLOURS = {"succeeded": GREEN, "failed": RED, "cancelled": "#888"}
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
.pathprof table :is(td, th) {{ padding: 1px 8px 1px 0; text-align: left; border: 0;
  overflow: hidden; text-overflow: ellipsis; white-space: nowrap }}
.pathprof svg {{ display: block; width: 100% }}
</style>"""


def page(body: str) -> str:
    return f'{STYLE}<div class="pathprof">{body}</div>'


def trace(record: Json, summary: Json | None, url: str) -> str:
    labels = "".join(f" · {key}={value}" for key, value in record["labels"].items())
    about = f"{record['target']} · {record['source']} · {record['created_at']}{labels}"
    parts = [
        f"<h4>{_state(record)} {_text(record['id'])}</h4><p><small>{_text(about)}</small></p>",
        f"<p><code>{_text(record['output']['location'] or '')}</code></p>",
        _links(record, url, summary is not None),
        _notes(record, summary),
    ]
    if summary:
        parts += [_steps(summary["steps"]), _ops(summary["top_ops"]), _devices(summary["devices"])]
    return f"<section>{''.join(parts)}</section>"


def history(records: Iterable[Json]) -> str:
    columns = ("id", "target", "source", "created_at")
    heading = "".join(f"<th>{name}</th>" for name in ("state", *columns))
    rows = ([_state(record), *(_text(record[name]) for name in columns)] for record in records)
    return _table(rows, f"<tr>{heading}</tr>")


def comparison(changes: Json, base_html: str, trace_html: str) -> str:
    parts = [_note(warning, AMBER) for warning in changes["warnings"]]
    if step := changes["step"]:
        percent = "" if step["change_percent"] is None else f" ({step['change_percent']:+.1f}%)"
        times = f"{_ms(step['base_ms'])} → {_ms(step['ms'])}{percent}"
        parts.append(_heading("Step time", times))
    ops = changes["ops"][:MAX_ROWS]
    largest = max((abs(op["change_ms"]) for op in ops), default=0)
    rows = (
        _bar_row(
            op["name"],
            abs(op["change_ms"]) / (largest or 1),
            f"{_ms(op['base_ms'])} → {_ms(op['ms'])}",
            RED if op["change_ms"] > 0 else GREEN,
        )
        for op in ops
    )
    parts += [_heading("Ops that changed most", f"per {changes['per']}"), _table(rows)]
    sides = f'<div class="sides">{base_html}{trace_html}</div>'
    return f"<section>{''.join(parts)}</section>{_heading('The base, then the trace')}{sides}"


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


def _notes(record: Json, summary: Json | None) -> str:
    warned = {warning["code"] for warning in record["warnings"]}
    findings = summary["findings"] if summary else []
    notes = [_note(record["error"], RED)] if record["error"] else []
    notes += [_note(warning, AMBER) for warning in record["warnings"]]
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


def _ops(ops: list[Json]) -> str:
    if not ops:
        return ""
    largest = ops[0]["self_ms"] or 1
    rows = (
        _bar_row(op["name"], op["self_ms"] / largest, f"{_ms(op['self_ms'])} ({op['count']:,}x)")
        for op in ops[:MAX_ROWS]
    )
    return _heading("Top ops", "by self time") + _table(rows)


def _devices(devices: list[Json]) -> str:
    if not devices:
        return ""
    idlest = sorted(devices, key=lambda device: device["busy_percent"])[:MAX_ROWS]
    rows = (
        _bar_row(
            f"{d['name']} {d['host']}", d["busy_percent"] / 100, f"{d['busy_percent']:.1f}%", GREEN
        )
        for d in idlest
    )
    shown = f"the {MAX_ROWS} idlest devices" if len(devices) > MAX_ROWS else ""
    return _heading("Busy share", shown) + _table(rows)


def _bar_row(name: str, share: float, value: str, colour: str = BLUE) -> list[str]:
    track = '<rect width="100%" height="10" fill="#8882"/>'
    bar = f'<rect width="{share:.1%}" height="10" fill="{colour}"/>'
    label = f'<span title="{_text(name)}">{_text(name)}</span>'
    return [label, f'<svg height="10" aria-hidden="true">{track}{bar}</svg>', _text(value)]


def _table(rows: Iterable[list[str]], heading: str = "") -> str:
    lines = ("".join(f"<td>{cell}</td>" for cell in row) for row in rows)
    return f"<table>{heading}{''.join(f'<tr>{line}</tr>' for line in lines)}</table>"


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
