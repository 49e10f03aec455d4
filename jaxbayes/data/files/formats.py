"""From a path to a frame, by the kind of file."""

import csv
import lzma
import zipfile
import zlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from jaxbayes.data import tables
from jaxbayes.data.declarations import ADVICE, Declarations
from jaxbayes.data.files.cells import as_table
from jaxbayes.data.files.delimited import read_delimited
from jaxbayes.data.files.labelled import read_labelled
from jaxbayes.data.files.margins import HEAD_CELLS, HEAD_ROWS, require_names, subheadings
from jaxbayes.data.files.workbooks import read_workbook
from jaxbayes.data.frames import from_arrow
from jaxbayes.errors import InputError, require_count

SPREADSHEETS = {".xlsx", ".xlsm", ".xls", ".ods"}
OTHER_FORMATS = {".sas7bdat", ".xpt", ".rds", ".rdata", ".rda", ".json", ".numbers"}
DAMAGE = OSError, ValueError, LookupError, EOFError, csv.Error
DAMAGED_ARCHIVE = zipfile.BadZipFile, zlib.error, lzma.LZMAError


type Declared = Sequence[object] | Mapping[str, object]


@dataclass(frozen=True)
class ReadOptions:
    """The keywords of `read_table`, which are also keys under [data] in a config."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    skip_rows: int | None = None
    sheet: str | None = None
    missing: Declared = ()
    real: Declared = ()
    ordered: Declared = ()
    day_first: bool | None = None

    def __post_init__(self) -> None:
        require_count("skip_rows", self.skip_rows or 0, 0, 10**6)
        mark = self.separator or ","
        if not (isinstance(mark, str) and len(mark) == 1 and mark.isascii()):
            raise InputError(f"separator must be one character, not {mark!r}.")
        if self.decimal not in (None, ".", ","):
            raise InputError(f'decimal must be "." or ",", not {self.decimal!r}.')
        if not isinstance(self.day_first, bool | None):
            raise InputError(f"day_first must be true or false, not {self.day_first!r}.")


def read_file(
    path: Path, options: ReadOptions, labels: Collection[str] | None, declared: Declarations
) -> pd.DataFrame:
    """Read a file. The columns among `labels` keep their spelling; see `cells.as_table`."""
    kind = path.suffix.lower()
    if kind in OTHER_FORMATS:
        raise InputError(
            f"{path} is not a CSV, TSV, Excel, Parquet, SPSS or Stata file. Save it as one."
        )
    try:
        if kind == ".parquet":
            from pyarrow import parquet

            return from_arrow(parquet.read_table(path))
        if kind in (".sav", ".zsav", ".dta"):
            return read_labelled(path)
        cells = (
            read_workbook(path, options.sheet, options.skip_rows)
            if kind in SPREADSHEETS
            else read_delimited(path, options.separator, str(options.encoding), options.skip_rows)
        )
    except InputError:
        raise
    except UnicodeError as error:
        raise InputError(
            f"{path} is not {options.encoding} text. Save it as CSV UTF-8, or name its encoding, "
            f'such as encoding = "cp1252" or "utf-16": {ADVICE}.'
        ) from error
    except (*DAMAGE, *DAMAGED_ARCHIVE) as error:
        raise InputError(f"Cannot read {path}: {error}") from error
    if not cells.columns:
        raise InputError("The table has no rows.")
    head = [column[:HEAD_ROWS].cast(pa.string()) for column in cells.columns[:HEAD_CELLS]]
    top = subheadings([[(cell or "").strip() for cell in own.to_pylist()] for own in head])
    cells = cells._replace(
        names=tables.labels(cells.names), columns=[column[top:] for column in cells.columns]
    )
    table = _trimmed(as_table(cells, labels, declared, options.decimal))
    require_names(table.columns.tolist(), path)
    places = {"as part of the header": top, "as footnotes": cells.footnotes}
    notes = [f"Rows of text passed over {how}: {count}." for how, count in places.items() if count]
    return Declarations.of(table).noting(*notes).on(table)


def refuse_subheadings(table: pd.DataFrame) -> None:
    """Refuse a frame that starts with rows of text. Its results follow its rows, so all stay."""
    head = table.iloc[:HEAD_ROWS, :HEAD_CELLS]
    if any(isinstance(cell, float | int) and pd.notna(cell) for cell in head.iloc[0].tolist()):
        return
    text = [tables.labels(cells.astype(object).fillna("")) for _, cells in head.items()]
    if count := subheadings(text):
        raise InputError(
            f"The table starts with text such as units or questions "
            f"({tables.rows_named(np.ones(count, bool))}). Pass the file's path, or drop that "
            f"text: table.iloc[{count}:]."
        )


def _trimmed(table: pd.DataFrame) -> pd.DataFrame:
    """Drop empty columns without a name, and empty rows at the end. Others keep their number."""
    for at in np.flatnonzero(table.columns == "")[::-1]:
        if table.iloc[:, at].isna().all():
            table = table.iloc[:, np.delete(np.arange(table.shape[1]), at)]
    if table.tail(1).isna().all(axis=None):
        table = table.iloc[: np.flatnonzero(table.notna().any(axis=1)).max(initial=-1) + 1]
    return table
