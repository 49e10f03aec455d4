"""Timing a peer that is written in JAX, with our scaled data, generator and compiler options."""

import time
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import jax
import numpy as np
import pandas as pd
from jaxtyping import Array, PRNGKeyArray, PyTree, PyTreeDef

from jaxbayes.models.base.numpyro_backend import NumPyroBacked
from jaxbayes_bench.effective import peer_figures
from jaxbayes_bench.machine import peak_megabytes
from jaxbayes_bench.results import Result
from jaxbayes_bench.workload import PeerRun
from jaxbayes_kernels.draws.keys import derive_key
from jaxbayes_kernels.platforms import active_platform

# `(model, draws, key, data) -> draw × anything` by site, warm-up included.
type Chain[Fitted] = Callable[[Fitted, int, PRNGKeyArray, PyTree], dict[str, Array]]


def time_chains[Fitted: NumPyroBacked](
    chain: Chain[Fitted], length: int, model: Fitted, table: pd.DataFrame, run: PeerRun
) -> Result:
    """Time the set-up, and so many draws of each chain."""
    # A CPU runs a chain on each thread, and an accelerator all of them in one vector.
    keys = jax.random.split(derive_key(run.seed), run.chains)
    groups = [keys] if active_platform().accelerated else list(keys)

    began = time.perf_counter()
    # Setting up may compile too, so it is timed when it is done again.
    inputs = groups[0], jax.device_put(model.numpyro_data(table))
    shapes, tree = jax.tree.flatten(jax.eval_shape(lambda: inputs))
    compiled = _compiled(chain, model, length, tree, *shapes)
    compiling = time.perf_counter() - began
    with run.turn(), ThreadPoolExecutor(run.cores) as pool:
        began = time.perf_counter()
        data = jax.device_put(model.numpyro_data(table))
        results = list(pool.map(lambda group: jax.device_get(compiled(group, data)), groups))
        running = time.perf_counter() - began
    draws = {
        name: np.array([each[name] for each in results]).reshape(run.chains, length, -1)
        for name in results[0]
    }
    return peer_figures(draws, compiling, running) | {"peak_mb": peak_megabytes()}


@cache
def _compiled(
    chain: Chain, model: NumPyroBacked, length: int, tree: PyTreeDef, *shapes: Hashable
) -> jax.stages.Compiled:
    one, platform = partial(chain, model, length), active_platform()
    chains = jax.vmap(one, (0, None)) if platform.accelerated else one
    return platform.jit(chains).lower(*jax.tree.unflatten(tree, shapes)).compile()
