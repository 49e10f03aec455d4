"""The kept draws of a run, in bounded memory."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from jaxtyping import Array

from jaxbayes.errors import InputError
from jaxbayes.run.arrays import Bundle, listed, numbered
from jaxbayes.run.memory import GB, free_on_host
from jaxbayes.run.variables import Draws
from jaxbayes_kernels import Record
from jaxbayes_kernels.shapes import Positions

DEFAULT_BUDGET = 3 * GB // 4
# A store that has just been halved must still be able to show an ESS of 400.
FEWEST_DRAWS = 3200
FEWEST_CHAIN_DRAWS = 40
# Chains that have not converged in this many draws are correlated enough to thin at no loss.
MOST_CHAIN_DRAWS = 4000
FEWEST_THINNED_CHAIN_DRAWS = 8


def affordable_draws(
    draw_bytes: int,
    other_bytes: int,
    chains: int,
    wanted: int | None,
    memory_gb: float | None,
    steadying: int,
) -> int:
    """Say how many draws of each chain to make room for, or refuse a run that cannot fit.

    A run without a `wanted` number may go on to `steadying` draws once it has converged.
    """
    fewest = max(FEWEST_DRAWS // chains, FEWEST_CHAIN_DRAWS)
    affordable = max(DEFAULT_BUDGET // (chains * draw_bytes), fewest)
    if memory_gb is not None:
        affordable = int(memory_gb * GB / (chains * draw_bytes))
        if affordable < (least := min(fewest, wanted or fewest)):
            raise InputError(
                f"memory_gb={memory_gb:g} holds {affordable} draws of each chain, and this run "
                f"needs {least}: {least * chains * draw_bytes / GB:.2g} GB. Raise memory_gb."
            )
    draws = min(affordable, wanted or max(MOST_CHAIN_DRAWS, fewest, steadying))
    needed = chains * (draws * draw_bytes + other_bytes)
    if needed > (free := free_on_host()):
        raise InputError(
            f"This run needs about {needed / GB:.1f} GB of memory for {chains} chains of {draws} "
            f"draws, and {free / GB:.1f} GB is free. Use fewer chains, draws or columns."
        )
    return draws


def affordable_thinned_draws(draw_bytes: int, chains: int, most: int) -> int:
    """Say how many of each chain's draws of the thinned variables to make room for."""
    return max(min(most, DEFAULT_BUDGET // draw_bytes) // chains, FEWEST_THINNED_CHAIN_DRAWS)


def _piece(kind: str, draws: Draws, sweeps: Positions, after: int) -> Bundle:
    window = slice(np.searchsorted(sweeps, after, "right"), len(sweeps))
    return numbered(kind, [sweeps[window], *(kept[:, window] for kept in draws.values())])


def _fill(kind: str, draws: Draws, sweeps: Positions, piece: Bundle) -> None:
    made, *values = listed(piece, kind)
    _, places, chosen = np.intersect1d(sweeps, made, return_indices=True)
    for kept, each in zip(draws.values(), values, strict=True):
        kept[:, places] = each[:, chosen]


class ThinnedStore:
    """Evenly spaced draws of what is too wide to keep whole, such as each person's parameters."""

    def __init__(self, shapes: Mapping[str, Array], chains: int, records: int) -> None:
        self._draws = {
            name: np.empty((chains, records, *leaf.shape), leaf.dtype)
            for name, leaf in shapes.items()
        }
        self._capacity = records
        self.clear()

    def clear(self) -> None:
        """Forget every draw."""
        self._sweeps, self._spacing = np.zeros(0, int), 1

    def append(self, draws: Mapping[str, Array], sweeps: Positions) -> None:
        """Keep those of chain × record draws, made at these sweeps, that fit the spacing."""
        everything = np.concatenate([self._sweeps, sweeps])
        while (everything % self._spacing == 0).sum() > self._capacity:
            self._spacing *= 2
        old, new = (np.flatnonzero(each % self._spacing == 0) for each in (self._sweeps, sweeps))
        for name, kept in self._draws.items():
            if len(old) < len(self._sweeps):
                for chain in kept:
                    chain[: len(old)] = chain[old]
            kept[:, len(old) : len(old) + len(new)] = draws[name][:, new]
        self._sweeps = everything[everything % self._spacing == 0]

    def draws(self, since: int) -> Draws:
        """View the draws made after this many sweeps, as chain × draw × their own axes."""
        window = slice(np.searchsorted(self._sweeps, since, "right"), len(self._sweeps))
        return {name: kept[:, window] for name, kept in self._draws.items()}

    def snapshot(self) -> Bundle:
        """Describe all but the draws."""
        return {"thinned sweeps": self._sweeps, "thinned spacing": np.array(self._spacing)}

    def draws_after(self, sweeps: int) -> Bundle:
        """Give the draws made after so many sweeps, with the sweep of each."""
        return _piece("thinned", self._draws, self._sweeps, sweeps)

    def restore(self, state: Bundle) -> None:
        """Undo `snapshot`."""
        self._sweeps, self._spacing = state["thinned sweeps"], int(state["thinned spacing"])

    def restore_draws(self, piece: Bundle) -> None:
        """Put back those of a piece's draws that are still kept."""
        _fill("thinned", self._draws, self._sweeps, piece)


@dataclass
class _Stretch:
    """The running sums of the records from one sweep to the next mark."""

    first_sweep: int
    count: int
    sums: Draws

    def add(self, count: int, sums: Draws) -> None:
        self.count += count
        self.sums = {name: total + sums[name] for name, total in self.sums.items()}


class Store:
    """Draws as chain × draw × entry, and running sums. When full, it drops every other record."""

    def __init__(self, shapes: Record, chains: int, records: int, batch: int, thin: int) -> None:
        self.capacity, self.batch, self._first_thin = records, batch, thin
        self._draws = {
            name: np.empty((chains, records, batch, math.prod(leaf.shape) // batch), leaf.dtype)
            for name, leaf in shapes.draws.items()
        }
        self._shapes = shapes
        self.clear()

    def clear(self) -> None:
        """Forget every draw."""
        self.records, self.thin = 0, self._first_thin
        self._stretches = [self._new_stretch()]

    @property
    def sweeps(self) -> int:
        """The sweeps that the kept draws span."""
        return self.records * self.thin

    def append(self, chunk: Record) -> None:
        """Keep a chunk of chain × record draws."""
        chains, records = next(iter(chunk.draws.values())).shape[:2]
        for name, kept in self._draws.items():
            new = chunk.draws[name].reshape(chains, records, self.batch, -1)
            kept[:, self.records : self.records + records] = new
        self._stretches[-1].add(
            chains * records,
            {name: np.asarray(sums).sum(0, dtype=float) for name, sums in chunk.averages.items()},
        )
        self.records += records

    def halve(self) -> None:
        """Make room by doubling the distance between records."""
        for kept in self._draws.values():
            for chain in kept:
                chain[: self.records // 2] = chain[1 : self.records : 2]
        self.records //= 2
        self.thin *= 2

    def mark(self, since: int) -> int:
        """Return a sweep in the first half of the run before which all can become warm-up.

        Running sums are split there, as they stay at `since`. Marks are a doubling apart, so that
        three sums suffice.
        """
        stretches = self._stretches
        if self.sweeps >= 2 * stretches[-1].first_sweep:
            self.split()
        if len(stretches) > 3 and stretches[-3].first_sweep != since:
            merged = stretches.pop(-3)
            stretches[-3].add(merged.count, merged.sums)
        return max(stretches[-2].first_sweep, since)

    def split(self) -> None:
        """Start new running sums here."""
        self._stretches.append(self._new_stretch())

    def draws(self, since: int = 0) -> Draws:
        """View the draws made after this many sweeps."""
        window = slice(since // self.thin, self.records)
        return {
            name: kept[:, window].reshape(len(kept), -1, kept.shape[-1])
            for name, kept in self._draws.items()
        }

    def averages(self, since: int = 0) -> Draws:
        """Average the terms recorded after a marked sweep."""
        kept = [stretch for stretch in self._stretches if stretch.first_sweep >= since]
        count = sum(stretch.count for stretch in kept)
        return {
            name: np.sum([stretch.sums[name] for stretch in kept], 0) / count
            for name in self._shapes.averages
        }

    def snapshot(self) -> Bundle:
        """Describe all but the draws."""
        stretches = np.array([(each.first_sweep, each.count) for each in self._stretches])
        sums = [
            np.array([each.sums[name] for each in self._stretches])
            for name in self._shapes.averages
        ]
        return {"kept": np.array([self.records, self.thin]), "stretches": stretches} | numbered(
            "sums", sums
        )

    def draws_after(self, sweeps: int) -> Bundle:
        """Give the draws made after so many sweeps, with the sweep of each."""
        return _piece("whole", self._draws, self._kept_sweeps(), sweeps)

    def restore(self, state: Bundle) -> None:
        """Undo `snapshot`."""
        self.records, self.thin = state["kept"].tolist()
        sums = dict(zip(self._shapes.averages, listed(state, "sums"), strict=True))
        self._stretches = [
            _Stretch(first, count, {name: each[at] for name, each in sums.items()})
            for at, (first, count) in enumerate(state["stretches"].tolist())
        ]

    def restore_draws(self, piece: Bundle) -> None:
        """Put back those of a piece's draws that are still kept."""
        _fill("whole", self._draws, self._kept_sweeps(), piece)

    def _kept_sweeps(self) -> Positions:
        return self.thin * np.arange(1, self.records + 1)

    def _new_stretch(self) -> _Stretch:
        sums = {name: np.zeros(leaf.shape) for name, leaf in self._shapes.averages.items()}
        return _Stretch(self.sweeps, 0, sums)
