"""What this machine offers flaxtok, and what is wrong with it."""

import functools
import importlib.metadata
import os
import platform
import shutil
from pathlib import Path
from typing import TypedDict, get_args

from flaxtok import __version__
from flaxtok.errors import UserError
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
    """The default kernel, under `route`, and whether each kernel's two passes are right."""
    import jax
    import numpy as np

    import flaxtok.train.predictor  # noqa: F401  (fails where Flax does not fit this JAX)
    from flaxtok.model.attention import attend, check_attention
    from flaxtok.model.execution import AttentionKernel, Execution

    # An odd length, which the fused kernels only take with padding.
    *operands, cotangent = np.random.default_rng(0).standard_normal((4, 1, 127, 2, 64), np.float32)
    segments_BT = jax.numpy.repeat(np.array([[1, 2]], np.int32), np.array([64, 63]), axis=1)

    @functools.partial(jax.jit, static_argnums=0)
    def outputs(execution: Execution) -> list[jax.Array]:
        def forward(query: jax.Array, key: jax.Array, value: jax.Array) -> jax.Array:
            return attend(query, key, value, segments_BT, segments_BT, execution, None)

        context, backward = jax.vjp(forward, *operands)
        return [context, *backward(cotangent)]

    expected = outputs(Execution("float32", attention="xla"))
    kernels = {}
    for kernel in get_args(AttentionKernel):
        execution = Execution("bfloat16", attention=kernel)
        try:
            check_attention(execution, jax.default_backend())
            agrees = np.allclose(outputs(execution), expected, atol=0.05)
            kernels[kernel] = "works" if agrees else "gives wrong results"
        except UserError:
            kernels[kernel] = "not for this device"
        except Exception as error:  # A kernel that fails leaves the other kernels usable.
            kernels[kernel] = "fails: " + str(error).strip().partition("\n")[0]
    return {"route": HardwareConfig().attention, **kernels}
