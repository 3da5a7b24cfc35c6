"""A double of pathwaysutils: its public tracing calls, and its habit of replacing JAX's.

It records the calls in `profiling.calls`. A trace goes to a local folder, whatever its location.
"""

import jax

from . import profiling


def initialize():
    def start_trace(
        log_dir,
        create_perfetto_link=False,
        create_perfetto_trace=False,
        profiler_options=None,
        max_num_hosts=1,
    ):
        profiling.start_trace(
            log_dir, profiler_options=profiler_options, max_num_hosts=max_num_hosts
        )

    def stop_trace():
        profiling.stop_trace()

    start_trace.__module__ = stop_trace.__module__ = profiling.__name__
    for module in jax.profiler, jax._src.profiler:
        module.start_trace, module.stop_trace = start_trace, stop_trace
