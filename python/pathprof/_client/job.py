"""What the recorder says of a job: the API's JSON, which shows itself in a notebook."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from .._errors import Json
from . import parts
from .parts import AMBER, BLUE, GREEN, GREY, MAX_ROWS, RED, text

HEALTH_COLOURS = {"ok": GREEN, "slow": AMBER, "stalled": RED}


class Target(dict[str, Any]):
    """How a job was when this was fetched, with its latest `incidents`."""

    def __init__(self, record: Json, incidents: "Incidents"):
        super().__init__(record)
        self.incidents = incidents

    def _repr_html_(self) -> str:
        colour = HEALTH_COLOURS.get(self["health"], "#888")
        health = f'<span style="color:{colour}">{text(self["health"])}</span>'
        off = (
            {"code": f"{o['part']} is off", "message": o["reason"]}
            for o in self["recorder"]["off"]
            if self["state"] != "disconnected"  # The recorder of a job that has gone is no news.
        )
        rows = (
            parts.bar_row(row, row["percent"] / 100, f"{row['percent']:.1f}%")
            for row in self["time"][:MAX_ROWS]
        )
        return parts.section(
            f"<h4>{health} {text(self['name'])}</h4>",
            parts.verdict(self),
            *(parts.note(note, GREY) for note in off),
            *(parts.note(finding, AMBER) for finding in self["findings"]),
            _pace(self["step"], self.incidents),
            parts.heading("Where the last minute went", self["time_host"]) + parts.table(rows)
            if self["time"]
            else "",
            _incidents(self.incidents[:MAX_ROWS]) if self.incidents else "",
        )


class Diagnosis(dict[str, Any]):
    def _repr_html_(self) -> str:
        notes = [(finding, AMBER) for finding in self["findings"]]
        notes += [(warning, GREY) for warning in self["warnings"]]
        return parts.section(parts.verdict(self), *(parts.note(*note) for note in notes))


class Stacks(dict[str, Any]):
    def _repr_html_(self) -> str:
        return parts.section(parts.verdict(self), _stacks(self))


class Memory(dict[str, Any]):
    def _repr_html_(self) -> str:
        rows = (
            parts.bar_row(
                {"name": line["source"] or "an unknown line"},
                line["bytes"] / (self["bytes"] or 1),
                f"{line['bytes'] / 1e6:,.2f} MB ({line['arrays']:,}x)",
            )
            for line in self["lines"][:MAX_ROWS]
        )
        heading = parts.heading("Live device arrays", self["host"])
        return parts.section(parts.verdict(self), heading, parts.table(rows))


class Incidents(list[Json]):
    def _repr_html_(self) -> str:
        return parts.section(_incidents(self))


def _seconds(time: str) -> float:
    return datetime.fromisoformat(time.replace("Z", "+00:00")).timestamp()


def _pace(step: Json | None, incidents: Sequence[Json]) -> str:
    """Time runs from left to right and up to the present, so a stall shows as a gap."""
    if not step or not (series := step["series"]):
        return ""
    ends = [_seconds(point["at"]) for point in series]
    start = ends[0] - series[0]["ms"] * series[0]["steps"] / 1000
    span = (ends[-1] + step["seconds_since_last"] - start) or 1
    top = max(point["max_ms"] for point in series) or 1

    def block(begin: float, end: float, height: float, paint: str, title: str) -> str:
        left = max(begin - start, 0) / span
        width = max((end - start) / span - left, 0.003)
        place = f'x="{left:.4f}" y="{1 - height:.4f}" width="{width:.4f}" height="{height:.4f}"'
        return f"<rect {place} {paint}><title>{text(title)}</title></rect>"

    blocks = []
    for incident in incidents:
        end = _seconds(incident["ended_at"]) if incident["ended_at"] else start + span
        if end >= start:
            paint = f'fill="{RED}" opacity=".2"'
            blocks.append(block(_seconds(incident["began_at"]), end, 1, paint, incident["verdict"]))
    for point, begin, end in zip(series, [start, *ends], ends, strict=False):
        for key, paint in ("max_ms", f'fill="{BLUE}" opacity=".4"'), ("ms", f'fill="{BLUE}"'):
            blocks.append(block(begin, end, point[key] / top, paint, parts.ms(point[key])))
    about = f"over {span:.0f} s · up to {parts.ms(top)} · incidents are shaded"
    frame = 'height="80" viewBox="0 0 1 1" preserveAspectRatio="none"'
    chart = f'<svg role="img" aria-label="Step times" {frame}>{"".join(blocks)}</svg>'
    return parts.heading("Step times", about) + chart


def _hosts(hosts: Sequence[str], count: int) -> str:
    return ", ".join(hosts[:MAX_ROWS]) + (
        f" and {count - MAX_ROWS:,} more" if count > MAX_ROWS else ""
    )


def _stacks(stacks: Json) -> str:
    shown = []
    if silent := stacks["silent_hosts"]:
        shown.append(parts.note({"code": "silent", "message": _hosts(silent, len(silent))}, AMBER))
    for group in stacks["groups"]:
        lines = (
            (frame["user"], text(f"{frame['function']}  {frame['source']}"))
            for frame in group["frames"]
        )
        frames = "<br>".join(line if user else f"<small>{line}</small>" for user, line in lines)
        title = (
            f"<b>{text(group['thread'])}</b> on {text(_hosts(group['hosts'], group['host_count']))}"
        )
        opened = " open" if group["loop"] else ""
        shown.append(f"<details{opened}><summary>{title}</summary><p>{frames}</p></details>")
    return "".join(shown)


def _incidents(incidents: Sequence[Json]) -> str:
    shown = [parts.heading("Incidents", "" if incidents else "none")]
    for incident in incidents:
        about = [incident["target"], incident["began_at"]]
        about += [f"{incident['count']:,} times"] if incident["count"] > 1 else []
        about += [f"{parts.ms(incident['lost_ms'])} lost"] if incident["lost_ms"] else []
        about += [f"trace {incident['trace']}"] if incident["trace"] else []
        about += [] if incident["ended_at"] else ["ongoing"]
        note = {"code": incident["kind"], "message": incident["verdict"], "hint": " · ".join(about)}
        shown.append(parts.note(note, AMBER if incident["ended_at"] else RED))
        if incident["stacks"]:
            stacks = _stacks(incident["stacks"])
            shown.append(f"<details><summary>The stacks at the time</summary>{stacks}</details>")
    return "".join(shown)
