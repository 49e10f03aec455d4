"""The R package BDgraph. Its prior differs from ours, so only its time for a sweep is compared."""

import os
import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from jaxbayes_bench.workload import Peer, Result

SCRIPT = Path(__file__).with_suffix(".R")


def peer(method: str) -> Peer:
    """Describe BDgraph's copula ("gcgm") or Gaussian ("ggm") sampler."""
    return Peer(f"BDgraph {method}", _version, partial(_measure, method))


def _version() -> str | None:
    if not shutil.which("Rscript"):
        return None
    query = ["Rscript", "-e", 'cat(format(packageVersion("BDgraph")))']
    answer = subprocess.run(query, capture_output=True, text=True, check=False)
    return answer.stdout if answer.returncode == 0 else None


def _measure(method: str, model: Any, table: pd.DataFrame, cores: int) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "items.csv")
        table.drop(columns=model.cluster_column or []).to_csv(path, index=False)
        output = subprocess.check_output(
            ["Rscript", str(SCRIPT), str(path), method, str(cores)],
            text=True,
            env=os.environ | {"OPENBLAS_NUM_THREADS": str(cores)},
        )
    return {"ms_per_sweep": 1e3 * float(output.split()[-1])}
