"""Finding the devices and choosing the arithmetic."""

import contextlib
import functools
import re
from collections.abc import Iterator
from pathlib import Path

import jax

from flaxtok.console import say
from flaxtok.errors import FlaxtokError, UserError
from flaxtok.model.execution import Execution
from flaxtok.model.products import CPU_BFLOAT16_SINCE
from flaxtok.packing.workers import usable_cores
from flaxtok.train import hooks, hosts
from flaxtok.train.attention_choice import with_kernel
from flaxtok.train.config import HardwareConfig, Precision

# Dense bfloat16 TFLOP/s of one JAX device, from the makers' data sheets. First match wins.
PEAK_TFLOPS = {
    "H100 PCIe": 756,
    "H100 NVL": 835,
    "H100": 989,
    "H200": 989,
    "B200": 2250,
    "A100": 312,
    "L40S": 362,
    "L40": 181,
    "L4": 121,
    "RTX 4090": 165,
    "TPU v3": 61.5,
    "TPU v4": 275,
    "TPU v5 lite": 197,
    "TPU v5": 459,
    "TPU v6 lite": 918,
}
_ASSUMED_UTILIZATION = 0.35
_ASSUMED_CORE_FLOPS = 5e10


@functools.cache
def start(hardware: HardwareConfig) -> None:
    """Call before any other use of JAX. Says which devices were found."""
    hooks.before_jax_starts()
    if hardware.spans_hosts and not jax.distributed.is_initialized():
        hosts.join(hardware)
    try:
        found = jax.default_backend()
    except (RuntimeError, AssertionError) as error:
        cause = str(error).partition("\n")[0] or "no such device"
        raise UserError(
            f"JAX cannot start ({cause}). Check JAX_PLATFORMS, and run `flaxtok doctor`."
        ) from None
    if hardware.platform not in ("auto", found):
        remedy = {
            "gpu": "Install flaxtok's [cuda] extra, or [cuda12] for a driver before 580",
            "tpu": "Install flaxtok's [tpu] extra",
        }.get(hardware.platform, "Set JAX_PLATFORMS=cpu")
        raise UserError(
            f"hardware.platform is {hardware.platform}, but JAX runs on {found}. "
            f"{remedy}, and check with `flaxtok doctor`."
        )
    if jax.device_count() % hardware.fsdp:
        raise UserError(
            f"hardware.fsdp is {hardware.fsdp}, which does not divide the number of devices, "
            f"{jax.device_count()}."
        )
    hooks.after_jax_starts()
    say(f"Devices: {describe_devices()}")


def describe_devices() -> str:
    where = f" on {jax.process_count()} hosts" if jax.process_count() > 1 else ""
    return f"{jax.device_count()} x {jax.devices()[0].device_kind}{where}, JAX {jax.__version__}"


def peak_flops_per_second() -> float | None:
    """Of all the devices together, where their kind is a known accelerator."""
    kind = jax.devices()[0].device_kind
    for name, teraflops in PEAK_TFLOPS.items():
        # An RTX A1000 is no A100, and a laptop's RTX 4090 is a smaller chip.
        if re.search(rf"{name}(?!\d)", kind) and "Laptop" not in kind:
            return teraflops * 1e12 * jax.device_count()
    return None


def expected_flops_per_second(hardware: HardwareConfig) -> tuple[float, str]:
    """A rate for estimates, and the assumption behind it."""
    share = f"{_ASSUMED_UTILIZATION:.0%} of the peak of"
    if peak := peak_flops_per_second():
        return _ASSUMED_UTILIZATION * peak, f"{share} {describe_devices()}"
    if hardware.platform in ("gpu", "tpu") or jax.default_backend() != "cpu":
        return _ASSUMED_UTILIZATION * PEAK_TFLOPS["H100"] * 1e12, f"{share} one H100"
    rate = _ASSUMED_CORE_FLOPS * usable_cores()
    return rate, f"{rate / 1e9:,.0f} GFLOP/s on this machine's CPU"


def execution_for(
    hardware: HardwareConfig,
    precision: Precision,
    dropout: float = 0.0,
    attention_dropout: float = 0.0,
    *,
    head_width: int,
) -> Execution:
    if precision == "auto":
        precision = "bfloat16" if _bfloat16_is_faster() else "float32"
    plain = Execution(
        precision, dropout, attention_dropout, "xla", hardware.remat, hardware.deterministic
    )
    return with_kernel(plain, hardware.attention, head_width, jax.default_backend())


def _bfloat16_is_faster() -> bool:
    device = jax.local_devices()[0]
    if device.platform == "gpu":
        return float(getattr(device, "compute_capability", 8)) >= 8
    if device.platform == "cpu":
        processor = Path("/proc/cpuinfo")
        has_bfloat16 = processor.exists() and "avx512_bf16" in processor.read_text()
        return has_bfloat16 and jax.__version_info__ >= CPU_BFLOAT16_SINCE
    return True


@contextlib.contextmanager
def explaining_exhausted_memory() -> Iterator[None]:
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if "RESOURCE_EXHAUSTED" not in str(error) and "Out of memory" not in str(error):
            raise
        raise FlaxtokError(
            "The device ran out of memory. Raise `accumulate`, set hardware.remat: true or raise "
            "hardware.fsdp (none of these stops a run from resuming), or lower `batch_size`."
        ) from None
