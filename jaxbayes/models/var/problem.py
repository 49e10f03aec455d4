"""From a table to the job of sampling it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from jaxbayes.data import tables
from jaxbayes.data.formulas import Design, columns_of
from jaxbayes.data.formulas.priors import LinearPredictor, Prior, linear_predictor
from jaxbayes.data.tables import Values
from jaxbayes.errors import InputError
from jaxbayes.models.base import Facts, Problem
from jaxbayes.models.var.data import Entries, covariate_rows, read_entries, split_runs
from jaxbayes.models.var.scaling import SharedScaling, check_series, find_scaling, prior_units
from jaxbayes.models.var.spec import EFFECT, PAIR, VarSpec
from jaxbayes.run.settings import Settings
from jaxbayes.run.variables import Draws, Variable
from jaxbayes_kernels.var import Units, var_data, var_kernel

MOST_PERSON_VALUES = 10**8
# The people's draws are kept to this many values, within a range of draws.
KEPT_VALUES, KEPT_DRAWS = 2**26, (400, 2000)
# If someone has under this share of a series' values, its mean needs a move of its own.
SPARSE = 0.1
KEPT_DIMS = {
    "subject_coef": ("subject", *EFFECT),
    "subject_mean": ("subject", "series"),
    "kept_noise_cov": PAIR,
    "kept_initial_cov": PAIR,
    "kept_covariate_coef": ("series", "term"),
}


@dataclass(frozen=True)
class VarFacts(Facts):
    """How the fitted table was put on the modelled scale.

    Attributes:
        design: That of the covariates, with an intercept that the means stand in for.
        step: The time between neighbouring entries.
    """

    design: Design
    covariate_means: Values
    step: int
    scaling: SharedScaling


@dataclass(frozen=True, kw_only=True)
class VarProblem(Problem):
    """A VAR bound to its diaries. `subjects` holds each person's `entries` and `scaling`."""

    subjects: xr.Dataset

    def further_groups(self, thinned: Draws) -> dict[str, xr.Dataset]:
        labels = {dim: list(values) for dim, values in self.coords.items() if values}
        draws = {
            name.removeprefix("kept_"): (("chain", "draw", *KEPT_DIMS[name]), each.copy())
            for name, each in thinned.items()
        }
        people = xr.Dataset(draws, {**labels, "subject": self.subjects["subject"].to_numpy()})
        return {"subject_posterior": people, "subjects": self.subjects}


def build(model: VarSpec, table: pd.DataFrame, settings: Settings) -> VarProblem:
    """Check and scale the entries, and form each person's cross-products."""
    diaries = read_entries(model, table)
    whole, names = diaries.entries, model.names
    people, effects = len(whole.subjects), len(names) ** 2 * model.lags
    if people * effects * model.lags > MOST_PERSON_VALUES:
        raise InputError(f"People × series² × lags² is over the limit of {MOST_PERSON_VALUES:,}.")
    cautions = diaries.cautions + check_series(model, whole)
    design, matrix, coordinates, left_out, aliased = _design(model, table, whole)
    centre = matrix[:, 1:].mean(0)
    # Along these axes, each covariate has the kernel's prior.
    to_coef = coordinates.to_coef * coordinates.prior_sd / model.location_sd
    whitened = (covariate_rows(design, table, whole) - centre) @ to_coef
    entries, covariates = split_runs(whole, whitened)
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
    coords = {
        "lag": range(1, model.lags + 1),
        **dict.fromkeys(("to", "from", *PAIR), names),
        "term": design.names[1:],
    }
    kept_draws = int(np.clip(KEPT_VALUES // (people * effects), *KEPT_DRAWS))
    variables, missing = _variables(model, bool(len(centre)), kept_draws), np.isnan(entries.values)
    sparse = model.subject_means and _is_sparse(entries)
    tuned = var_kernel(model.lags, model.subject_means, bool(missing.any()), sparse)
    cost = 1e-4 + effects * (3e-6 + 3e-8 * people) + (1e-7 * missing.size if missing.any() else 0)
    return VarProblem(
        model.sampler(tuned, variables, settings),
        arrays,
        variables,
        coords,
        sweep_seconds=cost,
        model=model,
        fingerprint=model.fingerprint(table),
        notes=_notes(whole, entries, names) + diaries.notes + left_out,
        cautions=cautions + aliased,
        facts=VarFacts(design, centre, diaries.step, scaling.shared),
        subjects=_subjects(entries, scaling.people, names),
    )


def _design(model: VarSpec, table: pd.DataFrame, entries: Entries) -> LinearPredictor:
    """Learn the covariates' design from the entries."""
    used = np.isin(np.arange(len(table)), entries.source[entries.observed])
    gaps = tables.gaps(table, [model.subject, *columns_of(model.covariate_text)])
    prior = Prior(centre=None, slope_sd=model.location_sd, row_information=1)
    return linear_predictor(model.covariate_text, table, tables.complete_rows(gaps, used), prior)


def _is_sparse(entries: Entries) -> bool:
    shares = pd.DataFrame(np.isfinite(entries.values)).groupby(entries.person).mean().to_numpy()
    return bool(shares.min() < SPARSE)


def _variables(model: VarSpec, has_covariates: bool, kept_draws: int) -> dict[str, Variable]:
    covariance, kept = Variable(PAIR, "covariance"), Variable(headline=False, most_draws=kept_draws)
    variables = {"coef": Variable(EFFECT), "coef_sd": Variable(EFFECT), "noise_cov": covariance}
    variables |= {"subject_coef": kept, "kept_noise_cov": kept}
    if model.subject_means:
        variables |= {"mean": Variable(("series",)), "mean_cov": covariance}
        variables |= {"initial_cov": covariance, "subject_mean": kept, "kept_initial_cov": kept}
    if has_covariates:
        variables |= {"covariate_coef": Variable(("series", "term")), "kept_covariate_coef": kept}
    return variables


def _notes(whole: Entries, entries: Entries, names: list[str]) -> list[str]:
    """Describe the entries that are modelled. `whole` has them before any run was split."""
    runs, whole_runs = (entries.place == 0).sum(), (whole.place == 0).sum()
    notes = [
        f"{entries.observed.sum():,} entries of {len(entries.subjects):,} people in {runs:,} runs "
        f"were analysed, on the series {', '.join(names)}."
    ]
    if share := np.isnan(entries.values).mean():
        notes.append(
            f"{share:.1%} of the values within runs are missing, and were drawn in the model."
        )
    if runs > whole_runs:
        notes.append(f"{runs - whole_runs:,} of the runs start where a covariate is unknown.")
    return notes


def _subjects(entries: Entries, scaling: Values, names: list[str]) -> xr.Dataset:
    counts = np.bincount(entries.person, entries.observed).astype(int)
    return xr.Dataset(
        {"entries": ("subject", counts), "scaling": (("part", "subject", "series"), scaling)},
        {"part": ["centre", "slope", "scale"], "subject": entries.subjects, "series": names},
    )
