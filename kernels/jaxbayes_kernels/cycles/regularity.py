"""The coefficients of regularity and log φ, drawn with each person's precision integrated out.

This collapsed Metropolis-Hastings step proposes by Fisher scoring (Gamerman 1997), or by
overrelaxation (Adler 1981) under a Laplace approximation.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, ArrayLike, Float

from jaxbayes_kernels.cycles.slabs import People
from jaxbayes_kernels.draws import cholesky, overrelax

type Position = Float[Array, " size"]

# One is a Newton step. Longer ones overshoot, which makes draws negatively correlated.
SHORTEST_STEP, LONGEST_STEP = 0.6, 1.4
# From far out in a skewed posterior, only short steps are accepted.
SHORT_STEP_SHARE = 0.05
# The counts hold φ back. Overrelaxing its conditional makes up for that.
RELAXATION = -0.7


class Given(NamedTuple):
    """What the step conditions on: half of each person's cycles and sum of squares, and priors."""

    half_size: People
    half_squares: People
    design: Float[Array, "term person"]
    prior_mean: Position
    prior_sd: Position


class Laplace(NamedTuple):
    """Where to expand, the information's factor there with its inverse, and a share of moves."""

    position: Position
    factor: Float[Array, "size size"]
    inverse_factor: Float[Array, "size size"]
    share: Array


class _Local(NamedTuple):
    terms: People
    log_prior: Array
    factor: Float[Array, "size size"]
    whitened_step: Position


def fisher_scoring(
    position: Position, given: Given, normal: Position, uniform: Array, greedy: ArrayLike
) -> tuple[Position, Array]:
    """Propose by Fisher scoring; give the information too. `uniform` holds two draws.

    The position ends in log φ. While `greedy`, any gain is accepted: among many people, a chain
    far from the mode would otherwise never be allowed to step towards it.
    """
    length = jnp.where(
        uniform[0] < SHORT_STEP_SHARE,
        SHORTEST_STEP * uniform[0] / SHORT_STEP_SHARE,
        SHORTEST_STEP + (LONGEST_STEP - SHORTEST_STEP) * uniform[0],
    )
    spread = jnp.sqrt(length * (2 - length))
    here = _expand(position, given)
    whitened = length * here.whitened_step + spread * normal
    step = solve_triangular(here.factor, whitened, lower=True, trans=1)
    there = _expand(position + step, given)
    back = (step @ there.factor + length * there.whitened_step) / spread
    volume = jnp.log(jnp.diagonal(there.factor) / jnp.diagonal(here.factor))
    hastings = (volume + (normal**2 - back**2) / 2).sum()
    gain = (there.terms - here.terms).sum() + there.log_prior - here.log_prior
    accept = (jnp.log(uniform[1]) < gain + hastings) | ((gain > 0) & greedy)
    return jnp.where(accept, position + step, position), here.factor @ here.factor.T


def overrelaxation(
    position: Position, given: Given, normal: Position, uniform: Array, laplace: Laplace
) -> Position:
    """Overrelax under the normal that one Newton step from `laplace` gives, and correct for it."""
    newton_step = laplace.inverse_factor @ _gradient(laplace.position, given)[1]
    white = (position - laplace.position) @ laplace.factor - newton_step
    moved = overrelax(white, normal, RELAXATION)
    both = jnp.stack([position, position + (moved - white) @ laplace.inverse_factor])
    # Fused with their difference, the two rows would not be vectorised.
    terms = jax.lax.optimization_barrier(log_marginal(*_gamma(both, given), *given[:2]))
    logs = jnp.stack([white, moved]) ** 2 - ((both - given.prior_mean) / given.prior_sd) ** 2
    gain = (terms[1] - terms[0]).sum() + (logs[1] - logs[0]).sum() / 2
    return jnp.where(jnp.log(uniform[1]) < gain, both[1], position)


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


def _gamma(position: Array, given: Given) -> tuple[Array, Array]:
    """Give each person's shape, and the rate, at one position or several."""
    log_rate = position[..., -1:]
    return jnp.exp(position[..., :-1] @ given.design + log_rate), jnp.exp(log_rate)


def _gradient(position: Position, given: Given) -> tuple[People, Position]:
    """Give each person's term, and the gradient of the log posterior."""
    half_size, half_squares, design, prior_mean, prior_sd = given
    shape, rate = _gamma(position, given)
    terms, by_mean = jax.jvp(
        lambda shape: log_marginal(shape, rate, half_size, half_squares), (shape,), (shape,)
    )
    by_rate = by_mean + (shape * half_squares - half_size * rate) / (rate + half_squares)
    prior_gradient = (prior_mean - position) / prior_sd**2
    return terms, jnp.append(design @ by_mean, by_rate.sum()) + prior_gradient


def _expand(position: Position, given: Given) -> _Local:
    half_size, _, design, prior_mean, prior_sd = given
    (terms, gradient), shape = _gradient(position, given), _gamma(position, given)[0]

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
    factor = cholesky(information)
    step = solve_triangular(factor, gradient, lower=True)
    # The quadratic holds for about one unit of log θ or log φ.
    damping = jnp.sqrt(jnp.maximum(1, 4 * step @ step / (len(shape) + 40)))
    return _Local(terms, -standard @ standard / 2, factor, step / damping)
