"""All the chains of a run: this host's groups of them, advanced together on a pool of threads."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from operator import itemgetter
from typing import NamedTuple, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Sharding
from jax.stages import Compiled
from jaxtyping import ArrayLike, PyTree

from jaxbayes.errors import InputError, SamplingError
from jaxbayes.parallel import usable_cores
from jaxbayes.run import arrays, layout, memory
from jaxbayes.run.arrays import Bundle
from jaxbayes.run.hosts import ALONE, Hosts
from jaxbayes.run.program import numerics, on_host
from jaxbayes_kernels import Kernel, Pilot, Platform, Record, program
from jaxbayes_kernels.contract import Revision
from jaxbayes_kernels.draws.keys import derive_key
from jaxbayes_kernels.program import Chunk, Span

WARM = "warm chains"


class Work(NamedTuple):
    """One call's worth of sweeps: `records` records, `thin` sweeps apart."""

    records: int
    thin: int
    adapting: bool = False


class Chains:
    """Groups of vmapped chains, each on its device.

    One compiled function called from several threads is what keeps all cores of a CPU busy. Build
    and use this inside `program.numerics`.

    Attributes:
        numbers: Group × member: this host's chains. Those past `count` are spares, to fill up.
        lanes: How many replicates share each call.
    """

    def __init__(
        self,
        kernel: Kernel | Pilot,
        data: PyTree,
        count: int,
        seed: int,
        dtype: str,
        devices: list[jax.Device],
        hosts: Hosts = ALONE,
        saved: Bundle | None = None,
    ) -> None:
        self.count, self.dtype, self.hosts = count, dtype, hosts
        self.platform = Platform.of(devices[0])
        self.seed = np.uint32(seed)
        self.sweep, self.lanes = 0, 1
        self.compile_seconds = 0.0
        self.host_data = jax.tree.map(self._in_precision, data)
        # What led to the present kernel, which is code and cannot itself be saved.
        self._choices: Bundle = {"revisions": np.zeros(0)}
        self.kernel = (
            self._choose(kernel, devices[0], saved) if isinstance(kernel, Pilot) else kernel
        )
        self._local_devices = devices
        total = sum(hosts.votes(len(devices)))
        with self._compiling():
            self.layout = layout.plan(self.kernel, self.host_data, count, self.platform, total)
        self._deal(self.layout.group_size)
        workers = len(devices) if self.platform.accelerated else usable_cores()
        self.pool = ThreadPoolExecutor(workers, "jaxbayes")

    def start(self, saved: Bundle | None = None) -> None:
        """Compile, and draw the starting points or take up the saved ones."""
        self._copies = {
            device: jax.device_put((self.seed, self.host_data), device)
            for device in set(self._local_devices)
        }
        with self._compiling(), on_host(self.dtype):
            self.tuning = jax.device_get(self.kernel.init_tuning(self.host_data))
        if saved:
            self._restore(saved)
            return
        start = program.starter(self.kernel, self.platform)
        points = layout.start_numbers(self.count)

        def inputs(group: int) -> tuple[PyTree, ...]:
            own = points.take(self.numbers[group], mode="clip")
            return (own,), *self._copies[self.devices[group]]

        with self._compiling():
            # Tracing stays in this thread: NumPyro keeps its handlers in one global stack.
            meanwhile = self.pool.submit(self._in_worker, start.lower(*inputs(0)).compile)
            self._compile(self.layout.state)
            meanwhile.result()
            # This costs nothing, unless the groups had to shrink.
            start.lower(*inputs(0)).compile()
        self.states = self.each_group(lambda group: start(*inputs(group)))

    def data(self, group: int) -> PyTree:
        """Give the copy of the data that is on a group's device."""
        return self._copies[self.devices[group]][1]

    @property
    def adapts_on_host(self) -> bool:
        """Whether warm-up must stop between sweeps, to let the kernel see all groups."""
        return self.kernel.adapt is not None and self.count > self.layout.group_size

    def advance(self, records: int, thin: int, adapting: bool = False) -> Record:
        """Run `records` × `thin` sweeps; return chain × record draws, and the sums to average."""
        work = Work(records, thin, adapting)
        return self.absorb(
            work, self.each_group(lambda at: _fetched(self._advance(*self.inputs(at, work)), work))
        )

    def inputs(self, group: int, work: Work) -> tuple[PyTree, ...]:
        """List the arguments of the compiled program."""
        return (
            self.numbers[group],
            self.states[group],
            self.seed,
            Span.of(self.sweep, *work),
            self.tuning,
            self.data(group),
        )

    def absorb(self, work: Work, chunks: list[Chunk]) -> Record:
        """Take in what each group's call gave."""
        results = [
            chunk._replace(
                draws={name: kept[:, : work.records] for name, kept in chunk.draws.items()}
            )[3:]
            for chunk in chunks
        ]
        draws, sums, finite = self._of_all_chains(results)
        if not finite.all():
            self._explain_failure(int(finite.argmin()), work)
        self.states, self.tuning = [chunk.states for chunk in chunks], chunks[0].tuning
        self.sweep += work.records * work.thin
        if work.adapting and self.adapts_on_host:
            seen = self._of_all_chains([chunk[:2] for chunk in chunks])
            adapt = program.adapter(self.kernel, self.platform)
            self.tuning = jax.device_get(adapt(self.tuning, *seen))
        return Record(draws, sums)

    def revise(self, share: float) -> None:
        """Let the kernel change its tuning or its program, after this share of warm-up."""
        if self.kernel.revise is None:
            return
        before = self.tuning, self._of_all_chains(self.states)
        if revision := self._revision(share, *before):
            if revision[0] != self.kernel:
                self._choices |= arrays.numbered(f"revision {share}", arrays.to_leaves(before))
                self._choices["revisions"] = np.append(self._choices["revisions"], share)
            self.kernel = revision[0]
            self._place(*jax.tree.map(self._in_precision, revision[1:]))

    def end_warm_up(self) -> None:
        """Keep the present point, if the kernel could come back to it with a shorter step."""
        if self.kernel.shorten:
            self._choices |= arrays.numbered(WARM, self._leaves())

    def start_again(self, sweep: int, step_factor: float) -> None:
        """Go back to the end of warm-up, at this sweep, with a multiple of its step."""
        assert self.kernel.shorten is not None
        like = self.tuning, self.states[0]
        warm = arrays.from_leaves(arrays.listed(self._choices, WARM), like)
        self.sweep = sweep
        self._place(*self.kernel.shorten(step_factor, *warm))

    def snapshot(self) -> Bundle:
        """Describe the chains in a form that any number and kind of devices can take up."""
        now = arrays.numbered("chains", self._leaves())
        return self._choices | now | {"sweep": np.array(self.sweep)}

    def signature(self) -> object:
        """Return what replicates must share in order to advance in one call."""
        if self.lanes == 1:
            return None
        return self._advance, self.sweep, layout.shapes(self.inputs(0, Work(0, 0)))

    def device_names(self) -> list[str]:
        """Name the devices of all hosts."""
        own = [f"{device.device_kind} {device.id}" for device in self.devices]
        return sorted({name for names in self.hosts.votes(own) for name in names})

    def each_group[Result](self, work: Callable[[int], Result]) -> list[Result]:
        """Do some work for each group on the pool, and wait for it."""
        return list(self.pool.map(partial(self._in_worker, work), range(len(self.numbers))))

    def _leaves(self) -> list[np.ndarray]:
        return arrays.to_leaves((self.tuning, self._of_all_chains(self.states)))

    def _in_worker[Result](self, work: Callable[..., Result], *arguments: int) -> Result:
        with numerics(self.dtype, self.devices[0]):
            return jax.block_until_ready(work(*arguments))

    def _in_precision(self, leaf: ArrayLike) -> np.ndarray:
        leaf = np.asarray(leaf)
        return leaf.astype(self.dtype, copy=False) if leaf.dtype.kind == "f" else leaf

    def _of_all_chains[Tree](self, groups: Sequence[Tree]) -> Tree:
        """Join this host's groups of a tree with every other host's, and drop the spares."""
        own = [
            np.concatenate(leaves) if len(leaves) > 1 else leaves[0]
            for leaves in zip(*map(arrays.to_leaves, groups), strict=True)
        ]
        if self.hosts.count > 1:
            everyone = [
                arrays.listed(each, "leaf")
                for each in self.hosts.gather(arrays.numbered("leaf", own))
            ]
            own = [np.concatenate(leaves) for leaves in zip(*everyone, strict=True)]
        return arrays.from_leaves([leaf[: self.count] for leaf in own], groups[0])

    def _choose(self, pilot: Pilot, device: jax.Device, saved: Bundle | None) -> Kernel:
        inputs = self.seed, jax.device_put(self.host_data, device)
        with self._compiling():
            lowered = program.explorer(pilot, self.platform).lower(*inputs)
            explore = None if saved else lowered.compile()
        if explore:
            saved = self.hosts.by_first(
                lambda: arrays.numbered("findings", arrays.to_leaves(explore(*inputs)))
            )
        findings = arrays.listed(saved or {}, "findings")
        self._choices |= arrays.numbered("findings", findings)
        # Choosing costs only the import of what is chosen.
        with self._compiling():
            kernel, self.host_data = pilot.choose(
                arrays.from_leaves(findings, lowered.out_info), self.host_data
            )
        return kernel

    def _revision(self, share: float, tuning: PyTree, states: PyTree) -> Revision:
        assert self.kernel.revise is not None
        with on_host(self.dtype):
            return self.kernel.revise(share, tuning, states, self.host_data)

    def _restore(self, saved: Bundle) -> None:
        like = self.tuning, self.layout.state
        for share in saved["revisions"].tolist():
            before = arrays.listed(saved, f"revision {share}")
            revision = self._revision(share, *arrays.from_leaves(before, like))
            assert revision is not None
            self.kernel, like = revision[0], revision[1:]
            self._choices |= arrays.numbered(f"revision {share}", before)
        self._choices |= arrays.numbered(WARM, arrays.listed(saved, WARM))
        self._choices["revisions"], self.sweep = saved["revisions"], int(saved["sweep"])
        self._place(*arrays.from_leaves(arrays.listed(saved, "chains"), like))

    def _place(self, tuning: PyTree, states: PyTree) -> None:
        """Deal all chains' states to this host's groups, and compile for them."""
        self.tuning = tuning
        with self._compiling():
            self._compile(jax.tree.map(itemgetter(0), states))
        self.states = [
            jax.device_put(
                jax.tree.map(itemgetter(numbers.clip(max=self.count - 1)), states), device
            )
            for numbers, device in zip(self.numbers, self.devices, strict=True)
        ]

    def _deal(self, size: int) -> None:
        """Put the chains in groups of this size, and each of this host's groups on a device."""
        hosts, groups = self.hosts, -(-self.count // (size * self.hosts.count))
        numbers = np.arange(hosts.count * groups * size, dtype=np.uint32)
        self.numbers = numbers.reshape(-1, groups, size)[hosts.number]
        self.devices = list(islice(cycle(self._local_devices), groups))
        self.layout = replace(self.layout, group_size=size)

    @contextmanager
    def _compiling(self) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.compile_seconds += time.perf_counter() - began

    def _compile(self, state: PyTree) -> None:
        """Compile for states of this shape. On an accelerator, shrink the groups until they fit."""
        compiled = self._compile_group(state)
        if not self.platform.accelerated:
            return
        room = min(self.hosts.votes(min(map(memory.room_on, self._local_devices))))
        # A call's new states join the old ones before those are let go.
        states = 2 * -(-len(self.devices) // len(self._local_devices)) * self.layout.group_size
        held = self.lanes * layout.tree_bytes(self.host_data)
        held += self.lanes * states * layout.tree_bytes(state)
        while held + (working := max(self.hosts.votes(memory.working_bytes(compiled)))) > room:
            size = self.layout.group_size
            if size == 1 or held >= room:
                raise InputError(
                    f"{self.count} chains need {(held + working / size) / memory.GB:.2g} GB on the "
                    f"{self.devices[0].device_kind}, which has room for {room / memory.GB:.2g}. "
                    f'Use fewer chains, or devices="cpu".'
                )
            parts = -(-working // (room - held))
            self._deal(-(-size // parts))
            compiled = self._compile_group(state)

    def _compile_group(self, state: PyTree) -> Compiled:
        adapts = self.kernel.adapt is not None and not self.adapts_on_host
        self._advance = program.advancer(
            self.kernel, self.layout.chunk_records, adapts, self.platform, self.lanes > 1
        )
        sharding = self._copies[self.devices[0]][0].sharding
        lanes = (self.lanes,) if self.lanes > 1 else ()

        def shaped(tree: PyTree, *leading: int, placed: Sharding | None = sharding) -> PyTree:
            return jax.tree.map(
                lambda leaf: jax.ShapeDtypeStruct(
                    (*lanes, *leading, *leaf.shape), leaf.dtype, sharding=placed
                ),
                tree,
            )

        seed, tuning = shaped((self.seed, self.tuning), placed=None)
        states, span = shaped(state, self.layout.group_size), Span.of(0, 0, 0, False)
        return self._advance.lower(
            self.numbers[0], states, seed, span, tuning, shaped(self.data(0))
        ).compile()

    def _explain_failure(self, chain: int, work: Work) -> NoReturn:
        """Replay the failed chunk block by block, to name the one at fault."""
        state = jax.tree.map(itemgetter(chain), self._of_all_chains(self.states))
        run_block = jax.jit(self.kernel.run_block, static_argnums=0)
        sweeps = work.records * work.thin

        def first_fault(state: PyTree) -> str:
            if not program.all_finite(state):
                return "at its start"
            for sweep in range(self.sweep, self.sweep + sweeps):
                key = derive_key(self.seed, program.SWEEP_STREAM, chain, sweep)
                for index, block in enumerate(self.kernel.blocks):
                    state, _ = run_block(index, key, state, self.tuning, self.data(0))
                    if not program.all_finite(state):
                        return f"in block {block.name!r} of sweep {sweep + 1}"
            doing = "adapting or recording" if work.adapting and self.kernel.adapt else "recording"
            return f"in {doing} sweeps {self.sweep + 1} to {self.sweep + sweeps}"

        where = "" if self.platform.has_float64 else ' with devices="cpu"'
        advice = f', and try dtype="float64"{where}' if self.dtype == "float32" else ""
        raise SamplingError(
            f"Chain {chain} reached a value that is not finite {first_fault(state)}. Look for "
            f"columns that all but determine each other{advice}."
        )


def advance_together(replicates: Sequence[Chains], work: Work) -> list[Record]:
    """Advance runs of one `signature`, in one vmapped call for each group of chains."""
    first = replicates[0]
    if first.lanes == 1:
        return [first.advance(*work)]
    # Lanes whose runs have ended repeat the first, so that nothing is compiled again.
    lanes = [*replicates, *[first] * (first.lanes - len(replicates))]

    def run(group: int) -> list[Chunk]:
        numbers, states, seed, span, tuning, data = zip(
            *(lane.inputs(group, work) for lane in lanes), strict=True
        )
        on_device, on_host = (
            jax.tree.map(lambda *leaves, stack=stack: stack(leaves), *zip(*parts, strict=True))
            for stack, parts in ((jnp.stack, (states, data)), (np.stack, (seed, tuning)))
        )
        stacked = _fetched(
            first._advance(numbers[0], on_device[0], on_host[0], span[0], on_host[1], on_device[1]),
            work,
        )
        return [jax.tree.map(itemgetter(lane), stacked) for lane in range(len(replicates))]

    by_lane = zip(*first.each_group(run), strict=True)
    return [
        lane.absorb(work, list(chunks)) for lane, chunks in zip(replicates, by_lane, strict=True)
    ]


def _fetched(chunk: Chunk, work: Work) -> Chunk:
    """Bring to the host what it needs, which in warm-up is no draws."""
    wanted = chunk._replace(draws={}, sums={}) if work.adapting else chunk
    return Chunk(chunk.states, chunk.infos, *jax.device_get(wanted[2:]))
