"""Each model's distribution of a person's next cycle, in whole days."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
from jaxtyping import Array, PyTree
from scipy.special import gammaln, xlogy

from jaxbayes.data.formulas.priors import Coordinates
from jaxbayes.data.tables import Positions, Values
from jaxbayes.models.cycles.data import Records, spread_identical
from jaxbayes.models.cycles.packing import Layout, skiptrack_data
from jaxbayes.models.cycles.problem import PoissonFacts, SkipTrackFacts
from jaxbayes.parallel import in_parallel
from jaxbayes.run import program
from jaxbayes_kernels import following
from jaxbayes_kernels.cycles import Hyperparameters, Priors, people, poisson_data
from jaxbayes_kernels.cycles.model import Population
from jaxbayes_kernels.draws.keys import derive_key
from jaxbayes_kernels.shapes import bucket

# People are drawn in several chains, which share the cores. Very many people get fewer draws.
CHAINS, DRAWS, FEWER_DRAWS, MANY_PEOPLE = 4, 1000, 256, 2000
# Someone with several modes is slow to follow the widely varying draws of a small fit.
SWEEPS_TIMES_PEOPLE = 3000
BATCH = 128
# Small histories are all padded to this many people and cycles, and share their compiled code.
FEWEST_PLACES = 256
GRID_POINTS = 384
SHORTEST, LONGEST = 1 / 6, 5


class PopulationDraws(NamedTuple):
    """Draws of what all people share in SkipTrack, named as its variables are."""

    mean_coef: Values
    regularity_coef: Values
    subject_sd: Values
    phi: Values
    skip_prob: Values


class Forecast(NamedTuple):
    """Joint probabilities with no period logged so far, as person × length from 0 days."""

    recorded: Values
    true: Values
    unskipped: Values


# From some people, and the days that have passed for each.
type Forecaster = Callable[[slice, Positions], Forecast]


def draw_count(records: Records) -> int:
    """Count the draws that each of these people gets."""
    return DRAWS if len(records.subjects) <= MANY_PEOPLE else FEWER_DRAWS


def lognormal(
    table: pd.DataFrame,
    records: Records,
    facts: SkipTrackFacts,
    priors: Priors,
    population: PopulationDraws,
    fitted_people: int,
) -> Forecaster:
    """Draw each person given each draw of the population."""
    mean, regularity, subject_sd, phi, skip_prob = population
    draws, counts = skip_prob.shape
    layout, log_grid = _setting(records, counts, facts.typical)
    designs = [(design, design.rows(table, records.usable)) for design in facts.designs]
    sizes = (len(design.names) for design in facts.designs)
    raw = [Coordinates(np.eye(size), np.zeros(size), np.ones(size)) for size in sizes]
    data = skiptrack_data(layout, spread_identical(records)[0], designs, raw, priors)
    level, precision = _draw(
        layout,
        people.skiptrack_people,
        Population._make([mean, np.column_stack([regularity, np.log(phi)]), subject_sd, skip_prob]),
        data._replace(watched=data.watched[:0]),
        following.sweeps_a_draw(SWEEPS_TIMES_PEOPLE / fitted_people),
    )
    average, _, latest = layout.by_person(designs[0][1])
    level = level + (latest - average) @ mean.T
    spans = np.arange(1, counts + 1)[:, None]
    edges = np.arange(-0.5, counts * np.exp(log_grid[-1]) + 1)

    def forecast(some: slice, elapsed: Positions) -> Forecast:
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


def poisson(records: Records, facts: PoissonFacts, counts: int) -> Forecaster:
    """Draw each person given the hyperparameters, and weigh a grid of rates by those draws."""
    (layout, log_grid), draws = _setting(records, counts, facts.typical), draw_count(records)
    data = poisson_data(layout, Hyperparameters(*facts.hyperparameters))
    data = data._replace(shown=data.shown[:0], watched=data.watched[:0])
    sampler, sweeps = people.poisson_people(counts), following.FEWEST_SWEEPS
    rate, propensity = _draw(layout, sampler, np.arange(draws), data, sweeps)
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

    def forecast(some: slice, elapsed: Positions) -> Forecast:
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


def _setting(records: Records, counts: int, typical: float) -> tuple[Layout, Values]:
    layout = Layout(records, counts, partial(bucket, least=FEWEST_PLACES), typical)
    return layout, np.log(np.geomspace(SHORTEST * typical, LONGEST * typical, GRID_POINTS))


def _draw(
    layout: Layout, sampler: Callable[..., Array], by_draw: PyTree, data: PyTree, sweeps: int
) -> Values:
    """Return both of each person's parameters, as 2 × person × draw."""

    def chain(number: int) -> Values:
        own = jax.tree.map(lambda leaf: np.split(leaf, CHAINS)[number], by_draw)
        return program.host_call(_seeded, "float32", sampler)(number, own, data, sweeps)

    draws = np.concatenate(in_parallel(chain, range(CHAINS)))
    slab, slot = np.divmod(layout.packing.person_at, draws.shape[-1])
    return draws[:, slab, :, slot].transpose(2, 0, 1)


def _between(values: Values, grid: Values) -> tuple[Positions, Values]:
    """Locate values on an even grid: the point below each, and its share of the way to the next."""
    place = np.clip((values - grid[0]) / (grid[1] - grid[0]), 0, len(grid) - 1)
    below = np.minimum(place.astype(np.intp), len(grid) - 2)
    return below, place - below


def _seeded(sampler: Callable[..., Array], chain: Array, *inputs: PyTree) -> Array:
    return sampler(derive_key(0, chain), *inputs)
