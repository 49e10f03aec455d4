"""Plots of a fitted VAR."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, FancyArrowPatch
from matplotlib.ticker import MaxNLocator

from jaxbayes.data.tables import Values
from jaxbayes.models.var.effects import Floats, side_by_side
from jaxbayes.report.plotting import MUTED, NEGATIVE, POSITIVE, canvas, heat_map, shorten
from jaxbayes.results.intervals import excludes

# One person's links are seldom certain, so those at least this large are drawn too, dashed.
LARGE = 0.1
MOST_PANELS, MOST_PAST = 12, 30
BANDS = {0.95: 0.15, 0.8: 0.2, 0.5: 0.25}


def network(
    converged: bool, links: pd.DataFrame, series: list[str], lags: int, directed: bool
) -> Figure:
    """Draw the series on a circle, so that the networks can be compared."""
    count = len(series)
    angles = np.pi / 2 - 2 * np.pi * np.arange(count) / count
    points = dict(zip(series, np.column_stack([np.cos(angles), np.sin(angles)]), strict=True))
    clear = excludes(links)
    shown = links.assign(clear=clear)[clear | ("subject" in links) & (links["mean"].abs() >= LARGE)]
    side, loop = float(np.clip(4 + count / 5, 4.5, 9)), min(0.11, 1.3 / count)
    with canvas(converged, side + 1.2, side) as figure:
        axes = figure.subplots()
        for link in shown.to_dict("records"):
            start, end, lag = points[link["from"]], points[link["to"]], link.get("lag", 1)
            style = {
                "color": POSITIVE if link["mean"] > 0 else NEGATIVE,
                "lw": 0.5 + 9 * min(abs(link["mean"]), 0.8),
                "ls": "-" if link["clear"] else "--",
                "alpha": 0.75 / lag**0.5,
            }
            if link["from"] == link["to"]:
                radius = loop * (1 + (lag - 1) / 3)
                axes.add_patch(Circle(start * (1 + radius), radius, fill=False, **style))
            else:
                head = f"-|>,head_length={4 + style['lw']},head_width={2 + style['lw'] / 2}"
                bend = f"arc3,rad={0.12 * lag * directed}"
                arrow = FancyArrowPatch(
                    (start[0], start[1]),
                    (end[0], end[1]),
                    arrowstyle=head if directed else "-",
                    connectionstyle=bend,
                    shrinkA=8,
                    shrinkB=8 + style["lw"],
                    joinstyle="miter",
                    **style,
                )
                axes.add_patch(arrow)
        reach = 1.06 + 2 * loop * directed * (1 + (lags - 1) / 3)
        for (x, y), text in zip(points.values(), shorten(series, 20), strict=True):
            axes.plot(x, y, "o", color="#e4e6ea", mec=MUTED, ms=13)
            align = "center" if abs(x) < 0.1 else "left" if x > 0 else "right"
            axes.text(reach * x, reach * y + 0.04 * y, text, va="center", ha=align)
        axes.set(xlim=(-reach - 0.5, reach + 0.5), ylim=(-reach - 0.1, reach + 0.1), aspect=1)
        axes.set_axis_off()
        key = [Line2D([], [], color=colour, lw=3) for colour in (POSITIVE, NEGATIVE)]
        figure.legend(
            key, ["Positive", "Negative"], loc="outside lower center", ncols=2, frameon=False
        )
    return figure


def matrix(
    converged: bool, draws: Floats, series: list[str], label: str, signed: bool = False
) -> Figure:
    """Draw the posterior means of lag × to × from, with the lags side by side."""
    names = shorten(series, 20)
    columns = [f"{name}, {lag + 1} before" for lag in range(draws.shape[1]) for name in names]
    return heat_map(converged, side_by_side(draws.mean(0)), names, columns, label, signed)


def fan_chart(
    converged: bool, past: Values, bands: Values, series: list[str], subject: object
) -> Figure:
    """Draw the end of one person's run, and the figure × step × series of its forecast."""
    past, steps = past[-1 - MOST_PAST :], bands.shape[1]
    names, ahead = shorten(series[:MOST_PANELS]), np.arange(1, steps + 1)
    columns = min(3, len(names))
    rows, before = -(-len(names) // columns), np.arange(1 - len(past), 1)
    with canvas(converged, 9, 0.6 + 2.1 * rows) as figure:
        for at, name in enumerate(names):
            axes = figure.add_subplot(rows, columns, at + 1)
            axes.plot(before, past[:, at], "o-", color="#1d2129", ms=3, lw=0.8)
            for shade, low, high in zip(BANDS.values(), bands[3::2], bands[4::2], strict=True):
                axes.fill_between(ahead, low[:, at], high[:, at], color=POSITIVE, alpha=shade, lw=0)
            axes.plot(ahead, bands[2, :, at], ".-", color=POSITIVE)
            axes.set_title(name, loc="left", size=9)
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        figure.supxlabel(f"Steps from the last entry of subject {shorten([subject])[0]}", size=9)
    return figure
