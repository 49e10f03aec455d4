"""Text around a table's rows: titles, the header, units and questions under it, and footnotes."""

import re
from collections.abc import Sequence

from jaxbayes.data.declarations import ADVICE
from jaxbayes.data.tables import GAP_SPELLINGS
from jaxbayes.data.wording import PLACEHOLDERS
from jaxbayes.errors import InputError

HEAD_ROWS, HEAD_CELLS = 60, 200
FIGURES = re.compile(r"[-+$€£]?\.?\d[\d.,:/ TeE%+-]*")
MOST_SUBHEADINGS, FOOT_ROWS = 3, 30
QUALTRICS = '{"ImportId"'
# Unlike <5 or 70 kg, which are somebody's values.
WORDS = re.compile(r"(?![<>≤≥~]?=? ?[-+$€£]?\.?\d).*([^\W\d]|[%$€£])", re.DOTALL)
MARKED_NOTE = re.compile(r"(?i)[*†‡©#]+ ?[^\W\d]+[ ,:]|[^\W\d][\w ]*[^\W\d] ?: |notes?\. ")
PHRASE = re.compile(r"[^\W\d]{2}\S* +\S|\S +[^\W\d]{2}")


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
            blank = next((end for end in range(at + 1, len(cells) - 1) if not sizes[end]), None)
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


def subheadings(columns: Sequence[Sequence[str]]) -> int:
    """Count the rows of text under the header, from the first cells of each column."""
    columns = [["" if cell in GAP_SPELLINGS else cell for cell in own] for own in columns]
    numeric = [own for own in columns if _mostly_figures(own[MOST_SUBHEADINGS:] or own[-1:])]
    height = min(MOST_SUBHEADINGS, len(columns[0]) - 1)
    for at in range(height):
        if any(own[at].startswith(QUALTRICS) for own in columns):
            return at + 1
    count = 0
    for at in range(height):
        if not any(own[at] for own in columns):
            continue
        # A dash stands for no unit.
        filled = [own for own in columns if own[at] not in ("", *PLACEHOLDERS)]
        words = [own[at] for own in numeric if WORDS.match(own[at])]
        # A figure, or a label that others have too, makes it a person's row.
        if any(FIGURES.fullmatch(own[at]) or own[at] in own[height:] for own in filled):
            break
        if len(words) < min(2, len(filled)) or (len(words) > 1 and _no_answer(words)):
            break
        count = at + 1
    return count


def footnotes(rows: Sequence[Sequence[str]]) -> int:
    """Count the rows, among these last ones of a table, from its first footnote to the end."""
    count, worded, width = 0, False, max(map(len, rows), default=0)
    under_figures = _mostly_figures([row[0] for row in rows if row])
    for at in range(len(rows) - 1, 0, -1):
        if not (filled := [cell for cell in rows[at] if cell.strip()]):
            continue
        marked = MARKED_NOTE.match(filled[0].strip())
        # A sentence's commas are followed by spaces.
        spaced = all(cell[0] == " " for cell in filled[1:])
        if len(filled) > 1 and not (spaced and (marked or len(rows[at]) < width)):
            break
        apart = not "".join(rows[at - 1]).strip() or (under_figures and rows[at][0] == filled[0])
        worded = worded or bool(PHRASE.search(filled[0]))
        if marked or (apart and worded):
            count = len(rows) - at
    return count


def _mostly_figures(cells: Sequence[str]) -> bool:
    return sum(bool(FIGURES.fullmatch(cell)) for cell in cells) > sum(map(bool, cells)) / 2


def _no_answer(words: list[str]) -> bool:
    """One long word throughout is rather "refused" than a unit."""
    return len(set(words)) == 1 and words[0].replace(" ", "").isalpha() and len(words[0]) > 6
