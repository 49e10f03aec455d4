"""Values that look like missing codes, such as an age of 999, which the user must declare."""

from itertools import compress

import numpy as np
import pandas as pd

from jaxbayes.data import tables
from jaxbayes.data.columns import SPELLED, Kind, Kinds
from jaxbayes.data.declarations import ADVICE, ByColumn, Declarations, as_toml
from jaxbayes.data.names import LONG_TAILED, NEVER_ZERO, TWO_VALUED, has_words, is_age
from jaxbayes.data.screening.spans import Span, as_matrix, extremes
from jaxbayes.data.tables import Flags, Positions, Values
from jaxbayes.data.value_labels import as_codes, no_answers
from jaxbayes.data.wording import unanswered
from jaxbayes.errors import InputError

_LENGTHS = range(2, 10)
_NINES = [10**digits - below for digits in _LENGTHS for below in (1, 2)]
_NINES += tables.in_both_precisions([99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99])
# The ends of the integer types, which instruments write for no reading.
_LIMITS = [2**15 - 1, 2**15, 2**16 - 1, 2**31 - 1, 2**31, 2**32 - 1]
_OTHERS = [7, 8, 9, 97, *(10**digits - below for digits in _LENGTHS[1:] for below in (3, 4, 5))]
_OTHERS += [int(digit * length) for digit in "678" for length in _LENGTHS]
# One of these is telling enough alone. The others must be repeated, or have many rows beside them.
TELLING = np.array([-9, *_NINES, *_LIMITS, *np.negative([*_NINES, *_LIMITS])])
CODES = np.unique([*TELLING, *_OTHERS, *np.negative(_OTHERS), *range(-6, 0)])
# Every value is suspect if it is repeated, and so many times the size of the rest.
FAR, FEWEST_SIZES = 10, 5
# A new value is no code unless it is so many times the size of the fitted ones, or below them.
NEAREST_CODE = 1.25
OLDEST, SURELY_NO_AGE = 125, 150
FEWEST_OTHERS, EDGE_VALUES, PROBED_ROWS = 10, 6, 100
MANY_OTHERS = 100

# Some columns of a fit, and where they lay.
type Fitted = tuple[list[str], Span]


def likely_codes(table: pd.DataFrame, kinds: Kinds, fitted: Fitted | None = None) -> ByColumn:
    """Find the undeclared values in a typed table that would pass for measurements or answers."""
    declared, dtypes = Declarations.of(table), tables.dtypes(table)
    numeric = [name for name in kinds if name in dtypes and dtypes[name].kind in "iuf"]
    suspect = {name: _among(table[name], name) for name in _suspects(table, numeric)}
    found: ByColumn = {}
    suspect = _beside_fit(table, numeric, suspect, fitted) if fitted else suspect
    for name, codes in suspect.items():
        # Occasions are often numbered 1, 2, 3 and 9, and a site or a person may be 99.
        if kinds[name] is Kind.DATE:
            codes = codes[abs(codes) > 900]
        elif kinds[name] in (*SPELLED, Kind.PERIOD):
            codes = codes[codes <= -7]
        found[name] = tables.labels(codes)
    for name, kind in kinds.items():
        labels, scale = declared.value_labels.get(name, {}), declared.ordered.get(name, [])
        is_item = kind is Kind.ORDERED and name in dtypes and dtypes[name] == "category"
        if is_item and not scale:
            numbers = as_codes(table[name], labels)
            found[name] = tables.labels(_among(numbers) if numbers.dtype.kind in "iuf" else ())
            if not labels:
                held = tables.distinct(table[name])[1]
                own = unanswered(tables.labels(table[name].cat.categories))
                found[name] += [text for text in own if text in held]
        # Among a factor's levels, "Don't know" is plain to see and does no harm.
        if labels and name in dtypes and not _is_factor(kind, dtypes[name]):
            named = [labels.get(code, code) for code in tables.distinct(table[name])[1]]
            empty = set(no_answers(labels)) - set(scale[1:-1])
            far = [labels.get(code, code) for code in found.get(name, ())]
            found[name] = list(dict.fromkeys([*(text for text in named if text in empty), *far]))
    undeclared = {
        name: [value for value in found[name] if not declared.is_real(name, value)]
        for name in kinds
        if name in found
    }
    return {name: values for name, values in undeclared.items() if values}


