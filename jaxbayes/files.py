"""Files on a disk or in an object store, written without putting an earlier one at risk."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from jaxbayes.errors import InputError

# A path, or a URL such as gs://bucket/folder.
type Location = Any


def located(where: Location) -> Any:
    """Return a `Path`, or for a URL the like of one."""
    if "://" not in str(where):
        return Path(where)
    from upath import UPath

    try:
        path = UPath(where)
        _ = path.fs
    except (ImportError, ValueError) as error:
        raise InputError(f"Cannot use {where}: {error}") from error
    return Path(path.path) if path.protocol in ("file", "local") else path


@contextmanager
def replacing(where: Location) -> Iterator[Path]:
    """Yield a local path to write to, which replaces `where` only once it is complete."""
    path = located(where)
    if not isinstance(path, Path):
        with tempfile.TemporaryDirectory() as folder:
            yield (partial := Path(folder, path.name))
            # An object appears whole or not at all.
            path.fs.put_file(str(partial), path.path)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def entries(folder: Any) -> list[Any]:
    """List a folder, which need not exist."""
    return list(folder.iterdir()) if folder.exists() else []
