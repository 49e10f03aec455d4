"""Plots of fitted cycles."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from jaxbayes.data import tables
from jaxbayes.report.plotting import MUTED, NEGATIVE, POSITIVE, canvas, shorten
from jaxbayes.results.numbers import chances
from jaxbayes_kernels.shapes import evenly_spaced

if TYPE_CHECKING:
    from jaxbayes.models.cycles.fit import CycleFit

COUNTS = {"No skip": POSITIVE, "One skip": NEGATIVE, "Two skips": "#e5a11c", "More": "#6a4c93"}
MOST_POINTS = 3000
MOST_BINS = 200


def lengths(fit: "CycleFit") -> Figure:
    """Draw the recorded lengths, stacked by their likeliest counts."""
    length, count = fit.records.length, fit.cycles()["count"].clip(upper=len(COUNTS)).to_numpy()
    top = np.ceil(length[fit.records.kept].max())
    edges = np.arange(0.5, top + 1 + top // MOST_BINS, 1 + top // MOST_BINS)
    with canvas(fit.converged, 8, 3.8) as figure:
        axes, base = figure.subplots(), np.zeros(len(edges) - 1)
        for number, (name, colour) in enumerate(COUNTS.items(), 1):
            if (heights := np.histogram(length[count == number], edges)[0]).any():
                axes.stairs(
                    base + heights, edges, baseline=base, fill=True, color=colour, label=name
                )
                base = base + heights
        axes.set_yscale("function", functions=(lambda y: np.sqrt(np.abs(y)), np.square))
        axes.set(
            xlabel="Recorded length (days)", ylabel="Cycles (square-root scale)", ylim=(0, None)
        )
        axes.legend(frameon=False)
    return figure


def subjects(fit: "CycleFit") -> Figure:
    """Draw people by typical length and variability, or an evenly spaced sample of them."""
    table = fit.subjects()
    shown = table.iloc[evenly_spaced(len(table), MOST_POINTS)]
    with canvas(fit.converged, 7, 4.2) as figure:
        axes = figure.subplots()
        size = float(np.clip(60 / np.sqrt(len(shown)), 2, 5))
        axes.plot(shown.length, shown.variability, "o", color=POSITIVE, alpha=0.5, ms=size, mew=0)
        axes.set(xlabel="Typical length (days)", ylabel="Variability (sd, days)", ylim=(0, None))
    return figure


def history(fit: "CycleFit", subject: Any) -> Figure:
    """Draw one person's recorded and corrected lengths over their typical range."""
    records, cycles = fit.records, fit.cycles()
    if subject is None:
        skips = np.bincount(records.person[records.kept], cycles.p_skip[records.kept])
        person = int(np.abs(skips - 3).argmin())
    else:
        person = tables.locate(subject, records.subjects, "subject")
    rows = records.order[(records.kept & (records.person == person))[records.order]]
    own, typical = cycles.iloc[rows], fit.subjects().iloc[person]
    number, skipped = np.arange(1, len(rows) + 1), (own["count"] > 1).to_numpy()
    with canvas(fit.converged, 8, 3.6) as figure:
        axes = figure.subplots()
        reach = 2 * typical.variability
        axes.axhspan(
            typical.length - reach, typical.length + reach, color="#e3edf7", label="Usual range"
        )
        axes.vlines(number, own.corrected_length, own.length, color=MUTED, lw=0.8, ls=":")
        axes.plot(number, own.corrected_length, "o", color=POSITIVE, label="True length")
        axes.plot(number[skipped], own.length[skipped], "x", color=NEGATIVE, label="As recorded")
        for at, length, chance in zip(number, own.length, own.p_skip, strict=True):
            if chance > 0.05 and len(rows) <= 40:
                axes.annotate(
                    chances([chance])[0], (at, length), (5, 3), textcoords="offset points"
                )
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.set(
            xlabel=f"Cycles of subject {shorten([records.subjects[person]])[0]}", ylabel="Days"
        )
        axes.set_ylim(0, 1.12 * max(own.length.max(), typical.length + reach))
        figure.legend(loc="outside upper right", ncols=3, frameon=False)
    return figure
