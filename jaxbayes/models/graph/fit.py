"""A fitted graph's plots, and the words and tables of its report."""

from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jaxbayes.data.tables import TableLike
from jaxbayes.errors import require_between
from jaxbayes.models.graph.estimates import GraphEstimates
from jaxbayes.models.graph.spec import GaussianSpec
from jaxbayes.report.exhibits import Exhibit, Plot, Table
from jaxbayes.results.numbers import chances, estimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_CLUSTERS_SHOWN = 100


class GraphFit(GraphEstimates):
    """A fitted `GaussianGraph` or `CopulaGraph`. Intervals are 95% HDIs unless `prob` is given."""

    title = "Dependence graph"
    table_names = "edges", "communities", "centrality", "cluster_effects", "items"

    def plot_graph(
        self,
        top: float | None = None,
        groups: Mapping[str, object] | None = None,
        isolated: bool = True,
        inconclusive: bool = False,
    ) -> "Figure":
        """Draw the present edges.

        Args:
            top: A share of all edges to draw instead, the largest first.
            groups: By item, the group that colours it. By default, its community.
            isolated: Whether to show items without a drawn edge.
            inconclusive: Whether to add those edges, dashed.

        Example:
            fit.plot_graph(top=0.1, isolated=False).savefig("graph.png")
        """
        from jaxbayes.models.graph import plots

        edges = self.edges()
        if top is None:
            verdicts = ["present", "inconclusive"] if inconclusive else ["present"]
            edges = edges[edges.verdict.isin(verdicts)]
        else:
            require_between("top", top, 0, 1 + 1e-9)
            edges = edges.head(max(1, round(top * len(edges))))
        edges = edges.assign(dashed=(edges.verdict != "present") & (top is None))
        linked = {*edges.a, *edges.b}
        nodes = [name for name in self.items if isolated or name in linked]
        if groups is None:
            number = self.communities().community.sort_values()
            groups = number[number.duplicated(keep=False)].map("Group {}".format)
        named = {self.items[self._position(item)]: str(group) for item, group in groups.items()}
        return plots.graph(self.converged, edges, nodes, named)

    def plot_scores(self, table: TableLike, item: str) -> "Figure":
        """Draw the distribution of `scores`, with the top tenth marked.

        Args:
            table: The rows, as for `predict`.
            item: The one to predict from the others.
        """
        from jaxbayes.models.graph import plots

        return plots.scores(self.converged, self.scores(table, item))

    def plot_risk_profile(self, table: TableLike, item: str, top: float = 0.1) -> "Figure":
        """Draw `risk_profile`.

        Args:
            table: The rows, as for `predict`.
            item: The one whose `scores` rank them.
            top: The share of the rows to take.
        """
        from jaxbayes.report.plotting import forest, shorten

        profile = self.risk_profile(table, item, top).rename(columns={"difference": "mean"})
        label = f"Top {top:.0%} by predicted {shorten([item])[0]}, less everyone (sd)"
        return forest(self.converged, profile, label)

    def exhibits(self) -> list[Exhibit]:
        shown: list[Exhibit] = [
            Plot(
                "graph",
                self.plot_graph,
                "The graph",
                "A line joins two items whose link is present. Thicker lines are stronger. Blue "
                "means that higher answers go together, and orange that one rises as the other "
                "falls. Items of one colour form a closely linked group; their positions mean "
                "nothing more.",
            ),
            Table(
                "edges",
                self.edges,
                "The links, strongest first",
                "Pairs whose link is present, then those that are inconclusive. The last column is "
                "the probability that the partial correlation is further than 0.05 from zero.",
                _edges_for_reader,
            ),
            Plot(
                "partial_corr",
                self._plot_partial_corr,
                "All pairs",
                "The estimated partial correlation of every pair, whatever its verdict.",
            ),
            Table(
                "communities",
                self.communities,
                "Groups of items",
                "Items that are linked more to each other than to the rest. This grouping is "
                "descriptive, and carries no measure of uncertainty.",
                _communities_for_reader,
            ),
            Table("centrality", self.centrality),
            Plot(
                "centrality",
                self._plot_centrality,
                "How connected each item is",
                "Strength adds up the sizes of an item's links. Bars are 95% intervals: where they "
                "overlap much, the order is uncertain.",
            ),
        ]
        if "cluster" in self.coords:
            title = f"Differences by {self.model.cluster_column}"
            caption = (
                "How far each cluster (a row) lies above or below the average cluster on each "
                "item, in standard deviations."
            )
            if self.facts.unasked:
                caption += " Grey marks items that a cluster never answered."
            if len(self.coords["cluster"]) > MOST_CLUSTERS_SHOWN:
                caption += f" The {MOST_CLUSTERS_SHOWN} clusters that stand out most are shown."
            shown.append(Table("cluster_effects", self.cluster_effects))
            shown.append(Plot("cluster_effects", self._plot_cluster_effects, title, caption))
        items = Table(
            "items",
            lambda: pd.DataFrame(self.facts.items),
            "The items as analysed",
            "Lowest and highest are means of the three most extreme answers. Check them: a code "
            "for a refusal, such as 99, counts as an answer unless it was declared missing.",
            _items_for_reader,
        )
        return [*shown, items]

    def findings(self) -> list[str]:
        edges = self.edges()
        counts = Counter(edges.verdict)
        within = f" and for {self.model.cluster_column}" if "cluster" in self.coords else ""
        sentences = [
            f"A link is a partial correlation, from −1 to 1: how two items go together after "
            f"allowing for all the other items{within}. It does not show that one causes the "
            f"other.",
            f"Pairs of items: {len(edges):,}. The link is present in {counts['present']:,} (at "
            f"least 95% probable to exceed 0.05 in size), negligible in {counts['negligible']:,} "
            f"(at least 95% probable not to), and inconclusive in {counts['inconclusive']:,}.",
        ]
        if counts["present"]:
            strongest = edges[edges.verdict == "present"].head(3)
            links = zip(strongest.a, strongest.b, estimate(strongest, 2), strict=True)
            listed = "; ".join(f"{a} with {b}, {size}" for a, b, size in links)
            sentences.append(f"Strongest, with 95% intervals: {listed}.")
        return sentences

    def methods(self) -> str:
        model = self.model
        rate = f"its own Gamma({model.s:g}, {model.t:g})"
        if isinstance(model, GaussianSpec):
            return (
                f"Standardised items were modelled as jointly normal, under the Bayesian graphical "
                f"lasso (Wang 2012). Each off-diagonal entry of the precision matrix had a Laplace "
                f"prior with {rate if model.adaptive else 'one Gamma(1, 0.01)'} rate, and the "
                f"means had a flat prior. Any missing answers were drawn within the model."
            )
        learned = "each of whose entries had a Gamma(0.5, 0.5) prior (Huang and Wand 2013)"
        scale = f"a diagonal scale, {learned}" if model.kappa is None else f"scale {model.kappa:g}"
        clusters = (
            f" Each cluster had its own normal effect on every item. Their covariance had an "
            f"inverse Wishart prior with {len(self.items) + 2} degrees of freedom and {scale}."
        )
        return (
            f"Items were modelled by a Gaussian copula graphical lasso (Wang, Westveld, Welsh, "
            f"Parker and Loong 2021, PLoS ONE 16: e0248340). Each item reflects a latent normal "
            f"variable, and only the order of its answers was used (the extended rank likelihood; "
            f"Hoff 2007). Each latent partial correlation had a Laplace prior with {rate} rate."
            f"{clusters if model.cluster else ''} Any missing answers were drawn within the model."
        )

    def _plot_partial_corr(self) -> "Figure":
        from jaxbayes.report.plotting import heat_map

        means = self.draws("partial_corr").mean(0, dtype=float)
        np.fill_diagonal(means, np.nan)
        return heat_map(self.converged, means, self.items, self.items, "Partial correlation")

    def _plot_centrality(self) -> "Figure":
        from jaxbayes.report.plotting import forest

        table = self.centrality().sort_values("mean", ascending=False)
        return forest(self.converged, table, "Strength (sum of absolute partial correlations)")

    def _plot_cluster_effects(self) -> "Figure":
        from jaxbayes.report.plotting import heat_map

        effects, label = self.cluster_effects(), "Difference from average (sd)"
        means = effects["mean"].where(effects.asked).to_numpy().reshape(-1, len(self.items))
        shown = np.sort(np.argsort(-np.nansum(means**2, 1))[:MOST_CLUSTERS_SHOWN])
        names = [self.coords["cluster"][position] for position in shown]
        return heat_map(self.converged, means[shown], names, self.items, label)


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
    def worded(cell: float | str) -> str:
        return cell if isinstance(cell, str) else format(cell, ",.5g" if cell % 1 else ",.10g")

    table = items.map(worded).rename(columns={"levels": "distinct answers"})
    return table.rename(columns=str.capitalize)
