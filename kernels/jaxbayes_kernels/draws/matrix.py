"""Draws that need a matrix factor: the normal from a precision matrix, and the Wishart.

Overrelaxation is Adler's (1981), and the scan is the SOR sampler of Fox and Parker (2017).
"""

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from jaxbayes_kernels.draws.positive import gamma

type Matrix = Float[Array, "size size"]
type Vector = Float[Array, " size"]


def cholesky(matrix: Matrix) -> Matrix:
    """Return the lower factor of a matrix that is already symmetric."""
    return lax.linalg.cholesky(matrix, symmetrize_input=False)


def inverse(precision: Matrix) -> Matrix:
    """Invert a positive definite matrix; the result is exactly symmetric."""
    identity = jnp.eye(len(precision), dtype=precision.dtype)
    root = solve_triangular(cholesky(precision), identity, lower=True)
    product = root.T @ root
    return (product + product.T) / 2


def overrelax(deviation: Array, normal: Array, relaxation: ArrayLike) -> Array:
    """Move a deviation from a normal mean by Adler's rule, given a fresh one in `normal`.

    `relaxation` is the correlation of old and new: 0 is a Gibbs draw, and -1 a mirror image.
    """
    return relaxation * deviation + jnp.sqrt(1 - jnp.square(relaxation)) * normal


def normal_from_precision(
    precision: Matrix, shift: Vector, normal: Vector, current: Vector, relaxation: ArrayLike = 0.0
) -> Vector:
    """Move `current` under N(precision⁻¹ shift, precision⁻¹); without relaxation, draw afresh."""
    factor = cholesky(precision)
    deviation = solve_triangular(factor, precision @ current - shift, lower=True)
    step = overrelax(deviation, normal, relaxation) - deviation
    return current + solve_triangular(factor, step, lower=True, trans=1)


def scan_normal(
    precision: Matrix,
    shift: Vector,
    normal: Vector,
    current: Vector,
    relaxation: ArrayLike,
    backwards: Array,
) -> Vector:
    """Update the same normal one entry after another, in one triangular solve and no factor.

    The move is reversible when `backwards` is a fair coin.
    """
    diagonal = jnp.diagonal(precision) / (1 - relaxation)
    residual = shift - precision @ current + jnp.sqrt((1 + relaxation) * diagonal) * normal
    system = jnp.where(jnp.eye(len(current), dtype=bool), diagonal, precision).T
    up, down = (solve_triangular(system, residual, lower=lower) for lower in (False, True))
    return current + jnp.where(backwards, up, down)


def bartlett_factors(
    key: PRNGKeyArray, df: Array, size: int, count: int
) -> Float[Array, "count size size"]:
    """Draw lower triangular A with A Aᵀ ~ Wishart(df, I)."""
    normal_key, gamma_key = jax.random.split(key)
    halves = (df - jnp.arange(size, dtype=df.dtype)) / 2
    diagonal = jnp.sqrt(2 * gamma(gamma_key, halves, (count, size), df.dtype))
    below = jnp.tril(jax.random.normal(normal_key, (count, size, size), df.dtype), -1)
    return below + diagonal[:, None, :] * jnp.eye(size, dtype=df.dtype)


def inverse_wishart_root(scale_root: Matrix, bartlett: Matrix) -> Matrix:
    """Return G with GᵀG ~ InverseWishart(df, scale_rootᵀ scale_root), given a Bartlett factor."""
    return solve_triangular(bartlett, scale_root, lower=True)
