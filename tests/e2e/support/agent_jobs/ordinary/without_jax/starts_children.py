import multiprocessing
import sys


def work(method):
    print(method, __name__, sys.argv, sys.path, flush=True)
    sys.exit(len(method))


if __name__ == "__main__":
    for method in "fork", "spawn", "forkserver":
        child = multiprocessing.get_context(method).Process(target=work, args=[method])
        child.start()
        child.join()
        print(child.exitcode, flush=True)
