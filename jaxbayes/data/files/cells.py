"""From the text of a file's cells to a frame, losing nothing that a label needs."""

from collections.abc import Callable, Collection
from functools import partial
from typing import NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jaxbayes.data import numerals
from jaxbayes.data.declarations import Declarations
from jaxbayes.data.frames import from_arrow
from jaxbayes.data.names import IDENTIFIER, respellings
from jaxbayes.data.tables import GAP_SPELLINGS

# Each is also a label: North America, sodium, a null genotype.
DOUBTFUL = "NA", "na", "NULL", "null"
PROBED_ROWS, PROBED_COLUMNS = 200, 200
# Beyond this many columns, a table is a matrix of measurements.
MOST_LABELS = 1000

type Column = pa.Array | pa.ChunkedArray


class Cells(NamedTuple):
    """A file's header and columns. With `gaps_known`, an NA that is still there is a label."""

    names: list[str]
    columns: list[Column]
    separator: str | None = None
    gaps_known: bool = False
    footnotes: int = 0


class _Read(NamedTuple):
    """A column's text, the spellings of gaps in it, and its values if it has no words."""

    text: Column
    gaps: list[str]
    values: Column | None


def as_table(
    cells: Cells, labels: Collection[str] | None, declared: Declarations, decimal: str | None
) -> pd.DataFrame:
    """Make numbers of the columns that hold nothing else.

    Those among `labels` stay text unless their numbers would be spelled the same. Without `labels`
    any column may prove to be one, and stays text if numbers would merge cells or drop zeros.
    """
    marks = decimal or _marks(cells)
    # Where commas do not part the fields, they may be the decimal mark, though none is shown.
    either = cells.separator not in (",", None)
    marks = marks or (either and declared.decimal) or ""
    spelled = {*(labels or ()), *respellings(cells.names, labels or ())}
    verbatim = {*declared.text, *respellings(cells.names, declared.text)}
    declared = declared.renamed(
        {own: name for name, own in respellings(cells.names, declared.real).items()}
    )
    read = [
        _read(column, marks, partial(declared.is_real, name))
        for name, column in zip(cells.names, cells.columns, strict=True)
    ]
    unsure = set() if marks else _maybe_thousands(read, either or declared.decimal == ",")
    for at in unsure:
        marks, read[at] = ".,", read[at]._replace(values=None)
    numeric = (each for at, each in enumerate(read) if each.values is not None or at in unsure)
    gaps_of_numbers = {gap for each in numeric for gap in each.gaps}
    columns, doubtful = [], {}
    for at, (name, (text, gaps, values)) in enumerate(zip(cells.names, read, strict=True)):
        if values is None:
            kept = [gap for gap in gaps if gap in DOUBTFUL and gap not in gaps_of_numbers]
            if doubts := [gap for gap in kept if not (cells.gaps_known and gap == "NA")]:
                doubtful[name] = doubts
            columns.append(_without(text, [gap for gap in gaps if gap not in kept]))
            continue
        if pa.types.is_boolean(values.type) or not pa.types.is_string(text.type):
            lossless = True
        elif name in spelled or (labels is None and IDENTIFIER.search(name)):
            lossless = name not in verbatim and _spelled_alike(_without(text, gaps), values)
        else:
            measured = labels is not None or at >= MOST_LABELS
            lossless = name not in verbatim and (measured or _told_apart(text, values))
        columns.append(values if lossless else _without(text, gaps))
    table = from_arrow(pa.table(columns, list(map(str, range(len(columns))))))
    return Declarations(marks=marks, doubtful=doubtful).on(table.set_axis(cells.names, axis=1))


def _read(column: Column, marks: str, is_real: Callable[[str], bool]) -> _Read:
    if not pa.types.is_string(column.type):
        return _Read(column, [], column)
    if (values := _plain_numbers(column, marks)) is not None:
        return _Read(column, [], values)
    text = pc.utf8_trim_whitespace(column)
    found = pc.unique(text.filter(pc.is_in(text, pa.array(GAP_SPELLINGS)))).to_pylist()
    gaps = [gap for gap in found if not (gap and is_real(gap))]
    return _Read(text, gaps, _values(_without(text, gaps), marks))


