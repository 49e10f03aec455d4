"""From a table to the job of sampling it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jaxbayes.data import tables
from jaxbayes.data.formulas.priors import Prior, linear_predictor
from jaxbayes.models.base.numpyro_backend import NUTS
from jaxbayes.models.base.specification import Problem, Transitional
from jaxbayes.models.regression import checks, data, packing
from jaxbayes.run.job import Job
from jaxbayes.run.settings import Settings
from jaxbayes.run.variables import Variable
from jaxbayes_kernels.regression import regression_target
from jaxbayes_kernels.smooth import smooth_sampler

if TYPE_CHECKING:
    from jaxbayes.models.regression.model import Regression

# A weight multiplies its row's rounding error. Past this norm that could move an acceptance ratio.
FLOAT32_WEIGHT_NORM = 2e4
# NUTS sums the log-likelihood itself, not differences from the mode, and loses its digits sooner.
FLOAT32_NUTS_PEOPLE = 50_000
MOST_DENSE_MASS_TERMS = 100
# This tail ESS puts an interval's ends within about 0.03 sd. Larger tables ask for less.
STEADY_ESS, STEADY_ROWS, STEADY_CELLS = 10_000, 20_480, 2**21


def build(model: "Regression", table: pd.DataFrame, settings: Settings) -> Problem:
    """Check the outcomes, whiten the designs and merge identical rows."""
    sample = model.read_sample(table)
    predictors = [
        linear_predictor(text, table, sample.kept, Prior(own, model.prior_sd), sample.row_weights)
        for text, own in zip(model.predictor_texts(), model.term_priors(), strict=True)
    ]
    designs, matrices, coordinates, notes, doubts = zip(*predictors, strict=True)
    sample = replace(sample, designs=designs, matrices=matrices)
    cautions = checks.check_outcomes(sample, model.outcomes)
    cautions = [*tables.left_out(sample.gaps, sample.kept), *cautions, *chain(*doubts)]
    chosen, weights = packing.collapse(sample)
    nuts = settings.sampler == NUTS
    coarse = np.linalg.norm(weights) > FLOAT32_WEIGHT_NORM or (
        nuts and weights.sum() > FLOAT32_NUTS_PEOPLE
    )
    dtype = settings.precision("float64" if coarse else "float32")
    packed = packing.smooth_data(sample, chosen, weights, coordinates, dtype)
    maps = packed.shared.to_named
    tuned = smooth_sampler(
        regression_target(model.likelihood), always_hmc=settings.sampler == "chees"
    )
    dense_mass = len(packed.start) <= MOST_DENSE_MASS_TERMS
    kernel = model.sampler(tuned, ("position", *maps), settings, dense_mass=dense_mass)
    cells = len(weights) * len(packed.start)
    job = Job(
        kernel,
        packed,
        *_labels(model, sample, len(packed.start)),
        dtype=dtype,
        sweep_seconds=3e-5 + 4e-9 * cells,
        steady_ess=STEADY_ESS * min(1, STEADY_ROWS / len(weights), STEADY_CELLS / cells) ** 2,
    )
    return Transitional(
        model=model,
        **vars(job),
        fingerprint=model.fingerprint(table),
        notes=[*sample.notes, *chain(*notes)],
        cautions=cautions,
        facts={"designs": [design.fields() for design in sample.designs]},
        to_user_units=partial(_coefficients, maps),
    )


def _labels(
    model: "Regression", sample: data.Sample, size: int
) -> tuple[dict[str, Variable], dict[str, Sequence[Any]]]:
    coords: dict[str, Sequence[Any]] = {"axis": range(size), "term": sample.designs[0].names}
    variables = {"position": Variable(("axis",), headline=False), "coef": Variable(("term",))}
    if len(sample.designs) == 2:
        coords |= {"outcome": model.outcomes, "association_term": sample.designs[1].names}
        variables |= {
            "coef": Variable(("outcome", "term")),
            "association_coef": Variable(("association_term",)),
        }
    return variables, coords


def _coefficients(maps: Mapping[str, Any], draws: dict[str, Any]) -> dict[str, Any]:
    """Map positions in float64: beside a term such as a year, float32 would blur the intercept."""
    return {
        name: np.tensordot(draws["position"], matrix, (-1, -1)) for name, matrix in maps.items()
    }
