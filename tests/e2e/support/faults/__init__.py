"""What the fault tests break things with, and measure the service by."""

from .agent import ScriptedAgent
from .inspect import Usage, check_database, record, usage
from .relay import Relay
from .saboteur import Saboteur

__all__ = ["Relay", "Saboteur", "ScriptedAgent", "Usage", "check_database", "record", "usage"]
