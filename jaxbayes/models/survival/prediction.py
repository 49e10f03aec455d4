"""Hazards and survival for new patients."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from jaxbayes import tables
from jaxbayes.comparison import EVEN_VARIANCE, FEWEST_SMOOTHED, Loo, smoothed
from jaxbayes.intervals import describe
from jaxbayes.models.survival.data import exposure, read_follow_up
from jaxbayes.tables import Values

if TYPE_CHECKING:
    from jaxbayes.models.survival.fit import SurvivalFit

MOST_DRAWS = 2000
SLAB_VALUES = 2**21


def predict(fit: "SurvivalFit", table: pd.DataFrame, prob: float) -> pd.DataFrame:
    """Summarise each row's curve; see `SurvivalFit.predict`."""
    parts, intervals = [], len(fit.interval_ends)
    for risk, hazard in hazards(fit, table):
        columns = {"risk": risk.mean(0).repeat(intervals)}
        for name, draws in (
            ("hazard", -np.expm1(-hazard)),
            ("survival", np.exp(-hazard.cumsum(2))),
        ):
            mean, _, low, high = describe(draws.reshape(len(risk), -1), prob).to_numpy().T
            columns |= {name: mean, f"{name}_low": low, f"{name}_high": high}
        parts.append(pd.DataFrame(columns))
    rows = table[fit.model.id] if fit.model.id in table else table.index.to_series(name="row")
    index = pd.MultiIndex.from_arrays(
        [rows.repeat(intervals), np.tile(fit.coords["interval"], len(table))],
        names=[rows.name, "interval"],
    )
    result = pd.concat(parts).set_axis(index)
    result.insert(0, "time", np.tile(fit.interval_ends, len(table)))
    return result


def mean_survival(fit: "SurvivalFit", table: pd.DataFrame) -> tuple[Values, Values]:
    """Give each row's mean log relative hazard, and row × interval mean survival."""
    parts = [
        (risk.mean(0), np.exp(-hazard.cumsum(2)).mean(0)) for risk, hazard in hazards(fit, table)
    ]
    risk, survival = map(np.concatenate, zip(*parts, strict=True))
    return risk, survival


def leave_one_out(fit: "SurvivalFit", table: pd.DataFrame) -> Loo:
    """Estimate how well each patient's follow-up is predicted without them."""
    follow_up = read_follow_up(fit.model, table)
    survived, struck = (each.T for each in exposure(fit.model, follow_up))
    parts, done = [], 0
    for _, hazard in hazards(fit, table[follow_up.kept]):
        rows = slice(done, done := done + hazard.shape[1])
        both = np.concatenate([hazard, np.exp(np.log(hazard).mean(0, keepdims=True))])
        event = np.log(-np.expm1(-(both * struck[rows]).sum(2) - 1e-300)) * struck[rows].any(1)
        terms, at_mean = np.split((event - (both * survived[rows]).sum(2)).T, [-1], 1)
        elpd, within = (
            sign * (logsumexp(sign * terms, 1) - np.log(len(hazard))) for sign in (-1, 1)
        )
        shape = np.full(len(terms), np.nan)
        if (uneven := terms.var(1) > EVEN_VARIANCE).any() and len(hazard) >= FEWEST_SMOOTHED:
            elpd[uneven], shape[uneven] = smoothed(terms[uneven])
        parts.append([elpd, shape, within, terms.mean(1), at_mean[:, 0]])
    elpd, shape, within, mean, at_mean = np.concatenate(parts, 1)
    row = np.flatnonzero(follow_up.kept)
    pointwise = pd.DataFrame({"row": row, "weight": 1.0, "elpd": elpd, "pareto_k": shape})
    return Loo.from_terms(
        pointwise, within, mean, at_mean, tables.fingerprint([row, survived, struck], None)
    )


def hazards(
    fit: "SurvivalFit", table: pd.DataFrame, draws: int = MOST_DRAWS
) -> Iterator[tuple[Values, Values]]:
    """Yield draw × row log relative hazards and draw × row × interval cumulative ones, by slabs.

    A row that lacks a covariate, or a feature that any draw includes, gets NaN.
    """
    chosen, facts = fit.spread_draws(draws), fit.facts
    coef, baseline = fit.sparse_coef[chosen], np.exp(fit.draws("baseline")[chosen], dtype=float)
    values = tables.matrix(table, fit.coords.get("feature", []))
    inputs = fit.design.inputs(table)
    complete = inputs.notna().all(axis=1).to_numpy()
    covariates = np.full((len(table), len(facts["adjust_means"])), np.nan)
    adjust = fit.draws("adjust_coef")[chosen] if covariates.size else np.zeros((len(chosen), 0))
    if covariates.size and complete.any():
        covariates[complete] = fit.design.matrix(inputs, complete)[:, 1:] - facts["adjust_means"]
    means, sds = np.array(facts["feature_means"]), np.array(facts["feature_sds"])
    height = max(1, SLAB_VALUES // baseline.size)
    for start in range(0, len(table), height):
        rows = slice(start, start + height)
        risk = coef @ ((values[rows] - means) / sds).T + adjust @ covariates[rows].T
        risk[:, np.isnan(risk).any(0)] = np.nan
        yield risk, np.exp(np.minimum(risk, 100))[..., None] * baseline[:, None]
