"""Reading tables, taking checked columns from them, and writing tables for spreadsheets."""

import hashlib
import json
import os
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxbayes.errors import InputError, listing, require_count, require_known

# A pandas or polars frame, or the path of a file.
type TableLike = Any
type Values = NDArray[np.float64]
type Flags = NDArray[np.bool_]

# Not pandas' own list, which has "None": in a survey that is an answer.
MISSING_SPELLINGS = ["", " ", ".", "NA", "N/A", "na", "n/a", "#N/A", "NaN", "nan", "NULL", "null"]
OTHER_FORMATS = {".xls", ".xlsx", ".ods", ".sav", ".dta", ".sas7bdat", ".rds", ".rdata"}
PLAIN_CODINGS = {"1": "0", "true": "false", "yes": "no", "y": "n", "t": "f"}
WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")
FORMULA_START = re.compile(r"^(?=[=+\-@\t\r])")


def read_table(
    path: str | os.PathLike[str],
    *,
    separator: str | None = None,
    decimal: str = ".",
    encoding: str = "utf-8",
    skip_rows: int = 0,
) -> pd.DataFrame:
    """Read a CSV or TSV file, compressed or not, or a Parquet file.

    The separator defaults to a tab for `.tsv` files and to a comma otherwise.
    """
    require_count("skip_rows", skip_rows, 0)
    for name, mark in (("separator", separator or ","), ("decimal", decimal)):
        if not isinstance(mark, str) or len(mark) != 1:
            raise InputError(f"{name} must be one character, not {mark!r}.")
    path = Path(path)
    if path.suffix.lower() in OTHER_FORMATS:
        raise InputError(f"{path} is not a CSV, TSV or Parquet file. Save it as one of those.")
    options: dict[str, Any] = {
        "sep": separator or ("\t" if ".tsv" in map(str.lower, path.suffixes) else ","),
        "encoding": str(encoding),
        "skiprows": skip_rows,
        "skipinitialspace": True,
        "keep_default_na": False,
    }
    advice = "pass it to jb.read_table or set it under [data] in the config"
    try:
        if path.suffix.lower() == ".parquet":
            return pd.read_parquet(path)
        # Read apart, since pandas renames repeated names and indexes by a surplus first field.
        header = pd.read_csv(path, header=None, nrows=2, dtype=str, **options).iloc[0]
        table = pd.read_csv(
            path,
            decimal=decimal,
            na_values=MISSING_SPELLINGS,
            low_memory=False,
            **options,
        )
    except UnicodeError as error:
        raise InputError(
            f"{path} is not {encoding} text. Save it as CSV UTF-8, or name its encoding, such as "
            f'encoding = "cp1252" or "utf-16": {advice}.'
        ) from error
    except pd.errors.ParserError as error:
        raise InputError(
            f"The lines of {path} differ in their number of fields ({str(error).strip()}). For "
            f"a title above the header give skip_rows, and for other marks separator and decimal: "
            f"{advice}."
        ) from error
    except (OSError, ValueError, LookupError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {error}") from error
    if len(header) == 1 and (found := re.search(r"[;\t|,]", header.iloc[0])):
        raise InputError(f"{path} seems to need separator = {found[0]!r}: {advice}.")
    table.columns = pd.Index(header.fillna("").str.strip())
    unnamed = table.columns == ""
    return table.loc[:, ~(unnamed & table.isna().all().to_numpy())]


def as_frame(data: TableLike) -> pd.DataFrame:
    """Return any accepted table as a pandas frame with distinct column names, all text."""
    if isinstance(data, str | os.PathLike):
        data = read_table(data)
    elif hasattr(data, "to_pandas"):
        data = data.to_pandas()
    if not isinstance(data, pd.DataFrame):
        raise InputError(
            f"The data must be a pandas or polars frame or a path, not {type(data).__name__}."
        )
    frame = data.set_axis([str(name) for name in data.columns], axis="columns")
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()].unique()
        raise InputError(
            f"Several columns are named {listing(repeated)}. Give each its own name, in the "
            f"table's first row. If that row is a title, remove it or give skip_rows."
        )
    if frame.empty:
        raise InputError("The table has no rows.")
    return frame


