"""The two graph models."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from jaxbayes.data.choosing import is_fixed_by
from jaxbayes.data.columns import Kind
from jaxbayes.data.names import GROUPS
from jaxbayes.data.suggesting import Columns
from jaxbayes.errors import InputError, listing, number_pairs, require_between, require_known
from jaxbayes.models.base.model import Model, Simulation
from jaxbayes.models.base.specification import Problem
from jaxbayes.models.base.tabular import TableSpecification
from jaxbayes.models.graph import problem, simulation
from jaxbayes.models.graph.data import (
    Ranges,
    Survey,
    choose_items,
    read_survey,
)
from jaxbayes.models.graph.fit import GraphFit
from jaxbayes.run.settings import Settings


@dataclass(frozen=True, kw_only=True)
class _Graph(TableSpecification, Model[GraphFit]):
    samplers: ClassVar = ("gibbs",)
    fit_type: ClassVar = GraphFit
    item_kind: ClassVar[Kind]

    columns: Sequence[str] | None = None
    s: float = 0.01
    t: float = 0.01
    valid: Ranges = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        require_between("s", self.s, 0, 1e4)
        require_between("t", self.t, 1e-11, 1e4)
        self._set(s=float(self.s), t=float(self.t), valid=_checked_ranges(self.valid))
        if self.columns is not None:
            if isinstance(self.columns, str) or not np.iterable(self.columns):
                raise InputError(f"columns must be a list of names, not {self.columns!r}.")
            names = pd.Index([str(name) for name in self.columns])
            if names.has_duplicates:
                raise InputError(f"columns lists {listing(names[names.duplicated()])} twice.")
            self._set(columns=tuple(names))

    @property
    def cluster_column(self) -> str | None:
        """Name the column of clusters, if the model has one."""
        return getattr(self, "cluster", None)

    def kinds(self) -> dict[str, Kind]:
        kinds = dict.fromkeys(self.columns or (), self.item_kind)
        kinds |= {name: Kind.NUMBER for name in self.valid if name in kinds or not self.columns}
        return kinds | dict.fromkeys(filter(None, [self.cluster_column]), Kind.LABEL)

    def measured_kinds(self) -> dict[str, Kind]:
        return {name: kind for name, kind in self.kinds().items() if name not in self.valid}

    def with_defaults(self, table: pd.DataFrame) -> tuple[Self, list[str]]:
        items, notes = choose_items(table, self.columns, self.cluster_column)
        return self if self.columns else replace(self, columns=items), notes

    @classmethod
    def suggest(cls, columns: Columns) -> dict[str, Any]:
        """Guess the arguments for a table."""
        cluster = (
            columns.take(f"(^|[\\W_]){GROUPS}([\\W_]|id$|$)") if hasattr(cls, "cluster") else None
        )
        items, table = columns.measures(), columns.table
        if cluster is not None:
            items = [name for name in items if not is_fixed_by(table[name], [table[cluster]])]
        return {"columns": items, "cluster": cluster}

    def fingerprint(self, table: pd.DataFrame) -> str:
        return self._read(table).fingerprint()

    def _read(self, table: pd.DataFrame) -> Survey:
        items = list(self.columns or ())
        for name in self.valid:
            require_known(name, items, "item for `valid` named")
        return read_survey(table, items, self.cluster_column, self.valid)


@dataclass(frozen=True, kw_only=True)
class GaussianGraph(_Graph):
    """The Bayesian graphical lasso, for items that are jointly normal.

    Attributes:
        columns: The items. By default, every column but those of the study's design.
        s, t: Each entry's Laplace rate is Gamma(s, t). A smaller t shrinks small links harder.
        valid: By item, the lowest and highest real answer. Others are treated as missing.
        adaptive: If false, all entries share one learned rate, and s and t are unused.
    """

    item_kind: ClassVar = Kind.NUMBER

    adaptive: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.adaptive, bool):
            raise InputError(f"adaptive must be true or false, not {self.adaptive!r}.")

    def _build(self, table: pd.DataFrame, settings: Settings) -> Problem:
        return problem.gaussian(self, self._read(table))

    def simulate(
        self,
        rows: int = 500,
        items: int | None = None,
        *,
        missing: float = 0.0,
        partial_corr: Any = None,
        seed: int = 0,
    ) -> Simulation:
        """Simulate normal items on a sparse graph, or on the given partial correlations."""
        names = simulation.item_names(self.columns, items, partial_corr)
        return simulation.simulate(
            names, rows, missing=missing, partial_corr=partial_corr, seed=seed
        )


@dataclass(frozen=True, kw_only=True)
class CopulaGraph(_Graph):
    """The copula graphical lasso, for any mix of binary, ordinal and continuous items.

    Attributes:
        columns: The items. By default, every column but the cluster's and the study's design.
        cluster: The column of schools, sites or the like. Each gets its own level of every item.
        s, t: Each link's Laplace rate is Gamma(s, t). A smaller t shrinks small links harder.
        valid: By item, the lowest and highest real answer. Others are treated as missing.
        kappa: The covariance of cluster effects is InverseWishart(items + 2, kappa I). By default
            each item has its own kappa, which is learned.
    """

    item_kind: ClassVar = Kind.ORDERED

    cluster: str | None = None
    kappa: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.kappa is not None:
            require_between("kappa", self.kappa, 1e-9, 1e4)
            self._set(kappa=float(self.kappa))
        self._set(cluster=None if self.cluster is None else str(self.cluster))
        if self.cluster in (self.columns or ()):
            raise InputError(f"{self.cluster!r} cannot be both the cluster and one of the columns.")

    def _build(self, table: pd.DataFrame, settings: Settings) -> Problem:
        return problem.copula(self, self._read(table))

    def simulate(
        self,
        rows: int = 500,
        items: int | None = None,
        *,
        levels: int | Sequence[int] = (2, 5, 0),
        clusters: int = 8,
        missing: float = 0.03,
        partial_corr: Any = None,
        cluster_cov: Any = None,
        seed: int = 0,
    ) -> Simulation:
        """Simulate a survey on a sparse graph, or on the given partial correlations.

        `levels` gives the items' numbers of levels in turn, 0 being continuous. `clusters` and
        `cluster_cov`, in units of the within-cluster variance, apply if the model has a cluster.
        """
        return simulation.simulate(
            simulation.item_names(self.columns, items, partial_corr),
            rows,
            levels=levels,
            cluster=self.cluster,
            clusters=clusters,
            missing=missing,
            partial_corr=partial_corr,
            cluster_cov=cluster_cov,
            seed=seed,
        )


def _checked_ranges(valid: Any) -> dict[str, tuple[float, float]]:
    ranges = number_pairs("valid", valid, "items to (lowest, highest)")
    if backwards := [name for name, (low, high) in ranges.items() if not low < high]:
        raise InputError(f"The valid range of {listing(backwards)} must run from low to high.")
    return ranges
