"""Simulated diaries with known effects."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from jaxbayes.data.formulas import Design
from jaxbayes.data.formulas.simulation import simulate_covariates
from jaxbayes.data.tables import Values
from jaxbayes.errors import InputError, require_between, require_count
from jaxbayes.models.base.model import Simulation
from jaxbayes.models.var.effects import companion, side_by_side
from jaxbayes.models.var.spec import EFFECT, PAIR, VarSpec

MOST_VALUES = 10**8
OWN_EFFECT, CROSS_EFFECT, NOISE_CORRELATION, COVARIATE_SD = 0.3, 0.15, 0.25, 0.3
LARGEST_ROOT = 0.97
SETTLING_STEPS, REDRAWS = 100, 100


def simulate(
    model: VarSpec,
    people: int,
    length: int | Sequence[int],
    series: int,
    given: ArrayLike | None,
    coef_sd: float | None,
    missing: float,
    runs: int,
    seed: int,
) -> Simulation:
    """Simulate a table; see `HierarchicalVAR.simulate`."""
    for name, count in (("people", people), ("series", series), ("runs", runs)):
        require_count(name, count, 1, 10**6)
    require_count("seed", seed, 0)
    require_between("missing", missing, -1e-300, 1)
    if runs > 1 and not model.within:
        raise InputError("Several runs need a model with `within`.")
    if np.shape(length) not in ((), (people,)):
        raise InputError(f"length must be one number, or {people}: one for each person.")
    lengths = np.broadcast_to(length, people)
    for each in (lengths.min(), lengths.max()):
        require_count("length", each, 1)
    width = series if given is None or model.series else np.shape(given)[-1]
    names = model.names or [f"y{at + 1}" for at in range(width)]
    series, steps = len(names), int(lengths.max())
    require_count("The number of values", people * runs * steps * series, 1, MOST_VALUES)
    rng = np.random.default_rng(seed)
    coef = _population(rng, given, model.lags, series)
    spread = 0.1 * min(1, (3 / (series * model.lags)) ** 0.5) if coef_sd is None else coef_sd
    require_between("coef_sd", spread, -1e-300, 10)
    own = _stationary(rng, coef, spread, people)
    means = model.subject_means * rng.normal(size=(people, series))
    noise = NOISE_CORRELATION + (1 - NOISE_CORRELATION) * np.eye(series)

    person, run, time = np.indices((people, runs, steps)).reshape(3, -1)
    table = simulate_covariates(rng, [model.covariate_text], len(time))
    table = table.assign(
        **{model.subject: person + 1, **dict.fromkeys(model.within, run + 1), model.time: time + 1}
    )
    design, matrix, _ = Design.learn(model.covariate_text, table)
    slopes = rng.normal(0, COVARIATE_SD, (series, len(design.names) - 1))
    effects = ((matrix - matrix.mean(0))[:, 1:] @ slopes.T).reshape(people, runs, steps, series)

    values, lagged = np.empty_like(effects), np.zeros((people, runs, series * model.lags))
    advance, root = side_by_side(own).mT, np.linalg.cholesky(noise)
    for step in range(-SETTLING_STEPS, steps):
        deviation = lagged @ advance + rng.normal(size=(people, runs, series)) @ root.T
        if step >= 0:
            deviation += effects[:, :, step]
            values[:, :, step] = deviation + means[:, None]
        lagged = np.concatenate([deviation, lagged], -1)[..., : lagged.shape[-1]]
    values = values.reshape(-1, series)
    values[rng.random(len(values)) < missing] = np.nan
    logged = np.isin(names, names if model.log is True else model.log or [])
    values[:, logged] = np.exp(values[:, logged]) - model.log_offset

    first = list(dict.fromkeys([model.subject, *model.within, model.time, *table.columns]))
    table = table[first].join(pd.DataFrame(values, columns=names))[time < lengths[person]]
    truth = xr.Dataset(
        {
            "coef": (EFFECT, coef),
            "coef_sd": (EFFECT, np.full(coef.shape, spread)),
            "noise_cov": (PAIR, noise),
            "covariate_coef": (("series", "term"), slopes),
            "subject_coef": (("subject", *EFFECT), own),
            "subject_mean": (("subject", "series"), means),
        },
        {
            "lag": range(1, model.lags + 1),
            "subject": range(1, people + 1),
            "term": design.names[1:],
            **dict.fromkeys(("to", "from", *PAIR), names),
        },
    )
    return Simulation(table.reset_index(drop=True), truth)


def _population(
    rng: np.random.Generator, given: ArrayLike | None, lags: int, series: int
) -> Values:
    if given is None:
        coef = np.zeros((lags, series, series))
        coef[0] = OWN_EFFECT * np.eye(series)
        even = np.arange(0, series - 1, 2)
        coef[-1, even, even + 1] = CROSS_EFFECT * rng.choice([-1, 1], len(even))
        return coef
    coef = np.array(given, float, ndmin=3)
    if coef.shape != (lags, series, series) or not np.isfinite(coef).all():
        raise InputError(f"coef must be {lags} × {series} × {series} numbers: lag × to × from.")
    return coef


def _stationary(rng: np.random.Generator, coef: Values, spread: float, people: int) -> Values:
    own, pending = np.empty((people, *coef.shape)), np.arange(people)
    for _ in range(REDRAWS):
        own[pending] = rng.normal(coef, spread, own[pending].shape)
        pending = pending[abs(np.linalg.eigvals(companion(own[pending]))).max(1) > LARGEST_ROOT]
        if not len(pending):
            return own
    raise InputError("Under this coef and coef_sd the series explode. Make them smaller.")