def column(table: pd.DataFrame, name: str) -> pd.Series:
    """Take a column, suggesting the nearest name if there is none."""
    return table[require_known(name, table.columns, "column")]


def rows_named(flagged: NDArray[np.bool_]) -> str:
    """Name the flagged rows as a person counts them: from 1, without the header."""
    positions = (np.flatnonzero(flagged) + 1).tolist()
    return f"{'row' if len(positions) == 1 else 'rows'} {listing(positions)}"


def numbers(values: pd.Series, advice: str = "") -> NDArray[np.float64]:
    """Return a column as finite numbers with NaN for gaps, or say which cells are not."""
    if values.dtype.kind in "mMc":
        raise InputError(f"Column {values.name!r} holds {values.dtype} values. Give it as numbers.")
    parsed = (
        values if values.dtype.kind in "biuf" else pd.to_numeric(values.astype(object), "coerce")
    )
    result = parsed.to_numpy(float, na_value=np.nan)
    bad = ~np.isfinite(result) & values.notna().to_numpy()
    if bad.any():
        raise InputError(
            f"Column {values.name!r} holds values that are not finite numbers, such as "
            f"{listing(values[bad].unique().tolist(), 3)} ({rows_named(bad)}). Correct them, "
            f"or leave missing cells empty. {advice}".strip()
        )
    return result


def matrix(table: pd.DataFrame, names: Iterable[str]) -> Values:
    """Return columns as row × column numbers, as `numbers` would but fast for very many."""
    names = list(names)
    if ((at := table.columns.get_indexer(pd.Index(names))) < 0).any():
        column(table, names[at.argmin()])
    chosen = table.iloc[:, at]
    if all(dtype.kind in "biuf" for dtype in set(chosen.dtypes)):
        values = chosen.to_numpy(float, na_value=np.nan)
        if not np.isinf(values).any():
            return values
    return np.column_stack([numbers(cells) for _, cells in chosen.items()])


def mostly_numbers(cells: pd.Series) -> bool:
    """Say whether a column of text is numbers with a stray cell, which `numbers` will report."""
    if cells.dtype == "category" or cells.dtype.kind in "mM":
        return False
    return bool(pd.to_numeric(pd.Series(cells.dropna().unique()), "coerce").notna().mean() > 0.5)


def positions(cells: pd.Series, levels: list[str]) -> NDArray[np.float64]:
    """Return each cell's position among known levels, with NaN for gaps. Others are refused."""
    codes, distinct = pd.factorize(cells)
    known = {"": np.nan} | {level: number for number, level in enumerate(levels)}
    found = np.array([*(known.get(name, -1) for name in labels(distinct)), np.nan])[codes]
    if (unknown := found < 0).any():
        raise InputError(
            f"Column {cells.name!r} holds {listing(cells[unknown].unique().tolist())} "
            f"({rows_named(unknown)}). The fit knows only {listing(levels, 12)}."
        )
    return found


def gaps(table: pd.DataFrame, names: Iterable[str]) -> dict[str, Flags]:
    """Flag the empty cells of these columns. Text of spaces alone is empty."""

    def empty(cells: pd.Series) -> Flags:
        if cells.dtype.kind in "biufmM":
            return np.asarray(cells.isna())
        codes, distinct = pd.factorize(cells)
        return np.array([*(not label for label in labels(distinct)), True])[codes]

    return {name: empty(column(table, name)) for name in names}


def complete_rows(gaps: Mapping[str, Flags], among: Flags | bool = True) -> Flags:
    """Flag the rows without a gap, and refuse a table that has none."""
    kept = ~np.any(list(gaps.values()), 0) & among
    if not kept.any():
        raise InputError(
            f"No row has all that the model needs. Missing values by column: {_counted(gaps)}."
        )
    return np.asarray(kept)


