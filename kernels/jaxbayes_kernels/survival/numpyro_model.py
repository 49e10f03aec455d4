"""Seffernick and Archer's (2024) model in NumPyro, with starting values for its samplers."""

from collections.abc import Callable
from functools import cache

import jax
import jax.numpy as jnp
import numpyro
from jaxtyping import Array, PRNGKeyArray
from numpyro import distributions as dist

from jaxbayes_kernels.numpyro_samplers import Start, sample
from jaxbayes_kernels.survival.kernel import init
from jaxbayes_kernels.survival.model import SurvivalData, SurvivalState, baseline_of, named


@cache
def survival_model(ordered: bool) -> Callable[[SurvivalData], None]:
    """Write the model. Coefficients are non-centred, since most follow their prior."""

    def model(data: SurvivalData) -> None:
        priors, adjustment, size = data.priors, data.adjustment, len(data.features)
        flat = dist.ImproperUniform(dist.constraints.real, (), (len(data.survived),))
        free = sample("free_baseline", flat)
        prior = dist.Normal(0, priors.baseline_sd).log_prob(baseline_of(free, ordered)).sum()
        numpyro.factor("baseline_prior", prior + ordered * free[1:].sum())
        adjust, coef = adjustment.prior_mean, jnp.zeros(0)
        penalty, rate = jnp.ones(()), priors.inclusion[0]
        if len(adjust):
            adjust = sample("adjust", dist.Normal(adjustment.prior_mean, adjustment.prior_sd))
        if size:
            penalty = sample("penalty", dist.Gamma(*priors.penalty))
            if len(priors.inclusion) == 2:
                rate = sample("inclusion_rate", dist.Beta(*priors.inclusion))
            included = sample("included", dist.Bernoulli(rate).expand((size,)))
            coef = included * sample("standard", dist.Laplace().expand((size,))) / penalty
        state = SurvivalState(free, adjust, coef, coef @ data.features, penalty, rate)
        results = named(state, data, ordered)
        numpyro.factor("outcomes", results["log_lik"])
        for name in sorted(results.keys() - {"penalty", "inclusion_rate", "included"}):
            numpyro.deterministic(name, results[name])

    return model


@cache
def survival_start(ordered: bool) -> Start:
    """Start as the tuned kernel does."""

    def start(key: PRNGKeyArray, data: SurvivalData) -> dict[str, Array]:
        state = init(key, data, ordered)
        values = {"free_baseline": state.free_baseline}
        if len(state.adjust):
            values["adjust"] = state.adjust
        if len(state.coef):
            unused = jax.random.laplace(key, state.coef.shape)
            values |= {
                "penalty": state.penalty,
                "included": (state.coef != 0).astype(int),
                "standard": jnp.where(state.coef == 0, unused, state.coef * state.penalty),
            }
            if len(data.priors.inclusion) == 2:
                values["inclusion_rate"] = state.inclusion_rate
        return values

    return start
