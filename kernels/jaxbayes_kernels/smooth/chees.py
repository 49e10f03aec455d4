"""Preconditioned HMC (Neal 2011), tuned by BlackJAX's ChEES (Hoffman, Radul and Sountsov 2021).

All chains take the same number of leapfrog steps, so none waits for another as under NUTS.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from blackjax.adaptation import chees_adaptation
from blackjax.mcmc import hmc
from blackjax.mcmc.dynamic_hmc import halton_sequence
from jaxtyping import Array, PRNGKeyArray

from jaxbayes_kernels.contract import DIVERGING, Block, Info, Kernel, Record, Revision
from jaxbayes_kernels.smooth.target import LaplaceData, Target, log_density

TARGET_ACCEPTANCE = 0.75
MOST_LEAPFROGS = 1000
# Jittered evenly from zero, this length turns a standard normal by a little over a right angle.
FIRST_LENGTH = 3.5


class CheesState(NamedTuple):
    """BlackJAX's state in the whitened space of the tuning's root, and the position it means."""

    white: hmc.HMCState
    position: Array
    diverging: Array
    sweep: Array


class CheesTuning(NamedTuple):
    """ChEES's state, the preconditioner, and sums over the whitened draws since it last changed."""

    chees: chees_adaptation.ChEESAdaptationState
    root: Array
    draws: Array
    total: Array
    products: Array


_start_chees, _update_chees = chees_adaptation.base(
    halton_sequence,
    lambda sweep: sweep + 1,
    optax.adam(0.05, b1=0, b2=0.95),
    TARGET_ACCEPTANCE,
    0.75,
    MOST_LEAPFROGS,
)


@lru_cache(maxsize=32)
def chees_kernel(target: Target) -> Kernel[CheesState, LaplaceData, CheesTuning]:
    """Build the kernel, which works in the coordinates that the Laplace approximation whitens."""

    def whitened(root: Array, data: LaplaceData) -> Callable[[Array], Array]:
        return lambda white: log_density(target, data.laplace.centre + root @ white, data)

    def init(key: PRNGKeyArray, data: LaplaceData) -> CheesState:
        centre, root = data.laplace.centre, data.laplace.root
        density = whitened(root, data)
        white = 1.5 * jax.random.normal(key, centre.shape, centre.dtype)
        # Where the density falls steeply, the Laplace approximation can start a chain far down.
        white = jax.lax.while_loop(
            lambda white: ~(density(white) > -10 - 4 * len(centre)) & white.any(),
            lambda white: white / 2,
            white,
        )
        position = centre + root @ white
        return CheesState(hmc.init(white, density), position, jnp.array(False), jnp.int32(0))

    def update(
        key: PRNGKeyArray, state: CheesState, tuning: CheesTuning, data: LaplaceData
    ) -> tuple[CheesState, Info]:
        step_size = tuning.chees.step_size
        length = halton_sequence(state.sweep) * tuning.chees.trajectory_length
        leapfrogs = jnp.clip(jnp.ceil(length / step_size), 1, MOST_LEAPFROGS).astype(jnp.int32)
        density, unit = whitened(tuning.root, data), jnp.ones_like(state.position)
        white, info = hmc.build_kernel()(key, state.white, density, step_size, unit, leapfrogs)
        position = data.laplace.centre + tuning.root @ white.position
        return CheesState(white, position, info.is_divergent, state.sweep + 1), {
            "before": state.white.position,
            "proposal": info.proposal.position,
            "momentum": info.proposal.momentum,
            "acceptance": info.acceptance_rate,
        }

    def record(state: CheesState, data: LaplaceData) -> Record:
        kept, averages = target.record(state.position, data.smooth.shared)
        return Record(kept | {DIVERGING: state.diverging}, averages)

    def revise(
        share: float, tuning: CheesTuning, states: CheesState, data: LaplaceData
    ) -> Revision[CheesState, LaplaceData, CheesTuning]:
        if not tuning.draws or share == 0.75:
            return None
        return kernel, *(
            _precondition(tuning, states) if share < 1 else (_average_step(tuning), states)
        )

    kernel: Kernel[CheesState, LaplaceData, CheesTuning] = Kernel(
        init,
        (Block("trajectory", update),),
        record,
        init_tuning=lambda data: _fresh_tuning(data.laplace.root, len(data.smooth.start) ** -0.25),
        adapt=_adapt,
        revise=revise,
        warmup=400,
        name="chees",
        shorten=_shorten,
    )
    return kernel


def _fresh_tuning(root: Array, step_size: float) -> CheesTuning:
    chees = _start_chees(0, float(step_size))._replace(
        trajectory_length=FIRST_LENGTH, log_trajectory_length_moving_average=np.log(FIRST_LENGTH)
    )
    size = len(root)

    def typed(leaf: float | Array) -> np.ndarray:
        return np.asarray(leaf, root.dtype if np.asarray(leaf).dtype.kind == "f" else np.int32)

    sums = np.zeros(()), np.zeros(size), np.zeros((size, size))
    return jax.tree.map(typed, CheesTuning._make([chees, root, *sums]))


def _adapt(tuning: CheesTuning, states: CheesState, infos: Info) -> CheesTuning:
    white = jnp.asarray(states.white.position)
    # ChEES leaves out divergent chains, which would let the step grow until all diverge.
    diverged = states.diverging[:, None]
    chees = _update_chees(
        tuning.chees._replace(random_generator_arg=states.sweep[0] - 1),
        jnp.where(diverged, white, infos["proposal"]),
        jnp.where(diverged, 0, infos["momentum"]),
        infos["before"],
        jnp.maximum(infos["acceptance"], 0.05),
        jnp.zeros_like(states.diverging),
        jnp.ones_like(white[0]),
    )
    sums = tuning.draws + len(white), tuning.total + white.sum(0), tuning.products + white.T @ white
    return CheesTuning(chees, tuning.root, *sums)


def _precondition(tuning: CheesTuning, states: CheesState) -> tuple[CheesTuning, CheesState]:
    """Whiten by the covariance of the draws so far, shrunk towards the present whitening."""
    count, size = float(tuning.draws), len(tuning.root)
    mean = np.asarray(tuning.total, float) / count
    covariance = np.asarray(tuning.products, float) / count - np.outer(mean, mean)
    spectrum, axes = np.linalg.eigh(covariance)
    weight = count / (count + 10 * size + 20)
    scales = np.sqrt(weight * np.maximum(spectrum, 0) + 1 - weight)
    white = states.white._replace(
        position=states.white.position @ axes / scales,
        logdensity_grad=states.white.logdensity_grad @ axes * scales,
    )
    root = (tuning.root @ axes * scales).astype(tuning.root.dtype)
    return _fresh_tuning(root, _average_step(tuning).chees.step_size), states._replace(white=white)


def _average_step(tuning: CheesTuning) -> CheesTuning:
    """Replace the step size, which dual averaging keeps noisy, by its average."""
    step_size = np.exp(tuning.chees.log_step_size_moving_average)
    return tuning._replace(chees=tuning.chees._replace(step_size=step_size))


def _shorten(
    factor: float, tuning: CheesTuning, states: CheesState
) -> tuple[CheesTuning, CheesState]:
    chees = tuning.chees._replace(step_size=factor * tuning.chees.step_size)
    return tuning._replace(chees=chees), states
