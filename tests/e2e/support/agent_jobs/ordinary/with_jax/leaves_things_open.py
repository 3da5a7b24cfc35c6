import os
import threading

import jax


class Workspace:
    def __del__(self, write=os.write):
        write(1, b"the workspace is removed\n")


log, workspace = open("log.txt", "w"), Workspace()  # noqa: SIM115 (Python is left to flush it.)
threading.excepthook = lambda _: None
jax.devices()
while not os.path.exists(os.environ["READY"]):
    threading.Event().wait(0.01)
log.write("the last line")
print(threading.excepthook.__name__)
