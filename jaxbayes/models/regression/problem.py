"""From a table to the job of sampling it."""

from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from jaxbayes.data import tables
from jaxbayes.data.formulas import Design
from jaxbayes.data.formulas.priors import linear_predictor
from jaxbayes.data.tables import Positions, Values
from jaxbayes.models.base import Facts, Problem
from jaxbayes.models.base.numpyro_backend import NUTS
from jaxbayes.models.regression.data import Sample
from jaxbayes.models.regression.spec import RegressionSpec
from jaxbayes.parallel import in_parallel
from jaxbayes.run.settings import Settings
from jaxbayes.run.variables import Draws, Variable
from jaxbayes_kernels.regression import regression_data, regression_target
from jaxbayes_kernels.shapes import bucket
from jaxbayes_kernels.smooth import pad_rows, smooth_sampler

# A weight multiplies its row's rounding error. Past this norm that could move an acceptance ratio.
FLOAT32_WEIGHT_NORM = 2e4
# NUTS sums the log-likelihood itself, not differences from the mode, and loses its digits sooner.
FLOAT32_NUTS_PEOPLE = 50_000
MOST_DENSE_MASS_TERMS = 100
# This tail ESS puts an interval's ends within about 0.03 sd. Larger tables ask for less.
STEADY_ESS, STEADY_ROWS, STEADY_CELLS = 10_000, 20_480, 2**21
WHITENED_AT_ONCE = 16_384


@dataclass(frozen=True)
class RegressionFacts(Facts):
    """The design of each formula."""

    designs: list[Design]


class RegressionProblem(Problem):
    """A regression, whose sampler records whitened positions."""

    def in_user_units(self, draws: Draws) -> Draws:
        """Map positions in float64: beside a term such as a year, float32 blurs the intercept."""
        maps = self.data.shared.to_named
        return {name: np.tensordot(draws["position"], maps[name], (-1, -1)) for name in maps}


def build(model: RegressionSpec, table: pd.DataFrame, settings: Settings) -> RegressionProblem:
    """Check the outcomes, whiten the designs and merge identical rows."""
    likelihood, sample = model.likelihood, model.read_sample(table)
    default = replace(likelihood.default_prior(sample), raw_sd=model.prior_sd)
    priors = [replace(default, own=getattr(model, name)) for name in model.formulas.values()]
    predictors = [
        linear_predictor(text, table, sample.kept, prior, sample.row_weights)
        for text, prior in zip(model.predictor_texts(), priors, strict=True)
    ]
    designs, matrices, coordinates, notes, doubts = zip(*predictors, strict=True)
    sample = replace(sample, designs=designs, matrices=matrices)
    cautions = [*likelihood.cautions(sample), *chain(*doubts)]
    chosen, weights = _collapse(sample)
    many = settings.sampler == NUTS and weights.sum() > FLOAT32_NUTS_PEOPLE
    heavy = np.linalg.norm(weights) > FLOAT32_WEIGHT_NORM
    dtype = settings.precision("float64" if many or heavy else "float32")
    rows, outcomes = sample.row[chosen], list(sample.outcomes[:, chosen].astype(float))
    whitened = [_whitened(own.matrix, own.coordinates.to_coef, rows, dtype) for own in predictors]
    to_coef, mean, sd = zip(*likelihood.kernel.by_predictor(coordinates), strict=True)
    maps = likelihood.by_variable(block_diag(*to_coef), designs)
    data = regression_data(whitened, outcomes, np.hstack(mean), np.hstack(sd), weights, maps)
    size, cells = len(data.start), len(weights) * len(data.start)
    axes = likelihood.axes(designs)
    variables = {"position": Variable(("axis",), headline=False)}
    variables |= {name: Variable(tuple(own)) for name, own in axes.items()}
    target = regression_target(likelihood.name)
    tuned = smooth_sampler(target, always_hmc=settings.sampler == "chees")
    return RegressionProblem(
        kernel=model.sampler(tuned, variables, settings, dense_mass=size <= MOST_DENSE_MASS_TERMS),
        data=data,
        variables=variables,
        coords={"axis": range(size)} | {dim: own[dim] for own in axes.values() for dim in own},
        dtype=dtype,
        sweep_seconds=3e-5 + 4e-9 * cells,
        steady_ess=STEADY_ESS * min(1, STEADY_ROWS / len(weights), STEADY_CELLS / cells) ** 2,
        model=model,
        fingerprint=model.fingerprint(table),
        notes=[*sample.notes, *chain(*notes)],
        cautions=[*tables.left_out(sample.gaps, sample.kept), *cautions],
        facts=RegressionFacts(list(designs)),
    )


def _collapse(sample: Sample) -> tuple[Positions, Values]:
    """Choose one of each set of identical observations, with their total weight, and pad them."""
    rng = np.random.default_rng(0)

    def projected(matrix: Values) -> Values:
        sizes = np.maximum(matrix.max(0), -matrix.min(0))
        return matrix @ (rng.normal(size=(len(sizes), 2)) / sizes[:, None])

    # Two random projections tell rows apart as surely as all their columns do.
    keys = np.asarray(sum(map(projected, sample.matrices)))[sample.row]
    keys += sample.outcomes.T @ rng.normal(size=(len(sample.outcomes), 2))
    chosen, weights, size = np.arange(len(keys)), sample.weights, pad_rows(len(keys))
    # Sizes go in powers of two, so that similar tables share compiled code. Sorting one key shows
    # at a tenth of the cost when too few rows are alike for that.
    if pad_rows(bucket(1 + int(np.count_nonzero(np.diff(np.sort(keys[:, 0])))))) < size:
        kind, distinct = pd.factorize(keys[:, 0] + 1j * keys[:, 1])
        chosen, weights = np.unique(kind, return_index=True)[1], np.bincount(kind, weights)
        size = pad_rows(bucket(len(distinct)))
    return np.pad(chosen, (0, size - len(chosen))), np.pad(weights, (0, size - len(chosen)))


def _whitened(matrix: Values, to_coef: Values, rows: Positions, dtype: str) -> Values:
    """Give term × row in the sampler's coordinates, with no whole copy in float64."""
    design = np.empty((matrix.shape[1], len(rows)), dtype)

    def fill(start: int) -> None:
        block = slice(start, start + WHITENED_AT_ONCE)
        design[:, block] = to_coef.T @ matrix[rows[block]].T

    in_parallel(fill, range(0, len(rows), WHITENED_AT_ONCE))
    return design
