"""What the fault tests break things with, and measure the service by."""

from .agent import ScriptedAgent
from .fleet import Fleet
from .inspect import Usage, bytes_written, check_database, record, usage
from .relay import Relay
from .saboteur import Saboteur

__all__ = [
    "Fleet",
    "Relay",
    "Saboteur",
    "ScriptedAgent",
    "Usage",
    "bytes_written",
    "check_database",
    "record",
    "usage",
]
