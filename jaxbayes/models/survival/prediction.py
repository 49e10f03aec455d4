"""Hazards and survival for new patients."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jaxbayes import tables
from jaxbayes.intervals import describe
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


def hazards(fit: "SurvivalFit", table: pd.DataFrame) -> Iterator[tuple[Values, Values]]:
    """Yield draw × row log relative hazards and draw × row × interval cumulative ones, by slabs.

    A row that lacks a covariate, or a feature that any draw includes, gets NaN.
    """
    chosen, facts = fit.spread_draws(MOST_DRAWS), fit.facts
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
