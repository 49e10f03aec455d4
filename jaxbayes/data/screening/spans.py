"""Where a fit's columns of numbers lay, in figures that are no row's value."""

import base64
import zlib
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from jaxbayes.data import privacy, tables
from jaxbayes.data.tables import Values

BLOCKS = 32
# Bounds move in such shares of the distance between them.
LEAST_MARGIN, ROUNDED_TO = 1 / 8, 1 / 16


class Span(NamedTuple):
    """Bounds that hold all of a column's values, or NaN. Each field may be an array, by column.

    Attributes:
        floor, ceiling: 1 if many rows share the lowest or the highest value, as on a scale.
    """

    low: Values
    high: Values
    floor: Values
    ceiling: Values

    @classmethod
    def of(cls, table: pd.DataFrame, names: Sequence[str]) -> Self:
        """Outline some columns. Those that hold no numbers get no bounds."""
        numeric = {name for name, dtype in tables.dtypes(table).items() if dtype.kind in "iuf"}
        at = [at for at, name in enumerate(names) if name in numeric]
        figures = np.full((len(cls._fields), len(names)), np.nan)
        if at and len(table) >= privacy.FEWEST_ROWS:
            with np.errstate(all="ignore"):
                figures[:, at] = _outlined(*extremes(table, [names[each] for each in at], BLOCKS))
        return cls(*figures)

    def packed(self) -> str:
        """Write this as text, in a few bytes a column."""
        return base64.b64encode(zlib.compress(np.array(self, "<f8").tobytes(), 4)).decode()

    @classmethod
    def unpacked(cls, text: str) -> Self:
        """Read what `packed` wrote."""
        figures = np.frombuffer(zlib.decompress(base64.b64decode(text)), "<f8")
        return cls(*figures.reshape(len(cls._fields), -1))

    def at(self, places: int | list[int]) -> Self:
        """Take one column, or some."""
        return type(self)(*(field[places] for field in self))


def as_matrix(table: pd.DataFrame, names: Sequence[str]) -> Values:
    """Give numeric columns as row × column, unchecked."""
    return table.iloc[:, table.columns.get_indexer(names)].to_numpy(float, na_value=np.nan)


def extremes(table: pd.DataFrame, names: Sequence[str], blocks: int = 1) -> Values:
    """Give the lowest and the highest values, as column × block, of rows dealt out in turn."""

    def uncopied(cells: pd.Series) -> Values:
        plain = isinstance(cells.dtype, np.dtype)
        return (cells.to_numpy() if plain else cells.to_numpy(float, na_value=np.nan))[:, None]

    def of(part: Values) -> Values:
        count = min(blocks, len(part))
        left = len(part) % count
        dealt = part[left:].reshape(-1, count, part.shape[1])
        found = [np.fmin.reduce(dealt), np.fmax.reduce(dealt)]
        for end, own in zip((np.fmin, np.fmax), found, strict=True):
            end(own[:left], part[:left], out=own[:left])
        return np.array([own.T for own in found], float)

    tall = len(table) > 100 * len(names)
    parts = [uncopied(table[name]) for name in names] if tall else [as_matrix(table, names)]
    return np.concatenate(list(map(of, parts)), 1)


def _outlined(lows: Values, highs: Values) -> list[Values]:
    low, high = privacy.lowest(lows), privacy.highest(highs)
    least, most = np.fmin.reduce(lows, 1), np.fmax.reduce(highs, 1)
    width = np.where(high > low, high - low, np.fmax(most - least, 1))
    step = np.exp2(np.floor(np.log2(width * ROUNDED_TO)))

    def widened(bound: Values, end: Values) -> Values:
        """Double a margin above a bound until it holds the end, which so stays unsaid."""
        margin = np.exp2(np.ceil(np.log2(np.fmax((end - bound) / width, LEAST_MARGIN))))
        bound = np.ceil((bound + (end > bound) * margin * width) / step) * step
        return np.where(end <= 0, np.minimum(bound, 0), bound)

    def shared(blocks: Values, end: Values) -> Values:
        return np.asarray((blocks == end[:, None]).sum(1) >= BLOCKS / 4, float)

    bounds = 0 - widened(-low, -least), widened(high, most)
    return [*bounds, shared(lows, least), shared(highs, most)]
