"""Files on a disk or in an object store, written without putting an earlier one at risk."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from io import BufferedIOBase
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, cast

from jaxbayes.errors import InputError

if TYPE_CHECKING:
    from upath import UPath

# A path, or a URL such as gs://bucket/folder.
type Location = str | os.PathLike[str] | UPath
# What `located` makes of one.
type Located = Path | UPath

# What `replacing` leaves if its process is killed.
PARTIAL = re.compile(r"\.(?P<name>.+)\.\d+\.partial")


def located(where: Location) -> Located:
    """Return a `Path`, or for a URL the like of one."""
    if "://" not in str(where):
        return Path(cast(str, where))
    from upath import UPath

    try:
        path = UPath(where)
        _ = path.fs
    except Exception as error:
        raise InputError(f"Cannot use {where}: {error}") from error
    return Path(path.path) if path.protocol in ("file", "local") else path


@contextmanager
def replacing(where: Location) -> Iterator[Path]:
    """Yield a local path to write to, which replaces `where` only once it is complete."""
    path = located(where)
    try:
        with _renamed(path) if isinstance(path, Path) else _uploaded(path) as partial:
            yield partial
    except OSError as error:
        reason = (error.strerror or str(error)).rstrip(".")
        message = f"Cannot write {where}: {reason}. Any earlier file of that name is intact."
        raise (OSError(error.errno, message) if error.errno else OSError(message)) from error


def write_bytes(where: Location, content: bytes) -> None:
    """Write a file whole or not at all."""
    with replacing(where) as partial:
        partial.write_bytes(content)


@contextmanager
def opened(where: Location) -> Iterator[BufferedIOBase]:
    """Yield a file to read. An object is downloaded first, so its store fails here or never."""
    path = located(where)
    if isinstance(path, Path):
        with path.open("rb") as file:
            yield file
        return
    with tempfile.TemporaryFile() as copy:
        with _asking(path), path.fs.open(path.path, "rb") as file:
            shutil.copyfileobj(file, copy)
        copy.seek(0)
        yield copy


def read_bytes(where: Location) -> bytes:
    """Read a whole file."""
    with opened(where) as file:
        return file.read()


def exists(path: Located) -> bool:
    """Say whether a name is taken. fsspec's own answer is no whenever the store fails."""
    if isinstance(path, Path):
        return os.path.lexists(path)
    with suppress(FileNotFoundError), _asking(path):
        return bool(path.fs.info(path.path))
    return False


def entries(folder: Located) -> list[Located]:
    """List a folder, which need not exist."""
    with suppress(FileNotFoundError, NotADirectoryError):
        if isinstance(folder, Path):
            return list(folder.iterdir())
        with _asking(folder):
            names = folder.fs.ls(folder.path, detail=False)
        inside = (name for name in names if name.strip("/") != folder.path.strip("/"))
        return [folder / PurePosixPath(name).name for name in inside]
    return []


def remove(path: Located) -> None:
    """Delete a file, which need not exist."""
    with suppress(FileNotFoundError):
        if isinstance(path, Path):
            return path.unlink()
        with _asking(path):
            path.fs.rm_file(path.path)


def remove_partials(folder: Located, is_ours: Callable[[str], object]) -> None:
    """Delete what a killed process had written of some files, chosen by their names."""
    for path in entries(folder):
        if (found := PARTIAL.fullmatch(path.name)) and is_ours(found["name"]):
            remove(path)


def remove_if_empty(folder: Located) -> None:
    """Delete an empty folder. An object store has none."""
    if isinstance(folder, Path):
        with suppress(OSError):
            folder.rmdir()


def is_among(where: Location, others: Iterable[Location]) -> bool:
    """Say whether a file is one of some others, under any spelling and through any link."""

    def identity(where: Location) -> object:
        if not isinstance(path := located(where), Path):
            return path.protocol, path.path.strip("/")
        try:
            return (status := path.stat()).st_dev, status.st_ino
        except OSError:
            return os.path.realpath(path)

    return identity(where) in map(identity, others)


def require_free(outputs: Sequence[Location], inputs: Sequence[Location], force: bool) -> None:
    """Refuse to replace a file unless asked, and an input or another output even then."""
    for at, where in enumerate(outputs):
        if is_among(where, outputs[:at]):
            raise InputError(f"{where} is named for two outputs. Give each its own name.")
        if not exists(located(where)):
            continue
        if is_among(where, inputs):
            raise InputError(
                f"{where} exists and is an input, which is never replaced. Choose another name."
            )
        if not force:
            raise InputError(f"{where} exists. Choose another name, or pass --force.")


def require_kind(where: Location, kind: str, suffixes: tuple[str, ...], start: bytes) -> None:
    """Refuse to replace a file that is neither named nor begins like one of this kind."""
    path = located(where)
    if path.suffix.lower() not in suffixes and exists(path):
        with opened(path) as file:
            if not start.startswith(file.read(len(start))):
                raise InputError(
                    f"{where} exists and is not {kind}, so it is left as it is. Choose a name "
                    f"that ends in {suffixes[0]}."
                )


@contextmanager
def _renamed(path: Path) -> Iterator[Path]:
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a folder or a device. Name a file to write.")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file)
        # A file that was kept private stays so.
        with suppress(OSError):
            shutil.copymode(path, partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def _uploaded(path: "UPath") -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield (partial := Path(folder, path.name))
        # An object appears whole or not at all.
        with _asking(path):
            path.fs.put_file(str(partial), path.path)


@contextmanager
def _asking(path: "UPath") -> Iterator[None]:
    """Ask an object's store, with nothing cached. Its client's own errors become `OSError`."""
    try:
        path.fs.invalidate_cache()
        yield
    except OSError:
        raise
    except Exception as error:
        raise OSError(f"The store of {path} answered {type(error).__name__}: {error}") from error
