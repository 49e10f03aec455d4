"""From a table to the job of sampling it."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import ndtri

from jaxbayes.data.tables import Values
from jaxbayes.errors import InputError, listing
from jaxbayes.models.base import Facts, Problem
from jaxbayes.models.graph import checks
from jaxbayes.models.graph.data import ItemSummary, Survey, describe_items, describe_survey
from jaxbayes.models.graph.margins import Margin
from jaxbayes.models.graph.spec import CopulaSpec, GaussianSpec, GraphSpec
from jaxbayes.run.job import Job
from jaxbayes.run.variables import Coords, Draws, Variable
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


@dataclass(frozen=True)
class GraphFacts(Facts):
    """What a fitted graph keeps of its table.

    Attributes:
        categories: The ordered labels of the items that have them.
        margins: For a copula, how each item's answers were distributed.
        unasked: With clusters, each [cluster, item] in which nobody answered.
    """

    categories: dict[str, list[str]]
    items: list[ItemSummary]
    margins: list[Margin] | None = None
    unasked: list[list[int]] | None = None


@dataclass(frozen=True, kw_only=True)
class GaussianProblem(Problem):
    """The kernel sees each item less its `centre` and over its `scale`."""

    centre: Values
    scale: Values

    def in_user_units(self, draws: Draws) -> Draws:
        mean, sd = self.centre + self.scale * draws["mean"], self.scale * draws["sd"]
        return draws | {"mean": mean, "sd": sd}


def gaussian(model: GaussianSpec, survey: Survey) -> Problem:
    """Check and standardise normal items."""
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
    data = gaussian_data(standard, s=model.s, t=model.t)
    factorise, dtype = _numerics(standard)
    gaps = data.gaps is not None
    kernel = gaussian_kernel(gaps=gaps, adaptive=model.adaptive, factorise=factorise)
    variables = CORRELATIONS | dict.fromkeys(("mean", "sd"), Variable(("item",)))
    facts = GraphFacts(survey.categories, describe_items(survey))
    problem = _problem(model, survey, Job(kernel, data, variables, dtype=dtype), facts)
    return GaussianProblem(**vars(problem), centre=centre, scale=scale)


def copula(model: CopulaSpec, survey: Survey) -> Problem:
    """Check and rank items of any kind."""
    values = survey.values[survey.answered]
    variables = CORRELATIONS | {"cutpoint": Variable(("item", "knot"), headline=False)}
    coords: Coords = {"knot": range(KNOTS)}
    index = None
    if survey.cluster is not None:
        clusters = survey.cluster[survey.answered].remove_unused_categories()
        index = clusters.codes.astype(int)
        coords = {**coords, "cluster": clusters.categories.tolist()}
        variables |= CLUSTER_VARIABLES
        if len(clusters.categories) == 1:
            raise InputError(f"Column {model.cluster!r} holds one cluster. Fit without `cluster`.")
    checks.require_variation(values, survey.items, index)
    cautions = checks.check_ordered_pairs(values, survey.items)
    if dependent := checks.dependent_columns(values, survey.items):
        cautions.append(
            f"Columns {listing(dependent, 12)} are linearly dependent, like items and their "
            f"total. Their links will reflect that arithmetic. Consider leaving one out."
        )
    data = copula_data(values, index, s=model.s, t=model.t, kappa=model.kappa)
    unasked = None if data.clusters is None else np.argwhere(data.clusters.unasked).tolist()
    margins = [
        Margin.of(answers, np.asarray(knots), survey.categories.get(name))
        for name, answers, knots in zip(survey.items, values.T, data.answers.knots, strict=True)
    ]
    ranks = pd.DataFrame(values, copy=False).rank().to_numpy()
    factorise, dtype = _numerics(ndtri(ranks / (np.isfinite(ranks).sum(0) + 1)))
    kernel = copula_kernel(clustered=index is not None, factorise=factorise)
    facts = GraphFacts(survey.categories, describe_items(survey), margins, unasked)
    problem = _problem(model, survey, Job(kernel, data, variables, coords, dtype), facts)
    return replace(problem, cautions=cautions)


def _problem(model: GraphSpec, survey: Survey, job: Job, facts: GraphFacts) -> Problem:
    seconds = 2e-4 + 5e-5 * len(survey.items) + 3e-8 * survey.values.size
    coords = {**dict.fromkeys(PAIR, survey.items), **job.coords}
    job = replace(job, coords=coords, sweep_seconds=seconds)
    notes, fingerprint = describe_survey(survey, model.cluster_column), survey.fingerprint()
    return Problem(**vars(job), model=model, fingerprint=fingerprint, notes=notes, facts=facts)


def _numerics(scores: Values) -> tuple[bool, str]:
    """Choose whether to factorise each column's conditional, and the default precision."""
    rows, items = scores.shape
    condition = checks.condition_number(scores)
    # A scan slows with the condition number, and a factor with the number of items.
    factorise = items <= ALWAYS_FACTORISED or condition > items / 3
    delicate = rows > items and condition * math.sqrt(rows) > FLOAT32_LIMIT
    return factorise, "float64" if delicate else "float32"
