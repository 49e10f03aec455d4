"""A table's columns by what they could be, for a model's guess at its arguments."""

import itertools
import re
from functools import cached_property

import numpy as np
import pandas as pd

from jaxbayes.data import choosing, dates, tables
from jaxbayes.data.columns import Kind, typed
from jaxbayes.data.names import CLOCK, PERSON, REPEAT, TRAIT
from jaxbayes.data.outcomes import event_label
from jaxbayes.data.screening.codes import likely_codes
from jaxbayes.errors import InputError

FEW_VALUES = 6


class Columns:
    """A table's columns by kind. Each is handed out once."""

    def __init__(self, table: pd.DataFrame) -> None:
        # A model refuses a column whose name is repeated.
        self.table, self.free = table, [name for name in table if not REPEAT.search(name)]
        # An export's dates can still be a diary's time.
        self.remove([name for name in choosing.exported(table) if not dates.are_dates(table[name])])

    def take(self, pattern: str, among: list[str] | None = None) -> str | None:
        """Take the first column whose name matches a pattern, in any case."""
        for name in self.free if among is None else among:
            if re.search(pattern, name, re.IGNORECASE):
                self.free.remove(name)
                return name
        return None

    def need(self, pattern: str, what: str, among: list[str] | None = None) -> str:
        """Take a column by its name, or else the first of those that could serve."""
        found = self.take(pattern, among) or self.take("", among)
        if found is None:
            raise InputError(f"The table has no column that could be {what}.")
        return found

    def remove(self, names: list[str]) -> None:
        """Take these columns."""
        self.free = [name for name in self.free if name not in names]

    def numeric(self) -> list[str]:
        """Name the free columns of numbers, or of ordered labels, that vary."""
        return [name for name in self.free if name in self._varying]

    def identifiers(self) -> list[str]:
        """Name the free columns that number the rows or the people, any with a name first."""
        found = [name for name in self.free if name in self._identifying]
        return sorted(found, key=lambda name: not re.search(PERSON, name, re.IGNORECASE))

    def measures(self) -> list[str]:
        """Name the `numeric` columns that are no ids, row numbers, dates or parts of the design."""
        return [
            name
            for name in self.numeric()
            if name not in self._identifying
            and not choosing.describes_design(self.table[name])
            and not re.fullmatch(CLOCK, name, re.IGNORECASE)
        ]

    def counts(self) -> list[str]:
        """Name the `measures` that could count people."""
        whole = (name for name in self.measures() if self.table[name].dtype.kind in "iu")
        return [name for name in whole if self.table[name].min() >= 0]

    def binary(self) -> list[str]:
        """Name the free columns of 0 and 1 or the like, from the ends, where outcomes stand."""
        inwards = dict.fromkeys(itertools.chain(*zip(self.free, self.free[::-1], strict=True)))

        def has_event(name: str) -> bool:
            seen = {each.casefold() for each in tables.distinct(self.table[name])[1]}
            seen -= {each.casefold() for each in (*tables.GAP_SPELLINGS, *self._codes(name))}
            return len(seen) == 2 and event_label(self.table, name, seen, None) in seen

        found = [name for name in inwards if self.table[name].nunique() <= 5 and has_event(name)]
        return sorted(found, key=lambda name: bool(TRAIT.fullmatch(name)))

    def term(self, name: str) -> str:
        """Write a column for a formula: as a factor, if it has few values and one is like "3+"."""
        cells = self.table[name]
        is_factor = cells.dtype == "str" and cells.nunique() <= FEW_VALUES
        return f"C({in_formula([name])})" if is_factor else in_formula([name])

    def without_codes(self, name: str) -> tables.Values:
        """Give a column's numbers, less those that look like missing codes."""
        values = tables.numbers(typed(self.table, {name: Kind.NUMBER})[name])
        return values[~np.isin(tables.labels(values), self._codes(name))]

    @cached_property
    def _varying(self) -> set[str]:
        return {
            name
            for name, cells in self.table.items()
            if (getattr(cells.dtype, "ordered", False) or choosing.holds_numbers(cells))
            and cells.nunique() > 1
        }

    @cached_property
    def _identifying(self) -> set[str]:
        table, among = self.table, self.table.shape[1]
        return {name for name in table if choosing.identifies_rows(table[name], among)}

    def _codes(self, name: str) -> list[str]:
        return likely_codes(self.table[[name]], {name: Kind.NUMBER}).get(name, [])


def in_formula(names: list[str]) -> str:
    """Write column names for a formula."""
    return " + ".join(name if name.isidentifier() else f"`{name}`" for name in names)
