"""A node that runs pathprof's containers from the real image, with Docker, Podman or buildah."""

import contextlib
import json
import os
import secrets

from . import output_of
from .node import Node, container_of, variables_of


class ImageNode(Node, contextlib.ExitStack):
    """Its containers have the machine's network, as with hostNetwork."""

    def __init__(self, folder, spawn, env, engine, name):
        contextlib.ExitStack.__init__(self)
        Node.__init__(self, folder, spawn, env)
        self.engine, self.name = engine, name

    def _install(self):
        """The engine has the image."""

    def start(self, pod, name):
        container = container_of(pod, name)
        options = []
        for mount in container["volumeMounts"]:
            folder = self.volume(pod, mount["name"])
            folder.chmod(0o777)  # As an emptyDir is.
            options.append(f"--volume={folder}:{mount['mountPath']}:z")
        variables = self.env | variables_of(pod, container, self.secret, self.config)
        options += [f"--env={key}={self._move_port(value)}" for key, value in variables.items()]
        if self.engine != "buildah":  # Which has no such flag.
            options.append("--read-only")
        command = container.get("command") or self._entrypoint()
        return self.run(*command, *container.get("args", []), options=options)

    def run(self, program, *arguments, options=()):
        """Starts a program as the image's own user."""
        name = f"pathprof-check-{secrets.token_hex(4)}"
        options = ["--network=host", "--cap-drop=ALL", *options]
        if self.engine == "buildah":
            self._ask("from", "--pull-never", "--name", name, self.name)
            self.callback(self._ask, "rm", name)
            words = [*options, name, "--", program]
        else:
            self.callback(self._ask, "rm", "--force", "--volumes", name)
            words = [*options, "--pull=never", "--name", name, "--entrypoint", program, self.name]
        process = self.spawn(self.engine, "run", *words, *arguments, env=dict(os.environ))
        self.callback(process.kill)
        return process

    def _entrypoint(self):
        if self.engine == "buildah":
            found = json.loads(self._ask("inspect", "--type=image", self.name))
            return found["OCIv1"]["config"]["Entrypoint"]
        return json.loads(self._ask("image", "inspect", self.name))[0]["Config"]["Entrypoint"]

    def _ask(self, *words):
        return output_of(self.engine, *words, env=dict(os.environ))
