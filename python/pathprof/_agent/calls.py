"""The public calls that `import pathprof` loads, so they import next to nothing."""

from .._guest.faults import contained

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

# The attached process, if any, puts its hook here.
step_hooks: "list[Callable[[], None]]" = []


def attach(url: str | None = None, target: str | None = None, token: str | None = None) -> None:
    """Lets a pathprof service trace this job. Arguments override the PATHPROF_* variables.

    It returns at once and never raises. It may come before or after `import jax`, and the agent
    dials once the job has initialised its backends. A second call does nothing.

    In a `multiprocessing` child of an attached job, the call says that this child is to be traced.
    That is not so while a module is being imported, because every child runs the job's imports.
    """
    with contained("attach"):
        from . import ways_in  # Only now, so that the client can be imported on any system.

        ways_in.by_call(url, target, token)


def step() -> None:
    """Says that a step begins, and so that the one before it is over. Call it once in the loop.

    It takes about a microsecond, never raises, and does nothing in a job that is not attached.
    If the job also uses `jax.profiler.StepTraceAnnotation`, those markers count instead.
    """
    for hook in step_hooks:
        hook()
