"""The cells of an Excel or OpenDocument sheet."""

import datetime
import re
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
import pyarrow as pa

from jaxbayes.data.declarations import ADVICE
from jaxbayes.data.files.cells import Cells
from jaxbayes.data.files.margins import FIGURES, FOOT_ROWS, HEAD_ROWS, find_header, footnotes
from jaxbayes.data.tables import label
from jaxbayes.errors import InputError, listing, require_known

if TYPE_CHECKING:
    from python_calamine import CalamineSheet


def read_workbook(path: Path, sheet: str | None, skip_rows: int | None) -> Cells:
    """Read the named sheet, or the only one with data. An error such as #DIV/0! stays as text."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            names = book.sheet_names
            names = names if sheet is None else [require_known(sheet, names, "sheet")]
            sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
            sheets = [each for each in sheets if each.height]
            sheets = [each for each in sheets if len(sheets) > 1 and _is_table(each)] or sheets
            if len(sheets) != 1:
                raise InputError(
                    f"{path} has data in the sheets [{listing(each.name for each in sheets)}]. "
                    f"Name one as `sheet`: {ADVICE}."
                )
            rows = sheets[0].to_python(not skip_rows, preserve_errors=True, empty_as_none=True)
    except CalamineError as error:
        raise InputError(f"Cannot read {path}: {error}") from error
    rows = rows[skip_rows or 0 :]
    head = _texts(rows[:HEAD_ROWS])
    at = find_header(head if skip_rows is None else head[:1])
    rows = rows[at + 1 :]
    end = len(rows) - (footnotes(_texts(rows[-FOOT_ROWS:])) if len(head[at]) > 1 else 0)
    columns = [_column(cells) for cells in zip_longest(*rows[:end])]
    return Cells(head[at], columns, footnotes=sum(map(any, rows[end:])))


def _texts(rows: Sequence[Sequence[object]]) -> list[list[str]]:
    return [[_text(cell) or "" for cell in row] for row in rows]


def _is_table(sheet: "CalamineSheet") -> bool:
    """Tell data from notes or a list of variables, whose rows mostly hold no figure."""
    rows = [row for row in sheet.to_python(nrows=HEAD_ROWS) if any(row)]
    figures = sum(any(FIGURES.fullmatch(str(cell)) for cell in row) for row in rows)
    return sheet.width > 1 and figures >= len(rows) / 2


def _column(cells: Sequence[object]) -> pa.Array:
    types = set(map(type, cells)) - {type(None)}
    if types <= {int, float}:
        numbers = pa.array(cells, pa.float64())
        whole = all(cell % 1 == 0 and abs(cell) < 2**53 for cell in numbers.drop_null().to_pylist())
        return numbers.cast(pa.int64()) if whole else numbers
    if types <= {datetime.date, datetime.datetime}:
        return pa.array(pd.DatetimeIndex(cells))
    return pa.array(list(map(_text, cells)), pa.string())


def _text(cell: object) -> str | None:
    if isinstance(cell, float):
        # Among text, 2.258 could be taken for thousands.
        return re.sub(r"^(-?[1-9]\d{0,2}\.\d{3})$", r"\g<1>0", label(cell))
    return None if cell is None else str(getattr(cell, "value", cell))
