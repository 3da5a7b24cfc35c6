import logging
import os
import random
import signal
import sys
import threading
import warnings

started = []
threading.settrace(lambda *_: started.append(threading.current_thread().name))
random.seed(1)

import jax  # noqa: E402
from common import warm_up  # noqa: E402

# Python 3.12 warns of a fork if there are threads, and JAX has none yet.
warnings.simplefilter("always")
if not (child := os.fork()):
    os._exit(3)
print(os.waitpid(child, 0)[1])

# A thread inherits this, so all of JAX's have it.
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
warm_up()
os.kill(os.getpid(), signal.SIGUSR1)
print(signal.sigwait([signal.SIGUSR1]), signal.pthread_sigmask(signal.SIG_BLOCK, []))

names = {thread.ident: thread.name for thread in threading.enumerate()}
print([(names[ident], frame.f_code.co_name) for ident, frame in sys._current_frames().items()])
print(threading.active_count(), started, threading.Thread().name, random.random())
print("pathprof" in logging.root.manager.loggerDict, logging.root.handlers)
print(jax.profiler.start_trace is jax._src.profiler.start_trace, type(jax.__loader__))
for thread in threading.enumerate():
    if thread is not threading.main_thread():
        thread.join()
