"""Text around a table's rows: units and questions under the header, and footnotes at the end."""

import re
from collections.abc import Sequence

from jaxbayes.data.files.headers import FIGURES
from jaxbayes.data.tables import GAP_SPELLINGS
from jaxbayes.data.wording import PLACEHOLDERS

MOST_SUBHEADINGS, FOOT_ROWS = 3, 30
QUALTRICS = '{"ImportId"'
# Unlike <5 or 70 kg, which are somebody's values.
WORDS = re.compile(r"(?![<>≤≥~]?=? ?[-+$€£]?\.?\d).*([^\W\d]|[%$€£])", re.DOTALL)
MARKED_NOTE = re.compile(r"(?i)[*†‡©#]+ ?[^\W\d]+[ ,:]|[^\W\d][\w ]*[^\W\d] ?: |notes?\. ")
PHRASE = re.compile(r"[^\W\d]{2}\S* +\S|\S +[^\W\d]{2}")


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


def noted(under_header: int, at_end: int) -> list[str]:
    """Note the rows that were passed over."""
    places = {"as part of the header": under_header, "as footnotes": at_end}
    return [f"Rows of text passed over {how}: {count}." for how, count in places.items() if count]


def _mostly_figures(cells: Sequence[str]) -> bool:
    return sum(bool(FIGURES.fullmatch(cell)) for cell in cells) > sum(map(bool, cells)) / 2


def _no_answer(words: list[str]) -> bool:
    """One long word throughout is rather "refused" than a unit."""
    return len(set(words)) == 1 and words[0].replace(" ", "").isalpha() and len(words[0]) > 6
