"""A card's results as tables. A missed target is in bold."""

from collections.abc import Iterator
from operator import itemgetter

import pandas as pd

from jaxbayes_bench.card.sweeps import OPTIONS
from jaxbayes_bench.card.turns import CARD, CORE, CORES
from jaxbayes_bench.effective import AGREES, agreement
from jaxbayes_bench.results import Result, without_moments
from jaxbayes_bench.scoreboard.tables import case, figure

OVER_PEER, OVER_CORE = 10, 30


def compared(results: list[Result]) -> list[Result]:
    """Say how each posterior agrees with ours on one core, and drop what that was judged by."""
    plain = {case(each): each for each in results if each["place"] == CORE and "moments" in each}

    def verdict(result: Result) -> Result:
        judged = result["place"] == CARD and "moments" in result and case(result) in plain
        return agreement(plain[case(result)], result) if judged else {}

    return [without_moments(each) | verdict(each) for each in results]


def sweeps(own: list[Result]) -> dict[str, str]:
    """Give the milliseconds of a sweep and the seconds to compile it, and its launches."""
    row = {
        each["sampler"]: f"{figure(each['ms_per_sweep'])} ms ({figure(each['compile'])} s)"
        for each in own
    }
    launches = max(each.get("launches", 0) for each in own)
    return {name: row.get(name, "") for name in OPTIONS} | {"Launches": f"{launches:,}"}


def margins(own: list[Result]) -> dict[str, str]:
    """Set our best ESS/s on the card beside the peer's best, and beside ours on one core."""

    def best(place: str, ours: bool) -> Result | None:
        runs = [
            each
            for each in own
            if (each["place"], each["sampler"] == "jaxbayes") == (place, ours)
            and not (ours and each.get("agreement", AGREES) != AGREES)
        ]
        return max(runs, key=itemgetter("ess_per_second"), default=None)

    def speed(result: Result) -> str:
        return f"{figure(result['ess_per_second'])} ({result['run']['chains']:,})"

    if not (card := best(CARD, True)):
        return {}
    row = {"Our ESS/s (chains)": speed(card)}
    for name, other, target in (
        ("one core", best(CORE, True), OVER_CORE),
        ("the peer", best(CARD, False), OVER_PEER),
    ):
        if other:
            margin = card["ess_per_second"] / other["ess_per_second"]
            verdict, ratio = other.get("agreement", AGREES), figure(margin, margin < target, "×")
            row[name.capitalize()] = speed(other)
            row[f"Over {name}"] = ratio if verdict == AGREES else verdict
    return row


def crossover(own: list[Result]) -> dict[str, str]:
    """Give the seconds of a whole fit in each place, with and without compiling."""
    row = {}
    for place, name in ((CARD, "Card"), (CORES, "CPU")):
        for each in (each for each in own if each["place"] == place):
            seconds = each["seconds"]
            row[f"{name}, cold"] = figure(each["cold_seconds"], not each["converged"])
            row[f"{name}, compiled"] = figure(seconds["total"] - seconds["compile"])
    return row


ROWS = {each.__name__: each for each in (sweeps, margins, crossover)}


def tabulate(results: list[Result]) -> Iterator[pd.DataFrame]:
    """Lay out each section that has results, and then any failures."""
    for section, row in ROWS.items():
        own = [each for each in results if each["section"] == section and "error" not in each]
        if names := sorted(set(map(case, own))):
            yield pd.DataFrame(
                {"Workload": name} | row([each for each in own if case(each) == name])
                for name in names
            ).fillna("")
    if failed := [each for each in results if "error" in each]:
        yield pd.DataFrame(failed)[["workload", "size", "sampler", "place", "error"]]
