"""The Laplace approximation of a smooth posterior, by Newton's method with a line search."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jaxbayes_kernels.smooth.target import (
    Laplace,
    LaplaceData,
    Position,
    SmoothData,
    Target,
    log_densities,
    sum_over_blocks,
)

MOST_STEPS = 60
STEP_LENGTHS = 1.0, 0.5, 0.1, 1e-2, 1e-3, 1e-5
# The squared distance from the mode, in posterior sds, at which the search ends.
CLOSE_ENOUGH = 1e-3
# Enough to bound the ratio of posterior to proposal in the tails, where a chain would stick.
HEAVY_SHARE = 0.03


class _Search(NamedTuple):
    laplace: Laplace
    next_position: Position
    distance: Array
    concave: Array
    steps: Array


def find_laplace(target: Target, data: SmoothData) -> tuple[Laplace, Array]:
    """Return the Laplace approximation and whether there is one; if not, a unit one at the start.

    The columns of its root are the principal axes.
    """

    def laplace_at(position: Position, root: Array) -> Laplace:
        terms = target.row_terms(position, data.rows)
        prior = target.log_prior(position, data.shared)
        return Laplace(position, root, jnp.asarray(HEAVY_SHARE, root.dtype), terms, prior)

    def newton(search: _Search) -> _Search:
        position = search.next_position
        gradient, hessian = _derivatives(target, position, data)
        curvature, axes = jnp.linalg.eigh(-hessian)
        # Away from the mode the curvature may be negative; its size still scales a step uphill.
        floor = jnp.finfo(position.dtype).eps * jnp.abs(curvature).max()
        here = laplace_at(position, axes * lax.rsqrt(jnp.maximum(jnp.abs(curvature), floor)))
        white = gradient @ here.root
        lengths = jnp.asarray(STEP_LENGTHS, position.dtype)
        trials = position + jnp.outer(lengths, here.root @ white)
        best = log_densities(target, trials, LaplaceData(data, here)).argmax()
        return _Search(here, trials[best], white @ white, curvature[0] > -floor, search.steps + 1)

    def searching(search: _Search) -> Array:
        return (search.distance > CLOSE_ENOUGH) & (search.steps < MOST_STEPS)

    plain = laplace_at(data.start, jnp.eye(len(data.start), dtype=data.start.dtype))
    far = jnp.asarray(jnp.inf, data.start.dtype)
    first = _Search(plain, data.start, far, jnp.array(False), jnp.int32(0))
    end = lax.while_loop(searching, newton, first)
    found = (end.distance < 1) & end.concave
    return jax.tree.map(partial(jnp.where, found), end.laplace, plain), found


def _derivatives(target: Target, position: Position, data: SmoothData) -> tuple[Array, Array]:
    def of(function: Callable[[Position], Array]) -> tuple[Array, Array]:
        gradient, along = jax.linearize(jax.grad(function), position)
        return gradient, jax.vmap(along)(jnp.eye(len(position), dtype=position.dtype))

    def of_block(block: tuple[object, Array]) -> tuple[Array, Array]:
        rows, weights = block
        return of(lambda point: (weights * target.row_terms(point, rows)).sum())

    likelihood = sum_over_blocks(of_block, (data.rows, data.weights))
    return jax.tree.map(jnp.add, likelihood, of(lambda point: target.log_prior(point, data.shared)))
