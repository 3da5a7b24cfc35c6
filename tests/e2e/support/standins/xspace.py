"""Small, valid traces whose summary is known beforehand."""

import functools

from .messages import message_class

START_NS = 1_700_000_000 * 10**9
_PS_PER_MS = 10**9
_OPS_MS = {"fusion.1": 6, "all-reduce.2": 2, "copy.3": 1}


def make_xspace(
    host="worker-0", steps=5, ops_ms=None, idle_ms=1, device=True, megabytes=0, warnings=()
):
    """The bytes of an .xplane.pb from a host with one TPU, or with none if `device` is false.

    Each step runs the ops one after another and then idles, which by default makes 10 ms.
    With no steps there is no event at all. `megabytes` adds about that much in host events.
    """
    ops_ms = ops_ms or _OPS_MS
    step_ms = sum(ops_ms.values()) + idle_ms
    space = message_class("tensorflow.profiler.XSpace")(hostnames=[host], warnings=warnings)
    cpu = _Plane(space, "/host:CPU")
    tpu = _Plane(space, "/device:TPU:0") if device else None
    for step in range(steps):
        now = step * step_ms
        cpu.event("python", "train", now, step_ms, step_num=step)
        if tpu:
            tpu.event("Steps", str(step), now, step_ms)
            tpu.event("XLA Modules", "jit_train_step(1)", now, step_ms - idle_ms)
            for name, length in ops_ms.items():
                tpu.event("XLA Ops", name, now, length)
                now += length
    environment = _Plane(space, "Task Environment")
    stop_ns = START_NS + round(steps * step_ms * 10**6)
    for name, value in {"profile_start_time": START_NS, "profile_stop_time": stop_ns}.items():
        environment.plane.stats.add(metadata_id=environment.stat_id(name), uint64_value=value)
    # Messages joined end to end are one message.
    return space.SerializeToString() + _one_megabyte() * megabytes


def make_gpu_xspace(streams):
    """A host with one GPU, from a list of (kernel, start_ms, length_ms) for each stream."""
    space = message_class("tensorflow.profiler.XSpace")()
    gpu = _Plane(space, "/device:GPU:0")
    for number, kernels in enumerate(streams):
        for kernel in kernels:
            gpu.event(f"Stream #{number}", *kernel)
    _Plane(space, "/host:CPU")
    return space.SerializeToString()


@functools.cache
def _one_megabyte():
    space = message_class("tensorflow.profiler.XSpace")()
    plane = _Plane(space, "/host:filler")
    for number in range(30_000):
        plane.event("reader", "read", number / 1000, 0.001, size=2**20, offset=2**40 + number)
    return space.SerializeToString()


class _Plane:
    def __init__(self, space, name):
        self.plane = space.planes.add(id=len(space.planes), name=name)
        self._lines = {}

    def event(self, line, name, start_ms, length_ms, **stats):
        if line not in self._lines:
            self._lines[line] = self.plane.lines.add(id=len(self._lines) + 1, name=line)
        event = self._lines[line].events.add(
            metadata_id=_intern(self.plane.event_metadata, name),
            offset_ps=round(start_ms * _PS_PER_MS),
            duration_ps=round(length_ms * _PS_PER_MS),
        )
        for stat, value in stats.items():
            event.stats.add(metadata_id=self.stat_id(stat), int64_value=value)

    def stat_id(self, name):
        return _intern(self.plane.stat_metadata, name)


def _intern(table, name):
    for number, entry in table.items():
        if entry.name == name:
            return number
    number = len(table) + 1
    table[number].id, table[number].name = number, name
    return number
