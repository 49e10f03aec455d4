"""Plots of a fitted model of survival."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure

from jaxbayes.data.tables import Values
from jaxbayes.errors import require_count
from jaxbayes.models.survival.assessment import Outcomes, kaplan_meier
from jaxbayes.report.plotting import MUTED, NEGATIVE, POSITIVE, canvas, shorten

MOST_DRAWN, MOST_NAMED = 1500, 15
DIRECTIONS = (1, NEGATIVE, "Raises the hazard"), (-1, POSITIVE, "Lowers it")
LEADER = {"arrowstyle": "-", "color": "#d0d3d9", "lw": 0.6, "relpos": (0.5, 0)}


def inclusion(converged: bool, features: pd.DataFrame) -> Figure:
    """Draw the likeliest features at their places among all."""
    table = features.reset_index()
    shown = table.nlargest(MOST_DRAWN, "inclusion")
    with canvas(converged, 9, 4.2) as figure:
        axes = figure.subplots()
        for sign, colour, label in DIRECTIONS:
            own = shown[sign * shown["mean"] > 0]
            axes.vlines(own.index + 1, 0, own.inclusion, color=colour, lw=0.9, label=label)
        named = shown.head(MOST_NAMED)
        named = named[named.inclusion > shown.inclusion.max() / 4].sort_index()
        # Labels keep their order, and are pushed apart where features stand close.
        gap = len(table) / 55 * np.arange(len(named))
        places = np.maximum.accumulate(named.index + 1 - gap) + gap
        tips = zip(named.index + 1, named.inclusion, strict=True)
        for text, tip, place in zip(shorten(named.feature, 16), tips, places, strict=True):
            note = axes.annotate(text, tip, (place, 1.05), arrowprops=LEADER)
            note.set(rotation=90, ha="center", va="bottom", size=8)
        axes.axhline(0.5, color=MUTED, lw=0.8, ls="--")
        axes.set(xlabel="Feature, in the order of the table", ylabel="Inclusion probability")
        axes.set_ylim(0, 1.02)
        figure.legend(loc="outside lower right", ncols=2, frameon=False)
    return figure


def survival(converged: bool, outcomes: Outcomes, ends: Values, time: str, groups: int) -> Figure:
    """Draw each group's mean prediction over its Kaplan-Meier curve."""
    require_count("groups", groups, 1, 10)
    follow_up, risk, predicted = outcomes
    edges = np.unique(np.quantile(risk, np.arange(1, groups) / groups))
    group = np.searchsorted(edges, risk)
    numbers = np.unique(group)
    colours = colormaps["viridis"](np.linspace(0.75, 0, len(numbers)))
    with canvas(converged, 7.5, 4.4) as figure:
        axes = figure.subplots()
        for rank, (number, colour) in enumerate(zip(numbers, colours, strict=True), 1):
            own = group == number
            times, observed = kaplan_meier(follow_up.time[own], follow_up.event[own])
            shown = np.unique(np.linspace(0, len(times) - 1, MOST_DRAWN).astype(int))
            label = f"Risk group {rank} ({own.sum():,} patients)"
            axes.step(times[shown], observed[shown], where="post", color=colour, label=label)
            axes.plot(ends, predicted[own].mean(0), "o", color=colour, mfc="white", mew=1.5)
        axes.set(xlabel=shorten([time])[0], ylabel="Survival")
        axes.set(xlim=(0, 1.15 * ends[-1]), ylim=(0, 1.02))
        axes.legend(frameon=False)
    return figure
