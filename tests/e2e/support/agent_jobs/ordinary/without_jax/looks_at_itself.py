import os
import sys

main = sys.modules["__main__"]
print(vars(main) is globals(), sorted(name for name in globals() if name.startswith("__")))
print(__name__, __file__, __package__, globals().get("__cached__"), __doc__)
print(type(__builtins__), type(__loader__), __spec__ and (__spec__.name, __spec__.origin))
print(globals().get("__annotations__"), sys.argv, sys.path, sys.flags, sys.gettrace())
print(sorted(name for name in os.environ if not name.startswith("PATHPROF_")))
# The kernel lists the two threads that record the start-up, and there must be no more.
ours = min(len(getattr(sys.modules.get("pathprof._guest.imports"), "our_threads", [])), 2)
print(os.environ["PYTHONPATH"], len(os.listdir("/proc/self/task")) - ours, os.dup(0))
