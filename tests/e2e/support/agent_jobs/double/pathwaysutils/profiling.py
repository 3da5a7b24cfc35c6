import threading

import jax

calls = []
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
        _original_start_trace("client-side")


def start_trace(log_dir, *, profiler_options=None, max_num_hosts=1):
    names = [name for name in dir(profiler_options) if not name.startswith("_")]
    options = {name: getattr(profiler_options, name) for name in names}
    begin({"log_dir": log_dir, "options": options, "max_num_hosts": max_num_hosts})


def stop_trace():
    with _lock:
        calls.append("stop")
        may_stop.wait()
        _original_stop_trace()
