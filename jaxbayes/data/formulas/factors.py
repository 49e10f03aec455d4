"""The functions of a formula that make factors, or numbers of them."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pandas.arrays import BooleanArray

from jaxbayes.data import tables
from jaxbayes.data.formulas import values
from jaxbayes.data.formulas.values import Constant, Contrast, Labels, Value, numbers
from jaxbayes.data.tables import Values
from jaxbayes.errors import InputError, listing

# What a function learns from the fitted table, and applies to every other. It converts to JSON.
type State = dict[str, Any]


def as_labels(x: Value) -> Labels:
    """Take a value as labels. Numbers are in order of size."""
    if isinstance(x, Labels):
        return x
    if isinstance(x, BooleanArray):
        return Labels(x.to_numpy(np.intp, na_value=-1), ["False", "True"])
    if not isinstance(x, np.ndarray):
        raise InputError("A factor is made of a column. Write its name without quotes.")
    codes, distinct = pd.factorize(x, sort=True)
    return Labels(codes, tables.labels(distinct))


def factor(
    x: Value,
    levels: tuple[Constant, ...] | None = None,
    labels: tuple[Constant, ...] | None = None,
    ordered: bool = False,
    *,
    state: State,
) -> Labels:
    """Make a factor, with its levels in a given order and under other labels."""
    own = as_labels(x)
    if "levels" not in state:
        state["levels"] = used_levels(own) if levels is None else _listed_levels(own, levels)
    # A level that the fit never saw stays in sight, to be refused by name.
    known = values.places_among(own.levels, state["levels"]) >= 0
    new = [level for level in np.array(own.levels, object)[~known] if not (labels or ordered)]
    own = own.among(state["levels"] + new)
    if labels is not None:
        if len(labels) != len(own.levels):
            raise InputError(f"It needs one label for each of {listing(own.levels, 12)}.")
        renamed = tables.labels(labels)
        own = replace(own, levels=renamed, value_labels={}).among(list(dict.fromkeys(renamed)))
    return replace(own, declared=True, ordered=ordered or own.ordered)


def ordered(
    x: Value,
    levels: tuple[Constant, ...] | None = None,
    labels: tuple[Constant, ...] | None = None,
    *,
    state: State,
) -> Labels:
    """Make a factor whose levels compare with < and >."""
    return factor(x, levels, labels, True, state=state)


def coded(
    x: Value,
    contrasts: Contrast | None = None,
    levels: tuple[Constant, ...] | None = None,
    *,
    state: State,
) -> Labels:
    """Make a factor with given contrasts."""
    own = factor(x, levels, state=state)
    return replace(own, contrast=contrasts or own.contrast)


def relevel(x: Value, ref: Constant, *, state: State) -> Labels:
    """Make a level the first, and so the reference."""
    own = factor(x, state=state)
    if isinstance(ref, float) and ref in range(1, len(state["levels"]) + 1):
        spelled, ref = tables.label(ref), own.levels[int(ref) - 1]
        if spelled != ref and spelled in state["levels"]:
            raise InputError(
                f"To R, a bare {spelled} is a place, and that of the level {ref!r}. Quote the "
                f"level that you mean."
            )
    return own.among(list(dict.fromkeys([own.levels[own.find(ref)], *own.levels])))


def treatment(reference: Constant = None) -> Contrast:
    """Compare each level with a reference."""
    return Contrast(reference=None if reference is None else tables.label(reference))


def treatment_of_r(n: Constant = None, base: Constant = None) -> Contrast:
    """Do as `treatment` does, where R could not mean anything else."""
    if isinstance(n, float) or isinstance(base, float):
        raise InputError("To R, a number there is a count or a place. Write Treatment(level).")
    return treatment(base or n)


def cut(
    x: Value,
    breaks: tuple[float, ...],
    labels: tuple[Constant, ...] | None = None,
    include_lowest: bool = False,
    right: bool = True,
    *,
    state: State,
) -> Value:
    """Sort numbers into intervals: between `breaks`, or so many of equal width."""
    x = numbers(x)
    if "breaks" not in state:
        state["breaks"] = sorted(breaks) if len(breaks) > 1 else _even_breaks(x, breaks[0])
    ends = state["breaks"]
    if len(set(ends)) < len(ends):
        raise InputError(f"The breaks {listing(ends, 12)} are not distinct. Give fewer.")
    codes = np.searchsorted(ends, x, "left" if right else "right") - 1
    if include_lowest:
        codes[x == ends[0 if right else -1]] = 0 if right else len(ends) - 2
    outside = (codes < 0) | (codes == len(ends) - 1)
    if count := np.count_nonzero(outside & ~np.isnan(x)):
        raise InputError(
            f"{count:,} values lie outside the breaks, from {ends[0]:g} to {ends[-1]:g}. Begin "
            f"them with -Inf and end them with Inf, or add include.lowest = TRUE."
        )
    own = Labels(np.where(outside, -1, codes), _intervals(ends, right, include_lowest), False, True)
    if labels == (False,):
        return own.spread(np.arange(len(own.levels)) + 1)
    return factor(own, labels=labels, state={"levels": own.levels})


def as_numeric(x: Value) -> Value:
    """Give numbers as they are, and the levels of a factor as 1, 2, 3 and so on."""
    if not isinstance(x, Labels) or not (x.declared or x.ordered):
        return values.elementwise(np.positive, x)
    places = np.arange(len(x.levels)) + 1
    if not x.declared and x.numerals is not None and (x.numerals != places).any():
        raise InputError(
            f"The levels {listing(x.levels, 4)} could count by value or by place. For the first, "
            f"write as.numeric(as.character(x)), and for the second as.numeric(factor(x))."
        )
    return x.spread(places)


def as_character(x: Value) -> Labels:
    """Give labels that are sorted as text, and have no order of their own."""
    own = as_labels(x)
    return Labels(own.codes, own.levels).among(sorted(own.levels))


def ifelse(test: Value, yes: Value, no: Value) -> Value:
    """Choose by row between two numbers, conditions or labels."""
    chosen = numbers(values.condition(test))

    def choose(chosen: Values, yes: ArrayLike, no: ArrayLike) -> Values:
        return np.where(chosen == 1, yes, np.where(chosen == 0, no, np.nan))

    if not any(isinstance(each, str | Labels) for each in (yes, no)):
        found = values.elementwise(choose, values.condition(test), yes, no)
        logical = all(isinstance(each, bool | BooleanArray) for each in (yes, no))
        return values.condition(found) if logical else found
    sides = [
        as_labels(each) if values.by_row(each) else Labels(np.zeros(1, int), [tables.label(each)])
        for each in (yes, no)
    ]
    levels = tables.in_order({level for side in sides for level in side.levels})
    codes = choose(chosen, *(side.among(levels).codes for side in sides))
    return Labels(np.nan_to_num(codes, nan=-1).astype(np.intp), levels)


def used_levels(x: Labels) -> list[str]:
    """List the levels that some row has."""
    counts = np.bincount(x.codes + 1, minlength=len(x.levels) + 1)[1:]
    return [x.levels[at] for at in counts.nonzero()[0]]


def _listed_levels(x: Labels, levels: tuple[Constant, ...]) -> list[str]:
    names, used = tables.labels(levels), used_levels(x)
    by_code = [x.value_labels.get(name, name) for name in names]
    names = min(names, by_code, key=lambda own: (values.places_among(used, own) < 0).sum())
    if len(set(names)) < len(names):
        raise InputError("A level is listed twice.")
    if (absent := values.places_among(used, names) < 0).any():
        raise InputError(f"Its levels lack {listing(np.array(used)[absent].tolist())}. Add them.")
    return names


def _even_breaks(x: Values, count: float) -> list[float]:
    if count % 1 or not 2 <= count <= values.MOST_LISTED:
        raise InputError("breaks must list the ends of intervals, or count at least 2 of them.")
    ends = np.linspace(np.nanmin(x), np.nanmax(x), int(count) + 1)
    ends[[0, -1]] += np.ptp(ends) * np.array([-1e-3, 1e-3])
    return list(ends.tolist())


def _intervals(ends: list[float], right: bool, closed: bool) -> list[str]:
    """Write intervals as R does, with enough digits to tell their ends apart."""
    for digits in range(3, 18):
        spelled = [f"{end:.{digits}g}".replace("inf", "Inf") for end in ends]
        if len(set(spelled)) == len(ends):
            break
    names = [f"({low},{high}]" if right else f"[{low},{high})" for low, high in pairwise(spelled)]
    if closed:
        at = 0 if right else -1
        names[at] = f"[{names[at][1:-1]}]"
    return names
