"""What an expression can be worth, and R's operators on those values."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, TypeGuard

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pandas.arrays import BooleanArray

from jaxbayes.data import tables
from jaxbayes.data.tables import Positions, Values
from jaxbayes.errors import InputError, listing, require_known

ARITHMETIC = {
    **{"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide},
    **{"^": np.power, "**": np.power, "%%": np.mod, "%/%": np.floor_divide},
}
COMPARISONS = {
    **{"==": operator.eq, "!=": operator.ne, "<": operator.lt},
    **{"<=": operator.le, ">": operator.gt, ">=": operator.ge},
}
LOGIC = {"&": operator.and_, "&&": operator.and_, "|": operator.or_, "||": operator.or_}
MOST_LISTED = 10_000


class Contrast(NamedTuple):
    """How a factor's levels become columns: against a reference, or summing to zero."""

    sums: bool = False
    reference: str | None = None


@dataclass(frozen=True)
class Labels:
    """A level for each row, with the code -1 for none.

    Attributes:
        declared: Whether the formula made it a factor, as opposed to a column of text.
        value_labels: The level that each code of an SPSS or Stata file stands for.
    """

    codes: Positions
    levels: list[str]
    ordered: bool = False
    declared: bool = False
    contrast: Contrast = Contrast()  # noqa: RUF009
    value_labels: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def numerals(self) -> Values | None:
        """The levels as numbers, if all of them are."""
        numerals = pd.to_numeric(pd.Series(self.levels, dtype=object), "coerce").to_numpy(float)
        return None if np.isnan(numerals).any() else numerals

    def spread(self, by_level: ArrayLike) -> Values:
        """Give each row the number of its level."""
        return np.append(np.asarray(by_level, float), np.nan)[self.codes]

    def among(self, levels: list[str]) -> "Labels":
        """Code the rows by other levels."""
        if levels == self.levels:
            return self
        places = np.append(places_among(self.levels, levels), -1)
        return replace(self, codes=places[self.codes], levels=levels)

    def find(self, value: object) -> int:
        """Locate the level that a constant names, or refuse it."""
        name = tables.label(value)
        for spelling in (name, self.value_labels.get(name, name)):
            if (place := int(places_among([spelling], self.levels)[0])) >= 0:
                return place
        return self.levels.index(require_known(name, self.levels, "level"))


class Basis(NamedTuple):
    """Several columns. They are built on demand, so that their number can be checked first."""

    names: Sequence[int]
    build: Callable[[], Values]
    spans_intercept: bool = False


type Constant = float | str | bool | None
# A BooleanArray holds conditions, with R's logic for those that are unknown.
type Value = Constant | tuple[Constant, ...] | Values | BooleanArray | Labels | Basis | Contrast


def places_among(labels: list[str], levels: list[str]) -> Positions:
    """Locate labels among levels, with -1 for none. If need be, 1 is 1.0 and TRUE is True."""

    def meaning(label: str) -> str:
        is_truth = label in ("TRUE", "True", "FALSE", "False")
        return label.casefold() if is_truth else label.removesuffix(".0")

    exact = {level: place for place, level in enumerate(levels)}
    if exact.keys() >= set(labels):
        return np.array([exact[each] for each in labels], np.intp)
    meanings = pd.Series(map(meaning, levels), dtype=object).drop_duplicates(keep=False)
    # A level that one of the labels spells exactly is not also another's.
    meanings = meanings.drop([exact[each] for each in labels if each in exact], errors="ignore")
    alike = dict(zip(meanings, meanings.index, strict=True))
    return np.array([exact.get(each, alike.get(meaning(each), -1)) for each in labels], np.intp)


def numbers(value: Value) -> Values:
    """Take a value as numbers, in double precision. A condition counts 0 or 1."""
    match value:
        case BooleanArray():
            return np.asarray(value.to_numpy(float, na_value=np.nan))
        case Labels(declared=False, numerals=np.ndarray() as numerals):
            return value.spread(numerals)
        case Labels(levels=levels):
            raise InputError(
                f"The levels {listing(levels, 4)} are labels, and not numbers. Compare them with "
                f"== or %in%, or number them with as.numeric(factor(x, levels = c(...)))."
            )
        case Basis() | Contrast():
            raise InputError("A spline, a polynomial or a contrast cannot stand for a number.")
    if any(each is None or isinstance(each, str) for each in listed(value)):
        raise InputError(f"{value!r} is not a number. Write a column's name without quotes.")
    return np.asarray(value, float)


