import inspect
import pickle
import threading
import traceback

import jax
from common import warm_up

warm_up()
for function in jax.profiler.start_trace, jax.profiler.stop_trace:
    print(inspect.signature(function), inspect.isfunction(function), pickle.dumps(function))
for call in jax.profiler.stop_trace, jax.profiler.StepTraceAnnotation:
    try:
        call()
    except Exception:
        traceback.print_exc()

loader = threading.Thread(target=int, args=["shard"])
loader.start()
loader.join()

log = jax.jit(jax.numpy.log)
with jax.debug_nans():
    log(log(9.0))
    log(-1.0)
