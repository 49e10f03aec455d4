"""The source study's simulation: exponential times, and a few of many correlated features."""

import numpy as np
import pandas as pd
import xarray as xr

from jaxbayes.data import tables
from jaxbayes.data.formulas import Design
from jaxbayes.data.formulas.simulation import simulate_coefficients, simulate_covariates
from jaxbayes.data.reading import as_frame
from jaxbayes.data.tables import Values
from jaxbayes.errors import InputError, require_between, require_count
from jaxbayes.models.base import Simulation
from jaxbayes.models.survival.features import MOST_VALUES, FeatureTable
from jaxbayes.models.survival.spec import SurvivalSpec

BALANCED_CUTS = 0.09, 0.32, 0.67, 1.7
BLOCK_SIZE, CORRELATIONS = 20, (0.4, 0.75)
ADJUST_SPREAD = 0.5


def simulate(
    model: SurvivalSpec,
    rows: int,
    features: int | FeatureTable,
    effects: int,
    size: float,
    censoring_rate: float,
    seed: int,
) -> Simulation:
    """Simulate a table; see `DiscreteSurvival.simulate`."""
    require_count("seed", seed, 0)
    require_count("effects", effects, 0)
    require_between("size", size, -10, 10)
    require_between("censoring_rate", censoring_rate, 0, 1e3)
    rng = np.random.default_rng(seed)
    names, values = _features(rng, rows, features, model)
    rows, sds = len(values), values.std(0, ddof=1)
    coef = np.zeros(len(names))
    planted = rng.permutation(np.flatnonzero(sds > 0))[:effects]
    coef[planted] = size * (-1.0) ** np.arange(len(planted))
    risk = (values[:, planted] - values[:, planted].mean(0)) / sds[planted] @ coef[planted]

    table = simulate_covariates(rng, [model.adjust_text], rows)
    design, matrix, _ = Design.learn(model.adjust_text, table)
    adjust = simulate_coefficients(rng, design, matrix, 0, ADJUST_SPREAD, {})
    death = rng.exponential(np.exp(-risk - matrix @ adjust))
    censoring = rng.exponential(1 / censoring_rate, rows)
    cuts = np.array(model.cuts or BALANCED_CUTS)
    if model.cuts is None:
        # Patients are seen at the end of each interval, and some never return.
        death = np.searchsorted(cuts, death) + 1.0
        censoring = np.minimum(np.searchsorted(cuts, censoring) + 1.0, len(cuts))
    time, event = np.minimum(death, censoring), death <= censoring
    status = np.where(event, str(model.event_value), "censored") if model.event_value else 1 * event
    ids = {model.id: np.arange(1, rows + 1)} if model.id else {}
    first = pd.DataFrame({**ids, model.time: time, model.event: status})
    truth = xr.Dataset(
        {
            "coef": ("feature", coef),
            "included": ("feature", 1 * (coef != 0)),
            "baseline": ("interval", np.log(np.diff(cuts, prepend=0))),
            "adjust_coef": ("adjust_term", adjust[1:]),
        },
        {"feature": names, "interval": range(1, len(cuts) + 1), "adjust_term": design.names[1:]},
    )
    last = pd.DataFrame(values, columns=names, copy=False)
    return Simulation(pd.concat([first, table, last], axis=1), truth)


def _features(
    rng: np.random.Generator, rows: int, given: int | FeatureTable, model: SurvivalSpec
) -> tuple[list[str], Values]:
    if not isinstance(given, int | np.integer):
        named = pd.DataFrame(given).add_prefix("x") if isinstance(given, np.ndarray) else given
        frame = as_frame(named)
        names = [name for name in frame.columns if name not in (model.id, model.time, model.event)]
        if np.isnan(values := tables.matrix(frame, names)).any():
            raise InputError("The features to simulate from have missing values.")
        return names, values
    require_count("rows", rows, 2, MOST_VALUES // 100)
    require_count("features", given, 0, MOST_VALUES // rows)
    names = [f"g{at + 1}" for at in range(given)] if model.features is None else [*model.features]
    blocks = -(-len(names) // BLOCK_SIZE)
    block = np.arange(len(names)) // BLOCK_SIZE
    correlation = rng.uniform(*CORRELATIONS, (blocks, 1))
    values = rng.normal(size=(len(names), rows))
    values *= np.sqrt(1 - correlation)[block]
    values += (np.sqrt(correlation) * rng.normal(size=(blocks, rows)))[block]
    return names, values.T
