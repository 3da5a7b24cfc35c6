"""The launcher's command line."""

import os
import sys

from ._launcher import in_place, restart

USAGE = """\
usage: python -m pathprof SCRIPT [ARGUMENT...]
       python -m pathprof -m MODULE [ARGUMENT...]

Runs a JAX program with the pathprof agent attached. The agent dials the service at PATHPROF_URL
(default http://127.0.0.1:8642), and appears there as PATHPROF_TARGET (default "default")."""


def launch(words: list[str]) -> None:
    restart.if_possible(words)
    in_place.run(words)


def main() -> None:
    match words := sys.argv[1:]:
        case ["-h" | "--help"]:
            print(USAGE)
        case ["-m", _, *_]:
            launch(words)
        case [script, *_] if os.path.exists(script):
            launch(words)
        case [script, *_] if not script.startswith("-"):
            print(f"pathprof: there is no script {script!r}\n{USAGE}", file=sys.stderr)
            sys.exit(2)
        case _:
            print(USAGE, file=sys.stderr)
            sys.exit(2)


if __name__ == "__main__":
    main()
