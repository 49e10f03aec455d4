"""Plots of a fitted graph."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import NDArray
from scipy.sparse.csgraph import shortest_path

from jaxbayes.errors import require_between, require_known
from jaxbayes.models.graph.report import MOST_CLUSTERS_SHOWN
from jaxbayes.report.plotting import MUTED, NEGATIVE, POSITIVE, canvas, forest, heat_map, shorten

if TYPE_CHECKING:
    from jaxbayes.models.graph.fit import GraphFit

UNGROUPED = "#e4e6ea"
GROUP_COLOURS = [
    *("#a6dcc0", "#ffe28a", "#d3c0ea", "#f7bfd4", "#aee3ee", "#d6e89a"),
    *("#e3cba8", "#bcc8f5", "#ffcfa8", "#8fc9b9", "#e8a9e0", "#c9c78a"),
]


def graph(
    fit: "GraphFit",
    top: float | None,
    groups: Mapping[str, Any] | None,
    isolated: bool,
    inconclusive: bool,
) -> Figure:
    """Draw the network; see `GraphFit.plot_graph`."""
    edges = fit.edges()
    if top is None:
        edges = edges[edges.verdict.isin(["present", *["inconclusive"] * inconclusive])]
    else:
        require_between("top", top, 0, 1 + 1e-9)
        edges = edges.head(max(1, round(top * len(edges))))
    linked = {*edges.a, *edges.b}
    items = pd.Index([name for name in fit.items if isolated or name in linked])
    ends = np.column_stack([items.get_indexer(pd.Index(edges[end])) for end in ("a", "b")])
    sizes = edges["mean"].abs().to_numpy()
    points = _layout(len(items), ends, sizes)
    group_of = _groups(fit, groups)
    colours = dict(
        zip(dict.fromkeys(group_of.values()), GROUP_COLOURS * len(fit.items), strict=False)
    )

    side = float(np.clip(3.2 + np.sqrt(len(items)), 4.5, 11))
    font = float(np.clip(90 / np.sqrt(len(items) + 1), 4, 10))
    with canvas(fit.converged, side, side * 0.92) as figure:
        axes = figure.subplots()
        axes.set_axis_off()
        dashed = (edges.verdict != "present") & (top is None)
        lines = LineCollection(
            list(_arcs(points[ends])[::-1]),
            colors=np.where(edges["mean"] > 0, POSITIVE, NEGATIVE)[::-1].tolist(),
            linewidths=(0.3 + font * 0.9 * sizes)[::-1],
            linestyles=np.where(dashed, "dashed", "solid")[::-1].tolist() or "solid",
            alpha=0.7,
            zorder=1,
        )
        axes.add_collection(lines)
        for name, text, (x, y) in zip(items, shorten(items, 20), points, strict=True):
            box = {
                "boxstyle": "round,pad=0.35",
                "fc": colours.get(group_of.get(name, ""), UNGROUPED),
                "ec": "white",
            }
            axes.text(x, y, text, ha="center", va="center", size=font, bbox=box)
        axes.set(xlim=(-1.18, 1.18), ylim=(-1.06, 1.06))
        key = [Line2D([], [], color=colour, lw=3) for colour in (POSITIVE, NEGATIVE)]
        names = ["Positive link", "Negative link"]
        if len(colours) <= len(GROUP_COLOURS):
            key += [
                Line2D([], [], color=colour, marker="s", ms=9, lw=0) for colour in colours.values()
            ]
            names += shorten(colours, 20)
        figure.legend(key, names, loc="outside lower center", ncols=int(side / 1.4), frameon=False)
    return figure


def partial_correlations(fit: "GraphFit") -> Figure:
    """Draw every pair's posterior mean."""
    means = fit.draws("partial_corr").mean(0, dtype=float)
    np.fill_diagonal(means, np.nan)
    return heat_map(fit.converged, means, fit.items, fit.items, "Partial correlation")


def centrality(fit: "GraphFit") -> Figure:
    """Draw the items' strengths, highest first."""
    table = fit.centrality().sort_values("mean", ascending=False)
    return forest(fit.converged, table, "Strength (sum of absolute partial correlations)")


def cluster_effects(fit: "GraphFit") -> Figure:
    """Draw each cluster's level of each item, or those of the clusters that stand out most."""
    effects = fit.cluster_effects()
    means = effects["mean"].where(effects.asked).to_numpy().reshape(-1, len(fit.items))
    shown = np.sort(np.argsort(-np.nansum(means**2, 1))[:MOST_CLUSTERS_SHOWN])
    names = [fit.coords["cluster"][position] for position in shown]
    return heat_map(fit.converged, means[shown], names, fit.items, "Difference from average (sd)")


def scores(fit: "GraphFit", values: pd.Series) -> Figure:
    """Draw a histogram of predicted scores."""
    with canvas(fit.converged, 7, 3.6) as figure:
        axes = figure.subplots()
        axes.hist(values, bins=40, color=POSITIVE, alpha=0.8)
        axes.axvline(values.quantile(0.9), color=MUTED, ls="--", label="Top tenth starts")
        axes.set(
            xlabel=f"Expected {shorten([values.name])[0]}, from the other answers", ylabel="Rows"
        )
        axes.legend(frameon=False)
    return figure


def risk_profile(fit: "GraphFit", profile: pd.DataFrame, item: str, top: float) -> Figure:
    """Draw how the highest-scoring rows differ from everyone."""
    label = f"Top {top:.0%} by predicted {shorten([item])[0]}, less everyone (sd)"
    return forest(fit.converged, profile.rename(columns={"difference": "mean"}), label)


def _groups(fit: "GraphFit", groups: Mapping[str, Any] | None) -> dict[str, str]:
    if groups is not None:
        return {
            require_known(str(name), fit.items, "item"): str(group)
            for name, group in groups.items()
        }
    number = fit.communities().community.sort_values()
    return {
        str(name): f"Group {group}" for name, group in number[number.duplicated(keep=False)].items()
    }


def _arcs(segments: NDArray[Any]) -> NDArray[Any]:
    """Bend each line a little, so that it does not hide behind others when items line up."""
    share = np.linspace(0, 1, 13)[:, None]
    start, span = segments[:, :1], np.diff(segments, axis=1)
    return start + share * span + 0.3 * share * (1 - share) * span[..., ::-1] * [1, -1]


def _layout(count: int, ends: NDArray[np.intp], sizes: NDArray[Any]) -> NDArray[Any]:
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
    room = np.array([2.0, 1.15]) / np.sqrt(count + 12)
    points += np.random.default_rng(0).normal(0, 1e-3, points.shape)
    for _ in range(80):
        offset = (points[:, None] - points) / room
        length = np.maximum(np.linalg.norm(offset, axis=2, keepdims=True), 1e-9)
        points = np.clip(
            points + 0.4 * room * (offset / length * np.maximum(1 - length, 0)).sum(1), -1, 1
        )
    return points
