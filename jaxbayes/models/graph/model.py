"""The two graph models."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import pandas as pd
from numpy.typing import ArrayLike

from jaxbayes.data.choosing import is_fixed_by
from jaxbayes.data.names import GROUPS
from jaxbayes.data.suggesting import Columns
from jaxbayes.models.base import Model, Problem, Simulation
from jaxbayes.models.graph import problem
from jaxbayes.models.graph.data import choose_items, read_survey
from jaxbayes.models.graph.fit import GraphFit
from jaxbayes.models.graph.simulation import simulate
from jaxbayes.models.graph.spec import CopulaSpec, GaussianSpec, GraphSpec
from jaxbayes.run.settings import Settings


class _Graph(GraphSpec, Model[GraphFit]):
    fit_type: ClassVar = GraphFit

    def with_defaults(self, table: pd.DataFrame) -> tuple[Self, list[str]]:
        items, notes = choose_items(table, self.columns, self.cluster_column)
        return self if self.columns else replace(self, columns=items), notes

    @classmethod
    def suggest(cls, columns: Columns) -> dict[str, object]:
        """Guess the arguments for a table."""
        pattern = f"(^|[\\W_]){GROUPS}([\\W_]|id$|$)"
        cluster = columns.take(pattern) if issubclass(cls, CopulaSpec) else None
        items, table = columns.measures(), columns.table
        if cluster is not None:
            items = [name for name in items if not is_fixed_by(table[name], [table[cluster]])]
        return {"columns": items, "cluster": cluster}

    def fingerprint(self, table: pd.DataFrame) -> str:
        return read_survey(self, table).fingerprint()


@dataclass(frozen=True, kw_only=True)
class GaussianGraph(GaussianSpec, _Graph):
    """The Bayesian graphical lasso, for items that are jointly normal.

    Attributes:
        columns: The items. By default, every column but those of the study's design.
        s, t: Each entry's Laplace rate is Gamma(s, t). A smaller t shrinks small links harder.
        valid: By item, the lowest and highest real answer. Others are treated as missing.
        adaptive: If false, all entries share one learned rate, and s and t are unused.

    Example:
        model = jb.GaussianGraph()
        model.fit(model.simulate(500, 6).table, seed=1).edges()
    """

    def _build(self, table: pd.DataFrame, settings: Settings) -> Problem:
        return problem.gaussian(self, read_survey(self, table))

    def simulate(
        self,
        rows: int = 500,
        items: int | None = None,
        *,
        missing: float = 0.0,
        partial_corr: ArrayLike | None = None,
        seed: int = 0,
    ) -> Simulation:
        """Simulate normal items on a known graph.

        Args:
            rows: The number of people.
            items: By default, as many as `columns` or `partial_corr` has, or else 12.
            missing: The chance that an answer is missing.
            partial_corr: Item × item. By default, a sparse graph is drawn.
            seed: That of the random numbers.

        Example:
            table, truth = jb.GaussianGraph().simulate(500, 6, missing=0.1)
        """
        return simulate(self, rows, items, missing, partial_corr, seed)


@dataclass(frozen=True, kw_only=True)
class CopulaGraph(CopulaSpec, _Graph):
    """The copula graphical lasso, for any mix of binary, ordinal and continuous items.

    Attributes:
        columns: The items. By default, every column but the cluster's and the study's design.
        cluster: The column of schools, sites or the like. Each gets its own level of every item.
        s, t: Each link's Laplace rate is Gamma(s, t). A smaller t shrinks small links harder.
        valid: By item, the lowest and highest real answer. Others are treated as missing.
        kappa: The covariance of cluster effects is InverseWishart(items + 2, kappa I). By default
            each item has its own kappa, which is learned.

    Example:
        model = jb.CopulaGraph(cluster="school")
        model.fit(model.simulate(600, 6).table, seed=1).edges()
    """

    def _build(self, table: pd.DataFrame, settings: Settings) -> Problem:
        return problem.copula(self, read_survey(self, table))

    def simulate(
        self,
        rows: int = 500,
        items: int | None = None,
        *,
        levels: int | Sequence[int] = (2, 5, 0),
        clusters: int = 8,
        missing: float = 0.03,
        partial_corr: ArrayLike | None = None,
        cluster_cov: ArrayLike | None = None,
        seed: int = 0,
    ) -> Simulation:
        """Simulate a survey on a known graph.

        Args:
            rows: The number of people.
            items: By default, as many as `columns` or `partial_corr` has, or else 12.
            levels: The items' numbers of levels in turn, 0 being continuous.
            clusters: How many there are, if the model has a cluster.
            missing: The chance that an answer is missing.
            partial_corr: Item × item. By default, a sparse graph is drawn.
            cluster_cov: That of the clusters' effects, in units of the within-cluster variance.
            seed: That of the random numbers.

        Example:
            table, truth = jb.CopulaGraph(cluster="school").simulate(600, 6, clusters=4)
        """
        return simulate(
            self, rows, items, missing, partial_corr, seed, levels, clusters, cluster_cov
        )