def refuse_likely_codes(table: pd.DataFrame, kinds: Kinds, fitted: Fitted | None = None) -> None:
    """Refuse a typed table that has `likely_codes`, with the lines that would declare them."""
    if not (found := likely_codes(table, kinds, fitted)):
        return
    labels = Declarations.of(table).value_labels

    def place(name: str, values: list[str]) -> str:
        positions, names = tables.distinct(table[name])
        own = labels.get(name, {})
        flags = np.array([each in values or own.get(each) in values for each in names])
        rows = tables.rows_named(flags, positions)
        return f"{name!r} holds {' and '.join(map(repr, values))} ({rows})"

    shown = dict(list(found.items())[:20])
    places = "; ".join(place(*each) for each in list(found.items())[:3])
    more = f"; {len(found) - 3:,} more columns have such values" if len(found) > 3 else ""
    raise InputError(
        f"Some values look like missing codes: column {places}{more}. If they are codes, declare "
        f"missing = {as_toml(shown)}. If they are true values, declare the same as `real`. For "
        f"either, {ADVICE}."
    )


def _is_factor(kind: Kind, dtype: object) -> bool:
    return kind in (*SPELLED, Kind.PERIOD) or (kind is Kind.COVARIATE and dtype == "category")


def _suspects(table: pd.DataFrame, names: list[str]) -> list[str]:
    """Pass over the columns whose ends and first rows show that they hold no code."""
    if not names:
        return []
    ends = extremes(table, names)[..., 0]
    first, top = abs(as_matrix(table.head(PROBED_ROWS), names)), abs(ends).max(0)
    small = first <= top / FAR
    apart = (small.sum(0) > (first > 0).sum(0) / 2) & ~(~small & (first < top / 2)).any(0)
    flags = np.isin(ends, CODES).any(0) | apart
    no_age, zero = (ends[0] < 0) | (ends[1] > OLDEST), (ends[0] == 0) & (ends[1] > FEWEST_OTHERS)
    for at in np.flatnonzero(~flags & (no_age | zero)):
        name = names[at]
        flags[at] = (no_age[at] and is_age(name)) or (zero[at] and has_words(NEVER_ZERO, name))
    return list(compress(names, flags))


def _beside_fit(
    table: pd.DataFrame, numeric: list[str], suspect: dict[str, Values], fitted: Fitted
) -> dict[str, Values]:
    """Clear the suspect values that lie among the fitted ones, and add codes far beyond those."""
    places = {name: at for at, name in enumerate(fitted[0])}
    if not (names := [name for name in numeric if name in places]):
        return suspect
    spans, found = fitted[1].at([places[name] for name in names]), dict(suspect)
    least, most = extremes(table, names)[..., 0]
    size = np.fmax(abs(spans.low), abs(spans.high))
    odd = (np.fmax(-least, most) > size * NEAREST_CODE) | ((least <= 0) & (least < spans.low))
    values = as_matrix(table, list(compress(names, odd)))
    coded = np.zeros(len(names), bool)
    coded[odd] = np.isin(values, [0, *CODES]).any(0)
    for at, (name, flag) in enumerate(zip(names, coded.tolist(), strict=True)):
        if flag or name in suspect or is_age(name):
            span, own = spans.at(at), table[name].to_numpy(float, na_value=np.nan)
            own = np.unique(own[~((span.low <= own) & (own <= span.high))])
            found[name] = own[np.isin(own, suspect.get(name, ())) | _far_beyond(own, span, name)]
    return found


def _far_beyond(values: Values, span: Span, name: str) -> Flags:
    """Flag, among values outside a fitted span, those that no extrapolation would explain."""
    telling, size = np.isin(values, TELLING), max(abs(span.low), abs(span.high))
    # Many a true value has two digits, and few are exactly 999 or 99.9.
    times = np.where(abs(values) < 100, 4 - telling, 2 - telling / 2)
    times = np.where(values % 1 > 0, NEAREST_CODE, times)
    far = (abs(values) > times * size) & (abs(values) >= 7)
    far &= telling | (not has_words(LONG_TAILED, name))
    far |= (values == 9) & (span.ceiling == 1) & (span.low >= 0) & (span.high <= 7)
    unheard_of = telling | (span.floor == 1) | (span.low - values > (span.high - span.low) / 4)
    flags = np.isin(values, CODES) & (far | ((values < 0) & (span.low >= 0) & unheard_of))
    if is_age(name) and span.low >= 0 and span.high <= OLDEST:
        flags |= (values < 0) | (values > SURELY_NO_AGE)
    return np.asarray(flags | ((values == 0) & (span.low > 0) & has_words(NEVER_ZERO, name)))


