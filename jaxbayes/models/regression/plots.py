"""How well fitted risks agree with the events."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from jaxbayes.data.tables import Values
from jaxbayes.models.regression.data import Sample
from jaxbayes.report.plotting import MUTED, NEGATIVE, POSITIVE, canvas, shorten

GROUPS = 10
MOST_CURVE_POINTS = 1000


def calibration(converged: bool, names: Sequence[str], sample: Sample, risks: Values) -> Figure:
    """Draw observed against fitted risk."""
    with canvas(converged, 5.2, 4.8) as figure:
        axes = figure.subplots()
        for name, colour, by_risk in _by_risk(names, sample, risks):
            each = by_risk.events + by_risk.others
            group = (GROUPS * (each.cumsum() - each / 2) / each.sum()).astype(int)
            sums = by_risk.assign(people=each, expected=each * by_risk.index).groupby(group).sum()
            people = sums.people
            fitted, observed = sums.expected / people, sums.events / people
            # Wilson's interval, which stays sensible in a group without events.
            centre = (sums.events + 1.92) / (people + 3.84)
            half = 1.96 * np.sqrt(people * observed * (1 - observed) + 0.96) / (people + 3.84)
            axes.vlines(fitted, centre - half, centre + half, color=colour, alpha=0.5)
            axes.plot(fitted, observed, "o", color=colour, label=name)
        top = min(1.02, max(axes.get_xlim()[1], axes.get_ylim()[1]))
        axes.plot([0, 1], [0, 1], color=MUTED, lw=0.8)
        axes.set(xlim=(0, top), ylim=(0, top))
        axes.set(xlabel="Fitted risk", ylabel="Observed share with the event")
        axes.legend(frameon=False, loc="upper left")
    return figure


def roc(converged: bool, names: Sequence[str], sample: Sample, risks: Values) -> Figure:
    """Draw sensitivity against the false positive rate."""
    with canvas(converged, 5.2, 4.8) as figure:
        axes = figure.subplots()
        for name, colour, by_risk in _by_risk(names, sample, risks):
            counts = by_risk.to_numpy().T
            found, false = (np.append(0, each[::-1].cumsum() / each.sum()) for each in counts)
            shown = np.linspace(0, len(found) - 1, min(len(found), MOST_CURVE_POINTS)).astype(int)
            label = f"{name} (area {np.trapezoid(found, false):.3f})"
            axes.plot(false[shown], found[shown], color=colour, label=label)
        axes.plot([0, 1], [0, 1], color=MUTED, lw=0.8)
        axes.set(xlabel="1 − specificity", ylabel="Sensitivity")
        axes.legend(frameon=False, loc="lower right")
    return figure


def _by_risk(
    names: Sequence[str], sample: Sample, risks: Values
) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """For each outcome, count people with and without the event at each fitted risk."""
    outcomes = zip(shorten(names), (POSITIVE, NEGATIVE), sample.outcomes, risks, strict=False)
    for name, colour, signs, own in outcomes:
        sides = pd.DataFrame({"events": signs > 0, "others": signs < 0})
        counts = sides.mul(sample.weights, axis=0)[signs != 0]
        # Rounded, so that rows with equal covariates tie whatever their outcome.
        yield name.lstrip("_"), colour, counts.groupby(own[signs != 0].round(12)).sum()
