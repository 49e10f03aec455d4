"""The functions of a formula that are fitted to a column: scales, polynomials and splines."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from formulaic import transforms

from jaxbayes.data.formulas.factors import State
from jaxbayes.data.formulas.values import Basis, Value, numbers
from jaxbayes.data.tables import Values
from jaxbayes.errors import InputError, require_count

if TYPE_CHECKING:
    from scipy.interpolate import BSpline

type Numbers = tuple[float, ...]


def scale(
    x: Value,
    center: bool | float = True,
    scale: bool | float = True,
    ddof: int = 1,
    *,
    state: State,
) -> Value:
    """Subtract the mean and divide by the sd, or use the numbers given."""

    def scaled(x: Values) -> Values:
        return np.asarray(transforms.scale(x, center, scale, ddof, _state=state))

    if isinstance(x, Basis):
        return Basis(x.names, lambda: scaled(x.build()))
    return scaled(numbers(x))


def center(x: Value, *, state: State) -> Value:
    """Subtract the mean."""
    return scale(x, scale=False, state=state)


def poly(x: Value, degree: int = 1, raw: bool = False, *, state: State) -> Basis:
    """Give orthogonal polynomials, or raw powers."""
    x = numbers(x)
    require_count("degree", degree, 1)

    def build() -> Values:
        if raw:
            return np.vander(x, degree + 1, increasing=True)[:, 1:]
        if not state and not _has_distinct(x, degree + 1):
            raise InputError("The degree must be less than the number of distinct values.")
        # JSON has turned whole keys into text.
        state.update({name: {int(at): own[at] for at in own} for name, own in state.items()})
        return np.asarray(transforms.poly(x, degree, _state=state))

    return Basis(range(1, degree + 1), build)


def ns(
    x: Value,
    df: int | None = None,
    knots: Numbers | None = None,
    intercept: bool = False,
    boundary_knots: Numbers | None = None,
    *,
    state: State,
) -> Basis:
    """Give the natural cubic spline of R's splines package."""
    x, inner = numbers(x), _inner_count(df, knots, 1 + intercept)

    def build() -> Values:
        if not state:
            _place_knots(x, inner, knots, boundary_knots or (None, None), 3, state)
        first = 1 - intercept
        curvature = _b_splines(state["knots"], 3)(_bounds(state), 2)[:, first:]
        null_space = np.linalg.qr(curvature.T, "complete")[0][:, 2:]
        return _linear_beyond(_b_splines(state["knots"], 3, null_space), x, state)

    return Basis(range(1, inner + 2 + intercept), build)


def bs(
    x: Value,
    df: int | None = None,
    knots: Numbers | None = None,
    degree: int = 3,
    intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    extrapolation: str | None = None,
    boundary_knots: Numbers | None = None,
    *,
    state: State,
) -> Basis:
    """Give B-splines. Beyond their bounds they go on straight, or as `extrapolation` says."""
    x, inner = numbers(x), _inner_count(df, knots, degree + intercept)

    def build() -> Values:
        if not state:
            bounds = boundary_knots or (lower_bound, upper_bound)
            _place_knots(x, inner, knots, bounds, degree, state)
        if extrapolation is None:
            return _linear_beyond(_b_splines(state["knots"], degree), x, state)[:, 1 - intercept :]
        options = {"include_intercept": intercept, "extrapolation": extrapolation}
        return _stacked(transforms.basis_spline(x, degree=degree, **options, _state=state))

    return Basis(range(1 - intercept, inner + degree + 1), build, intercept)


def cr(
    x: Value,
    df: int | None = None,
    knots: Numbers | None = None,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    constraints: str | None = None,
    extrapolation: str = "extend",
    *,
    state: State,
) -> Basis:
    """Give the natural cubic spline of mgcv, whose columns sum to one."""
    x, fewest = numbers(x), 1 if constraints else 2

    def build() -> Values:
        settings = df, knots, lower_bound, upper_bound, constraints
        if isinstance(state.get("constraints"), list):
            state["constraints"] = np.array(state["constraints"])
        state.setdefault("range", [float(x.min()), float(x.max())])
        return _stacked(
            transforms.natural_cubic_spline(x, *settings, extrapolation=extrapolation, _state=state)
        )

    if state and extrapolation == "extend":
        _count_beyond(x, state)
    return Basis(range(1, _inner_count(df, knots, fewest) + fewest + 1), build)


