"""The numbers that a fitted graph gives."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self, Unpack, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxbayes.data import tables
from jaxbayes.errors import InputError, listing, require_between, require_count, require_known
from jaxbayes.models.base import Fit, Model
from jaxbayes.models.graph import network, prediction, replication
from jaxbayes.models.graph.data import NEW_CLUSTER, find_clusters, read_survey
from jaxbayes.models.graph.problem import GraphFacts
from jaxbayes.models.graph.spec import CopulaSpec, GaussianSpec
from jaxbayes.results.checking import REPLICATES, Replicated
from jaxbayes.results.intervals import FIGURES, describe, describe_signed
from jaxbayes.run.settings import SettingKeywords, shows_settings

PREDICTION_DRAWS = 250


class GraphEstimates(Fit):
    """The methods of `GraphFit` that give numbers."""

    model: GaussianSpec | CopulaSpec
    facts: GraphFacts

    @property
    def items(self) -> list[str]:
        """The items, in the order of the posterior's axes."""
        return list(self.coords["item"])

    def edges(self, threshold: float = 0.05, prob: float = 0.95) -> pd.DataFrame:
        """List each pair's partial correlation, strongest first.

        `p_nonnegligible` is P(|ρ| > threshold). The verdict is "present" if that is at least 0.95,
        "negligible" if it is at most 0.05, and otherwise "inconclusive".

        Args:
            threshold: The largest partial correlation that is negligible.
            prob: The share of the posterior within each interval.

        Example:
            fit.edges().query("verdict == 'present'")
        """
        require_between("threshold", threshold, 0, 1)
        summary = self.summary(prob)[FIGURES]
        return network.edges(self.draws("partial_corr"), summary, self.items, threshold)

    def centrality(self, prob: float = 0.95) -> pd.DataFrame:
        """Give each item's strength: the sum of its absolute partial correlations.

        Args:
            prob: The share of the posterior within each interval.
        """
        strength = np.array([np.abs(draw).sum(1) - 1 for draw in self.draws("partial_corr")])
        return _by_item(describe(strength, prob), self.items)

    def communities(self) -> pd.DataFrame:
        """Group items by Louvain's method on the present edges. 1 is the largest group."""
        return network.communities(self.edges(), self.items)

    def cluster_effects(self, prob: float = 0.95) -> pd.DataFrame:
        """Give each cluster's level of each item, less the mean over clusters, in latent sds.

        Where `asked` is false nobody in the cluster answered, and the figure rests on the prior.

        Args:
            prob: The share of the posterior within each interval.
        """
        effects = self._cluster_effects()
        table = describe((effects - effects.mean(1, keepdims=True)).reshape(len(effects), -1), prob)
        axes = ["cluster", "item"]
        index = pd.MultiIndex.from_product([self.coords[axis] for axis in axes], names=axes)
        return table.assign(asked=self._asked().ravel()).set_axis(index)

    def compare_clusters(self, a: object, b: object, prob: float = 0.95) -> pd.DataFrame:
        """Give, for each item, the difference between clusters, in the item's total latent sd.

        Args:
            a: One cluster's label, or several.
            b: The same, for those whose mean effect is subtracted.
            prob: The share of the posterior within each interval.

        Example:
            fit.compare_clusters([1, 2], 4)
        """
        effects, known = self._cluster_effects(), list(self.coords["cluster"])
        first, second = (
            sorted({known.index(require_known(name, known, "cluster")) for name in names})
            for names in map(tables.labels, (a, b))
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

        Args:
            item: The outcome.
            on: The predictors.
            prob: The share of the posterior within each interval.

        Example:
            fit.regress("q1", on=["q2", "q3"])
        """
        target = self._position(item)
        others = [name for name in self.items if name != self.items[target]]
        terms = others if on is None else tables.labels(on)
        chosen = [self._position(name) for name in terms]
        if not chosen or len({target, *chosen}) <= len(chosen):
            raise InputError(
                f"Regress {item!r} on other items, each once, not on [{listing(terms)}]."
            )
        block, draws = np.ix_(chosen, chosen), self.draws("corr")
        slopes = [np.linalg.solve(own[block].astype(float), own[chosen, target]) for own in draws]
        return _by_item(describe_signed(np.array(slopes), prob), terms)

    def predict(
        self, table: tables.TableLike, item: str | None = None, prob: float = 0.95, seed: int = 0
    ) -> pd.DataFrame:
        """Predict an item for each row from the row's other answers.

        An item with up to 11 levels gets a probability `p_<level>` for each. Any other gets a
        `mean`, a `median` and a central interval from `low` to `high`.

        Args:
            table: Rows may be new people. An unseen cluster is drawn from the population.
            item: Without one, every item is predicted in turn, under a column of its name.
            prob: The chance that the answer lies within the interval.
            seed: That of the latent values.

        Example:
            fit.predict(table.head(), "q1")
        """
        require_between("prob", prob, 0, 1)
        frame = self.model.read_new(table, [] if item is None else [item])
        if item is None:
            parts = {name: self.predict(frame, name, prob, seed) for name in self.items}
            return pd.concat(parts, axis=1)
        target, chosen = self._position(item), self.spread_draws(PREDICTION_DRAWS)
        # The item is blanked before anything reads it, so a row's own answer cannot leak in.
        latent = self._latent(frame.assign(**{self.items[target]: np.nan}), seed)
        return prediction.predict(latent, target, chosen, prob).set_axis(frame.index)

    def scores(self, table: tables.TableLike, item: str) -> pd.Series:
        """Give each row's expected answer to an item. For a 0/1 item that is its risk.

        Args:
            table: The rows, as for `predict`.
            item: The one to predict from the others.
        """
        predicted = self.predict(table, item)
        if self.facts.margins is None or "mean" in predicted:
            return predicted["mean"].rename(item)
        return (predicted @ self.facts.margins[self._position(item)].tops).rename(item)

    def risk_profile(self, table: tables.TableLike, item: str, top: float = 0.1) -> pd.DataFrame:
        """Compare the mean answers of the rows that score highest on an item with everyone's.

        `difference` is in sds of each item.

        Args:
            table: The rows, as for `predict`.
            item: The one whose `scores` rank them.
            top: The share of the rows to take.
        """
        require_between("top", top, 0, 1)
        frame = self.model.read_new(table)
        scores = self.scores(frame, item).to_numpy()
        survey = read_survey(self.model, frame, self.facts.categories)
        answers = pd.DataFrame(survey.values, columns=self.items)
        highest = answers.iloc[np.argsort(-scores)[: max(1, round(top * len(scores)))]]
        profile = pd.DataFrame({"top": highest.mean(), "everyone": answers.mean()})
        profile["difference"] = (profile.top - profile.everyone) / answers.std()
        return profile.rename_axis("item").sort_values("difference", ascending=False)

    def impute(self, m: int = 5, seed: int = 0) -> list[pd.DataFrame]:
        """Return copies of the fitted table, with the items' gaps filled on their own scale.

        Args:
            m: The number of copies, each under its own posterior draw.
            seed: That of the filled values.

        Example:
            means = [copy.q1.mean() for copy in fit.impute(20)]
        """
        require_count("m", m, 1, self.run.chains * self.run.draws)
        table = self.require_data("Imputation")
        return prediction.impute(self._latent(table, seed), table, self.spread_draws(m))

    @shows_settings
    def sensitivity(
        self, t: Sequence[float] = (1e-1, 1e-2, 1e-3, 1e-4), **settings: Unpack[SettingKeywords]
    ) -> pd.DataFrame:
        """Refit at other values of t, and set each edge's mean and verdict side by side.

        `stable` says whether an edge has one verdict throughout, and `attrs["converged"]` whether
        each fit converged.

        Args:
            t: The rates of the shrinkage prior to try.
            settings: Those of `fit`. The seed is this fit's, unless it is given.

        Example:
            fit.sensitivity(t=[0.1, 0.001]).query("not stable")
        """
        table = self.require_data("Sensitivity analysis")
        if isinstance(self.model, GaussianSpec) and not self.model.adaptive:
            raise InputError("With adaptive=False the model has no t to vary.")
        models = {value: replace(self.model, t=value) for value in np.atleast_1d(t).tolist()}
        seeded: SettingKeywords = {"seed": self.run.seed, **settings}
        edges, converged = {}, {}
        for value, model in models.items():
            same = model == self.model and not settings
            fit = self if same else cast(Model[Self], model).fit(table, **seeded)
            if fit.run.stop == "interrupted" and not same:
                raise KeyboardInterrupt
            edges[value], converged[value] = fit.edges(), fit.converged
        result = network.side_by_side(edges, self.edges())
        result.attrs["converged"] = converged
        return result

    def replicate(self, table: pd.DataFrame, prior: bool, seed: int) -> Replicated:
        if prior:
            raise InputError(
                "A graph's prior is restricted to valid correlation matrices, and cannot be "
                "simulated."
            )
        return replication.replicate(self._latent(table, seed), self.spread_draws(REPLICATES))

    def overview(self, among: Sequence[Fit]) -> dict[str, object]:
        edges = self.edges()
        verdicts = {"present": "present", "absent": "negligible", "inconclusive": "inconclusive"}
        counts = {name: (edges.verdict == verdict).sum() for name, verdict in verdicts.items()}
        return counts | {"mean_strength": edges["mean"].abs().mean()}

    def _latent(self, table: pd.DataFrame, seed: int) -> prediction.LatentRows:
        survey = read_survey(self.model, table, self.facts.categories)
        cluster = np.full(len(table), NEW_CLUSTER)
        if survey.cluster is not None:
            cluster = find_clusters(table[self.model.cluster_column], self.coords["cluster"])
        draws, margins = {name: self.draws(name) for name in self.variables}, self.facts.margins
        return prediction.LatentRows(survey, cluster, margins, draws, self.run.dtype, seed)

    def _position(self, item: str) -> int:
        return self.items.index(require_known(str(item), self.items, "item"))

    def _cluster_effects(self) -> NDArray[np.floating]:
        if "cluster" not in self.coords:
            raise InputError("This model has no clusters. Fit CopulaGraph(cluster=...).")
        return self.draws("cluster_effect")

    def _asked(self) -> tables.Flags:
        asked = np.ones((len(self.coords["cluster"]), len(self.items)), bool)
        asked[*np.array(self.facts.unasked, int).reshape(-1, 2).T] = False
        return asked


def _by_item(table: pd.DataFrame, items: Sequence[str]) -> pd.DataFrame:
    return table.set_axis(pd.Index(items, name="item"))
