"""The only functions that a formula can call, and the arguments that they take."""

import difflib
import inspect
from collections.abc import Callable
from functools import cache, partial, reduce

import numpy as np

from jaxbayes.data.formulas import bases, factors, values
from jaxbayes.data.formulas.grammar import Call, Node, spell, walk
from jaxbayes.data.formulas.values import Contrast, Value, elementwise
from jaxbayes.data.tables import Values
from jaxbayes.errors import InputError, listing, require_count

MOST_DEGREE = 100
PLAIN = "log2 log10 log1p exp expm1 sqrt abs sign floor trunc sin cos tan tanh"
PACKAGES = "np.", "base::", "stats::", "splines::", "dplyr::"
# The same arguments under their names in other packages.
SYNONYMS = {"include_intercept": "intercept", "base": "reference", "contr": "contrasts"}
INSTEAD = {
    "offset": "Offsets are not supported. Enter it as a term, with a narrow prior around 1.",
    "s": "For a smooth curve, write ns(x, 4).",
    "rcs": "For a restricted cubic spline of k knots, write ns(x, k - 1).",
    "pspline": "For a smooth curve, write ns(x, 4).",
    "mo": "For an ordered predictor, write factor(x).",
    "interaction": "Write a:b.",
    "strata": "Strata are not supported. For an effect of each, write factor(x).",
    "is.na": "Rows with a gap are left out first, so make that a column of the table.",
    "lag": "Make the lagged values a column of the table.",
}


def _of_numbers(function: Callable[..., Values]) -> Callable[[Value], Value]:
    return lambda x: elementwise(function, x)


def _across(function: Callable[..., Values]) -> Callable[..., Value]:
    pairwise = partial(elementwise, function)
    return lambda first, second, *more: reduce(pairwise, (first, second, *more))


def _log(x: Value, base: Value = np.e) -> Value:
    return elementwise(lambda x, base: np.log(x) / np.log(base), x, base)


def _round(x: Value, digits: float = 0) -> Value:
    """Choose the nearer of the two candidates, as R does: 0.15 is stored as a little less."""

    def nearer(x: Values) -> Values:
        unit = 10.0 ** int(digits)
        steps = np.floor(x * unit)
        down, up = steps / unit, np.ceil(x * unit) / unit
        return np.where((x - down < up - x) | (x - down == up - x) & (steps % 2 == 0), down, up)

    return elementwise(nearer, x)


def _list(*entries: Value) -> Value:
    if any(map(values.by_row, entries)):
        raise InputError("A list holds numbers or quoted labels, and no column.")
    return tuple(each for entry in entries for each in values.listed(entry))


def _seq(start: float, to: float, by: float | None = None, length_out: int | None = None) -> Value:
    return values.sequence(start, to, (to - start) / (length_out - 1) if length_out else by)


MAKE_FACTORS: dict[str, Callable[..., Value]] = {
    "C": factors.coded,
    "factor": factors.factor,
    "as.factor": factors.factor,
    "ordered": factors.ordered,
    "as.ordered": factors.ordered,
    "relevel": factors.relevel,
}
CONTRASTS: dict[str, Callable[..., Value]] = {
    "Treatment": factors.treatment,
    "contr.treatment": factors.treatment_of_r,
    **dict.fromkeys(["Sum", "contr.sum"], lambda n=None: Contrast(sums=True)),
}
FUNCTIONS: dict[str, Callable[..., Value]] = {
    **MAKE_FACTORS,
    **CONTRASTS,
    **dict.fromkeys(["I", "{"], lambda x: x),
    **dict.fromkeys(["c", "[", "("], _list),
    **dict.fromkeys(["ifelse", "if_else"], factors.ifelse),
    **dict.fromkeys(["pmax", "maximum"], _across(np.maximum)),
    **dict.fromkeys(["pmin", "minimum"], _across(np.minimum)),
    **{name: _of_numbers(getattr(np, name)) for name in PLAIN.split()},
    **{name: getattr(bases, name) for name in ("center", "scale", "poly", "ns", "bs", "cr")},
    **{name: bases.summary(getattr(np, name)) for name in ("mean", "median", "min", "max")},
    "sd": bases.summary(partial(np.std, ddof=1)),
    "quantile": bases.quantile,
    "log": _log,
    "ceiling": _of_numbers(np.ceil),
    "round": _round,
    "seq": _seq,
    "cut": factors.cut,
    "as.numeric": factors.as_numeric,
    "as.integer": lambda x: elementwise(np.trunc, factors.as_numeric(x)),
    "as.logical": lambda x: values.condition(x),
    "as.character": factors.as_character,
}


def function_name(call: Call) -> str:
    """Name a call's function without its package."""
    return reduce(str.removeprefix, PACKAGES, call.function)


