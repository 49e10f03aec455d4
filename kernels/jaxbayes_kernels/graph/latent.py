"""Antithetic moves of one item's latent values under the extended rank likelihood (Hoff 2007)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.special import ndtri
from jaxtyping import Array, Bool, Float, Int

from jaxbayes_kernels import draws
from jaxbayes_kernels.graph import warp
from jaxbayes_kernels.graph.warp import Knots, Rows


class Answers(NamedTuple):
    """The order of one item's answers, or of all items with a leading axis.

    Attributes:
        level: Each row's rank among the distinct answers, from 0; -1 where it is missing.
        binary: Whether there are just two levels.
        knots: Increasing levels, after each of which a warp bends. Spare knots repeat the last.
        counts: The answers before, between and after the knots.
    """

    level: Int[Array, " row"]
    binary: Bool[Array, ""]
    knots: Int[Array, " knot"]
    counts: Float[Array, " piece"]


class Noise(NamedTuple):
    """The random numbers of one item's moves. Rows in `refresh` are drawn afresh."""

    uniform: Rows
    refresh: Bool[Array, " row"]
    warp: warp.Noise


def normal_scores(level: Int[Array, " row"], uniform: Rows) -> Rows:
    """Draw standard normals in the order of the answers."""
    level = level.astype(jnp.int32)
    counts = jnp.bincount(jnp.where(level < 0, len(level), level), length=len(level))
    through = jnp.cumsum(counts)
    share = jnp.where(level < 0, uniform, (through[level] - uniform * counts[level]) / through[-1])
    return ndtri(jnp.minimum(share, 1 - jnp.finfo(uniform.dtype).epsneg))


def move(
    latent: Rows, mean: Rows, answers: Answers, parity: Array, noise: Noise
) -> tuple[Rows, Knots]:
    """Move values that are N(mean, 1) but for their order; also return the cutpoints at the knots.

    Levels of the given parity hold their extreme values still, as bounds. Between those all
    other values are independent, so one pass sends each to its antithetic quantile.
    """
    branches = _move_binary, _move_ordered
    return lax.cond(answers.binary, *branches, latent, mean, answers, parity, noise)


def _move_binary(
    latent: Rows, mean: Rows, answers: Answers, parity: Array, noise: Noise
) -> tuple[Rows, Knots]:
    sign = jnp.where(answers.level == 0, -1, 1).astype(latent.dtype)
    gives_bound = answers.level == parity
    signed_bound = jnp.where(gives_bound, sign * latent, jnp.inf).min()
    bound = jnp.where(parity == 0, -signed_bound, signed_bound)
    lower = jnp.where(answers.level < 0, -jnp.inf, sign * (bound - mean))
    moved = draws.antithetic_truncated_normal(
        sign * (latent - mean), lower, None, noise.uniform, noise.refresh
    )
    is_bound = gives_bound & (latent == bound)
    return jnp.where(is_bound, latent, mean + sign * moved), jnp.full(answers.knots.shape, bound)


def _move_ordered(
    latent: Rows, mean: Rows, answers: Answers, parity: Array, noise: Noise
) -> tuple[Rows, Knots]:
    observed = answers.level >= 0
    level = jnp.where(observed, answers.level.astype(jnp.int32), len(latent) + 1)
    bounds = _bounds(latent, level, parity)
    # Fused into the antithetic move, these gathers would keep it from being vectorised.
    lower, upper = lax.optimization_barrier((bounds[level], bounds[level + 1]))
    moved = draws.antithetic_truncated_normal(
        latent - mean, lower - mean, upper - mean, noise.uniform, noise.refresh
    )
    is_bound = (level % 2 == parity) & ((latent == lower) | (latent == upper))
    latent = jnp.where(is_bound, latent, jnp.clip(mean + moved, lower, upper))

    # A bound that belongs to the level above a knot counts towards the next piece.
    from_above = (answers.knots % 2 != parity).astype(latent.dtype)
    counts = answers.counts.at[1:-1].add(jnp.diff(from_above))
    counts = counts.at[0].add(from_above[0] - 1).at[-1].add(-from_above[-1])
    return warp.warp(latent, mean, observed, bounds[answers.knots + 1], counts, noise.warp)


def _bounds(latent: Rows, level: Int[Array, " row"], parity: Array) -> Array:
    """Return the bound below each level. Missing answers, at level n + 1, get no bounds."""
    slots = len(latent) + 3
    highest = jax.ops.segment_max(latent, level + 1, slots, mode="promise_in_bounds")
    lowest = jax.ops.segment_min(latent, level, slots, mode="promise_in_bounds")
    slot = jnp.arange(slots)
    bounds = jnp.where(slot % 2 == parity, lowest, highest)
    bounds = jnp.where(jnp.isposinf(lowest), jnp.inf, bounds)
    return jnp.where((slot == 0) | (slot == slots - 2), -jnp.inf, bounds)
