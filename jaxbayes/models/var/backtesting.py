"""Scores of forecasts for held-out entries, and the AIC that also compares numbers of lags."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxbayes.data.tables import Flags, Positions, Values
from jaxbayes.errors import InputError, require_count
from jaxbayes.models.var.data import Entries, read_entries
from jaxbayes.models.var.effects import modes, side_by_side
from jaxbayes.models.var.history import History, VarDraws, lagged
from jaxbayes.models.var.prediction import FIGURES, forecast
from jaxbayes.models.var.spec import Rival, VarSpec


class Split(NamedTuple):
    """A table without some `rows` of its `entries`, each `horizon` after the last that is left."""

    training: pd.DataFrame
    entries: Entries
    rows: Positions
    horizon: Positions


def least_squares(earlier: Values, targets: Values) -> Values:
    """Fit one person's VAR, by the shortest solution if their entries are too few."""
    slopes = np.linalg.lstsq(earlier - earlier.mean(0), targets - targets.mean(0))[0]
    return np.vstack([targets.mean(0) - earlier.mean(0) @ slopes, slopes])


def hold_out(model: VarSpec, table: pd.DataFrame, holdout: int) -> Split:
    """Take out each person's last observed entries that follow another in their run."""
    require_count("holdout", holdout, 1)
    entries = read_entries(model, table).entries
    eligible = pd.Series(entries.observed & (entries.place > 0))
    from_end = eligible[::-1].groupby(entries.person[::-1]).cumsum().sort_index()
    hidden = np.asarray(eligible & (from_end <= holdout))
    if not hidden.any():
        raise InputError("No entry follows another in its run, so there is nothing to forecast.")
    rows, kept = np.flatnonzero(hidden), entries.observed & ~hidden
    values, training = np.full((len(table), len(model.names)), np.nan), table.copy()
    values[entries.source[kept]] = entries.values[kept]
    training[model.names] = values
    horizon = rows - np.maximum.accumulate(kept * np.arange(len(kept)))[rows]
    on_grid = np.sort(entries.source[entries.source >= 0])
    return Split(training.iloc[on_grid], entries, rows, horizon)


def forecasts(
    split: Split, history: History, draws: VarDraws, rivals: Mapping[str, Rival]
) -> pd.DataFrame:
    """List each held-out value beside its forecasts, from the `history` that was left."""
    (_, entries, rows, horizon), series = split, history.model.names
    # Both layouts have the same runs, and the history's reach further.
    run_starts = np.searchsorted(history.entries.run, entries.run[rows - horizon])
    origins, which = np.unique(run_starts + entries.place[rows - horizon], return_inverse=True)
    steps = pd.Series(horizon).groupby(which).max().to_numpy()
    found = dict(zip(FIGURES, forecast(history, draws, origins, steps, [0.95]), strict=True))
    for name, rival in rivals.items():
        found[f"mean_{name}"] = _baseline_forecasts(history, rival, origins, steps.max())
    cells = pd.DataFrame(
        {
            "series": np.tile(series, len(rows)),
            "horizon": horizon.repeat(len(series)),
            "actual": entries.values[rows].ravel(),
            **{name: values[which, horizon - 1].ravel() for name, values in found.items()},
        }
    )
    return cells[cells.actual.notna()]


def scores(cells: pd.DataFrame, rivals: Iterable[str]) -> pd.DataFrame:
    """Score `forecasts` by series and horizon, and over "all" of each."""
    each = pd.DataFrame(
        {
            "mse": (cells["mean"] - cells.actual) ** 2,
            "coverage": cells.actual.between(cells.low, cells.high),
            "width": cells.high - cells.low,
            **{f"mse_{name}": (cells[f"mean_{name}"] - cells.actual) ** 2 for name in rivals},
        }
    )
    everything, parts = pd.Series("all", cells.index), []
    for series in (cells.series, everything):
        for horizon in (cells.horizon, everything):
            grouped = each.groupby([series.rename("series"), horizon.rename("horizon")])
            parts.append(pd.concat([grouped.size().rename("n"), grouped.mean()], axis=1))
    return pd.concat(parts).loc[[*cells.series.unique(), "all"]]


def overall_scores(cells: pd.DataFrame) -> dict[str, float]:
    """Give the Dawid-Sebastiani score and the MSE of all `forecasts`."""
    error = cells["mean"] - cells.actual
    score = (error / cells.sd) ** 2 + 2 * np.log(cells.sd)
    return {"forecast_score": score.mean(), "mse": (error**2).mean()}


def aic(history: History, draws: VarDraws, longest: int) -> dict[str, float]:
    """Judge the population's modes, about each person's mean, on rows that every order can use."""
    from scipy.stats import multivariate_normal  # Slow to import, and fitting does without it.

    if not (usable := _usable(history, longest)).any():
        return {"entries": 0, "aic": np.nan}
    deviation, coef = history.values, side_by_side(modes(draws.population["coef"]))
    if history.model.subject_means:
        means = draws.kept["subject_mean"].mean(0)
        deviation = deviation - means[history.fitted_as[history.entries.person]]
    residual = deviation - lagged(deviation, history.model.lags) @ coef.T
    if history.covariates.size:
        residual -= history.covariates @ modes(draws.population["covariate_coef"]).T
    residual = residual[usable]
    noise = multivariate_normal(cov=draws.population["noise_cov"].mean(0, dtype=float))
    return {"entries": len(residual), "aic": -2 * noise.logpdf(residual).sum() + 2 * coef.size}


def _usable(history: History, lags: int) -> Flags:
    """Flag the rows that are complete, as are the `lags` before them in their run."""
    known = np.isfinite(history.covariates).all(1)
    return history.complete(lags + 1) & (history.entries.place >= lags) & known


def _baseline_forecasts(history: History, rival: Rival, origins: Positions, steps: int) -> Values:
    """Forecast by each person's own VAR of their complete rows. Gaps stand at their mean."""
    entries, values, lags = history.entries, history.values, history.model.lags
    series, usable, earlier = values.shape[1], _usable(history, lags), lagged(values, lags)
    means = np.nan_to_num(pd.DataFrame(values).groupby(entries.person).mean().to_numpy())
    coef = np.zeros((len(means), 1 + series * lags, series))
    coef[:, 0] = means
    for person, rows in pd.Series(np.flatnonzero(usable)).groupby(entries.person[usable]):
        coef[person] = rival(earlier[rows], values[rows])
    person, latest = entries.person[origins], lagged(values, lags, 0)[origins]
    known = np.isfinite(latest) & entries.within_run(origins, lags)
    latest, found = np.where(known, latest, np.tile(means[person], lags)), []
    for step in range(1, steps + 1):
        following = coef[person, 0] + (latest[:, None] @ coef[person, 1:])[:, 0]
        latest = np.hstack([following, latest])[:, : series * lags]
        found.append(history.scaling.back(following, entries.take(origins + step)))
    return np.stack(found, 1)
