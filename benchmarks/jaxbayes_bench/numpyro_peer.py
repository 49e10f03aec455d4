"""NumPyro's samplers, as their best user would run them.

They get float32, our scaled data, starting values, generator and compiler options, and one compiled
function for warm-up and sampling together.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
from jaxtyping import Array, PRNGKeyArray, PyTree

from jaxbayes.models.base.numpyro_backend import NumPyroBacked, NumPyroFunction, Start
from jaxbayes.parallel import in_parallel
from jaxbayes.run import verdict
from jaxbayes.run.diagnostics import diagnose
from jaxbayes_bench.effective import Draws, judged
from jaxbayes_bench.jax_peer import time_chains
from jaxbayes_bench.results import Result
from jaxbayes_bench.workload import Peer, PeerRun
from jaxbayes_kernels.draws.keys import derive_key
from jaxbayes_kernels.platforms import active_platform

type Sites = dict[str, Array]
# `(state, data) -> (state, draw)`.
type Step = Callable[[PyTree, PyTree], tuple[PyTree, Sites]]

CHAINS, DRAWS_A_CHECK = 4, 250


class Written(NamedTuple):
    """A model in NumPyro.

    Attributes:
        start: `(key, data) -> values` of the latent sites.
        complete: `(key, values, data) -> values`, with what the model has summed out.
    """

    model: NumPyroFunction
    start: Start | None
    complete: Callable[[PRNGKeyArray, Sites, PyTree], Sites] = lambda key, values, _: values


def as_written(model: NumPyroBacked) -> Written:
    """Take a model's own NumPyro function."""
    return Written(model.numpyro_model, model.numpyro_start)


@dataclass(frozen=True)
class NumPyroSampler:
    """NUTS, or DiscreteHMCGibbs, judged by those of these sites that a model has.

    Attributes:
        warmup_depth: Caps the trees while the mass matrix is still far off.
        most_rows: Past this, it is left out of the whole wait.
    """

    sites: Sequence[str]
    write: Callable[..., Written] = as_written
    discrete: bool = False
    dense_mass: bool = False
    warmup: int = 500
    warmup_depth: int = 10
    most_draws: int = 10**9
    most_rows: int = 10**9

    def peer(self, contends: bool = True) -> Peer:
        """Enter this sampler as a peer."""
        name = "NumPyro DiscreteHMCGibbs" if self.discrete else "NumPyro NUTS"
        return Peer(name, partial(version, "numpyro"), self, contends)

    def __call__(self, model: NumPyroBacked, table: pd.DataFrame, run: PeerRun) -> Result:
        """Time so many draws."""
        return time_chains(self._chain, min(run.draws, self.most_draws), model, table, run)

    def converge(self, model: NumPyroBacked, table: pd.DataFrame) -> Draws:
        """Sample until our rule passes, and return chain × draw × entry by site."""
        data, platform = jax.device_put(model.numpyro_data(table)), active_platform()
        steps = []

        def start(number: Array, data: PyTree) -> PyTree:
            step, state = self._start(model, derive_key(number), data)
            steps.append(step)
            return state

        def advance(state: PyTree, data: PyTree) -> tuple[PyTree, Sites]:
            return jax.lax.scan(lambda state, _: steps[0](state, data), state, length=DRAWS_A_CHECK)

        begin, shape = platform.jit(start), (CHAINS, DRAWS_A_CHECK, -1)
        states: Sequence[PyTree] = [begin(np.uint32(number), data) for number in range(CHAINS)]
        compiled, parts = platform.jit(advance).lower(states[0], data).compile(), []
        while True:
            moved = in_parallel(lambda state: jax.block_until_ready(compiled(state, data)), states)
            states, new = zip(*moved, strict=True)
            parts.append(jax.tree.map(lambda *own: np.reshape(own, shape), *new))
            if len(parts) * DRAWS_A_CHECK > self.warmup:
                draws = jax.tree.map(lambda *own: np.concatenate(own, 1)[:, self.warmup :], *parts)
                draws = {name: draws[name][..., at] for name, at in judged(draws).items()}
                if _passes(draws):
                    return draws

    def _chain(self, model: NumPyroBacked, length: int, key: PRNGKeyArray, data: PyTree) -> Sites:
        step, first = self._start(model, key, data)
        _, draws = jax.lax.scan(lambda now, _: step(now, data), first, length=self.warmup + length)
        return {name: each[self.warmup :] for name, each in draws.items()}

    def _start(self, model: NumPyroBacked, key: PRNGKeyArray, data: PyTree) -> tuple[Step, PyTree]:
        from numpyro.infer import NUTS, DiscreteHMCGibbs, init_to_feasible

        from jaxbayes_kernels.numpyro_samplers import unconstrained

        function, start, complete = self.write(model)
        options = {"dense_mass": self.dense_mass, "max_tree_depth": (self.warmup_depth, 10)}
        nuts = NUTS(function, init_strategy=init_to_feasible, **options)
        sampler = DiscreteHMCGibbs(nuts, modified=True) if self.discrete else nuts

        def step(state: PyTree, data: PyTree) -> tuple[PyTree, Sites]:
            state = sampler.sample(state, (data,), {})
            values = sampler.postprocess_fn((data,), {})(state.z)
            # The next step splits this key, and never in so many.
            values = complete(jax.random.fold_in(state.rng_key, 99), values, data)
            return state, {name: each for name, each in values.items() if name in self.sites}

        first = start and unconstrained(function, data, start(key, data))
        return step, sampler.init(key, self.warmup, first, (data,), {})


def _passes(draws: Draws) -> bool:
    together = np.concatenate(list(draws.values()), -1)
    size = together.shape[-1]
    return verdict.passes(verdict.assess(diagnose(together, np.arange(size)), CHAINS, size))
