"""nutpie and rstanarm, on the same model and priors."""

import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from jaxbayes.models.regression import BinaryRegression, BivariateLogistic
from jaxbayes_bench.effective import peer_figures
from jaxbayes_bench.external import probe, r_version, run_script
from jaxbayes_bench.results import Result
from jaxbayes_bench.workload import Peer, PeerRun

type Regression = BinaryRegression | BivariateLogistic

HERE = Path(__file__).parent
# They would take many minutes over as many draws as the others, so they warm up briefly too.
MOST_DRAWS = {"nutpie": 4000, "rstanarm": 2000}
SMALL_TABLE = 1000


def _nutpie_python() -> str:
    # nutpie may need other versions of NumPy than ours, and so an environment of its own.
    return os.environ.get("JAXBAYES_NUTPIE_PYTHON", sys.executable)


def _nutpie_version() -> str | None:
    return probe([_nutpie_python(), "-c", "import nutpie, pymc; print(nutpie.__version__)"])


def _arguments(
    peer: str, folder: str, model: Regression, table: pd.DataFrame, run: PeerRun
) -> list[object]:
    """List what both peers' scripts take."""
    draws = run.draws if len(table) <= SMALL_TABLE else min(run.draws, MOST_DRAWS[peer])
    return [folder, model.likelihood.name, run.chains, draws, run.cores, run.seed]


def _nutpie(model: Regression, table: pd.DataFrame, run: PeerRun) -> Result:
    data = model.numpyro_data(table)
    with tempfile.TemporaryDirectory() as folder:
        np.savez(
            Path(folder, "data.npz"),
            margin=data.rows.designs[0],
            association=data.rows.designs[-1],
            signs=data.rows.outcomes,
            weights=data.weights,
            prior_mean=data.shared.prior_mean,
            prior_sd=data.shared.prior_sd,
        )
        arguments = _arguments("nutpie", folder, model, table, run)
        compiling, running = run_script(_nutpie_python(), HERE / "nutpie_script.py", arguments, 1)
        positions = np.load(Path(folder, "draws.npy"))
    draws = {
        name: positions @ matrix.reshape(-1, matrix.shape[-1]).T
        for name, matrix in data.shared.to_named.items()
    }
    return peer_figures(draws, compiling, running)


def _rstanarm(model: Regression, table: pd.DataFrame, run: PeerRun) -> Result:
    data = model.numpyro_data(table)
    counts = data.weights * [data.rows.outcomes[0] > 0, data.rows.outcomes[0] < 0]
    inputs = {
        "data": np.vstack([counts, data.rows.designs[0]]).T[data.weights > 0],
        "prior": np.column_stack([data.shared.prior_mean, data.shared.prior_sd]),
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, values in inputs.items():
            np.savetxt(Path(folder, f"{name}.txt"), values)
        arguments = _arguments("rstanarm", folder, model, table, run)
        [running] = run_script("Rscript", HERE / "rstanarm.R", arguments, 1)
        draws = np.loadtxt(Path(folder, "draws.txt")) @ data.shared.to_named["coef"].T
    return peer_figures({"coef": draws.reshape(run.chains, -1, draws.shape[1])}, 0.0, running)


NUTPIE = Peer("nutpie", _nutpie_version, _nutpie, contends=False)
RSTANARM = Peer("rstanarm", partial(r_version, "rstanarm"), _rstanarm, contends=False)
