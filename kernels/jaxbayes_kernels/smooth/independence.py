"""Independence Metropolis-Hastings (Tierney 1994), in antithetic pairs (Geweke 1988).

Proposals do not depend on the state, so a sweep evaluates a whole batch at once, with no gradient.
The chain moves from pair to pair, and visits both sides of each as their densities allow. Skew
then cancels in the acceptance ratio, and Monte Carlo error largely cancels in posterior means.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from jaxbayes_kernels import draws
from jaxbayes_kernels.contract import Block, Info, Kernel, Record, Untuned
from jaxbayes_kernels.scans import fixed_point
from jaxbayes_kernels.smooth.target import Laplace, LaplaceData, Target, log_densities

PAIRS = 64
START_SPREAD = 2.0
# Finite, so that a side of zero density is not taken for a failed chain.
NO_WEIGHT = -1e30


class IndependenceState(NamedTuple):
    """The last batch of draws, and the pair held at its end with the log weight of each side.

    A chain begins with a pair of no weight, and takes its whitened `start` as its first proposal.
    Weighing that in `init` would compile the likelihood once more.
    """

    positions: Float[Array, "batch size"]
    pair: Float[Array, "2 size"]
    log_weights: Float[Array, " 2"]
    start: Float[Array, " size"]


def propose(key: PRNGKeyArray, count: int, laplace: Laplace) -> tuple[Array, Array]:
    """Draw whitened proposals, normal or t with 4 degrees of freedom, and three uniforms each."""
    size = len(laplace.centre)
    uniform = draws.open_uniform(key, (count, size + 6), laplace.centre.dtype)
    first, second, kind = uniform[:, size:-3].T
    scale = jnp.where(kind < laplace.heavy_share, lax.rsqrt(-jnp.log(first * second) / 2), 1)
    return scale[:, None] * draws.standard_normal(uniform[:, :size]), uniform[:, -3:].T


def weigh(target: Target, white: Array, data: LaplaceData) -> tuple[Array, Array]:
    """Return point × side positions of whitened points, and log(posterior / proposal) at each."""
    laplace, size, radius = data.laplace, white.shape[1], jnp.square(white).sum(1)
    t_constant = math.lgamma(2 + size / 2) - size / 2 * math.log(2)
    log_proposal = jnp.logaddexp(
        jnp.log1p(-laplace.heavy_share) - radius / 2,
        jnp.log(laplace.heavy_share) + t_constant - (2 + size / 2) * jnp.log1p(radius / 4),
    )
    offsets = white @ laplace.root.T
    pairs = laplace.centre + jnp.stack([offsets, -offsets], 1)
    densities = log_densities(target, pairs.reshape(-1, size), data).reshape(-1, 2)
    return pairs, jnp.maximum(densities - log_proposal[:, None], NO_WEIGHT)


@lru_cache(maxsize=32)
def independence_kernel(target: Target) -> Kernel[IndependenceState, LaplaceData, Untuned]:
    """Build the kernel, whose proposals come from the Laplace approximation."""

    def init(key: PRNGKeyArray, data: LaplaceData) -> IndependenceState:
        centre = data.laplace.centre
        white = START_SPREAD * jax.random.normal(key, centre.shape, centre.dtype)
        positions = jnp.tile(centre, (2 * PAIRS, 1))
        no_weights = jnp.full(2, NO_WEIGHT, centre.dtype)
        return IndependenceState(positions, positions[:2], no_weights, white)

    def update(
        key: PRNGKeyArray, state: IndependenceState, tuning: Untuned, data: LaplaceData
    ) -> tuple[IndependenceState, Info]:
        white, (accept, side, cross) = propose(key, PAIRS, data.laplace)
        begun = state.log_weights.max() > NO_WEIGHT
        white = white.at[0].set(jnp.where(begun, white[0], state.start))
        pairs, log_weights = weigh(target, white, data)
        pairs = jnp.concatenate([state.pair[None], pairs])
        log_weights = jnp.concatenate([state.log_weights[None], log_weights])
        held = _accept_reject(jnp.logaddexp(*log_weights.T), accept)
        pairs, log_weights = pairs[held], log_weights[held]
        # A Gibbs draw of the side, then a Metropolis step to the other one.
        advantage = log_weights[:, 1] - log_weights[:, 0]
        first = side < jax.nn.sigmoid(advantage)
        second = first ^ (jnp.log(cross) < jnp.where(first, -advantage, advantage))
        sides = jnp.stack([first, second], 1)[..., None]
        positions = jnp.where(sides, pairs[:, 1:], pairs[:, :1]).reshape(state.positions.shape)
        info = {"acceptance": (held == jnp.arange(1, PAIRS + 1)).mean(dtype=white.dtype)}
        return IndependenceState(positions, pairs[-1], log_weights[-1], state.start), info

    def record(state: IndependenceState, data: LaplaceData) -> Record:
        kept, averages = jax.vmap(target.record, (0, None))(state.positions, data.smooth.shared)
        return Record(kept, {name: terms.mean(0) for name, terms in averages.items()})

    blocks = (Block("proposals", update),)
    return Kernel(init, blocks, record, batch=2 * PAIRS, warmup=1, name="independence")


def _accept_reject(log_weights: Array, uniform: Array) -> Array:
    """Say which pair the chain holds after each proposal. Pair 0 is where it starts.

    That takes about as many rounds as the longest run of rejections.
    """
    numbers = jnp.arange(1, len(log_weights))
    bar = log_weights[1:] - jnp.log(uniform)

    def decide(held: Array) -> Array:
        accepted = log_weights[jnp.pad(held[:-1], (1, 0))] < bar
        return lax.cummax(jnp.where(accepted, numbers, 0))

    return fixed_point(decide, numbers)
