"""Which of an outcome's labels is the event."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from jaxbayes.data import tables
from jaxbayes.data.declarations import ADVICE, Declarations, as_toml
from jaxbayes.data.wording import one_slip_apart, wording, words
from jaxbayes.errors import InputError, listing

PLAIN_CODINGS = {"1": "0", "true": "false", "yes": "no", "y": "n", "t": "f"}
YES = re.compile(r"(yes|true|ja|oui|sí|sim)\b")
NO = re.compile(
    r"\b(no|not|non|none|never|false|nein|nee|não|absent|negative|without|normal|well|healthy"
    r"|controls?|alive|living|surviv\w*|censor\w*|free|\w+(?<=[sd]n)t|nicht|keine?|sans|sin)\b"
)
NEGATING = ("non", "un", "in", "im", "ir", "a", "dis", "not", "nicht")
DEATH = {"dead", "died", "death", "deceased"}
# What code 1 is expected to be called. Of the sexes, either is.
EVENT = re.compile(
    rf"\b({'|'.join(DEATH)}|event|case|positive|present|relapsed?|recurrence|fail(ed|ure)"
    r"|diseased?|ill|sick|high)\b"
)
SEXES = {"male", "female"}, {"man", "woman"}, {"men", "women"}
SYNONYMS = DEATH, {"1", "true", "yes", "y"}
SHORTEST_MISSPELLED = 4


def event_label(table: pd.DataFrame, name: str, seen: Collection[str], given: str | None) -> str:
    """Name the event among the labels `seen`, all in lower case; or give "" if nothing tells.

    `given` is the user's choice: a label, or the code of one.
    """
    labels = Declarations.of(table).value_labels.get(name, {})
    labels = {code: text.casefold() for code, text in labels.items()}
    if given is not None:
        alike = [text for text in labels.values() if wording(text) == " ".join(words(given))]
        named = alike[0] if len(alike) == 1 else given.casefold()
        return given.casefold() if given.casefold() in seen else labels.get(given, named)
    if plain := [yes for yes, no in PLAIN_CODINGS.items() if {*seen} <= {yes, no}]:
        return plain[0]
    if len(seen) > 2 or not labels:
        return ""
    if len(affirming := [text for text in labels.values() if YES.match(wording(text))]) == 1:
        return affirming[0]
    one, zero = labels.get("1", "1"), labels.get("0", "0")
    return one if {*seen} <= {one, zero} and _bear_out_codes(wording(one), wording(zero)) else ""


def refuse_twins_of_event(table: pd.DataFrame, name: str, event: str) -> None:
    """Refuse other spellings of the event, in a column whose other values all count as none."""
    declared = Declarations.of(table)
    positions, labels = tables.distinct(table[name])
    twins = [
        label
        for label in labels
        if label.casefold() != event and _alike(event, label) and not declared.is_real(name, label)
    ]
    if twins:
        rows = tables.rows_named(np.isin(labels, twins), positions)
        raise InputError(
            f"Column {name!r} holds {listing(twins)} ({rows}), which is much like the event "
            f"{event!r} and would count as censoring. Spell the event one way or, if they do "
            f"differ, declare real = {as_toml({name: twins})}: {ADVICE}."
        )


def _bear_out_codes(one: str, zero: str) -> bool:
    """Say whether the labels of codes 1 and 0 agree that 1 is the event."""

    def negates(label: str, other: str) -> bool:
        own, others = label.split(), other.split()
        return bool(NO.search(label)) or any(
            start + word in own for word in others if len(word) > 2 for start in NEGATING
        )

    if negates(one, zero):
        return False
    if negates(zero, one) or {one, zero} in SEXES:
        return True
    return not EVENT.search(zero) and (zero == "0" or bool(EVENT.search(one)))


def _alike(event: str, label: str) -> bool:
    ours, theirs = (
        [tables.label(float(word)) if word[-1].isdecimal() else word for word in words(each)]
        for each in (event, label)
    )
    joined = {"".join(ours), "".join(theirs)}
    if (ours and len(joined) == 1) or any(joined <= group for group in SYNONYMS):
        return True
    if len(ours) != len(theirs):
        return False
    differing = [(a, b) for a, b in zip(ours, theirs, strict=True) if a != b]
    return len(differing) == 1 and all(
        a.isalpha() and len(a) >= SHORTEST_MISSPELLED and one_slip_apart(a, b) for a, b in differing
    )
