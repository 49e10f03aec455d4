"""Diaries simulated under each fitted person's draws, for the predictive checks."""

from itertools import product

import numpy as np

from jaxbayes.data.tables import Values
from jaxbayes.models.var.data import Entries
from jaxbayes.models.var.effects import side_by_side
from jaxbayes.models.var.history import History, spaced
from jaxbayes.results.checking import REPLICATES, Replicated, observed_first
from jaxbayes.run.variables import Draws
from jaxbayes_kernels.shapes import evenly_spaced

MOST_CELLS = 30_000


def replicate(history: History, kept: Draws, seed: int) -> Replicated:
    """Run some of the diaries again from their first entries, and compare each series' shape."""
    model, lags, people = history.model, history.model.lags, len(history.entries.subjects)
    some = evenly_spaced(people, max(1, people * MOST_CELLS // history.values.size))
    own, covariates = history.runs(np.isin(history.entries.person, some))
    missing, person = np.isnan(own.values), history.fitted_as[own.person]
    draws = {name: each[spaced(kept, REPLICATES)] for name, each in kept.items()}
    coef, root = side_by_side(draws["subject_coef"]), np.linalg.cholesky(draws["noise_cov"])
    mean = draws["subject_mean"][:, person] if model.subject_means else 0
    deviation = np.random.default_rng(seed).normal(size=(REPLICATES, *missing.shape)) @ root.mT
    if covariates.size:
        deviation += covariates @ draws["covariate_coef"].mT
    deviation = np.where((own.place < lags)[:, None] & ~missing, own.values - mean, deviation)
    for place in range(lags, own.place.max() + 1):
        at = np.flatnonzero(own.place == place)
        lagged = np.concatenate([deviation[:, at - lag] for lag in range(1, lags + 1)], -1)
        deviation[:, at] += np.clip((coef[:, person[at]] @ lagged[..., None])[..., 0], -1e6, 1e6)
    figures = _statistics(np.concatenate([own.values[None], deviation + mean]), own, lags)
    pairs = product(enumerate(model.names), figures)
    return observed_first({f"{name}: {what}": figures[what][:, at] for (at, name), what in pairs})


def _statistics(values: Values, own: Entries, lags: int) -> dict[str, Values]:
    """Describe table × row × series within people, where the real entries have a value."""
    seen, starts = ~np.isnan(own.values), np.flatnonzero(np.diff(own.person, prepend=-1))
    values = np.where(seen, values, 0)
    means = np.add.reduceat(values, starts, 1) / np.add.reduceat(seen, starts, dtype=int).clip(1)
    values = (values - means.repeat(np.diff(starts, append=len(seen)), 1)) * seen
    squares, counts = values**2, seen.sum(0).clip(1)
    variance = squares.sum(1) / counts + 1e-30
    figures = {
        "sd within people": variance**0.5,
        "skewness": (squares * values).sum(1) / counts / variance**1.5,
    }
    for lag in (1, lags + 1):
        if (later := np.flatnonzero(own.place >= lag)).size:
            pairs = (seen[later] & seen[later - lag]).sum(0).clip(1)
            covariance = (values[:, later] * values[:, later - lag]).sum(1) / pairs
            figures[f"correlation at lag {lag}"] = covariance / variance
    return figures
