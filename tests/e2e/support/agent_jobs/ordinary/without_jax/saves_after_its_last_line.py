import atexit
import pickle
import threading


class State:
    pass


def save(path):
    with open(path, "wb") as file:
        pickle.dump(State(), file)


def save_later():
    threading.main_thread().join()
    save("by_a_thread.pkl")


threading.Thread(target=save_later).start()
atexit.register(save, "at_exit.pkl")
