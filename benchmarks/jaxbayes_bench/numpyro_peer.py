"""NumPyro's samplers, as their best user would run them.

They get float32, our scaled data, starting values, generator and compiler options, and one compiled
function for warm-up and sampling together.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd

from jaxbayes.parallel import in_parallel
from jaxbayes.run import verdict
from jaxbayes.run.diagnostics import diagnose
from jaxbayes_bench.effective import judged
from jaxbayes_bench.jax_peer import time_chains
from jaxbayes_bench.workload import PeerRun, Result
from jaxbayes_kernels.draws.keys import derive_key
from jaxbayes_kernels.platforms import active_platform

CHAINS, DRAWS_A_CHECK = 4, 250


class Written(NamedTuple):
    """A model in NumPyro.

    Attributes:
        start: `(key, data) -> values` of the latent sites.
        complete: `(key, values, data) -> values`, with what the model has summed out.
    """

    model: Callable[[Any], None]
    start: Callable[[Any, Any], dict[str, Any]] | None
    complete: Callable[[Any, dict[str, Any], Any], dict[str, Any]] = lambda key, values, _: values


def as_written(model: Any) -> Written:
    """Take a model's own NumPyro function."""
    return Written(model.numpyro_model, model.numpyro_start)


@dataclass(frozen=True)
class NumPyroPeer:
    """NUTS, or DiscreteHMCGibbs, judged by those of these sites that a model has.

    Attributes:
        dense_mass: For all sites or none, or else the sites of one dense block.
        warmup_depth: Caps the trees while the mass matrix is still far off.
        most_rows: Past this, it is left out of the whole wait.
    """

    sites: Sequence[str]
    write: Callable[[Any], Written] = as_written
    discrete: bool = False
    dense_mass: bool | tuple[str, ...] = True
    warmup: int = 500
    warmup_depth: int = 10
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
        return time_chains(self._chain, min(run.draws, self.most_draws), model, table, run)

    def converge(self, model: Any, table: pd.DataFrame) -> dict[str, Any]:
        """Sample until our rule passes, and return chain × draw × entry by site."""
        data, platform = jax.device_put(model.numpyro_data(table)), active_platform()
        samplers = []

        def start(number: Any, data: Any) -> Any:
            sampler, state = self._start(model, derive_key(number), data)
            samplers.append(sampler)
            return state

        def advance(state: Any, data: Any) -> Any:
            def step(state: Any, _: None) -> Any:
                state = samplers[0].sample(state, (data,), {})
                return state, self._record(model, samplers[0], state, data)

            return jax.lax.scan(step, state, length=DRAWS_A_CHECK)

        begin = platform.jit(start)
        states: Any = [begin(np.uint32(number), data) for number in range(CHAINS)]
        compiled, parts = platform.jit(advance).lower(states[0], data).compile(), []
        while True:
            moved = in_parallel(lambda state: jax.block_until_ready(compiled(state, data)), states)
            states, new = zip(*moved, strict=True)
            parts.append(
                jax.tree.map(lambda *own: np.reshape(own, (CHAINS, DRAWS_A_CHECK, -1)), *new)
            )
            if len(parts) * DRAWS_A_CHECK > self.warmup:
                draws = jax.tree.map(lambda *own: np.concatenate(own, 1)[:, self.warmup :], *parts)
                draws = {name: draws[name][..., at] for name, at in judged(draws).items()}
                if _passes(draws):
                    return draws

    def _chain(self, model: Any, length: int, key: Any, data: Any) -> dict[str, Any]:
        sampler, first = self._start(model, key, data)

        def step(state: Any, _: None) -> Any:
            state = sampler.sample(state, (data,), {})
            return state, self._record(model, sampler, state, data)

        draws = jax.lax.scan(step, first, length=self.warmup + length)[1]
        return {name: each[self.warmup :] for name, each in draws.items()}

    def _start(self, model: Any, key: Any, data: Any) -> tuple[Any, Any]:
        from numpyro.infer import NUTS, DiscreteHMCGibbs, init_to_feasible

        from jaxbayes_kernels.numpyro_samplers import unconstrained

        function, start, _ = self.write(model)
        nuts = NUTS(
            function,
            dense_mass=self.dense_mass if isinstance(self.dense_mass, bool) else [self.dense_mass],
            max_tree_depth=(self.warmup_depth, 10),
            init_strategy=init_to_feasible,
        )
        sampler = DiscreteHMCGibbs(nuts, modified=True) if self.discrete else nuts
        first = start and unconstrained(function, data, start(key, data))
        return sampler, sampler.init(key, self.warmup, first, (data,), {})

    def _record(self, model: Any, sampler: Any, state: Any, data: Any) -> dict[str, Any]:
        values = sampler.postprocess_fn((data,), {})(state.z)
        # The next step splits this key, and never in so many.
        values = self.write(model).complete(jax.random.fold_in(state.rng_key, 99), values, data)
        return {name: each for name, each in values.items() if name in self.sites}


def _passes(draws: dict[str, Any]) -> bool:
    together = np.concatenate(list(draws.values()), -1)
    size = together.shape[-1]
    return verdict.passes(verdict.assess(diagnose(together, np.arange(size)), CHAINS, size))
