"""Simulated registries with known coefficients."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from jaxbayes.data.formulas import Design, expand_dot
from jaxbayes.data.formulas.simulation import simulate_coefficients, simulate_covariates
from jaxbayes.errors import require_count, require_known
from jaxbayes.models.base.model import Simulation
from jaxbayes.models.regression.data import Values, cell_signs
from jaxbayes.models.regression.probabilities import cell_probabilities
from jaxbayes_kernels.regression import by_predictor

DOT_COLUMNS = [f"x{number}" for number in range(1, 6)]
MEAN_TRIALS = 20
# The linear predictor's mean for a margin and for the log odds ratio, and about its sd.
MARGIN, ASSOCIATION, SPREAD = -1.0, 1.0, 0.8


def simulate(
    model: Any, rows: int, coef: Mapping[str, Any], covariates: Any, seed: int
) -> Simulation:
    """Simulate a table; see the models' `simulate`."""
    require_count("rows", rows, 2, 10**8)
    require_count("seed", seed, 0)
    rng = np.random.default_rng(seed)
    if covariates is None:
        texts = [expand_dot(text, DOT_COLUMNS) for text in model.predictor_texts()]
        table = simulate_covariates(rng, texts, rows)
    else:
        table = model.read(covariates, model.outcome_columns())
    built = [
        Design.learn(expand_dot(text, table.columns), table)[:2] for text in model.predictor_texts()
    ]
    if len(built) == 1:
        parts = [simulate_coefficients(rng, *built[0], MARGIN, SPREAD, coef)]
        truth = xr.Dataset({"coef": ("term", parts[0])}, {"term": built[0][0].names})
    else:
        keys = [*model.outcomes, "association"]
        for key in coef:
            require_known(key, keys, "part of coef named")
        built = list(by_predictor(built))
        parts = [
            simulate_coefficients(rng, *own, level, SPREAD, coef.get(key, {}))
            for own, level, key in zip(built, (MARGIN, MARGIN, ASSOCIATION), keys, strict=True)
        ]
        truth = xr.Dataset(
            {
                "coef": (("outcome", "term"), parts[:2]),
                "association_coef": ("association_term", parts[2]),
            },
            {
                "outcome": model.outcomes,
                "term": built[0][0].names,
                "association_term": built[2][0].names,
            },
        )
    predictors = [(matrix @ part)[:, None] for (_, matrix), part in zip(built, parts, strict=True)]
    chances = np.hstack(cell_probabilities(model.likelihood, predictors))
    return Simulation(
        table.assign(**_outcomes(rng, model, chances / chances.sum(1, keepdims=True))), truth
    )


def _outcomes(rng: np.random.Generator, model: Any, chances: Values) -> dict[str, Any]:
    trials, counts = getattr(model, "trials", None), getattr(model, "counts", None)
    sizes = rng.poisson(MEAN_TRIALS, len(chances)) if trials or counts else 1
    drawn = rng.multinomial(sizes, chances)
    columns = {} if model.weights is None else {model.weights: np.ones(len(chances), int)}
    if counts:
        return columns | dict(zip(counts, drawn.T, strict=True))
    events = drawn @ (cell_signs(len(model.outcomes)) > 0)
    return (
        columns
        | dict(zip(model.outcomes, events.T, strict=True))
        | ({trials: sizes} if trials else {})
    )
