import sys
import traceback


def report(kind, error, where):
    print(kind, [frame.name for frame in traceback.extract_tb(where)])
    sys.exit(9)


sys.excepthook = report
raise OSError("the disk is full")
