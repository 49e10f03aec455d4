"""Hazards and survival for new patients."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array

from jaxbayes.data import tables
from jaxbayes.data.tables import Values
from jaxbayes.models.survival.data import exposure, read_follow_up
from jaxbayes.models.survival.problem import SurvivalFacts
from jaxbayes.models.survival.spec import SurvivalSpec
from jaxbayes.parallel import by_blocks
from jaxbayes.results.intervals import row_figures
from jaxbayes.results.loo import Loo, loo_terms


class Parameters(NamedTuple):
    """Some draws of all that sets a patient's hazards, with what standardises their row."""

    baseline: NDArray[np.floating]
    adjust_coef: NDArray[np.floating]
    coef: csr_array
    features: Sequence[str]
    facts: SurvivalFacts


def predict(draws: Parameters, table: pd.DataFrame, prob: float) -> pd.DataFrame:
    """Summarise the hazard and survival of each row in each interval."""
    intervals = draws.baseline.shape[1]

    def summarise(rows: slice, risk: Values, hazard: Values) -> Values:
        curves = -np.expm1(-hazard), np.exp(-hazard.cumsum(1))
        figures = [row_figures(each.reshape(-1, risk.shape[1]), prob) for each in curves]
        bands = [each[:, [0, 2, 3]] for each in figures]
        return np.column_stack([risk.mean(1).repeat(intervals), *bands])

    names = [f"{name}{end}" for name in ("hazard", "survival") for end in ("", "_low", "_high")]
    return pd.DataFrame(over_hazards(summarise, draws, table), columns=["risk", *names])


def mean_survival(draws: Parameters, table: pd.DataFrame) -> tuple[Values, Values]:
    """Give each row's mean log relative hazard, and row × interval mean survival."""

    def average(rows: slice, risk: Values, hazard: Values) -> Values:
        return np.column_stack([risk.mean(1), np.exp(-hazard.cumsum(1)).mean(2)])

    both = over_hazards(average, draws, table)
    return both[:, 0], both[:, 1:]


def leave_one_out(model: SurvivalSpec, draws: Parameters, table: pd.DataFrame) -> Loo:
    """Estimate how well each patient's follow-up is predicted without them."""
    follow_up = read_follow_up(model, table)
    survived, event = (each.T for each in exposure(model, follow_up))

    def of(rows: slice, risk: Values, hazard: Values) -> Values:
        both = np.concatenate([hazard, np.exp(np.log(hazard).mean(2, keepdims=True))], 2)
        at_event, before = ((each[rows, None] @ both)[:, 0] for each in (event, survived))
        in_event = np.log(-np.expm1(-at_event - 1e-300)) * event[rows].any(1, keepdims=True)
        return loo_terms(in_event - before)

    row = np.flatnonzero(follow_up.kept)
    terms = over_hazards(of, draws, table[follow_up.kept])
    outcomes = tables.fingerprint([row, survived, event], None)
    return Loo.from_terms(terms, row, np.ones(len(row)), outcomes)


def over_hazards(
    work: Callable[[slice, Values, Values], Values], draws: Parameters, table: pd.DataFrame
) -> Values:
    """Stack what a function gives for each block of rows.

    It gets them, their row × draw log relative hazards, and row × interval × draw cumulative ones.
    A row that lacks a covariate, or a feature that any draw includes, has NaN there.
    """
    facts, baseline = draws.facts, np.exp(draws.baseline, dtype=float)
    used = np.unique(draws.coef.indices)
    values, coef = tables.matrix(table, draws.features)[:, used], draws.coef[:, used]
    means, sds = facts.feature_means[used], facts.feature_sds[used]
    covariates = facts.design.all_rows(table)[:, 1:] - facts.adjust_means

    def of(rows: slice) -> Values:
        own = (coef @ ((values[rows] - means) / sds).T).T + covariates[rows] @ draws.adjust_coef.T
        own[np.isnan(own).any(1)] = np.nan
        return work(rows, own, np.exp(np.minimum(own, 100))[:, None] * baseline.T)

    return by_blocks(of, len(table), baseline.size)
