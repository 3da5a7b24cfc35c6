"""The arguments of `attach`, which override the environment."""

import os


class Arguments:
    def __init__(self, url: str | None = None, target: str | None = None, token: str | None = None):
        self.url, self.target, self.token = url, target, token

    @property
    def target_name(self) -> str:
        return self.target or os.environ.get("PATHPROF_TARGET", "").strip() or "default"

    @property
    def host_name(self) -> str:
        return os.environ.get("PATHPROF_HOST_NAME", "").strip() or os.uname().nodename

    def over(self, other: "Arguments") -> "Arguments":
        return Arguments(
            self.url or other.url, self.target or other.target, self.token or other.token
        )
