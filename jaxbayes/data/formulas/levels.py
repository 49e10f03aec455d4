"""The groups of rows that a formula's factors form, whatever their coding."""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.arrays import BooleanArray

from jaxbayes.data.formulas.coding import Evaluated
from jaxbayes.data.formulas.columns import SLAB_ROWS
from jaxbayes.data.formulas.terms import Term
from jaxbayes.data.formulas.values import Labels, Value, numbers


def groupings(terms: Sequence[Term], values: Evaluated) -> list[NDArray[np.intp]]:
    """Number the rows by the levels of each factor, and by the cells of each interaction of them.

    A column of two values counts as a factor, and so does a set of dummies. Groupings that are the
    same come once.
    """
    levels = {factor.name: levels_of(value) for factor, value in values.items()}
    levels |= _dummy_sets(
        {name: codes for name, codes in levels.items() if codes is not None and codes.max() == 1}
    )

    def every() -> Iterator[NDArray[np.intp]]:
        for term in terms:
            if own := [codes for each in term if (codes := levels[each.name]) is not None]:
                yield from own
                yield cells_of(own)

    return list({hash(codes.tobytes()): codes for codes in every()}.values())


def cells_of(groupings: Sequence[NDArray[np.intp]]) -> NDArray[np.intp]:
    """Number the rows by their combination of levels."""
    return reduce(lambda cells, codes: _numbered(cells * len(codes) + codes), groupings)


def _dummy_sets(flags: dict[str, NDArray[np.intp]]) -> dict[str, NDArray[np.intp]]:
    """Give the levels of the factor that some two-valued columns spell, its reference among them.

    Each pair of those has an empty cell, and together they have one more cell than columns.
    """
    if len(flags) < 2:
        return {}
    from scipy.sparse.csgraph import connected_components

    matrix, names = np.array(list(flags.values()), bool), np.array(list(flags))
    slabs = (
        matrix[:, at : at + SLAB_ROWS].astype(float) for at in range(0, matrix.shape[1], SLAB_ROWS)
    )
    both: Any = sum(slab @ slab.T for slab in slabs)
    ones = np.diag(both)
    # Every column is 0 in the first row, so that cell is never empty.
    count, member = connected_components((both == 0) | (both == ones) | (both == ones[:, None]))
    found: dict[str, NDArray[np.intp]] = {}
    for own in (names[member == number].tolist() for number in range(count)):
        if (cells := cells_of([flags[name] for name in own])).max() == len(own):
            found |= dict.fromkeys(own, cells)
    return found


def levels_of(value: Value) -> NDArray[np.intp] | None:
    """Number the rows by the value of a factor, unless that is continuous."""
    if isinstance(value, Labels):
        return _numbered(value.codes)
    if not isinstance(value, np.ndarray | BooleanArray):
        return None
    values = numbers(value)
    if len(np.unique(values[:100])) > 2:
        return None
    differs = values != values[0]
    other = values[differs.argmax()]
    return differs.astype(np.intp) if (values == other).sum() == differs.sum() else None


def _numbered(values: Any) -> NDArray[np.intp]:
    """Number values in the order of their first rows, which no recoding changes."""
    return np.asarray(pd.factorize(values)[0])
