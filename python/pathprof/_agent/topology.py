"""Where this process stands among the hosts of its job."""

import os
import sys
from typing import NamedTuple

from .._job import jax_api


class Place(NamedTuple):
    process: int
    processes: int
    run: str | None  # What all of the job's hosts have in common. None if this is the only one.


def find_place() -> Place:
    """Needs the backends. TPUs can do without jax.distributed, so there may be no coordinator."""
    jax = sys.modules["jax"]
    index, count = jax.process_index(), jax.process_count()
    coordinator = jax_api.find("jax._src.distributed", "global_state.coordinator_address")
    if coordinator and count > 1:
        is_local = coordinator.startswith(("localhost:", "127.", "[::1]"))
        return Place(
            index, count, f"{coordinator} {os.uname().nodename if is_local else ''}".strip()
        )
    peers = os.environ.get("TPU_PROCESS_ADDRESSES") or os.environ.get("TPU_WORKER_HOSTNAMES", "")
    in_slice = len(peers.split(","))
    megascale = os.environ.get("MEGASCALE_COORDINATOR_ADDRESS")
    if megascale and count == in_slice and not jax_api.on_pathways():
        index, count = _across_slices(index, count)
    if count == 1:
        return Place(index, count, None)
    # The list of peers covers one slice, so with more hosts than that it differs between them.
    named = megascale or (peers if in_slice >= count else None)
    return Place(index, count, named or f"{count} hosts, {jax.device_count()} devices{_slice()}")


def _slice() -> str:
    """The hosts of a TPU VM are named after it, as NAME-w-0 and so on."""
    name, is_worker, number = os.uname().nodename.partition(".")[0].rpartition("-w-")
    return f" of {name}" if is_worker and number.isdecimal() else ""


def _across_slices(index: int, count: int) -> tuple[int, int]:
    """For a runtime that counts only the processes of its own slice."""
    number, total = (os.environ.get(f"MEGASCALE_{name}", "") for name in ("SLICE_ID", "NUM_SLICES"))
    if number.isdecimal() and total.isdecimal() and int(number) < int(total):
        return int(number) * count + index, int(total) * count
    return index, count
