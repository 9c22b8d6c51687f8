"""Which attention kernel a run uses. A fused one is first checked against the plain form."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np

from flaxtok.console import warn
from flaxtok.errors import UserError
from flaxtok.model.attention import self_attend
from flaxtok.model.execution import AttentionKernel, Execution
from flaxtok.train.config import HardwareConfig, TrainConfig

FUSED_KERNELS: dict[AttentionKernel, str] = {"triton": "gpu", "cudnn": "gpu", "splash": "tpu"}
"""With the platform that each needs, in the order in which `auto` tries them."""
LARGEST_ERROR = 0.02
"""Of a row's norm. Rounding to bfloat16 puts the plain form off by 0.0024."""
_TRITON_HEAD_WIDTHS = (16, 32, 64, 128)
# Several blocks of every kernel, and an odd length, which they only take with padding.
_CHECKED_LENGTH = 255
_CHECKED_PIECES: tuple[list[int], ...] = ([255], [40, 1, 150, 7], [])
_CHECKED_REACH = 90  # With less, the plain form works in blocks, and so drops other weights.


def with_kernel(
    execution: Execution, setting: str, head_width: int, platform: str, *, runs_check: bool = True
) -> Execution:
    """`setting` is `hardware.attention`. A kernel named there that does not work is refused."""
    # No fused kernel multiplies in full float32, so `auto` would quietly lower the precision.
    if setting == "auto" and execution.dtype == "float32":
        setting = "xla"
    for kernel in FUSED_KERNELS:
        if setting not in ("auto", kernel):
            continue
        fused = dataclasses.replace(execution, attention=kernel)
        obstacle = why_unsuitable(fused, head_width, platform)
        if runs_check and not obstacle:
            obstacle = failure(fused, head_width, setting == "auto")
        if not obstacle:
            return fused
        if setting == kernel:
            raise UserError(f"hardware.attention: {kernel} {obstacle} Or set it to auto or xla.")
    return dataclasses.replace(execution, attention="xla")


def planned_execution(
    config: TrainConfig, hardware: HardwareConfig, head_width: int, platform: str
) -> Execution:
    """How an accelerator would train, from the settings alone. No kernel is run."""
    execution = Execution(
        "float32" if config.precision == "float32" else "bfloat16",
        config.dropout,
        config.attention_dropout_rate,
        remat=hardware.remat,
        deterministic=hardware.deterministic,
    )
    return with_kernel(execution, hardware.attention, head_width, platform, runs_check=False)


def first_choice(platform: str) -> AttentionKernel:
    """What `auto` tries first."""
    return next((kernel for kernel, needs in FUSED_KERNELS.items() if needs == platform), "xla")


def why_unsuitable(execution: Execution, head_width: int, platform: str) -> str | None:
    """Why a fused kernel would fail on this platform, or silently change the training."""
    kernel = execution.attention
    if execution.attention_dropout and kernel != "triton":
        return "cannot apply attention dropout. Set attention_dropout: 0."
    if platform != FUSED_KERNELS[kernel]:
        return f"needs a {FUSED_KERNELS[kernel]}, and this is a {platform}."
    if platform == "gpu" and execution.dtype != "bfloat16":
        return "needs precision: bfloat16."
    if kernel == "triton" and head_width not in _TRITON_HEAD_WIDTHS:
        return f"needs heads of 16, 32, 64 or 128 channels, and this model's have {head_width}."
    if kernel == "cudnn" and execution.deterministic:
        return "may sum in any order. Set hardware.deterministic: false."
    return None


@functools.cache
def failure(execution: Execution, head_width: int, warns: bool = False) -> str | None:
    """What goes wrong when the kernel's two passes run here, if anything does."""
    try:
        error = relative_error(execution, head_width)
        found = None if error < LARGEST_ERROR else f"gives wrong results (off by {error:.0%})."
    except Exception as cause:  # A missing compiler, driver or library fails in many ways.
        found = f"fails here ({type(cause).__name__}: {str(cause).strip().partition(chr(10))[0]})."
    if found and warns:
        warn(f"The attention kernel {execution.attention} is not used, because it {found}")
    return found


def relative_error(execution: Execution, head_width: int) -> float:
    """The worst of the output and the three gradients in any row, against XLA in float32."""
    random = np.random.default_rng(0)
    size = len(_CHECKED_PIECES), _CHECKED_LENGTH, 4, 2, head_width
    drawn = random.standard_normal(size, np.float32).astype(execution.dtype)
    segments_BT = np.zeros(size[:2], np.int32)
    for row, lengths in zip(segments_BT, _CHECKED_PIECES, strict=True):
        row[: sum(lengths)] = np.repeat(np.arange(len(lengths)) + 1, lengths)

    plain = Execution(attention_dropout=execution.attention_dropout)
    errors = []
    for reach in (None, _CHECKED_REACH) if execution.attention == "triton" else (None,):
        found, right = (
            np.asarray(_both_passes(how, reach, drawn[:, :, :3], drawn[:, :, 3], segments_BT))
            for how in (execution, plain)
        )
        squares = [np.square(array).sum((1, 3, 4)) for array in (found - right, right)]
        errors.append(np.sqrt(squares[0] / squares[1]))
    return float(np.max(errors))


@functools.partial(jax.jit, static_argnums=(0, 1))
def _both_passes(
    execution: Execution,
    reach: int | None,
    qkv_BT3NH: jax.Array,
    gradient_BTNH: jax.Array,
    segments_BT: jax.Array,
) -> jax.Array:
    """[B, T, 4, N, H]: the gradients of the query, the key and the value, and the output."""
    key = jax.random.fold_in(jax.random.key(0), 0)
    context_BTNH, pull_back = jax.vjp(
        lambda qkv_BT3NH: self_attend(qkv_BT3NH, segments_BT, reach, execution, key),
        qkv_BT3NH.astype(execution.dtype),
    )
    (gradient_BT3NH,) = pull_back(gradient_BTNH.astype(execution.dtype))
    return jnp.concatenate([gradient_BT3NH, context_BTNH[:, :, None]], 2, jnp.float32)
