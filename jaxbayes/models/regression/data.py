"""From a table to the observations that a regression reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxbayes.data import tables
from jaxbayes.data.formulas import Design, columns_of
from jaxbayes.data.outcomes import PLAIN_CODINGS, event_label
from jaxbayes.data.tables import Flags, Positions, Values
from jaxbayes.errors import InputError, listing

# Outcome × observation, as the kernels take them. Binary outcomes are signs.
type Outcomes = NDArray[np.int8] | Values


class Observations(NamedTuple):
    """What each row of a table reports: one observation, or a count of each kind.

    Attributes:
        outcomes: Kind × outcome × row.
        counts: Kind × row, NaN where the row's outcome or count is missing.
        gaps: By column, the rows that cannot be used for want of it.
    """

    outcomes: Outcomes
    counts: Values
    gaps: dict[str, Flags]
    notes: list[str]


@dataclass(frozen=True)
class Sample:
    """The usable rows. Each observation has its outcomes, a weight, and a row of the matrices.

    Attributes:
        kept: Which rows of the table are in the matrices.
        row: Each observation's row of the matrices.
        gaps: By column, the rows that lack it.
    """

    kept: Flags
    row: Positions
    outcomes: Outcomes
    weights: Values
    gaps: dict[str, Flags]
    notes: list[str]
    designs: Sequence[Design] = ()
    matrices: Sequence[Values] = ()

    @property
    def row_weights(self) -> Values:
        """Count the people in each row of the matrices."""
        return np.bincount(self.row, self.weights).astype(float)


def read_signs(table: pd.DataFrame, name: str, event: str | None) -> tuple[NDArray[np.int8], str]:
    """Turn a two-valued column into signs, and say which value is the event."""
    codes, distinct = pd.factorize(tables.column(table, name))
    labels = tables.labels(distinct)
    spelling = {label.casefold(): label for label in labels if label}
    values = sorted(spelling.values())
    fractions = any(isinstance(value, float) and value % 1 for value in distinct.tolist())
    if len(spelling) > 2 or fractions:
        frequent = pd.Series([*labels, ""]).str.casefold().take(codes)
        usual = [*PLAIN_CODINGS, *PLAIN_CODINGS.values(), ""]
        odd = ~frequent.isin(usual).to_numpy()
        first = tables.rows_named(odd & (odd.cumsum() == 1))
        where = f", the first unusual one in {first}" if odd.any() else ""
        raise InputError(
            f"The outcome {name!r} must have two values, such as 0 and 1, and has "
            f"{listing(values)}{where}. For counts of events, give `trials`."
        )
    if len(spelling) < 2:
        raise InputError(
            f"The outcome {name!r} never varies: it has only {listing(values) or 'gaps'}."
        )
    if (chosen := event_label(table, name, spelling, event)) not in spelling:
        raise InputError(
            f"The outcome {name!r} has the values {values[0]!r} and {values[1]!r}. Which is the "
            f"event? Say so with `event`."
        )
    signs = [(1 if label.casefold() == chosen else -1) if label else 0 for label in labels]
    return np.array([*signs, 0], np.int8)[codes], f"The event is {name} = {spelling[chosen]}."


def read_counts(table: pd.DataFrame, name: str) -> Values:
    """Read a column of whole numbers from zero up."""
    values = tables.numbers(tables.column(table, name))
    if (bad := (values < 0) | (np.abs(values - values.round()) > 1e-9)).any():
        raise InputError(
            f"Column {name!r} must count people in whole numbers, and holds "
            f"{listing(values[bad].tolist(), 3)} ({tables.rows_named(bad)}). Proportions and "
            f"survey weights are not counts: as counts they would give wrong intervals."
        )
    return values.round()


def read_sample(
    table: pd.DataFrame, seen: Observations, weights: str | None, texts: Sequence[str]
) -> Sample:
    """Leave out the rows that lack an outcome, a weight or a column of these formulas."""
    gaps, counts = dict(seen.gaps), seen.counts
    if weights is not None:
        frequencies = read_counts(table, weights)
        gaps[weights], counts = np.isnan(frequencies), counts * frequencies
    gaps |= tables.gaps(table, columns_of(*texts))
    kept = tables.complete_rows(gaps, counts.sum(0) > 0)
    row, kind = np.nonzero(counts[:, kept].T)
    outcomes, people = seen.outcomes[:, :, kept][kind, :, row].T, counts[:, kept][kind, row]
    standing = "" if people.sum() == kept.sum() else f", standing for {people.sum():,.0f} in all"
    notes = [f"{kept.sum():,} rows were analysed{standing}.", *seen.notes]
    return Sample(kept, row, outcomes, people, gaps, notes)
