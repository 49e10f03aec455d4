"""NumPyro's NUTS, as its best user would run it on a model's own NumPyro function.

It gets float32, a dense mass matrix, our whitened data, our compiler options, and one compiled
function for warm-up and sampling together.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from typing import Any

import jax
import numpy as np
import pandas as pd

from jaxbayes.run import program
from jaxbayes_bench.measure import peak_megabytes, peer_figures
from jaxbayes_bench.workload import Peer, PeerRun, Result

WARMUP = 500


def _measure(model: Any, table: pd.DataFrame, run: PeerRun) -> Result:
    from numpyro.infer import MCMC, NUTS, init_to_feasible

    jax.config.update("jax_enable_compilation_cache", False)
    data, platform = jax.device_put(model.numpyro_data(table)), jax.default_backend()

    def sample(key: Any, data: Any) -> Any:
        nuts = NUTS(model.numpyro_model, dense_mass=True, init_strategy=init_to_feasible)
        mcmc = MCMC(nuts, num_warmup=WARMUP, num_samples=run.draws, progress_bar=False)
        mcmc.run(key, data)
        return mcmc.get_samples()

    # A CPU runs a chain on each thread, and an accelerator all of them in one vector.
    keys = jax.random.split(jax.random.key(run.seed), run.chains)
    groups = list(keys) if platform == "cpu" else [keys]
    function = sample if platform == "cpu" else jax.vmap(sample, (0, None))
    began = time.perf_counter()
    compiled = program.jit(function, platform).lower(groups[0], data).compile()
    ready = time.perf_counter()
    with ThreadPoolExecutor(run.cores) as pool:
        results = list(pool.map(lambda group: jax.device_get(compiled(group, data)), groups))
    running = time.perf_counter() - ready
    draws = {
        name: np.array([each[name] for each in results]).reshape(run.chains, run.draws, -1)
        for name in results[0]
    }
    return peer_figures(draws, ready - began, running) | {"peak_mb": peak_megabytes()}


def _version() -> str:
    return version("numpyro")


NUMPYRO_NUTS = Peer("NumPyro NUTS", _version, _measure)
