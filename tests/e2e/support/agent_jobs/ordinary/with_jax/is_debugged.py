import gc
import io
import os
import pdb
import sys

import jax
from common import warm_up

step, files = warm_up(), set()


def work():
    step()
    gc.collect()
    with jax.profiler.StepTraceAnnotation("train", step_num=1):
        pass


def note(frame, *_):
    files.add(os.path.basename(frame.f_code.co_filename))
    return note


def debug():
    said = io.StringIO()
    commands = io.StringIO("step\n" * 200 + "continue\n")
    pdb.Pdb(stdin=commands, stdout=said, nosigint=True, readrc=False).runcall(work)
    return [line for line in said.getvalue().splitlines() if line.startswith(("> ", "(Pdb) > "))]


work()
print(*(line.partition("->")[0] for line in debug()), sep="\n")
for watch in [sys.settrace, sys.setprofile][: 1 + (sys.version_info >= (3, 11))]:
    watch(note)
    work()
    jax.jit(lambda x: x + 1)(1)
    watch(None)
print(sorted(files))
