"""Numbers for a reader, rounded so that the rounding changes no conclusion."""

import math
from collections.abc import Iterable

import numpy as np
import pandas as pd

# No difference, and no ratio.
NEUTRAL = 0, 1
MOST_PLACES = 8
# Probabilities that rules and readers compare with, in per cent.
DECISIVE_CHANCES = 2.5, 5, 10, 50, 90, 95, 97.5


def rounded(value: float, places: int, landmarks: Iterable[float] = NEUTRAL) -> str:
    """Write a number to so many places, or to as many as keep it on its side of each landmark."""
    value = float(value)
    for mark in landmarks:
        if not math.isfinite(value - mark):
            continue
        while np.sign(round(value, places) - mark) != np.sign(value - mark):
            places += 1
    if abs(value) >= 1e9 or (places > MOST_PLACES and abs(value) < 1e-4):
        return f"{value:z.3g}".replace("-", "−")
    return f"{value:z,.{places}f}".replace("-", "−")


def places_for(size: float, digits: int) -> int:
    """Say how many decimal places show so many significant digits of a number."""
    return max(0, digits - 1 - math.floor(math.log10(size))) if 0 < size < math.inf else digits


def chances(probabilities: Iterable[float]) -> list[str]:
    """Write probabilities as percentages, without claiming certainty."""
    return [
        ">99%"
        if p > 0.99
        else "<1%"
        if p < 0.01
        else f"{rounded(round(100 * p, 9), 0, DECISIVE_CHANCES)}%"
        for p in probabilities
    ]


def estimate(table: pd.DataFrame, places: int = 0, ratios: bool = False) -> list[str]:
    """Write each row's mean and interval as one phrase, to at least so many places.

    They show two digits of the interval's width. Ratios, whose ends can lie orders of magnitude
    apart, also show three digits of each figure, or two below 1.
    """
    phrases = []
    for mean, low, high in table[["mean", "hdi_low", "hdi_high"]].to_numpy(float):
        common = max(places, places_for(high - low, 2))
        own = [
            max(common, places_for(value, 2 + (value >= 1))) if ratios else common
            for value in (mean, low, high)
        ]
        # A mean near zero says nothing that its interval does not, unless that excludes zero.
        centre = rounded(mean, own[0], [mark for mark in NEUTRAL if not low < mark < high])
        phrase = f"{centre} ({rounded(low, own[1])} to {rounded(high, own[2])})"
        phrases.append("cannot be estimated" if math.isnan(mean) else phrase)
    return phrases


def worded(table: pd.DataFrame, heading: str, ratios: bool = False) -> pd.DataFrame:
    """Put each row's labels beside its mean and interval."""
    labels = table.index.to_frame(index=False).rename(columns=str.capitalize)
    return labels.assign(**{f"{heading} (95% interval)": estimate(table, ratios=ratios)})
