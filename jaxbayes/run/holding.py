"""One job at a time in a folder.

On a disk the hold is a lock of the operating system, which ends with its process however that dies.
An object store has no such lock, and a killed job must not block its own resumption. So there the
lock is on this machine, and a job on another takes the folder over: the earlier one then stops.
"""

import tempfile
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from jaxbayes.data import storage
from jaxbayes.data.storage import Located, Location
from jaxbayes.errors import InputError
from jaxbayes.run.hosts import ALONE, Hosts

LOCK = ".jaxbayes.lock"


@dataclass
class Hold:
    """A job's hold on a folder. In an object store, the object `mark` holds the holder's token."""

    mark: Located | None = None
    token: bytes = b""

    def confirm(self) -> None:
        """Before writing, make sure that no later job has taken the folder."""
        if self.mark is not None and not (
            storage.exists(self.mark) and storage.read_bytes(self.mark) == self.token
        ):
            raise InputError(
                f"A job on another machine has taken over {self.mark.parent}, so this one stops. "
                f"Give each job its own folder."
            )


@contextmanager
def holding(folder: Location | None, hosts: Hosts = ALONE) -> Iterator[Hold]:
    """Have the first host hold a folder, if there is one, and refuse one that is held."""
    hold = Hold()

    def take(folder: Location) -> None:
        path = storage.located(folder)
        try:
            if isinstance(path, Path):
                stack.enter_context(_made(path))
                stack.enter_context(_locked(path / LOCK, folder))
            else:
                name = sha256(str(path).rstrip("/").encode()).hexdigest()[:32]
                stack.enter_context(_locked(Path(tempfile.gettempdir(), name + LOCK), folder))
                hold.mark, hold.token = path / LOCK, uuid.uuid4().bytes
                storage.write_bytes(hold.mark, hold.token)
                stack.callback(_unmark, hold, hold.mark)
        except OSError as error:
            raise InputError(f"Cannot use the folder {folder}. {error}") from error

    with ExitStack() as stack:
        if folder is not None:
            hosts.by_first(lambda: take(folder))
        yield hold


@contextmanager
def _made(folder: Path) -> Iterator[None]:
    """Make a folder, and take it away again if nothing is left in it."""
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield
    finally:
        if is_new:
            storage.remove_if_empty(folder)


@contextmanager
def _locked(path: Path, folder: Location) -> Iterator[None]:
    from filelock import FileLock, Timeout

    try:
        held = FileLock(path).acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"Another job is using {folder}. Wait for it to end, or choose another folder."
        ) from None
    with held:
        try:
            yield
        finally:
            # While it is locked, or the next job could lock a file about to go. On Windows that
            # fails, and the release deletes it.
            with suppress(OSError):
                path.unlink()


def _unmark(hold: Hold, mark: Located) -> None:
    with suppress(InputError, OSError):
        hold.confirm()
        storage.remove(mark)
