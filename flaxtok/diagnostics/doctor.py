"""What this machine offers flaxtok, and what is wrong with it."""

import importlib.metadata
import os
import platform
import shutil
from pathlib import Path
from typing import TypedDict

from flaxtok import __version__
from flaxtok.train.config import HardwareConfig

_LIBRARIES = (
    "jax",
    "jaxlib",
    "flax",
    "optax",
    "orbax-checkpoint",
    "tokenizers",
    "sentencepiece",
    "transformers",
    "huggingface_hub",
    "datasets",
    "numpy",
)
_OPTIONAL_LIBRARIES = (
    "jax-cuda13-plugin",
    "jax-cuda12-plugin",
    "libtpu",
    "tensorflow-datasets",
    "torch",
)
_GIGABYTE = 1e9
_HEAD_WIDTH = 64
_LOW_DISK_GIGABYTES = 5


class Devices(TypedDict, total=False):
    """Empty where JAX cannot start."""

    platform: str
    kind: str
    count: int
    memory_gb: float | None


class Examination(TypedDict):
    """What `flaxtok doctor --json` prints."""

    devices: Devices
    attention: dict[str, str]
    free_disk_gb: float
    versions: dict[str, str]
    warnings: list[str]
    problems: list[str]


def examine(folder: Path) -> Examination:
    """`problems` stop flaxtok from working; `warnings` do not. Free disk is that of `folder`."""
    versions = {"flaxtok": __version__, "python": platform.python_version()}
    installed = {name: _version(name) for name in _LIBRARIES + _OPTIONAL_LIBRARIES}
    free_gigabytes = round(shutil.disk_usage(folder).free / _GIGABYTE, 1)
    problems = [f"{name} is not installed." for name in _LIBRARIES if not installed[name]]
    devices: Devices = {}
    attention: dict[str, str] = {}
    try:
        devices, attention = _devices(), _attention()
    except Exception as error:  # A broken JAX, Flax or driver fails in many ways.
        cause = str(error).strip().partition("\n")[0]
        problems.append(f"JAX cannot run the model here. {type(error).__name__}: {cause}")
    if attention and attention["xla"] != "works":
        problems.append(f"JAX cannot run the model here. Plain attention {attention['xla']}")
    warnings = []
    if devices.get("platform") == "cpu" and shutil.which("nvidia-smi"):
        remedy = "Run `scripts/setup.sh cuda` in the clone"
        if os.environ.get("JAX_PLATFORMS"):
            remedy = "Unset JAX_PLATFORMS"
        elif installed["jax-cuda13-plugin"]:
            remedy = (
                "CUDA 13 needs driver 580 or later. For an older one, install the [cuda12] extra "
                "in a new environment"
            )
        warnings.append(f"This machine has an NVIDIA driver, but JAX uses the CPU. {remedy}.")
    if free_gigabytes < _LOW_DISK_GIGABYTES:
        warnings.append(f"Only {free_gigabytes} GB is free. Checkpoints may fill the disk.")
    return {
        "devices": devices,
        "attention": attention,
        "free_disk_gb": free_gigabytes,
        "versions": versions | {name: found for name, found in installed.items() if found},
        "warnings": warnings,
        "problems": problems,
    }


def _version(name: str) -> str | None:
    try:
        return importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        return None


def _devices() -> Devices:
    import jax

    device = jax.local_devices()[0]
    memory = (device.memory_stats() or {}).get("bytes_limit")
    return {
        "platform": device.platform,
        "kind": device.device_kind,
        "count": jax.local_device_count(),
        "memory_gb": round(memory / _GIGABYTE, 1) if memory else None,
    }


def _attention() -> dict[str, str]:
    """Whether each kernel's two passes are right. Also the default, and what `auto` would take."""
    import jax

    import flaxtok.train.predictor  # noqa: F401  (fails where Flax does not fit this JAX)
    from flaxtok.model.execution import Execution
    from flaxtok.train.attention_choice import FUSED_KERNELS, failure, why_unsuitable

    kernels = {"xla": failure(Execution("bfloat16"), _HEAD_WIDTH) or "works"}
    for kernel in FUSED_KERNELS:
        execution = Execution("bfloat16", attention=kernel)
        if why_unsuitable(execution, _HEAD_WIDTH, jax.default_backend()):
            kernels[kernel] = "not for this device"
        else:
            kernels[kernel] = failure(execution, _HEAD_WIDTH) or "works"
    chosen = next((kernel for kernel in FUSED_KERNELS if kernels[kernel] == "works"), "xla")
    return {"route": HardwareConfig().attention, "auto": chosen, **kernels}
