"""What a sampler gives the runner: a few pure functions over NamedTuples of arrays."""

from collections.abc import Callable
from typing import NamedTuple

import jax
from jaxtyping import Array, PRNGKeyArray, PyTree

from jaxbayes_kernels.platforms import active_platform

type Info = dict[str, Array]
# A kernel that learns nothing in warm-up has the empty tuple as its tuning.
type Untuned = tuple[()]
type Revision[State, Data, Tuning] = tuple[Kernel[State, Data, Tuning], Tuning, State] | None


# A kernel may record this flag among its draws. It goes to `sample_stats`, and fails the verdict.
DIVERGING = "diverging"
WARMUP_PHASES = 4


class Block[State, Data, Tuning](NamedTuple):
    """One named update of a sweep. It leaves the posterior invariant by itself."""

    name: str
    update: Callable[[PRNGKeyArray, State, Tuning, Data], tuple[State, Info]]


class Record(NamedTuple):
    """What one sweep of one chain contributes to the result.

    `draws` are kept. `averages` hold terms too wide to keep, such as one for each row: only their
    running mean survives.
    """

    draws: dict[str, Array]
    averages: dict[str, Array]


def _no_tuning(data: object) -> PyTree:
    return ()


class Kernel[State, Data, Tuning](NamedTuple):
    """A sampler for one chain. The runner adds chains, devices, warm-up and stopping.

    A kernel is the key of its compiled code, so build it in a cached function of its settings.

    Attributes:
        init: `(key, data) -> state`, dispersed over keys.
        blocks: The updates of a sweep, in order.
        record: `(state, data) -> Record`.
        init_tuning: `data -> tuning`, which all chains share.
        adapt: `(tuning, states, infos) -> tuning`, after each warm-up sweep. `states` and `infos`
            have a leading axis over all chains.
        revise: `(share, tuning, states, data) -> (kernel, tuning, states) | None`. It runs on the
            host after each quarter of warm-up, `share` being 0.25 to 1. It may change the program
            and the shape of the state, but not that of the record.
        batch: Where one sweep gives several draws, their number. Every entry of `Record.draws`
            then has a leading axis of this length.
        warmup: The default number of warm-up sweeps.
        name: What a fit calls this sampler.
        adapt_gap: Where the chains must stop to meet, the most sweeps between calls of `adapt`,
            which sees only the last. The gap grows from 1 as warm-up goes on.
        shorten: `(factor, tuning, states) -> (tuning, states)`, on the host: multiplies the step of
            a gradient sampler. It is called after warm-up if a draw is recorded as `DIVERGING`.
    """

    init: Callable[[PRNGKeyArray, Data], State]
    blocks: tuple[Block[State, Data, Tuning], ...]
    record: Callable[[State, Data], Record]
    init_tuning: Callable[[Data], Tuning] = _no_tuning
    adapt: Callable[[Tuning, State, Info], Tuning] | None = None
    revise: Callable[[float, Tuning, State, Data], Revision[State, Data, Tuning]] | None = None
    batch: int | None = None
    warmup: int = 200
    name: str = "gibbs"
    adapt_gap: int = 1
    shorten: Callable[[float, Tuning, State], tuple[Tuning, State]] | None = None

    def sweeps(self, draws: int) -> int:
        """Count the sweeps that give at least so many draws."""
        return -(-draws // (self.batch or 1))

    def phases(self, warmup: int) -> list[tuple[float, int]]:
        """Divide warm-up: give the share done and the sweep at each point where it may `revise`."""
        count = WARMUP_PHASES if self.revise else 1
        return [(phase / count, warmup * phase // count) for phase in range(1, count + 1)]

    def step(
        self, key: PRNGKeyArray, state: State, tuning: Tuning, data: Data
    ) -> tuple[State, Info]:
        """Run one sweep."""
        info: Info = {}
        for index in range(len(self.blocks)):
            state, block_info = self.run_block(index, key, state, tuning, data)
            info |= block_info
        return state, info

    def run_block(
        self, index: int, key: PRNGKeyArray, state: State, tuning: Tuning, data: Data
    ) -> tuple[State, Info]:
        """Run one block as the sweep with this key does."""
        name, update = self.blocks[index]
        precision = jax.config.jax_default_matmul_precision or active_platform().matmul_precision
        with jax.named_scope(name), jax.default_matmul_precision(precision):
            return update(jax.random.fold_in(key, index), state, tuning, data)


class Pilot[Data](NamedTuple):
    """A first phase of warm-up that runs once for all chains, and decides on their kernel.

    Attributes:
        explore: `(key, data) -> findings`. It is compiled, so build a pilot in a cached function.
        choose: `(findings, data) -> (kernel, data)`, on the host.
    """

    explore: Callable[[PRNGKeyArray, Data], PyTree]
    choose: Callable[[PyTree, Data], tuple[Kernel, PyTree]]
