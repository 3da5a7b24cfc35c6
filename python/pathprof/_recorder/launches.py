"""Hears the job launch its programs, for as long as there is a reason to listen.

JAX calls a hook after each launch from C++, which it uses itself to look for NaNs. A program's
first run, and every run of one with callbacks, goes through a Python class instead.
"""

import functools
import inspect
import sys
from collections.abc import Callable
from types import CodeType, FrameType, FunctionType, GetSetDescriptorType, MemberDescriptorType
from typing import Any

from .._guest import faults, hooks, tracers
from .._job import jax_api
from .owners import JAX, PATHPROF, owner_of

# Takes the program's function, the frame that launched it, its arguments and its results.
Listener = Callable[[Any, FrameType, Any, Any], None]

_OF_OPERATIONS = ("jax", "optax")  # What these have jitted is no step.
_CONTROL_FLOW = ("scan", "while", "cond")
_WRAPPERS = ("jax._src.pmap", "jax.experimental.shard_map", "jax._src.shard_map")


def is_eager(function: object) -> bool:
    """Whether this is an operation such as `jnp.add`, which is a program of its own outside jit."""
    module = str(getattr(function, "__module__", ""))
    is_jaxs = module.partition(".")[0] in _OF_OPERATIONS and module not in _WRAPPERS
    return is_jaxs and getattr(function, "__name__", "") not in _CONTROL_FLOW


def name_of(function: object) -> str:
    while hasattr(function, "func") and not hasattr(function, "__name__"):  # A partial.
        function = function.func
    return str(getattr(function, "__name__", ""))


def code_of(function: object) -> CodeType | None:
    """Only what is stored is read, so none of the job's code runs."""
    for _ in range(8):
        if type(function) is functools.partial:
            function = function.func
        elif inner := _stored_in(function).get("__wrapped__"):
            function = inner
    return function.__code__ if type(function) is FunctionType else None


def _stored_in(thing: object) -> Any:
    """`inspect.getattr_static` would swallow some of what a signal's handler may raise."""
    for kind in type(thing).__mro__:
        if (slot := vars(kind).get("__dict__")) is not None:
            is_plain = type(slot) in (GetSetDescriptorType, MemberDescriptorType)
            return slot.__get__(thing) if is_plain else {}
    return {}


@functools.lru_cache(maxsize=256)
def plain_name(program: str) -> str:
    """JAX writes the program of `train` as `jit(train)`, and has written `jit_train`."""
    for prefix in "jit(", "pmap(":
        if program.startswith(prefix):
            return program[len(prefix) : -1]
    return program.removeprefix("jit_")


def frames_in_jax(frame: FrameType | None) -> tuple[dict[str, FrameType], FrameType | None]:
    """JAX's frames from this one outwards, the outermost of each name, and the one that called."""
    found = {}
    while frame and (owner_of(frame.f_code.co_filename) in (JAX, PATHPROF) or _is_exit(frame)):
        found[frame.f_code.co_name] = frame
        frame = frame.f_back
    return found, frame


def _is_exit(frame: FrameType) -> bool:
    """JAX 0.4 tells of a compilation from a generator, as its `with` block ends."""
    return frame.f_code.co_name == "__exit__" and frame.f_code.co_filename.endswith("contextlib.py")


def called_function(in_jax: dict[str, FrameType]) -> Any:
    """The function that JAX's frames are running as a program, if the job called one."""
    if pmap := pmap_frame(in_jax):
        inner = pmap.f_locals.get("infer_params")
        names = inspect.getclosurevars(inner).nonlocals if inner else pmap.f_locals
        return names.get("fun") or getattr(names.get("wrapped_fun"), "f", None)
    return in_jax["cache_miss"].f_locals.get("fun") if "cache_miss" in in_jax else None


def pmap_frame(in_jax: dict[str, FrameType]) -> FrameType | None:
    """`pmap` jits a function of its own around the job's."""
    frame = in_jax.get("wrapped")
    return frame if frame and frame.f_code.co_filename.endswith("pmap.py") else None


class Launches:
    """One recorder's ear. A block that is recorded inside an attached job has a second."""

    def __init__(self, listener: Listener):
        self.is_listening = False
        self._listener, self._tap = listener, _the_tap()

    def obstacle(self) -> str | None:
        return self._tap.obstacle()

    def listen(self, on: bool) -> None:
        if on != self.is_listening and self._tap.exists:
            self.is_listening = on
            others = [other for other in self._tap.listeners if other is not self._listener]
            self._tap.set([*others, self._listener] if on else others)


@functools.cache
def _the_tap() -> "_Tap":
    return _Tap()


class _Tap:
    def __init__(self) -> None:
        self.listeners: list[Listener] = []
        self._tell: list[Listener] = [self._tell_all]  # The hook calls its one item.
        hook = tracers.unseen(self._make_hook())
        self._slot = _ConfigSlot.find(hook) or _StateSlot.find(hook)
        self._runner = jax_api.find("jax._src.interpreters.pxla", "ExecuteReplicated")
        self._run = self._runner and self._runner.__call__
        self._run_and_tell = self._run and hooks.after(self._run, self._after_run)
        self.exists = bool(self._slot and self._run)

    def obstacle(self) -> str | None:
        if not (self._slot and self._run):
            return f"JAX {jax_api.find('jax', '__version__')} lacks the hook that shows launches."
        if self._slot.is_taken():
            return "On this JAX, jax_debug_nans takes the hook that shows launches."
        return None

    def set(self, listeners: list[Listener]) -> None:
        self.listeners, on = listeners, bool(listeners)
        self._tell[0] = listeners[0] if len(listeners) == 1 else self._tell_all
        if self._slot:
            self._slot.set(on)
        if self._runner.__call__ in (self._run, self._run_and_tell):
            self._runner.__call__ = hooks.method(self._run_and_tell) if on else self._run

    def _make_hook(self) -> Callable[[Any, Any, Any, Any], None]:
        """It runs at every launch, so it does what `hooks.after` would in a single frame."""
        nan_check = jax_api.find("jax._src.api", "_post_hook_state")
        tell, caller = self._tell, sys._getframe

        def hook(function: Any, args: Any, kwargs: Any, results: Any) -> None:
            check = None
            try:
                if nan_check is not None and (check := nan_check.value):
                    check(function, args, kwargs, results)
                    check = None
                tell[0](function, caller(1), args, results)
            except BaseException as error:
                if check or hooks.is_jobs(error):
                    faults.drop_our_frames(error)
                    raise

        return hook

    def _after_run(self, results: Any, args: tuple[Any, ...], _: object) -> None:
        self._tell[0](args[0], sys._getframe(hooks.CALLER), args[1:], results)

    def _tell_all(self, function: Any, caller: FrameType, args: Any, results: Any) -> None:
        for listener in self.listeners:
            listener(function, caller, args, results)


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
