"""Runs a Pod's containers as plain processes, with the commands and variables a kubelet gives.

Three things differ. Paths in volumes and in pathprof's image move into a folder, pathprof's port,
at whatever address, becomes a free one on loopback, and a mount in Python's library is a link.
"""

import re
from pathlib import Path

from harness import BINARY, JOB_PYTHON, Client, free_port

from . import dockerfile, output_of, tool


def variables_of(pod, container, secret=None, config=None):
    """`secret` is the data of the Secret `pathprof`, if there is one. `config` is a ConfigMap."""
    variables = {}
    for source in container.get("envFrom", []):
        assert source["configMapRef"]["name"] == config["metadata"]["name"]
        variables |= config["data"]
    for item in container.get("env", []):
        source = item.get("valueFrom", {})
        if "fieldRef" in source:
            variables[item["name"]] = _field(pod["metadata"], source["fieldRef"]["fieldPath"])
        elif key := source.get("secretKeyRef"):
            assert key["name"] == "pathprof"
            if key["key"] in (secret or {}) or not key.get("optional"):
                variables[item["name"]] = secret[key["key"]]
        else:
            variables[item["name"]] = _expand(item["value"], variables)
    return variables


def _expand(text, variables):
    return re.sub(r"\$\((\w+)\)", lambda found: variables.get(found[1], found[0]), text)


def _field(metadata, path):
    if found := re.fullmatch(r"metadata\.(labels|annotations)\['(.*)'\]", path):
        return metadata[found[1]].get(found[2], "")
    return ({"namespace": "default"} | metadata)[path.removeprefix("metadata.")]


class Node:
    """`secret` and `config` are as above. `env` is added to every container's variables."""

    def __init__(self, folder, spawn, env):
        self.folder, self.spawn, self.env = folder, spawn, env
        self.secret = self.config = None
        self.port = free_port()
        self.image = folder / "image"
        self._install()

    def _install(self):
        output_of(tool("cmake"), "--install", BINARY.parent, "--prefix", self.image / "usr")

    def client(self, token=None):
        return Client(self.port, token)

    def volume(self, pod, name):
        (volume,) = (item for item in pod["spec"]["volumes"] if item["name"] == name)
        folder = self.folder / pod["metadata"]["name"] / name
        folder.mkdir(parents=True, exist_ok=True)
        if "secret" in volume:
            for key, value in self.secret.items():
                (folder / key).write_text(value)
        return folder

    def start(self, pod, name):
        """Starts a container of pathprof's image."""
        container = container_of(pod, name)
        entrypoint, default, image_variables = dockerfile.image_config()
        arguments = container.get("args", [] if "command" in container else default)
        command = container.get("command", entrypoint) + arguments
        variables = image_variables | variables_of(pod, container, self.secret, self.config)
        move = self._mover(pod, container)
        env = {key: move(value) for key, value in variables.items()}
        return self.spawn(*map(move, command), env=self.env | {"HOME": None} | env)

    def job_env(self, pod, index=0, python_path=None, prefix="/usr/local"):
        """A job container's variables, if its image has that PYTHONPATH and Python in `prefix`."""
        container = pod["spec"]["containers"][index]
        move = self._mover(pod, container)
        ours = {
            key: move(value)
            for key, value in variables_of(pod, container, self.secret).items()
            if key.startswith(("PATHPROF_", "PYTHONPATH"))
        }
        home = self.folder / pod["metadata"]["name"] / f"{container['name']}-python"
        library = _mirror_python(home)
        for mount in container["volumeMounts"]:
            path = Path(mount["mountPath"])
            if path.parent == Path(prefix, "lib", library.name):
                (library / path.name).symlink_to(self.volume(pod, mount["name"]))
        # The mounts are read-only.
        image = {"PYTHONHOME": home, "PYTHONPATH": python_path, "PYTHONDONTWRITEBYTECODE": 1}
        return image | ours

    def _move_port(self, text):
        return re.sub(r"[\w.]+:8642", f"127.0.0.1:{self.port}", text)

    def _mover(self, pod, container):
        places = {path: f"{self.image}{path}" for path in ("/usr/bin", "/usr/share")}
        for mount in container["volumeMounts"]:
            if mount["mountPath"] != "/tmp":  # The job's own, and where the test's files are.
                places[mount["mountPath"]] = str(self.volume(pod, mount["name"]))
        paths = re.compile(rf"(?<![^ =:])({'|'.join(places)})(?![^/ :])")

        def move(text):
            return paths.sub(lambda found: places[found[1]], self._move_port(text))

        return move


def _mirror_python(home):
    """Makes a PYTHONHOME of links to the jobs' Python, and returns its standard library."""
    library = Path(output_of(JOB_PYTHON, "-c", "import os; print(os.__file__)").strip()).parent
    prefix = library.parents[1]
    for folder in prefix, library.parent, library:
        mirror = home / folder.relative_to(prefix)
        mirror.mkdir(parents=True)
        for entry in folder.iterdir():
            if not library.is_relative_to(entry) and entry.name != "sitecustomize.py":
                (mirror / entry.name).symlink_to(entry)
    return mirror


def container_of(pod, name):
    containers = pod["spec"].get("initContainers", []) + pod["spec"]["containers"]
    return next(container for container in containers if container["name"] == name)
