"""The edges of a graph, and what follows from them."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

# A verdict needs this posterior probability.
DECISIVE = 0.95


def edges(
    draws: NDArray[np.floating], summary: pd.DataFrame, items: Sequence[str], threshold: float
) -> pd.DataFrame:
    """Judge each pair from draw × item × item partial correlations. `summary` starts with them."""
    first, second = np.triu_indices(len(items), 1)
    beyond = np.asarray(sum(np.abs(draw) > threshold for draw in draws))
    chance, names = beyond[first, second] / len(draws), np.array(items, object)
    figures = summary.iloc[: len(first)].reset_index(drop=True)
    table = pd.DataFrame({"a": names[first], "b": names[second], **figures})
    decided = [chance >= DECISIVE, 1 - chance >= DECISIVE]
    verdict = np.select(decided, ["present", "negligible"], "inconclusive")
    table = table.assign(p_nonnegligible=chance, verdict=verdict)
    return table.sort_values("mean", key=np.abs, ascending=False, ignore_index=True)


def communities(edges: pd.DataFrame, items: Sequence[str]) -> pd.DataFrame:
    """Number each item's Louvain community, taking the best of ten tries by modularity."""
    import networkx as nx

    # Numbered in order of name, so that the order of the columns makes no difference.
    graph, names = nx.empty_graph(len(items)), pd.Index(sorted(items))
    present = edges.query("verdict == 'present'")
    ends = (names.get_indexer(pd.Index(present[end])) for end in ("a", "b"))
    graph.add_weighted_edges_from(zip(*ends, present["mean"].abs(), strict=True))
    tries = [nx.community.louvain_communities(graph, seed=seed) for seed in range(10)]
    best = max(tries, key=lambda each: nx.community.modularity(graph, each) if len(present) else 0)
    ranked = sorted(best, key=lambda group: (-len(group), min(group)))
    number = {names[node]: rank + 1 for rank, group in enumerate(ranked) for node in group}
    return pd.DataFrame({"community": map(number.get, items)}, pd.Index(items, name="item"))


def side_by_side(by_t: Mapping[float, pd.DataFrame], order: pd.DataFrame) -> pd.DataFrame:
    """Set each edge's means and verdicts under several priors in one row, in the given order."""
    columns = {
        f"{figure} t={t:g}": table.set_index(["a", "b"])[figure]
        for figure in ("mean", "verdict")
        for t, table in by_t.items()
    }
    result = pd.DataFrame(columns).reindex(order.set_index(["a", "b"]).index)
    return result.assign(stable=result.filter(like="verdict").nunique(axis=1) == 1).reset_index()
