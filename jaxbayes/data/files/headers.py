"""Which of a file's first rows names the columns, and which column a name means."""

import re
from collections.abc import Sequence

from jaxbayes.data.declarations import ADVICE
from jaxbayes.errors import InputError

HEAD_ROWS, HEAD_CELLS = 60, 200
FIGURES = re.compile(r"[-+$€£]?\.?\d[\d.,:/ TeE%+-]*")


def find_header(rows: Sequence[Sequence[str]]) -> int:
    """Pass over titles, export details and group names, which fill fewer cells than the header."""
    cells = [[cell.strip() for cell in row[:HEAD_CELLS]] for row in rows[:HEAD_ROWS]]
    filled = [[cell for cell in row if cell] for row in cells]
    # A column of row names often has no name of its own.
    sizes = [
        len(own) + (len(own) > 1 and not row[0]) for own, row in zip(filled, cells, strict=True)
    ]
    widest = max(sizes, default=0)
    if not widest:
        raise ValueError("it is empty")

    def could_name(at: int) -> bool:
        below = {pair for row in cells[at + 1 :] for pair in enumerate(row) if pair[1]}
        repeats = len(below.intersection(enumerate(cells[at])))
        figures = sum(bool(FIGURES.fullmatch(cell)) or cell.endswith(":") for cell in filled[at])
        return sizes[at] > 0.75 * widest and max(figures, repeats) < len(filled[at]) / 2

    def is_sentence(at: int) -> bool:
        """A title's commas are followed by spaces, and those of the header below it are not."""
        below = next((each for each in range(at + 1, len(cells)) if sizes[each]), at)
        own, next_own = ({cell[:1] for cell in rows[each][1:]} - {""} for each in (at, below))
        return own == {" "} and " " not in next_own and could_name(below)

    for at in range(len(cells)):
        if is_sentence(at):
            continue
        if could_name(at):
            # Beside a narrow table, a block of details is as wide as the header below it.
            ends = (end for end in range(at + 1, len(cells) - 1) if not _has_figures(filled[end]))
            blank = next((end for end in ends if not sizes[end]), None)
            if widest <= 2 and blank and blank - at < 10 and could_name(blank + 1):
                return blank + 1
            return at
        if sizes[at] == widest > 2:
            break
    wide = (at for at, size in enumerate(sizes) if size > widest / 2 or widest == 2 == size + 1)
    return next(wide)


def require_names(names: Sequence[str], path: object) -> None:
    """Refuse a header that is a title, or the first row of a table that has none."""
    if len(names) > 1 and not any(names[1:]):
        raise InputError(f"The first row of {path} seems to be a title. Give skip_rows: {ADVICE}.")
    if sum(bool(re.fullmatch(r"-?\d+[.,]\d{3,}", name)) for name in names) > len(names) / 2:
        raise InputError(f"The first row of {path} holds values. Add a row of column names.")


def _has_figures(cells: Sequence[str]) -> bool:
    return any(map(FIGURES.fullmatch, cells))
