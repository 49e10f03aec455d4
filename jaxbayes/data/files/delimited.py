"""The cells of a CSV or TSV file, as text."""

import codecs
import csv
import io
import re
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.csv as arrow_csv
from pandas.io.common import get_handle

from jaxbayes.data.declarations import ADVICE
from jaxbayes.data.files.cells import Cells
from jaxbayes.data.files.margins import FOOT_ROWS, HEAD_ROWS, find_header, footnotes
from jaxbayes.errors import InputError

SEPARATORS = ",;\t|"
LINES = rb"(?:[^\r\n]*+(?:\r\n?|\n|$)){0,%d}"
QUOTED = re.compile('"[^"]*"')
UNQUOTED_BY_R = re.compile(r"NA|NaN|TRUE|FALSE|-?Inf|-?\d[\d.,:e +-]*")
SNIFFED_LINES, SNIFFED_WIDTH, FOOT_BYTES = 30, 2000, 2**16
# Arrow parses a block at a time, which must hold a line and is fastest with many.
LEAST_BLOCK, BLOCK_PER_COLUMN = 2**20, 2**12


def read_delimited(
    path: Path, separator: str | None, encoding: str, skip_rows: int | None
) -> Cells:
    """Read a file, compressed or not. A line with too few or too many fields is refused."""
    with get_handle(path, "rb", compression="infer", is_text=False) as opened:
        data = opened.handle.read().decode(encoding).encode().removeprefix(codecs.BOM_UTF8)
    top = _after_lines(data, 0, skip_rows or 0)
    separator = separator or _separator(_head(data, top))
    mark = re.escape(separator)
    if separator != " " and f'{separator} "' in _head(data, top):
        data, top = re.sub(f'(?<={mark}) +"'.encode(), b'"', data[top:]), 0
    data, notes = _without_footnotes(data, top, separator)
    head = _head(data, top)
    reader = csv.reader(io.StringIO(head, newline=""), delimiter=separator)
    rows, ends = [], []
    for row in reader:
        rows.append(row)
        ends.append(reader.line_num)
    at = find_header(rows if skip_rows is None else rows[:1] if any(rows[:1]) else rows)
    start = _after_lines(data, top, ends[at])
    names, below = rows[at], [row for row in rows[at + 1 :] if "".join(row).strip()]
    if not below:
        raise InputError("The table has no rows.")

    usual = Counter(map(len, below)).most_common(1)[0][0]
    # R's write.table quotes its row names, and gives them no heading.
    if usual == len(names) + 1 and data[top : top + 1] == data[start : start + 1] == b'"':
        names = ["", *names] if any(row[-1].strip() for row in below) else names
    # Some programs end the header, or only the other lines, with a separator.
    surplus = [*names[usual:], *(cell for row in below for cell in row[len(names) :])]
    width = len(names) if "".join(surplus).strip() else usual
    names, as_r_writes = names[:width], _as_r_writes(_head(data, start), separator)
    columns = _columns(path, pa.py_buffer(data)[start:], separator, width, as_r_writes)
    if "\n" in (columns[-1][-1].as_py() or "") and data.count(b'"', start) % 2:
        raise InputError(
            f"In {path}, row {len(columns[0])} opens a quotation mark that nothing closes."
        )
    return Cells([*names, *[""] * (width - len(names))], columns, separator, as_r_writes, notes)


def _without_footnotes(data: bytes, top: int, separator: str) -> tuple[bytes, int]:
    lines = data[max(top, len(data) - FOOT_BYTES) :].splitlines(keepends=True)[-FOOT_ROWS:]
    rows = [next(csv.reader([line.decode(errors="ignore")], delimiter=separator)) for line in lines]
    end = len(rows) - footnotes(rows)
    foot = b"".join(lines[end:])
    # An odd quotation mark closes a cell of several lines.
    if not foot or foot.count(b'"') % 2 or all(len(row) < 2 for row in rows[:end]):
        return data, 0
    return data[: -len(foot)], sum(map(any, rows[end:]))


def _after_lines(data: bytes, start: int, count: int) -> int:
    found = re.compile(LINES % count).match(data, start)
    assert found is not None
    return found.end()


def _head(data: bytes, start: int) -> str:
    return data[start : _after_lines(data, start, HEAD_ROWS)].decode()


def _separator(head: str) -> str:
    lines = [line[:SNIFFED_WIDTH] for line in head.splitlines()[-SNIFFED_LINES:] if line.strip()]
    # A mark that most lines lack is part of some text.
    marks = [mark for mark in SEPARATORS if sum(mark in line for line in lines) > len(lines) / 2]
    if len(marks) < 2:
        spaced = sum(" " in line.strip() for line in lines) > len(lines) / 2
        return marks[0] if marks else " " if spaced and " " in head.strip().split("\n")[0] else ","
    from clevercsv import Detector

    top = [line[:SNIFFED_WIDTH] for line in head.splitlines()[:SNIFFED_LINES]]
    dialect = Detector().detect("\n".join(top), delimiters=marks)
    if dialect is None or not dialect.delimiter:
        raise InputError(f"The fields could be parted by any of {marks}. Give separator: {ADVICE}.")
    return str(dialect.delimiter)


def _as_r_writes(lines: str, separator: str) -> bool:
    """R quotes all text and no number, and writes a gap as a bare NA."""
    bare = set(re.split(f"[{re.escape(separator)}\r\n]", QUOTED.sub("", lines))) - {""}
    return '"' in lines and bool(bare) and all(map(UNQUOTED_BY_R.fullmatch, bare))


def _columns(
    path: Path, body: pa.Buffer, separator: str, width: int, as_r_writes: bool
) -> list[pa.ChunkedArray]:
    uneven: list[arrow_csv.InvalidRow] = []

    def on_uneven(row: arrow_csv.InvalidRow) -> str:
        uneven.append(row)
        return "error" if row.text.strip(f"{separator} \t") else "skip"

    names = list(map(str, range(width)))
    block = min(LEAST_BLOCK + BLOCK_PER_COLUMN * width, 2**30)
    try:
        table = arrow_csv.read_csv(
            body,
            # In one thread, a row knows its number.
            arrow_csv.ReadOptions(use_threads=False, block_size=block, column_names=names),
            arrow_csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, invalid_row_handler=on_uneven
            ),
            arrow_csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.string()),
                null_values=["", "NA"] if as_r_writes else [""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )
    except pa.ArrowInvalid as error:
        if not uneven:
            raise
        row = uneven[-1]
        raise InputError(
            f"The lines of {path} differ in their number of fields: row "
            f"{row.number - len(uneven) + 1} has {row.actual_columns}, and the header has {width}. "
            f"Complete or remove that line. If the header or the marks were mistaken, give "
            f"skip_rows or separator: {ADVICE}."
        ) from error
    return list(table.columns)