def left_out(gaps: Mapping[str, Flags], kept: Flags) -> list[str]:
    """Warn of the rows that were left out for their gaps, if there are any."""
    return [
        f"{(~kept).sum():,} of {len(kept):,} rows were left out. Missing values by column: "
        f"{_counted(gaps)}."
    ] * any(gap.any() for gap in gaps.values())


def _counted(gaps: Mapping[str, Flags]) -> str:
    return ", ".join(f"{name} ({gap.sum():,})" for name, gap in gaps.items() if gap.any()) or "none"


def identities(cells: pd.Series) -> tuple[NDArray[np.intp], list[Any]]:
    """Number the people or groups of a column as they first appear, and label them. A gap is -1."""
    codes, distinct = pd.factorize(cells)
    if cells.dtype.kind in "iu":
        return codes, distinct.tolist()
    merged, names = pd.factorize(
        pd.Series([name or None for name in labels(distinct)], dtype=object)
    )
    whole = all(WHOLE_NUMBER.fullmatch(name) for name in names)
    return np.append(merged, -1)[codes], [int(name) if whole else name for name in names]


def whole_numbers(values: Values, name: str, meaning: str) -> Values:
    """Refuse fractions in a column of numbers."""
    if (bad := np.abs(values - values.round()) > 1e-9).any():
        raise InputError(
            f"Column {name!r} must hold {meaning}, and holds {listing(values[bad].tolist(), 3)} "
            f"({rows_named(bad)})."
        )
    return values.round()


def refuse_total_row(values: NDArray[np.float64]) -> None:
    """Refuse row × column numbers that end in a spreadsheet's row of totals."""
    last, rest = values[-1], values[:-1]
    totals = np.nansum(rest, 0)
    # In a sparse column of counts, one answer can equal the sum of the others by chance.
    telling = np.isclose(last, totals, rtol=1e-4) & (np.count_nonzero(np.nan_to_num(rest), 0) >= 5)
    if telling.sum() > np.isfinite(last).sum() / 2:
        raise InputError(f"Row {len(values)} holds the totals of the rows above it. Remove it.")


def fingerprint(columns: Iterable[NDArray[Any]], names: object) -> str:
    """Hash numbers to 7 digits, which survive a CSV file, and whatever JSON `names` them."""
    digest = hashlib.sha256(json.dumps(names).encode())
    for values in columns:
        mantissa, exponent = np.frexp(np.nan_to_num(values.astype(float, copy=False)))
        for part in (mantissa.astype("<f4") + 0, exponent.astype("<i2"), np.isnan(values)):
            digest.update(part.tobytes())
    return digest.hexdigest()


def fingerprint_columns(table: pd.DataFrame, names: Iterable[str]) -> str:
    """Hash columns of numbers and of text."""
    columns, levels = [], {}
    for name in names:
        cells = column(table, name)
        if cells.dtype.kind in "iuf":
            columns.append(cells.to_numpy(float, na_value=np.nan))
        else:
            codes, distinct = pd.factorize(cells)
            columns.append(codes)
            levels[name] = labels(distinct)
    return fingerprint(columns, levels)


def label(value: object) -> str:
    """Write a value as a label. A gap makes pandas read 1 as 1.0, so whole numbers lose the .0."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        value = int(value)
    return unicodedata.normalize("NFC", str(value).strip())


def labels(values: object) -> list[str]:
    """Write one value or several as labels."""
    several = isinstance(values, Iterable) and not isinstance(values, str)
    return [label(value) for value in (values if several else [values])]  # type: ignore[attr-defined]


def locate(value: object, known: object, what: str) -> int:
    """Find a label among others, whether it is written as a number or as text."""
    names = labels(known)
    return names.index(require_known(label(value), names, what))


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write a table. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def as_text(cell: object) -> object:
        return FORMULA_START.sub("'", cell) if isinstance(cell, str) else cell

    if any(table.index.names):
        table = table.reset_index()
    safe = table.apply(lambda cells: cells if cells.dtype.kind in "biuf" else cells.map(as_text))
    safe.rename(columns=as_text).to_csv(path, index=False, float_format="%.6g", encoding="utf-8")
