"""Traces and lists as a notebook shows them."""

import urllib.parse
from collections.abc import Iterable, Sequence

from .._errors import Json
from . import parts
from .parts import AMBER, BLUE, GREEN, MAX_ROWS, RED, text

STATE_COLOURS = {"succeeded": GREEN, "finished": GREEN, "failed": RED, "lost": RED}
STATE_COLOURS |= {"cancelled": "#888", "interrupted": "#888"}


def trace(record: Json, report: str | None, url: str) -> str:
    labels = "".join(f" · {key}={value}" for key, value in record["labels"].items())
    about = f"{record['target']} · {record['source']} · {record['created_at']}{labels}"
    warnings = "".join(parts.note(warning, AMBER) for warning in record["warnings"])
    shown = [
        f"<h4>{_state(record)} {text(record['id'])}</h4><p><small>{text(about)}</small></p>",
        parts.note(record["error"], RED) if record["error"] else "",
        parts.framed(report) if report else warnings,
        f"<h4>Files</h4><p><code>{text(record['output']['location'] or '')}</code></p>",
        _links(record, url, report is not None),
    ]
    return "".join(shown)


def history(records: Iterable[Json], columns: Sequence[str]) -> str:
    heading = "".join(f"<th>{name}</th>" for name in ("state", *columns))
    rows = ([_state(record), *(text(record[name]) for name in columns)] for record in records)
    return parts.table(rows, f"<tr>{heading}</tr>")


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


def _state(record: Json) -> str:
    colour = STATE_COLOURS.get(record["state"], BLUE)
    return f'<span style="color:{colour}">{text(record["state"])}</span>'