def _marks(cells: Cells) -> str:
    texts = (each for each in cells.columns[:PROBED_COLUMNS] if pa.types.is_string(each.type))
    some = [cell for each in texts for cell in each[:100_000].drop_null()[:PROBED_ROWS].to_pylist()]
    marks = numerals.marks_shown(pd.Series(some, dtype=str).drop_duplicates().str.strip())
    # Where commas part the fields, a quoted "1,5" may as well list two answers.
    return ".," if "," in marks and cells.separator == "," else marks


def _maybe_thousands(read: list[_Read], either: bool) -> set[int]:
    """Find the columns whose points may all part thousands, unless some cell shows otherwise."""
    found = set()
    for at, (text, gaps, values) in enumerate(read):
        if values is None or text.type != pa.string() or values.type != pa.float64():
            continue
        dotted = pc.match_substring(text := _without(text, gaps), ".")
        if not pc.any(dotted).as_py() or (not either and pc.all(dotted).as_py()):
            continue
        distinct = pc.unique(text).drop_null().to_pandas()
        if "." in numerals.marks_shown(distinct):
            return set()
        if numerals.parse(distinct, ".," if either else "").ambiguous.any():
            found.add(at)
    return found


def _without(text: Column, gaps: list[str]) -> Column:
    return pc.if_else(pc.is_in(text, pa.array(gaps)), None, text) if gaps else text


def _plain_numbers(text: Column, marks: str) -> Column | None:
    if "," in marks and pc.any(pc.match_substring(text, ".")).as_py():
        return None
    text = pc.replace_substring(text, ",", ".") if marks == "," else text
    first = text[0].as_py() or ""
    for kind in [pa.float64()] if "." in first else [pa.int64(), pa.float64()]:
        try:
            # Arrow goes on past a failure, slowly.
            if len(text) > PROBED_ROWS:
                text[:PROBED_ROWS].cast(kind)
            return text.cast(kind)
        except pa.ArrowInvalid:
            continue
    return None


def _values(text: Column, marks: str) -> Column | None:
    """Give a column as numbers or as true and false, if every cell is plainly one."""
    if (plain := _plain_numbers(text, marks)) is not None:
        return plain
    first = pd.Series(text.drop_null()[:PROBED_ROWS].to_pylist(), dtype=str)
    if first.str.lower().isin(["true", "false"]).all():
        lower = pc.utf8_lower(text)
        only = set(pc.unique(lower).to_pylist()) <= {"true", "false", None}
        return pc.equal(lower, "true") if only else None
    if not first.str.contains(r"\d").all() or first.str.contains(r"[a-df-z%$€£]", False).any():
        return None
    distinct = pc.unique(text).drop_null()
    values, ambiguous = numerals.parse(distinct.to_pandas(), marks)
    if ambiguous.any() or pd.isna(values).any():
        return None
    return pa.array(values).take(pc.index_in(text, distinct))


def _spelled_alike(text: Column, values: Column) -> bool:
    """A gap or a program's habit writes whole numbers as 12.0 or 1.2E+01, which is no spelling."""
    distinct = pc.unique(text).drop_null()
    whole = r"^(0|-?[1-9]\d{0,17})$"
    if pa.types.is_floating(values.type):
        if pc.any(pc.greater_equal(pc.abs(values), 2.0**53)).as_py():
            return False
        whole = r"^(-?(0|[1-9]\d*)([.,]0+)?|-?\d(\.\d+)?[eE]\+?0?\d)$"
        if not pc.all(pc.equal(pc.floor(values), values)).as_py():
            whole = r"^-?(0|[1-9]\d*)([.,]\d*[1-9])?$"
    alike = pc.all(pc.match_substring_regex(distinct, whole), min_count=0).as_py()
    return bool(alike and len(distinct) == pc.count_distinct(values).as_py())


def _told_apart(text: Column, values: Column) -> bool:
    zeros = text.filter(pc.starts_with(text, "0"))
    if pc.any(pc.utf8_is_digit(pc.utf8_slice_codeunits(zeros, 1, 2))).as_py():
        return False
    if pa.types.is_integer(values.type):
        return True
    # Two spellings of a number differ in a last zero, or beyond the digits that a float holds.
    doubtful = pc.or_(pc.ends_with(text, "0"), pc.greater_equal(pc.abs(values), 2.0**53))
    shared = pc.is_in(values, pc.unique(values.filter(doubtful)))
    counts = {pc.count_distinct(each.filter(shared)).as_py() for each in (text, values)}
    return len(counts) == 1
