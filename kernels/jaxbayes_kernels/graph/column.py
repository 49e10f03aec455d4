"""The block Gibbs update of one column of a precision matrix (Wang 2012), for both graph models.

Each Laplace prior is a scale mixture of normals (Park and Casella 2008).
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from jaxbayes_kernels import draws
from jaxbayes_kernels.scans import fixed_point

type Matrix = Float[Array, "item item"]
type Vector = Float[Array, " item"]
type Scalar = Float[Array, ""]

# Metropolis proposals reach this many standard errors from zero; larger entries need none.
PROPOSAL_REACH = 3.0
# Up to this length, running sums are quicker as a product with a triangle of ones.
MOST_SUMMED_BY_PRODUCT = 128


class Shrinkage(NamedTuple):
    """The rate of each entry's Laplace prior is Gamma(s, t)."""

    s: Scalar
    t: Scalar


class Column(NamedTuple):
    """A column and what it is conditioned on. Its own position in each array holds zero.

    `rest_inverse` inverts the precision matrix without this row and column.
    """

    others: Array
    entries: Vector
    diagonal: Scalar
    rest_inverse: Matrix
    scatter: Vector
    sum_of_squares: Scalar
    rows: Scalar


class Noise(NamedTuple):
    """The random numbers of a column update, drawn for all columns before the loop over them."""

    proposal: Vector
    exponential: Vector
    rate_gamma: Vector
    mixing_normal: Vector
    mixing_uniform: Vector
    entry_normal: Vector
    schur_gamma: Scalar
    direction: Scalar
    accept: Scalar


def draw_noise(key: PRNGKeyArray, size: int, rows: Scalar, prior: Shrinkage) -> Noise:
    """Draw the noise of every column; the first axis of each field runs over columns."""
    uniform_key, gamma_key = jax.random.split(key)
    uniform = draws.open_uniform(uniform_key, (5, size, size + 1), rows.dtype)
    square = uniform[..., :size]
    # A column has no rate for its own position, so the diagonal is free for its Schur complement.
    concentration = jnp.where(jnp.eye(size, dtype=bool), rows / 2 + 1, 1 + prior.s)
    gamma = draws.gamma(gamma_key, concentration, (size, size), rows.dtype)
    return Noise(
        proposal=2 * square[0] - 1,
        exponential=-jnp.log(square[1]),
        rate_gamma=gamma,
        mixing_normal=draws.standard_normal(square[2]),
        mixing_uniform=square[3],
        entry_normal=draws.standard_normal(square[4]),
        schur_gamma=jnp.diagonal(gamma),
        direction=uniform[0, :, size],
        accept=uniform[1, :, size],
    )


def take(
    item: Array, precision: Matrix, covariance: Matrix, scatter: Vector, own: Scalar, rows: Scalar
) -> Column:
    """Take out a column, given its row of the scatter matrix and its `own` sum of squares."""
    others = jnp.arange(len(precision)) != item
    link = covariance[item]
    kept = others.astype(link.dtype)
    # Without the barrier XLA repeats the division for every entry of the outer product.
    link, scaled, kept = lax.optimization_barrier((link, link / link[item], kept))
    return Column(
        others=others,
        entries=jnp.where(others, precision[item], 0),
        diagonal=precision[item, item],
        rest_inverse=(covariance - jnp.outer(link, scaled)) * jnp.outer(kept, kept),
        scatter=jnp.where(others, scatter, 0),
        sum_of_squares=own,
        rows=rows,
    )


def put(item: Array, precision: Matrix, column: Column) -> tuple[Matrix, Matrix]:
    """Write a column back, and return the precision matrix with its inverse."""
    link = column.rest_inverse @ column.entries
    schur = column.diagonal - link @ column.entries
    link = jnp.where(column.others, link, -1)
    values = jnp.where(column.others, column.entries, column.diagonal)
    precision = lax.dynamic_update_index_in_dim(precision, values, item, 0)
    precision = lax.dynamic_update_index_in_dim(precision, values, item, 1)
    link = lax.optimization_barrier(link * lax.rsqrt(schur))
    return precision, column.rest_inverse + jnp.outer(link, link)


