"""The scoreboard's plots, as SVG text."""

from collections.abc import Mapping, Sequence
from itertools import batched
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from jaxbayes.report.plotting import MUTED, NEGATIVE, POSITIVE, STYLE, to_svg
from jaxbayes_bench.results import Result
from jaxbayes_bench.scoreboard import tables
from jaxbayes_bench.scoreboard.races import races

# Keywords of matplotlib's `plot`.
type Style = dict[str, Any]
type Series = Mapping[str, tuple[Sequence[float], Style]]

OURS: Style = {"marker": "o", "color": POSITIVE}
HOLLOW: Style = OURS | {"mfc": "white"}
RANGE: Style = {"color": MUTED, "ms": 4, "zorder": 1}
LIMIT: Style = {"marker": "|", "color": "black", "ms": 11}


def speed(results: list[Result]) -> str:
    """Draw our margin over each best peer, and its target. Without a peer there is no plot."""
    shown = [race for race in races(results) if race.counted and "ess" in race.peer[0]]
    series: Series = {
        "Median": ([race.margin for race in shown], OURS),
        "Least": ([min(race.margins) for race in shown], RANGE | {"marker": "<"}),
        "Most": ([max(race.margins) for race in shown], RANGE | {"marker": ">"}),
        "Target": ([race.target or np.nan for race in shown], LIMIT),
    }
    labels = [tables.case(race.ours[0]) for race in shown]
    return _dots(labels, series, "ESS/s over the best peer's") if shown else ""


def waits(results: list[Result]) -> str:
    """Draw the seconds to a saved answer."""

    def peers(name: str) -> list[float]:
        return [each.get("numpyro", {}).get(name, np.nan) for each in results]

    series: Series = {
        "jaxbayes, cold": ([each["waits"]["python"] for each in results], OURS),
        "jaxbayes, warm": ([each["waits"]["python, warm"] for each in results], HOLLOW),
        "NumPyro, cold": (peers("python"), {"marker": "s", "color": NEGATIVE}),
        "NumPyro, stopped unconverged": (peers("over"), {"marker": ">", "color": NEGATIVE}),
    }
    return _dots(list(map(tables.case, results)), series, "Seconds from a new Python process")


def growth(results: list[Result]) -> str:
    """Draw what ten times the size costs."""
    pairs = list(batched(results, 2))
    time, memory = zip(*(tables.growth_ratios(*pair) for pair in pairs), strict=True)
    limits = [tables.MOST_GROWTH if pair[0]["grows"] in tables.ROWS else np.nan for pair in pairs]
    series: Series = {"Time": (time, OURS), "Memory": (memory, HOLLOW), "Limit": (limits, LIMIT)}
    labels = ["{workload}: {grows}".format(**pair[0]) for pair in pairs]
    return _dots(labels, series, "Cost of ten times as many")


def _dots(labels: Sequence[str], series: Series, measure: str) -> str:
    # A fixed salt keeps the file the same where the figures are.
    with mpl.rc_context(STYLE | {"svg.hashsalt": "scoreboard"}):
        figure = Figure(figsize=(7.5, 1.2 + 0.23 * len(labels)), layout="constrained")
        axes = figure.subplots()
        for name, (values, style) in series.items():
            axes.plot(values, range(len(labels)), ls="", label=name, **style)
        axes.set(xscale="log", xlabel=measure, ylim=(len(labels) - 0.5, -0.5))
        axes.set_xlim(left=min(0.9, axes.get_xlim()[0]))
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
        axes.set_yticks(range(len(labels)), labels)
        axes.grid(color=MUTED, alpha=0.2)
        figure.legend(loc="outside upper right", ncols=len(series), frameon=False)
        return to_svg(figure)
