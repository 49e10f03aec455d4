"""NumPyro's samplers, as their best user would run them on a model's own NumPyro function.

They get float32, our scaled data, starting values, generator and compiler options, and one compiled
function for warm-up and sampling together.
"""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import jax
import numpy as np
import pandas as pd

from jaxbayes.run import program, verdict
from jaxbayes.run.diagnostics import diagnose
from jaxbayes.slabs import in_parallel
from jaxbayes_bench.measure import judged, peak_megabytes, peer_figures
from jaxbayes_bench.workload import PeerRun, Result

CHAINS, DRAWS_A_CHECK = 4, 250


@dataclass(frozen=True)
class NumPyroPeer:
    """NUTS, or DiscreteHMCGibbs, judged by those of these sites that a model has."""

    sites: Sequence[str]
    discrete: bool = False
    dense_mass: bool = True
    warmup: int = 500
    most_draws: int = 10**9
    most_rows: int = 10**9
    contends: bool = True

    @property
    def name(self) -> str:
        """Name the sampler."""
        return "NumPyro DiscreteHMCGibbs" if self.discrete else "NumPyro NUTS"

    def version(self) -> str | None:
        """Give NumPyro's version."""
        return version("numpyro")

    def measure(self, model: Any, table: pd.DataFrame, run: PeerRun) -> Result:
        """Time so many draws."""
        from numpyro.infer import MCMC

        jax.config.update("jax_enable_compilation_cache", False)
        data, platform = jax.device_put(model.numpyro_data(table)), jax.default_backend()
        length = min(run.draws, self.most_draws)

        def sample(key: Any, data: Any) -> Any:
            sampler, first = self._sampler(model, key, data)
            mcmc = MCMC(sampler, num_warmup=self.warmup, num_samples=length, progress_bar=False)
            mcmc.run(key, data, init_params=first)
            return self._kept(mcmc.get_samples())

        # A CPU runs a chain on each thread, and an accelerator all of them in one vector.
        keys = jax.random.split(program.derive_key(run.seed), run.chains)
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

    def converge(self, model: Any, table: pd.DataFrame) -> dict[str, Any]:
        """Sample until our rule passes, and return chain × draw × entry by site."""
        data, platform = jax.device_put(model.numpyro_data(table)), jax.default_backend()
        samplers = []

        def start(number: Any, data: Any) -> Any:
            sampler, first = self._sampler(model, key := program.derive_key(number), data)
            samplers.append(sampler)
            return sampler.init(key, self.warmup, first, (data,), {})

        def advance(state: Any, data: Any) -> Any:
            def step(state: Any, _: None) -> Any:
                state = samplers[0].sample(state, (data,), {})
                return state, self._kept(samplers[0].postprocess_fn((data,), {})(state.z))

            return jax.lax.scan(step, state, length=DRAWS_A_CHECK)

        begin = program.jit(start, platform)
        states: Any = [begin(np.uint32(number), data) for number in range(CHAINS)]
        compiled, parts = program.jit(advance, platform).lower(states[0], data).compile(), []
        while True:
            moved = in_parallel(lambda state: jax.block_until_ready(compiled(state, data)), states)
            states, new = zip(*moved, strict=True)
            parts.append(
                jax.tree.map(lambda *own: np.reshape(own, (CHAINS, DRAWS_A_CHECK, -1)), *new)
            )
            if len(parts) * DRAWS_A_CHECK > self.warmup:
                draws = jax.tree.map(lambda *own: np.concatenate(own, 1)[:, self.warmup :], *parts)
                if _passes(draws := judged(draws)):
                    return draws

    def _sampler(self, model: Any, key: Any, data: Any) -> tuple[Any, Any]:
        from numpyro.infer import NUTS, DiscreteHMCGibbs, init_to_feasible

        from jaxbayes_kernels.numpyro_samplers import unconstrained

        function, start = model.numpyro_model, model.numpyro_start
        nuts = NUTS(function, dense_mass=self.dense_mass, init_strategy=init_to_feasible)
        first = start and unconstrained(function, data, start(key, data))
        return DiscreteHMCGibbs(nuts, modified=True) if self.discrete else nuts, first

    def _kept(self, values: dict[str, Any]) -> dict[str, Any]:
        return {name: draws for name, draws in values.items() if name in self.sites}


def _passes(draws: dict[str, Any]) -> bool:
    together = np.concatenate(list(draws.values()), -1)
    size = together.shape[-1]
    return verdict.passes(verdict.assess(diagnose(together, np.arange(size)), CHAINS, size))
