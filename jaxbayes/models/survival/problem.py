"""From a table to the job of sampling it."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jaxbayes.data import tables
from jaxbayes.data.formulas.priors import Prior, linear_predictor
from jaxbayes.errors import InputError, listing
from jaxbayes.models.base.specification import Problem
from jaxbayes.models.survival import data, features
from jaxbayes.run.settings import Settings
from jaxbayes.run.variables import Variable
from jaxbayes_kernels import survival as kernels

if TYPE_CHECKING:
    from jaxbayes.models.survival.model import DiscreteSurvival

# A learned model often grows this large, and making more room for it means compiling again.
LEARNED_SIZE = 20


def build(model: "DiscreteSurvival", table: pd.DataFrame, settings: Settings) -> Problem:
    """Check the follow-up, and screen and standardise the features."""
    if model.id is not None:
        tables.column(table, model.id)
    follow_up = data.read_follow_up(model, table)
    survived, struck = data.exposure(model, follow_up)
    if not struck.any():
        raise InputError(f"No patient has the event{' before the last cut' * bool(model.cuts)}.")
    cautions = list(follow_up.cautions)
    if not (reached := (survived + struck).any(1)).all():
        empty = listing((np.flatnonzero(~reached) + 1).tolist())
        cautions.append(
            f"Nobody is followed in interval {empty}, so its hazard, and survival from there on, "
            f"come from the prior alone."
        )
    chosen = features.read_features(model, table, follow_up.kept)
    design, matrix, (to_coef, *normal), left_out, doubts = linear_predictor(
        model.adjust_text, table, follow_up.kept, Prior(model.adjust_priors, centre=None)
    )
    covariates = ((matrix - matrix.mean(0))[:, 1:] @ to_coef).T
    adjustment = kernels.Adjustment._make([covariates, *normal, to_coef])
    size = len(chosen.names)
    inclusion = model.inclusion_prior(size)
    priors = kernels.Priors._make([model.baseline_sd, model.penalty_prior, inclusion])
    arrays = kernels.survival_data(chosen.standard, survived, struck, priors, adjustment)

    variables = {"baseline": Variable(("interval",)), "log_lik": Variable()}
    if len(design.names) > 1:
        variables["adjust_coef"] = Variable(("adjust_term",))
    if size:
        variables |= {
            "penalty": Variable(),
            "model_size": Variable(),
            **({"inclusion_rate": Variable()} if len(inclusion) == 2 else {}),
            "coef": Variable(("feature",), gate="included"),
            "included": Variable(("feature",), indicator=True),
        }
    coords = {
        "interval": range(1, len(struck) + 1),
        "adjust_term": design.names[1:],
        "feature": chosen.names,
    }
    late = int(follow_up.event.sum() - struck.sum())
    notes = [
        f"{len(matrix):,} patients with {struck.sum():,.0f} events in {len(struck)} intervals "
        f"were analysed, with {size:,} features to select among.",
        *[f"{late:,} more events came after the last cut, and count as survival to it."]
        * bool(late),
    ]
    expected = size * inclusion[0]
    if len(inclusion) == 2:
        expected = max(expected / sum(inclusion), LEARNED_SIZE)
    tuned = kernels.survival_kernel(kernels.room_for(expected, size), model.ordered_baseline)
    kernel = model.sampler(tuned, variables, settings, discrete=size > 0)
    cost = 2e-4 + 2e-6 * len(matrix) + 5e-9 * chosen.standard.size + 2e-5 * expected
    return Problem(
        kernel,
        arrays,
        variables,
        coords,
        sweep_seconds=cost,
        model=model,
        fingerprint=model.fingerprint(table),
        notes=[*notes, follow_up.note, *chosen.notes, *left_out],
        cautions=cautions + chosen.cautions + doubts,
        facts={
            "design": design.fields(),
            "adjust_means": matrix.mean(0)[1:].tolist(),
            "feature_means": chosen.mean.tolist(),
            "feature_sds": chosen.sd.tolist(),
        },
    )
