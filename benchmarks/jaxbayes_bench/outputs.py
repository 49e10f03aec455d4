"""Timing what a fit gives once it has sampled."""

import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from jaxbayes.models.base.fit import Fit
from jaxbayes.models.base.loading import load

# The arguments of a fit's methods, by name. `TABLE` stands for the fitted table.
type Outputs = dict[str, tuple[object, ...]]

TABLE = "<table>"
# No output should take longer than the sampling that it describes, or than this.
ALLOWED_SECONDS = 2.0


def time_outputs(fit: Fit, table: pd.DataFrame, own: Outputs) -> dict[str, float]:
    """Time every family's outputs and this one's `own`, each on a fit that has cached nothing."""
    seconds = {}
    with tempfile.TemporaryDirectory() as folder:
        saved, page = Path(folder, "fit.nc"), Path(folder, "report.html")
        shared: Outputs = {"summary": (), "save": (saved,), "load": (), "check": ()}
        for name, arguments in {**shared, **own, "report": (page,)}.items():
            output: Callable[..., object]
            output = partial(load, saved) if name == "load" else getattr(replace(fit), name)
            began = time.perf_counter()
            output(*(table if each == TABLE else each for each in arguments))
            seconds[name] = time.perf_counter() - began
    return seconds
