"""All the chains of a run, advanced together on a pool of threads."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from operator import itemgetter
from typing import Any, NoReturn

import jax
import numpy as np
from numpy.typing import NDArray

from jaxbayes.errors import SamplingError
from jaxbayes.run import layout, program
from jaxbayes.run.program import Chunk, Span
from jaxbayes_kernels import Kernel, Pilot, Record


class Chains:
    """Groups of vmapped chains, each on its device.

    One compiled function called from several threads is what keeps all cores of a CPU busy. Build
    and use this inside `program.numerics`.
    """

    def __init__(
        self,
        kernel: Kernel | Pilot,
        data: Any,
        count: int,
        seed: int,
        dtype: str,
        devices: list[Any],
    ) -> None:
        self.count, self.dtype = count, dtype
        self.platform: str = devices[0].platform
        self.seed = np.uint32(seed)
        self.sweep = 0
        self.compile_seconds = 0.0
        self.host_data = jax.tree.map(self._in_precision, data)
        self.kernel = self._choose(kernel, devices[0]) if isinstance(kernel, Pilot) else kernel
        with self._compiling():
            self.layout = layout.plan(self.kernel, self.host_data, count, devices)
        size = self.layout.group_size
        self.numbers = np.arange(-(-count // size) * size, dtype=np.uint32).reshape(-1, size)
        self.devices = [devices[group % len(devices)] for group in range(len(self.numbers))]
        workers = layout.usable_cores() if self.platform == "cpu" else len(devices)
        self.pool = ThreadPoolExecutor(workers, "jaxbayes")

    def start(self) -> None:
        """Compile, and draw the starting points."""
        copies = {device: jax.device_put(self.host_data, device) for device in set(self.devices)}
        self._seeds = [jax.device_put(self.seed, device) for device in self.devices]
        self.data = [copies[device] for device in self.devices]
        points = layout.start_numbers(self.count).take(self.numbers, mode="clip")
        start = program.starter(self.kernel, self.platform)
        with self._compiling():
            self.tuning = jax.device_get(self.kernel.init_tuning(self.host_data))
            # Tracing stays in this thread: NumPyro keeps its handlers in one global stack.
            lowered = start.lower((points[0],), self._seeds[0], self.data[0])
            meanwhile = self.pool.submit(self._in_worker, lowered.compile)
            self._compile(self.layout.state)
            meanwhile.result()
        self.states = self.each_group(
            lambda at: start((points[at],), self._seeds[at], self.data[at])
        )

    def advance(self, records: int, thin: int, adapting: bool = False) -> Record:
        """Run `records` × `thin` sweeps; return chain × record draws, and the sums to average."""
        span = self._span(records, thin, adapting)

        def run(group: int) -> Chunk:
            own = self.numbers[group], self.states[group]
            chunk = self._advance(*own, self.seed, span, self.tuning, self.data[group])
            return Chunk(chunk.states, chunk.infos, *jax.device_get(chunk[2:]))

        chunks = self.each_group(run)
        draws, sums, finite = jax.tree.map(self._join_on_host, *(chunk[3:] for chunk in chunks))
        if not finite.all():
            self._explain_failure(int(finite.argmin()), records * thin, adapting)
        self.states, self.tuning = [chunk.states for chunk in chunks], chunks[0].tuning
        self.sweep += records * thin
        if adapting and self._adapts_on_host:
            groups = jax.device_put(
                (self.states, [chunk.infos for chunk in chunks]), self.devices[0]
            )
            adapt = program.adapter(self.kernel, self.platform)
            self.tuning = jax.device_get(adapt(self.tuning, *groups))
        return Record({name: kept[:, :records] for name, kept in draws.items()}, sums)

    def warm_up(self, most: int) -> None:
        """Run the next warm-up sweeps, as many of `most` as suit one call."""
        self.advance(1, 1 if self._adapts_on_host else min(most, self.layout.chunk_sweeps), True)

    def revise(self, share: float) -> None:
        """Let the kernel change its tuning or its program, after this share of warm-up."""
        assert self.kernel.revise is not None
        states = jax.tree.map(lambda *leaves: np.concatenate(leaves), *self.states)
        if revision := self.kernel.revise(share, self.tuning, states, self.host_data):
            self.kernel = revision[0]
            self.tuning, states = jax.tree.map(self._in_precision, revision[1:])
            self.states = [
                jax.device_put(jax.tree.map(itemgetter(numbers), states), device)
                for numbers, device in zip(self.numbers, self.devices, strict=True)
            ]
            with self._compiling():
                self._compile(jax.tree.map(itemgetter(0), states))

    def each_group[Result](self, work: Callable[[int], Result]) -> list[Result]:
        """Do some work for each group on the pool, and wait for it."""
        return list(self.pool.map(partial(self._in_worker, work), range(len(self.numbers))))

    def _in_worker(self, work: Callable[..., Any], *arguments: Any) -> Any:
        with program.numerics(self.dtype, self.platform):
            return jax.block_until_ready(work(*arguments))

    def _in_precision(self, leaf: Any) -> NDArray[Any]:
        leaf = np.asarray(leaf)
        return leaf.astype(self.dtype, copy=False) if leaf.dtype.kind == "f" else leaf

    def _join_on_host(self, *leaves: NDArray[Any]) -> NDArray[Any]:
        return np.concatenate(leaves)[: self.count]

    @property
    def _adapts_on_host(self) -> bool:
        return self.kernel.adapt is not None and len(self.numbers) > 1

    def _span(self, records: int, thin: int, adapting: bool) -> Span:
        return Span(np.uint32(self.sweep), np.uint32(records), np.uint32(thin), np.bool_(adapting))

    def _choose(self, pilot: Pilot, device: Any) -> Kernel:
        inputs = self.seed, jax.device_put(self.host_data, device)
        with self._compiling():
            explore = program.explorer(pilot, self.platform).lower(*inputs).compile()
        findings = jax.device_get(explore(*inputs))
        # Choosing costs only the import of what is chosen.
        with self._compiling():
            kernel, self.host_data = pilot.choose(findings, self.host_data)
        return kernel

    @contextmanager
    def _compiling(self) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.compile_seconds += time.perf_counter() - began

    def _compile(self, state: Any) -> None:
        adapts = self.kernel.adapt is not None and not self._adapts_on_host
        self._advance = program.advancer(
            self.kernel, self.layout.chunk_records, adapts, self.platform
        )
        sharding = self._seeds[0].sharding
        states = jax.tree.map(
            lambda leaf: jax.ShapeDtypeStruct(
                (self.layout.group_size, *leaf.shape), leaf.dtype, sharding=sharding
            ),
            state,
        )
        inputs = self.seed, self._span(0, 0, False), self.tuning, self.data[0]
        self._advance.lower(self.numbers[0], states, *inputs).compile()

    def _explain_failure(self, chain: int, sweeps: int, adapting: bool) -> NoReturn:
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
            doing = "adapting or recording" if adapting and self.kernel.adapt else "recording"
            return f"in {doing} sweeps {self.sweep + 1} to {self.sweep + sweeps}"

        advice = ', and try dtype="float64"' if self.dtype == "float32" else ""
        raise SamplingError(
            f"Chain {chain} reached a value that is not finite {first_fault(state)}. Look for "
            f"columns that all but determine each other{advice}."
        )
