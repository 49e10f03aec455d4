"""The data, the state and the grouped proportional hazards likelihood.

It is Prentice and Gloeckler's (1978), and needs no row for each person and interval.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jaxbayes_kernels.regression import cloglog

type People = Float[Array, " person"]
type Features = Float[Array, " feature"]
type Baseline = Float[Array, " interval"]
type LogLikelihood = Callable[[People], People]


class Adjustment(NamedTuple):
    """Covariates that are always in.

    Attributes:
        design: Their centred values.
        prior_mean, prior_sd: The normal prior of each one's coefficient.
        to_coef: Maps those coefficients to the ones that are recorded.
    """

    design: Float[Array, "term person"]
    prior_mean: Float[Array, " term"]
    prior_sd: Float[Array, " term"]
    to_coef: Float[Array, "term term"]


class Priors(NamedTuple):
    """The priors of all but the covariates.

    Attributes:
        baseline_sd: That of each interval's log cumulative hazard.
        penalty: The shape and rate of the gamma prior on λ.
        inclusion: A fixed θ, or the two shapes of its beta prior.
    """

    baseline_sd: Array
    penalty: Float[Array, " 2"]
    inclusion: Float[Array, " 1_or_2"]


class SurvivalData(NamedTuple):
    """`survived` is the share of each interval that a person survived; `event` flags the event."""

    features: Float[Array, "feature person"]
    adjustment: Adjustment
    survived: Float[Array, "interval person"]
    event: Float[Array, "interval person"]
    priors: Priors


class SurvivalState(NamedTuple):
    """One chain's position.

    Attributes:
        free_baseline: The baseline or, where it is ordered, its first entry and its log rises.
        coef: Zero for an excluded feature.
        linear_predictor: The features' part of it.
        diverging: Whether the last trajectory did.
    """

    free_baseline: Baseline
    adjust: Float[Array, " term"]
    coef: Features
    linear_predictor: People
    penalty: Array
    inclusion_rate: Array
    diverging: ArrayLike = False


class Tuning(NamedTuple):
    """Running means over warm-up, and HMC's step.

    Attributes:
        inclusion_estimate: Each feature's inclusion probability, roughly Rao-Blackwellised.
        information: The information on the log hazard of each person in each interval.
        partner, correlation: For each feature, the most correlated of those that are often in, and
            that correlation. It is zero where a feature is its own partner.
    """

    inclusion_estimate: Features
    information: Float[Array, "interval person"]
    free_baseline: Baseline
    log_step: Array
    sweeps: Array
    partner: Int[Array, " feature"]
    correlation: Features


def baseline_of(free: Baseline, ordered: bool) -> Baseline:
    """Give each interval's log cumulative hazard."""
    return jnp.cumsum(jnp.append(free[0], jnp.exp(free[1:]))) if ordered else free


def likelihood(baseline: Baseline, adjust: Array, data: SurvivalData) -> LogLikelihood:
    """Build the function from the features' linear predictor to each person's log-likelihood."""
    offset = adjust @ data.adjustment.design if len(adjust) else 0
    hazard, at_event = jnp.exp(baseline) @ data.survived, baseline @ data.event
    event = data.event.sum(0)

    def log_lik(linear_predictor: People) -> People:
        predictor = linear_predictor + offset
        log_chance = cloglog([predictor + at_event], [jnp.ones(())])
        return event * log_chance - hazard * jnp.exp(jnp.minimum(predictor, 60))

    return log_lik


def listed(flags: Bool[Array, " feature"]) -> tuple[Int[Array, " feature"], Array]:
    """Put the positions of the flags first, and count them."""
    places = jnp.cumsum(flags, dtype=jnp.int32)
    every = jnp.arange(len(flags), dtype=jnp.int32)
    return jnp.zeros_like(every).at[jnp.where(flags, places - 1, len(flags))].set(every), places[-1]


def named(state: SurvivalState, data: SurvivalData, ordered: bool) -> dict[str, Array]:
    """Name what either sampler records."""
    baseline = baseline_of(state.free_baseline, ordered)
    log_lik = likelihood(baseline, state.adjust, data)(state.linear_predictor)
    draws = {"baseline": baseline, "log_lik": log_lik.sum()}
    if len(state.adjust):
        draws["adjust_coef"] = data.adjustment.to_coef @ state.adjust
    if len(state.coef):
        included = state.coef != 0
        draws |= {
            "coef": state.coef,
            "included": included.astype(jnp.int8),
            "penalty": state.penalty,
            "model_size": included.sum(dtype=state.coef.dtype),
        }
        if len(data.priors.inclusion) == 2:
            draws["inclusion_rate"] = state.inclusion_rate
    return draws
