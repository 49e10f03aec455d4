"""The compiled code of a run: a kernel, vmapped over a group of chains and scanned over a chunk."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxbayes_kernels.contract import Kernel, Record, exact_precision

# On the graph kernels, level 1 compiles in half the time of the default and runs no slower.
CPU_OPTIONS = {"xla_backend_optimization_level": 1, "xla_cpu_prefer_vector_width": 512}
INIT_STREAM, SWEEP_STREAM = 0, 1


class Span(NamedTuple):
    """The work of one call: `records` records, `thin` sweeps apart, from sweep `first` on."""

    first: Any
    records: Any
    thin: Any


class Chunk(NamedTuple):
    """What one call gives for each chain. Draws past the span's `records` are padding."""

    state: Any
    info: dict[str, Array]
    draws: dict[str, Array]
    sums: dict[str, Array]
    finite: Array


@contextmanager
def numerics(dtype: str, platform: str) -> Iterator[None]:
    """Set the precision of what this thread traces, whatever the user's global settings."""
    with (
        jax.enable_x64(dtype == "float64"),
        jax.default_matmul_precision(exact_precision(platform)),
    ):
        yield


def jit(function: Callable[..., Any], platform: str) -> Any:
    """Compile a function with the options that suit samplers on this platform."""
    return jax.jit(function, compiler_options=CPU_OPTIONS if platform == "cpu" else None)


def derive_key(seed: ArrayLike, *path: Any) -> Array:
    """Keys depend only on the seed, the chain and the sweep, never on how work was divided."""
    key = jax.random.key(seed, impl="threefry2x32")
    for step in path:
        key = jax.random.fold_in(key, step)
    return key


def all_finite(tree: Any) -> Array:
    """Say whether a state holds no NaN and no infinity."""
    return jnp.array([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)]).all()


def over_chains(function: Callable[..., Any], own: Any, *shared: Any) -> Any:
    """Apply a function of one chain's `own` arrays to a group of chains."""
    if len(jax.tree.leaves(own)[0]) > 1:
        return jax.vmap(lambda each: function(*each, *shared))(own)
    # Under vmap a cond on the state runs both branches; a lone chain is spared that.
    result = function(*jax.tree.map(lambda leaf: leaf[0], own), *shared)
    return jax.tree.map(lambda leaf: leaf[None], result)


@lru_cache(maxsize=32)
def starter(kernel: Kernel, platform: str) -> Any:
    """Compile `((start numbers,), seed, data) -> states`."""

    def start(number: Array, seed: Array, data: Any) -> Any:
        return kernel.init(derive_key(seed, INIT_STREAM, number), data)

    return jit(partial(over_chains, start), platform)


@lru_cache(maxsize=32)
def advancer(kernel: Kernel, room: int, platform: str) -> Any:
    """Compile `((chain numbers, states), seed, span, tuning, data) -> Chunk`.

    The span is an argument, so one program serves warm-up, sampling and every thinning.
    """

    def advance(chain: Array, state: Any, seed: Array, span: Span, tuning: Any, data: Any) -> Chunk:
        chain_key = derive_key(seed, SWEEP_STREAM, chain)
        step, record = jax.jit(kernel.step), jax.jit(kernel.record)
        info, shapes = (
            step.eval_shape(chain_key, state, tuning, data)[1],
            record.eval_shape(state, data),
        )

        def sweep(number: Array, carry: tuple[Any, Any]) -> Any:
            return step(jax.random.fold_in(chain_key, number), carry[0], tuning, data)

        def keep(slot: Array, carry: tuple[Any, Any, Record]) -> tuple[Any, Any, Record]:
            state, info, (draws, sums) = carry
            first = span.first + slot * span.thin
            state, info = lax.fori_loop(first, first + span.thin, sweep, (state, info))
            new = record(state, data)
            draws = jax.tree.map(lambda kept, draw: kept.at[slot].set(draw), draws, new.draws)
            return state, info, Record(draws, jax.tree.map(jnp.add, sums, new.averages))

        empty = Record(_zeros(shapes.draws, room), _zeros(shapes.averages))
        start = state, _zeros(info), empty
        state, info, kept = lax.fori_loop(jnp.zeros_like(span.records), span.records, keep, start)
        return Chunk(state, info, kept.draws, kept.averages, all_finite((state, kept)))

    return jit(partial(over_chains, advance), platform)


@lru_cache(maxsize=32)
def adapter(kernel: Kernel, platform: str) -> Any:
    """Compile `(tuning, states of each group, infos of each group) -> tuning`."""

    def adapt(tuning: Any, states: list[Any], infos: list[Any]) -> Any:
        assert kernel.adapt is not None
        return kernel.adapt(tuning, join(states), join(infos))

    return jit(adapt, platform)


def join(groups: list[Any]) -> Any:
    """Concatenate the groups' trees along the axis of chains."""
    return jax.tree.map(lambda *leaves: jnp.concatenate(leaves), *groups)


def _zeros(shapes: Any, *leading: int) -> Any:
    return jax.tree.map(lambda leaf: jnp.zeros((*leading, *leaf.shape), leaf.dtype), shapes)
