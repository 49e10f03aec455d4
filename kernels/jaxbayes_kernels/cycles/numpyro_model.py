"""Both models in NumPyro, on data in one slab, with starting values for its samplers.

The models are those of Duttweiler (2025) and Li et al. (2022).
"""

from collections.abc import Callable
from functools import cache

import jax.numpy as jnp
import numpyro
from jaxtyping import Array, PRNGKeyArray
from numpyro import distributions as dist

from jaxbayes_kernels.cycles import poisson, skiptrack
from jaxbayes_kernels.cycles.model import (
    Population,
    SkipTrackData,
    adjusted,
    log_weight,
    named,
    predicted,
)
from jaxbayes_kernels.cycles.poisson import PoissonData, PoissonState
from jaxbayes_kernels.numpyro_samplers import sample


def skiptrack_model(data: SkipTrackData) -> None:
    """SkipTrack. Its site `skips` counts each cycle's skips."""
    priors, owner = data.priors, data.slabs.owner[0]
    mean, regularity = (
        sample(name, dist.Normal(each.prior_mean, each.prior_sd))
        for name, each in (("mean", data.mean), ("regularity", data.regularity))
    )
    log_phi = sample("log_phi", dist.Normal(*priors.log_phi))
    subject_sd = sample("subject_sd", dist.HalfNormal(priors.subject_sd))
    level = sample("level", dist.Normal(predicted(data.mean, mean), subject_sd))
    shape = jnp.exp(predicted(data.regularity, regularity) + log_phi)
    precision = sample("precision", dist.Gamma(shape, jnp.exp(log_phi)))

    skip_prob, skips = jnp.ones(1), jnp.zeros_like(owner)
    if len(priors.skip_prob) > 1:
        # A Dirichlet whose first entry is bounded: a truncated beta, and shares of the rest.
        most = 1 - priors.least_unskipped
        skipped = most * sample("skipped", dist.Beta(priors.skip_prob[1:].sum(), 1))
        numpyro.factor("unskipped", (priors.skip_prob[0] - 1) * jnp.log1p(-skipped))
        shares = jnp.ones(1)
        if len(priors.skip_prob) > 2:
            shares = sample("shares", dist.Dirichlet(priors.skip_prob[1:]))
        skip_prob = jnp.append(1 - skipped, skipped * shares)
        skips = sample("skips", dist.Categorical(logits=jnp.log(skip_prob)).expand(owner.shape))

    residual = adjusted(data.log_length, data.within, mean)[0] - level[0, owner]
    weigh = log_weight(residual, precision[0, owner], jnp.zeros_like(skip_prob))
    numpyro.factor("lengths", weigh(skips).sum() + (data.slabs.size * jnp.log(precision)).sum() / 2)

    shared = Population(mean, jnp.append(regularity, log_phi), subject_sd, skip_prob)
    totals = jnp.zeros_like(level).at[0, owner].add(skips)
    for name, value in named(shared, level, precision, totals, data).items():
        if name != "subject_sd":
            numpyro.deterministic(name, value)


def skiptrack_start(key: PRNGKeyArray, data: SkipTrackData) -> dict[str, Array]:
    """Start as the tuned kernel does."""
    shared, level, precision, *_ = skiptrack.init(key, data)
    values = {
        "mean": shared.mean,
        "regularity": shared.regularity[:-1],
        "log_phi": shared.regularity[-1],
        "subject_sd": shared.subject_sd,
        "level": level,
        "precision": precision,
    }
    skipped, counts = shared.skip_prob[1:], len(shared.skip_prob)
    if counts > 1:
        values["skipped"] = skipped.sum() / (1 - data.priors.least_unskipped)
        values["skips"] = _nearest(data.log_length[0] - level[0, data.slabs.owner[0]], counts)
    return values | ({"shares": skipped / skipped.sum()} if counts > 2 else {})


@cache
def poisson_model(counts: int) -> Callable[[PoissonData], None]:
    """Write Poisson SkipTrack for lengths that span up to `counts` cycles."""

    def model(data: PoissonData) -> None:
        (kappa, g, a, b), owner = data.hyperparameters, data.slabs.owner[0]
        rate = sample("rate", dist.Gamma(kappa, g).expand(data.days.shape))
        propensity = sample("propensity", dist.Beta(a, b).expand(data.days.shape))
        skips = jnp.zeros_like(owner)
        if counts > 1:
            logits = jnp.log(propensity)[0, owner, None] * jnp.arange(counts)
            skips = sample("skips", dist.Categorical(logits=logits))
        weigh = poisson.log_weight(data.length[0], jnp.log(rate)[0, owner], jnp.zeros(()))
        numpyro.factor("lengths", weigh(skips).sum())
        state = PoissonState(rate, propensity, jnp.zeros_like(rate).at[0, owner].add(skips))
        for name, value in poisson.named(state, data).items():
            numpyro.deterministic(name, value)

    return model


@cache
def poisson_start(counts: int) -> Callable[[PRNGKeyArray, PoissonData], dict[str, Array]]:
    """Start as the tuned kernel does."""

    def start(key: PRNGKeyArray, data: PoissonData) -> dict[str, Array]:
        rate, propensity, _ = poisson.init(key, data)
        skips = _nearest(jnp.log(data.length[0] / rate[0, data.slabs.owner[0]]), counts)
        return {"rate": rate, "propensity": propensity} | ({"skips": skips} if counts > 1 else {})

    return start


def _nearest(log_ratio: Array, counts: int) -> Array:
    return jnp.clip(jnp.round(jnp.exp(log_ratio)) - 1, 0, counts - 1).astype(int)
