"""A second decoder of traces, on protobuf's own parser, that owes nothing to pathprof's."""

import collections

from standins.messages import message_class

KINDS = ["compute", "collective", "copy"]  # Where ops overlap, the first wins.
COLLECTIVES = ("all-reduce", "all-gather", "all-to-all", "reduce-scatter", "collective", "nccl")
COLLECTIVES += ("barrier-cores",)
COPIES = ("copy", "Memcpy", "__amd_rocclr_copy", "__amd_rocclr_fill")

Op = collections.namedtuple("Op", "start end kind")


def device_ops(path):
    """For each TPU or GPU that ran any, its ops, in milliseconds."""
    space = message_class("tensorflow.profiler.XSpace").FromString(path.read_bytes())
    devices = collections.defaultdict(list)
    for plane in space.planes:
        for line in plane.lines:
            if not plane.name.startswith("/device:") or not line.name.startswith(
                ("XLA Ops", "XLA TraceMe", "Stream #")
            ):
                continue
            for event in line.events:
                start = line.timestamp_ns / 1e6 + event.offset_ps / 1e9
                metadata = plane.event_metadata[event.metadata_id]
                if line.name != "XLA TraceMe" or metadata.name == "barrier-cores":
                    end = start + event.duration_ps / 1e9
                    devices[plane.name].append(Op(start, end, _kind(metadata)))
    return devices


def _kind(metadata):
    name = metadata.display_name or metadata.name
    if name.startswith(COLLECTIVES):
        return "collective"
    return "copy" if name.startswith(COPIES) else "compute"


def breakdown(ops):
    """The time that each kind wins, by a sweep over every start and end."""
    edges = sorted([(op.start, 1, op.kind) for op in ops] + [(op.end, -1, op.kind) for op in ops])
    running, won, last = collections.Counter(), dict.fromkeys(KINDS, 0), 0
    for time, change, kind in edges:
        if winner := next((kind for kind in KINDS if running[kind] > 0), None):
            won[winner] += time - last
        running[kind] += change
        last = time
    return won
