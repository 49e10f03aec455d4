"""Which files in an output folder a job wrote, and may therefore replace or delete.

Each `run.json` lists the SHA-256 of the files written with it. While a job writes, a journal does,
so that a killed job still knows its own. A file that has been changed since is the user's.
"""

import hashlib
import json
import re
from collections.abc import Collection, Iterator
from typing import Any

from jaxbayes.data import storage
from jaxbayes.results.migration import FORMER_OUTPUTS

COMPARISON, RECORD, JOURNAL = "comparison.csv", "run.json", ".jaxbayes-writing.json"
# A record may come from anyone, so it can claim nothing outside its folder.
OUTPUT_PATH = re.compile(r"(\w[\w.=+-]*/)?\w+\.(nc|csv|html|json)")
HEAD_BYTES = 2**14
# Systems and stores differ in what they say of a path that leads through a file, or to a folder.
UNREADABLE = (
    FileNotFoundError,
    FileExistsError,
    NotADirectoryError,
    IsADirectoryError,
    PermissionError,
)


def own_files(folder: Any, variants: Collection[str]) -> dict[str, str]:
    """Give the digests of the files that earlier jobs left, by their paths within the folder.

    A folder within it counts if it is one of these variants, or was a variant of those jobs.
    """
    claims = set(_claims(folder, variants))
    paths = {path for path, _ in claims if OUTPUT_PATH.fullmatch(path)}
    found = {path: _digest(folder / path) for path in paths}
    return {path: digest for path, digest in found.items() if digest and (path, digest) in claims}


def read_record(folder: Any) -> dict[str, Any]:
    """Read a folder's `run.json`. It is empty unless jaxbayes wrote it."""
    match _parsed(folder / RECORD):
        case {"versions": {"jaxbayes": str()}, "run": {"stop": str()}} as record:
            return dict(record)
    return {}


def within(variant: str, name: str) -> str:
    """Give the path of a variant's file. The variant "" has the folder itself."""
    return f"{variant}/{name}" if variant else name


def _claims(folder: Any, variants: Collection[str]) -> Iterator[tuple[str, str | None]]:
    yield from map(tuple, _parsed(folder / JOURNAL) or ())
    for name in ("", *(path.name for path in storage.entries(folder))):
        place = folder / name if name else folder
        if not (record := read_record(place)):
            continue
        if "files" not in record:
            record |= _as_listed_now(folder, name)
        is_variant = record.get("variant") == name
        if is_variant:
            yield COMPARISON, record.get("comparison")
        if is_variant or not name or name in variants:
            listed = record["files"] | {RECORD: _digest(place / RECORD)}
            yield from ((within(name, file), digest) for file, digest in listed.items())


def _as_listed_now(folder: Any, name: str) -> dict[str, Any]:
    """Complete a record from before files were listed. Those are told by how they begin."""
    listed = {
        file: _digest(path)
        for file, start in FORMER_OUTPUTS.items()
        if re.search(start, _head(path := folder / within(name, file)))
    }
    compared = re.match(rb"model,.*converged\r?\n", head := _head(folder / COMPARISON))
    if name and compared and f"\n{name},".encode() in head:
        return {"files": listed, "variant": name, "comparison": _digest(folder / COMPARISON)}
    return {"files": listed}


def _digest(path: Any) -> str | None:
    try:
        with storage.opened(path) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except UNREADABLE:
        return None


def _head(path: Any, size: int = HEAD_BYTES) -> bytes:
    try:
        with storage.opened(path) as file:
            return bytes(file.read(size))
    except UNREADABLE:
        return b""


def _parsed(path: Any) -> Any:
    try:
        return json.loads(_head(path, -1))
    except ValueError:
        return None
