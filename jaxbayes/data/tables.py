"""Taking checked columns from tables, and writing tables for spreadsheets."""

import hashlib
import json
import os
import re
import unicodedata
from collections.abc import Iterable, Mapping
from numbers import Number
from pathlib import Path
from typing import BinaryIO, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.extensions import ExtensionDtype

from jaxbayes.data import numerals
from jaxbayes.errors import InputError, listing, require_known


class ArrowStream(Protocol):
    """A frame of polars, Arrow or another library that can export itself to Arrow."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


type TableLike = pd.DataFrame | ArrowStream | str | os.PathLike[str]
type Values = NDArray[np.float64]
type Flags = NDArray[np.bool_]
type Positions = NDArray[np.intp]

# Not pandas' own list, which has "None": in a survey that is an answer.
GAP_SPELLINGS = ["", ".", "NA", "N/A", "na", "n/a", "#N/A", "NaN", "nan", "NULL", "null"]
GAP_SPELLINGS += [r"\N", "<NA>"]
PROBED_ROWS = 10_000
# So many numbers stay in the processor's cache.
HASHED_AT_ONCE = 2**15
WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")
FORMULA_START = re.compile(r"^(?=[=+\-@\t\r])")


def column(table: pd.DataFrame, name: str) -> pd.Series:
    """Take a column, suggesting the nearest name if there is none."""
    return table[name if name in table else require_known(name, table.columns, "column")]


def dtypes(table: pd.DataFrame) -> dict[str, np.dtype | ExtensionDtype]:
    """Give each column's dtype by name, faster than pandas does for a wide table."""
    return dict(zip(_listed(table.columns), table.dtypes.tolist(), strict=True))


def _listed(text: pd.Index | pd.Series) -> list[str]:
    # Text that Arrow holds is slow to iterate.
    return list(text.to_numpy(object))


def rows_named(flagged: Flags, codes: Positions | None = None) -> str:
    """Name the flagged rows as a person counts them: from 1, without the header.

    With `codes`, as from `distinct`, it is the labels that are flagged.
    """
    flagged = flagged if codes is None else np.append(flagged, False)[codes]
    positions = (np.flatnonzero(flagged) + 1).tolist()
    return f"{'row' if len(positions) == 1 else 'rows'} {listing(positions)}"


def distinct(cells: pd.Series) -> tuple[Positions, list[str]]:
    """Give each cell's position among the labels that its column holds, or -1, and those."""
    codes, values = pd.factorize(cells)
    return codes, labels(values)


def numbers(cells: pd.Series, advice: str = "", marks: str = "") -> Values:
    """Return a column as finite numbers with NaN for gaps, or say which cells are not.

    `marks` are the decimal marks of the file that the column is from.
    """
    if cells.dtype.kind in "mMc":
        raise InputError(f"Column {cells.name!r} holds {cells.dtype} values. Give it as numbers.")
    if cells.dtype.kind in "biuf":
        values = cells.to_numpy(float, na_value=np.nan)
        bad = np.isinf(values)
    else:
        codes, found, ambiguous, empty = _parsed(cells, marks)
        if (unsure := np.append(ambiguous, False)[codes]).any():
            raise InputError(
                f"In column {cells.name!r}, {cells[unsure].iloc[0]!r} ({rows_named(unsure)}) could "
                f'have a decimal mark or a mark between thousands. Say which with decimal = "." or '
                f'decimal = ",", to jb.read_table or under [data] in the config.'
            )
        values = np.append(found, np.nan)[codes]
        bad = np.append(~np.isfinite(found) & ~empty, False)[codes]
    if bad.any():
        raise InputError(
            f"Column {cells.name!r} holds values that are not finite numbers, such as "
            f"{listing(cells[bad].unique().tolist(), 3)} ({rows_named(bad)}). Correct them, "
            f"leave missing cells empty, or declare them missing. {advice}".strip()
        )
    return values


def _parsed(cells: pd.Series, marks: str = "") -> tuple[Positions, Values, Flags, Flags]:
    """Give the cells' positions among their values, and those as numbers, ambiguous or gaps."""
    codes, values = pd.factorize(cells)
    text = as_text(values)
    native = np.zeros(len(text), bool)
    if values.dtype != "str":
        native = np.array([isinstance(value, Number | np.bool_) for value in values], bool)
    empty = text.isin(GAP_SPELLINGS).to_numpy()
    found, ambiguous = np.full(len(text), np.nan), np.zeros(len(text), bool)
    found[native] = np.asarray(values[native], complex).real
    written = ~native & ~empty
    found[written], ambiguous[written] = numerals.parse(text[written], marks)
    return codes, found, ambiguous, empty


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
    _, found, _, empty = _parsed(cells.dropna().head(PROBED_ROWS))
    return bool(empty.all() or np.isfinite(found[~empty]).mean() > 0.5)


def find(cells: pd.Series, known: Iterable[object]) -> Values:
    """Return each cell's position among known labels: NaN for a gap, and -1 if it is not there.

    A column of numbers has lost its spelling, so its 7 is also "007" or "7.0", if one is known.
    """
    codes, names = distinct(cells)
    spelled = pd.Series(labels(known), dtype=str)
    places: dict[str, float] = {"": np.nan} | dict(zip(spelled, spelled.index, strict=True))
    if cells.dtype.kind in "iuf" and not places.keys() >= set(names):
        values = pd.to_numeric(spelled, "coerce").dropna().drop_duplicates(keep=False)
        places = dict(zip(labels(values), values.index, strict=True)) | places
    return np.array([*(places.get(name, -1) for name in names), np.nan])[codes]


