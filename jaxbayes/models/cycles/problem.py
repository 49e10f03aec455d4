"""From a table to the job of sampling it."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jaxbayes.data import tables
from jaxbayes.data.formulas.priors import Prior, linear_predictor
from jaxbayes.models.base.numpyro_backend import DISCRETE
from jaxbayes.models.base.specification import Problem, Transitional
from jaxbayes.models.cycles import checks, hyperparameters, packing, people
from jaxbayes.models.cycles.data import Records, read_records
from jaxbayes.run.settings import Settings
from jaxbayes.run.variables import Variable
from jaxbayes_kernels.cycles import poisson, poisson_data, skiptrack
from jaxbayes_kernels.cycles.model import conditional_counts
from jaxbayes_kernels.shapes import bucket

if TYPE_CHECKING:
    from jaxbayes.models.cycles.model import PoissonSkipTrack, SkipTrack

MOST_MONITORED_PEOPLE = 100
SKIP_VARIABLES = {
    "total_skips": Variable(),
    "subject_skips": Variable(("watched_subject",)),
    "people": Variable(headline=False, most_draws=people.MOST_DRAWS),
}
# Tables whose sizes differ by a few per cent share their compiled code.
SIZE_STEPS = 8


def lognormal(model: "SkipTrack", table: pd.DataFrame, settings: Settings) -> Problem:
    """Check the lengths, and whiten both formulas' designs."""
    records = read_records(model, table)
    cautions = records.cautions + checks.check_lengths(records)
    length, notes = checks.spread_identical(records)
    predictors = [
        linear_predictor(
            text,
            table,
            records.usable,
            Prior(centre=centre, slope_sd=model.slope_sd, row_information=1),
            1.0 * records.kept[records.usable],
        )
        for text, centre in zip(
            model.predictor_texts(), (model.mean_prior, model.regularity_prior), strict=True
        )
    ]
    designs = [(each.design, each.matrix) for each in predictors]
    coordinates = [each.coordinates for each in predictors]
    layout = _layout(records, model.counts, settings)
    data = packing.skiptrack_data(layout, length, designs, coordinates, model.kernel_priors)
    variables = {
        "mean_coef": Variable(("mean_term",)),
        "regularity_coef": Variable(("regularity_term",)),
        "subject_sd": Variable(),
        "phi": Variable(),
        "skip_prob": Variable(("count",)),
        **SKIP_VARIABLES,
        "shared": SKIP_VARIABLES["people"],
    }
    coords = {
        "mean_term": designs[0][0].names,
        "regularity_term": designs[1][0].names,
        "count": range(1, model.counts + 1),
        "watched_subject": layout.labels(layout.watched),
    }
    kernel = model.sampler(
        skiptrack.skiptrack_kernel(), variables, settings, discrete=model.counts > 1
    )
    return Transitional(
        kernel,
        data,
        variables,
        coords,
        sweep_seconds=_cost(layout, model.counts),
        model=model,
        fingerprint=model.fingerprint(table),
        notes=records.notes + notes + [note for each in predictors for note in each.notes],
        cautions=cautions + [caution for each in predictors for caution in each.cautions],
        facts={"designs": [each[0].fields() for each in designs], "typical": layout.typical},
        to_groups=partial(
            people.summarise,
            layout,
            conditional_counts,
            (data.log_length, data.within),
            lambda level, precision: {
                "length": np.exp(level),
                "variability": np.exp(level) / np.sqrt(precision),
            },
        ),
    )


def counted(model: "PoissonSkipTrack", table: pd.DataFrame, settings: Settings) -> Problem:
    """Check the lengths, and settle the hyperparameters."""
    records = read_records(model, table)
    tables.whole_numbers(
        records.length, str(model.start or model.length), "whole days for a Poisson model"
    )
    cautions = records.cautions + checks.check_lengths(records)
    layout = _layout(records, model.counts, settings)
    values, note = hyperparameters.settle(model, layout)
    data = poisson_data(layout, values)
    each = Variable(("subject",), most_monitored=MOST_MONITORED_PEOPLE)
    variables = {"subject_rate": each, "subject_skip": each, **SKIP_VARIABLES}
    coords = {
        "subject": layout.labels(layout.shown),
        "watched_subject": layout.labels(layout.watched),
    }
    sampled = [
        f"The posterior holds the draws of {len(layout.shown):,} people; subjects() covers all."
    ] * (len(layout.shown) < layout.people)
    kernel = model.sampler(
        poisson.poisson_kernel(model.counts), variables, settings, discrete=model.counts > 1
    )
    return Transitional(
        kernel,
        data,
        variables,
        coords,
        sweep_seconds=_cost(layout, model.counts),
        model=model,
        fingerprint=model.fingerprint(table),
        notes=[*records.notes, note, *sampled],
        cautions=cautions,
        facts={"hyperparameters": list(values), "typical": layout.typical},
        to_groups=partial(
            people.summarise,
            layout,
            poisson.conditional_counts(model.counts),
            (data.length,),
            lambda rate, skip: {"length": rate, "variability": np.sqrt(rate), "skip": skip},
        ),
    )


def _layout(records: Records, counts: int, settings: Settings) -> packing.Layout:
    padded = None if settings.sampler == DISCRETE else partial(bucket, steps=SIZE_STEPS)
    return packing.Layout(records, counts, padded)


def _cost(layout: packing.Layout, counts: int) -> float:
    return 3e-5 + 8e-9 * len(layout.length) * (counts + 2)
