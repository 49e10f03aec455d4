"""From a table to the observations and designs that a regression reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxbayes.data import tables
from jaxbayes.data.formulas import Design, columns_of
from jaxbayes.data.outcomes import PLAIN_CODINGS, event_label
from jaxbayes.data.tables import Values
from jaxbayes.errors import InputError, listing

CELL_SIGNS = [(1, 1), (1, -1), (-1, 1), (-1, -1)]


@dataclass(frozen=True)
class Outcomes:
    """What each row of a table reports: one observation, or a count of each kind.

    Attributes:
        signs: Kind × outcome × row. +1 is the event, -1 its absence and 0 a missing outcome.
        counts: Kind × row, NaN where the row's outcome or count is missing.
        gaps: By column, the rows that cannot be used for want of it.
    """

    signs: NDArray[np.int8]
    counts: Values
    gaps: dict[str, NDArray[np.bool_]]
    notes: list[str]


@dataclass(frozen=True)
class Sample:
    """The usable rows. Each observation has its outcomes, a weight, and a row of the designs.

    Attributes:
        kept: Which rows of the table are in the matrices.
        row: Each observation's row of the matrices.
        signs: Outcome × observation.
        gaps: By column, the rows that lack it.
    """

    kept: NDArray[np.bool_]
    row: NDArray[np.intp]
    signs: NDArray[np.int8]
    weights: Values
    gaps: dict[str, NDArray[np.bool_]]
    notes: list[str]
    designs: Sequence[Design] = ()
    matrices: Sequence[Values] = ()

    @property
    def row_weights(self) -> Values:
        """Count the people in each row of the matrices."""
        return np.bincount(self.row, self.weights).astype(float)

    @property
    def table_row(self) -> NDArray[np.intp]:
        """Locate each observation in the table."""
        return np.flatnonzero(self.kept)[self.row]


def cell_signs(outcomes: int) -> NDArray[np.int64]:
    """Give cell × outcome signs for one outcome or two, with the events first."""
    return np.array(CELL_SIGNS if outcomes == 2 else [(1,), (-1,)])


def single_outcomes(table: pd.DataFrame, names: Sequence[str], events: Sequence[Any]) -> Outcomes:
    """Read outcomes of one person a row. A row is usable if it has any of them."""
    coded = [_code(table, name, event) for name, event in zip(names, events, strict=True)]
    signs = np.array([sign for sign, _ in coded])
    gap = ~signs.any(0)
    notes = [note for _, note in coded]
    if partial := (~signs.all(0) & ~gap).sum():
        notes.append(f"{partial:,} rows have only one of the outcomes, and inform that one alone.")
    return Outcomes(
        signs[None], np.where(gap, np.nan, 1.0)[None], {" and ".join(names): gap}, notes
    )


def events_of_trials(table: pd.DataFrame, events: str, trials: str) -> Outcomes:
    """Read a count of events and a count of trials."""
    had, tried = read_counts(table, events), read_counts(table, trials)
    if (excess := had > tried).any():
        raise InputError(f"{events!r} is larger than {trials!r} in {tables.rows_named(excess)}.")
    signs = np.broadcast_to(np.int8([1, -1])[:, None, None], (2, 1, len(table)))
    note = f"Each row counts events ({events}) among trials ({trials})."
    return Outcomes(
        signs,
        np.array([had, tried - had]),
        {events: np.isnan(had), trials: np.isnan(tried)},
        [note],
    )


def cell_counts(table: pd.DataFrame, names: Sequence[str], columns: Sequence[str]) -> Outcomes:
    """Read the four cells of a 2 × 2 table in each row."""
    counts = np.array([read_counts(table, name) for name in columns])
    signs = np.broadcast_to(np.array(CELL_SIGNS, np.int8)[..., None], (4, 2, len(table)))
    meanings = "both outcomes", f"{names[0]} only", f"{names[1]} only", "neither"
    listed = ", ".join(
        f"{meaning} ({name})" for meaning, name in zip(meanings, columns, strict=True)
    )
    return Outcomes(
        signs,
        counts,
        dict(zip(columns, np.isnan(counts), strict=True)),
        [f"Each row counts people with {listed}."],
    )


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
    table: pd.DataFrame, outcomes: Outcomes, weights: str | None, texts: Sequence[str]
) -> Sample:
    """Leave out the rows that lack an outcome, a weight or a column of these formulas."""
    gaps, counts = dict(outcomes.gaps), outcomes.counts
    if weights is not None:
        frequencies = read_counts(table, weights)
        gaps[weights], counts = np.isnan(frequencies), counts * frequencies
    gaps |= tables.gaps(table, columns_of(*texts))
    kept = tables.complete_rows(gaps, counts.sum(0) > 0)
    row, kind = np.nonzero(counts[:, kept].T)
    signs, people = outcomes.signs[:, :, kept][kind, :, row].T, counts[:, kept][kind, row]
    standing = "" if people.sum() == kept.sum() else f", standing for {people.sum():,.0f} in all"
    notes = [f"{kept.sum():,} rows were analysed{standing}.", *outcomes.notes]
    return Sample(kept, row, signs, people, gaps, notes)


def _code(table: pd.DataFrame, name: str, event: str | None) -> tuple[NDArray[np.int8], str]:
    """Turn a two-valued column into signs, and say which value is the event."""
    codes, distinct = pd.factorize(tables.column(table, name))
    labels = tables.labels(distinct)
    spelling = {label.casefold(): label for label in labels if label}
    values = sorted(spelling.values())
    if len(spelling) > 2 or any(
        isinstance(value, float) and value % 1 for value in distinct.tolist()
    ):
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
    signs = np.array(
        [*((1 if label.casefold() == chosen else -1) if label else 0 for label in labels), 0],
        np.int8,
    )
    return signs[codes], f"The event is {name} = {spelling[chosen]}."
