"""NUTS on a logistic regression, as one long program with no steps.

That program can't watch the time, so --seconds only scales it. With --per-dataset each step is a
short run on new data, which compiles the sampler again.
"""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from clock import Clock, arguments
from numpyro.infer import MCMC, NUTS

SAMPLES_PER_SECOND = 200

args = arguments("--per-dataset")
clock, rng = Clock(args), np.random.default_rng(0)


def model(x, y):
    weights = numpyro.sample("weights", dist.Normal().expand([x.shape[1]]))
    numpyro.sample("y", dist.Bernoulli(logits=x @ weights), obs=y)


def dataset(rows):
    x = rng.standard_normal((rows, 16), np.float32)
    return x, (x[:, 0] + rng.logistic(size=rows) > 0).astype(np.float32)


def fit(sampler, seed, x, y):
    sampler.run(jax.random.key(seed), x, y)  # Cost: recompile.
    with clock.timing("compute"):
        weights = np.asarray(sampler.get_samples()["weights"])
    print(seed, weights[:, 0].mean(), flush=True)


if args.per_dataset:
    sampler = MCMC(NUTS(model), num_warmup=50, num_samples=50, progress_bar=False)
    for step in clock.steps():
        fit(sampler, step, *dataset(20_000))
else:
    samples = max(1, int(SAMPLES_PER_SECOND * args.seconds))
    sampler = MCMC(NUTS(model), num_warmup=50, num_samples=samples, progress_bar=False)
    fit(sampler, 0, *dataset(50_000))
