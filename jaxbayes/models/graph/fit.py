"""What a fitted graph tells."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxbayes.data import tables
from jaxbayes.errors import InputError, listing, require_between, require_count, require_known
from jaxbayes.models.base.fit import Fit
from jaxbayes.models.graph import prediction, replication, report
from jaxbayes.models.graph.margins import Margin
from jaxbayes.results.intervals import describe, describe_signed

if TYPE_CHECKING:
    from matplotlib.figure import Figure

NEGLIGIBLE = 0.05
CERTAINTY = 0.95


class GraphFit(Fit):
    """A fitted `GaussianGraph` or `CopulaGraph`. Intervals are 95% HDIs unless `prob` is given."""

    title = "Dependence graph"
    table_names = "edges", "communities", "centrality", "cluster_effects", "items"
    exhibits, findings, methods = report.exhibits, report.findings, report.methods
    replicate = replication.replicate

    @property
    def items(self) -> list[str]:
        """The items, in the order of the posterior's axes."""
        return list(self.coords["item"])

    @cached_property
    def margins(self) -> list[Margin] | None:
        """How each item's answers were distributed, for a copula model."""
        return (
            [Margin(**fields) for fields in self.facts["margins"]]
            if "margins" in self.facts
            else None
        )

    def edges(self, threshold: float = NEGLIGIBLE, prob: float = 0.95) -> pd.DataFrame:
        """List each pair's partial correlation, strongest first.

        `p_nonnegligible` is P(|ρ| > threshold). The verdict is "present" if that is at least 0.95,
        "negligible" if it is at most 0.05, and otherwise "inconclusive".
        """
        require_between("threshold", threshold, 0, 1)
        first, second = np.triu_indices(len(self.items), 1)
        draws = self.draws("partial_corr")
        beyond: Any = sum(np.abs(draw) > threshold for draw in draws)
        chance = beyond[first, second] / len(draws)
        names = np.array(self.items, object)
        table = self.summary(prob).iloc[: len(first)][["mean", "sd", "hdi_low", "hdi_high"]]
        table = pd.DataFrame(
            {"a": names[first], "b": names[second], **table.reset_index(drop=True)}
        )
        table["p_nonnegligible"] = chance
        table["verdict"] = np.select(
            [chance >= CERTAINTY, 1 - chance >= CERTAINTY],
            ["present", "negligible"],
            "inconclusive",
        )
        return table.sort_values("mean", key=np.abs, ascending=False, ignore_index=True)

    def centrality(self, prob: float = 0.95) -> pd.DataFrame:
        """Give each item's strength: the sum of its absolute partial correlations."""
        strength = np.array([np.abs(draw).sum(1) - 1 for draw in self.draws("partial_corr")])
        return _by_item(describe(strength, prob), self.items)

    def communities(self) -> pd.DataFrame:
        """Group items by Louvain's method on the present edges. 1 is the largest group."""
        import networkx as nx

        graph = nx.Graph()
        graph.add_nodes_from(range(len(self.items)))
        # Numbered in order of name, so that the order of the columns makes no difference.
        names = pd.Index(sorted(self.items))
        present = self.edges().query("verdict == 'present'")
        ends = (names.get_indexer(pd.Index(present[end])) for end in ("a", "b"))
        graph.add_weighted_edges_from(zip(*ends, present["mean"].abs(), strict=True))
        tries = [nx.community.louvain_communities(graph, seed=seed) for seed in range(10)]
        best = max(
            tries, key=lambda groups: nx.community.modularity(graph, groups) if len(present) else 0
        )
        ranked = sorted(best, key=lambda group: (-len(group), min(group)))
        number = {names[node]: rank + 1 for rank, group in enumerate(ranked) for node in group}
        return pd.DataFrame(
            {"community": map(number.get, self.items)}, pd.Index(self.items, name="item")
        )

    def cluster_effects(self, prob: float = 0.95) -> pd.DataFrame:
        """Give each cluster's level of each item, less the mean over clusters, in latent sds.

        Where `asked` is false nobody in the cluster answered, and the figure rests on the prior.
        """
        effects = self._cluster_effects()
        table = describe((effects - effects.mean(1, keepdims=True)).reshape(len(effects), -1), prob)
        index = pd.MultiIndex.from_product(
            [self.coords["cluster"], self.items], names=["cluster", "item"]
        )
        return table.assign(asked=self._asked().ravel()).set_axis(index)

    def compare_clusters(self, a: Any, b: Any, prob: float = 0.95) -> pd.DataFrame:
        """Give, for each item, the mean effect of the clusters `a` less that of the clusters `b`.

        Each is one cluster's label or several. The unit is the item's total latent sd.
        """
        effects, known = self._cluster_effects(), list(self.coords["cluster"])
        first, second = (
            sorted(
                {known.index(require_known(name, known, "cluster")) for name in tables.labels(side)}
            )
            for side in (a, b)
        )
        if not first or not second or set(first) & set(second):
            raise InputError("Compare two sets of clusters that are not empty and do not overlap.")
        difference = effects[:, first].mean(1) - effects[:, second].mean(1)
        asked = self._asked()[first + second].all(0)
        return _by_item(describe_signed(difference, prob), self.items).assign(asked=asked)

    def regress(
        self, item: str, on: Sequence[str] | None = None, prob: float = 0.95
    ) -> pd.DataFrame:
        """Give the implied regression of an item on others, by default all of them.

        Coefficients are on the standardised latent scale, within clusters.
        """
        target = self._position(item)
        others = [name for name in self.items if name != self.items[target]]
        terms = others if on is None else tables.labels(on)
        chosen = [self._position(name) for name in terms]
        if not chosen or len({target, *chosen}) <= len(chosen):
            raise InputError(
                f"Regress {item!r} on other items, each once, not on [{listing(terms)}]."
            )
        block = np.ix_(chosen, chosen)
        slopes = np.array(
            [
                np.linalg.solve(corr[block].astype(float), corr[chosen, target])
                for corr in self.draws("corr")
            ]
        )
        return _by_item(describe_signed(slopes, prob), terms)

    def predict(
        self, table: tables.TableLike, item: str | None = None, prob: float = 0.95, seed: int = 0
    ) -> pd.DataFrame:
        """Predict an item for each row from the row's other answers.

        An item with up to 11 levels gets a probability `p_<level>` for each. Any other gets a
        `mean`, a `median` and a central interval from `low` to `high`. Rows may be new people, and
        a cluster that the fit has not seen is drawn from the population. Without `item`, every
        item is predicted in turn, under a column of its name.
        """
        require_between("prob", prob, 0, 1)
        frame = self.model.read_new(table, [] if item is None else [item])
        if item is None:
            return pd.concat(
                {name: self.predict(frame, name, prob, seed) for name in self.items}, axis=1
            )
        return prediction.predict(self, frame, self.items[self._position(item)], prob, seed)

    def scores(self, table: tables.TableLike, item: str) -> pd.Series:
        """Give each row's expected answer to an item. For a 0/1 item that is its risk."""
        predicted = self.predict(table, item)
        if "mean" in predicted:
            return predicted["mean"].rename(item)
        assert self.margins is not None
        return (predicted @ np.array(self.margins[self._position(item)].tops)).rename(item)

    def risk_profile(self, table: tables.TableLike, item: str, top: float = 0.1) -> pd.DataFrame:
        """Compare the mean answers of the rows that score highest on an item with everyone's.

        `difference` is in sds of each item.
        """
        require_between("top", top, 0, 1)
        frame = self.model.read_new(table)
        scores = self.scores(frame, item).to_numpy()
        answers = prediction.answers(self, frame)
        highest = answers.iloc[np.argsort(-scores)[: max(1, round(top * len(scores)))]]
        profile = pd.DataFrame({"top": highest.mean(), "everyone": answers.mean()})
        profile["difference"] = (profile.top - profile.everyone) / answers.std()
        return profile.rename_axis("item").sort_values("difference", ascending=False)

    def impute(self, m: int = 5, seed: int = 0) -> list[pd.DataFrame]:
        """Return `m` copies of the fitted table, with the items' gaps filled on their own scale."""
        require_count("m", m, 1, self.run.chains * self.run.draws)
        return prediction.impute(self, self.require_data("Imputation"), m, seed)

    def sensitivity(
        self, t: Sequence[float] = (1e-1, 1e-2, 1e-3, 1e-4), **settings: Any
    ) -> pd.DataFrame:
        """Refit at other values of t, and set each edge's mean and verdict side by side.

        `stable` says whether an edge has one verdict throughout, and `attrs["converged"]` whether
        each fit converged. The keywords go to `fit`.
        """
        table = self.require_data("Sensitivity analysis")
        if not getattr(self.model, "adaptive", True):
            raise InputError("With adaptive=False the model has no t to vary.")
        models = {value: replace(self.model, t=value) for value in np.atleast_1d(t).tolist()}
        edges, converged = {}, {}
        for value, model in models.items():
            same = model == self.model and not settings
            fit = self if same else model.fit(table, **{"seed": self.run.seed} | settings)
            if fit.run.stop == "interrupted" and not same:
                raise KeyboardInterrupt
            edges[value], converged[value] = fit.edges().set_index(["a", "b"]), fit.converged
        result = pd.DataFrame(
            {
                f"{figure} t={value:g}": edges[value][figure]
                for figure in ("mean", "verdict")
                for value in edges
            }
        ).reindex(self.edges().set_index(["a", "b"]).index)
        result["stable"] = result.filter(like="verdict").nunique(axis=1) == 1
        result = result.reset_index()
        result.attrs["converged"] = converged
        return result

    def plot_graph(
        self,
        top: float | None = None,
        groups: Mapping[str, Any] | None = None,
        isolated: bool = True,
        inconclusive: bool = False,
    ) -> "Figure":
        """Draw the present edges or, with `top`, that share of all edges by size.

        `groups` maps items to the groups that colour them; by default, their communities.
        `isolated=False` hides items without a drawn edge; `inconclusive` adds those edges, dashed.
        """
        from jaxbayes.models.graph import plots

        return plots.graph(self, top, groups, isolated, inconclusive)

    def plot_scores(self, table: tables.TableLike, item: str) -> "Figure":
        """Draw the distribution of the rows' scores for an item, with the top tenth marked."""
        from jaxbayes.models.graph import plots

        return plots.scores(self, self.scores(table, item))

    def plot_risk_profile(self, table: tables.TableLike, item: str, top: float = 0.1) -> "Figure":
        """Draw `risk_profile`."""
        from jaxbayes.models.graph import plots

        return plots.risk_profile(self, self.risk_profile(table, item, top), item, top)

    def overview(self, among: Sequence[Fit]) -> dict[str, Any]:
        edges = self.edges()
        verdicts = {"present": "present", "absent": "negligible", "inconclusive": "inconclusive"}
        counts = {name: (edges.verdict == verdict).sum() for name, verdict in verdicts.items()}
        return counts | {"mean_strength": edges["mean"].abs().mean()}

    def _position(self, item: str) -> int:
        return self.items.index(require_known(str(item), self.items, "item"))

    def _cluster_effects(self) -> NDArray[Any]:
        if "cluster" not in self.coords:
            raise InputError("This model has no clusters. Fit CopulaGraph(cluster=...).")
        return self.draws("cluster_effect")

    def _asked(self) -> NDArray[np.bool_]:
        asked = np.ones((len(self.coords["cluster"]), len(self.items)), bool)
        asked[*np.array(self.facts["unasked"], int).reshape(-1, 2).T] = False
        return asked


def _by_item(table: pd.DataFrame, items: Sequence[str]) -> pd.DataFrame:
    return table.set_axis(pd.Index(items, name="item"))
