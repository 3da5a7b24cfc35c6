"""What a recorder sends, without a job: docs/recorder-protocol.md, in the sizes of a real one."""

import base64
import gzip
import math
import time

STEP_MS = 100
PROFILE = gzip.compress(bytes(range(256)))
LOADING = {"function": "load_batch", "source": "/app/train.py:42", "kind": "host"}
WAITING = {"function": "train", "source": "/app/train.py:90", "kind": "device"}
_LIBRARY = "/usr/lib/python3/site-packages/library/module.py"


def _frames(place, depth):
    lines = [f"l\tfunction_{n}\t{_LIBRARY}:{100 + n}" for n in range(depth)]
    return "\n".join([*lines, f"u\t{place['function']}\t{place['source']}"])


class ScriptedRecorder:
    """A host that makes a step every 100 ms, with its loop at `place`."""

    def __init__(self):
        self.place = WAITING
        self._began = self._told = time.monotonic()
        self._serial, self._events, self._stalled = 0, [], math.inf

    def stall(self, place=LOADING):
        self.place, self._stalled = place, time.monotonic()

    def raise_exception(self):
        error = {"name": "ValueError", "message": "bad shard", "fatal": True, "thread": "main"}
        event = {"id": self._serial, "type": "exception", "frames": _frames(LOADING, 1)}
        self._events.append(event | error | LOADING)

    def poll_fields(self):
        now = time.monotonic()
        ms, self._told = round((now - self._told) * 1000), now
        count = int((min(now, self._stalled) - self._began) * 1000 / STEP_MS)
        ago_ms = round((now - self._began) * 1000 - count * STEP_MS)
        minor = [WAITING | {"source": f"/app/train.py:{n}", "ms": ms // 50} for n in range(5)]
        self._serial += 1
        record = {
            "serial": self._serial,
            "step": {"source": "marker", "count": 100 + count, "ago_ms": ago_ms},
            "now": self.place,
            "time": {"ms": ms, "places": [self.place | {"ms": ms * 9 // 10}, *minor]},
            "memory": {"host_bytes": 4 * 10**9, "device_bytes": 9 * 10**9},
            "events": self._events,
        }
        can = ["record", "stacks", "memory", "memory_profile"]
        steps = min(ms // STEP_MS, 64) if now < self._stalled else 0
        return {"can": can, "record": record, "steps_ms": [STEP_MS] * steps}

    def answer(self, what):
        if what == "memory_profile":
            return {"pprof": base64.b64encode(PROFILE).decode()}
        if what == "memory":
            line = LOADING | {"bytes": 10**9, "arrays": 7}
            return {"bytes": 10**9, "arrays": 7, "lines": [line]}
        loop = {"name": "MainThread", "loop": True, "place": self.place}
        others = [
            {"name": f"Thread-{n}", "place": {"function": "run"}, "frames": _frames(LOADING, 4 + n)}
            for n in range(7)
        ]
        return {"threads": [loop | {"frames": _frames(self.place, 30)}, *others]}
