"""JAGS, through rjags, on a model file with data and starting values from Python."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxbayes_bench.effective import peer_figures
from jaxbayes_bench.external import r_version, run_script
from jaxbayes_bench.workload import Peer, PeerRun, Result

type Arrays = Mapping[str, Any]
type Inputs = Callable[[Any, pd.DataFrame], tuple[Arrays, Arrays]]

SCRIPT = Path(__file__).with_name("jags.R")


def jags_peer(
    file: Path,
    inputs: Inputs,
    nodes: Sequence[str],
    warmup: int,
    most_draws: int,
    contends: bool = True,
) -> Peer:
    """Judge JAGS by these nodes. `inputs` gives its data and its starting values."""
    measure = partial(_measure, file, inputs, nodes, warmup, most_draws)
    return Peer("JAGS", partial(r_version, "rjags"), measure, contends)


def _measure(
    file: Path,
    inputs: Inputs,
    nodes: Sequence[str],
    warmup: int,
    most_draws: int,
    model: Any,
    table: pd.DataFrame,
    run: PeerRun,
) -> Result:
    length = min(run.draws, most_draws)
    with tempfile.TemporaryDirectory() as folder:
        for kind, arrays in zip(("data", "start"), inputs(model, table), strict=True):
            Path(folder, kind).mkdir()
            for name, values in arrays.items():
                numbers = [np.ndim(values), *np.shape(values), *np.ravel(values, "F")]
                np.array(numbers, float).tofile(Path(folder, kind, name))

        def chain(number: int) -> list[float]:
            arguments = [folder, file, number, run.seed, warmup, length, *nodes]
            return run_script("Rscript", SCRIPT, arguments, 1)

        with ThreadPoolExecutor(run.cores) as pool:
            compiling, running = np.sum(list(pool.map(chain, range(run.chains))), 0)
        draws = {
            name: np.array(
                [np.fromfile(Path(folder, f"{name}{at}")) for at in range(run.chains)]
            ).reshape(run.chains, length, -1)
            for name in nodes
        }
    together = min(run.cores, run.chains)
    return peer_figures(draws, compiling / together, running / together)
