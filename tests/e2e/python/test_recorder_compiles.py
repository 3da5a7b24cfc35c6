"""What the recorder says of each compilation: its call, its cause, and whether the cache had it."""

from agent_jobs.recorded import *  # noqa: F403
from agent_jobs.recorded import line_of

DECODER = """
import dataclasses, functools

@dataclasses.dataclass(frozen=True)
class Model:
    rate: float = 0.1
    mode: str = "hunter1"

@functools.partial(jax.jit, static_argnames="model")
def decode(model, batch):
    return batch["tokens"] @ batch["tokens"].T

def call(length=4, dtype="int32", spec=None, **fields):
    tokens = np.zeros((2, length), dtype)
    if spec is not None:
        mesh = jax.sharding.Mesh(jax.devices(), ["data"])
        sharding = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec(*spec))
        tokens = jax.device_put(tokens, sharding)
    decode(Model(**fields), {"tokens": tokens})  # call

def jit_again():
    jax.jit(lambda x: x + 1)(weights)  # again

def clear():
    jax.clear_caches()  # clear
"""
CALLS = {
    "call(3)": ("", ""),
    "call()": ("shape", "batch['tokens']: int32[2,3] -> int32[2,4]"),
    "call(3, mode='hunter2')": ("static", "model.mode"),
    "call(4, 'float32')": ("shape", "batch['tokens']: int32[2,4] -> float32[2,4]"),
    "call(spec=[])": ("sharding", "batch['tokens']: not placed -> P()"),
    "call(spec=['data'])": ("sharding", "batch['tokens']: P() -> P('data',)"),
    "with jax.default_matmul_precision('float32'): call()": (
        "setting",
        "jax_default_matmul_precision: None -> float32",
    ),
    "clear(); call()": ("cleared", ""),
    "jax.monitoring.clear_event_listeners(); call(rate=0.2)": ("static", "model.rate"),
}


def test_a_compilation_says_what_changed_from_the_nearest_before_it(listener, recorded):
    job = recorded(DECODER, env={"XLA_FLAGS": "--xla_force_host_platform_device_count=2"})
    job.do("\n".join([*CALLS, "jit_again(); jit_again(); jax.numpy.cos(weights)"]))
    assert listener.wait_for("compile", name="cos").eager
    found = listener.find("compile", name="decode", source=line_of(job, "call"), eager=False)
    assert [(each.cause, each.detail) for each in found] == list(CALLS.values())
    assert [each.nth for each in found] == list(range(1, len(CALLS) + 1))
    assert all(each.ms > 0 and each.cache == "off" for each in found)
    assert listener.find("compile", source=line_of(job, "again"), nth=2, cause="function")
    caches, listeners = listener.find("cleared")
    assert (caches.what, caches.source) == ("caches", line_of(job, "clear"))
    assert listeners.what == "listeners" and "hunter" not in repr(listener.facts)


def test_a_compilation_says_whether_the_persistent_cache_had_it(listener, recorded, tmp_path):
    cache = {
        "JAX_COMPILATION_CACHE_DIR": tmp_path / "cache",
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0,
    }
    recorded(DECODER, env=cache).do("call(); clear(); call(); call(5)")
    listener.wait_for("compile", name="decode", nth=3)
    assert [each.cache for each in listener.find("compile", name="decode")] == [
        "miss",
        "hit",
        "miss",
    ]
