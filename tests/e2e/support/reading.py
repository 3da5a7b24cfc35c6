"""Reading a trace with JAX's own reader, which owes nothing to pathprof's."""

from jax.profiler import ProfileData
from standins.messages import message_class


def events(path):
    planes = ProfileData.from_file(str(path)).planes
    return [event for plane in planes for line in plane.lines for event in line.events]


def step_numbers(path):
    return [dict(event.stats)["step_num"] for event in events(path) if event.name == "train"]


def options_inside(path):
    """The ProfileOptions that the job says it traced with."""
    space = message_class("tensorflow.profiler.XSpace").FromString(path.read_bytes())
    (value,) = (
        stat.bytes_value
        for plane in space.planes
        for stat in plane.stats
        if plane.stat_metadata[stat.metadata_id].name == "profile_options"
    )
    return message_class("tensorflow.ProfileOptions").FromString(value)
