"""Masks on observed sites: those that a model sets, and those of NumPy's masked arrays."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jaxtyping import Array, ArrayLike, PyTree
from numpyro.primitives import Messenger

from jaxbayes.data.tables import Flags
from jaxbayes.errors import InputError
from jaxbayes_kernels.numpyro_samplers import Site

MOST_FILLINGS = 12
WRAPPERS = dist.MaskedDistribution, dist.ExpandedDistribution, dist.Independent


class Masking(Messenger):
    """Hide the flagged values of some sites, and the masked ones of any that a site observes."""

    def __init__(self, hidden: Mapping[str, ArrayLike]) -> None:
        self.hidden = hidden
        super().__init__()

    def process_message(self, site: Site) -> None:
        if site["type"] != "sample":
            return
        hidden = self.hidden.get(site["name"])
        if isinstance(value := site["value"], np.ma.MaskedArray):
            hidden = np.ma.getmaskarray(value) | (False if hidden is None else hidden)
            site["value"] = filled(value, 0)
        if hidden is not None:
            site["own_batch_shape"] = site["fn"].batch_shape
            site["fn"] = _masked(site["fn"], jnp.logical_not(hidden))


def event_axes(distribution: dist.Distribution) -> tuple[int, ...]:
    """Give the axes of a value that make one term of the density."""
    return tuple(range(-distribution.event_dim, 0))


def counted(distribution: dist.Distribution) -> Flags:
    """Flag the values that count in a density. The flags broadcast to the distribution's shape."""
    if isinstance(distribution, dist.MaskedDistribution):
        own = np.expand_dims(distribution._mask, event_axes(distribution))
        return np.asarray(own & counted(distribution.base_dist))
    return counted(distribution.base_dist) if isinstance(distribution, WRAPPERS) else np.array(True)


def counted_events(distribution: dist.Distribution) -> Flags:
    """Flag the terms of a density in which some value counts."""
    flags = np.broadcast_to(counted(distribution), distribution.shape())
    return np.asarray(flags.any(event_axes(distribution)))


def unmasked(distribution: dist.Distribution) -> dist.Distribution:
    """Give a distribution without its masks."""
    inner, shape = innermost(distribution), distribution.shape()
    expanded = inner.expand(shape[: len(shape) - inner.event_dim])
    return expanded.to_event(distribution.event_dim - inner.event_dim)


def innermost(distribution: dist.Distribution) -> dist.Distribution:
    """Look through masks, plates and `to_event`."""
    while isinstance(distribution, WRAPPERS):
        distribution = distribution.base_dist
    return distribution


def has_masks(arguments: PyTree) -> bool:
    """Say whether any value among some arguments is masked."""
    return any(map(np.ma.is_masked, jax.tree.leaves(arguments)))


def filled[Tree](arguments: Tree, turn: int) -> Tree:
    """Put a value that is seen elsewhere in each masked array under its mask, another each turn.

    Turn 0 takes the highest, and turn 1 the lowest.
    """

    def fill(leaf: object) -> object:
        if not isinstance(leaf, np.ma.MaskedArray):
            return leaf
        seen = np.unique(leaf.compressed())
        if len(seen) < 2:
            seen = np.union1d(seen, np.arange(2).astype(leaf.dtype))
        some = seen[np.linspace(0, len(seen) - 1, min(len(seen), MOST_FILLINGS)).astype(int)]
        return leaf.filled(some[(turn - 1) % len(some)])

    return jax.tree.map(fill, arguments)


def require_whole_events(name: str, distribution: dist.Distribution, hidden: ArrayLike) -> None:
    """Refuse a mask on a part of a vector whose entries depend on each other."""
    if (~counted(_masked(distribution, ~np.asarray(hidden))) & ~np.asarray(hidden)).any():
        raise InputError(
            f"A part of a joint observation of {name!r} is masked. Mask all of it, or give the "
            f"missing entries a site of their own."
        )


def _masked(distribution: dist.Distribution, shown: Array | Flags) -> dist.Distribution:
    inner = distribution
    while isinstance(inner, dist.ExpandedDistribution):
        inner = inner.base_dist
    if isinstance(inner, dist.Independent):
        independent = _masked(inner.base_dist, shown).to_event(inner.reinterpreted_batch_ndims)
        shape = jnp.broadcast_shapes(independent.batch_shape, distribution.batch_shape)
        return independent.expand(shape)
    return distribution.mask(shown.all(event_axes(distribution)))