def bind(call: Call) -> tuple[Callable[..., Value], list[tuple[str, Node]]]:
    """Find a call's function and name its arguments, or refuse either."""
    name = function_name(call)
    if name not in FUNCTIONS:
        close = difflib.get_close_matches(name.lower(), FUNCTIONS, 1, 0.7)
        mend = f"Did you mean {close[0]}()?" if close else "Make its result a column of the table."
        raise InputError(f"The function {name}() is not allowed. {INSTEAD.get(name, mend)}")
    if name in ("min", "max") and len(call.arguments) > 1:
        raise InputError(f"For each row's own {name}imum, write p{spell(call)}.")
    if name in ("ifelse", "if_else") and "NA" in map(spell, call.arguments[1:]):
        raise InputError("A formula cannot make gaps with NA. Leave those rows out of the table.")
    function, named = FUNCTIONS[name], {}
    parameters = [each for each in parameters_of(function).values() if each.name != "state"]
    known = [each.name for each in parameters]
    for key, node in call.keywords:
        plain = "start" if key == "from" else key.replace(".", "_").lower()
        if plain == "na_rm" and plain not in known:
            raise InputError(f"{name}() takes no na.rm. {INSTEAD['is.na']}")
        if (plain := plain if plain in known else SYNONYMS.get(plain, plain)) not in known:
            takes = listing((each.replace("_", ".") for each in known), 9)
            raise InputError(f"{name}() takes {takes}, and not {key!r}. To compare, write ==.")
        named[plain] = node
    # As in R, arguments without a name fill the places that the named ones leave.
    unnamed = (each for each in parameters if each.name not in named)
    free = [each for each in unnamed if each.kind != each.KEYWORD_ONLY]
    open_ended = bool(free) and free[-1].kind == free[-1].VAR_POSITIONAL
    places = [each.name for each in free[: len(free) - open_ended]]
    if len(call.arguments) > len(places) and not open_ended:
        raise InputError(f"{spell(call)} has too many arguments.")
    for each in free[len(call.arguments) : len(places)]:
        if each.default is each.empty:
            raise InputError(f"{spell(call)} lacks its argument {each.name!r}.")
    places += [""] * (len(call.arguments) - len(places))
    return function, [*zip(places, call.arguments, strict=False), *named.items()]


def counts_people(node: Node) -> bool:
    """Say whether an expression learns a centre, a knot or the like from the rows."""
    names = {function_name(each) for each in walk(node) if isinstance(each, Call)}
    return any(FUNCTIONS[name].__module__ == bases.__name__ for name in names)


@cache
def parameters_of(function: Callable[..., Value]) -> dict[str, inspect.Parameter]:
    """List a function's parameters."""
    return dict(inspect.signature(function).parameters)


def checked_option(name: str, value: Value) -> object:
    """Take an argument as the kind that its name calls for, whatever the function."""
    if name not in OPTIONS or value is None:
        return value
    if values.by_row(value):
        raise InputError(f"{name} must be a constant, and not a column.")
    return OPTIONS[name](name, value)


def _number(name: str, value: Value) -> float:
    if not isinstance(value, float):
        raise InputError(f"{name} must be one number, not {value!r}.")
    return value


def _count(name: str, value: Value, least: int = 0) -> int:
    if (number := _number(name, value)) > MOST_DEGREE:
        raise InputError(f"{name} can be at most {MOST_DEGREE}.")
    require_count(name, int(number) if number.is_integer() else number, least)
    return int(number)


def _flag(name: str, value: Value) -> bool:
    if value not in (True, False):
        raise InputError(f"{name} must be TRUE or FALSE, not {value!r}.")
    return bool(value)


def _numbers(name: str, value: Value) -> tuple[float, ...]:
    if not (entries := tuple(_number(f"Each of {name}", each) for each in values.listed(value))):
        raise InputError(f"{name} is empty.")
    return entries


def _contrast(name: str, value: Value) -> Contrast:
    if isinstance(value, str) and value in CONTRASTS:
        value = CONTRASTS[value]()
    if not isinstance(value, Contrast):
        raise InputError(f"{name} must be Treatment(level) or Sum.")
    return value


OPTIONS: dict[str, Callable[[str, Value], object]] = {
    **dict.fromkeys(["df", "degree", "ddof"], _count),
    **dict.fromkeys(["raw", "intercept", "ordered", "right", "include_lowest", "na_rm"], _flag),
    **dict.fromkeys(["lower_bound", "upper_bound", "digits", "start", "to", "by"], _number),
    **dict.fromkeys(["knots", "boundary_knots", "breaks", "probs"], _numbers),
    **dict.fromkeys(["levels", "labels"], lambda name, value: values.listed(value)),
    **dict.fromkeys(
        ["ref", "reference", "base", "constraints", "extrapolation"], lambda name, value: value
    ),
    **dict.fromkeys(
        ["center", "scale"],
        lambda name, value: value if isinstance(value, bool) else _number(name, value),
    ),
    "length_out": partial(_count, least=2),
    "contrasts": _contrast,
}
