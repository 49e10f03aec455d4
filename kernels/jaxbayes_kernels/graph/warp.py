"""A piecewise linear map of one item's latent values: a group move (Liu and Sabatti 2000).

Gibbs draws move the boundary between two levels by about 1/n a sweep. An increasing map keeps the
order of the answers, and moves all boundaries by their posterior sd at once.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Bool, Float

from jaxbayes_kernels import draws

type Rows = Float[Array, " row"]
type Knots = Float[Array, " knot"]
type Pieces = Float[Array, " piece"]

KNOTS = 10
RELAXATION = -0.7
# Far from the posterior a full step is rejected, so a share of the steps are short.
SHORT_STEP_SHARE = 0.1
SHORT_STEP_RELAXATION = 0.9


class Noise(NamedTuple):
    """A normal for each piece, and uniforms that choose the step and accept it."""

    normal: Pieces
    length: Array
    accept: Array


def warp(
    latent: Rows,
    mean: Rows,
    observed: Bool[Array, " row"],
    knots: Knots,
    counts: Pieces,
    noise: Noise,
) -> tuple[Rows, Knots]:
    """Stretch each piece between `knots`, keeping the average; return the values and the knots.

    The knots are latent values of fixed rank, and `counts` the other values that move with each
    piece, its upper knot included, but for the first knot.
    """
    infinity = jnp.full(1, jnp.inf, latent.dtype)
    edges = jnp.concatenate([-infinity, knots, infinity])
    starts = jnp.concatenate([knots[:1], knots])

    def ramps_at(values: Array) -> Array:
        return jnp.clip(values, edges[:-1, None], edges[1:, None]) - starts[:, None]

    # Missing answers are put at the first knot, where every ramp is zero.
    ramps = ramps_at(jnp.where(observed, latent, knots[0]))
    residual = jnp.where(observed, latent - mean, 0)
    sums = ramps.sum(1)
    centres = sums / (counts.sum() + 1)
    # Wherever a ramp is above zero, those below it are at their full width.
    cross = jnp.triu(jnp.outer(jnp.diff(starts, append=knots[-1]), sums), 1)
    gram = cross + cross.T + jnp.diag(jnp.square(ramps).sum(1)) - jnp.outer(centres, sums)
    stretch = _draw_stretch(gram, ramps @ residual - centres * residual.sum(), counts, noise)
    shift = stretch @ centres
    moved = latent + stretch @ ramps - jnp.where(observed, shift, 0)
    return moved, knots + stretch @ ramps_at(knots) - shift


def _draw_stretch(gram: Array, linear: Pieces, counts: Pieces, noise: Noise) -> Pieces:
    """Take a Metropolis step in the log slopes, proposed from a Gauss-Newton approximation.

    With g = slope - 1, their log density is counts·log(slope) - linear·g - gᵀ gram g / 2.
    """
    short = noise.length < SHORT_STEP_SHARE
    relaxation = jnp.where(short, SHORT_STEP_RELAXATION, RELAXATION).astype(gram.dtype)
    spread = jnp.sqrt(1 - relaxation**2)

    def approximate(stretch: Pieces) -> tuple[Array, Pieces]:
        slope = 1 + stretch
        factor = draws.cholesky(gram * jnp.outer(slope, slope) + jnp.diag(jnp.maximum(counts, 1)))
        gradient = counts - slope * (linear + gram @ stretch)
        return factor, (1 - relaxation) * solve_triangular(factor, gradient, lower=True)

    used = counts > 0
    normal = noise.normal * used
    factor, drift = approximate(jnp.zeros_like(counts))
    log_slope = used * solve_triangular(factor, drift + spread * normal, lower=True, trans=1)
    stretch = jnp.expm1(log_slope)
    back_factor, back_drift = approximate(stretch)
    back_normal = (log_slope @ back_factor + back_drift) / spread
    log_ratio = jnp.sum(
        counts * log_slope
        - stretch * (linear + gram @ stretch / 2)
        + jnp.log(jnp.diagonal(back_factor) / jnp.diagonal(factor))
        + (normal**2 - back_normal**2) / 2
    )
    return jnp.where(jnp.log(noise.accept) < log_ratio, stretch, 0)
