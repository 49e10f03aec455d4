"""A folder from which a run resumes.

Each save writes the draws made since the last one, and then the state, under one rising number. So
its cost does not grow with the run, and a state that exists always has all its draws.
"""

import re
import time
import zipfile
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from jaxbayes.data import storage
from jaxbayes.data.storage import Located, Location, located
from jaxbayes.errors import InputError, UnusableCheckpoint, listing
from jaxbayes.run import arrays
from jaxbayes.run.arrays import Bundle
from jaxbayes.run.holding import Hold, holding
from jaxbayes.run.hosts import Hosts

FORMAT = 1
FILE_NAME = re.compile(r"(state|draws)-(\d{6})\.npz")
# Each of our archives names this member twice, so that even a damaged one can be told by it.
OWN_MEMBER = b"header.npy"
DAMAGE = FileNotFoundError, ValueError, EOFError, KeyError, RuntimeError, zipfile.BadZipFile
# Saves come every second at first, and later risk a small share of the run, within a limit.
SHORTEST_WAIT, RISKED_SHARE, LONGEST_WAIT = 1.0, 0.05, 300.0
# Whatever those say, saving takes no more than this share of the time.
LARGEST_COST = 0.02


class Saved(NamedTuple):
    """A run's state, and the pieces of its draws."""

    state: Bundle
    draws: Iterable[Bundle]


class Checkpoint:
    """The first host reads and writes the folder, so the others need no access to it.

    Saving needs a `hold` on the folder, or on one above it.
    """

    def __init__(self, folder: Location, hosts: Hosts, hold: Hold | None = None) -> None:
        self.location, self.hosts, self.hold = folder, hosts, hold
        self.number = 0
        self._began = self._saved = time.monotonic()
        self._cost = 0.0

    def load(self) -> Saved | None:
        """Read the latest state, if there is one. Its draws are read as they are needed."""
        state = self.hosts.by_first(self._latest_state)
        if state is None:
            return None
        self.number = state["header"]["number"]
        return Saved(state, self._draws(self.number))

    def is_due(self) -> bool:
        """Say whether it is time to save."""
        now = time.monotonic()
        wait = min(max(SHORTEST_WAIT, RISKED_SHARE * (now - self._began)), LONGEST_WAIT)
        return now - self._saved > max(wait, self._cost / LARGEST_COST)

    def save(self, saved: Saved, began: float) -> None:
        """Add a state and its new draws, which took since `began` to collect."""
        self.number += 1
        [draws], state = saved.draws, saved.state
        state["header"] |= {"format": FORMAT, "number": self.number}

        def write() -> None:
            assert self.hold is not None
            try:
                self.hold.confirm()
                for kind, bundle in (("draws", draws), ("state", state)):
                    with (
                        storage.replacing(self._file(kind, self.number)) as partial,
                        partial.open("wb") as file,
                    ):
                        arrays.write(bundle, file)
                # The one before stays, in case the latest is damaged.
                if self.number > 2:
                    storage.remove(self._file("state", self.number - 2))
            except OSError as error:
                raise OSError(
                    f"{error} The checkpoint so far is intact: mend that, and run again to resume."
                ) from error

        self.hosts.by_first(write)
        self._saved = time.monotonic()
        self._cost = self._saved - began

    def _file(self, kind: str, number: int) -> Located:
        return located(self.location) / f"{kind}-{number:06}.npz"

    def _latest_state(self) -> Bundle | None:
        found = _named_like_ours(self.location)
        if found and not _are_ours(found):
            raise InputError(
                f"{self.location} holds {listing(path.name for path in found)}, which jaxbayes did "
                f"not write and a checkpoint would replace. Move them, or use another folder."
            )
        if self.hold:
            storage.remove_partials(located(self.location), FILE_NAME.fullmatch)
        numbers = sorted(int(name[2]) for name in found.values() if name[1] == "state")
        if not numbers:
            return None
        mend = "Delete that file to resume from the save before it." if len(numbers) > 1 else ""
        state = self._read(self._file("state", numbers[-1]), mend)
        if not isinstance(state["header"], dict) or state["header"].get("format") != FORMAT:
            raise UnusableCheckpoint(
                f"{self.location} is not a checkpoint of this version of jaxbayes.", self.location
            )
        return state

    def _draws(self, last: int) -> Iterator[Bundle]:
        for number in range(1, last + 1):
            earlier = number == last and last > 1
            mend = (
                f"Delete state-{last:06}.npz to resume from the save before it." if earlier else ""
            )
            yield self.hosts.by_first(lambda: self._read(self._file("draws", number), mend)) or {}  # noqa: B023

    def _read(self, path: Located, mend: str) -> Bundle:
        try:
            return arrays.read(storage.read_bytes(path))
        except DAMAGE as error:
            raise UnusableCheckpoint(
                f"The checkpoint file {path} is damaged or missing ({error}). "
                f"{mend or 'Restore it, or delete the folder to start again.'}",
                self.location,
            ) from error


def is_checkpoint(folder: Location) -> bool:
    """Say whether a folder holds files of a checkpoint."""
    return _are_ours(_named_like_ours(folder))


def discard(folder: Location) -> None:
    """Delete a checkpoint's files, and its folder if it held nothing else."""
    if not is_checkpoint(folder):
        return
    with holding(folder):
        storage.remove_partials(located(folder), FILE_NAME.fullmatch)
        # States first: what an interruption leaves is then no checkpoint, and not a damaged one.
        for path in sorted(_named_like_ours(folder), key=lambda path: "state" not in path.name):
            storage.remove(path)
    storage.remove_if_empty(located(folder))


def _named_like_ours(folder: Location) -> dict[Located, re.Match[str]]:
    paths = storage.entries(located(folder))
    return {path: name for path in paths if (name := FILE_NAME.fullmatch(path.name))}


def _are_ours(paths: Iterable[Located]) -> bool:
    """One vouches for the rest, since a checkpoint never begins among other files of such names."""
    return any(OWN_MEMBER in storage.read_bytes(path) for path in paths)
