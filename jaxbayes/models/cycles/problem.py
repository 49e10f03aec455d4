"""From a table to the job of sampling it."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from jaxbayes.data import tables
from jaxbayes.data.formulas import Design
from jaxbayes.data.formulas.priors import Prior, linear_predictor
from jaxbayes.data.tables import Values
from jaxbayes.models.base import Facts, Problem
from jaxbayes.models.base.numpyro_backend import DISCRETE
from jaxbayes.models.cycles import people
from jaxbayes.models.cycles.data import Records, check_lengths, read_records, spread_identical
from jaxbayes.models.cycles.packing import Layout, skiptrack_data
from jaxbayes.models.cycles.spec import PoissonSpec, SkipTrackSpec
from jaxbayes.run import program
from jaxbayes.run.settings import Settings
from jaxbayes.run.variables import Draws, Variable
from jaxbayes_kernels import cycles
from jaxbayes_kernels.shapes import bucket, evenly_spaced

MOST_MONITORED_PEOPLE = 100
THINNED = Variable(headline=False, most_draws=people.MOST_DRAWS)
SKIP_VARIABLES = {
    "total_skips": Variable(),
    "subject_skips": Variable(("watched_subject",)),
    "people": THINNED,
}
# Tables whose sizes differ by a few per cent share their compiled code.
SIZE_STEPS = 8
# So many people pin down the hyperparameters far better than any one's data pin down their own.
MOST_PEOPLE = 20_000
# In that estimate, tables with about as many distinct lengths and people share the compiled code.
LENGTHS_STEP, FEWEST_PEOPLE = 32, 128


@dataclass(frozen=True)
class SkipTrackFacts(Facts):
    """The designs of the mean and of regularity, and the usual length of one true cycle."""

    designs: list[Design]
    typical: float


@dataclass(frozen=True)
class PoissonFacts(Facts):
    """κ, g, a and b, and the usual length of one true cycle."""

    hyperparameters: list[float]
    typical: float


@dataclass(frozen=True, kw_only=True)
class SkipTrackProblem(Problem):
    """SkipTrack on a table. `layout` says where its people and cycles lie in the kernel's data."""

    facts: SkipTrackFacts
    layout: Layout

    def further_groups(self, thinned: Draws) -> dict[str, xr.Dataset]:
        def in_days(level: Values, precision: Values) -> dict[str, Values]:
            return {"length": np.exp(level), "variability": np.exp(level) / np.sqrt(precision)}

        conditional, own = cycles.model.conditional_counts, (self.data.log_length, self.data.within)
        return people.summarise(self.layout, conditional, own, in_days, thinned)


@dataclass(frozen=True, kw_only=True)
class PoissonProblem(Problem):
    """Poisson SkipTrack on a table, with its `layout` likewise."""

    model: PoissonSpec
    layout: Layout

    def further_groups(self, thinned: Draws) -> dict[str, xr.Dataset]:
        def in_days(rate: Values, skip: Values) -> dict[str, Values]:
            return {"length": rate, "variability": np.sqrt(rate), "skip": skip}

        conditional = cycles.poisson.conditional_counts(self.model.counts)
        return people.summarise(self.layout, conditional, (self.data.length,), in_days, thinned)


def skiptrack_problem(model: SkipTrackSpec, table: pd.DataFrame, settings: Settings) -> Problem:
    """Check the lengths, and whiten both formulas' designs."""
    records = read_records(model, table)
    cautions = records.cautions + check_lengths(records)
    length, notes = spread_identical(records)
    weights = records.kept[records.usable].astype(float)
    prior = partial(Prior, slope_sd=model.slope_sd, row_information=1)
    centres = model.mean_prior, model.regularity_prior
    mean, regularity = both = [
        linear_predictor(text, table, records.usable, prior(centre=centre), weights)
        for text, centre in zip(model.predictor_texts(), centres, strict=True)
    ]
    designs = [(each.design, each.matrix) for each in both]
    coordinates = mean.coordinates, regularity.coordinates
    layout = _layout(records, model.counts, settings)
    variables = {
        "mean_coef": Variable(("mean_term",)),
        "regularity_coef": Variable(("regularity_term",)),
        "subject_sd": Variable(),
        "phi": Variable(),
        "skip_prob": Variable(("count",)),
        **SKIP_VARIABLES,
        "shared": THINNED,
    }
    coords = {
        "mean_term": mean.design.names,
        "regularity_term": regularity.design.names,
        "count": range(1, model.counts + 1),
        "watched_subject": layout.labels(layout.watched),
    }
    return SkipTrackProblem(
        model.sampler(cycles.skiptrack_kernel(), variables, settings, discrete=model.counts > 1),
        skiptrack_data(layout, length, designs, coordinates, model.kernel_priors),
        variables,
        coords,
        sweep_seconds=_cost(layout, model.counts),
        model=model,
        fingerprint=model.fingerprint(table),
        notes=records.notes + notes + mean.notes + regularity.notes,
        cautions=cautions + mean.cautions + regularity.cautions,
        facts=SkipTrackFacts([mean.design, regularity.design], layout.typical),
        layout=layout,
    )


