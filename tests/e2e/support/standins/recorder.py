"""What a recorder sends, without a job: docs/recording.md, in the sizes of a real one."""

import base64
import gzip
import math
import time

STEP_MS = 100
PROFILE = gzip.compress(bytes(range(256)))
LOADING = {"function": "load_batch", "source": "/app/train.py:42", "kind": "host"}
WAITING = {"function": "train", "source": "/app/train.py:90", "kind": "device"}
_LIBRARY = "/usr/lib/python3/site-packages/library/module.py"
_NAMES = [
    "file\t1\tu\t\t/app/train.py\n",
    "at\t1\t0\t1\t90\t70\ttrain\n",
    "at\t2\t0\t1\t80\t70\ttrain\n",
    "at\t3\t2\t1\t42\t0\tload_batch\n",
    "do\t4\t1\tdevice\t\n",
    "do\t5\t3\thost\t\n",
    "program\t4\tjit\ttrain_step\t0\t1\t1000\t10\t1\n",
    "set\tplatform\ttpu\n",
]


def _frames(place, depth):
    lines = [f"l\tfunction_{n}\t{_LIBRARY}:{100 + n}" for n in range(depth)]
    return "\n".join([*lines, f"u\t{place['function']}\t{place['source']}"])


def _line(*fields):
    return "\t".join(map(str, fields)).replace("\n", "\t") + "\n"


class ScriptedRecorder:
    """A host that makes a step every `step_ms`, with its loop at `place`."""

    def __init__(self):
        self.place, self.step_ms = WAITING, STEP_MS
        self.leak_kb = 0  # on the device, in each step
        self._began, self._told_ms, self._stepped_ms = time.monotonic(), 0, 0
        self._steps = self._serial = self._names_had = 0
        self._chunks, self._told = [], []

    def stall(self, place=LOADING):
        self.place, self.step_ms = place, math.inf

    def raise_exception(self, message="bad shard"):
        error = 1, "main", "ValueError", message, "host", "load_batch", LOADING["source"]
        self._told.append(_line("raise", self._told_ms, *error, _frames(LOADING, 1)))

    def poll_fields(self):
        age_ms = round((time.monotonic() - self._began) * 1000)
        text = _line("t", self._serial, self._told_ms) + "".join(self._sample(age_ms))
        text += "".join(self._told.pop() for _ in range(len(self._told)))
        device_kb = 9 * 10**6 + self.leak_kb * self._steps
        self._chunks.append((self._serial, text + _line("g", device_kb, 4 * 10**6, 0, 0, 1000)))
        self._serial += 1
        text = "".join(_NAMES[self._names_had :] + [text for _, text in self._chunks])
        facts = {"age_ms": age_ms, "first_name": self._names_had, "text": text}
        return {"can": ["stacks", "memory", "memory_profile"], "facts": facts}

    def on_answer(self, reply):
        if had := reply.get("facts"):
            self._names_had = had["names"]
            self._chunks = [chunk for chunk in self._chunks if chunk[0] >= had["chunks"]]

    def _sample(self, age_ms):
        where = (4, 2, 4) if self.place is WAITING else (5, 1, 0)
        while self._told_ms + 100 <= age_ms:
            self._told_ms += 100
            yield _line("s", 100, *where, 1, 0, 0)
            if steps := int((self._told_ms - self._stepped_ms) // self.step_ms):
                self._steps += steps
                self._stepped_ms += steps * self.step_ms
                yield _line("l", 4, self._steps, self._told_ms - self._stepped_ms)

    def answer(self, what):
        if what == "memory_profile":
            return {"pprof": base64.b64encode(PROFILE).decode()}
        if what == "memory":
            line = LOADING | {"bytes": 10**9, "arrays": 7}
            return {"bytes": 10**9, "arrays": 7, "lines": [line]}
        loop = {"name": "MainThread", "role": "loop", "place": self.place}
        others = [
            {"name": f"Thread-{n}", "place": {"function": "run"}, "frames": _frames(LOADING, 4 + n)}
            for n in range(7)
        ]
        return {"threads": [loop | {"frames": _frames(self.place, 30)}, *others]}


class OldJob:
    """A job that began `seconds` ago, and only now tells of it, with a sample for each second."""

    def __init__(self, service, seconds, target="default"):
        self._service, self._target, self._told = service, target, 0
        self._began = time.monotonic() - seconds

    def tell(self, seconds):
        """Of so many more seconds. One in four goes to loading, and each has ten steps."""
        for end in range(self._told + seconds, self._told, -10_000)[::-1]:
            self._send("".join(map(self._second, range(self._told, end))))
            self._told = end

    def finish(self):
        self._send(_line("exit", 1000 * self._told, "status", 0), leaving=True)

    @staticmethod
    def _second(number):
        where = (4, 2, 4) if number % 4 else (5, 1, 0)
        return _line("s", 1000, *where) + _line("l", 4, 10 * number + 10, 0)

    def _send(self, text, **fields):
        text = "".join(_NAMES) + _line("t", self._told, 1000 * self._told) + text
        age_ms = round((time.monotonic() - self._began) * 1000)
        facts = {"age_ms": age_ms, "first_name": 0, "text": text, "more": True}
        names = {"agent": self._target, "target": self._target, "run": "r", "host": "h"}
        message = names | {"backend": "jax", "facts": facts} | fields
        self._service.post("/agent/v1/poll", message).expect(200)
