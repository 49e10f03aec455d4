"""Plots of a fitted graph."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import networkx as nx
import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.sparse.csgraph import shortest_path

from jaxbayes.data.tables import Positions, Values
from jaxbayes.report.plotting import MUTED, NEGATIVE, POSITIVE, canvas, shorten

UNGROUPED = "#e4e6ea"
GROUP_COLOURS = [
    *("#a6dcc0", "#ffe28a", "#d3c0ea", "#f7bfd4", "#aee3ee", "#d6e89a"),
    *("#e3cba8", "#bcc8f5", "#ffcfa8", "#8fc9b9", "#e8a9e0", "#c9c78a"),
]


def graph(
    converged: bool, edges: pd.DataFrame, nodes: Sequence[str], group_of: Mapping[str, str]
) -> Figure:
    """Draw items, coloured by group, and rows of `edges` that say whether each is `dashed`."""
    items = pd.Index(nodes)
    ends = np.column_stack([items.get_indexer(pd.Index(edges[end])) for end in ("a", "b")])
    sizes = edges["mean"].abs().to_numpy()
    points = _layout(len(items), ends, sizes)
    colours = dict(zip(dict.fromkeys(group_of.values()), cycle(GROUP_COLOURS)))

    side = float(np.clip(3.2 + np.sqrt(len(items)), 4.5, 11))
    font = float(np.clip(90 / np.sqrt(len(items) + 1), 4, 10))
    with canvas(converged, side, side * 0.92) as figure:
        axes = figure.subplots()
        axes.set_axis_off()
        lines = LineCollection(
            list(_arcs(points[ends])[::-1]),
            colors=np.where(edges["mean"] > 0, POSITIVE, NEGATIVE)[::-1].tolist(),
            linewidths=(0.3 + font * 0.9 * sizes)[::-1],
            linestyles=np.where(edges.dashed, "dashed", "solid")[::-1].tolist() or "solid",
            alpha=0.7,
            zorder=1,
        )
        axes.add_collection(lines)
        for name, text, (x, y) in zip(items, shorten(items, 20), points, strict=True):
            fill = colours.get(group_of.get(name, ""), UNGROUPED)
            box = {"boxstyle": "round,pad=0.35", "fc": fill, "ec": "white"}
            axes.text(x, y, text, ha="center", va="center", size=font, bbox=box)
        axes.set(xlim=(-1.18, 1.18), ylim=(-1.06, 1.06))
        key = [Line2D([], [], color=colour, lw=3) for colour in (POSITIVE, NEGATIVE)]
        names = ["Positive link", "Negative link"]
        if len(colours) <= len(GROUP_COLOURS):
            key += [Line2D([], [], color=fill, marker="s", ms=9, lw=0) for fill in colours.values()]
            names += shorten(colours, 20)
        figure.legend(key, names, loc="outside lower center", ncols=int(side / 1.4), frameon=False)
    return figure


def scores(converged: bool, values: pd.Series) -> Figure:
    """Draw a histogram of predicted scores."""
    with canvas(converged, 7, 3.6) as figure:
        axes = figure.subplots()
        axes.hist(values, bins=40, color=POSITIVE, alpha=0.8)
        axes.axvline(values.quantile(0.9), color=MUTED, ls="--", label="Top tenth starts")
        label = f"Expected {shorten([values.name])[0]}, from the other answers"
        axes.set(xlabel=label, ylabel="Rows")
        axes.legend(frameon=False)
    return figure


def _arcs(segments: Values) -> Values:
    """Bend each line a little, so that it does not hide behind others when items line up."""
    share = np.linspace(0, 1, 13)[:, None]
    start, span = segments[:, :1], np.diff(segments, axis=1)
    return start + share * span + 0.3 * share * (1 - share) * span[..., ::-1] * [1, -1]


def _layout(count: int, ends: Positions, sizes: Values) -> Values:
    """Put strongly linked items close together in the unit square, leaving room for labels."""
    if count < 2:
        return np.zeros((count, 2))
    lengths = np.zeros((count, count))
    lengths[*ends.T] = np.maximum(sizes, 0.01) ** -0.7
    distance = shortest_path(lengths, directed=False)
    apart = np.isinf(distance)
    distance[apart] = max(np.quantile(distance[~apart], 0.6), lengths.max(), 1)
    by_node = {node: dict(enumerate(row)) for node, row in enumerate(distance / distance.max())}
    points = np.array(list(nx.kamada_kawai_layout(nx.empty_graph(count), by_node).values()))
    points = (points - points.min(0)) / np.maximum(np.ptp(points, axis=0), 1e-9) * 2 - 1
    # Labels are wider than they are tall.
    spacing = np.array([2.0, 1.15]) / np.sqrt(count + 12)
    points += np.random.default_rng(0).normal(0, 1e-3, points.shape)
    for _ in range(80):
        offset = (points[:, None] - points) / spacing
        length = np.maximum(np.linalg.norm(offset, axis=2, keepdims=True), 1e-9)
        push = (offset / length * np.maximum(1 - length, 0)).sum(1)
        points = np.clip(points + 0.4 * spacing * push, -1, 1)
    return points