def _among(cells: pd.Series, name: str = "") -> Values:
    tally = cells.value_counts(sort=False).sort_index()
    values, counts = tally.index.to_numpy(float), tally.to_numpy(int)
    found = _at_ends(values, counts, has_words(LONG_TAILED, name))
    found |= _far_and_repeated(values, counts)
    if is_age(name):
        found |= _impossible_ages(values, counts)
    rest = values[~found & (values != 0)]
    if has_words(NEVER_ZERO, name) and len(rest) >= FEWEST_OTHERS and rest[0] > np.ptp(rest) / FAR:
        found |= values == 0
    # Elsewhere -1, 0 and 1 may be a scale.
    if has_words(TWO_VALUED, name) and values[~found].tolist() == [-1, 0, 1]:
        found |= (values == -1) & (counts < counts[~found][1:].min())
    return values[found]


def _impossible_ages(values: Values, counts: Positions) -> Flags:
    """Ages that are centred, or in months, pass the limits often and by little."""
    outside = (values < 0) | (values > OLDEST)
    stray = outside & ~np.isin(values, CODES)
    near = stray & (values > 0) & (values < SURELY_NO_AGE)
    centred = (values < 0).sum() > EDGE_VALUES
    return outside & (not (near.any() or centred or counts[stray].sum() > counts.sum() / 10))


def _far_and_repeated(values: Values, counts: Positions) -> Flags:
    sizes = np.unique(abs(values))
    for at in range(max(len(sizes) - 3, FEWEST_SIZES), len(sizes)):
        far = abs(values) >= sizes[at]
        if sizes[at] > FAR * sizes[at - 1] and counts[~far].sum() > counts.sum() / 2:
            return np.asarray(far & (counts > 1))
    return np.zeros(len(values), bool)


def _at_ends(values: Values, counts: Positions, long_tailed: bool) -> Flags:
    """Flag the usual codes among a column's sorted values, from either end."""
    coded, found = np.isin(values, CODES), np.zeros(len(values), bool)
    # Codes at one end must not widen the span by which those at the other are judged.
    inner = ~np.isin(values, TELLING) | (abs(values) < 90)
    for order in (np.arange(len(values)), np.arange(len(values))[::-1]):
        run = int(np.logical_and.accumulate(coded[order]).sum())
        for size in range(min(run, len(values) - 2), 0, -1):
            ends, rest = order[:size], order[size:]
            rest = rest[inner[rest] | (np.arange(len(rest)) < 2)]
            repeats = int(counts[ends].sum())
            if long_tailed and repeats == 1 and values[ends[0]] not in TELLING:
                break
            if _stand_apart(values[ends], repeats, values[rest], counts[rest]):
                found[ends] = True
                break
    return found


def _stand_apart(codes: Values, repeats: int, rest: Values, counts: Positions) -> bool:
    """Judge some codes against the rest of their column, which starts with the nearest value."""
    gap, span = abs(codes[-1] - rest[0]), np.ptp(rest)
    # The top of a scale from 1 to 9 is no code, however low the scale's other values lie.
    if counts.sum() < FEWEST_OTHERS or (codes[-1] > 0) != (codes[-1] > rest[0]):
        return False
    steps = gap / abs(np.diff(rest[:EDGE_VALUES])).max()
    wrong_sign = codes[-1] < 0 <= rest[0]
    # Many answer at the end of a scale, while a count or a measurement thins out.
    closed = counts[0] >= max(FEWEST_OTHERS, counts.sum() / 25)
    ends_scale = codes[0] == 9 and closed
    isolated = steps >= (2 if ends_scale or (wrong_sign and rest[0] > 0) else 3)
    if repeats == 1:
        far = gap > span / 4 if wrong_sign else gap > 3 * span
        plain = counts.sum() >= MANY_OTHERS and (wrong_sign or closed or abs(codes[0]) > 9)
        return bool(far and isolated and (plain or codes[0] in TELLING))
    # A thin tail has wide steps, but no heap of rows at its end.
    heaped = repeats >= 3 * counts[:EDGE_VALUES].max() and len(rest) > 2 * FEWEST_OTHERS
    if heaped and np.isin(codes, TELLING).all() and gap > span / FAR:
        return True
    far = gap > (span if repeats == 2 else span / 4)
    return bool(isolated and (wrong_sign or ends_scale or far))
