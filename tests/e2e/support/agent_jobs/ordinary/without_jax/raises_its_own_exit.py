import atexit
import copy
import inspect
import sys


class Finished(SystemExit):
    pass


class Workspace:
    def __del__(self, write=sys.stdout.write):
        write(f"the workspace is removed: {SystemExit(4).code}\n")


def main():
    workspace, error = Workspace(), Finished(1)  # noqa: F841
    error.code += 2
    print(SystemExit.code, inspect.ismemberdescriptor(Finished.code), SystemExit.code.__doc__)
    print(copy.copy(error).code, vars(error), dir(error))
    del error.code
    print(error.code)
    sys.settrace(lambda frame, event, _: print(event, frame.f_code.co_name))
    SystemExit(2).code  # noqa: B018
    sys.settrace(None)
    raise Finished(3)


kept = Workspace()
atexit.register(print, "at exit")
main()