def listed(value: Value) -> tuple[Value, ...]:
    """Take one constant or several as several."""
    return value if is_list(value) else (value,)


def is_list(value: Value) -> TypeGuard[tuple[Constant, ...]]:
    """Say whether a value is several constants, as from c()."""
    return type(value) is tuple


def by_row(value: Value) -> bool:
    """Say whether a value has an entry for each row."""
    return isinstance(value, np.ndarray | BooleanArray | Labels | Basis)


def elementwise(function: Callable[..., Values], *values: Value) -> Value:
    """Apply a function of numbers to rows, or to constants."""
    several = any(map(is_list, values))
    if several and any(map(by_row, values)):
        raise InputError("A column cannot be paired with a list. For any of them, write %in%.")
    result = function(*map(numbers, values))
    return tuple(result.tolist()) if several else result if np.ndim(result) else float(result)


def condition(value: Value) -> BooleanArray | bool:
    """Take a value as true or false. Every number but 0 is true."""
    if isinstance(value, Labels) and {*map(str.casefold, value.levels)} <= {"true", "false"}:
        value = value.spread([level.casefold() == "true" for level in value.levels])
    return value if isinstance(value, BooleanArray) else compare("!=", numbers(value) + 0, 0)


def compare(sign: str, left: Value, right: Value) -> BooleanArray | bool:
    """Compare numbers by size, and labels by spelling or by their declared order."""
    for side, other, step in ((left, right, 1), (right, left, -1)):
        if isinstance(side, Labels) and not is_list(other):
            left, right = _comparable(side, other, sign in ("==", "!="))[::step]
            break

    def flags(one: Values, other: Values) -> Values:
        return np.where(np.isnan(one) | np.isnan(other), np.nan, COMPARISONS[sign](one, other))

    found = elementwise(flags, left, right)
    return (
        BooleanArray(found == 1, np.isnan(found)) if isinstance(found, np.ndarray) else found == 1
    )


def apply(sign: str, left: Value, right: Value) -> Value:
    """Apply an operator."""
    if sign in ARITHMETIC:
        return elementwise(ARITHMETIC[sign], left, right)
    if sign in COMPARISONS:
        return compare(sign, left, right)
    if sign in LOGIC:
        return LOGIC[sign](condition(left), condition(right))
    if by_row(right) or (sign == ":" and by_row(left)):
        raise InputError(
            f"Within a function, {sign} needs constants after it, as in x %in% 1:3. For a product, "
            f"write *."
        )
    if sign == ":":
        return sequence(float(numbers(left)), float(numbers(right)))
    if isinstance(left, Labels):
        found = np.isin(left.codes, [_level_or_none(left, each) for each in listed(right)])
    else:
        found = np.isin(numbers(left), numbers(right))
    return BooleanArray(found, np.zeros_like(found)) if found.ndim else bool(found)


def sequence(first: float, last: float, by: float | None = None) -> tuple[float, ...]:
    """List evenly spaced numbers."""
    by = by or (1 if last >= first else -1)
    if not 0 <= (steps := (last - first) / by) < MOST_LISTED:
        raise InputError(f"A sequence must lead to its end in at most {MOST_LISTED:,} steps.")
    return tuple((first + by * np.arange(int(steps + 1e-10) + 1)).tolist())


def _comparable(side: Labels, other: Value, equality: bool) -> tuple[Value, Value]:
    """Give numbers that compare as some labels and another value do."""
    if isinstance(other, Labels):
        if (equality and (side.numerals is None or other.numerals is None)) or (
            side.ordered and side.levels == other.levels
        ):
            levels = list(dict.fromkeys([*side.levels, *other.levels]))
            places = range(len(levels))
            return side.among(levels).spread(places), other.among(levels).spread(places)
    elif not by_row(other) and (equality or side.ordered):
        sizes = None if isinstance(other, str) else side.numerals
        if sizes is None or (side.ordered and other in sizes):
            return side.spread(range(len(side.levels))), side.find(other)
    if side.numerals is None:
        raise InputError(
            f"The levels {listing(side.levels, 4)} have no order. List those meant with %in%, or "
            f"order them with ordered(x, levels = c(...))."
        )
    return side.spread(side.numerals), other


def _level_or_none(labels: Labels, value: Value) -> int:
    """A number that no row has is in order, as in 1:10. Such a text is a slip of the pen."""
    if isinstance(value, str) or labels.numerals is None:
        return labels.find(value)
    place = int(places_among([tables.label(value)], labels.levels)[0])
    return len(labels.levels) if place < 0 else place
