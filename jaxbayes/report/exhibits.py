"""The tables and plots that a family offers, made only when they are asked for."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Table:
    """A table. `for_reader` words it for the report; without that it is only written as a file."""

    name: str
    make: Callable[[], pd.DataFrame]
    title: str = ""
    caption: str = ""
    for_reader: Callable[[pd.DataFrame], pd.DataFrame] | None = None


@dataclass(frozen=True)
class Plot:
    """A plot, with the words that tell a reader how to read it."""

    name: str
    make: Callable[[], "Figure"]
    title: str
    caption: str


def chances(probabilities: Iterable[float]) -> list[str]:
    """Write probabilities as whole percentages, without claiming certainty."""
    return [">99%" if p > 0.99 else "<1%" if p < 0.01 else f"{p:.0%}" for p in probabilities]


def worded(table: pd.DataFrame, heading: str) -> pd.DataFrame:
    """Put each row's labels beside its mean and interval."""
    labels = table.index.to_frame(index=False).rename(columns=str.capitalize)
    return labels.assign(**{f"{heading} (95% interval)": estimate(table)})


def estimate(table: pd.DataFrame, digits: int | None = None) -> list[str]:
    """Write each row's mean and interval as one phrase, by default to the digits that matter."""
    phrases = []
    for mean, low, high in table[["mean", "hdi_low", "hdi_high"]].to_numpy():
        width = high - low
        places = digits or max(0, 1 - math.floor(math.log10(width)) if 0 < width < math.inf else 2)
        style = f"z,.{places}f" if places <= 8 and abs(high) < 1e9 else ".3g"
        phrases.append(f"{mean:{style}} ({low:{style}} to {high:{style}})".replace("-", "−"))
    return phrases
