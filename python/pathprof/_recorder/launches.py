"""Hears the job launch its programs, for as long as there is a reason to listen.

JAX calls a hook after each launch from C++, which it uses itself to look for NaNs. A program's
first run, and every run of one with callbacks, goes through a Python class instead.
"""

import functools
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from .._guest import hooks, tracers
from .._job import jax_api

# Takes the program's name and function, if known, the frame that launched it, and its results.
Listener = Callable[[str, Any, FrameType, Any], None]


def is_jaxs_own(function: object) -> bool:
    """Whether this is an operation such as `jnp.add`, which is a program of its own outside jit."""
    return str(getattr(function, "__module__", "")).partition(".")[0] == "jax"


@functools.lru_cache(maxsize=256)
def plain_name(program: str) -> str:
    """JAX writes the program of `train` as `jit(train)`, and has written `jit_train`."""
    for prefix in "jit(", "pmap(":
        if program.startswith(prefix):
            return program[len(prefix) : -1]
    return program.removeprefix("jit_")


class Launches:
    def __init__(self, listener: Listener):
        self.count = 0
        self.is_listening = False
        self._listener = listener
        self._nan_check = jax_api.find("jax._src.api", "_post_hook_state")
        hook = hooks.after(tracers.unseen(self._check_for_nans), self._after_launch)
        self._slot = _ConfigSlot.find(hook) or _StateSlot.find(hook)
        self._runner = jax_api.find("jax._src.interpreters.pxla", "ExecuteReplicated")
        self._run = self._runner and self._runner.__call__
        self._run_and_tell = self._run and hooks.after(self._run, self._after_run)

    def obstacle(self) -> str | None:
        if not (self._slot and self._run):
            return f"JAX {jax_api.find('jax', '__version__')} lacks the hook that shows launches."
        if self._slot.is_taken():
            return "On this JAX, jax_debug_nans takes the hook that shows launches."
        return None

    def listen(self, on: bool) -> None:
        if on == self.is_listening or not (self._slot and self._run):
            return
        self.is_listening = on
        self._slot.set(on)
        if self._runner.__call__ in (self._run, self._run_and_tell):
            self._runner.__call__ = hooks.method(self._run_and_tell) if on else self._run

    def _check_for_nans(self, function: Any, args: Any, kwargs: Any, results: Any) -> None:
        if self._nan_check is not None and (check := self._nan_check.value):
            check(function, args, kwargs, results)

    def _after_launch(self, _: object, args: tuple[Any, ...], __: object) -> None:
        function, _, _, results = args
        self.count += 1
        name = getattr(function, "__name__", "")
        self._listener(name, function, sys._getframe(hooks.CALLER), results)

    def _after_run(self, results: Any, args: tuple[Any, ...], _: object) -> None:
        self.count += 1
        self._listener(args[0].name, None, sys._getframe(hooks.CALLER), results)


class _ConfigSlot:
    """From JAX 0.8, C++ reads the hook from a setting, which we swap for one of our own.

    Writing to JAX's would not do: a thread that has once been inside `jax.debug_nans`, as some of
    JAX's own functions are, overrides it for good.
    """

    def __init__(self, jaxs: Any, choose: Callable[[Any], None], hook: Callable[..., None]):
        self._jaxs, self._choose = jaxs, choose
        self._ours = type(jaxs)("pathprof_post_hook", hook, include_in_jit_key=False)

    @classmethod
    def find(cls, hook: Callable[..., None]) -> "_ConfigSlot | None":
        jaxs = jax_api.find("jax._src.api", "_post_hook_state")
        choose = jax_api.find("jax._src.api", "jax_jit.set_post_hook_state")
        return cls(jaxs, choose, hook) if jaxs is not None and choose else None

    def is_taken(self) -> bool:
        return False

    def set(self, on: bool) -> None:
        self._choose(self._ours if on else self._jaxs)


class _StateSlot:
    """Before that there is one slot, and the check for NaNs has the first claim to it."""

    def __init__(self, state: Any, hook: Callable[..., None]):
        self._state, self._hook = state, hook

    @classmethod
    def find(cls, hook: Callable[..., None]) -> "_StateSlot | None":
        state = jax_api.find("jax._src.api", "jax_jit.global_state")
        return cls(state(), hook) if state and hasattr(state(), "post_hook") else None

    def is_taken(self) -> bool:
        return self._state.post_hook not in (None, self._hook)

    def set(self, on: bool) -> None:
        if self._state.post_hook in (None, self._hook):
            self._state.post_hook = self._hook if on else None
