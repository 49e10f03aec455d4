"""From a table to the job of sampling it."""

import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtri

from jaxbayes.errors import InputError, listing
from jaxbayes.models.base.specification import Problem, Transitional
from jaxbayes.models.graph import checks
from jaxbayes.models.graph.data import Survey, describe_items, describe_survey
from jaxbayes.models.graph.margins import Margin
from jaxbayes.run.job import Job
from jaxbayes.run.variables import Variable
from jaxbayes_kernels.graph import copula_data, copula_kernel, gaussian_data, gaussian_kernel
from jaxbayes_kernels.graph.warp import KNOTS

if TYPE_CHECKING:
    from jaxbayes.models.graph.model import CopulaGraph, GaussianGraph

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


def gaussian(model: "GaussianGraph", survey: Survey) -> Problem:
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
    kernel = gaussian_kernel(
        gaps=data.gaps is not None, adaptive=model.adaptive, factorise=factorise
    )
    variables = CORRELATIONS | dict.fromkeys(("mean", "sd"), Variable(("item",)))

    def to_user_units(draws: dict[str, Any]) -> dict[str, Any]:
        return draws | {"mean": centre + scale * draws["mean"], "sd": scale * draws["sd"]}

    job = Job(kernel, data, variables, dtype=dtype)
    return _problem(model, survey, job, {}, to_user_units=to_user_units)


def copula(model: "CopulaGraph", survey: Survey) -> Problem:
    """Check and rank items of any kind."""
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
            raise InputError(f"Column {model.cluster!r} holds one cluster. Fit without `cluster`.")
    checks.require_variation(values, survey.items, index)
    cautions = checks.check_ordered_pairs(values, survey.items)
    if dependent := checks.dependent_columns(values, survey.items):
        cautions.append(
            f"Columns {listing(dependent, 12)} are linearly dependent, like items and their "
            f"total. Their links will reflect that arithmetic. Consider leaving one out."
        )
    data = copula_data(values, index, s=model.s, t=model.t, kappa=model.kappa)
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
    return _problem(model, survey, job, facts, cautions=cautions)


def _problem(model: Any, survey: Survey, job: Job, facts: dict[str, Any], **extras: Any) -> Problem:
    return Transitional(
        model=replace(model, columns=survey.items),
        **vars(
            replace(
                job,
                coords={**dict.fromkeys(PAIR, survey.items), **job.coords},
                sweep_seconds=2e-4 + 5e-5 * len(survey.items) + 3e-8 * survey.values.size,
            )
        ),
        fingerprint=survey.fingerprint(),
        notes=describe_survey(survey, model.cluster_column),
        facts={"categories": survey.categories, "items": describe_items(survey), **facts},
        **extras,
    )


def _numerics(scores: NDArray[np.float64]) -> tuple[bool, str]:
    """Choose whether to factorise each column's conditional, and the default precision."""
    rows, items = scores.shape
    condition = checks.condition_number(scores)
    # A scan slows with the condition number, and a factor with the number of items.
    factorise = items <= ALWAYS_FACTORISED or condition > items / 3
    delicate = rows > items and condition * math.sqrt(rows) > FLOAT32_LIMIT
    return factorise, "float64" if delicate else "float32"
