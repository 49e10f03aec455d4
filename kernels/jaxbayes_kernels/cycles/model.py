"""SkipTrack: log lengths are normal about a person's level, plus the log of the cycles spanned.

The model is that of the R package skipTrack (Duttweiler 2025).
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxbayes_kernels.cycles.modes import LogWeight, count_probabilities
from jaxbayes_kernels.cycles.slabs import People, Slabs, by_cycle


class Linear(NamedTuple):
    """A position with independent normal priors, each person's covariates, and the user's units.

    `unit` is the position that predicts 1 for everyone.
    """

    design: Float[Array, "slab term person"]
    prior_mean: Float[Array, " term"]
    prior_sd: Float[Array, " term"]
    to_coef: Float[Array, "term term"]
    unit: Float[Array, " term"]


class Priors(NamedTuple):
    """SkipTrack's priors, but for those of the coefficients.

    Attributes:
        subject_sd: The scale of the half-normal prior on the sd between people's levels.
        log_phi: The mean and sd of log φ.
        skip_prob: The Dirichlet's weights, for no skip, one skip and so on.
        least_unskipped: The lower bound on the probability of no skip.
    """

    subject_sd: Array
    log_phi: Float[Array, " 2"]
    skip_prob: Float[Array, " count"]
    least_unskipped: Array


class SkipTrackData(NamedTuple):
    """What `skiptrack_data` builds.

    Attributes:
        within: Each cycle's covariates less its owner's, or None if no covariate varies so.
        guess: A level for each person to start near.
        watched: The places of the people whose skips are recorded.
    """

    slabs: Slabs
    log_length: Float[Array, "slab cycle"]
    within: Float[Array, "slab term cycle"] | None
    mean: Linear
    regularity: Linear
    priors: Priors
    guess: People
    watched: Int[Array, " watched"]


class Population(NamedTuple):
    """What all people share. `regularity` ends in log φ."""

    mean: Float[Array, " term"]
    regularity: Float[Array, " term"]
    subject_sd: Array
    skip_prob: Float[Array, " count"]


class SufficientStatistics(NamedTuple):
    """What the counts imply: log true lengths, with each person's mean, scatter and skips."""

    log_true: Float[Array, "slab cycle"]
    average: People
    scatter: People
    skips: People
    by_count: Float[Array, "slab count"]


class SkipTrackState(NamedTuple):
    """A person's `level` includes the effects of their average covariates.

    `information` is that about `regularity` where it was last worked out. It serves tuning alone.
    """

    population: Population
    level: People
    precision: People
    stats: SufficientStatistics
    information: Float[Array, "term term"]


def log_weight(residual: Array, precision: Array, log_prob: Array) -> LogWeight:
    """Weigh the counts of cycles whose log lengths exceed their expected ones by `residual`."""
    log_count = jnp.log(jnp.arange(1, len(log_prob) + 1, dtype=log_prob.dtype))
    return lambda count: log_prob[count] - precision / 2 * (residual - log_count[count]) ** 2


def adjusted(log_length: Array, within: Array | None, mean: Array) -> Array:
    """Take out of log lengths the effects of covariates that vary within a person."""
    return log_length if within is None else log_length - (mean[:, None] * within).sum(-2)


def predicted(linear: Linear, position: Array) -> People:
    """Give each person's linear predictor."""
    return (position[:, None] * linear.design).sum(-2)


def precision_prior(shared: Population, data: SkipTrackData) -> tuple[People, Array]:
    """Give the shape of each person's gamma prior, and the rate."""
    log_phi = shared.regularity[-1]
    return jnp.exp(predicted(data.regularity, shared.regularity[:-1]) + log_phi), jnp.exp(log_phi)


def named(
    shared: Population, level: People, precision: People, skips: People, data: SkipTrackData
) -> dict[str, Array]:
    """Name what either sampler records."""
    for_counts = [shared.skip_prob] if data.within is None else [shared.skip_prob, shared.mean]
    return {
        "mean_coef": data.mean.to_coef @ shared.mean,
        "regularity_coef": data.regularity.to_coef @ shared.regularity[:-1],
        "subject_sd": shared.subject_sd,
        "phi": jnp.exp(shared.regularity[-1]),
        "skip_prob": shared.skip_prob,
        "total_skips": skips.sum(),
        "subject_skips": skips.ravel()[data.watched],
        "people": jnp.stack([level, precision], 1),
        "shared": jnp.concatenate(for_counts),
    }


def conditional_counts(
    people: Array, shared: Array, slab: Slabs, log_length: Array, within: Array | None
) -> Array:
    """Give count × cycle probabilities in one slab, from one draw of `people` and `shared`."""
    level, precision = (by_cycle(each, slab) for each in people)
    skip_prob, mean = jnp.split(shared, [len(shared) - (0 if within is None else len(within))])
    residual = adjusted(log_length, within, mean) - level
    return count_probabilities(log_weight(residual, precision, jnp.log(skip_prob)), len(skip_prob))
