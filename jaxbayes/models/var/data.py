"""From a table to runs of evenly spaced entries, with the gaps in them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from jaxbayes.data import choosing, dates, tables
from jaxbayes.data.declarations import Declarations
from jaxbayes.data.formulas import Design
from jaxbayes.data.tables import Flags, Positions, Values
from jaxbayes.errors import InputError
from jaxbayes.models.var.spec import VarSpec

# A diary with more absent times than this for each entry has the wrong unit of time.
MOST_ABSENT = 20


@dataclass(frozen=True)
class Entries:
    """One row for each time of each run, in order. Every array runs over those rows.

    Attributes:
        person: The row's position among `subjects`.
        run: Numbers the runs, rising from each to the next.
        day: The number in the first column of `within`, or NaN.
        values: Row × series, with NaN for gaps.
        source: The table's row, or -1 for an absent time.
    """

    subjects: list[int | str]
    person: Positions
    run: Positions
    time: Values
    day: Values
    values: Values
    source: Positions

    @cached_property
    def observed(self) -> Flags:
        """Flag the rows that hold any value."""
        return np.asarray(np.isfinite(self.values).any(1))

    @cached_property
    def place(self) -> Positions:
        """Count the rows before each in its run."""
        return np.arange(len(self.run)) - np.searchsorted(self.run, self.run)

    def take(self, rows: Flags | Positions) -> Self:
        """Keep some rows, and all the subjects' labels."""
        names = "person", "run", "time", "day", "values", "source"
        return replace(self, **{name: getattr(self, name)[rows] for name in names})

    def with_values(self, values: Values) -> Self:
        """Put other values in, and let `source` number the rows as they now stand."""
        return replace(self, values=values, source=np.arange(len(values)))

    def within_run(self, rows: Positions, lags: int) -> Flags:
        """Flag which lagged values of the entry after each of some rows lie in that row's run."""
        return (self.place[rows, None] >= np.arange(lags)).repeat(self.values.shape[1], 1)

    def with_present_people(self) -> Self:
        """Drop the labels of people who have no row."""
        present, person = np.unique(self.person, return_inverse=True)
        return replace(self, subjects=[self.subjects[at] for at in present], person=person)


class Diaries(NamedTuple):
    """A table's entries, the time between neighbours, and what was done to get them."""

    entries: Entries
    step: int
    notes: list[str]
    cautions: list[str]


def default_series(model: VarSpec, table: pd.DataFrame) -> tuple[list[str], list[str]]:
    """Take every other column of measurements, and note the numbers that were passed over."""
    person = tables.column(table, model.subject)
    clock = [tables.column(table, name) for name in (*model.within, model.time)]
    labelled = Declarations.of(table).value_labels
    numeric = {
        name: table[name]
        for name in table.columns.drop(model.used_columns(), errors="ignore")
        if name in labelled or choosing.holds_numbers(table[name])
    }
    exported = choosing.exported(table)
    others = [
        name
        for name, cells in numeric.items()
        if name in exported
        or not choosing.is_measure(cells)
        or choosing.follows_schedule(cells, person, clock)
    ]
    if len(others) == len(numeric):
        raise InputError("No column holds numbers that change within a person. List the `series`.")
    return [name for name in numeric if name not in others], choosing.passed_over(others, "series")


def read_entries(
    model: VarSpec, table: pd.DataFrame, step: int | None = None, beyond: int = 0
) -> Diaries:
    """Read a table. Each run reaches `beyond` rows past its last observed one.

    `step` is the time between neighbouring entries; by default, the largest that fits them all.
    """
    gaps = tables.gaps(table, [model.subject, model.time, *model.within])
    placed = tables.complete_rows(gaps)
    values = tables.matrix(table, model.names)
    person, subjects = tables.identities(table[model.subject])
    cautions = tables.left_out(gaps, placed)
    time = _times(table[model.time])
    keys = [_run_key(table[name], person, time) for name in model.within]
    rows = np.flatnonzero(placed)
    rows = rows[np.lexsort([each[rows] for each in (time, *keys[::-1], person)])]
    run = np.append(0, np.any([np.diff(each[rows]) != 0 for each in (person, *keys)], 0).cumsum())
    interval = np.where(np.diff(run) > 0, -1, np.diff(time[rows])).astype(np.int64)

    notes, firsts = [], np.append(True, interval != 0)
    if not firsts.all():
        if not model.average_repeats:
            repeated = np.isin(np.arange(len(table)), rows[~firsts | np.append(~firsts[1:], False)])
            raise InputError(
                f"A person has the same {model.time!r} more than once "
                f"({tables.rows_named(repeated)}). If times start again each day, name that column "
                "in `within`. To average repeated entries, pass average_repeats=True."
            )
        values = values.copy()
        values[rows[firsts]] = pd.DataFrame(values[rows]).groupby(firsts.cumsum()).mean()
        notes.append(
            f"{(~firsts).sum():,} repeated entries were averaged with the first at their time."
        )
        rows, run = rows[firsts], run[firsts]
    step = step or int(np.gcd.reduce(interval[interval > 0])) or 1
    if (interval[interval > 0] % step).any():
        raise InputError(
            f"The fit's entries were {step} apart in {model.time!r}, and these are not."
        )
    if step > 1:
        notes.append(f"Entries are {step} apart in {model.time!r}, and that is one lag.")

    by_day = len(keys) == 1 and _is_measured(table[model.within[0]])
    days = keys[0] if by_day else np.full(len(table), np.nan)
    given = Entries(subjects, person[rows], run, time[rows], days[rows], values[rows], rows)
    if not given.observed.any():
        raise InputError("No row holds a value of any series.")
    entries = _on_grid(given, step, beyond, model.time).with_present_people()
    if absent := len(subjects) - len(entries.subjects):
        notes.append(f"People left out for having no entry: {absent:,}.")
    return Diaries(entries, step, notes, cautions)


