"""Each model's distribution of a person's next cycle, in whole days."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import gammaln, xlogy

from jaxbayes.data.formulas.priors import Coordinates
from jaxbayes.data.tables import Values
from jaxbayes.models.cycles import checks, packing
from jaxbayes.models.cycles.data import Records
from jaxbayes.parallel import in_parallel
from jaxbayes.run import program
from jaxbayes_kernels import following
from jaxbayes_kernels.cycles import people, poisson_data
from jaxbayes_kernels.cycles.model import Population
from jaxbayes_kernels.cycles.poisson import Hyperparameters
from jaxbayes_kernels.draws.keys import derive_key
from jaxbayes_kernels.shapes import bucket

if TYPE_CHECKING:
    from jaxbayes.models.cycles.fit import CycleFit, PoissonFit, SkipTrackFit

# People are drawn in several chains, which share the cores. Very many people get fewer draws.
CHAINS, DRAWS, FEWER_DRAWS, MANY_PEOPLE = 4, 1000, 256, 2000
# Someone with several modes is slow to follow the widely varying draws of a small fit.
SWEEPS_TIMES_PEOPLE = 3000
BATCH = 128
# Small histories are all padded to this many people and cycles, and share their compiled code.
FEWEST_PLACES = 256
NOBODY: Any = None
GRID_POINTS = 384
SHORTEST, LONGEST = 1 / 6, 5


class Forecast(NamedTuple):
    """Joint probabilities with no period logged so far, as person × length from 0 days."""

    recorded: Values
    true: Values
    unskipped: Values


# From some people, and the days that have passed for each.
type Forecaster = Callable[[slice, NDArray[np.intp]], Forecast]


def lognormal(fit: "SkipTrackFit", table: pd.DataFrame, records: Records) -> Forecaster:
    """Draw each person given each of some draws of the population."""
    layout, log_grid, draws = _setting(fit, records)
    designs = [(design, design.rows(table, records.usable)) for design in fit.designs]
    raw = [
        Coordinates(np.eye(n), np.zeros(n), np.ones(n))
        for n in (len(each.names) for each in fit.designs)
    ]
    length = checks.spread_identical(records)[0]
    data = packing.skiptrack_data(layout, length, designs, raw, fit.model.kernel_priors)
    chosen = np.resize(fit.spread_draws(draws), draws)
    mean, steady, phi, subject_sd, skip_prob = (
        fit.draws(name)[chosen]
        for name in ("mean_coef", "regularity_coef", "phi", "subject_sd", "skip_prob")
    )
    shared: Any = mean, np.column_stack([steady, np.log(phi)]), subject_sd, skip_prob
    level, precision = _draw(
        layout,
        (people.skiptrack_people,),
        Population(*shared),
        data._replace(watched=NOBODY),
        following.sweeps_a_draw(SWEEPS_TIMES_PEOPLE / fit.idata["subjects"].sizes["subject"]),
    )
    average, _, latest = layout.by_person(designs[0][1])
    level = level + (latest - average) @ mean.T
    spans = np.arange(1, fit.model.counts + 1)[:, None]
    edges = np.arange(-0.5, fit.model.counts * np.exp(log_grid[-1]) + 1)

    def forecast(some: slice, elapsed: NDArray[np.intp]) -> Forecast:
        # The last batch is filled up, so that it is not compiled again.
        own = (np.resize(each[some], (BATCH, draws)) for each in (level, precision))
        survival = program.host_call(people.lognormal_survival, "float32")
        longer = survival(*own, skip_prob, log_grid)[: len(elapsed)].astype(float)
        # What lies beyond the grid counts as lying at its ends.
        longer[..., 0], longer[..., -1] = skip_prob.mean(0, dtype=float), 0
        longer = np.minimum.accumulate(longer, 2)

        def beyond(days: Values) -> Values:
            below, share = _between(np.log(np.maximum(days, 1e-9)), log_grid)
            take = partial(np.take_along_axis, longer, axis=2)
            return np.asarray(take(below) * (1 - share) + take(below + 1) * share)

        waiting = beyond((elapsed[:, None, None] + 0.5) / spans)
        true_edges = edges[None, None, : int(np.exp(log_grid[-1])) + 3]
        recorded, true = (
            -np.diff(np.minimum(beyond(days), waiting).sum(1))
            for days in ((edges / spans)[None], true_edges)
        )
        return Forecast(recorded, true, waiting[:, 0, 0])

    return forecast


def poisson(fit: "PoissonFit", records: Records) -> Forecaster:
    """Draw each person given the hyperparameters, and weigh a grid of rates by those draws."""
    layout, log_grid, draws = _setting(fit, records)
    counts = fit.model.counts
    data = poisson_data(layout, Hyperparameters(**fit.hyperparameters))
    rate, propensity = _draw(
        layout,
        (people.poisson_people, counts),
        np.arange(draws),
        data._replace(shown=NOBODY, watched=NOBODY),
        following.sweeps_a_draw(0),
    )
    # The chance of each number of days in 0 to `counts` cycles, at each rate of the grid.
    days = np.arange(int(counts * np.exp(log_grid[-1]) * 1.2) + 30)
    means = np.arange(counts + 1)[:, None, None] * np.exp(log_grid)[:, None]
    exactly = np.exp(xlogy(days, means) - means - gammaln(days + 1))
    at_least = exactly[:-1, :, ::-1].cumsum(2)[..., ::-1]
    true_days = days[: int(np.exp(log_grid[-1]) * 1.2) + 30]

    @lru_cache(maxsize=4)
    def first_cycle(passed: int) -> Values:
        # The cycles after the first must make up the rest of the wait.
        rest = at_least[..., np.clip(passed + 1 - true_days, 0, days[-1])]
        return np.asarray(rest * exactly[1][:, true_days])

    def forecast(some: slice, elapsed: NDArray[np.intp]) -> Forecast:
        chances = np.exp(np.log(propensity[some, None], dtype=float) * np.arange(counts)[:, None])
        chances /= chances.sum(1, keepdims=True) * draws
        below, share = _between(np.log(rate[some, None]), log_grid)
        cell = GRID_POINTS * np.arange(len(elapsed) * counts).reshape(-1, counts, 1) + below
        weights = np.bincount(
            np.ravel([cell, cell + 1]),
            np.ravel([chances * (1 - share), chances * share]),
            len(elapsed) * counts * GRID_POINTS,
        ).reshape(len(elapsed), counts, -1)
        waiting = days > elapsed[:, None]
        true = np.zeros((len(elapsed), len(true_days)))
        for passed in np.unique(elapsed):
            true[elapsed == passed] = np.tensordot(weights[elapsed == passed], first_cycle(passed))
        unskipped = (weights[:, 0] @ exactly[1] * waiting).sum(1)
        # Most of the grid is beyond everyone's rates.
        used = weights.any(0)
        return Forecast(weights[:, used] @ exactly[1:][used] * waiting, true, unskipped)

    return forecast


def _setting(fit: "CycleFit", records: Records) -> tuple[packing.Layout, Values, int]:
    typical = fit.facts["typical"]
    layout = packing.Layout(
        records, fit.model.counts, partial(bucket, least=FEWEST_PLACES), typical
    )
    log_grid = np.log(np.geomspace(SHORTEST * typical, LONGEST * typical, GRID_POINTS))
    return layout, log_grid, DRAWS if layout.people <= MANY_PEOPLE else FEWER_DRAWS


def _draw(
    layout: packing.Layout, sampler: tuple[Any, ...], by_draw: Any, data: Any, sweeps: int
) -> Any:
    """Return both of each person's parameters, as 2 × person × draw."""

    def chain(number: int) -> Any:
        own = jax.tree.map(lambda leaf: np.split(leaf, CHAINS)[number], by_draw)
        return program.host_call(_seeded, "float32", *sampler)((number, own, data, sweeps))

    draws = np.concatenate(in_parallel(chain, range(CHAINS)))
    slab, slot = np.divmod(layout.packing.person_at, draws.shape[-1])
    return draws[:, slab, :, slot].transpose(2, 0, 1)


def _between(values: Values, grid: Values) -> tuple[NDArray[np.intp], Values]:
    """Locate values on an even grid: the point below each, and its share of the way to the next."""
    place = np.clip((values - grid[0]) / (grid[1] - grid[0]), 0, len(grid) - 1)
    below = np.minimum(place.astype(np.intp), len(grid) - 2)
    return below, place - below


def _seeded(function: Callable[..., Any], *arguments: Any) -> Any:
    *fixed, (chain, *inputs) = arguments
    return function(*fixed, derive_key(0, chain), *inputs)