def collapsed_metropolis(column: Column, noise: Noise, prior: Shrinkage) -> Column:
    """Move each small entry between near zero and clearly not, with its rate integrated out.

    This is a Metropolis scan over the entries in order. Its fixed point takes three or four rounds.
    """
    entries, rest_inverse = column.entries, column.rest_inverse
    curvature = jnp.where(column.others, jnp.diagonal(rest_inverse), 1)
    reach = PROPOSAL_REACH * lax.rsqrt(column.sum_of_squares * curvature)
    # The proposal density is (|x| + t)^-½: between the prior's spike and a flat line.
    floor = jnp.sqrt(prior.t)
    rise = jnp.abs(noise.proposal) * reach / (jnp.sqrt(reach + prior.t) + floor)
    size = rise * (rise + 2 * floor)
    step = jnp.copysign(size, noise.proposal) - entries
    allowance = (
        noise.exponential
        - column.scatter * step
        - (0.5 + prior.s) * jnp.log((size + prior.t) / (jnp.abs(entries) + prior.t))
    )
    # A step is accepted if it takes less than this share of the Schur complement.
    share = -jnp.expm1(-2 * allowance / column.rows)
    movable = column.others & (jnp.abs(entries) < reach)
    link = rest_inverse @ entries
    schur = column.diagonal - link @ entries
    earlier = jnp.tri(len(entries), k=-1, dtype=entries.dtype)
    earlier_inverse = earlier * rest_inverse

    def decide(accepted: Array) -> Array:
        loss = step * (2 * (link + earlier_inverse @ (accepted * step)) + curvature * step)
        lost = accepted * loss
        short = len(entries) <= MOST_SUMMED_BY_PRODUCT
        remaining = schur - (earlier @ lost if short else jnp.pad(lost[:-1], (1, 0)).cumsum())
        return movable & (loss < share * remaining)

    accepted = fixed_point(decide, jnp.zeros_like(movable))
    return column._replace(entries=entries + accepted * step)


def adaptive_rates(column: Column, noise: Noise, prior: Shrinkage) -> Vector:
    """Draw the Laplace rate of each entry."""
    return noise.rate_gamma / (jnp.abs(column.entries) + prior.t)


def mixing_precisions(rates: Array, sizes: Vector, noise: Noise) -> Vector:
    """Draw the precision of the normal in each Laplace prior's scale mixture."""
    # Drawn at unit rate and then scaled, so that rates near 1/t do not overflow.
    unit = draws.inverse_gaussian(
        rates * sizes, jnp.ones_like(sizes), noise.mixing_normal, noise.mixing_uniform
    )
    return unit * rates**2


def redraw(
    column: Column,
    noise: Noise,
    precisions: Vector,
    diagonal_rate: Scalar,
    relaxation: ArrayLike,
    factorise: bool,
) -> Column:
    """Move the entries and the diagonal under their normal and gamma conditionals.

    With `factorise` the entries move jointly; without, one after another, which costs p² and not
    p³ but mixes slowly among nearly collinear items.
    """
    weight = column.sum_of_squares + diagonal_rate
    precision = weight * column.rest_inverse + jnp.diag(jnp.where(column.others, precisions, 1))
    conditional = precision, -column.scatter, noise.entry_normal, column.entries, relaxation
    if factorise:
        entries = draws.normal_from_precision(*conditional)
    else:
        entries = draws.scan_normal(*conditional, backwards=noise.direction < 0.5)
    entries = jnp.where(column.others, entries, 0)
    diagonal = 2 * noise.schur_gamma / weight + entries @ (column.rest_inverse @ entries)
    return column._replace(entries=entries, diagonal=diagonal)


def dispersed_precision(key: PRNGKeyArray, scatter: Matrix) -> Matrix:
    """Invert the sample correlations, shrunk by a random amount and jittered."""
    shrink_key, jitter_key = jax.random.split(key)
    size = len(scatter)
    scale = lax.rsqrt(jnp.diagonal(scatter))
    shrink = jax.random.uniform(shrink_key, (), scatter.dtype, 0.02, 0.4)
    jitter = jax.random.normal(jitter_key, (size, 4 * size), scatter.dtype)
    correlation = scatter * jnp.outer(scale, scale)
    return draws.inverse((1 - shrink) * correlation + shrink * jitter @ jitter.T / (4 * size))
