"""Running workloads over sizes and numbers of chains, beside their peers."""

import re
from collections.abc import Iterator
from typing import Any

import pandas as pd

from jaxbayes.errors import InputError
from jaxbayes.run.layout import usable_cores
from jaxbayes_bench import graph
from jaxbayes_bench.machine import in_fresh_process
from jaxbayes_bench.measure import measure
from jaxbayes_bench.workload import Result, Size, Workload

WORKLOADS = {workload.name: workload for workload in graph.WORKLOADS}


def parse_size(text: str, workload: Workload) -> Size:
    """Read a size such as 2080x105."""
    if not re.fullmatch("x".join([r"\d+"] * len(workload.axes)), text):
        raise InputError(f"A size of {workload.name} is {'x'.join(workload.axes)}, not {text!r}.")
    return tuple(map(int, text.split("x")))


def run_case(
    workload: Workload, size: Size, runs: list[dict[str, Any]], blocks: bool, peers: bool
) -> Iterator[Result]:
    """Measure jaxbayes under each of the run settings, then each peer, one at a time."""
    case = {"workload": workload.name, "size": "x".join(map(str, size))}
    for settings in runs:
        figures = in_fresh_process(measure, workload, size, settings, blocks)
        yield case | {"sampler": "jaxbayes"} | figures
    for peer in workload.peers if peers else ():
        version = peer.version()
        model, table = workload.build(size, runs[0]["seed"])
        figures = peer.measure(model, table, usable_cores()) if version else {}
        yield case | {"sampler": peer.name, "version": version} | figures


def add_peer_ratios(results: list[Result]) -> None:
    """Count our effective draws in the time of one sweep of each peer that ran on the same case."""
    for ours in (result for result in results if result["sampler"] == "jaxbayes"):
        ours["ess_per_peer_sweep"] = {
            peer["sampler"]: ours["ess_per_second"] * peer["ms_per_sweep"] / 1e3
            for peer in results
            if peer.get("version") and all(peer[key] == ours[key] for key in ("workload", "size"))
        }


def tabulate(results: list[Result]) -> pd.DataFrame:
    """Lay results out for reading."""

    def row(result: Result) -> dict[str, str]:
        seconds = result.get("seconds", {})
        figures = {
            "chains": (result.get("run", {}).get("chains"), "d"),
            "compile s": (seconds.get("compile"), ".1f"),
            "run s": (seconds.get("running"), ".2f"),
            "ms/sweep": (result.get("ms_per_sweep"), ".3g"),
            "ESS": (result.get("ess"), ".0f"),
            "ESS/s": (result.get("ess_per_second"), ".1f"),
            "ESS/peer sweep": (
                min(result.get("ess_per_peer_sweep", {}).values(), default=None),
                ".1f",
            ),
            "peak MB": (result.get("peak_mb"), ".0f"),
            "converged": (result.get("converged"), ""),
        }
        absent = " (not installed)" if "ms_per_sweep" not in result else ""
        blocks = ", ".join(f"{name} {ms:.2g}" for name, ms in result.get("block_ms", {}).items())
        return {
            "workload": result["workload"],
            "size": result["size"],
            "sampler": result["sampler"] + absent,
            **{
                name: "" if value is None else format(value, spec)
                for name, (value, spec) in figures.items()
            },
            "ms by block": blocks,
        }

    return pd.DataFrame(map(row, results))
