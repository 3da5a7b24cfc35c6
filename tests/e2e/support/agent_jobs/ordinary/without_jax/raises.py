import atexit
import sys


def load():
    try:
        {}["shard"]
    except KeyError as error:
        raise ValueError("no data") from error


atexit.register(lambda: print(repr(sys.last_value), sys.excepthook is sys.__excepthook__))
load()
