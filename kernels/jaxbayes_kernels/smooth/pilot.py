"""The choice between the independence sampler and HMC, by importance sampling.

An independence chain is uniformly ergodic if its importance weights are bounded (Tierney 1994), so
the pilot weighs proposals from the Laplace approximation, and takes HMC if they are uneven.
"""

from functools import lru_cache, partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.special import logsumexp
from jaxtyping import Array, PRNGKeyArray

from jaxbayes_kernels import draws
from jaxbayes_kernels.contract import Kernel, Pilot
from jaxbayes_kernels.smooth.independence import PAIRS, independence_kernel, propose, weigh
from jaxbayes_kernels.smooth.laplace import find_laplace
from jaxbayes_kernels.smooth.target import Laplace, LaplaceData, SmoothData, Target

TRIAL_PAIRS = 128
LEAST_EFFICIENCY, GOOD_EFFICIENCY = 0.3, 0.8
# Random trials can miss a long tail along one axis, as under separation, so each axis is probed
# this many sds out on both sides.
PROBE_DISTANCE = 4.0
LARGEST_LOG_WEIGHT, GOOD_LOG_WEIGHT = 3.0, 1.5
# A small posterior is cheap to try thoroughly, and if it is skewed, to fit a t distribution to.
SMALL_SIZE, SMALL_CELLS = 16, 20_000
SMALL_TRIAL_PAIRS, REFITS = 2048, 3


class Findings(NamedTuple):
    """An approximation, and whether it is close enough for the independence sampler."""

    laplace: Laplace
    adequate: Array


@lru_cache(maxsize=32)
def smooth_sampler(target: Target, *, always_hmc: bool = False) -> Pilot[SmoothData]:
    """Build the sampler of a smooth posterior, whose data is a `SmoothData`.

    Args:
        target: The posterior's functions.
        always_hmc: Take HMC without trying the independence sampler.

    Example:
        sampler = smooth_sampler(regression_target("logit"))
        sample(key, sampler, regression_data([design], [signs], prior_mean, prior_sd))
    """

    def explore(key: PRNGKeyArray, data: SmoothData) -> Findings:
        laplace, found = find_laplace(target, data)
        for_hmc = Findings(laplace, jnp.array(False))
        if always_hmc:
            return for_hmc
        size = len(data.start)
        small = size <= SMALL_SIZE and size * len(data.weights) <= SMALL_CELLS
        trials = (SMALL_TRIAL_PAIRS if small else TRIAL_PAIRS) + -size % PAIRS

        def attempt(carry: tuple[Findings, Array]) -> tuple[Findings, Array]:
            (laplace, _), number = carry
            own_key = jax.random.fold_in(key, number)
            white, log_weights = _importance_sample(
                target, own_key, LaplaceData(data, laplace), trials
            )
            weights = jnp.exp(log_weights[:trials])
            # While a refit could follow, ask for more: heavy weights make the tails stick.
            strict = number < REFITS * small
            enough = jnp.where(strict, GOOD_EFFICIENCY, LEAST_EFFICIENCY)
            largest = jnp.where(strict, GOOD_LOG_WEIGHT, LARGEST_LOG_WEIGHT)
            adequate = (log_weights.max() < largest) & (enough * jnp.square(weights).mean() < 1)
            if small:
                refitted = _refit(laplace, white[:trials], weights)
                laplace = jax.tree.map(partial(jnp.where, adequate), laplace, refitted)
            return Findings(laplace, adequate), number + 1

        def worth_trying(carry: tuple[Findings, Array]) -> Array:
            return found & ~carry[0].adequate & (carry[1] <= REFITS * small)

        last, _ = lax.while_loop(worth_trying, attempt, (for_hmc, jnp.int32(0)))
        return jax.tree.map(partial(jnp.where, last.adequate), last, for_hmc)

    def choose(findings: Findings, data: SmoothData) -> tuple[Kernel, LaplaceData]:
        if findings.adequate:
            return independence_kernel(target), LaplaceData(data, findings.laplace)
        # Importing BlackJAX starts JAX's back end, so it waits until it is needed.
        from jaxbayes_kernels.smooth.chees import chees_kernel

        return chees_kernel(target), LaplaceData(data, findings.laplace)

    return Pilot(explore, choose)


def _importance_sample(
    target: Target, key: PRNGKeyArray, data: LaplaceData, trials: int
) -> tuple[Array, Array]:
    """Return random proposals and then the probes, with log weights relative to the mean."""
    laplace, size = data.laplace, len(data.laplace.centre)
    probes = PROBE_DISTANCE * jnp.eye(size, dtype=laplace.centre.dtype)
    white = jnp.concatenate([propose(key, trials, laplace)[0], probes])
    batches = white.reshape(-1, PAIRS, size)
    log_weights = lax.map(lambda batch: weigh(target, batch, data)[1], batches).reshape(-1, 2)
    return white, log_weights - logsumexp(log_weights[:trials], b=0.5 / trials)


def _refit(laplace: Laplace, white: Array, weights: Array) -> Laplace:
    """Fit a t distribution to the weighted pairs of proposals."""
    # Capped, so that one far point cannot make the covariance singular.
    weights = jnp.minimum(weights, len(weights) ** 0.5)
    weights /= weights.sum()
    mean = (weights[:, 0] - weights[:, 1]) @ white
    covariance = (white.T * weights.sum(1)) @ white - jnp.outer(mean, mean)
    return laplace._replace(
        centre=laplace.centre + laplace.root @ mean,
        root=0.85 * laplace.root @ draws.cholesky(covariance),
        heavy_share=jnp.ones_like(laplace.heavy_share),
    )
