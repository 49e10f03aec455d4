"""The errors and warnings that jaxbayes raises on purpose."""

import difflib
import math
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any


class InputError(ValueError):
    """The data or the settings cannot be used. The message names the cause and the mend."""


class SamplingError(RuntimeError):
    """A chain reached a state that is not finite."""


class FitWarning(UserWarning):
    """Something about the data or the run that bears on how to read the result."""


def listing(values: Iterable[object], most: int = 6) -> str:
    """Quote the first few values for a message."""
    quoted = [repr(value) for value in values]
    more = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + more


def require_known(name: str, known: Iterable[str], what: str) -> str:
    """Return `name` if it is among `known`; otherwise refuse it and suggest the nearest."""
    known = list(known)
    if name in known:
        return name
    folded = {option.casefold(): option for option in known}
    close = difflib.get_close_matches(str(name).casefold(), folded, n=1)
    advice = f"Did you mean {folded[close[0]]!r}?" if close else f"There are: {listing(known, 12)}."
    raise InputError(f"There is no {what} {name!r}. {advice}")


def number_pairs(name: str, given: Any, meaning: str) -> dict[str, tuple[float, float]]:
    """Refuse anything but a mapping from names to two numbers."""
    try:
        return {str(key): (float(first), float(second)) for key, (first, second) in given.items()}
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"{name} must map {meaning}, not {given!r}.") from error


def require_count(name: str, value: object, least: int, most: float = math.inf) -> None:
    """Refuse anything but a whole number in this range."""
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        bounds = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
        raise InputError(f"{name} must be a whole number {bounds}, not {value!r}.")


def require_between(name: str, value: object, low: float, high: float) -> None:
    """Refuse anything but a number strictly between these bounds."""
    if isinstance(value, bool) or not isinstance(value, Real) or not low < float(value) < high:
        raise InputError(f"{name} must be a number between {low:g} and {high:g}, not {value!r}.")
