"""The words, tables and plots of a graph's report."""

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any

import pandas as pd

from jaxbayes.report.exhibits import Plot, Table
from jaxbayes.results.numbers import chances, estimate

if TYPE_CHECKING:
    from jaxbayes.models.graph.fit import GraphFit

MOST_CLUSTERS_SHOWN = 100


def exhibits(fit: "GraphFit") -> list[Table | Plot]:
    """List a graph's tables and plots."""

    def plot(name: str) -> Callable[[], Any]:
        # Tables alone should not wait for matplotlib.
        return lambda: getattr(import_module("jaxbayes.models.graph.plots"), name)(fit)

    shown: list[Table | Plot] = [
        Plot(
            "graph",
            fit.plot_graph,
            "The graph",
            "A line joins two items whose link is present. Thicker lines are stronger. Blue means "
            "that higher answers go together, and orange that one rises as the other falls. Items "
            "of one colour form a closely linked group; their positions mean nothing more.",
        ),
        Table(
            "edges",
            fit.edges,
            "The links, strongest first",
            "Pairs whose link is present, then those that are inconclusive. The last column is the "
            "probability that the partial correlation is further than 0.05 from zero.",
            _edges_for_reader,
        ),
        Plot(
            "partial_corr",
            plot("partial_correlations"),
            "All pairs",
            "The estimated partial correlation of every pair, whatever its verdict.",
        ),
        Table(
            "communities",
            fit.communities,
            "Groups of items",
            "Items that are linked more to each other than to the rest. This grouping is "
            "descriptive, and carries no measure of uncertainty.",
            _communities_for_reader,
        ),
        Table("centrality", fit.centrality),
        Plot(
            "centrality",
            plot("centrality"),
            "How connected each item is",
            "Strength adds up the sizes of an item's links. Bars are 95% intervals: where they "
            "overlap much, the order is uncertain.",
        ),
    ]
    if "cluster" in fit.coords:
        shown += [
            Table("cluster_effects", fit.cluster_effects),
            Plot(
                "cluster_effects",
                plot("cluster_effects"),
                f"Differences by {fit.model.cluster}",
                "How far each cluster (a row) lies above or below the average cluster on each "
                "item, in standard deviations."
                + " Grey marks items that a cluster never answered." * bool(fit.facts["unasked"])
                + f" The {MOST_CLUSTERS_SHOWN} clusters that stand out most are shown."
                * (len(fit.coords["cluster"]) > MOST_CLUSTERS_SHOWN),
            ),
        ]
    items = Table(
        "items",
        lambda: pd.DataFrame(fit.facts["items"]),
        "The items as analysed",
        "Lowest and highest are means of the three most extreme answers. Check them: a code for a "
        "refusal, such as 99, counts as an answer unless it was declared missing.",
        _items_for_reader,
    )
    return [*shown, items]


def findings(fit: "GraphFit") -> list[str]:
    """State the main results."""
    edges = fit.edges()
    counts = edges.verdict.value_counts()
    present, negligible, open_ = (
        counts.get(name, 0) for name in ("present", "negligible", "inconclusive")
    )
    within = f" and for {fit.model.cluster}" if "cluster" in fit.coords else ""
    sentences = [
        f"A link is a partial correlation, from −1 to 1: how two items go together after allowing "
        f"for all the other items{within}. It does not show that one causes the other.",
        f"Pairs of items: {len(edges):,}. The link is present in {present:,} (at least 95% "
        f"probable to exceed 0.05 in size), negligible in {negligible:,} (at least 95% probable "
        f"not to), and inconclusive in {open_:,}.",
    ]
    if present:
        strongest = edges[edges.verdict == "present"].head(3)
        links = zip(strongest.a, strongest.b, estimate(strongest, 2), strict=True)
        listed = "; ".join(f"{a} with {b}, {size}" for a, b, size in links)
        sentences.append(f"Strongest, with 95% intervals: {listed}.")
    return sentences


def methods(fit: "GraphFit") -> str:
    """Describe the model and its priors."""
    model = fit.model
    adaptive = f"had a Laplace prior with its own Gamma({model.s:g}, {model.t:g}) rate"
    if fit.margins is None:
        prior = adaptive if model.adaptive else "had a Laplace prior with one Gamma(1, 0.01) rate"
        return (
            f"Standardised items were modelled as jointly normal, under the Bayesian graphical "
            f"lasso (Wang 2012). Each off-diagonal entry of the precision matrix {prior}, and the "
            f"means had a flat prior. Any missing answers were drawn within the model."
        )
    scale = (
        "a diagonal scale, each of whose entries had a Gamma(0.5, 0.5) prior (Huang and Wand 2013)"
        if model.kappa is None
        else f"scale {model.kappa:g}"
    )
    clusters = (
        f" Each cluster had its own normal effect on every item. Their covariance had an inverse "
        f"Wishart prior with {len(fit.items) + 2} degrees of freedom and {scale}."
    )
    return (
        f"Items were modelled by a Gaussian copula graphical lasso (Wang, Westveld, Welsh, Parker "
        f"and Loong 2021, PLoS ONE 16: e0248340). Each item reflects a latent normal variable, and "
        f"only the order of its answers was used (the extended rank likelihood; Hoff 2007). Each "
        f"latent partial correlation {adaptive}.{clusters if model.cluster else ''} Any missing "
        f"answers were drawn within the model."
    )


def _edges_for_reader(edges: pd.DataFrame) -> pd.DataFrame:
    shown = pd.concat([edges[edges.verdict == verdict] for verdict in ("present", "inconclusive")])
    return pd.DataFrame(
        {
            "Item": shown.a,
            "Other item": shown.b,
            "Partial correlation (95% interval)": estimate(shown, 2),
            "Verdict": shown.verdict,
            "Probability": chances(shown.p_nonnegligible),
        }
    )


def _communities_for_reader(communities: pd.DataFrame) -> pd.DataFrame:
    number = communities.community.sort_values(kind="stable")
    names = number.astype(str).where(number.duplicated(keep=False), "No present link")
    members = {group: ", ".join(items.index) for group, items in names.groupby(names, sort=False)}
    return pd.DataFrame({"Group": list(members), "Items": list(members.values())})


def _items_for_reader(items: pd.DataFrame) -> pd.DataFrame:
    worded = items.map(
        lambda cell: (
            cell if isinstance(cell, str) else f"{cell:,.10g}" if cell % 1 == 0 else f"{cell:,.5g}"
        )
    )
    return worded.rename(columns={"levels": "distinct answers"}).rename(columns=str.capitalize)
