"""Summaries that stand where rows should: totals, means and the like, or a correlation matrix.

A row is judged by its numbers: whether most of them are one statistic of other rows, and how
likely a person's row would be to match as well.
"""

import math
import re
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd

from jaxbayes.data import tables
from jaxbayes.data.tables import Flags, Values
from jaxbayes.errors import InputError

FOOTER_ROWS, PROBED_COLUMNS, FEWEST_ROWS, FEWEST_FOR_WORDS = 8, 24, 5, 20
# A table of more rows than the first is judged by so many as the second.
MOST_ROWS, PROBED_ROWS = 20_000, 2000
TOTAL = r"(?:grand |sub-?)?(?:total[es]?|summe|gesamt)"
WHOLE = rf"{TOTAL}|overall|all"
# What may head a row of each statistic.
HEADINGS = {
    "totals": rf"{WHOLE}|sum",
    "counts": rf"{WHOLE}|n|count",
    "means": rf"{WHOLE}|m|means?|average|avg|mittelwert|moyenne|promedio",
    "medians": rf"{WHOLE}|median|mdn",
    "standard deviations": r"sd|std|(?:std?\.?|standard) ?dev\w*",
    "standard errors": r"sem?|(?:std?\.?|standard) ?err\w*",
    "variances": r"var|variance",
    "minima": r"min|minimum",
    "maxima": r"max|maximum",
}
HEADED = r"(?i)(?:{})(?: ?\(.*\))?[.:]?"
# Unlike SD, Max or ALL, these are the name of no place or person.
NO_NAME = rf"{TOTAL}|overall|means?|average|median|mittelwert|moyenne|promedio|minimum|maximum"
# The chance that a row of people's values matches a summary as well must be below this.
COINCIDENCE = 1e-5
# Less will do in a row that lacks what all others have, or holds little but a fraction.
COINCIDENCE_UNNAMED, COINCIDENCE_ALONE = 1e-4, 0.01
# Beside a matrix there may be rows or columns of means, sds and counts.
BESIDE_MATRIX = 3


def refuse_summaries(table: pd.DataFrame) -> None:
    """Refuse a table with a row that summarises others, or that is itself a summary."""
    kinds = np.array([dtype.kind for dtype in table.dtypes.tolist()])
    numeric = np.flatnonzero(np.isin(kinds, list("iuf")))
    if abs(len(table) - len(numeric)) <= BESIDE_MATRIX:
        _refuse_matrix(table.iloc[:, numeric].to_numpy(float, na_value=np.nan))
    if len(table) <= FEWEST_ROWS:
        return
    numbers = table.iloc[:, numeric[:PROBED_COLUMNS]]
    text = table.iloc[:, np.flatnonzero(kinds == "O")[:3]]
    rows = np.arange(len(table))
    # Gaps and constant columns make NaN, which matches nothing.
    with np.errstate(all="ignore"):
        if len(table) > MOST_ROWS:
            _Rows(numbers, text, np.r_[rows[:PROBED_ROWS], rows[-100:]]).refuse("above")
        else:
            _Rows(numbers, text, rows).refuse("above")
            _Rows(numbers, text, rows[::-1]).refuse("below")


