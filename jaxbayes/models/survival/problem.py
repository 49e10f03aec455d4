"""From a table to the job of sampling it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from jaxbayes.data import tables
from jaxbayes.data.formulas import Design
from jaxbayes.data.formulas.priors import Prior, linear_predictor
from jaxbayes.errors import InputError, listing
from jaxbayes.models.base import Facts, Problem
from jaxbayes.models.survival import data, features
from jaxbayes.models.survival.spec import SurvivalSpec
from jaxbayes.run.settings import Settings
from jaxbayes.run.variables import Variable
from jaxbayes_kernels import survival as kernels

# A learned model often grows this large, and raising the capacity for it means compiling again.
LEARNED_SIZE = 20


@dataclass(frozen=True)
class SurvivalFacts(Facts):
    """How the covariates and the features were centred and scaled.

    Attributes:
        design: That of `adjust`, with an intercept that the baseline stands in for.
    """

    design: Design
    adjust_means: tables.Values
    feature_means: tables.Values
    feature_sds: tables.Values


def build(model: SurvivalSpec, table: pd.DataFrame, settings: Settings) -> Problem:
    """Check the follow-up, and screen and standardise the features."""
    if model.id is not None:
        tables.column(table, model.id)
    follow_up = data.read_follow_up(model, table)
    survived, event = data.exposure(model, follow_up)
    if not event.any():
        when = " before the last cut" if model.cuts else ""
        raise InputError(f"No patient has the event{when}.")
    cautions = list(follow_up.cautions)
    if not (reached := (survived + event).any(1)).all():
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
    arrays = kernels.survival_data(chosen.standard, survived, event, priors, adjustment)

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
        "interval": range(1, len(event) + 1),
        "adjust_term": design.names[1:],
        "feature": chosen.names,
    }
    notes = [
        f"{len(matrix):,} patients with {event.sum():,.0f} events in {len(event)} intervals "
        f"were analysed, with {size:,} features to select among."
    ]
    if late := int(follow_up.event.sum() - event.sum()):
        notes.append(f"{late:,} more events came after the last cut, and count as survival to it.")
    expected = size * inclusion[0]
    if len(inclusion) == 2:
        expected = max(expected / sum(inclusion), LEARNED_SIZE)
    tuned = kernels.survival_kernel(kernels.capacity_for(expected, size), model.ordered_baseline)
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
        facts=SurvivalFacts(design, matrix.mean(0)[1:], chosen.mean, chosen.sd),
    )
