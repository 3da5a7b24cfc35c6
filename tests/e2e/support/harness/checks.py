"""Reading and judging a trace's document."""

import datetime
from pathlib import Path


def succeeded(trace):
    """Checks that the trace succeeded, and returns it."""
    assert (trace["state"], trace["error"]) == ("succeeded", None), trace
    return trace


def failed(trace, code):
    """Checks that the trace failed with that code and gives advice, and returns the error."""
    assert trace["state"] == "failed", trace
    assert trace["error"]["code"] == code, trace
    assert trace["error"]["message"] and trace["error"]["hint"], trace
    return trace["error"]


def warning_codes(trace):
    return [warning["code"] for warning in trace["warnings"]]


def host_states(trace):
    """Each host's state by its name, with the code of its error in place of "failed"."""
    return {
        host["name"]: (host["error"] or {}).get("code", host["state"]) for host in trace["hosts"]
    }


def file_names(trace):
    return [file["name"] for file in trace["output"]["files"]]


def trace_files(trace):
    """The paths of a local trace's files."""
    return [Path(trace["output"]["location"], name) for name in file_names(trace)]


def unix_ms(timestamp):
    return round(datetime.datetime.fromisoformat(timestamp).timestamp() * 1000)
