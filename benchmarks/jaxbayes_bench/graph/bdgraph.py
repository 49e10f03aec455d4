"""The R package BDgraph. Its prior differs from ours, so only its time for a sweep is compared."""

import tempfile
from functools import partial
from pathlib import Path

import pandas as pd

from jaxbayes.models.graph import CopulaGraph, GaussianGraph
from jaxbayes_bench.external import r_version, run_script
from jaxbayes_bench.results import Result
from jaxbayes_bench.workload import Peer, PeerRun

SCRIPT = Path(__file__).with_suffix(".R")


def peer(method: str) -> Peer:
    """Describe BDgraph's copula ("gcgm") or Gaussian ("ggm") sampler."""
    return Peer(f"BDgraph {method}", partial(r_version, "BDgraph"), partial(_measure, method))


def _measure(
    method: str, model: CopulaGraph | GaussianGraph, table: pd.DataFrame, run: PeerRun
) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "items.csv")
        table.drop(columns=model.cluster_column or []).to_csv(path, index=False)
        [seconds] = run_script("Rscript", SCRIPT, [path, method, run.cores], run.cores)
    return {"ms_per_sweep": 1e3 * seconds}
