"""What got worse between two files of results."""

import math
from collections import defaultdict
from statistics import median
from typing import Any

import pandas as pd

from jaxbayes.errors import InputError

CASE = ["section", "workload", "size", "chains"]
# Figures for which less is better. Under each group's floor, a change is noise.
COSTS = {
    "ms_per_sweep": 0,
    "peak_mb": 50,
    "seconds": 0.3,
    "waits": 0.3,
    "outputs": 0.3,
    "rounds": 2,
}
GAINS = "ess_per_second", "converged"


def compare(before: dict[str, Any], after: dict[str, Any], tolerance: float) -> pd.DataFrame:
    """Set each of our figures that both records have side by side, the most worsened first."""
    old, new = _figures(before), _figures(after)
    if not (shared := old.keys() & new.keys()):
        raise InputError("The two files have no case in common.")
    rows = []
    for key in sorted(shared):
        group = key[-1].partition(":")[0]
        better, worse = (new[key], old[key]) if group in GAINS else (old[key], new[key])
        ratio = worse / better if better else math.inf if worse else 1.0
        regressed = not (ratio <= tolerance or worse - better <= COSTS.get(group, 0))
        rows.append((*key, old[key], new[key], ratio, regressed))
    table = pd.DataFrame(
        rows, columns=[*CASE, "figure", "before", "after", "worse by", "regressed"]
    )
    return table.sort_values(["regressed", "worse by"], ascending=False, kind="stable")


def _figures(record: dict[str, Any]) -> dict[tuple[str, ...], float]:
    """Take each of our figures, and its median where a case has several tables."""
    figures: dict[tuple[str, ...], list[float]] = defaultdict(list)
    for result in (each for each in record["results"] if each["sampler"] == "jaxbayes"):
        case = [str((result | result.get("run", {})).get(name, "")) for name in CASE]
        for group in result.keys() & {*COSTS, *GAINS}:
            parts = result[group] if isinstance(result[group], dict) else {"": result[group]}
            for name in parts.keys() - {"sweeps"}:
                figures[*case, f"{group}: {name}".removesuffix(": ")].append(float(parts[name]))
    return {key: median(values) for key, values in figures.items()}
