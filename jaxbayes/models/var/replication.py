"""Diaries simulated under each fitted person's draws, for the predictive checks."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jaxbayes.data.tables import Values
from jaxbayes.errors import InputError
from jaxbayes.models.var import packing
from jaxbayes.models.var.effects import side_by_side
from jaxbayes.models.var.prediction import History
from jaxbayes.results.checking import REPLICATES, Replicated, observed_first
from jaxbayes_kernels.shapes import evenly_spaced

if TYPE_CHECKING:
    from jaxbayes.models.var.fit import VarFit

MOST_CELLS = 30_000


def replicate(fit: "VarFit", table: pd.DataFrame, prior: bool, seed: int) -> Replicated:
    """Run some of the diaries again from their first entries, and compare each series' shape."""
    if prior:
        raise InputError(
            "Under the prior many diaries explode, so it cannot usefully be simulated."
        )
    history, lags, rng = History(fit, table, 0), fit.model.lags, np.random.default_rng(seed)
    entries = history.entries
    people = len(entries.subjects)
    rows = np.isin(
        entries.person, evenly_spaced(people, max(1, people * MOST_CELLS // history.values.size))
    )
    own, covariates = packing.split_runs(
        entries.with_values(history.values).take(rows), history.covariates[rows]
    )
    missing, kept = (
        np.isnan(own.values),
        np.arange(REPLICATES) * len(fit.subject_draws("noise_cov")) // REPLICATES,
    )

    def drawn(name: str) -> Values:
        return fit.subject_draws(name)[kept]

    coef, root, person = (
        side_by_side(drawn("subject_coef")),
        np.linalg.cholesky(drawn("noise_cov")),
        history.fitted_as[own.person],
    )
    mean = drawn("subject_mean")[:, person] if fit.model.subject_means else 0
    apart = rng.normal(size=(REPLICATES, *missing.shape)) @ root.mT
    if covariates.size:
        apart += covariates @ drawn("covariate_coef").mT
    apart = np.where((own.place < lags)[:, None] & ~missing, own.values - mean, apart)
    for place in range(lags, own.place.max() + 1):
        at = np.flatnonzero(own.place == place)
        sources = np.concatenate([apart[:, at - lag] for lag in range(1, lags + 1)], -1)
        apart[:, at] += np.clip((coef[:, person[at]] @ sources[..., None])[..., 0], -1e6, 1e6)

    values = np.where(missing, 0, np.concatenate([own.values[None], apart + mean]))
    starts = np.flatnonzero(np.diff(own.person, prepend=-1))
    means = np.add.reduceat(values, starts, 1) / np.add.reduceat(~missing, starts, dtype=int).clip(
        1
    )
    values = (values - means.repeat(np.diff(starts, append=len(person)), 1)) * ~missing
    squares, counts = values**2, (~missing).sum(0).clip(1)
    variance = squares.sum(1) / counts + 1e-30
    figures = {
        "sd within people": variance**0.5,
        "skewness": (squares * values).sum(1) / counts / variance**1.5,
    }
    for lag in (1, lags + 1):
        if (later := np.flatnonzero(own.place >= lag)).size:
            pairs = (~missing[later] & ~missing[later - lag]).sum(0).clip(1)
            figures[f"correlation at lag {lag}"] = (
                (values[:, later] * values[:, later - lag]).sum(1) / pairs / variance
            )
    return observed_first(
        {
            f"{name}: {figure}": each[:, at]
            for at, name in enumerate(fit.series)
            for figure, each in figures.items()
        }
    )
