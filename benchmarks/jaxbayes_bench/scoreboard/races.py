"""Our margin over the best peer, from the tables on which the posteriors agree."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from statistics import median

from jaxbayes_bench.results import Result

# Our ESS/s over the best peer's. For a graph: our ESS in the time of one of BDgraph's sweeps.
TARGETS = {
    **dict.fromkeys(("logit", "probit", "cloglog", "bivariate"), 13),
    **{"copula": 6, "skiptrack": 100, "poisson": 40, "survival": 20, "var": 36, "var-means": 20},
}


@dataclass(frozen=True)
class Race:
    """Our results and one peer's on the tables of a case. It has none if it is not installed."""

    ours: list[Result]
    peer: list[Result]

    @property
    def target(self) -> int | None:
        """The margin that we aim at."""
        return TARGETS.get(self.ours[0]["workload"])

    @property
    def counted(self) -> list[Result]:
        """The peer's results that have a margin."""
        return [each for each in self.peer if _margin(each)]

    @property
    def margins(self) -> list[float]:
        """Our margin on each table that counts."""
        return [_margin(each) for each in self.counted]

    @property
    def margin(self) -> float:
        """Their median, or NaN."""
        return median(self.margins or [float("nan")])

    @property
    def left_out(self) -> Counter[str]:
        """The other tables, by the reason."""
        return Counter(each["agreement"] for each in self.peer if not _margin(each))


def races(results: list[Result]) -> list[Race]:
    """Pair our results on each case with those of the peer that comes nearest."""
    cases: dict[tuple[str, str], dict[str, list[Result]]] = defaultdict(lambda: defaultdict(list))
    for each in results:
        if "ess" in each or "ms_per_sweep" in each:
            cases[each["workload"], each["size"]][each["sampler"]].append(each)
    found = []
    for samplers in cases.values():
        ours = samplers.pop("jaxbayes")
        each_peer = [Race(ours, peer) for peer in samplers.values()] or [Race(ours, [])]
        found.append(min(each_peer, key=lambda race: (not race.counted, race.margin)))
    return found


def _margin(peer: Result) -> float:
    return float(peer.get("our_speedup") or peer.get("our_ess_per_sweep") or 0)
