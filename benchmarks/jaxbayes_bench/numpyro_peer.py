"""NumPyro's samplers, as their best user would run them on a model's own NumPyro function.

They get float32, our scaled data, starting values and compiler options, and one compiled function
for warm-up and sampling together.
"""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.metadata import version
from typing import Any

import jax
import numpy as np
import pandas as pd

from jaxbayes.run import program
from jaxbayes_bench.measure import peak_megabytes, peer_figures
from jaxbayes_bench.workload import Peer, PeerRun, Result


def numpyro_peer(
    sites: Sequence[str],
    *,
    discrete: bool = False,
    dense_mass: bool = True,
    warmup: int = 500,
    most_draws: int = 10**9,
) -> Peer:
    """Judge NUTS, or DiscreteHMCGibbs, by those of these sites that a model has."""
    measure = partial(_measure, sites, discrete, dense_mass, warmup, most_draws)
    name = "NumPyro DiscreteHMCGibbs" if discrete else "NumPyro NUTS"
    return Peer(name, partial(version, "numpyro"), measure)


def _measure(
    sites: Sequence[str],
    discrete: bool,
    dense_mass: bool,
    warmup: int,
    most_draws: int,
    model: Any,
    table: pd.DataFrame,
    run: PeerRun,
) -> Result:
    from numpyro.infer import MCMC, NUTS, DiscreteHMCGibbs, init_to_feasible

    from jaxbayes_kernels.numpyro_samplers import unconstrained

    jax.config.update("jax_enable_compilation_cache", False)
    data, platform = jax.device_put(model.numpyro_data(table)), jax.default_backend()

    function, start = model.numpyro_model, getattr(model, "numpyro_start", None)
    length = min(run.draws, most_draws)

    def sample(key: Any, data: Any) -> Any:
        nuts = NUTS(function, dense_mass=dense_mass, init_strategy=init_to_feasible)
        sampler = DiscreteHMCGibbs(nuts, modified=True) if discrete else nuts
        mcmc = MCMC(sampler, num_warmup=warmup, num_samples=length, progress_bar=False)
        mcmc.run(key, data, init_params=start and unconstrained(function, data, start(key, data)))
        return {name: draws for name, draws in mcmc.get_samples().items() if name in sites}

    # A CPU runs a chain on each thread, and an accelerator all of them in one vector.
    keys = jax.random.split(jax.random.key(run.seed), run.chains)
    groups = list(keys) if platform == "cpu" else [keys]
    chains = sample if platform == "cpu" else jax.vmap(sample, (0, None))
    began = time.perf_counter()
    compiled = program.jit(chains, platform).lower(groups[0], data).compile()
    ready = time.perf_counter()
    with ThreadPoolExecutor(run.cores) as pool:
        results = list(pool.map(lambda group: jax.device_get(compiled(group, data)), groups))
    running = time.perf_counter() - ready
    draws = {
        name: np.array([each[name] for each in results]).reshape(run.chains, length, -1)
        for name in results[0]
    }
    return peer_figures(draws, ready - began, running) | {"peak_mb": peak_megabytes()}
