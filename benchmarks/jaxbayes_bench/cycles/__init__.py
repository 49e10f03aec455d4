"""Workloads of the models of menstrual cycles."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from jaxbayes.models.cycles import PoissonSkipTrack, SkipTrack
from jaxbayes_bench.jags import Arrays, Jags
from jaxbayes_bench.numpyro_peer import NumPyroSampler, Written
from jaxbayes_bench.outputs import TABLE, Outputs
from jaxbayes_bench.workload import Size, Workload

type Cycles = SkipTrack | PoissonSkipTrack

DRAWS = 20_000
SKIPS = "total_skips", "subject_skips"
MONITORED = "mean_coef", "regularity_coef", "subject_sd", "phi", "skip_prob", *SKIPS
APP_CYCLES = 2_000_000 / 186_000
DEVOTED_SHARE, DEVOTED_CYCLES = 0.002, (100, 500)


def example(model: Cycles, size: Size, seed: int) -> tuple[Cycles, pd.DataFrame]:
    """Simulate the R package's example, with seven cycles a person."""
    return model, model.simulate(size[0], seed=seed).table


def app(model: Cycles, size: Size, seed: int) -> tuple[Cycles, pd.DataFrame]:
    """Simulate an app's users, a few of whom have logged hundreds of cycles."""
    (people,), rng = size, np.random.default_rng(seed)
    devoted = math.ceil(DEVOTED_SHARE * people)
    sizes = rng.integers(*DEVOTED_CYCLES, devoted)
    others = people - devoted
    shares = rng.dirichlet(np.full(others, 2))
    rest = 1 + rng.multinomial(round(APP_CYCLES * people) - sizes.sum() - others, shares)
    return model, model.simulate(people, rng.permutation([*sizes, *rest]).tolist(), seed=seed).table


def _jags_inputs(model: SkipTrack, table: pd.DataFrame) -> tuple[Arrays, Arrays]:
    data = model.numpyro_data(table)
    y, owner, level = data.log_length[0], data.slabs.owner[0], data.guess[0]
    given = {
        "y": y,
        "owner": owner + 1,
        "first": np.searchsorted(owner, data.watched) + 1,
        "last": np.searchsorted(owner, data.watched, "right"),
        "people": len(level),
        "weights": data.priors.skip_prob,
        "log_count": np.log(np.arange(1, model.counts + 1)),
    }
    start = {
        "count": np.exp(y - level[owner]).round().clip(1, model.counts),
        "level": level,
        "precision": np.full(len(level), 200),
        "subject_sd": 0.1,
    }
    return given, start


def _summed(model: Cycles) -> Written:
    # Our own runs should not pay for importing NumPyro.
    from jaxbayes_bench.cycles.summed import summed

    return summed(model)


PEOPLE = "subject_rate", "subject_skip", *SKIPS
# Past these rows the race is no longer one of small tables, and would take minutes.
NUTS = NumPyroSampler(
    MONITORED, _summed, warmup=300, warmup_depth=5, most_draws=4000, most_rows=10_000
)
GIBBS = NumPyroSampler(MONITORED, discrete=True, warmup=200, most_draws=1000)
# A short run can miss a person's rarer mode, and then overstates the ESS many times.
JAGS = Jags(Path(__file__).with_name("skiptrack.jags"), _jags_inputs, MONITORED, 300, DRAWS)
SKIPTRACK_PEERS = NUTS.peer(), GIBBS.peer(contends=False), JAGS.peer()
POISSON_PEERS = (
    replace(NUTS, sites=PEOPLE).peer(),
    replace(GIBBS, sites=PEOPLE).peer(contends=False),
)
OUTPUTS: Outputs = {"cycles": (), "subjects": (), "predict": (TABLE, 20)}
ADJUSTED = SkipTrack(mean="~ age + stress", regularity="~ age", max_skips=6)
AXES, EXAMPLE, TRACKERS = ("people",), ((100,),), ((40,), (12_000,))

_workload = partial(Workload, outputs=OUTPUTS)
WORKLOADS = (
    _workload("skiptrack", AXES, EXAMPLE, partial(example, SkipTrack()), SKIPTRACK_PEERS, DRAWS),
    _workload("poisson", AXES, EXAMPLE, partial(example, PoissonSkipTrack()), POISSON_PEERS, DRAWS),
    _workload("app", AXES, ((5000,),), partial(app, SkipTrack())),
)
UNTUNED = (
    _workload("trackers", AXES, TRACKERS, partial(app, ADJUSTED), SKIPTRACK_PEERS[:1]),
    _workload(
        "trackers-poisson", AXES, TRACKERS, partial(app, PoissonSkipTrack()), POISSON_PEERS[:1]
    ),
)
