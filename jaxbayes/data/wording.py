"""What a label says, whatever its case, punctuation or leading number, and if it is no answer."""

import re
import unicodedata
from collections.abc import Sequence

import pandas as pd

from jaxbayes.data import tables

PLACEHOLDERS = [r"\N", "<NA>", "?", "??", "???", "-", "--", "---", "–", "—", "−"]
# As in "1. No", "1 = No", "[1] No" or "(1) No". The 1 of "1-2 days" is part of what it says.
_NUMBERED = re.compile(r"^[\[(]?-?\d+(?:[\])]\s*|\s*[.=:)]\s+|\s*[.=:)\-–_]?\s*(?=[^\W\d_]))")
_WORD = re.compile(r"[^\W\d_]+|-?\d+(?:\.\d+)?|[+<>≤≥]")
NO_ANSWER = re.compile(
    r"(do ?no?t|does ?no?t|did ?no?t) (know|apply)|refus|declin|(prefer|rather) not|^missing"
    r"|no (answer|response|data)|not (applicable|asked|answered|stated|ascertained|recorded|known)"
    r"|inapplicable|^((dk|n ?a|rf|unknown|skipped|nsp|k a)( |$))+$|^(\w+ )?skip$"
    r"|weiss nicht|keine angabe|ne sai[st] pas|sans réponse|no sabe|no contesta|não sabe|weet niet"
)
# These are the middle of some scales, and lie outside others.
UNDECIDED = re.compile(
    r"\b(not sure|unsure|uncertain|undecided|no (opinion|idea)|hard to say"
    r"|(can ?no?t|cant|unable to|do ?no?t) (say|tell|choose|decide|remember|recall))\b"
)
CONFIDENT = re.compile(r"\b(sure|certain|confident|decided)\b")
SCALE_END = re.compile(
    r"never|always|not at all|extremely|(all|none) of the time|nie|immer|jamais|toujours"
    r"|(strongly|completely|totally) (dis)?agree|(dis)?agree strongly|nunca|siempre"
)


def words(label: str) -> list[str]:
    """Split a label into words, numbers and signs, in lower case."""
    return _WORD.findall(re.sub("['’`]", "", unicodedata.normalize("NFKC", label).casefold()))


def wording(label: str) -> str:
    """Give a label's words, without any number in front that repeats its code."""
    return " ".join(words(_NUMBERED.sub("", label)) or words(label))


def unanswered(scale: Sequence[str]) -> list[str]:
    """Pick the labels that are no answer, among those of a column in the order of their codes."""
    said = {label: wording(label) for label in scale}
    rest = [label for label in scale if not NO_ANSWER.search(said[label])]
    firm = [at for at, label in enumerate(rest) if not UNDECIDED.search(said[label])]
    ends = [at for at in firm if SCALE_END.fullmatch(said[rest[at]])]
    if len(ends) == 2 and ends[1] - ends[0] >= (len(rest) - 1) / 2:
        # Nothing lies beyond "Always", whatever it is called.
        rest = rest[ends[0] : ends[1] + 1]
    elif not firm:
        rest = []
    elif not any(CONFIDENT.search(said[rest[at]]) for at in firm):
        rest = rest[firm[0] : firm[-1] + 1]
    answers = set(rest)
    return [label for label in scale if label not in answers]


def one_slip_apart(one: str, other: str) -> bool:
    """Say whether two words differ by one letter, or by the order of two."""
    pairs = enumerate(zip(one, other, strict=False))
    at = next((at for at, (a, b) in pairs if a != b), min(len(one), len(other)))
    one, other = one[at:], other[at:]
    swapped = one[:2] == other[:2][::-1] and one[2:] == other[2:]
    return swapped or one[1:] in (other, other[1:]) or one == other[1:]


def placeholders(names: pd.Series) -> list[str]:
    """Name the labels that may mean no answer. Beside a plus, a minus is a result."""
    found = names[names.isin(PLACEHOLDERS)].unique().tolist()
    signed = found and names.str.fullmatch(r"\(?\++\)?|\+/?[-−]|±").any()
    return [each for each in found if not (signed and each[0] in "-–−")]


def plain(names: pd.Series) -> pd.Series:
    """Drop case, spacing, a last full stop and marks within words. A- and 1-2 keep theirs."""
    keys = tables.normalized(names, "NFKC").str.lower().str.removesuffix(".")
    if not keys.str.isascii().all():
        keys = keys.str.replace("[‐‑‒–—−]", "-", regex=True).str.replace("[‘’ʼ]", "'", regex=True)
    keys = keys.str.replace("[\x00- ]", "", regex=True)
    joined = "([a-zß-ɏ])[-_'`,]+([a-zß-ɏ])"
    while keys.str.contains(joined.replace("(", "(?:")).any():
        keys = keys.str.replace(joined, r"\1\2", regex=True)
    return keys
