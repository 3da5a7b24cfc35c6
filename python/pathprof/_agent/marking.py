"""The public call that marks a step."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

# The attached process, if any, puts its hook here.
hooks: "list[Callable[[], None]]" = []


def step() -> None:
    """Says that a step begins, and so that the one before it is over. Call it once in the loop.

    It takes about a microsecond, never raises, and does nothing in a job that is not attached.
    If the job also uses `jax.profiler.StepTraceAnnotation`, those markers count instead.
    """
    for hook in hooks:
        hook()
