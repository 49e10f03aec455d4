"""What a fit will run on, and what is present but unused."""

import shutil
from pathlib import Path

from jaxbayes.run import layout
from jaxbayes.run.settings import DEFAULTS

PCI_DEVICES = Path("/sys/bus/pci/devices")
# By JAX's platform: what to call it, our extra, and how its PCI vendor and class begin.
ACCELERATORS = {
    "gpu": ("An NVIDIA GPU", "cuda", "0x10de", "0x03"),
    "tpu": ("A TPU", "tpu", "0x1ae0", "0xff"),
}


def describe_devices() -> list[str]:
    """Say what a fit with default settings uses, and how to put an idle accelerator to work."""
    devices = DEFAULTS.find_devices()
    platform, chains = devices[0].platform, layout.default_chains(devices)
    names = ", ".join(f"{device.device_kind} {device.id}" for device in devices)
    where = f"{layout.usable_cores()} CPU cores" if platform == "cpu" else names
    return [
        f"A fit will run {chains} chains on {where}.",
        *(
            f"{name} is present, but JAX does not use it. In a clone of jaxbayes, run: pip install "
            f'".[{extra}]". If that is done, check the driver, and that JAX_PLATFORMS is unset.'
            for kind, (name, extra, *signature) in ACCELERATORS.items()
            if kind != platform
            and (_on_the_bus(*signature) or (kind == "gpu" and shutil.which("nvidia-smi")))
        ),
    ]


def _on_the_bus(vendor: str, kind: str) -> bool:
    return any(
        file.read_text().startswith(vendor) and file.with_name("class").read_text().startswith(kind)
        for file in PCI_DEVICES.glob("*/vendor")
    )
