"""What is measured on a card. Each section's trials compile together."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Unpack

import jax

from jaxbayes.run.layout import ACCELERATOR_CHAINS
from jaxbayes.run.settings import SettingKeywords
from jaxbayes_bench.card.sweeps import OPTIONS, time_sweep
from jaxbayes_bench.card.turns import CARD, CORE, CORES, Trial
from jaxbayes_bench.measure import measure
from jaxbayes_bench.results import Result
from jaxbayes_bench.scoreboard.sections import GRAPH_DRAWS, SEED, Names
from jaxbayes_bench.suite import WORKLOADS
from jaxbayes_bench.workload import Case, PeerRun, Size, Turn

STUDIES: dict[str, Size] = {
    "copula": (2080, 105),
    "gaussian": (2080, 105),
    "logit": (17_600, 11),
    "skiptrack": (100,),
    "survival": (417, 1000),
    "var-means": (15, 90, 6),
}
# On the card: our chains and draws, and the peer's.
RACED: dict[str, tuple[list[tuple[int, int]], list[tuple[int, int]]]] = {
    "copula": ([(128, 150)], []),
    "logit": ([(32, 40_000), (256, 5000)], [(256, 1000), (2048, 500)]),
    "skiptrack": ([(256, 1000), (2048, 500)], [(256, 300), (2048, 300)]),
    "survival": ([(256, 300), (1024, 300)], [(1024, 100)]),
    "var-means": ([(256, 1000), (2048, 400)], [(2048, 200)]),
}
GROWING: tuple[tuple[str, Size], ...] = (
    ("copula", (2080, 105)),
    ("copula", (20_000, 50)),
    ("gaussian", (5000, 250)),
    ("logit", (1_000_000, 50)),
    ("app", (5000,)),
    ("app", (50_000,)),
    ("genome", (417, 54_675)),
    ("var-gaps", (200, 100, 20)),
)
MEMORY_GB = 16


def sweeps(chosen: Names) -> Iterator[Trial]:
    """Time a sweep under each choice of XLA's options."""
    for name in (each for each in STUDIES if each in chosen):
        case = Case(WORKLOADS[name], STUDIES[name], SEED)
        for options in OPTIONS:
            label = case.label() | {"sampler": options}
            yield Trial(CARD, label, partial(time_sweep, case, ACCELERATOR_CHAINS, options))


def margins(chosen: Names) -> Iterator[Trial]:
    """Race the best peer on the same card, and ourselves on one core."""
    for name in (each for each in RACED if each in chosen):
        case, (ours, theirs) = Case(WORKLOADS[name], STUDIES[name], SEED), RACED[name]
        yield _fitting(CORE, case, chains=4, draws=case.workload.draws or GRAPH_DRAWS)
        for chains, draws in ours:
            yield _fitting(CARD, case, chains=chains, draws=draws, memory_gb=MEMORY_GB)
        for chains, draws in theirs:
            label = case.label() | {"sampler": case.workload.peers[0].name}
            yield Trial(CARD, label, partial(_peer, case, chains, draws))


def crossover(chosen: Names) -> Iterator[Trial]:
    """Run default fits to convergence on the card, and on the CPU."""
    for name, size in (each for each in GROWING if each[0] in chosen):
        for place in (CARD, CORES):
            yield _fitting(place, Case(WORKLOADS[name], size, SEED))


def _fitting(place: str, case: Case, **settings: Unpack[SettingKeywords]) -> Trial:
    return Trial(place, case.label() | {"sampler": "jaxbayes"}, partial(_fit, case, settings))


def _fit(case: Case, settings: SettingKeywords, turn: Turn) -> Result:
    """Fit twice. The first fit is cut short, and gives the time to compile."""
    settings = settings | {"devices": jax.default_backend()}
    model, table = case.build()
    brief = settings | {"warmup": 4, "draws": 1, "progress": False}
    with warnings.catch_warnings(action="ignore"):
        short = model.fit(table, **brief)
    compared = "draws" in settings and case.workload.shares_posterior
    result = measure(case, settings, False, moments=compared, turn=turn)
    return result | {"cold_seconds": short.timing.compile + result["seconds"]["total"]}


def _peer(case: Case, chains: int, draws: int, turn: Turn) -> Result:
    run = PeerRun(chains, draws, 1, case.seed, turn)
    return case.workload.peers[0].measure(*case.build(), run)


SECTIONS = {each.__name__: each for each in (sweeps, margins, crossover)}
