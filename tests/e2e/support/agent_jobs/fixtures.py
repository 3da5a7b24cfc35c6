"""Fixtures for the agent's test modules, which take them with `import *`."""

import pytest

from . import Puppet

__all__ = ["puppet_fixture", "service_fixture"]


@pytest.fixture(name="service")
def service_fixture(serve):
    return serve()


@pytest.fixture(name="puppet")
def puppet_fixture(launch):
    """`puppet(service, setup, launcher=, env=)` returns a job that is training.

    The service, if any, lists it as ready. With `wait` false, it may still be starting.
    """
    start = launch("puppet", Puppet)

    def started(service, setup="", wait=True, **options):
        job = start(setup, service=service, **options)
        if wait:
            job.wait_for_output("^training$")
        if wait and service:
            service.wait_for_target(options.get("env", {}).get("PATHPROF_TARGET", "default"))
        return job

    return started
