"""Compiles the real pretraining step for a GPU that is not here, and says what it would cost."""

import collections
import contextlib
import dataclasses
import functools
import importlib.resources
import importlib.util
import time
from collections.abc import Iterator
from typing import Any, NamedTuple, TypedDict

import jax
import numpy as np
from jax.experimental import topologies
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from flaxtok.console import progress_bar, say, warn
from flaxtok.diagnostics import roofline
from flaxtok.errors import UserError
from flaxtok.model.architectures import architecture_of
from flaxtok.model.cost import executed_flops_per_token
from flaxtok.model.network import weight_shapes
from flaxtok.model.shape import EncoderShape, Head
from flaxtok.pretraining.config import PretrainConfig
from flaxtok.pretraining.loss import masked_lm_loss
from flaxtok.pretraining.masking import picks_per_row
from flaxtok.train.attention_choice import planned_execution
from flaxtok.train.config import HardwareConfig
from flaxtok.train.devices import PEAK_TFLOPS
from flaxtok.train.sharding import ROW_AXES, make_mesh, state_sharding
from flaxtok.train.step import StepPlan, TrainState, initial_optimizer_state, step_program

USABLE_BYTES = 0.75 * 84_942_979_072
"""JAX takes three quarters of a GPU's memory unless it is told otherwise."""
# Choosing kernels by timing them needs the device. Without timing, cuBLAS is the safe choice.
_OPTIONS = {"xla_gpu_autotune_level": 0, "xla_gpu_enable_triton_gemm": False}
_COSTLIEST = 12


class KernelGroup(TypedDict):
    """Launches of one name, with operands and results of the same shapes."""

    name: str
    result: str
    launches: int
    bytes: int
    estimated_seconds: float


class CompiledStep(TypedDict):
    """What `flaxtok bench --compile-for h100 --json` prints, for one of the devices."""

    bytes_moved: int
    temporary_bytes: int
    state_bytes: int
    fits: bool
    estimated_step_seconds: float
    estimated_mfu: float
    launches: int
    costliest_kernels: list[KernelGroup]
    collectives: list[KernelGroup]
    compile_seconds: float
    batch_size: int
    precision: str
    attention: str
    devices: str


class _Step(NamedTuple):
    """All that the compiled program depends on."""

    plan: StepPlan
    batch_size: int
    picks: int
    topic_weight: float
    """0 without the topic loss."""


def is_installed() -> bool:
    return any(importlib.util.find_spec(f"jax_cuda{major}_plugin") for major in (12, 13))


def compile_for(
    shape: EncoderShape, config: PretrainConfig, hardware: HardwareConfig, devices: int = 1
) -> CompiledStep:
    """For full rows of `shape.max_length` tokens. Transfers between devices are not timed."""
    started = time.perf_counter()
    step = _step(shape, config, hardware, devices)
    with progress_bar("Compiling for an H100"):
        compiled = _compiled(step)
    kernels, memory = roofline.kernels(compiled.as_text()), compiled.memory_analysis()
    seconds = sum(kernel.seconds for kernel in kernels)
    per_token = executed_flops_per_token(shape, config.masking.rate, step.topic_weight > 0)
    flops = per_token * config.batch_size * shape.max_length / devices
    return {
        "bytes_moved": sum(kernel.bytes for kernel in kernels),
        "temporary_bytes": memory.temp_size_in_bytes,
        "state_bytes": memory.argument_size_in_bytes,
        "fits": _bytes_held(memory) <= USABLE_BYTES,
        "estimated_step_seconds": seconds,
        "estimated_mfu": flops / seconds / (PEAK_TFLOPS["H100"] * 1e12),
        "launches": len(kernels),
        "costliest_kernels": _grouped(kernels)[:_COSTLIEST],
        "collectives": _grouped([kernel for kernel in kernels if kernel.kind == "collective"]),
        "compile_seconds": time.perf_counter() - started,
        "batch_size": config.batch_size,
        "precision": step.plan.execution.dtype,
        "attention": step.plan.execution.attention,
        "devices": f"{devices} x H100, compiled by JAX {jax.__version__} and not run",
    }


def check_fit(
    arm: str, shape: EncoderShape, config: PretrainConfig, hardware: HardwareConfig
) -> int | None:
    """Say whether a batch fits an H100, and return its bytes there. None without the extra."""
    if not is_installed():
        return None
    # cuDNN cannot be compiled without its GPU. Triton's kernel needs about as much memory.
    if hardware.attention != "xla":
        hardware = hardware.model_copy(update={"attention": "auto"})
    try:
        with progress_bar(f"{arm}: compiling for an H100"):
            needed = _bytes_needed(_step(shape, config, hardware, hardware.fsdp))
    except UserError as error:
        warn(f"{arm}: it is unknown whether a batch fits an H100. {error}")
        return None
    share = f"{needed / 1e9:,.1f} of the {USABLE_BYTES / 1e9:.0f} GB that JAX takes"
    if needed <= USABLE_BYTES:
        say(f"{arm}: a pretraining batch fits {hardware.fsdp} x H100, in {share} on each.")
    else:
        warn(
            f"{arm}: a pretraining batch does not fit {hardware.fsdp} x H100. It needs {share} on "
            "each. Use more devices, raise pretrain.accumulate or set hardware.remat: true."
        )
    return needed


