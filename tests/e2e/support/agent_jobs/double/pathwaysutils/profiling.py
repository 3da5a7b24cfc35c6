import contextlib
import threading

import jax

calls = []
devices = []  # The default device at each start and stop.
may_stop = threading.Event()  # Clear it, and a stop hangs as it does on a missing bucket.
may_stop.set()
failure = None  # What the next start raises.

_original_start_trace, _original_stop_trace = jax.profiler.start_trace, jax.profiler.stop_trace
_lock = threading.Lock()


def begin(call):
    global failure
    with _lock:
        error, failure = failure, None
        if error:
            raise error
        calls.append(call)
        devices.append(jax.config.jax_default_device)
        _original_start_trace("client-side")


def start_trace(log_dir, *, profiler_options=None, max_num_hosts=1):
    options = {}
    for name in dir(profiler_options):
        with contextlib.suppress(TypeError):  # An old JAX can't show all of them.
            if not name.startswith("_"):
                options[name] = getattr(profiler_options, name)
    begin({"log_dir": log_dir, "options": options, "max_num_hosts": max_num_hosts})


def stop_trace():
    with _lock:
        calls.append("stop")
        devices.append(jax.config.jax_default_device)
        may_stop.wait()
        _original_stop_trace()
