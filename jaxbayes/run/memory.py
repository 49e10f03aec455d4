"""The memory that a run may use, on the host and on an accelerator."""

from pathlib import Path

import jax
import psutil
from jax.stages import Compiled

GB = 10**9
# Where a container finds its limit, under cgroups 2 and 1.
LIMIT_FILES = Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")
# The rest is left for the allocator's gaps and the libraries' workspaces.
DEVICE_SHARE = 0.8


def free_on_host() -> int:
    """Count the bytes that this process could still take."""
    limits = (file.read_text().strip() for file in LIMIT_FILES if file.exists())
    held = psutil.Process().memory_info().rss
    allowed = [int(limit) - held for limit in limits if limit.isdigit()]
    return max(int(min([psutil.virtual_memory().available, *allowed])), 0)


def room_on(device: jax.Device) -> int:
    """Count the bytes that a run may plan for on a device."""
    limit = (device.memory_stats() or {}).get("bytes_limit")
    return int(DEVICE_SHARE * (limit or free_on_host()))


def working_bytes(compiled: Compiled) -> int:
    """Count the bytes that one call of a compiled program adds to its arguments."""
    sizes = compiled.memory_analysis()
    assert sizes is not None
    return int(sizes.temp_size_in_bytes + sizes.output_size_in_bytes)
