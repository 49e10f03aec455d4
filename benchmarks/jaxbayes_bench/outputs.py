"""Timing what a fit gives once it has sampled."""

import tempfile
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import pandas as pd

from jaxbayes.models.base.fit import Fit
from jaxbayes.models.base.loading import load
from jaxbayes_bench.workload import Output

# No output should take longer than the sampling that it describes, or than this.
ALLOWED_SECONDS = 2.0


def time_outputs(fit: Fit, table: pd.DataFrame, own: Mapping[str, Output]) -> dict[str, float]:
    """Time every family's outputs and this one's `own`, each on a fit that has cached nothing."""
    seconds = {}
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, "fit.nc")
        outputs: dict[str, Output] = {
            "summary": lambda fit, table: fit.summary(),
            "save": lambda fit, table: fit.save(saved),
            "load": lambda fit, table: load(saved),
            "check": lambda fit, table: fit.check(),
            **own,
            "report": lambda fit, table: fit.report(Path(folder, "report.html")),
        }
        for name, output in outputs.items():
            fresh, began = replace(fit), time.perf_counter()
            output(fresh, table)
            seconds[name] = time.perf_counter() - began
    return seconds
