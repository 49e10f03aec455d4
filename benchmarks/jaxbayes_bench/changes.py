"""What got worse between two files of results."""

import math
from collections import defaultdict
from statistics import median
from typing import Any

import pandas as pd

from jaxbayes.errors import InputError
from jaxbayes_bench.results import Record

CASE = ["section", "workload", "size", "chains"]
# Figures for which less is better. Under each group's floor, a change is noise.
COSTS = {"ms_per_sweep": 0.0, "peak_mb": 50, "rounds": 2}
COSTS |= dict.fromkeys(("seconds", "waits", "outputs"), 0.3)
GAINS = "ess_per_second", "converged"


def compare(before: Record, after: Record, tolerance: float) -> pd.DataFrame:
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
    columns = [*CASE, "figure", "before", "after", "worse by", "regressed"]
    table = pd.DataFrame(rows, columns=columns)
    return table.sort_values(["regressed", "worse by"], ascending=False, kind="stable")


def _figures(record: Record) -> dict[tuple[str, ...], float]:
    """Take each of our figures, and its median where a case has several tables."""
    figures: dict[tuple[str, ...], list[float]] = defaultdict(list)
    for result in (each for each in record["results"] if each["sampler"] == "jaxbayes"):
        flat: dict[str, Any] = {**result, **result.get("run", {})}
        case = [str(flat.get(name, "")) for name in CASE]
        for group in result.keys() & {*COSTS, *GAINS}:
            parts = own if isinstance(own := flat[group], dict) else {"": own}
            for name in parts.keys() - {"sweeps"}:
                figures[*case, f"{group}: {name}".removesuffix(": ")].append(float(parts[name]))
    return {key: median(values) for key, values in figures.items()}