def summary(statistic: Callable[[Values], float]) -> Callable[..., Value]:
    """Make a function such as mean(x), which keeps its fitted value for every other table."""

    def fitted(x: Value, *, na_rm: bool = True, state: State) -> Value:
        if not state:
            state["value"] = float(statistic(numbers(x)))
        return float(state["value"])

    return fitted


def quantile(
    x: Value, probs: Numbers = (0, 0.25, 0.5, 0.75, 1), *, na_rm: bool = True, state: State
) -> Value:
    """Give the fitted quantiles."""
    if not state:
        state["value"] = np.quantile(numbers(x), probs).tolist()
    return tuple(state["value"]) if len(probs) > 1 else float(state["value"][0])


def _inner_count(df: int | None, knots: Numbers | None, fewest: int) -> int:
    if df is not None and knots is not None:
        raise InputError("Give df or knots, and not both.")
    if df is not None and df < fewest:
        raise InputError(f"df must be at least {fewest}.")
    return len(knots or ()) if df is None else df - fewest


def _place_knots(
    x: Values,
    count: int,
    knots: Numbers | None,
    bounds: tuple[float | None, ...],
    degree: int,
    state: State,
) -> None:
    """Put knots at even quantiles, unless they are given."""
    if len(bounds) != 2:
        raise InputError("Boundary.knots must be two numbers.")
    seen = [float(np.nanmin(x)), float(np.nanmax(x))]
    low, high = sorted(own if end is None else end for own, end in zip(seen, bounds, strict=True))
    if not -np.inf < low < high < np.inf:
        raise InputError("A spline needs finite values that vary.")
    if knots is None:
        inner = np.quantile(x[(low <= x) & (x <= high)], np.arange(1, count + 1) / (count + 1))
        # A heap of values at an end would put a knot on the boundary, so that moves inwards.
        inner[inner == low] += (inner[inner > low].min(initial=high) - low) / 8
        inner[inner == high] -= (high - inner[inner < high].max(initial=low)) / 8
    elif not ((low < (inner := np.sort(knots))) & (inner < high)).all():
        raise InputError(f"The knots must lie between the boundaries, {low:g} and {high:g}.")
    padded = np.pad([low, *inner, high], degree, "edge").tolist()
    state.update(knots=padded, lower_bound=low, upper_bound=high, range=seen)


def _b_splines(knots: list[float], degree: int, mixture: Values | None = None) -> "BSpline":
    """Give the B-splines on some knots, or these mixtures of the last of them, as one function."""
    from scipy.interpolate import BSpline

    weights = np.eye(len(knots) - degree - 1)
    if mixture is not None:
        weights = weights[:, -len(mixture) :] @ mixture
    return BSpline(knots, weights, degree)


def _linear_beyond(spline: "BSpline", x: Values, state: State) -> Values:
    _count_beyond(x, state)
    inside = np.clip(x, *_bounds(state))
    columns, beyond = spline(inside), x != inside
    columns[beyond] += (x - inside)[beyond, None] * spline(inside[beyond], 1)
    return np.asarray(columns)


def _count_beyond(x: Values, state: State) -> None:
    """Note how many values lie beyond both the fitted ones and the boundary knots."""
    ends = [*_bounds(state), *state.get("range", [])]
    if count := np.count_nonzero((x < min(ends)) | (x > max(ends))):
        state["beyond"] = count


def _bounds(state: State) -> tuple[float, float]:
    return state["lower_bound"], state["upper_bound"]


def _stacked(columns: dict[int, Values]) -> Values:
    return np.array(list(columns.values())).T


def _has_distinct(x: Values, count: int) -> bool:
    """The first rows nearly always settle it, which spares sorting a million."""
    return len(np.unique(x[:1000])) >= count or len(np.unique(x)) >= count