def poisson_problem(model: PoissonSpec, table: pd.DataFrame, settings: Settings) -> Problem:
    """Check the lengths, and take the hyperparameters as given or estimate them."""
    records = read_records(model, table)
    tables.whole_numbers(records.length, model.outcome, "whole days for a Poisson model")
    cautions = records.cautions + check_lengths(records)
    layout = _layout(records, model.counts, settings)
    given = model.hyperparameters
    values, source = (list(given), "as given") if given else _empirical_bayes(model, layout)
    figures = "κ = {:.4g}, g = {:.4g}, a = {:.3g} and b = {:.3g}".format(*values)
    notes = [*records.notes, f"The hyperparameters are {figures}, {source}."]
    if (shown := len(layout.shown)) < layout.people:
        notes.append(f"The posterior holds the draws of {shown:,} people; subjects() covers all.")
    each = Variable(("subject",), most_monitored=MOST_MONITORED_PEOPLE)
    variables = {"subject_rate": each, "subject_skip": each, **SKIP_VARIABLES}
    tuned = cycles.poisson_kernel(model.counts)
    return PoissonProblem(
        model.sampler(tuned, variables, settings, discrete=model.counts > 1),
        cycles.poisson_data(layout, cycles.Hyperparameters(*values)),
        variables,
        {"subject": layout.labels(layout.shown), "watched_subject": layout.labels(layout.watched)},
        sweep_seconds=_cost(layout, model.counts),
        model=model,
        fingerprint=model.fingerprint(table),
        notes=notes,
        cautions=cautions,
        facts=PoissonFacts(values, layout.typical),
        layout=layout,
    )


def _empirical_bayes(model: PoissonSpec, layout: Layout) -> tuple[list[float], str]:
    """Estimate the hyperparameters, and say how."""
    from jaxbayes_kernels.cycles.hyperparameters import maximise

    # Sorted by their lengths, so that the order of the rows does not choose the sample.
    ranked = np.lexsort((layout.sizes, layout.means(layout.length)))
    chosen = ranked[evenly_spaced(layout.people, MOST_PEOPLE)]
    rows = bucket(len(chosen), 4, FEWEST_PEOPLE)
    # Those not chosen are counted in one more row, which is then dropped.
    row = np.full(layout.people, rows)
    row[chosen] = np.arange(len(chosen))
    lengths, column = np.unique(layout.length, return_inverse=True)
    lengths = np.resize(lengths, -(-len(lengths) // LENGTHS_STEP) * LENGTHS_STEP)
    frequencies = np.zeros((rows + 1, len(lengths)))
    np.add.at(frequencies, (row[layout.person], column), 1)
    estimate = program.host_call(maximise, "float64", model.counts)
    values = list(map(float, estimate(lengths, frequencies[:-1], float(model.penalty_sd))))
    among = f" on {len(chosen):,} of the people" if len(chosen) < layout.people else ""
    return values, f"estimated by penalised maximum marginal likelihood{among}, and then held fixed"


def _layout(records: Records, counts: int, settings: Settings) -> Layout:
    padded = None if settings.sampler == DISCRETE else partial(bucket, steps=SIZE_STEPS)
    return Layout(records, counts, padded)


def _cost(layout: Layout, counts: int) -> float:
    return 3e-5 + 8e-9 * len(layout.length) * (counts + 2)