def positions(cells: pd.Series, levels: list[str]) -> Values:
    """Return each cell's position among known levels, with NaN for gaps. Others are refused."""
    if (unknown := (found := find(cells, levels)) < 0).any():
        raise InputError(
            f"Column {cells.name!r} holds {listing(cells[unknown].unique().tolist())} "
            f"({rows_named(unknown)}). The fit knows only {listing(levels, 12)}."
        )
    return found


def in_order(names: Iterable[str]) -> list[str]:
    """Sort labels: as numbers if they all are, and otherwise as text."""
    text = (names if isinstance(names, pd.Series) else pd.Series([*names], dtype=str)).sort_values()
    if text.str.fullmatch(r"-?[0-9]+(\.[0-9]*)?").all():
        text = text.sort_values(key=lambda each: each.astype(float), kind="stable")
    return _listed(text)


def gaps(table: pd.DataFrame, names: Iterable[str]) -> dict[str, Flags]:
    """Flag the empty cells of these columns. Text of spaces alone is empty."""

    def empty(cells: pd.Series) -> Flags:
        if cells.dtype.kind in "biufmM":
            return np.asarray(cells.isna())
        codes, values = pd.factorize(cells)
        return np.append(as_text(values) == "", True)[codes]

    return {name: empty(column(table, name)) for name in names}


def complete_rows(gaps: Mapping[str, Flags], among: Flags | bool = True) -> Flags:
    """Flag the rows without a gap, and refuse a table that has none."""
    kept = ~np.any(list(gaps.values()), 0) & among
    if not kept.any():
        raise InputError(f"No row has all that the model needs. {_counted(gaps)}")
    return np.asarray(kept)


def left_out(gaps: Mapping[str, Flags], kept: Flags) -> list[str]:
    """Warn of the rows that were left out for their gaps, if there are any."""
    note = f"{(~kept).sum():,} of {len(kept):,} rows were left out. {_counted(gaps)}"
    return [note] if any(gap.any() for gap in gaps.values()) else []


def _counted(gaps: Mapping[str, Flags]) -> str:
    counts = ", ".join(f"{name} ({gap.sum():,})" for name, gap in gaps.items() if gap.any())
    return f"Missing values by column: {counts or 'none'}."


def identities(cells: pd.Series) -> tuple[Positions, list[int | str]]:
    """Number the people or groups of a column as they first appear, and label them. A gap is -1."""
    codes, values = pd.factorize(cells)
    if cells.dtype.kind in "iu":
        return codes, values.tolist()
    merged, names = pd.factorize(pd.Series([name or None for name in labels(values)], dtype=object))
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


def in_both_precisions(codes: list[float]) -> list[float]:
    """Add what fractions become in single precision, where Stata's 99.9 is 99.90000153."""
    return [*codes, *(float(np.float32(code)) for code in codes if code % 1)]


def fingerprint(columns: Iterable[np.ndarray], names: object) -> str:
    """Hash numbers to 7 digits, which survive a CSV file, and whatever JSON `names` them."""
    digest = hashlib.sha256(json.dumps(names).encode())
    for values in columns:
        flat, exponents = values.ravel(), np.empty(values.size, "<i2")
        for start in range(0, len(flat), HASHED_AT_ONCE):
            part = flat[at := slice(start, start + HASHED_AT_ONCE)].astype(float, copy=False)
            part = part if np.isfinite(part).all() else np.nan_to_num(part)
            mantissa, exponents[at] = np.frexp(part)
            digest.update(mantissa.astype("<f4") + 0)
        digest.update(exponents.data)
        digest.update(np.isnan(flat).data)
    return digest.hexdigest()


def fingerprint_columns(table: pd.DataFrame, names: Iterable[str]) -> str:
    """Hash columns of numbers and of text."""
    columns, levels = [], {}
    for name in names:
        cells = column(table, name)
        if cells.dtype.kind in "iuf":
            columns.append(cells.to_numpy(float, na_value=np.nan))
        else:
            codes, levels[name] = distinct(cells)
            columns.append(codes)
    return fingerprint(columns, levels)


def label(value: object) -> str:
    """Write a value as a label. A gap makes pandas read 1 as 1.0, so whole numbers lose the .0."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        value = int(value)
    return unicodedata.normalize("NFC", str(value).strip())


def labels(values: object) -> list[str]:
    """Write one value or several as labels."""
    if isinstance(values, pd.Index | pd.Series):
        return _listed(as_text(values))
    if isinstance(values, str) or not isinstance(values, Iterable):
        return [label(values)]
    return list(map(label, values))


def as_text(values: pd.Index | pd.Series) -> pd.Series:
    """Write values as a column of labels. Text is not taken a cell at a time."""
    if isinstance(values, pd.CategoricalIndex):
        values = values.categories.take(values.codes)
    if values.dtype != "str" or values.hasnans:
        return pd.Series([label(value) for value in values], dtype=str)
    return normalized(pd.Series(values.array).str.strip(), "NFC")


def normalized(text: pd.Series, form: str) -> pd.Series:
    """Put text in one of Unicode's forms, which is slow and changes no ASCII."""
    return text if text.str.isascii().all() else text.str.normalize(form)


def locate(value: object, known: object, what: str) -> int:
    """Find a label among others, whether it is written as a number or as text."""
    if not (at := find(pd.Series([value]), names := labels(known))[0]) >= 0:
        require_known(label(value), names, what)
    return int(at)


def write_csv(table: pd.DataFrame, path: Path | BinaryIO) -> None:
    """Write a table. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def inert(cell: object) -> object:
        return FORMULA_START.sub("'", cell) if isinstance(cell, str) else cell

    if any(table.index.names):
        table = table.reset_index()
    safe = table.apply(lambda cells: cells if cells.dtype.kind in "biuf" else cells.map(inert))
    safe.rename(columns=inert).to_csv(path, index=False, float_format="%.6g", encoding="utf-8")
