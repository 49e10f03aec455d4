"""The two graph models."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtri

from jaxbayes.errors import InputError, listing, number_pairs, require_between, require_known
from jaxbayes.model import Model, Problem, Simulation
from jaxbayes.models.graph import checks, simulation
from jaxbayes.models.graph.data import (
    Ranges,
    Survey,
    choose_items,
    describe_items,
    describe_survey,
    read_survey,
)
from jaxbayes.models.graph.fit import GraphFit
from jaxbayes.models.graph.margins import Margin
from jaxbayes.run.job import Job
from jaxbayes.run.settings import DEFAULTS, Settings
from jaxbayes.starter import PERSON, Columns
from jaxbayes.tables import refuse_total_row
from jaxbayes.variables import Variable
from jaxbayes_kernels.graph import copula_data, copula_kernel, gaussian_data, gaussian_kernel
from jaxbayes_kernels.graph.warp import KNOTS

PAIR = "item", "other_item"
CORRELATIONS = {name: Variable(PAIR, "correlation") for name in ("partial_corr", "corr")}
CLUSTER_VARIABLES = {
    "cluster_effect": Variable(("cluster", "item"), most_monitored=5000),
    "cluster_cov": Variable(PAIR, "covariance"),
}
# Up to this many items a Cholesky factor costs too little to avoid.
ALWAYS_FACTORISED = 40
# float32 errs by about its epsilon × the condition number, against a posterior sd of 1/√rows.
FLOAT32_LIMIT = 1e5


@dataclass(frozen=True, kw_only=True)
class _Graph(Model[GraphFit]):
    samplers: ClassVar = ("gibbs",)
    fit_type: ClassVar = GraphFit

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

    def used_columns(self) -> list[str]:
        return [*(self.columns or ()), *filter(None, [self.cluster_column])]

    def measured_columns(self) -> list[str]:
        return [name for name in self.columns or () if name not in self.valid]

    @classmethod
    def suggest(cls, columns: Columns) -> dict[str, Any]:
        """Guess the arguments for a table."""
        columns.take(PERSON)
        cluster = (
            columns.take("cluster|school|site|cent(re|er)|clinic|study")
            if hasattr(cls, "cluster")
            else None
        )
        return {"columns": columns.numeric(), "cluster": cluster}

    def fingerprint(self, table: pd.DataFrame) -> str:
        return self._read(table).fingerprint()

    def _read(self, table: pd.DataFrame) -> Survey:
        items = choose_items(table, self.columns, self.cluster_column)
        for name in self.valid:
            require_known(name, items, "item for `valid` named")
        survey = read_survey(table, items, self.cluster_column, self.valid)
        if survey.answered.any():
            refuse_total_row(survey.values[survey.answered])
        return survey

    def _problem(self, survey: Survey, job: Job, facts: dict[str, Any], **extras: Any) -> Problem:
        return Problem(
            model=replace(self, columns=survey.items),
            job=replace(job, coords={**dict.fromkeys(PAIR, survey.items), **job.coords}),
            fingerprint=survey.fingerprint(),
            notes=describe_survey(survey, self.cluster_column),
            facts={"categories": survey.categories, "items": describe_items(survey), **facts},
            **extras,
        )


@dataclass(frozen=True, kw_only=True)
class GaussianGraph(_Graph):
    """The Bayesian graphical lasso, for items that are jointly normal.

    Attributes:
        columns: The items. By default, every column.
        s, t: Each entry's Laplace rate is Gamma(s, t). A smaller t shrinks small links harder.
        valid: By item, the lowest and highest real answer. Others are treated as missing.
        adaptive: If false, all entries share one learned rate, and s and t are unused.
    """

    adaptive: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.adaptive, bool):
            raise InputError(f"adaptive must be true or false, not {self.adaptive!r}.")

    def prepare(self, table: pd.DataFrame, settings: Settings = DEFAULTS) -> Problem:
        survey = self._read(table)
        if survey.categories:
            raise InputError(
                f"Column {listing(survey.categories)} holds ordered categories, which are not "
                f"normal. Use CopulaGraph, or give the column as numbers."
            )
        values = survey.values[survey.answered]
        checks.require_variation(values, survey.items, None)
        centre, scale = np.nanmean(values, 0), np.nanstd(values, 0, ddof=1)
        standard = (values - centre) / scale
        if dependent := checks.dependent_columns(standard, survey.items):
            raise InputError(
                f"Columns {listing(dependent, 12)} are linearly dependent, like a copy, or items "
                f"and their total, so the posterior does not exist. Leave one of them out."
            )
        data = gaussian_data(standard, s=self.s, t=self.t)
        factorise, dtype = _numerics(standard)
        kernel = gaussian_kernel(
            gaps=data.gaps is not None, adaptive=self.adaptive, factorise=factorise
        )
        variables = CORRELATIONS | dict.fromkeys(("mean", "sd"), Variable(("item",)))

        def to_user_units(draws: dict[str, Any]) -> dict[str, Any]:
            return draws | {"mean": centre + scale * draws["mean"], "sd": scale * draws["sd"]}

        job = Job(kernel, data, variables, dtype=dtype)
        return self._problem(survey, job, {}, to_user_units=to_user_units)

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
        columns: The items. By default, every column but the cluster's.
        cluster: The column of schools, sites or the like. Each gets its own level of every item.
        s, t: Each link's Laplace rate is Gamma(s, t). A smaller t shrinks small links harder.
        valid: By item, the lowest and highest real answer. Others are treated as missing.
        kappa: The covariance of cluster effects is InverseWishart(items + 2, kappa I).
    """

    cluster: str | None = None
    kappa: float = 0.01

    def __post_init__(self) -> None:
        super().__post_init__()
        require_between("kappa", self.kappa, 1e-9, 1e4)
        self._set(
            kappa=float(self.kappa), cluster=None if self.cluster is None else str(self.cluster)
        )
        if self.cluster in (self.columns or ()):
            raise InputError(f"{self.cluster!r} cannot be both the cluster and one of the columns.")

    def prepare(self, table: pd.DataFrame, settings: Settings = DEFAULTS) -> Problem:
        survey = self._read(table)
        values = survey.values[survey.answered]
        variables = CORRELATIONS | {"cutpoint": Variable(("item", "knot"), headline=False)}
        coords: dict[str, Sequence[Any]] = {"knot": range(KNOTS)}
        facts: dict[str, Any] = {}
        index = None
        if survey.cluster is not None:
            clusters = survey.cluster[survey.answered].remove_unused_categories()
            index, coords["cluster"] = clusters.codes.astype(int), clusters.categories.tolist()
            variables |= CLUSTER_VARIABLES
            if len(clusters.categories) == 1:
                raise InputError(
                    f"Column {self.cluster!r} holds one cluster. Fit without `cluster`."
                )
        checks.require_variation(values, survey.items, index)
        cautions = checks.check_ordered_pairs(values, survey.items)
        if dependent := checks.dependent_columns(values, survey.items):
            cautions.append(
                f"Columns {listing(dependent, 12)} are linearly dependent, like items and their "
                f"total. Their links will reflect that arithmetic. Consider leaving one out."
            )
        data = copula_data(values, index, s=self.s, t=self.t, kappa=self.kappa)
        if data.clusters is not None:
            facts["unasked"] = np.argwhere(data.clusters.unasked).tolist()
        facts["margins"] = [
            asdict(Margin.of(answers, np.asarray(knots), survey.categories.get(name)))
            for name, answers, knots in zip(survey.items, values.T, data.answers.knots, strict=True)
        ]
        ranks = pd.DataFrame(values, copy=False).rank().to_numpy()
        factorise, dtype = _numerics(ndtri(ranks / (np.isfinite(ranks).sum(0) + 1)))
        kernel = copula_kernel(clustered=index is not None, factorise=factorise)
        job = Job(kernel, data, variables, coords, dtype=dtype)
        return self._problem(survey, job, facts, cautions=cautions)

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


def _numerics(scores: NDArray[np.float64]) -> tuple[bool, str]:
    """Choose whether to factorise each column's conditional, and the default precision."""
    rows, items = scores.shape
    condition = checks.condition_number(scores)
    # A scan slows with the condition number, and a factor with the number of items.
    factorise = items <= ALWAYS_FACTORISED or condition > items / 3
    delicate = rows > items and condition * math.sqrt(rows) > FLOAT32_LIMIT
    return factorise, "float64" if delicate else "float32"


def _checked_ranges(valid: Any) -> dict[str, tuple[float, float]]:
    ranges = number_pairs("valid", valid, "items to (lowest, highest)")
    if backwards := [name for name, (low, high) in ranges.items() if not low < high]:
        raise InputError(f"The valid range of {listing(backwards)} must run from low to high.")
    return ranges
