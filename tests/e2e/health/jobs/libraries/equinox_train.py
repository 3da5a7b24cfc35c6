"""A healthy Equinox trainer, whose device is busy. With --count-in-model each step compiles."""

import equinox as eqx
import jax
import numpy as np
import optax
from clock import Clock, arguments

args = arguments("--count-in-model")
clock, optimizer = Clock(args), optax.adam(1e-3)


class Model(eqx.Module):
    net: eqx.nn.MLP
    updates: int | None


def loss_of(net, x):
    return optax.l2_loss(jax.vmap(net)(x), x[:, :8]).mean()


@eqx.filter_jit
def train_step(model, state, x):
    loss, grads = eqx.filter_value_and_grad(loss_of)(model.net, x)
    changes, state = optimizer.update(grads, state)
    updates = model.updates + 1 if args.count_in_model else None  # Cost: recompile.
    return Model(eqx.apply_updates(model.net, changes), updates), state, loss


eval_step = eqx.filter_jit(loss_of)
held_out, *batches = np.random.default_rng(0).standard_normal((9, 6144, 64), np.float32)
model = Model(eqx.nn.MLP(64, 8, 384, 3, key=jax.random.key(0)), 0 if args.count_in_model else None)
state = jax.block_until_ready(optimizer.init(eqx.filter(model.net, eqx.is_array)))
for step in clock.steps():
    with clock.timing("compute"):  # filter_jit itself waits, so its own time can't be told apart.
        model, state, loss = jax.block_until_ready(train_step(model, state, batches[step % 8]))
    if step % 50 == 0:
        with clock.timing("evaluation"):
            print(step, float(loss), float(eval_step(model.net, held_out[:256])), flush=True)
    if step % 100 == 0:
        with clock.timing("checkpoint"):
            eqx.tree_serialise_leaves(args.folder / "model.eqx", model)
