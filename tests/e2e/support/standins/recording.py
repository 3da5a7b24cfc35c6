"""Recordings of runs that never were, of any length: docs/recording.md."""

import gzip
import secrets

NIGHT_MS = 1_750_000_000_000  # 2025-06-15 15:06:40 UTC

# What the loop does: its call path, the devices (1 idle, 2 busy) and the program that they run.
_IMPORTING, _WAITING, _LOADING, _SAVING = (8, 1, 0), (3, 2, 4), (6, 1, 0), (11, 1, 0)
_NAMES = """\
file 1 u  /app/train.py
file 2 l orbax /usr/lib/python3/site-packages/orbax/checkpoint/checkpoint_manager.py
at 1 0 1 120 0 main
at 2 1 1 90 70 train
do 3 2 device
at 4 1 1 80 70 train
at 5 4 1 42 0 {loader}
do 6 5 host
at 7 0 1 3 0 <module>
do 8 7 import jax
at 9 1 1 95 70 train
at 10 9 2 700 0 CheckpointManager.save
do 11 10 host
set platform tpu
""".replace(" ", "\t")


class MadeUpRun:
    """A job of one host, whose step is `samples` of `sample_ms` each. The methods chain."""

    def __init__(self, target="train", began_ms=NIGHT_MS, sample_ms=100, loader="load_batch"):
        self._target, self._began_ms, self._sample_ms = target, began_ms, sample_ms
        self._loader, self._lines = loader, ["pathprof recording 1\n"]
        self._ms = self._launches = self._step = self._chunks = 0

    def _add(self, *fields):
        self._lines.append("\t".join(map(str, fields)) + "\n")

    def _spend(self, doing, samples):
        for _ in range(samples):
            self._add("s", self._sample_ms, *doing, 1, 0, 0)
            self._ms += self._sample_ms

    def _begin_chunk(self):
        self._add("t", self._chunks, self._ms)
        self._chunks += 1

    def start(self, after_ms=0, restoring=None):
        """Begins an attempt."""
        self._began_ms += self._ms + after_ms
        self._ms = self._launches = self._chunks = 0
        self._step = restoring or 0
        # By its id it is from the far future, so that a service keeps all of its samples.
        self._add("run", f"0Z{secrets.token_hex(12).upper()}", self._target, 60_000)
        self._add("began", self._began_ms)
        self._add("job", "made-up")
        self._add("host", secrets.token_hex(8), "worker-0", self._began_ms)
        self._lines.append(_NAMES.format(loader=self._loader))
        self._add("seen", self._began_ms, "enrolled", -1)
        self._begin_chunk()
        self._spend(_IMPORTING, 30)
        if restoring:
            self._add("checkpoint", self._ms - self._sample_ms, "restored", restoring)
        self._add("program", 4, "jit", "train_step", self._ms, 2, 1000, 10, 1)
        return self

    def train(self, steps, busy=4, loading=0):
        """Makes steps of so many samples in which the devices work, and in which they wait."""
        for _ in range(steps):
            self._begin_chunk()
            self._spend(_LOADING, loading)
            self._launches += 1
            self._step += 1
            self._add("l", 4, self._launches, 0)
            self._spend(_WAITING, busy)
        return self

    def pause(self, samples):
        self._spend(_LOADING, samples)
        return self

    def save(self):
        self._add("checkpoint", self._ms, "save", self._step)
        self._spend(_SAVING, 5)
        self._add("checkpoint", self._ms, "saved", self._step)
        return self

    def _leave(self, how):
        self._add("seen", self._began_ms + self._ms, how, -1)
        return self

    def finish(self):
        self._add("exit", self._ms, "status", 0)
        return self._leave("left")

    def fail(self, message):
        place = self._loader, "/app/train.py:42"
        self._add("raise", self._ms, 1, "MainThread", "ValueError", message, "host", *place)
        self._add("exit", self._ms, "exception", 1)
        return self._leave("left")

    def kill(self):
        return self._leave("hung_up")

    def file(self):
        text = "".join(self._lines) + f"end\t{self._began_ms + self._ms}\n"
        return gzip.compress(text.encode(), 1)

    def import_into(self, service):
        return service.request("PUT", "/imports/run.pathprof", self.file()).expect(201)
