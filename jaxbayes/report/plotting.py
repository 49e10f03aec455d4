"""Plots that any family can use. They are plain figures: nothing touches pyplot's state."""

import io
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator
from numpy.typing import NDArray

from jaxbayes.results.checking import Replicated, least_usual_first, tabulate
from jaxbayes.results.posterior import Posterior

POSITIVE, NEGATIVE, MUTED, ALARM = "#2166ac", "#c8481c", "#8a8f98", "#b3261e"
SIGNED = LinearSegmentedColormap.from_list("signed", [NEGATIVE, "white", POSITIVE])
UNSIGNED = LinearSegmentedColormap.from_list("unsigned", ["white", POSITIVE])
STYLE: dict[Any, Any] = {
    # A $ in a column name is text, not mathematics.
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "svg.fonttype": "none",
}
LONGEST_LABEL = 32
MOST_CHECKS = 6
MOST_TRACE_POINTS = 500
MOST_TRACE_CHAINS = 8


class NotebookFigure(Figure):
    """A figure that a notebook displays although pyplot never saw it."""

    def _repr_svg_(self) -> str:
        return to_svg(self)


@contextmanager
def canvas(converged: bool, width: float, height: float) -> Iterator[Figure]:
    """Yield a figure in the house style. That of an unconverged fit says so."""
    with mpl.rc_context(STYLE):
        figure = NotebookFigure(figsize=(width, height), layout="constrained")
        if not converged:
            figure.suptitle("Not converged: do not rely on this plot", color=ALARM, weight="bold")
        yield figure


def to_svg(figure: Figure) -> str:
    """Render a figure with its text left as text, for the browser's fonts to draw."""
    buffer = io.StringIO()
    with mpl.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return buffer.getvalue()


def shorten(labels: Iterable[object], longest: int = LONGEST_LABEL) -> list[str]:
    """Fit labels on one short line, keeping both ends, which is where they tend to differ."""
    lines = [
        " ".join("".join(c if c.isprintable() else " " for c in str(label)).split())
        for label in labels
    ]
    half = longest // 2
    return [
        line if len(line) <= longest else f"{line[: half - 1]}…{line[-half:]}" for line in lines
    ]


def forest(converged: bool, table: pd.DataFrame, axis_label: str, ratios: bool = False) -> Figure:
    """Draw each row's mean, with its interval if it has one. Long tables wrap into panels."""
    panels = min(3, -(-len(table) // 40))
    length = -(-len(table) // panels)
    with canvas(
        converged, 6 + 1.5 * panels, 1 + np.clip(4 / length, 0.19, 0.32) * length
    ) as figure:
        for panel, axes in enumerate(figure.subplots(1, panels, sharex=True, squeeze=False)[0]):
            rows = table.iloc[panel * length : (panel + 1) * length]
            positions = np.arange(len(rows))
            if "hdi_low" in rows:
                axes.hlines(positions, rows.hdi_low, rows.hdi_high, color=POSITIVE, alpha=0.5, lw=2)
            axes.plot(rows["mean"], positions, "o", color=POSITIVE, markersize=4)
            axes.axvline(int(ratios), color=MUTED, lw=0.8)
            if ratios:
                _plain_log_axis(axes, table.hdi_high.max() / min(table.hdi_low.min(), 1))
            axes.set_yticks(positions, shorten(rows.index))
            axes.set_ylim(length - 0.5, -0.5)
            axes.grid(axis="y", color="#eeeeee")
        figure.supxlabel(axis_label, size=9)
    return figure


def _plain_log_axis(axes: Axes, span: float) -> None:
    axes.set_xscale("log")
    steps = (1,) if span > 300 else (1, 2, 5) if span > 8 else (1, 1.5, 2, 3, 4, 5, 7)
    axes.xaxis.set_major_locator(LogLocator(subs=steps) if span > 2 else MaxNLocator(6))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()


def heat_map(
    converged: bool,
    values: NDArray[np.floating],
    rows: Sequence[str],
    columns: Sequence[str],
    scale_label: str,
    signed: bool = True,
) -> Figure:
    """Draw a matrix. NaN is grey, and labels too many to read are left out."""
    cell = float(np.clip(8.5 / max(values.shape), 0.02, 0.6))
    size = min(9, 72 * cell * 0.9)
    width, height = (max(cell * count, 0.9) for count in values.shape[::-1])
    with canvas(converged, width + 2.6, max(height + 1.4, 2.8)) as figure:
        axes = figure.subplots()
        limit = np.nanmax(np.abs(values))
        colours = (SIGNED if signed else UNSIGNED).with_extremes(bad="#d9dbe0")
        image = axes.imshow(
            values, colours, vmin=-limit * signed, vmax=limit, aspect="auto", interpolation="none"
        )
        for axis, labels, rotation in ((axes.xaxis, columns, 90), (axes.yaxis, rows, 0)):
            legible = shorten(labels) if size >= 4 else []
            axis.set_ticks(range(len(legible)), legible, size=size, rotation=rotation)
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
        figure.colorbar(image, label=scale_label, shrink=min(1, 3 / height), aspect=14)
    return figure


def checks(converged: bool, found: Replicated, kind: str) -> Figure:
    """Draw a histogram of each statistic's replicates, with its observed value."""
    table = least_usual_first(tabulate(found)).head(MOST_CHECKS)
    rows = max(1, -(-len(table) // 3))
    with canvas(converged, 9, 0.5 + 1.5 * rows) as figure:
        for at, (name, row) in enumerate(table.iterrows(), 1):
            axes, values = figure.add_subplot(rows, 3, at), found.simulated[name].dropna()
            low, high = values.quantile([0.005, 0.995])
            heights, edges = np.histogram(values.clip(low, high), min(20, max(1, values.nunique())))
            axes.stairs(heights, edges, fill=True, color="#b7cde6")
            axes.axvline(row.observed, color=ALARM if row.unusual else "#1d2129", lw=2)
            axes.set_title(shorten([name], 42)[0], loc="left", size=8.5)
            axes.xaxis.set_major_locator(MaxNLocator(4))
            axes.yaxis.set_visible(False)
            axes.spines["left"].set_visible(False)
        figure.supxlabel(f"Simulated from the {kind} (bars), and observed (line)", size=9)
    return figure


def traces(posterior: Posterior, count: int = 4) -> Figure:
    """Draw the chains of the quantities with the largest shortfall."""
    worst = posterior.diagnostics.shortfall.nlargest(count).index
    stride = -(-posterior.run.draws // MOST_TRACE_POINTS)
    with canvas(posterior.converged, 9, 0.6 + 1.25 * len(worst)) as figure:
        panels = figure.subplots(len(worst), 1, sharex=True, squeeze=False)[:, 0]
        for axes, (name, entry) in zip(panels, worst, strict=True):
            variable = posterior.variables[name]
            chains = posterior.draws(name).reshape(posterior.run.chains, posterior.run.draws, -1)
            shown = chains[
                :MOST_TRACE_CHAINS, ::stride, variable.positions(posterior.coords)[entry]
            ]
            axes.plot(np.arange(posterior.run.draws)[::stride], shown.T, lw=0.5, alpha=0.8)
            title = shorten([posterior.entry_name(name, entry)], 90)[0]
            axes.set_title(title, loc="left", size=9)
        panels[-1].set_xlabel("Draw")
    return figure
