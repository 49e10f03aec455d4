"""The truncated standard normal, accurate in far tails and on narrow intervals.

`jax.random.truncated_normal` works through `erf`, which saturates 5.4 sd out in float32.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.special import erfc, ndtri
from jaxtyping import Array, PRNGKeyArray

type _Cdf = Callable[[Array], Array]
type _Move = Callable[[_Cdf], Array]


def truncated_normal(key: PRNGKeyArray, lower: Array, upper: Array) -> Array:
    """Draw standard normals between `lower` and `upper`, either of which may be infinite."""
    lower, upper = jnp.broadcast_arrays(lower, upper)
    uniform = jax.random.uniform(key, lower.shape, lower.dtype)
    sign, near, far = _orient(lower, upper)
    return sign * _quantile(lambda cdf: uniform, near, far)


def antithetic_truncated_normal(
    value: Array, lower: Array, upper: Array | None, uniform: Array, refresh: Array
) -> Array:
    """Send each value from its quantile u to 1 - u, or to `uniform` where `refresh` is set.

    This preserves the truncated normal and correlates negatively with `value`. `upper=None`
    means no upper bound, and is cheaper than infinity.
    """
    sign, near, far = (1.0, lower, None) if upper is None else _orient(lower, upper)
    return sign * _quantile(
        lambda cdf: jnp.where(refresh, uniform, 1 - cdf(sign * value)), near, far
    )


def _orient(lower: Array, upper: Array) -> tuple[Array, Array, Array]:
    """Mirror intervals into the upper half, where the survival function keeps its digits."""
    mirrored = upper < -lower
    sign = jnp.where(mirrored, -1, 1).astype(lower.dtype)
    return sign, jnp.where(mirrored, -upper, lower), jnp.where(mirrored, -lower, upper)


def _quantile(move: _Move, near: Array, far: Array | None) -> Array:
    tail, narrow = (10.0, 1e-2) if near.dtype == jnp.float32 else (30.0, 1e-5)
    delicate = near > tail if far is None else (near > tail) | (far - near < narrow)
    central = _central_quantile(move, near, far)
    return lax.cond(
        delicate.any(),
        lambda: jnp.where(delicate, _offset_quantile(move, near, far), central),
        lambda: central,
    )


def _inside_unit(share: Array) -> Array:
    margin = jnp.finfo(share.dtype).epsneg
    return lax.clamp(margin, jnp.where(jnp.isnan(share), 0.5, share), 1 - margin)


def _survival(value: Array) -> Array:
    return 0.5 * erfc(value * 0.5**0.5)


def _central_quantile(move: _Move, near: Array, far: Array | None) -> Array:
    beyond = 0.0 if far is None else _survival(far)
    mass = _survival(near) - beyond
    share = _inside_unit(move(lambda value: (_survival(value) - beyond) / mass))
    below_one = 1 - jnp.finfo(near.dtype).epsneg
    return jnp.clip(-ndtri(jnp.minimum(beyond + share * mass, below_one)), near, far)


def _offset_quantile(move: _Move, near: Array, far: Array | None) -> Array:
    """Work with y = x - near, where differences of the survival function would cancel.

    With k - 1/k = near, ky + y²/2 is exponential up to a factor exp(y²/2k²) in the density.
    """
    rate = (near + jnp.sqrt(near**2 + 4)) / 2

    def exponential_cdf(value: Array) -> Array:
        offset = value - near
        return -jnp.expm1(-offset * (rate + offset / 2))

    mass = 1.0 if far is None else exponential_cdf(far)
    share = _inside_unit(move(lambda value: exponential_cdf(value) / mass))
    exponential = -jnp.log1p(-share * mass)
    return jnp.clip(
        near + 2 * exponential / (rate + jnp.sqrt(rate**2 + 2 * exponential)), near, far
    )
