"""All that depends on the kind of device. Kernels ask for it while they are traced."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

import jax
from jax.stages import Wrapped

COMPILER_OPTIONS: dict[str, dict[str, int]] = {
    # On the graph kernels, level 1 compiles in half the time of the default and runs no slower.
    "cpu": {"xla_backend_optimization_level": 1, "xla_cpu_prefer_vector_width": 512},
}

_active = jax.make_user_context()


@dataclass(frozen=True)
class Platform:
    """A back end, and the path that kernels take on it. Every path samples the same posterior.

    Attributes:
        name: JAX's name for it: "cpu", "gpu" or "tpu".
        accelerated: Whether to take few wide steps, and not many that fit a cache.
    """

    name: str
    accelerated: bool

    @classmethod
    def of(cls, device: jax.Device) -> Self:
        """Give the path that suits a device."""
        return cls(device.platform, device.platform != "cpu")

    @property
    def has_float64(self) -> bool:
        """Whether the device computes in double precision."""
        return self.name != "tpu"

    @property
    def matmul_precision(self) -> str:
        """The precision at which float32 matrix products keep all their digits.

        Accelerators round the factors by default. A CPU never does, and asking it for "highest"
        makes matrix-vector products over ten times slower.
        """
        return "default" if self.name == "cpu" else "highest"

    def jit(self, function: Callable[..., object]) -> Wrapped:
        """Compile a function with the options that suit samplers here."""
        return jax.jit(function, compiler_options=COMPILER_OPTIONS.get(self.name))

    @contextmanager
    def active(self) -> Iterator[None]:
        """Have what this thread traces take this path."""
        with _active(self), jax.default_matmul_precision(self.matmul_precision):
            yield


def active_platform() -> Platform:
    """Give the active platform, or else a path for JAX's default back end that runs on any."""
    name = _active.value or jax.default_backend()
    return name if isinstance(name, Platform) else Platform(name, name != "cpu")
