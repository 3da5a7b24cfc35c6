"""The public call that attaches the agent."""

from .._guest.faults import contained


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
