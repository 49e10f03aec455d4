"""What both graph kernels record of a precision matrix."""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxbayes_kernels import draws


def scaled_triangle(matrix: Array, variance: Array, offset: int) -> Float[Array, " pair"]:
    """Standardise a symmetric matrix and list its upper triangle by rows, from this diagonal on."""
    scale = lax.rsqrt(variance)
    flat = np.ravel_multi_index(np.triu_indices(len(matrix), offset), matrix.shape)
    return (matrix * jnp.outer(scale, scale)).ravel()[flat]


def correlations(precision: Array) -> tuple[dict[str, Array], Float[Array, " item"]]:
    """Return the partial and marginal correlations of each pair, and each item's variance."""
    covariance = draws.inverse(precision)
    variance = jnp.diagonal(covariance)
    return {
        "partial_corr": -scaled_triangle(precision, jnp.diagonal(precision), 1),
        "corr": scaled_triangle(covariance, variance, 1),
    }, variance
