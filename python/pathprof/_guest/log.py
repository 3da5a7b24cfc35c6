"""Writes to the logger `pathprof`, without credentials.

The logger is made only when there is something to say, so the job's `logging.config` neither lists
it nor disables it.
"""

import sys

_INFO, _WARNING = 20, 30


def info(template: str, *values: object) -> None:
    _write(_INFO, template % values)


def warning(template: str, *values: object) -> None:
    _write(_WARNING, template % values)


def _write(level: int, text: str) -> None:
    from . import credentials

    line = f"pathprof: {credentials.remove(text)}"
    if get_logger := getattr(sys.modules.get("logging"), "getLogger", None):
        get_logger("pathprof").log(level, "%s", line, stacklevel=3)
    elif level >= _WARNING:
        print(line, file=sys.stderr)
