"""Trees of arrays in the plain form that files and other hosts take. Nothing is pickled."""

import io
import json
from collections.abc import Sequence
from typing import IO, Any

import jax
import numpy as np
from jaxtyping import Array, ArrayLike, PyTree

from jaxbayes_kernels.draws.keys import standard_key

# Arrays by name, and under "header" anything that converts to JSON.
type Bundle = dict[str, Any]


def to_leaves(tree: PyTree) -> list[np.ndarray]:
    """List a tree's arrays on the host, with random keys as their numbers."""
    return [
        np.asarray(jax.random.key_data(leaf) if _is_key(leaf) else leaf)
        for leaf in jax.tree.leaves(tree)
    ]


def from_leaves[Tree](leaves: Sequence[ArrayLike], like: Tree) -> Tree:
    """Undo `to_leaves`, given any tree of the same structure."""
    models, structure = jax.tree.flatten(like)
    return jax.tree.unflatten(
        structure,
        [
            standard_key(jax.numpy.asarray(leaf)) if _is_key(model) else leaf
            for leaf, model in zip(leaves, models, strict=True)
        ],
    )


def numbered(name: str, leaves: Sequence[np.ndarray]) -> Bundle:
    """Name a list of arrays, for a bundle."""
    return {f"{name} {at}": leaf for at, leaf in enumerate(leaves)}


def listed(bundle: Bundle, name: str) -> list[np.ndarray]:
    """Undo `numbered`."""
    count = sum(key.rpartition(" ")[0] == name for key in bundle)
    return [bundle[f"{name} {at}"] for at in range(count)]


def write(bundle: Bundle, file: IO[bytes]) -> None:
    """Write a bundle as an npz archive, whose checksums reveal damage."""
    np.savez(file, allow_pickle=False, **bundle | {"header": json.dumps(bundle.get("header"))})


def read(content: bytes) -> Bundle:
    """Undo `write`."""
    with np.load(io.BytesIO(content), allow_pickle=False) as archive:
        return dict(archive) | {"header": json.loads(archive["header"].item())}


def _is_key(leaf: Array) -> bool:
    return hasattr(leaf, "dtype") and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
