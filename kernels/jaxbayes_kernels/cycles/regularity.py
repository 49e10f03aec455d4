"""The coefficients of regularity and log φ, drawn with each person's precision integrated out."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float

from jaxbayes_kernels.draws import cholesky

type Position = Float[Array, " size"]
type People = Float[Array, " person"]

# One is a Newton step. Longer ones overshoot, which makes draws negatively correlated.
SHORTEST_STEP, LONGEST_STEP = 0.6, 1.4
# From far out in a skewed posterior, only short steps are accepted.
SHORT_STEP_SHARE = 0.05


class Evidence(NamedTuple):
    """Half of each person's number of cycles and sum of squares, and the model for their mean."""

    half_size: People
    half_squares: People
    design: Float[Array, "term person"]
    prior_mean: Position
    prior_sd: Position


class _Local(NamedTuple):
    terms: People
    log_prior: Array
    factor: Float[Array, "size size"]
    whitened_step: Position


def move(
    position: Position, evidence: Evidence, normal: Position, uniform: Array, climbing: Array
) -> Position:
    """Propose by Fisher scoring. The position ends in log φ, and `uniform` holds two draws.

    While `climbing`, any gain is accepted: among many people, a chain far from the mode would
    otherwise never be allowed to step towards it.
    """
    length = jnp.where(
        uniform[0] < SHORT_STEP_SHARE,
        SHORTEST_STEP * uniform[0] / SHORT_STEP_SHARE,
        SHORTEST_STEP + (LONGEST_STEP - SHORTEST_STEP) * uniform[0],
    )
    spread = jnp.sqrt(length * (2 - length))
    here = _expand(position, evidence)
    whitened = length * here.whitened_step + spread * normal
    step = solve_triangular(here.factor, whitened, lower=True, trans=1)
    there = _expand(position + step, evidence)
    back = (step @ there.factor + length * there.whitened_step) / spread
    volume = jnp.log(jnp.diagonal(there.factor) / jnp.diagonal(here.factor))
    hastings = (volume + (normal**2 - back**2) / 2).sum()
    gain = (there.terms - here.terms).sum() + there.log_prior - here.log_prior
    accept = (jnp.log(uniform[1]) < gain + hastings) | (climbing & (gain > 0))
    return jnp.where(accept, position + step, position)


def log_marginal(shape: People, rate: Array, half_size: People, half_squares: People) -> People:
    """Give the log density of normal residuals whose precision is gamma, but for a constant.

    Two calls of `lgamma` would be slower, and would cancel where the shape is large.
    """

    def stirling_remainder(value: People) -> People:
        inverse = 1 / value
        square = inverse**2
        return inverse * (1 / 12 - square * (1 / 360 - square * (1 / 1260 - square / 1680)))

    def four_factors(value: People) -> People:
        outer = value * (value + 3)
        return outer * (outer + 2)

    raised = shape + 4
    return (
        (raised - 0.5) * jnp.log1p(half_size / raised)
        + half_size * (jnp.log((raised + half_size) / (rate + half_squares)) - 1)
        + (stirling_remainder(raised + half_size) - stirling_remainder(raised))
        - jnp.log(four_factors(shape + half_size) / four_factors(shape))
        - shape * jnp.log1p(half_squares / rate)
    )


def _expand(position: Position, evidence: Evidence) -> _Local:
    half_size, half_squares, design, prior_mean, prior_sd = evidence
    shape, rate = jnp.exp(position[:-1] @ design + position[-1]), jnp.exp(position[-1])
    terms, by_mean = jax.jvp(
        lambda shape: log_marginal(shape, rate, half_size, half_squares), (shape,), (shape,)
    )
    by_rate = by_mean + (shape * half_squares - half_size * rate) / (rate + half_squares)

    def trigamma_excess(value: People) -> People:
        return (1 + 1 / (3 * value + 1)) / (2 * value**2)

    # Each person's expected information about (log θ, log φ), as the square of a triangle.
    total = shape + half_size
    mixed = shape**2 * (trigamma_excess(shape) - trigamma_excess(total))
    first = jnp.sqrt(mixed + shape * half_size / total)
    second = mixed / jnp.maximum(first, 1e-10)
    rest = jnp.maximum(mixed - shape * half_size / (total * (total + 1)) - second**2, 0)
    root = jnp.concatenate([design * first, second[None]])
    standard = (position - prior_mean) / prior_sd
    information = root @ root.T + jnp.diag((prior_sd**-2).at[-1].add(rest.sum()))
    gradient = jnp.append(design @ by_mean, by_rate.sum()) - standard / prior_sd
    factor = cholesky(information)
    step = solve_triangular(factor, gradient, lower=True)
    # The quadratic holds for about one unit of log θ or log φ.
    reach = jnp.sqrt(jnp.maximum(1, 4 * step @ step / (len(shape) + 40)))
    return _Local(terms, -standard @ standard / 2, factor, step / reach)
