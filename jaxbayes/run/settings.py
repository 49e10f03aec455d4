"""The arguments of `fit`."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self, TypedDict

import jax
import numpy as np

from jaxbayes.data.storage import Location
from jaxbayes.errors import InputError, require_between, require_count, require_known
from jaxbayes.run.hosts import ALONE, Hosts, joined_hosts
from jaxbayes_kernels import Platform


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How to run a model. Every model's `fit` takes these as keyword arguments.

    Attributes:
        chains: By default 4 to 8 on a CPU, by its cores, and 32 on an accelerator.
        warmup: Draws of each chain before any is kept. The sampler sets the default.
        draws: Draws for each chain. By default the run goes on until it converges.
        max_draws: Without `draws`, the run gives up after this many for each chain.
        seed: By default a random one, which the fit records.
        sampler: "auto" is the model's fastest exact sampler.
        dtype: "float32" or "float64". The model sets the default.
        devices: "cpu", "gpu", "tpu" or a list of JAX devices. By default, JAX's local devices.
        distributed: Whether to share the chains among the processes of `jb.join_cluster`.
        checkpoint: A folder or URL to save the run to as it goes, and to resume it from.
        memory_gb: Room for the kept draws, which are thinned to fit. By default 0.75, or what
            a verdict needs if that is more.
        progress: Whether to show a progress bar. By default, in a terminal or a notebook.
    """

    chains: int | None = None
    warmup: int | None = None
    draws: int | None = None
    max_draws: int = 50_000
    seed: int | None = None
    sampler: str = "auto"
    dtype: str | None = None
    devices: str | Sequence[jax.Device] | None = None
    distributed: bool = False
    checkpoint: Location | None = None
    memory_gb: float | None = None
    progress: bool | None = None

    def __post_init__(self) -> None:
        for name, least, most in (
            ("chains", 1, 65_536),
            ("warmup", 0, 10**9),
            ("draws", 1, 10**9),
            ("seed", 0, 2**32 - 1),
        ):
            if getattr(self, name) is not None:
                require_count(name, getattr(self, name), least, most)
        require_count("max_draws", self.max_draws, 1, 10**9)
        if self.memory_gb is not None:
            require_between("memory_gb", self.memory_gb, 0, 1e6)
        if self.progress not in (None, True, False):
            raise InputError(f"progress must be true or false, not {self.progress!r}.")
        if not isinstance(self.distributed, bool):
            raise InputError(f"distributed must be true or false, not {self.distributed!r}.")
        if self.checkpoint is not None and not (
            (isinstance(self.checkpoint, str) and self.checkpoint)
            or hasattr(self.checkpoint, "iterdir")
        ):
            raise InputError(f"checkpoint must be a folder or a URL, not {self.checkpoint!r}.")
        if self.dtype not in (None, "float32", "float64", np.float32, np.float64):
            raise InputError(f'dtype must be "float32" or "float64", not {self.dtype!r}.')

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        """Build settings, suggesting the right name for a mistyped one."""
        for name in keywords:
            require_known(name, (field.name for field in fields(cls)), "run setting")
        return cls(**keywords)

    @property
    def platform(self) -> Platform:
        """The kind of device that the run will use."""
        return Platform.of(self.find_devices()[0])

    @property
    def hosts(self) -> Hosts:
        """The processes that share the run."""
        return joined_hosts() if self.distributed else ALONE

    def precision(self, needed: str) -> str:
        """Resolve `dtype`: the user's, or else the one that the model needs for its table."""
        dtype = np.dtype(self.dtype or needed).name
        if dtype == "float64" and self.devices is not None and not self.platform.has_float64:
            cause = "" if self.dtype else ", which this table needs"
            raise InputError(f'TPUs have no float64{cause}. Use devices="cpu".')
        return dtype

    def able_to(self, needed: str) -> Self:
        """Move to the CPU if the default device lacks the precision."""
        if self.devices is None and self.precision(needed) == "float64":
            return self if self.platform.has_float64 else replace(self, devices="cpu")
        return self

    def find_devices(self) -> list[jax.Device]:
        """Return the devices asked for. One that is absent is an error."""
        if self.devices is None or isinstance(self.devices, str):
            try:
                return list(jax.local_devices(backend=self.devices))
            except RuntimeError as error:
                raise InputError(
                    f"JAX finds no {self.devices!r} device. The command `jaxbayes devices` "
                    f'says what to install; or use devices="cpu".'
                ) from error
        devices = list(self.devices) if isinstance(self.devices, Sequence) else []
        if not devices or not all(isinstance(device, jax.Device) for device in devices):
            raise InputError('devices must be "cpu", "gpu", "tpu" or a list of JAX devices.')
        return devices


DEFAULTS = Settings()


class ExtendKeywords(TypedDict, total=False):
    """The fields of `Settings` that may change when a run goes on."""

    devices: str | Sequence[jax.Device] | None
    distributed: bool
    checkpoint: Location | None
    memory_gb: float | None
    progress: bool | None


class SettingKeywords(ExtendKeywords, total=False):
    """The fields of `Settings` as keywords, for editors and type checkers."""

    chains: int | None
    warmup: int | None
    draws: int | None
    max_draws: int
    seed: int | None
    sampler: str
    dtype: str | None


def shows_settings[Function: Callable[..., object]](function: Function) -> Function:
    """Spell out a function's `**settings` in its signature, which `help` and notebooks read."""
    signature = inspect.signature(function)
    own = list(signature.parameters.values())[:-1]
    spelled = signature.replace(parameters=[*own, *inspect.signature(Settings).parameters.values()])
    vars(function)["__signature__"] = spelled
    return function
