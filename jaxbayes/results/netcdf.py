"""netCDF files that HDF5 meets only in memory or once they are known to be whole.

HDF5 crashes when a write fails, and on a damaged file it can hang or give other numbers. A sealed
file ends with `MARK` and the SHA-256 of all before that, past the end that any other reader sees.
"""

import io
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256

import h5py
import xarray as xr

from jaxbayes.data.storage import Location, opened
from jaxbayes.errors import InputError

SIGNATURE = b"\x89HDF\r\n\x1a\n"
MARK = b"jaxbayes sha256:"
SEAL_BYTES = len(MARK) + sha256().digest_size
# Where each version of HDF5's superblock gives the file's length.
LENGTH_AT = {0: 40, 1: 44, 2: 28, 3: 28}


def encode(tree: xr.DataTree | xr.Dataset, encoding: dict | None = None) -> bytes:
    """Give the content of a sealed file."""
    file = io.BytesIO()
    tree.to_netcdf(file, engine="h5netcdf", encoding=encoding)
    digest = sha256(file.getvalue()).digest()
    file.seek(0, io.SEEK_END)
    file.write(MARK + digest)
    return file.getvalue()


def read(path: Location) -> tuple[xr.DataTree, bool]:
    """Load a file, and say whether it was sealed. Of any other, only the structure is checked."""
    with opened(path) as file:
        sealed = _verify(file.read(), path)
        file.seek(0)
        with blaming_damage(path):
            # h5netcdf would meet a damaged root while half built, and print a traceback later.
            with h5py.File(file) as root:
                dict(root.attrs)
            file.seek(0)
            with xr.open_datatree(file, engine="h5netcdf") as tree:
                return tree.load(), sealed


@contextmanager
def blaming_damage(path: Location) -> Iterator[None]:
    """Refuse a file that cannot be decoded, which shows as an error of any kind."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise damaged(path, str(error)) from error


def damaged(path: Location, reason: str) -> InputError:
    """Word the refusal of a damaged file."""
    return InputError(
        f"Cannot open {path}: it is damaged, or is no saved fit ({reason}). Restore it from a "
        f"copy, or fit again."
    )


def _verify(content: bytes, path: Location) -> bool:
    if content[-SEAL_BYTES:].startswith(MARK):
        if not content.endswith(sha256(memoryview(content)[:-SEAL_BYTES]).digest()):
            raise damaged(path, "its checksum differs")
        return True
    if not content.startswith(SIGNATURE):
        raise damaged(path, "it does not begin as netCDF-4 does")
    try:
        [length] = struct.unpack_from("<Q", content, LENGTH_AT[content[len(SIGNATURE)]])
        whole = length == len(content) and _heaps_are_whole(content)
    except (LookupError, struct.error):
        whole = False
    if not whole:
        raise damaged(path, "parts of it are missing")
    return False


def _heaps_are_whole(content: bytes) -> bool:
    """Walk the heaps that hold HDF5's strings. It loops for ever on an entry of no size."""
    for heap in re.finditer(rb"GCOL\x01\0\0\0", content):
        [size] = struct.unpack_from("<Q", content, heap.end())
        at, end = heap.start() + 16, heap.start() + size
        while at + 16 <= end:
            number, size = struct.unpack_from("<H6xQ", content, at)
            # Entry 0 is the free space, whose size includes its header.
            step = 16 + size + -size % 8 if number else size
            if not 0 < step <= end - at:
                return False
            at += step
    return True
