"""Plots of a fitted regression."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from jaxbayes.models.regression.report import main_effects
from jaxbayes.report.plotting import MUTED, NEGATIVE, POSITIVE, canvas, forest, shorten

if TYPE_CHECKING:
    from jaxbayes.models.regression.fit import RegressionFit

GROUPS = 10
MOST_CURVE_POINTS = 1000


def coefficients(fit: "RegressionFit") -> Figure:
    """Draw the main table as a forest."""
    measure, table = main_effects(fit)
    ratios = measure != "Coefficient"
    return forest(
        fit.converged,
        table.clip(1e-12, 1e12) if ratios else table,
        f"{measure} (95% interval)",
        ratios,
    )


def calibration(fit: "RegressionFit") -> Figure:
    """Draw observed against fitted risk."""
    with canvas(fit.converged, 5.2, 4.8) as figure:
        axes = figure.subplots()
        for name, colour, by_risk in _by_risk(fit):
            people = by_risk.events + by_risk.others
            group = (GROUPS * (people.cumsum() - people / 2) / people.sum()).astype(int)
            sums = (
                by_risk.assign(people=people, expected=people * by_risk.index).groupby(group).sum()
            )
            observed = sums.events / sums.people
            # Wilson's interval, which stays sensible in a group without events.
            centre = (sums.events + 1.92) / (sums.people + 3.84)
            half = (
                1.96
                * np.sqrt(sums.people * observed * (1 - observed) + 0.96)
                / (sums.people + 3.84)
            )
            axes.vlines(
                sums.expected / sums.people, centre - half, centre + half, color=colour, alpha=0.5
            )
            axes.plot(sums.expected / sums.people, observed, "o", color=colour, label=name)
        top = min(1.02, max(axes.get_xlim()[1], axes.get_ylim()[1]))
        axes.plot([0, 1], [0, 1], color=MUTED, lw=0.8)
        axes.set(
            xlim=(0, top),
            ylim=(0, top),
            xlabel="Fitted risk",
            ylabel="Observed share with the event",
        )
        axes.legend(frameon=False, loc="upper left")
    return figure


def roc(fit: "RegressionFit") -> Figure:
    """Draw sensitivity against the false positive rate."""
    with canvas(fit.converged, 5.2, 4.8) as figure:
        axes = figure.subplots()
        for name, colour, by_risk in _by_risk(fit):
            found, false = (
                np.append(0, counts[::-1].cumsum() / counts.sum())
                for counts in by_risk.to_numpy().T
            )
            shown = np.linspace(0, len(found) - 1, min(len(found), MOST_CURVE_POINTS)).astype(int)
            axes.plot(
                false[shown],
                found[shown],
                color=colour,
                label=f"{name} (area {np.trapezoid(found, false):.3f})",
            )
        axes.plot([0, 1], [0, 1], color=MUTED, lw=0.8)
        axes.set(xlabel="1 − specificity", ylabel="Sensitivity")
        axes.legend(frameon=False, loc="lower right")
    return figure


def _by_risk(fit: "RegressionFit") -> Iterator[tuple[str, str, Any]]:
    """For each outcome, count people with and without the event at each fitted risk."""
    sample = fit.sample
    outcomes = zip(
        shorten(fit.model.outcomes),
        (POSITIVE, NEGATIVE),
        sample.signs,
        fit.assessment.risks,
        strict=False,
    )
    for name, colour, signs, risks in outcomes:
        counts = pd.DataFrame({"events": signs > 0, "others": signs < 0}).mul(
            sample.weights, axis=0
        )
        # Rounded, so that rows with equal covariates tie whatever their outcome.
        yield (
            name.lstrip("_"),
            colour,
            counts[signs != 0].groupby(risks[signs != 0].round(12)).sum(),
        )
