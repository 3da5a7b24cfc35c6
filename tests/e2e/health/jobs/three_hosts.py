"""`three_hosts.py RANK PORT FILE`: each step ends in an all-reduce. FILE names the fault."""

import itertools
import sys
import time
from pathlib import Path

import jax
import numpy as np

RANK, ADDRESS, FAULT = int(sys.argv[1]), f"127.0.0.1:{sys.argv[2]}", Path(sys.argv[3])
jax.config.update("jax_cpu_collectives_implementation", "gloo")
jax.distributed.initialize(
    ADDRESS, 3, RANK, coordinator_bind_address=ADDRESS, cluster_detection_method="deactivate"
)
split = jax.NamedSharding(jax.sharding.Mesh(np.array(jax.devices()), ("data",)), jax.P("data"))
train_step = jax.jit(lambda batch: (batch @ batch.mT).mean())


def load_batch():
    if RANK == 1 and FAULT.read_text() == "straggler":
        time.sleep(0.2)  # Fault: straggler.
    while RANK == 2 and FAULT.read_text() == "hang":
        time.sleep(1)  # Fault: hang.
    return jax.make_array_from_process_local_data(split, np.ones((1, 32, 32), "float32"))


for step in itertools.count():
    batch = load_batch()
    with jax.profiler.StepTraceAnnotation("train", step_num=step):
        loss = train_step(batch)
    loss.block_until_ready()
    time.sleep(0.02)
