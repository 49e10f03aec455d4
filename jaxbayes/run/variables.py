"""How a kernel's recorded arrays map to named, labelled results."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from jaxbayes_kernels.shapes import evenly_spaced

type Coords = Mapping[str, Sequence[Any]]
# Arrays by variable, with chain and draw as their first axes.
type Draws = dict[str, np.ndarray]


@dataclass(frozen=True)
class Variable:
    """One entry of a kernel's `Record`.

    Attributes:
        dims: The names of its axes, after chain and draw.
        symmetry: A symmetric matrix is recorded as its upper triangle by rows. A correlation
            matrix leaves out the diagonal too.
        headline: Whether the summary lists it and the verdict depends on it.
        most_monitored: Past this many entries, the verdict takes an evenly spaced sample.
        indicator: Its entries are 0 or 1, and are judged by the Monte Carlo error of their means.
        gate: An indicator of the same shape. Only entries where its mean is above ½ are judged.
        most_draws: It is too wide to keep whole. At most this many evenly spaced draws are kept,
            apart from the posterior.
    """

    dims: tuple[str, ...] = ()
    symmetry: Literal["correlation", "covariance"] | None = None
    headline: bool = True
    most_monitored: int | None = None
    indicator: bool = False
    gate: str | None = None
    most_draws: int | None = None

    def shape(self, coords: Coords) -> tuple[int, ...]:
        """Return the shape of one draw in the result."""
        return tuple(len(coords[dim]) for dim in self.dims)

    def positions(self, coords: Coords) -> NDArray[np.intp]:
        """Locate each recorded entry in a flattened draw of the result."""
        shape = self.shape(coords)
        if self.symmetry is None:
            return np.arange(np.prod(shape, dtype=int))
        triangle = np.triu_indices(shape[0], int(self.symmetry == "correlation"))
        return np.ravel_multi_index(triangle, shape)

    def monitored(self, size: int) -> NDArray[np.intp]:
        """Choose, among `size` recorded entries, those that the verdict depends on."""
        return evenly_spaced(size, (self.most_monitored or size) if self.headline else 0)

    def labels(self, name: str, coords: Coords) -> NDArray[np.object_]:
        """Name each recorded entry, as in `corr[age, bmi]`."""
        cells = itertools.product(*([str(value) for value in coords[dim]] for dim in self.dims))
        names = [f"{name}[{', '.join(cell)}]" if cell else name for cell in cells]
        return np.array(names, object)[self.positions(coords)]

    def expand(self, recorded: np.ndarray, coords: Coords) -> np.ndarray:
        """Turn chain × draw × entry into chain × draw × `dims`."""
        shape = self.shape(coords)
        if self.symmetry is None:
            return recorded.reshape(*recorded.shape[:2], *shape).copy()
        source = np.zeros(shape, np.intp)
        source.flat[self.positions(coords)] = np.arange(recorded.shape[-1])
        full = recorded.take(np.maximum(source, source.T), axis=-1)
        if self.symmetry == "correlation":
            full[..., *np.diag_indices(shape[0])] = 1
        return full
