"""Reading deploy/Dockerfile and .dockerignore."""

import json
import shutil

from harness import ROOT

from . import DEPLOY


def stages():
    """Each stage as a list of (instruction, text)."""
    found = []
    for line in (DEPLOY / "Dockerfile").read_text().replace("\\\n", "").splitlines():
        instruction, _, text = line.partition(" ")
        if instruction == "FROM":
            found.append([])
        elif found and instruction.isupper():
            found[-1].append((instruction, text))
    return found


def image_config():
    """The entry point, the default arguments and the variables of the final image."""
    last = dict(stages()[-1])
    variables = dict(pair.split("=") for pair in last["ENV"].split())
    return json.loads(last["ENTRYPOINT"]), json.loads(last["CMD"]), variables


def copy_context(folder):
    """Copies what a builder is sent. .dockerignore excludes all, and then names exceptions."""
    lines = (ROOT / ".dockerignore").read_text().splitlines()
    everything, *exceptions = (line for line in lines if not line.startswith("#"))
    assert everything == "*" and all(line.startswith("!") for line in exceptions)
    folder.mkdir()
    for name in (line[1:] for line in exceptions):
        (folder / name).parent.mkdir(exist_ok=True)
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, folder / name)