class _Rows:
    """Some of a table's rows, each to be compared with those before it."""

    def __init__(self, numbers: pd.DataFrame, text: pd.DataFrame, rows: tables.Positions) -> None:
        self.numbers, self.text, self.rows = numbers, text.iloc[rows], rows
        values = numbers.iloc[rows].to_numpy(float, na_value=np.nan).T
        self.values = np.ascontiguousarray(np.where(np.isfinite(values), values, np.nan))
        self.rounding = _rounding(self.values)
        self.gaps = np.vstack([np.isnan(self.values), self.text.isna().to_numpy(bool).T])

    def refuse(self, side: str) -> None:
        """Refuse the first rows that summarise those on one side of them."""
        last = np.flatnonzero(~self.gaps.all(0))[-FOOTER_ROWS if side == "above" else -1 :]
        headings = self._headings(last)
        found: list[tuple[list[int], str]] = [
            ([at], name)
            for at in sorted({*last.tolist(), *headings})
            if at >= FEWEST_ROWS and (name := self._statistic(at, headings.get(at)))
        ]
        if len(self.values) and (groups := self._of_groups()):
            found.insert(0, groups)
        if found:
            own, name = min(found, key=lambda each: each[0][0])
            flagged = np.isin(np.arange(len(self.numbers)), self.rows[own])
            holds, them = ("holds", "it") if len(own) == 1 else ("hold", "them")
            raise InputError(
                f"{tables.rows_named(flagged).capitalize()} {holds} the {name} of the rows {side} "
                f"{them}. Remove {them}, and any other summary."
            )
        for at, (cells, heading) in headings.items():
            names = cells.dropna()
            # Among a few labels, "Total" may be a kind of surgery.
            is_name = names.nunique() > 0.9 * len(names) or tables.mostly_numbers(names)
            odd = is_name or self._is_outsized(at)
            if len(cells) >= FEWEST_FOR_WORDS and odd and _heads(NO_NAME, heading):
                raise InputError(
                    f"Row {self.rows[at] + 1} is headed {heading!r}, and seems to summarise other "
                    f"rows. Remove it."
                )

    def _is_outsized(self, at: int) -> bool:
        own, usual = abs(self.values[:, at]), _quantiles(abs(self.values), 0.9)
        return bool((own > FEWEST_ROWS * usual)[usual > 0].sum() > np.isfinite(own).sum() / 2)

    def _headings(self, last: tables.Positions) -> dict[int, tuple[pd.Series, str]]:
        """Find the rare words that could head a summary, each with its column."""
        found: dict[int, tuple[pd.Series, str]] = {}
        for _, cells in self.text.items():
            words = cells.astype(str).str.strip()
            at = np.flatnonzero(words.str.fullmatch(HEADED.format("|".join(HEADINGS.values()))))
            rare = words.iloc[at].map(words.iloc[at].value_counts()) <= max(1, len(words) / 10)
            at = at[rare.to_numpy(bool)]
            for row in (*at[:FOOTER_ROWS], *np.intersect1d(at, last)):
                found[int(row)] = words, words.iloc[row]
        return found

    def _statistic(self, at: int, headed: tuple[pd.Series, str] | None) -> str:
        """Name the statistic of all earlier rows that a row holds, if it is no coincidence."""
        own = self.values[:, at]
        if not (most := np.isfinite(own).sum() / 2):
            return ""
        figures = self._figures(at)
        # In a sparse column of counts, one answer can equal the sum of the others by chance.
        beyond = abs(own) > 1.5 * np.fmax(figures["maxima"], -figures["minima"])
        if (np.isclose(own, figures["totals"], rtol=1e-4) & beyond).sum() > most:
            return "totals"
        if ((own == figures["counts"]) & beyond).sum() > max(most, 1):
            return "counts"
        unnamed = (self.gaps[:, at] & ~self.gaps[:, :at].any(1)).any()
        alone = np.isnan(own).mean() > 0.5 and not (own % 1 == 0).any()
        limit = COINCIDENCE_ALONE if alone else COINCIDENCE_UNNAMED if unnamed else COINCIDENCE
        for name, figure in figures.items():
            alike = abs(own - figure) <= self.rounding[:, at] * 1.001
            if alike.sum() > most:
                named = headed and _heads(HEADINGS[name], headed[1])
                only = headed and (headed[0] == headed[1]).sum() == 1
                if (named and only) or self._chance(at, alike) < limit:
                    return name
        return ""

    def _figures(self, at: int) -> dict[str, Values]:
        before = self.values[:, :at]
        parts = [_moments(before)]
        if at >= PROBED_ROWS and len(self.rows) < len(self.numbers):
            parts.append(self._unprobed[0])
            before = self._unprobed[1]
        counts, totals, squares = np.sum(parts, 0)[:3]
        variances = ((squares - totals**2 / counts) / (counts - 1)).clip(0)
        return {
            "totals": totals,
            "counts": counts,
            "means": totals / counts,
            "medians": _quantiles(before, 0.5),
            "standard deviations": np.sqrt(variances),
            "standard errors": np.sqrt(variances / counts),
            "variances": variances,
            "minima": np.min(parts, 0)[3],
            "maxima": np.max(parts, 0)[4],
        }

    @cached_property
    def _unprobed(self) -> tuple[Values, Values]:
        """Give the moments of a long table's middle, and a sample of it for the medians."""
        middle = self.numbers.iloc[PROBED_ROWS : self.rows[PROBED_ROWS]]
        columns = (cells.to_numpy(float, na_value=np.nan) for _, cells in middle.items())
        sample = middle.iloc[:: len(middle) // PROBED_ROWS].to_numpy(float, na_value=np.nan)
        return np.hstack([_moments([each]) for each in columns]), sample.T

    def _of_groups(self) -> tuple[list[int], str] | None:
        """Find rows that each hold a statistic of those since the one before."""
        found: list[tuple[int, float, str]] = []
        chance, start = 1.0, 0
        while len(found) < FOOTER_ROWS and (best := min(self._closing(start), default=None)):
            start, chance = best[0] + 1, chance * best[1]
            found.append(best)
        return ([each[0] for each in found], found[0][2]) if chance < COINCIDENCE else None

    def _closing(self, start: int) -> Iterator[tuple[int, float, str]]:
        """Give rows that seem to close a group, each with the chance that some person would."""
        values, rounding = self.values[:, start:], self.rounding[:, start:]
        filled, zeroed = np.isfinite(values), np.nan_to_num(values)
        totals, counts = zeroed.cumsum(1) - zeroed, filled.cumsum(1) - filled
        running = {"means": totals / counts, "totals": totals}
        if len(self.rows) <= PROBED_ROWS:
            running["medians"] = pd.DataFrame(values.T).expanding().median().shift().to_numpy().T
        for name, figures in running.items():
            alike = (abs(values - figures) <= rounding * 1.001) & (counts >= FEWEST_ROWS)
            alike &= values != 0
            if len(at := np.flatnonzero(alike.sum(0) > filled.sum(0) / 2)):
                rough = np.where(alike[:, at], self._rarity[:, start + at], 1).prod(0)
                for row in at[rough.argsort()[:FOOTER_ROWS]]:
                    chance = self._chance(start + row, alike[:, row]) * values.shape[1]
                    if chance < COINCIDENCE_ALONE:
                        yield int(start + row), chance, name

    def _chance(self, at: int, alike: Flags) -> float:
        """Say about how likely a person is to have a row's values in so many columns."""
        own, rarity = self.values[alike, at], self._rarity[alike, at]
        # One answer given throughout is one coincidence.
        apart = math.prod(rarity[own == value].min() for value in np.unique(own))
        ways = math.comb(np.isfinite(self.values[:, at]).sum(), alike.sum())
        others = (self.values[alike] == own[:, None]).all(0).sum() - 1
        return float(max(apart * ways, others / len(self.rows) if len(own) > 1 else 0))

    @cached_property
    def _rarity(self) -> Values:
        """Say about how likely a person is to have each cell's value."""
        return np.array(list(map(_rarity, self.values, self.rounding)))


def _heads(pattern: str, heading: str) -> bool:
    return bool(re.fullmatch(HEADED.format(pattern), heading))


def _moments(columns: Values | list[Values]) -> Values:
    """Give the count, sum, sum of squares, least and greatest of each column."""
    filled = (each[np.isfinite(each)] for each in columns)
    return np.transpose(
        [(len(x), x.sum(), x @ x, x.min(initial=np.inf), x.max(initial=-np.inf)) for x in filled]
    )


def _quantiles(columns: Values, shares: float | list[float]) -> Values:
    filled = (each[np.isfinite(each)] for each in columns)
    return np.array([np.quantile(each if len(each) else [np.nan], shares) for each in filled])


def _rounding(values: Values) -> Values:
    """Give half a unit of the last digit written."""
    rounding = np.full(values.shape, 1e-8)
    for digits in range(7, -1, -1):
        rounding[values.round(digits) == values] = 0.5 / 10**digits
    return rounding


def _rarity(values: Values, rounding: Values) -> Values:
    filled = np.isfinite(values)

    def share(of: Values, less: float = 1) -> Values:
        codes = pd.factorize(np.where(filled, of, np.nan))[0] + 1
        return np.asarray((np.bincount(codes)[codes] - less) * (codes > 0) / filled.sum())

    low, middle, high = _quantiles(values[None], [0.25, 0.5, 0.75])[0]
    smooth = 2 * rounding * share(rounding, 0) / np.maximum(2 * (high - low), abs(values - middle))
    if (fractions := values % 1 > 0).sum() <= 2:
        smooth[fractions] = smooth[fractions].clip(max=COINCIDENCE / 2)
    equal = share(values)
    # A floor or an imputed mean comes in many columns at once. Ids and times follow the last row.
    heaped = (equal > 0.01) & (equal > 10 * smooth)
    chances = smooth, equal, share(np.diff(values, prepend=np.nan)), heaped
    return np.asarray(np.fmax.reduce(chances).clip(max=1))


def _refuse_matrix(values: Values) -> None:
    if (size := min(values.shape)) < 3:
        return
    for start in {0, len(values) - size}:
        square = values[start : start + size, -size:]
        mirrored = np.isclose(square, square.T, atol=1e-6) | np.isnan(square + square.T)
        apart = square[~np.eye(size, dtype=bool)]
        if mirrored.all() and (apart[np.isfinite(apart)] % 1).any():
            raise InputError(
                f"Rows {start + 1} to {start + size} form a correlation or covariance matrix. The "
                f"model needs the rows that it was computed from: one for each person or occasion."
            )
