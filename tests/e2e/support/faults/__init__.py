"""What the fault tests break things with, and measure the service by."""

from .agent import ScriptedAgent
from .fleet import Fleet
from .inspect import Usage, bytes_written, check_database, record, usage
from .permissions import OBEYING_PERMISSIONS
from .relay import Relay
from .saboteur import Saboteur
from .small_disk import SmallDisk

__all__ = [
    "OBEYING_PERMISSIONS",
    "Fleet",
    "Relay",
    "Saboteur",
    "ScriptedAgent",
    "SmallDisk",
    "Usage",
    "bytes_written",
    "check_database",
    "record",
    "usage",
]
