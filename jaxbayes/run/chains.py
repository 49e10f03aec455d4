"""All the chains of a run, advanced together on a pool of threads."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NoReturn

import jax
import numpy as np
from numpy.typing import NDArray

from jaxbayes.errors import SamplingError
from jaxbayes.run import layout, program
from jaxbayes.run.program import Chunk, Span
from jaxbayes_kernels import Kernel, Record


class Chains:
    """Groups of vmapped chains, each on its device.

    One compiled function called from several threads is what keeps all cores of a CPU busy. Build
    and use this inside `program.numerics`.
    """

    def __init__(
        self, kernel: Kernel, data: Any, count: int, seed: int, dtype: str, devices: list[Any]
    ) -> None:
        self.kernel, self.count, self.dtype = kernel, count, dtype
        self.platform: str = devices[0].platform
        self.seed = np.uint32(seed)
        self.sweep = 0
        self.compile_seconds = 0.0
        self.host_data = jax.tree.map(self._in_precision, data)
        self.layout = layout.plan(kernel, self.host_data, count, devices)
        size = self.layout.group_size
        self.numbers = np.arange(-(-count // size) * size, dtype=np.uint32).reshape(-1, size)
        self.devices = [devices[group % len(devices)] for group in range(len(self.numbers))]
        workers = layout.usable_cores() if self.platform == "cpu" else len(devices)
        self.pool = ThreadPoolExecutor(workers, "jaxbayes")

    def start(self) -> None:
        """Compile, and draw the starting points."""
        copies = {device: jax.device_put(self.host_data, device) for device in set(self.devices)}
        self.data = [copies[device] for device in self.devices]
        self.tuning = jax.device_get(self.kernel.init_tuning(self.data[0]))
        points = layout.start_numbers(self.count).take(self.numbers, mode="clip")
        start = program.starter(self.kernel, self.platform)
        self._compile(lambda: start.lower((points[0],), self.seed, self.data[0]).compile())
        self.states = self.each_group(lambda at: start((points[at],), self.seed, self.data[at]))

    def advance(self, records: int, thin: int) -> Record:
        """Run `records` × `thin` sweeps; return chain × record draws, and the sums to average."""
        span = Span(*np.array([self.sweep, records, thin], np.uint32))

        def run(group: int) -> Chunk:
            own = self.numbers[group], self.states[group]
            chunk = self._advance(own, self.seed, span, self.tuning, self.data[group])
            return Chunk(chunk.state, chunk.info, *jax.device_get(chunk[2:]))

        chunks = self.each_group(run)
        draws, sums, finite = jax.tree.map(self._join_on_host, *(chunk[2:] for chunk in chunks))
        if not finite.all():
            self._explain_failure(int(finite.argmin()), records * thin)
        self.states = [chunk.state for chunk in chunks]
        self._infos = [chunk.info for chunk in chunks]
        self.sweep += records * thin
        return Record({name: kept[:, :records] for name, kept in draws.items()}, sums)

    def adapt(self) -> None:
        """Let the kernel tune itself on the last sweep of all chains."""
        states, infos = jax.device_put((self.states, self._infos), self.devices[0])
        adapt = program.adapter(self.kernel, self.platform)
        self.tuning = jax.device_get(adapt(self.tuning, states, infos))

    def revise(self) -> None:
        """Let the kernel replace its own program."""
        assert self.kernel.revise is not None
        states = jax.tree.map(lambda *leaves: np.concatenate(leaves), *self.states)
        if revision := self.kernel.revise(self.tuning, states, self.host_data):
            self.kernel, self.tuning, states = revision
            self.states = [
                jax.device_put(jax.tree.map(lambda leaf: leaf[numbers], states), device)  # noqa: B023
                for numbers, device in zip(self.numbers, self.devices, strict=True)
            ]
            self._compile(state=jax.tree.map(lambda leaf: leaf[0], states))

    def each_group[Result](self, work: Callable[[int], Result]) -> list[Result]:
        """Do some work for each group on the pool, and wait for it."""
        return list(self.pool.map(partial(self._in_worker, work), range(len(self.numbers))))

    def _in_worker(self, work: Callable[..., Any], *arguments: Any) -> Any:
        with program.numerics(self.dtype, self.platform):
            return jax.block_until_ready(work(*arguments))

    def _in_precision(self, leaf: Any) -> NDArray[Any]:
        leaf = np.asarray(leaf)
        return leaf.astype(self.dtype) if leaf.dtype.kind == "f" else leaf

    def _join_on_host(self, *leaves: NDArray[Any]) -> NDArray[Any]:
        return np.concatenate(leaves)[: self.count]

    def _compile(self, meanwhile: Callable[[], Any] = lambda: None, state: Any = None) -> None:
        began = time.perf_counter()
        other = self.pool.submit(self._in_worker, meanwhile)
        self._advance = program.advancer(self.kernel, self.layout.chunk_records, self.platform)
        sharding = jax.tree.leaves(self.data[0])[0].sharding
        states = jax.tree.map(
            lambda leaf: jax.ShapeDtypeStruct(
                (self.layout.group_size, *leaf.shape), leaf.dtype, sharding=sharding
            ),
            self.layout.state if state is None else state,
        )
        span = Span(*np.zeros(3, np.uint32))
        own = self.numbers[0], states
        self._advance.lower(own, self.seed, span, self.tuning, self.data[0]).compile()
        other.result()
        self.compile_seconds += time.perf_counter() - began

    def _explain_failure(self, chain: int, sweeps: int) -> NoReturn:
        """Replay the failed chunk block by block, to name the one at fault."""
        group, member = divmod(chain, self.layout.group_size)
        state = jax.tree.map(lambda leaf: leaf[member], self.states[group])
        run_block = jax.jit(self.kernel.run_block, static_argnums=0)

        def first_fault(state: Any) -> str:
            if not program.all_finite(state):
                return "at its start"
            for sweep in range(self.sweep, self.sweep + sweeps):
                key = program.derive_key(self.seed, program.SWEEP_STREAM, chain, sweep)
                for index, block in enumerate(self.kernel.blocks):
                    state, _ = run_block(index, key, state, self.tuning, self.data[group])
                    if not program.all_finite(state):
                        return f"in block {block.name!r} of sweep {sweep + 1}"
            return f"in recording sweeps {self.sweep + 1} to {self.sweep + sweeps}"

        advice = ', and try dtype="float64"' if self.dtype == "float32" else ""
        raise SamplingError(
            f"Chain {chain} reached a value that is not finite {first_fault(state)}. Look for "
            f"columns that all but determine each other{advice}."
        )
