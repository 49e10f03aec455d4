"""Plots of fitted cycles."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from jaxbayes.report.plotting import MUTED, NEGATIVE, POSITIVE, canvas, shorten
from jaxbayes.results.numbers import chances
from jaxbayes_kernels.shapes import evenly_spaced

COUNTS = {"No skip": POSITIVE, "One skip": NEGATIVE, "Two skips": "#e5a11c", "More": "#6a4c93"}
MOST_POINTS = 3000
MOST_BINS = 200


def lengths(cycles: pd.DataFrame, converged: bool) -> Figure:
    """Draw the recorded lengths, stacked by their likeliest counts."""
    length, count = cycles.length, cycles["count"].clip(upper=len(COUNTS))
    top = np.ceil(length.max())
    edges = np.arange(0.5, top + 1 + top // MOST_BINS, 1 + top // MOST_BINS)
    with canvas(converged, 8, 3.8) as figure:
        axes, base = figure.subplots(), np.zeros(len(edges) - 1)
        for number, (name, colour) in enumerate(COUNTS.items(), 1):
            if (heights := np.histogram(length[count == number], edges)[0]).any():
                below, base = base, base + heights
                axes.stairs(base, edges, baseline=below, fill=True, color=colour, label=name)
        axes.set_yscale("function", functions=(lambda y: np.sqrt(np.abs(y)), np.square))
        axes.set(xlabel="Recorded length (days)", ylabel="Cycles (square-root scale)")
        axes.set_ylim(bottom=0)
        axes.legend(frameon=False)
    return figure


def subjects(table: pd.DataFrame, converged: bool) -> Figure:
    """Draw people by typical length and variability, or an evenly spaced sample of them."""
    shown = table.iloc[evenly_spaced(len(table), MOST_POINTS)]
    with canvas(converged, 7, 4.2) as figure:
        axes = figure.subplots()
        size = float(np.clip(60 / np.sqrt(len(shown)), 2, 5))
        axes.plot(shown.length, shown.variability, "o", color=POSITIVE, alpha=0.5, ms=size, mew=0)
        axes.set(xlabel="Typical length (days)", ylabel="Variability (sd, days)", ylim=(0, None))
    return figure


def history(own: pd.DataFrame, subject: object, typical: pd.Series, converged: bool) -> Figure:
    """Draw one person's recorded and corrected lengths over their typical range."""
    number, skipped = np.arange(1, len(own) + 1), (own["count"] > 1).to_numpy()
    with canvas(converged, 8, 3.6) as figure:
        axes = figure.subplots()
        low, high = (typical.length + sds * typical.variability for sds in (-2, 2))
        axes.axhspan(low, high, color="#e3edf7", label="Usual range")
        axes.vlines(number, own.corrected_length, own.length, color=MUTED, lw=0.8, ls=":")
        axes.plot(number, own.corrected_length, "o", color=POSITIVE, label="True length")
        axes.plot(number[skipped], own.length[skipped], "x", color=NEGATIVE, label="As recorded")
        for at, length, chance in zip(number, own.length, own.p_skip, strict=True):
            if chance > 0.05 and len(own) <= 40:
                [text] = chances([chance])
                axes.annotate(text, (at, length), (5, 3), textcoords="offset points")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.set(xlabel=f"Cycles of subject {shorten([subject])[0]}", ylabel="Days")
        axes.set_ylim(0, 1.12 * max(own.length.max(), high))
        figure.legend(loc="outside upper right", ncols=3, frameon=False)
    return figure
