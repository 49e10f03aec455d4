"""JAGS, through rjags, on a model file with data and starting values from Python."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jaxbayes_bench.effective import peer_figures
from jaxbayes_bench.external import r_version, run_script
from jaxbayes_bench.results import Result
from jaxbayes_bench.workload import Peer, PeerRun

type Arrays = Mapping[str, ArrayLike]

SCRIPT = Path(__file__).with_name("jags.R")


@dataclass(frozen=True)
class Jags[Fitted]:
    """JAGS, judged by these nodes. `inputs` gives its data and its starting values."""

    file: Path
    inputs: Callable[[Fitted, pd.DataFrame], tuple[Arrays, Arrays]]
    nodes: Sequence[str]
    warmup: int
    most_draws: int

    def peer(self) -> Peer[Fitted]:
        """Enter it as a peer. It comes near the best on no workload."""
        return Peer("JAGS", partial(r_version, "rjags"), self, contends=False)

    def __call__(self, model: Fitted, table: pd.DataFrame, run: PeerRun) -> Result:
        """Time so many draws, with a process for each chain."""
        length, chains = min(run.draws, self.most_draws), range(run.chains)
        with tempfile.TemporaryDirectory() as folder:
            for kind, arrays in zip(("data", "start"), self.inputs(model, table), strict=True):
                Path(folder, kind).mkdir()
                for name, values in arrays.items():
                    numbers = [np.ndim(values), *np.shape(values), *np.ravel(values, "F")]
                    np.array(numbers, float).tofile(Path(folder, kind, name))

            def chain(number: int) -> list[float]:
                arguments = [folder, self.file, number, run.seed, self.warmup, length, *self.nodes]
                return run_script("Rscript", SCRIPT, arguments, 1)

            with ThreadPoolExecutor(run.cores) as pool:
                compiling, running = np.sum(list(pool.map(chain, chains)), 0)
            shape = run.chains, length, -1
            draws = {
                name: np.reshape([np.fromfile(f"{folder}/{name}{at}") for at in chains], shape)
                for name in self.nodes
            }
        together = min(run.cores, run.chains)
        return peer_figures(draws, compiling / together, running / together)
