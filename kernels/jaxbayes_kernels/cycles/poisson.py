"""Poisson SkipTrack (Li et al. 2022): each person has their own rate and propensity to skip.

A sweep is a collapsed jump between modes, a Gibbs draw of the rate, and an independence
Metropolis-Hastings step for the propensity.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from jaxbayes_kernels.contract import Block, Info, Kernel, Record, Untuned
from jaxbayes_kernels.cycles import modes
from jaxbayes_kernels.cycles.modes import SMALLEST, LogWeight
from jaxbayes_kernels.cycles.slabs import People, Slabs, by_cycle, by_person, each_slab
from jaxbayes_kernels.draws import gamma, open_uniform

MATCHING_ROUNDS = 3


class Hyperparameters[Number](NamedTuple):
    """Rates are Gamma(kappa, g), by shape and rate, and propensities Beta(a, b)."""

    kappa: Number
    g: Number
    a: Number
    b: Number


class PoissonData(NamedTuple):
    """What `poisson_data` builds.

    Attributes:
        days: The sum of each person's lengths.
        guess: The log of a rate for each person to start near.
        shown: The places of the people whose draws are all kept.
        watched: Those of the people whose skips are recorded.
    """

    slabs: Slabs
    length: Float[Array, "slab cycle"]
    days: People
    hyperparameters: Hyperparameters[Array]
    guess: People
    shown: Int[Array, " shown"]
    watched: Int[Array, " watched"]


class PoissonState(NamedTuple):
    """Each person's mean true length, propensity to skip, and total of skips."""

    rate: People
    propensity: People
    skips: People


@cache
def poisson_kernel(counts: int) -> Kernel[PoissonState, PoissonData, Untuned]:
    """Build Poisson SkipTrack's kernel.

    Args:
        counts: The most true cycles that one length can span.

    Example:
        data = poisson_data(Cycles(person, length, counts=3), Hyperparameters(180, 6, 2, 20))
        sample(jax.random.key(0), poisson_kernel(3), data).draws["subject_rate"]
    """

    def update_skips(
        key: PRNGKeyArray, state: PoissonState, tuning: Untuned, data: PoissonData
    ) -> tuple[PoissonState, Info]:
        kappa, g = data.hyperparameters[:2]

        def update(
            key: Array, slab: Slabs, length: Array, rate: Array, propensity: Array
        ) -> PoissonState:
            log_propensity = by_cycle(jnp.log(propensity), slab)
            size, side, test, choice = modes.uniforms(key, 3, slab)
            level = jnp.log(rate)
            step, hastings = modes.directed_jump(
                modes.level_jump(size), jnp.log(kappa / g) - level, side
            )
            [level], count = modes.jump_and_count(
                lambda level: log_weight(length, level, log_propensity),
                counts,
                [level],
                [level + step],
                jnp.log(test) - hastings - kappa * step + g * rate * jnp.expm1(step),
                choice,
                slab,
            )
            return PoissonState(jnp.exp(level), propensity, by_person(count, slab))

        keys = jax.random.split(key, len(state.rate))
        return each_slab(update, keys, data.slabs, data.length, *state[:2]), {}

    def update_people(
        key: PRNGKeyArray, state: PoissonState, tuning: Untuned, data: PoissonData
    ) -> tuple[PoissonState, Info]:
        (kappa, g, a, b), size = data.hyperparameters, data.slabs.size
        # Were skips unbounded, a propensity would be beta. The bound makes each cycle count for
        # less than a whole failure, by a share that is matched at the conditional mean.
        share = jnp.ones_like(size)
        for _ in range(MATCHING_ROUNDS):
            mean = (a + state.skips) / (a + b + state.skips + share * size)
            share = jnp.maximum(1 - counts * mean ** (counts - 1) / normaliser(mean, counts), 0)
        gamma_key, uniform_key = jax.random.split(key)
        shapes = jnp.stack([kappa + data.days, a + state.skips, b + share * size])
        days, skipped, logged = gamma(gamma_key, shapes, shapes.shape, shapes.dtype)
        proposal = jnp.clip(skipped / (skipped + logged), SMALLEST, 1 - jnp.finfo(a.dtype).eps)

        def log_ratio(propensity: People) -> People:
            log_normaliser = jnp.log(normaliser(propensity, counts))
            return -size * (log_normaliser + share * jnp.log1p(-propensity))

        test = jnp.log(open_uniform(uniform_key, size.shape, size.dtype))
        accept = test < log_ratio(proposal) - log_ratio(state.propensity)
        rate = days / (g + size + state.skips)
        return PoissonState(rate, jnp.where(accept, proposal, state.propensity), state.skips), {}

    blocks = Block("skips", update_skips), Block("people", update_people)
    return Kernel(init, blocks, lambda *both: Record(named(*both), {}), warmup=100, name="tuned")


def init(key: PRNGKeyArray, data: PoissonData) -> PoissonState:
    """Start where typical lengths span one cycle."""
    shift, scale = open_uniform(key, (2, *data.guess.shape), data.guess.dtype)
    a, b = data.hyperparameters[2:]
    rate = jnp.exp(data.guess + 0.2 * (shift - 0.5))
    return PoissonState(rate, a / (a + b) * (0.5 + scale / 2), jnp.zeros_like(rate))


def log_weight(length: Array, level: Array, log_propensity: Array) -> LogWeight:
    """Weigh the counts of lengths whose owners' rates are exp(`level`), but for `normaliser`."""
    rate = jnp.exp(level)
    # Less its value at a perfect fit, so that float32 keeps the differences.
    base = length * (level - jnp.log(length) + 1)

    def weigh(count: ArrayLike) -> Array:
        spanned = jnp.asarray(count + 1, level.dtype)
        return base + length * jnp.log(spanned) - spanned * rate + (spanned - 1) * log_propensity

    return weigh


def normaliser(propensity: Array, counts: int) -> Array:
    """Add up a propensity's powers from 0 to `counts` - 1."""
    return jnp.polyval(jnp.ones(counts, propensity.dtype), propensity, unroll=counts)


def parameters(state: PoissonState) -> Float[Array, "slab 2 person"]:
    """Stack each person's rate and propensity."""
    return jnp.stack(state[:2], 1)


def named(state: PoissonState, data: PoissonData) -> dict[str, Array]:
    """Name what either sampler records."""
    return {
        "subject_rate": state.rate.ravel()[data.shown],
        "subject_skip": state.propensity.ravel()[data.shown],
        "total_skips": state.skips.sum(),
        "subject_skips": state.skips.ravel()[data.watched],
        "people": parameters(state),
    }


@cache
def conditional_counts(counts: int) -> Callable[..., Array]:
    """Build the function from one draw of a slab's `people` to count × cycle probabilities."""

    def conditional(people: Array, shared: None, slab: Slabs, length: Array) -> Array:
        logs = (by_cycle(each, slab) for each in jnp.log(people))
        return modes.count_probabilities(log_weight(length, *logs), counts)

    return conditional
