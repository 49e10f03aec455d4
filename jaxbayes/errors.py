"""The errors and warnings that jaxbayes raises on purpose."""

import difflib
import math
import warnings
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from numbers import Integral, Real
from pathlib import Path
from typing import Self


class InputError(ValueError):
    """The data or the settings cannot be used. The message names the cause and the mend."""


class UnusableCheckpoint(InputError):
    """A checkpoint is damaged, or belongs to other data or settings."""

    def __init__(self, message: str, folder: object = None) -> None:
        super().__init__(message)
        self.folder = folder


class SamplingError(RuntimeError):
    """A chain reached a state that is not finite, or a process of the job ended early."""


class FitWarning(UserWarning):
    """Something about the data or the run that bears on how to read the result."""


class Caution(str):
    """A note that gives counts only, since it is saved. Its warning adds the rows and values."""

    particulars = ""

    def naming(self, particulars: str) -> Self:
        """Attach a sentence for the warning alone."""
        self.particulars = particulars
        return self


def warn_of(cautions: Iterable[str]) -> None:
    """Raise each caution as a warning, at the user's own line."""
    for caution in cautions:
        text = f"{caution} {caution.particulars}" if isinstance(caution, Caution) else caution
        warnings.warn(text, FitWarning, skip_file_prefixes=(str(Path(__file__).parent),))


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


def number_pairs(name: str, given: object, meaning: str) -> dict[str, tuple[float, float]]:
    """Refuse anything but a mapping from names to two numbers."""
    if hasattr(given, "items"):
        with suppress(TypeError, ValueError):
            return {str(key): (float(one), float(other)) for key, (one, other) in given.items()}
    raise InputError(f"{name} must map {meaning}, not {given!r}.")


def number_pair(name: str, given: object, meaning: str, low: float = -1e12) -> tuple[float, float]:
    """Refuse anything but two numbers, the first above `low` and the second positive."""
    if not isinstance(given, list | tuple) or len(given) != 2:
        raise InputError(f"{name} must be two numbers, {meaning}, not {given!r}.")
    require_between(f"The first of {name}", given[0], low, 1e12)
    require_between(f"The second of {name}", given[1], 0, 1e12)
    return float(given[0]), float(given[1])


def column_names(name: str, given: object) -> tuple[str, ...]:
    """Take one column's name, several or none, and refuse a repeated one."""
    if isinstance(given, str) or not isinstance(given, Iterable):
        return () if given is None else (str(given),)
    names = tuple(map(str, given))
    if len(set(names)) < len(names):
        repeated = [each for each, count in Counter(names).items() if count > 1]
        raise InputError(f"{name} lists {listing(repeated)} more than once.")
    return names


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
