"""From a file or a frame to a table, with what the user declared applied to it."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from jaxbayes.data import recoding
from jaxbayes.data.declarations import ALL, Declarations, by_column
from jaxbayes.data.files.formats import Layout, read_file, refuse_subheadings
from jaxbayes.data.frames import plain_frame, refuse_repeated, with_columns
from jaxbayes.data.names import respellings
from jaxbayes.data.tables import TableLike
from jaxbayes.data.value_labels import are_categories, as_codes, as_labels
from jaxbayes.errors import InputError, require_known

type Declared = Sequence[object] | Mapping[str, object]


def read_table(
    path: TableLike,
    *,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
    skip_rows: int | None = None,
    sheet: str | None = None,
    missing: Declared = (),
    real: Declared = (),
    ordered: Declared = (),
    day_first: bool | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, Parquet, SPSS or Stata file, or take a pandas or polars frame.

    The frame carries what was declared, and a fit of it applies that to new tables too. Labelled
    codes of SPSS and Stata become ordered categories. A column stays text if numbers would merge
    some of its cells, as 1.1 and 1.10, or drop leading zeros.

    Args:
        separator, decimal, skip_rows: By default, they are found from the file.
        sheet: The sheet of a workbook that has several with data.
        missing: Codes or labels that mean no answer: a list for all columns, or lists by column.
        real: In the same form, values that only look like missing codes or like one another.
            True in place of a column's list vouches for all of it.
        ordered: Labels from lowest to highest, by column; or a list of such scales, each of
            which applies to every column that mostly holds its labels.
        day_first: How to read dates such as 01/02/2024, where no other date tells.
    """
    keys: dict[str, Any] = {"missing": missing, "real": real, "ordered": ordered}
    layout = Layout(separator, decimal, encoding, skip_rows, sheet)
    table = open_table(path, day_first=day_first, **keys, **vars(layout))
    require_declared_columns(keys, table)
    return _with_value_labels(table)


def require_declared_columns(keys: Mapping[str, object], *frames: pd.DataFrame) -> None:
    """Refuse `missing` or `ordered` for a column that none of these tables has."""
    for given in (keys.get("missing"), keys.get("ordered")):
        if isinstance(given, Mapping):
            names, columns = list(map(str, given)), [name for each in frames for name in each]
            found = respellings(columns, names).values()
            for name in (name for name in names if name not in (*found, ALL)):
                require_known(name, columns, "column")


def as_frame(data: TableLike) -> pd.DataFrame:
    """Return any accepted table as a pandas frame, with the codes of any labelled columns."""
    table = open_table(data)
    refuse_repeated(table.columns)
    labels = Declarations.of(table).value_labels
    return with_columns(
        table, {name: as_codes(table[name], labels[name]) for name in labels if name in table}
    )


def open_table(
    source: TableLike,
    names: Collection[str] = (),
    labels: Collection[str] | None = None,
    remembered: Declarations | None = None,
    *,
    missing: Declared = (),
    real: Declared = (),
    ordered: Declared = (),
    day_first: bool | None = None,
    **layout: Any,
) -> pd.DataFrame:
    """Open a table under the keys of `read_table`, which may name columns that it lacks.

    Args:
        names: Columns to find in any letter case, and to call by these names.
        labels: Columns whose spelling matters, if that is known.
        remembered: What was declared of an earlier table.
    """
    if not isinstance(day_first, bool | None):
        raise InputError(f"day_first must be true or false, not {day_first!r}.")
    given = Declarations(
        by_column("missing", missing), by_column("real", real), day_first=day_first
    )
    remembered, marks = remembered or Declarations(), Layout(**layout)
    if isinstance(source, str | os.PathLike):
        source = read_file(Path(source), marks, labels, remembered | given)
        table = plain_frame(source)
    else:
        refuse_subheadings(table := plain_frame(source))
    spelling = respellings(table.columns, names)
    own = _carried(table).renamed(spelling) | Declarations(
        marks=marks.decimal, decimal=marks.decimal
    )
    table = table.rename(columns=spelling) if spelling else table
    refuse_repeated(table.columns, names)

    def as_in_table(declared: Declarations) -> Declarations:
        keys = [*declared.missing, *declared.real, *declared.ordered]
        found = respellings(table.columns, keys)
        return declared.renamed({key: name for name, key in found.items()} | spelling)

    # The frame's own declarations were applied when it was read, and it may have changed since.
    known = Declarations(real=own.real, value_labels=own.value_labels, day_first=own.day_first)
    pending = as_in_table(remembered) | known | as_in_table(given)
    table, blanked = recoding.without_codes(table, pending)
    scales = as_in_table(Declarations(ordered=recoding.scales_by_column(table, ordered, pending)))
    table, ranked = recoding.in_order(table, pending | scales)
    declared = own | pending | scales
    return declared.noting(*blanked, *ranked).on(table)


def _with_value_labels(table: pd.DataFrame) -> pd.DataFrame:
    """Show labelled categories by their labels."""
    declared = Declarations.of(table)
    named = {
        name: as_labels(table[name], labels)
        for name, labels in declared.value_labels.items()
        if name in table and name not in declared.ordered and are_categories(table[name], labels)
    }
    return replace(declared, shown=list(named)).on(with_columns(table, named))


def _carried(table: pd.DataFrame) -> Declarations:
    """A column that was shown as labels and now holds numbers has been recoded by the user."""
    declared = Declarations.of(table)
    recoded = {
        name for name in declared.shown if name in table and table[name].dtype.kind in "biuf"
    }
    labels = {name: own for name, own in declared.value_labels.items() if name not in recoded}
    return replace(declared, value_labels=labels, shown=[])
