"""Counting the rounds of loops in a sweep, as an accelerator would take them. It needs none."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from unittest import mock

import jax
import numpy as np
from jax import lax
from jaxtyping import ArrayLike, PyTree

from jaxbayes.run import program
from jaxbayes.run.chains import Chains
from jaxbayes.run.settings import Settings
from jaxbayes_bench.results import Result
from jaxbayes_bench.workload import Case
from jaxbayes_kernels import Platform
from jaxbayes_kernels.draws.keys import derive_key

type Body = Callable[..., PyTree]

SWEEPS = 20
FIXED, OPEN = "fixed", "open"


def count_steps(case: Case) -> Result:
    """Average the rounds of one warmed-up chain, on each platform's own path through the sweep.

    A round is `open` if the data decide whether another follows.
    """
    (model, table), rounds = case.build(), []
    with program.numerics("float32", jax.devices("cpu")[0]):
        job = model.prepare(table, Settings(devices="cpu"))
        chains = Chains(job.kernel, job.data, 1, case.seed, "float32", jax.devices("cpu"))
        with chains.pool:
            chains.start()
            for share in (0.25, 0.5, 0.75, 1):
                chains.advance(1, -(-chains.kernel.warmup // 4), adapting=True)
                chains.revise(share)
        for accelerated in (False, True):
            state = jax.tree.map(lambda leaf: leaf[0], chains.states[0])
            with Platform("cpu", accelerated).active(), _counting() as counts:
                step = chains.platform.jit(lambda *inputs: chains.kernel.step(*inputs)[0])
                for sweep in range(SWEEPS):
                    key = derive_key(case.seed, sweep)
                    state = step(key, state, chains.tuning, chains.data(0))
                jax.block_until_ready(state)
                jax.effects_barrier()
            rounds.append({kind: counts[kind] / SWEEPS for kind in (FIXED, OPEN)})
    return case.label() | {"sampler": "jaxbayes", "cpu": rounds[0], "rounds": rounds[1]}


@contextmanager
def _counting() -> Iterator[Counter[str]]:
    """Have each loop that is traced report its rounds."""
    counts: Counter[str] = Counter()

    def counted(kind: str, body: Body) -> Body:
        def run(*arguments: PyTree) -> PyTree:
            jax.debug.callback(partial(counts.update, [kind]))
            return body(*arguments)

        return run

    scan, while_loop, fori_loop = lax.scan, lax.while_loop, lax.fori_loop

    def counted_fori(low: ArrayLike, high: ArrayLike, body: Body, start: PyTree) -> PyTree:
        kind = FIXED if isinstance(high, int | np.integer) else OPEN
        return fori_loop(low, high, counted(kind, body), start)

    with mock.patch.multiple(
        lax,
        scan=lambda body, *rest, **named: scan(counted(FIXED, body), *rest, **named),
        while_loop=lambda test, body, start: while_loop(test, counted(OPEN, body), start),
        fori_loop=counted_fori,
    ):
        yield counts
