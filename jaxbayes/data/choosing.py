"""Columns that are never chosen as measurements: ids, row numbers and the design of the study."""

import numpy as np
import pandas as pd

from jaxbayes.data import dates, tables
from jaxbayes.data.names import (
    AMOUNT,
    BESIDE_QUALTRICS,
    DESIGN,
    ID_ENDING,
    IDENTIFIER,
    QUALTRICS,
    REDCAP,
    REPEAT,
    SURELY_ID,
)
from jaxbayes.errors import listing

FEWEST_TO_TELL, FEWEST_FOR_SHAPE, PROBED = 10, 30, 2000
# Among more columns than this, some gene's counts will be spread like ids.
MOST_FOR_SHAPE = 200


def identifies_rows(cells: pd.Series, among: int = 1) -> bool:
    """Say whether a column, one `among` so many, numbers the rows or the people."""
    first = cells.head(PROBED).dropna()
    if cells.dtype.kind in "bmM" or len(first) < 3:
        return False
    values = pd.to_numeric(first, "coerce").to_numpy(float)
    if IDENTIFIER.search(name := str(cells.name)) and not (values > np.floor(values)).any():
        # "Patient" is also an item, and "student" an answer: few values, in no order.
        positions, own = pd.factorize(cells.dropna())
        in_blocks = len(own) > 2 and (np.diff(positions) >= 0).all()
        return bool(in_blocks or len(own) > 20 or (len(own) > 2 and SURELY_ID.search(name)))
    if len(first) < FEWEST_TO_TELL or (values != np.floor(values)).any() or not first.is_unique:
        return False
    whole = pd.to_numeric(cells.dropna(), "coerce")
    # Measurements this crowded would have had ten ties.
    crowded = whole.max() - whole.min() < len(whole) * max(1.5, len(whole) / 20)
    issued = among <= MOST_FOR_SHAPE and _seem_issued(np.sort(values), name)
    return bool(whole.is_unique and (whole.is_monotonic_increasing or crowded or issued))


def _seem_issued(values: tables.Values, name: str) -> bool:
    """Ids have one length, and come in runs or spread evenly. Amounts heap up and tail off."""
    digits = {len(f"{value:.0f}") for value in values[[0, -1]]}
    if values[0] < 1000 or AMOUNT.search(name):
        return False
    if ID_ENDING.search(name):
        return len(digits) == 1 or min(digits) > 4
    if len(digits) > 1 or min(digits) < 6 or len(values) < FEWEST_FOR_SHAPE:
        return False
    places = (values - values[0]) / np.ptp(values)
    uneven = abs(places - np.linspace(0, 1, len(places))).max() * len(places) ** 0.5
    in_runs = np.median(np.diff(values)) <= max(1, len(values) / 40)
    return bool(in_runs or (uneven < 2 and 12 * places.var() > 0.75 and (values % 10).any()))


def exported(table: pd.DataFrame) -> list[str]:
    """Name the columns that Qualtrics or REDCap adds to the answers."""
    names = table.columns.str.replace(REPEAT.pattern, "", regex=True)
    added = np.array(names.str.fullmatch(QUALTRICS.pattern))
    if added.any():
        added |= names.str.fullmatch(BESIDE_QUALTRICS.pattern)
    for at in np.flatnonzero(names.str.fullmatch(REDCAP.pattern)):
        # A form is 0, 1 or 2, for complete. A treatment that is complete or not is an answer.
        seen = {*tables.distinct(table.iloc[:PROBED, at])[1]}
        states = seen <= {"0", "1", "2", "Incomplete", "Unverified", "Complete"}
        added[at] = names[at].startswith("redcap_") or (states and not seen <= {"0", "1"})
    return list(table.columns[added])


def describes_design(cells: pd.Series) -> bool:
    """Say whether a column tells where, when or with what weight a row was sampled."""
    return bool(DESIGN.search(str(cells.name))) or dates.are_dates(cells)


def is_measure(cells: pd.Series) -> bool:
    """Say whether a column is none of an id, a row number, a date or a part of the design."""
    return not (describes_design(cells) or identifies_rows(cells))


def passed_over(names: list[str], argument: str) -> list[str]:
    """Note the columns that a default left out, if there are any."""
    note = (
        f"Columns that seem to number the rows or to describe the study's design were not used: "
        f"{listing(names, 12)}. To use one, list the `{argument}`."
    )
    return [note] if names else []


def holds_numbers(cells: pd.Series) -> bool:
    """Say whether a column is one of numbers, though perhaps with a stray cell."""
    return cells.dtype.kind in "biuf" or tables.mostly_numbers(cells)


def follows_schedule(cells: pd.Series, person: pd.Series, clock: list[pd.Series]) -> bool:
    """Say whether a diary's column is fixed by the person, by the occasion, or counts entries."""
    if cells.dtype.kind not in "biuf":
        return False
    return is_fixed_by(cells, [person]) or is_fixed_by(cells, clock) or _counts_on(cells, person)


def is_fixed_by(cells: pd.Series, keys: list[pd.Series]) -> bool:
    """Say whether the rows that share these keys always share a value."""
    # What varies freely shows it in the first rows.
    for rows in (slice(PROBED), slice(None)):
        groups = cells.iloc[rows].groupby([key.iloc[rows].array for key in keys], sort=False)
        if (groups.nunique() > 1).any():
            return False
    return bool((groups.count() - 1).clip(0).sum() >= FEWEST_TO_TELL)


def _counts_on(cells: pd.Series, person: pd.Series) -> bool:
    for rows in (slice(PROBED), slice(None)):
        values = pd.Series(cells.iloc[rows].to_numpy(float, na_value=np.nan))
        own = person.iloc[rows].array[values.notna()]
        rises = values.dropna().groupby(own, sort=False).diff().dropna()
        if (rises > 0).any() and (rises < 0).any():
            return False
    return bool(np.count_nonzero(rises) >= 2 * FEWEST_TO_TELL)
