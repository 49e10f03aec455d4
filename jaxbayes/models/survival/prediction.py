"""Hazards and survival for new patients."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jaxbayes.data import tables
from jaxbayes.data.tables import Values
from jaxbayes.models.survival.data import exposure, read_follow_up
from jaxbayes.parallel import by_blocks
from jaxbayes.results.intervals import row_figures
from jaxbayes.results.loo import Loo, loo_terms

if TYPE_CHECKING:
    from jaxbayes.models.survival.fit import SurvivalFit

MOST_DRAWS = 2000


def predict(fit: "SurvivalFit", table: pd.DataFrame, prob: float) -> pd.DataFrame:
    """Summarise each row's curve; see `SurvivalFit.predict`."""
    intervals = len(fit.interval_ends)

    def summarise(rows: slice, risk: Values, hazard: Values) -> Values:
        curves = -np.expm1(-hazard), np.exp(-hazard.cumsum(1))
        figures = [
            row_figures(each.reshape(-1, risk.shape[1]), prob)[:, [0, 2, 3]] for each in curves
        ]
        return np.column_stack([risk.mean(1).repeat(intervals), *figures])

    names = [f"{name}{end}" for name in ("hazard", "survival") for end in ("", "_low", "_high")]
    rows = table[fit.model.id] if fit.model.id in table else table.index.to_series(name="row")
    index = pd.MultiIndex.from_arrays(
        [rows.repeat(intervals), np.tile(fit.coords["interval"], len(table))],
        names=[rows.name, "interval"],
    )
    result = pd.DataFrame(over_hazards(summarise, fit, table), index, ["risk", *names])
    result.insert(0, "time", np.tile(fit.interval_ends, len(table)))
    return result


def mean_survival(fit: "SurvivalFit", table: pd.DataFrame) -> tuple[Values, Values]:
    """Give each row's mean log relative hazard, and row × interval mean survival."""

    def average(rows: slice, risk: Values, hazard: Values) -> Values:
        return np.column_stack([risk.mean(1), np.exp(-hazard.cumsum(1)).mean(2)])

    both = over_hazards(average, fit, table)
    return both[:, 0], both[:, 1:]


def leave_one_out(fit: "SurvivalFit", table: pd.DataFrame) -> Loo:
    """Estimate how well each patient's follow-up is predicted without them."""
    follow_up = read_follow_up(fit.model, table)
    survived, struck = (each.T for each in exposure(fit.model, follow_up))

    def of(rows: slice, risk: Values, hazard: Values) -> Values:
        both = np.concatenate([hazard, np.exp(np.log(hazard).mean(2, keepdims=True))], 2)
        at_event, before = ((each[rows, None] @ both)[:, 0] for each in (struck, survived))
        event = np.log(-np.expm1(-at_event - 1e-300)) * struck[rows].any(1, keepdims=True)
        return loo_terms(event - before)

    row = np.flatnonzero(follow_up.kept)
    return Loo.from_terms(
        over_hazards(of, fit, table[follow_up.kept]),
        row,
        np.ones(len(row)),
        tables.fingerprint([row, survived, struck], None),
    )


def over_hazards(
    work: Callable[[slice, Values, Values], Values],
    fit: "SurvivalFit",
    table: pd.DataFrame,
    draws: int = MOST_DRAWS,
) -> Values:
    """Stack what a function gives for each slab of rows.

    It gets them, their row × draw log relative hazards, and row × interval × draw cumulative ones.
    A row that lacks a covariate, or a feature that any draw includes, has NaN there.
    """
    chosen, facts = fit.spread_draws(draws), fit.facts
    coef, baseline = fit.sparse_coef[chosen], np.exp(fit.draws("baseline")[chosen], dtype=float)
    used = np.unique(coef.indices)
    values = tables.matrix(table, fit.coords.get("feature", []))[:, used]
    means, sds = (np.array(facts[name])[used] for name in ("feature_means", "feature_sds"))
    coef = coef[:, used]
    covariates = fit.design.all_rows(table)[:, 1:] - facts["adjust_means"]
    adjust = fit.draws("adjust_coef")[chosen] if covariates.size else np.zeros((len(chosen), 0))

    def of(rows: slice) -> Values:
        own = (coef @ ((values[rows] - means) / sds).T).T + covariates[rows] @ adjust.T
        own[np.isnan(own).any(1)] = np.nan
        return work(rows, own, np.exp(np.minimum(own, 100))[:, None] * baseline.T)

    return by_blocks(of, len(table), baseline.size)
