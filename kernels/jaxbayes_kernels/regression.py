"""Regressions: each log-likelihood, and the posterior for `smooth_sampler` and for NumPyro.

A binary outcome is a sign: +1 for the event, -1 for its absence and 0 where it is missing.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import erfc
from jaxtyping import Array, Float

from jaxbayes_kernels.contract import Record
from jaxbayes_kernels.shapes import Values
from jaxbayes_kernels.smooth.target import Position, SmoothData, Target, pad_rows


class LogLikelihood(NamedTuple):
    """What the samplers know of a likelihood.

    Attributes:
        terms: `(predictors, outcomes) -> log-likelihood of each row`, on arrays that broadcast.
        inverse_link: An outcome's mean, from its linear predictor.
        designs: For each linear predictor, the number of its design. Those of the outcomes' means
            come first.
    """

    terms: Callable[[Sequence[Array], Sequence[Array]], Array]
    inverse_link: Callable[[Array], Array]
    designs: tuple[int, ...] = (0,)

    def by_predictor[Part](self, by_design: Sequence[Part]) -> list[Part]:
        """Give each linear predictor its design's part."""
        return [by_design[at] for at in self.designs]


class Rows(NamedTuple):
    """The design of each formula, and the values of each outcome."""

    designs: tuple[Float[Array, "term row"], ...]
    outcomes: tuple[Float[Array, " row"], ...]


class Coefficients(NamedTuple):
    """The independent normal priors of the position, and its maps to the user's coefficients."""

    prior_mean: Position
    prior_sd: Position
    to_named: dict[str, Float[Array, "... size"]]

    def named(self, position: Position) -> dict[str, Array]:
        """Give the coefficients in the user's units."""
        return {name: matrix @ position for name, matrix in self.to_named.items()}


def logit(predictors: Sequence[Array], signs: Sequence[Array]) -> Array:
    """Give log P(outcome) under the logit link."""
    linear, small = _split_logistic(signs[0] * predictors[0])
    # log is twice as fast as log1p, and errs by one rounding of 1.
    return linear - jnp.log(1 + small)


def probit(predictors: Sequence[Array], signs: Sequence[Array]) -> Array:
    """Give log P(outcome) under the probit link, at a third of the cost of `log_ndtr`."""
    value = signs[0] * predictors[0]
    edge = -12.0 if value.dtype == jnp.float32 else -36.0
    beyond = value < edge
    far, near = jnp.where(beyond, value, edge), jnp.where(beyond, edge, value)
    inverse = 1 / far
    square = inverse**2
    series = 1 - square * (1 - 3 * square * (1 - 5 * square * (1 - 7 * square)))
    tail = -inverse * series / math.sqrt(2 * math.pi)
    scaled = jnp.where(beyond, tail, erfc(near * -(0.5**0.5)) / 2)
    return jnp.log(scaled) - jnp.where(beyond, far**2 / 2, 0)


def cloglog(predictors: Sequence[Array], signs: Sequence[Array]) -> Array:
    """Give log P(outcome) under the complementary log-log link."""
    value = predictors[0]
    # Past these bounds float32 would overflow, and the result goes on in a straight line.
    bounded = jnp.where(value < -40, -40, jnp.where(value > 60, 60, value))
    hazard = jnp.exp(bounded)
    # 1 - exp(-h) through tanh, which keeps its digits for small h and is cheaper than expm1.
    half = jnp.tanh(hazard / 2)
    event = jnp.log(2 * half / (1 + half)) + jnp.where(value < -40, value + 40, 0)
    return jnp.where(signs[0] > 0, event, -hazard)


def bivariate(predictors: Sequence[Array], signs: Sequence[Array]) -> Array:
    """Give log P(both outcomes) from two logits and a log odds ratio, or one's margin alone.

    Each cell is the cell (1, 1) of a table with flipped margins, so none comes by subtraction. A
    missing outcome becomes an independent fair coin, whose half is then taken back out.
    """
    first, second = signs[0] * predictors[0], signs[1] * predictors[1]
    log_ratio = signs[0] * signs[1] * predictors[2]
    linear1, scale1, p1, q1 = _margin(first)
    linear2, scale2, p2, q2 = _margin(second)
    # Beyond e^±43 its square leaves float32, and a larger ratio changes nothing that matters.
    bounded = jnp.clip(log_ratio, -43, 43)
    ratio = jnp.exp(bounded)
    surplus = q1 * q2 - p1 * p2
    half_sum = surplus + ratio * (p1 + p2)
    root = jnp.sqrt(
        surplus**2 + 2 * ratio * (p1 * q1 + p2 * q2) + (ratio * (p1 * q2 - p2 * q1)) ** 2
    )
    # The cell solves a quadratic. Each form of that root is used where it does not cancel.
    usual = half_sum >= 0
    numerator = jnp.where(usual, 2 * scale1 * scale2, root - half_sum)
    denominator = jnp.where(usual, half_sum + root, 2 * (1 - ratio))
    coins = math.log(2) * (2 - jnp.abs(signs[0]) - jnp.abs(signs[1]))
    factor = jnp.where(usual, linear1 + linear2 + bounded, 0)
    return jnp.log(numerator / denominator) + factor + coins


