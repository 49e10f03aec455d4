"""Running workloads over sizes and numbers of chains, beside their peers."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import pandas as pd

from jaxbayes.errors import InputError, require_known
from jaxbayes.parallel import usable_cores
from jaxbayes.run.settings import SettingKeywords
from jaxbayes_bench import cycles, graph, regression, survival, var
from jaxbayes_bench.effective import AGREES, agreement
from jaxbayes_bench.machine import in_fresh_process
from jaxbayes_bench.measure import measure_each, measure_peer
from jaxbayes_bench.results import Result
from jaxbayes_bench.workload import Case, PeerRun, Size, Workload

FAMILIES = graph, regression, cycles, survival, var
TIMED = [workload for family in FAMILIES for workload in family.WORKLOADS]
UNTUNED = [workload for family in FAMILIES for workload in family.UNTUNED]
WORKLOADS = {workload.name: workload for workload in (*TIMED, *UNTUNED)}
QUICK = [
    replace(WORKLOADS[name], sizes=WORKLOADS[name].sizes[:1], draws=250)
    for name in ("copula", "logit", "app", "survival", "var-means")
]


def parse_size(text: str, workload: Workload) -> Size:
    """Read a size such as 2080x105."""
    if not re.fullmatch("x".join([r"\d+"] * len(workload.axes)), text):
        raise InputError(f"A size of {workload.name} is {'x'.join(workload.axes)}, not {text!r}.")
    return tuple(map(int, text.split("x")))


def cases(
    names: Sequence[str] | None, usual: Sequence[Workload], sizes: Sequence[str] | None, seed: int
) -> list[Case]:
    """List the named workloads or else the `usual` ones, at the given sizes or else their own."""
    chosen = [WORKLOADS[require_known(name, WORKLOADS, "workload")] for name in names or ()]
    return [
        Case(workload, size, seed)
        for workload in chosen or usual
        for size in [parse_size(text, workload) for text in sizes or ()] or workload.sizes
    ]


def race(
    cases: Sequence[Case], runs: list[SettingKeywords], blocks: bool, peers: bool
) -> Iterator[Result]:
    """Measure jaxbayes on a workload's tables under each of the run settings, then each peer.

    A peer's result says how our last run on that table compares with it.
    """
    for settings in runs:
        yield from (ours := in_fresh_process(measure_each, cases, settings, blocks))
    asked = [
        PeerRun(each["run"]["chains"], each["run"]["draws"], usable_cores(), each["seed"])
        for each in ours
    ]
    for peer in cases[0].workload.peers if peers else ():
        label = cases[0].label() | {"sampler": peer.name, "version": peer.version()}
        if not label["version"]:
            yield label
            continue
        theirs = in_fresh_process(measure_peer, cases, peer, asked)
        for our, their in zip(ours, theirs, strict=True):
            yield label | {"seed": our["seed"]} | their | _versus(our, their)


def _versus(ours: Result, peer: Result) -> Result:
    if "ms_per_sweep" in peer:
        return {"our_ess_per_sweep": ours["ess_per_second"] * peer["ms_per_sweep"] / 1e3}
    versus = agreement(ours, peer)
    if versus["agreement"] == AGREES:
        versus["our_speedup"] = ours["ess_per_second"] / peer["ess_per_second"]
    return versus


def tabulate(results: list[Result]) -> pd.DataFrame:
    """Lay results out for reading."""

    def row(result: Result) -> dict[str, str]:
        seconds, run = result.get("seconds", {}), result.get("run", {})
        figures = {
            "chains": (run.get("chains"), "d"),
            "compile s": (seconds.get("compile"), ".1f"),
            "run s": (seconds.get("running"), ".2f"),
            "ms/sweep": (result.get("ms_per_sweep"), ".3g"),
            "ESS": (result.get("ess"), ".0f"),
            "ESS/s": (result.get("ess_per_second"), ".0f"),
            "our speed-up": (result.get("our_speedup"), ".1f"),
            "posterior": (result.get("agreement"), ""),
            "largest z": (result.get("largest_z"), ".1f"),
            "our ESS/sweep": (result.get("our_ess_per_sweep"), ".1f"),
            "peak MB": (result.get("peak_mb"), ".0f"),
            "converged": (result.get("converged"), ""),
        }
        detail = run.get("sampler") or result["version"] or "not installed"
        blocks = ", ".join(f"{name} {ms:.2g}" for name, ms in result.get("block_ms", {}).items())
        cells = {"workload": result["workload"], "size": result["size"]}
        cells["sampler"] = f"{result['sampler']} ({detail})"
        for name, (value, spec) in figures.items():
            cells[name] = "" if value is None else format(value, spec)
        return cells | {"ms by block": blocks}

    table = pd.DataFrame(map(row, results))
    return table.loc[:, (table != "").any()]
