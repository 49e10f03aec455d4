"""From a table to the job of sampling it."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from jaxbayes.data import tables
from jaxbayes.data.formulas import columns_of
from jaxbayes.data.formulas.priors import LinearPredictor, Prior, linear_predictor
from jaxbayes.errors import (
    InputError,
)
from jaxbayes.models.base.specification import Problem, Transitional
from jaxbayes.models.var import data, packing
from jaxbayes.models.var.scaling import Scaling, check_series, find_scaling, prior_units
from jaxbayes.run.settings import Settings
from jaxbayes.run.variables import Variable
from jaxbayes_kernels.var import Units, var_data, var_kernel

if TYPE_CHECKING:
    from jaxbayes.models.var.model import HierarchicalVAR

MOST_PERSON_VALUES = 10**8
# The people's draws are kept to this many values, within a range of draws.
KEPT_VALUES, KEPT_DRAWS = 2**26, (400, 2000)
# With more rows than this for each value of someone's series, its mean needs a move of its own.
SPARSE = 10
EFFECT = "lag", "to", "from"
PAIR = "series", "other_series"
KEPT_DIMS = {
    "subject_coef": ("subject", *EFFECT),
    "subject_mean": ("subject", "series"),
    "kept_noise_cov": PAIR,
    "kept_initial_cov": PAIR,
    "kept_covariate_coef": ("series", "term"),
}


def build(model: "HierarchicalVAR", table: pd.DataFrame, settings: Settings) -> Problem:
    """Check and scale the entries, and form each person's cross-products."""
    reading = data.read_entries(model, table)
    whole, names = reading.entries, list(model.series or ())
    people, effects = len(whole.subjects), len(names) ** 2 * model.lags
    if people * effects * model.lags > MOST_PERSON_VALUES:
        raise InputError(f"People × series² × lags² is over the limit of {MOST_PERSON_VALUES:,}.")
    cautions = reading.cautions + check_series(model, whole)
    design, matrix, coordinates, left_out, aliased = _design(model, table, whole)
    centre = matrix[:, 1:].mean(0)
    # Along these axes, each covariate has the kernel's prior.
    to_coef = coordinates.to_coef * coordinates.prior_sd / model.location_sd
    entries, covariates = packing.split_runs(
        whole, (packing.covariate_rows(design, table, whole) - centre) @ to_coef
    )
    if not (entries.observed & (entries.place >= model.lags)).any():
        raise InputError(
            f"No run is longer than lags={model.lags}, so there is nothing to learn lagged "
            "effects from. Check `time` and `within`."
        )
    scaling = find_scaling(model, entries)
    origin, within, total = prior_units(scaling, entries)
    arrays = var_data(
        (scaling.forward(entries) - origin) / within,
        entries.person,
        entries.place,
        model.kernel_priors._replace(total_sd=total / within),
        lags=model.lags,
        means=model.subject_means,
        covariates=covariates,
        units=Units._make([origin, within, to_coef]),
    )
    missing = np.isnan(entries.values)

    runs, whole_runs = (entries.place == 0).sum(), (whole.place == 0).sum()
    notes = [
        f"{entries.observed.sum():,} entries of {people:,} people in {runs:,} runs were "
        f"analysed, on the series {', '.join(names)}.",
        *[
            f"{missing.mean():.1%} of the values within runs are missing, and were drawn in "
            "the model."
        ]
        * bool(missing.any()),
        *[f"{runs - whole_runs:,} of the runs start where a covariate is unknown."]
        * bool(runs > whole_runs),
    ]
    coords = {
        "lag": range(1, model.lags + 1),
        **dict.fromkeys(("to", "from", *PAIR), names),
        "term": design.names[1:],
    }
    variables = _variables(
        model, bool(len(centre)), int(np.clip(KEPT_VALUES // (people * effects), *KEPT_DRAWS))
    )
    sparse = model.subject_means and packing.rows_per_value(entries) > SPARSE
    tuned = var_kernel(model.lags, model.subject_means, bool(missing.any()), sparse)
    kernel = model.sampler(tuned, variables, settings)
    cost = 1e-4 + effects * (3e-6 + 3e-8 * people) + (1e-7 * missing.size if missing.any() else 0)
    return Transitional(
        kernel,
        arrays,
        variables,
        coords,
        sweep_seconds=cost,
        model=model,
        fingerprint=model.fingerprint(table),
        notes=notes + reading.notes + left_out,
        cautions=cautions + aliased,
        facts={
            "design": design.fields(),
            "covariate_means": centre.tolist(),
            "step": reading.step,
            "scaling": {"pooled": scaling.pooled.tolist(), "axis": scaling.axis},
        },
        to_groups=partial(_groups, entries, scaling, coords),
    )


def _design(
    model: "HierarchicalVAR", table: pd.DataFrame, entries: data.Entries
) -> LinearPredictor:
    """Learn the covariates' design from the entries."""
    used = np.isin(np.arange(len(table)), entries.source[entries.observed])
    known = tables.complete_rows(
        tables.gaps(table, [model.subject, *columns_of(model.covariate_text)]), used
    )
    prior = Prior(centre=None, slope_sd=model.location_sd, row_information=1)
    return linear_predictor(model.covariate_text, table, known, prior)


def _variables(
    model: "HierarchicalVAR", has_covariates: bool, kept_draws: int
) -> dict[str, Variable]:
    covariance, kept = (
        Variable(PAIR, "covariance"),
        Variable(headline=False, most_draws=kept_draws),
    )
    variables = {"coef": Variable(EFFECT), "coef_sd": Variable(EFFECT), "noise_cov": covariance}
    variables |= {"subject_coef": kept, "kept_noise_cov": kept}
    if model.subject_means:
        variables |= {
            "mean": Variable(("series",)),
            "mean_cov": covariance,
            "initial_cov": covariance,
        }
        variables |= {"subject_mean": kept, "kept_initial_cov": kept}
    if has_covariates:
        variables |= {
            "covariate_coef": Variable(("series", "term")),
            "kept_covariate_coef": kept,
        }
    return variables


def _groups(
    entries: data.Entries, scaling: Scaling, coords: Mapping[str, Any], thinned: dict[str, Any]
) -> dict[str, xr.Dataset]:
    labels = {dim: list(values) for dim, values in coords.items()} | {"subject": entries.subjects}
    draws = {
        name.removeprefix("kept_"): (("chain", "draw", *KEPT_DIMS[name]), each.copy())
        for name, each in thinned.items()
    }
    people = {
        "entries": ("subject", np.bincount(entries.person, entries.observed).astype(int)),
        "scaling": (("part", "subject", "series"), scaling.people),
    }
    return {
        "subject_posterior": xr.Dataset(
            draws, {dim: values for dim, values in labels.items() if values}
        ),
        "subjects": xr.Dataset(
            people,
            {
                "part": ["centre", "slope", "scale"],
                **{dim: labels[dim] for dim in ("subject", "series")},
            },
        ),
    }
