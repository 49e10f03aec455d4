"""The precision and the device of compiled code, and compiled functions on the host."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache, partial

import jax
from jax.extend.backend import backends
from jax.stages import Wrapped
from jaxtyping import PyTree

from jaxbayes.run import compiled
from jaxbayes_kernels import Platform
from jaxbayes_kernels.platforms import active_platform


@contextmanager
def numerics(dtype: str, device: jax.Device) -> Iterator[None]:
    """Set the precision and the device of this thread's work, whatever the global settings."""
    compiled.mend_disk_cache()
    with (
        jax.enable_x64(dtype == "float64"),
        jax.default_device(device),
        Platform.of(device).active(),
    ):
        yield


def host_device() -> jax.Device:
    """Give the CPU, or JAX's first device where `JAX_PLATFORMS` leaves the CPU out."""
    return jax.local_devices(backend="cpu" if "cpu" in backends() else None)[0]


def on_host(dtype: str) -> AbstractContextManager[None]:
    """Compute where small steps are cheap to compile, whatever device samples."""
    return numerics(dtype, host_device())


def host_call(
    function: Callable[..., object], dtype: str, *fixed: Hashable
) -> Callable[..., PyTree]:
    """Compile a function for the host, with its first arguments fixed. It returns NumPy arrays."""

    def call(*arguments: PyTree) -> PyTree:
        compiled.make_room("output", (function, dtype, fixed), arguments)
        with on_host(dtype):
            return jax.device_get(_host_program(active_platform(), function, *fixed)(*arguments))

    return call


@lru_cache(maxsize=64)
def _host_program(platform: Platform, function: Callable[..., object], *fixed: Hashable) -> Wrapped:
    return platform.jit(partial(function, *fixed))