@functools.cache
def _bytes_needed(step: _Step) -> int:
    """A study's arms often have the same step, and compiling it takes long."""
    return _bytes_held(_compiled(step).memory_analysis())


def _bytes_held(memory: Any) -> int:
    return int(memory.temp_size_in_bytes + memory.argument_size_in_bytes)


def _step(
    shape: EncoderShape, config: PretrainConfig, hardware: HardwareConfig, devices: int
) -> _Step:
    if devices % hardware.fsdp:
        raise UserError(f"hardware.fsdp is {hardware.fsdp}, so give --devices a multiple of that.")
    if hardware.attention in ("cudnn", "splash"):
        raise UserError(f"Only its own device can compile {hardware.attention}. Use auto or xla.")
    execution = planned_execution(config, hardware, shape.head_width, "gpu")
    if execution.attention == "cudnn":  # The second choice of `auto`.
        execution = dataclasses.replace(execution, attention="xla")
    if not is_installed():
        raise UserError("Compiling for an H100 needs flaxtok's [h100] extra, on Linux.")
    mesh, optimizer = _absent_mesh(devices, hardware.fsdp), config.optimizer_settings()
    return _Step(
        StepPlan(mesh, shape, Head(), masked_lm_loss, execution, config.accumulate, optimizer),
        config.batch_size,
        picks_per_row(config.masking, shape.max_length),
        config.topic_weight if architecture_of(shape).has_mean_pooling else 0,
    )


@functools.cache  # Meshes are equal only if they hold the very same device objects.
def _absent_mesh(devices: int, fsdp: int) -> Mesh:
    description = importlib.resources.files(__package__).joinpath("h100.txtpb").read_text("utf-8")
    jax.devices()  # Starting JAX registers its plugins.
    with _explaining_failure():
        topology = topologies.get_topology_desc(
            platform="cuda", target_config=description, topology=f"1x1x{devices}"
        )
    return make_mesh(fsdp, topology.devices)


def _compiled(step: _Step) -> Any:
    """From shapes alone, so no model is held in memory."""
    plan, batch_size, picks, topic_weight = step
    shape, mesh = plan.shape, plan.mesh

    def state_array(size: tuple[int, ...], dtype: Any = np.float32) -> Any:
        return jax.ShapeDtypeStruct(size, dtype, sharding=state_sharding(mesh, size))

    def rows(columns: int, dtype: Any = np.int32) -> jax.ShapeDtypeStruct:
        count = batch_size + -batch_size % (mesh.size * plan.passes)
        sharding = NamedSharding(mesh, PartitionSpec(ROW_AXES))
        return jax.ShapeDtypeStruct((count, columns), dtype, sharding=sharding)

    weights = {path: state_array(size) for path, size in weight_shapes(shape, plan.head).items()}
    optimizer = jax.eval_shape(functools.partial(initial_optimizer_state, plan.optimizer), weights)
    optimizer = jax.tree.map(lambda array: state_array(array.shape, array.dtype), optimizer)
    state = TrainState(state_array((), np.int32), weights, optimizer)
    batch = dict.fromkeys(("ids_BT", "segments_BT", "positions_BT"), rows(shape.max_length))
    batch |= {"picks_BP": rows(picks), "targets_BP": rows(picks)}
    batch["weights_BP"] = rows(picks, np.float32)
    topics = None
    if topic_weight > 0:
        from flaxtok.pretraining.topics import TopicLoss  # scikit-learn is slow to import.

        topics = TopicLoss(state_array((shape.vocab_size, shape.width)), topic_weight)
    rate, seed = state_array(()), state_array((), np.uint32)
    with jax.set_mesh(mesh), _explaining_failure():
        return (
            step_program(plan.execution)
            .lower(plan, state, batch, rate, seed, topics)
            .compile(_OPTIONS)
        )


@contextlib.contextmanager
def _explaining_failure() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        cause = str(error).strip().partition("\n")[0]
        raise UserError(
            f"JAX cannot compile for an H100 here ({cause}). Install flaxtok's [h100] extra again, "
            "so that the CUDA plugin has the version of jaxlib."
        ) from None


def _grouped(kernels: list[roofline.Kernel]) -> list[KernelGroup]:
    """The costliest first."""
    groups: list[KernelGroup] = [
        {
            "name": kernel.name,
            "result": str(max(kernel.results, key=lambda array: array.bytes)),
            "launches": launches,
            "bytes": launches * kernel.bytes,
            "estimated_seconds": launches * kernel.seconds,
        }
        for kernel, launches in collections.Counter(kernels).items()
    ]
    return sorted(groups, key=lambda group: -group["estimated_seconds"])
