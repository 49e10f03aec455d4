"""From a file or a frame to a table, with what the user declared applied to it."""

import os
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

import pandas as pd

from jaxbayes.data import recoding
from jaxbayes.data.declarations import ALL, Declarations, by_column
from jaxbayes.data.files.formats import Declared, ReadOptions, read_file, refuse_subheadings
from jaxbayes.data.frames import plain_frame, refuse_repeated, with_columns
from jaxbayes.data.names import respellings
from jaxbayes.data.tables import TableLike
from jaxbayes.data.value_labels import are_categories, as_codes, as_labels
from jaxbayes.errors import require_known

AS_FOUND = ReadOptions()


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
        path: A file, or a frame.
        separator, decimal: The marks between fields and within numbers. By default, the file's.
        encoding: That of a CSV or TSV file, such as "cp1252".
        skip_rows: How many lines stand above the header. By default, they are found.
        sheet: The sheet of a workbook that has several with data.
        missing: Codes or labels that mean no answer: a list for all columns, or lists by column.
        real: In the same form, values that only look like missing codes or like one another.
            True in place of a column's list vouches for all of it.
        ordered: Labels from lowest to highest, by column; or a list of such scales, each of
            which applies to every column that mostly holds its labels.
        day_first: How to read dates such as 01/02/2024, where no other date tells.

    Example:
        table = jb.read_table("survey.csv", missing={"age": [999]}, ordered=[["no", "mild", "bad"]])
    """
    layout = separator, decimal, encoding, skip_rows, sheet
    options = ReadOptions(*layout, missing, real, ordered, day_first)
    require_declared_columns(options, table := open_table(path, options=options))
    declared = Declarations.of(table)
    shown = {
        name: as_labels(table[name], labels)
        for name, labels in declared.value_labels.items()
        if name in table and name not in declared.ordered and are_categories(table[name], labels)
    }
    return replace(declared, shown=list(shown)).on(with_columns(table, shown))


def require_declared_columns(options: ReadOptions, *frames: pd.DataFrame) -> None:
    """Refuse `missing` or `ordered` for a column that none of these tables has."""
    for given in (options.missing, options.ordered):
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
    options: ReadOptions = AS_FOUND,
) -> pd.DataFrame:
    """Open a table under some `options`, which may name columns that it lacks.

    Args:
        names: Columns to find in any letter case, and to call by these names.
        labels: Columns whose spelling matters, if that is known.
        remembered: What was declared of an earlier table.
    """
    missing, real = by_column("missing", options.missing), by_column("real", options.real)
    given = Declarations(missing, real, day_first=options.day_first)
    remembered = remembered or Declarations()
    if isinstance(source, str | os.PathLike):
        table = plain_frame(read_file(Path(source), options, labels, remembered | given))
    else:
        refuse_subheadings(table := plain_frame(source))
    spelling = respellings(table.columns, names)
    marks = Declarations(marks=options.decimal, decimal=options.decimal)
    own = _carried(table).renamed(spelling) | marks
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
    ordered = recoding.scales_by_column(table, options.ordered, pending)
    pending |= as_in_table(Declarations(ordered=ordered))
    table, ranked = recoding.in_order(table, pending)
    return (own | pending).noting(*blanked, *ranked).on(table)


def _carried(table: pd.DataFrame) -> Declarations:
    """A column that was shown as labels and now holds numbers has been recoded by the user."""
    declared = Declarations.of(table)
    recoded = {
        name for name in declared.shown if name in table and table[name].dtype.kind in "biuf"
    }
    labels = {name: own for name, own in declared.value_labels.items() if name not in recoded}
    return replace(declared, value_labels=labels, shown=[])
