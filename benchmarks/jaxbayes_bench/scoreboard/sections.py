"""What the scoreboard measures."""

from collections.abc import Container, Iterator
from dataclasses import replace

from jaxbayes.parallel import usable_cores
from jaxbayes.run.settings import SettingKeywords
from jaxbayes_bench import suite
from jaxbayes_bench.machine import in_fresh_process, on_cores
from jaxbayes_bench.measure import measure
from jaxbayes_bench.results import Result
from jaxbayes_bench.steps import count_steps
from jaxbayes_bench.suite import UNTUNED, WORKLOADS
from jaxbayes_bench.waits import measure_waits
from jaxbayes_bench.workload import Case, Size

type Names = Container[str]

# No sampler was tuned on the tables of this seed, or of those that follow it.
SEED = 2027
TABLES = 5
RACED: tuple[tuple[str, Size], ...] = (
    ("copula", (2080, 105)),
    *((name, (17_600, 11)) for name in ("logit", "probit", "cloglog", "bivariate")),
    ("separated", (79,)),
    ("skiptrack", (100,)),
    ("poisson", (100,)),
    ("survival", (417, 1000)),
    ("var", (25, 26, 3)),
    ("var", (15, 90, 6)),
    ("var-means", (25, 26, 3)),
)
# A graph otherwise runs until its worst edge converges, which the measure does not need.
GRAPH_DRAWS = 600
LARGEST = {
    "gaussian": (5000, 500),
    "logit": (1_000_000, 50),
    "app": (186_000,),
    "genome": (417, 54_675),
    "var-gaps": (200, 100, 20),
}
# A workload, what grows, its sizes, and the draws to time. A last number is that of the chains.
GROWTH: tuple[tuple[str, str, list[Size], int], ...] = (
    ("copula", "rows", [(2000, 20, 2), (20_000, 20, 2)], 100),
    ("copula", "items", [(2000, 50, 2), (2000, 500, 2)], 10),
    ("copula", "chains", [(500, 20, 4), (500, 20, 40)], 100),
    ("gaussian", "items", [(5000, 50, 2), (5000, 500, 2)], 10),
    ("logit", "rows", [(50_000, 11, 2), (500_000, 11, 2)], 4000),
    ("logit", "terms", [(50_000, 11, 2), (50_000, 110, 2)], 4000),
    ("app", "people", [(5000, 2), (50_000, 2)], 100),
    ("app", "chains", [(500, 4), (500, 40)], 400),
    ("poisson", "people", [(5000, 2), (50_000, 2)], 100),
    ("genome", "patients", [(400, 1000, 2), (4000, 1000, 2)], 100),
    ("genome", "features", [(400, 2000, 2), (400, 20_000, 2)], 100),
    ("var-gaps", "people", [(100, 50, 5, 2), (1000, 50, 5, 2)], 100),
    ("var-gaps", "days", [(100, 50, 5, 2), (100, 500, 5, 2)], 100),
    ("var-gaps", "series", [(50, 100, 3, 2), (50, 100, 30, 2)], 40),
)
GROWTH_WARMUP = 20
# A size and the draws, for the comparison of one core with all.
SHARED_AMONG_CORES = {
    "copula": ((2080, 40), 300),
    "logit": ((17_600, 11), 100_000),
    "app": ((5000,), 1000),
    "survival": ((417, 1000), 1000),
    "var-means": ((15, 90, 6), 10_000),
}
COUNTED = "copula", "gaussian", "logit", "skiptrack", "poisson", "survival", "var-means"


def speed(seed: int, chosen: Names) -> Iterator[Result]:
    """Race each model's best peer on one core, over several tables."""
    with on_cores(1):
        for name, size in (each for each in RACED if each[0] in chosen):
            whole = WORKLOADS[name]
            workload = replace(whole, peers=tuple(each for each in whole.peers if each.contends))
            cases = [Case(workload, size, seed + table) for table in range(TABLES)]
            yield from suite.race(cases, [{"draws": workload.draws or GRAPH_DRAWS}], False, True)


def waits(seed: int, chosen: Names) -> Iterator[Result]:
    """Time whole processes and each output, on tables unlike the source studies'."""
    for workload in (each for each in UNTUNED if each.name in chosen):
        for size in workload.sizes:
            yield measure_waits(Case(workload, size, seed), True)


def largest(seed: int, chosen: Names) -> Iterator[Result]:
    """Run the largest tables to convergence."""
    for name, size in (each for each in LARGEST.items() if each[0] in chosen):
        own = WORKLOADS[name].outputs
        outputs = {each: own[each] for each in own if each in ("loo", "predict")}
        workload = replace(WORKLOADS[name], outputs=outputs)
        yield in_fresh_process(measure, Case(workload, size, seed), {}, False, True)


def growth(seed: int, chosen: Names) -> Iterator[Result]:
    """Time a sweep on one core, before and after one dimension grows tenfold."""
    with on_cores(1):
        for name, axis, sizes, draws in (each for each in GROWTH if each[0] in chosen):
            for *size, chains in sizes:
                settings = SettingKeywords(chains=chains, draws=draws, warmup=GROWTH_WARMUP)
                yield _measured(name, tuple(size), seed, settings) | {"grows": axis}


def cores(seed: int, chosen: Names) -> Iterator[Result]:
    """Run the same chains on one core and on all."""
    for name, (size, draws) in (each for each in SHARED_AMONG_CORES.items() if each[0] in chosen):
        with on_cores(1):
            alone = _measured(name, size, seed, {"chains": 4, "draws": draws})
        together = _measured(name, size, seed, {"chains": 4, "draws": draws})
        yield together | {"cores": usable_cores(), "on_one_core": alone["seconds"]}


def steps(seed: int, chosen: Names) -> Iterator[Result]:
    """Count the sequential steps of a sweep."""
    for name in (each for each in COUNTED if each in chosen):
        yield in_fresh_process(count_steps, Case(WORKLOADS[name], WORKLOADS[name].sizes[-1], seed))


def _measured(name: str, size: Size, seed: int, settings: SettingKeywords) -> Result:
    return in_fresh_process(measure, Case(WORKLOADS[name], size, seed), settings, False)


SECTIONS = {each.__name__: each for each in (speed, waits, largest, growth, cores, steps)}