LIKELIHOODS = {
    "logit": LogLikelihood(logit, jax.nn.sigmoid),
    "probit": LogLikelihood(probit, lambda value: erfc(value * -(0.5**0.5)) / 2),
    "cloglog": LogLikelihood(cloglog, lambda value: -jnp.expm1(-jnp.exp(value))),
    "bivariate": LogLikelihood(bivariate, jax.nn.sigmoid, designs=(0, 0, 1)),
}


def regression_data(
    designs: Sequence[Values],
    outcomes: Sequence[Values],
    prior_mean: Values,
    prior_sd: Values,
    weights: Values | None = None,
    to_named: dict[str, Values] | None = None,
) -> SmoothData[Rows, Coefficients]:
    """Pack a regression for `smooth_sampler(regression_target(likelihood))`.

    Args:
        designs: One term × row design or, for "bivariate", that of both margins and that of the
            log odds ratio. In float32 their columns should be of like size.
        outcomes: Each one's value in each row: +1 for the event, -1 for its absence and 0 for a
            gap.
        prior_mean: That of each coefficient's normal prior, predictor by predictor.
        prior_sd: Their sds.
        weights: How often each row counts.
        to_named: Matrices that map the coefficients, recorded as `position`, to further draws.

    Example:
        design = np.stack([np.ones(len(age)), (age - 50) / 10])
        data = regression_data([design], [2 * died - 1], np.zeros(2), np.full(2, 2.5))
    """
    weights = np.ones(len(outcomes[0])) if weights is None else weights
    spare = pad_rows(len(weights)) - len(weights)

    def padded(rows: Values) -> Values:
        return np.pad(rows, [(0, 0)] * (rows.ndim - 1) + [(0, spare)], "edge") if spare else rows

    rows = Rows._make([tuple(map(padded, designs)), tuple(padded(1.0 * each) for each in outcomes)])
    prior = Coefficients._make([1.0 * prior_mean, 1.0 * prior_sd, to_named or {}])
    weights = np.pad(1.0 * weights, (0, spare))
    return SmoothData._make([rows, weights, prior, np.zeros(len(prior_sd))])


@cache
def regression_target(likelihood: str) -> Target[Rows, Coefficients]:
    """Describe a regression's posterior for `smooth_sampler`.

    Args:
        likelihood: A key of `LIKELIHOODS`: "logit", "probit", "cloglog" or "bivariate".

    Example:
        sample(key, smooth_sampler(regression_target("probit")), data).draws["position"]
    """
    own = LIKELIHOODS[likelihood]

    def row_terms(position: Position, rows: Rows) -> Array:
        predictors, start = [], 0
        for design in own.by_predictor(rows.designs):
            predictors.append(position[..., start : start + len(design)] @ design)
            start += len(design)
        return own.terms(predictors, rows.outcomes)

    def log_prior(position: Position, prior: Coefficients) -> Array:
        return -jnp.square((position - prior.prior_mean) / prior.prior_sd).sum() / 2

    def record(position: Position, shared: Coefficients) -> Record:
        return Record({"position": position, **shared.named(position)}, {})

    return Target(row_terms, log_prior, record)


@cache
def regression_model(likelihood: str) -> Callable[[SmoothData], None]:
    """Write the same posterior as a NumPyro model of `regression_data`.

    Args:
        likelihood: As for `regression_target`.
    """
    import numpyro
    from numpyro.distributions import Normal

    def model(data: SmoothData) -> None:
        prior = Normal(data.shared.prior_mean, data.shared.prior_sd)
        position = jnp.asarray(numpyro.sample("position", prior.to_event(1)))
        for name, coefficients in data.shared.named(position).items():
            numpyro.deterministic(name, coefficients)
        terms = regression_target(likelihood).row_terms(position, data.rows)
        numpyro.factor("outcomes", (data.weights * terms).sum())

    return model


def _split_logistic(value: Array) -> tuple[Array, Array]:
    """Return min(x, 0) and exp(-|x|), on one branch so that derivatives are right at 0."""
    negative = value < 0
    return jnp.where(negative, value, 0), jnp.exp(jnp.where(negative, value, -value))


def _margin(value: Array) -> tuple[Array, Array, Array, Array]:
    """Return a and b with p = b exp(a), then p and 1 - p, each to full relative precision."""
    linear, small = _split_logistic(value)
    larger = 1 / (1 + small)
    smaller = jnp.maximum(small, math.exp(-43)) * larger
    p, q = jnp.where(value < 0, smaller, larger), jnp.where(value < 0, larger, smaller)
    return linear, larger, p, q
