"""The compiled code of a run: a kernel, vmapped over a group of chains and scanned over a chunk."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.stages import Wrapped
from jaxtyping import ArrayLike, PyTree

from jaxbayes_kernels.contract import Info, Kernel, Pilot
from jaxbayes_kernels.draws.keys import derive_key
from jaxbayes_kernels.platforms import Platform

INIT_STREAM, SWEEP_STREAM, PILOT_STREAM = 0, 1, 2

type _Moving[State, Tuning] = tuple[State, Info, Tuning]
type _Keeping[State, Tuning] = tuple[_Moving[State, Tuning], dict[str, Array], dict[str, Array]]


class Span(NamedTuple):
    """The work of one call: `records` records, `thin` sweeps apart, from sweep `first` on."""

    first: Array
    records: Array
    thin: Array
    adapting: Array

    @classmethod
    def of(cls, first: int, records: int, thin: int, adapting: bool) -> "Span":
        """Give the numbers firm types, so that every span shares one program."""
        return cls._make([*map(np.uint32, (first, records, thin)), np.bool_(adapting)])


class Chunk[State, Tuning](NamedTuple):
    """What one call gives for a group of chains. Draws past the span's `records` are padding."""

    states: State
    infos: Info
    tuning: Tuning
    draws: dict[str, Array]
    sums: dict[str, Array]
    finite: Array


def all_finite(tree: PyTree) -> Array:
    """Say whether a state holds no NaN and no infinity."""
    floats = [leaf for leaf in jax.tree.leaves(tree) if jnp.issubdtype(leaf.dtype, jnp.inexact)]
    return jnp.array([jnp.isfinite(leaf).all() for leaf in floats]).all()


def over_chains[Result](function: Callable[..., Result], own: PyTree, *shared: PyTree) -> Result:
    """Apply a function of one chain's `own` arrays to a group of chains."""
    if len(jax.tree.leaves(own)[0]) > 1:
        return jax.vmap(lambda each: function(*each, *shared))(own)
    # Under vmap a cond on the state runs both branches; a lone chain is spared that.
    result = function(*jax.tree.map(lambda leaf: leaf[0], own), *shared)
    return jax.tree.map(lambda leaf: leaf[None], result)


def start_chain[State, Data, Tuning](
    kernel: Kernel[State, Data, Tuning], number: ArrayLike, seed: ArrayLike, data: Data
) -> State:
    """Draw a starting point. Its types are made firm, or the first sweep would compile twice."""
    state = kernel.init(derive_key(seed, INIT_STREAM, number), data)
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.asarray(leaf).dtype), state)


@lru_cache(maxsize=32)
def explorer(pilot: Pilot, platform: Platform) -> Wrapped:
    """Compile `(seed, data) -> findings`."""
    return platform.jit(lambda seed, data: pilot.explore(derive_key(seed, PILOT_STREAM), data))


@lru_cache(maxsize=32)
def starter(kernel: Kernel, platform: Platform) -> Wrapped:
    """Compile `((start numbers,), seed, data) -> states`."""
    return platform.jit(partial(over_chains, partial(start_chain, kernel)))


@lru_cache(maxsize=32)
def advancer[State, Data, Tuning](
    kernel: Kernel[State, Data, Tuning],
    capacity: int,
    adapts: bool,
    platform: Platform,
    replicated: bool = False,
) -> Wrapped:
    """Compile `(chain numbers, states, seed, span, tuning, data) -> Chunk`.

    The span is an argument, so one program serves warm-up, sampling and every thinning, for up to
    `capacity` records. It `adapts` if its one group holds all chains. If `replicated`, all but the
    chain numbers and the span have a leading axis over data sets.
    """

    def step_chain(
        chain: Array, state: State, seed: Array, sweep: Array, tuning: Tuning, data: Data
    ) -> tuple[State, Info]:
        return kernel.step(derive_key(seed, SWEEP_STREAM, chain, sweep), state, tuning, data)

    step = jax.jit(partial(over_chains, step_chain))
    record = jax.jit(partial(over_chains, kernel.record))

    def advance(
        chains: Array, states: State, seed: Array, span: Span, tuning: Tuning, data: Data
    ) -> Chunk[State, Tuning]:
        def sweep(number: Array, carry: _Moving[State, Tuning]) -> _Moving[State, Tuning]:
            states, _, tuning = carry
            states, infos = step((chains, states), seed, number, tuning, data)
            if adapts and kernel.adapt:
                tuning = lax.cond(
                    span.adapting, kernel.adapt, lambda *same: same[0], tuning, states, infos
                )
            return states, infos, tuning

        def keep(slot: Array, carry: _Keeping[State, Tuning]) -> _Keeping[State, Tuning]:
            moving, draws, sums = carry
            first = span.first + slot * span.thin
            moving = lax.fori_loop(first, first + span.thin, sweep, moving)
            new = record((moving[0],), data)
            put = partial(lax.dynamic_update_index_in_dim, index=slot, axis=0)
            return (
                moving,
                jax.tree.map(put, draws, new.draws),
                jax.tree.map(jnp.add, sums, new.averages),
            )

        infos = step.eval_shape((chains, states), seed, span.first, tuning, data)[1]
        shapes = record.eval_shape((states,), data)
        start = (
            (states, _zeros(infos), tuning),
            _zeros(shapes.draws, capacity),
            _zeros(shapes.averages),
        )
        moving, draws, sums = lax.fori_loop(jnp.zeros_like(span.records), span.records, keep, start)
        draws = jax.tree.map(lambda kept: kept.swapaxes(0, 1), draws)
        finite = jax.vmap(lambda _, tree: all_finite(tree))(chains, (moving[0], draws, sums))
        return Chunk(moving[0], moving[1], moving[2], draws, sums, finite)

    return platform.jit(jax.vmap(advance, (None, 0, 0, None, 0, 0)) if replicated else advance)


@lru_cache(maxsize=32)
def adapter(kernel: Kernel, platform: Platform) -> Wrapped:
    """Compile `(tuning, states, infos) -> tuning`."""
    assert kernel.adapt is not None
    return platform.jit(kernel.adapt)


def _zeros(shapes: dict[str, jax.ShapeDtypeStruct], *leading: int) -> dict[str, Array]:
    return jax.tree.map(lambda leaf: jnp.zeros((*leading, *leaf.shape), leaf.dtype), shapes)