def one_person(model: VarSpec, table: pd.DataFrame, subject: object) -> tuple[object, pd.DataFrame]:
    """Give a subject's label and rows; for None, those of the longest diary."""
    person, labels = tables.identities(tables.column(table, model.subject))
    if subject is None:
        filled = table[model.names].notna().any(axis=1) & (person >= 0)
        at = int(np.bincount(person[filled]).argmax())
    else:
        at = tables.locate(subject, labels, "subject")
    return labels[at], table[person == at]


def covariate_rows(design: Design, table: pd.DataFrame, entries: Entries) -> Values:
    """Give row × term without the intercept. A gap takes the value of a run that has just one."""
    matrix = np.pad(design.all_rows(table)[:, 1:], [(0, 1), (0, 0)], constant_values=np.nan)
    rows = pd.DataFrame(matrix[entries.source])
    for name, cells in rows.items():
        for groups in (entries.person, entries.run):
            lowest, highest = (cells.groupby(groups).transform(end) for end in ("min", "max"))
            # One steady run proves nothing: a weekend flag is steady from Monday to Friday.
            if not (lowest < highest).any():
                rows[name] = rows[name].fillna(lowest)
    return rows.to_numpy()


def split_runs(entries: Entries, covariates: Values) -> tuple[Entries, Values]:
    """Start a new run wherever a covariate is unknown, and trim the empty ends."""
    starts = (entries.place == 0) | np.isnan(covariates).any(1)
    entries = replace(entries, run=starts.cumsum())
    seen = pd.Series(entries.observed)
    before, after = (each.groupby(entries.run[each.index]).cummax() for each in (seen, seen[::-1]))
    kept = np.asarray(before & after.sort_index())
    return entries.take(kept), np.nan_to_num(covariates[kept])


def _times(cells: pd.Series) -> Values:
    cells = dates.read(cells).cells
    if cells.dtype.kind == "M":
        return np.floor(dates.days(cells))
    return tables.whole_numbers(tables.numbers(cells), str(cells.name), "whole numbers or dates")


def _is_measured(cells: pd.Series) -> bool:
    return cells.dtype.kind in "iuf" or dates.are_dates(cells)


def _run_key(cells: pd.Series, person: Positions, time: Values) -> Values:
    """Order runs by numbers or dates; those with names, by when they start and then by name."""
    if _is_measured(cells):
        return dates.days(cells)
    codes, names = tables.identities(cells)
    start = pd.Series(time).groupby([person, codes]).transform("min").rank(method="dense")
    return np.asarray(start * len(names) + np.argsort(np.argsort(names))[codes])


def _on_grid(given: Entries, step: int, beyond: int, name: str) -> Entries:
    """Lay each run out from its first observed time to its last, and `beyond`."""
    seen = given.take(given.observed)
    runs, starts = np.unique(seen.run, return_index=True)
    first, last = seen.time[starts], np.maximum.reduceat(seen.time, starts)
    if (total := ((last - first) // step + 1).sum()) > MOST_ABSENT * len(seen.run) + 1000:
        raise InputError(
            f"{name!r} spans {total:,.0f} steps and only {len(seen.run):,} hold entries. Number "
            "the occasions 1, 2, 3 and so on, or mark separate bursts with `within`."
        )
    lengths = ((last - first) // step + 1 + beyond).astype(np.intp)
    offsets = lengths.cumsum() - lengths
    run = np.repeat(np.arange(len(runs)), lengths)
    own = np.searchsorted(runs, given.run).clip(max=len(runs) - 1)
    place = ((given.time - first[own]) // step).astype(np.intp)
    inside = (runs[own] == given.run) & (place >= 0) & (place < lengths[own])
    values, source = np.full((len(run), given.values.shape[1]), np.nan), np.full(len(run), -1)
    cells = (offsets[own] + place)[inside]
    values[cells], source[cells] = given.values[inside], given.source[inside]
    time = first[run] + step * (np.arange(len(run)) - offsets[run])
    person, day = seen.person[starts[run]], seen.day[starts[run]]
    return Entries(given.subjects, person, run, time, day, values, source)
