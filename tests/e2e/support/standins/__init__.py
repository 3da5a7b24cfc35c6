"""Stand-ins for what can't run on a developer's machine, or can't be made to misbehave.

Each serves on loopback from threads of the calling process, is a context manager, and is scripted
by setting its attributes. test_standins.py checks each with a real client.
"""

from .cloud_storage import CloudStorage
from .jax_host import JaxHost, grpc_target
from .listener import Listener
from .pathways_proxy import PathwaysProxy
from .profiling_server import ProfilingServer
from .recorder import OldJob, ScriptedRecorder
from .recording import MadeUpRun
from .webhook import Webhook
from .xspace import make_xspace

__all__ = [
    "CloudStorage",
    "JaxHost",
    "Listener",
    "MadeUpRun",
    "OldJob",
    "PathwaysProxy",
    "ProfilingServer",
    "ScriptedRecorder",
    "Webhook",
    "grpc_target",
    "make_xspace",
]
