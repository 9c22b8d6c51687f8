"""How fast pretraining runs here, through the real loader, loop and step."""

import dataclasses
import functools
import resource
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import TypedDict

import jax
import jax.numpy as jnp

from flaxtok.console import progress_bar
from flaxtok.diagnostics.bench_corpus import made_up_store
from flaxtok.errors import UserError
from flaxtok.model.batch import Batch
from flaxtok.model.config import ModelConfig
from flaxtok.model.cost import executed_flops_per_token, parameter_count
from flaxtok.model.products import product
from flaxtok.packing.store import TokenStore
from flaxtok.pretraining.batches import MaskedBatches
from flaxtok.pretraining.config import PretrainConfig
from flaxtok.pretraining.run import make_trainer
from flaxtok.train import devices, hosts
from flaxtok.train.config import HardwareConfig
from flaxtok.train.loop import train
from flaxtok.train.sharding import host_rows
from flaxtok.train.trainer import Trainer

_FEWEST_STEPS = 2
_MATRIX_SIZES = ((4096, 768, 3072), (2048, 2048, 2048))


class BenchResult(TypedDict):
    """What `flaxtok bench --json` prints. Tokens are real ones, without padding."""

    tokens_per_second: float
    mfu: float
    mfu_basis: str
    flops_per_second: float
    step_seconds: float
    steps: int
    compile_seconds: float
    data_wait: float
    peak_memory_bytes: int
    fill: float
    parameters: int
    batch_size: int
    precision: str
    attention: str
    devices: str


@dataclasses.dataclass(frozen=True)
class Timing:
    steps: int
    tokens: float
    seconds: float
    data_wait: float


class Stopwatch:
    """Compiles a trainer's step, warms it up, and then times as many steps as are asked for."""

    def __init__(self, trainer: Trainer, batch_at: Callable[[int], Batch]):
        self.trainer, self._batch_at = trainer, batch_at
        started = time.perf_counter()
        with progress_bar("Compiling"), devices.explaining_exhausted_memory():
            memory = trainer.compile(trainer.place(batch_at(0))).memory_analysis()
        assert memory is not None
        self.compile_seconds = time.perf_counter() - started
        self.step_bytes = memory.argument_size_in_bytes + memory.temp_size_in_bytes
        self.time(_FEWEST_STEPS, "Warming up")

    def flops_per_token(self, masked_share: float) -> float:
        has_topics = self.trainer.text_loss is not None
        return executed_flops_per_token(self.trainer.plan.shape, masked_share, has_topics)

    def time(self, steps: int, label: str = "Timing") -> Timing:
        trainer = self.trainer
        trainer.steps = trainer.step_count + steps
        # Not the loop's own clock, which starts only once the first batch is ready.
        started = time.perf_counter()
        result = train(trainer, self._batch_at, None, label=label)
        return Timing(
            steps, result.tokens, time.perf_counter() - started, result.metrics["data_wait"]
        )

    def time_for(self, seconds: float) -> Timing:
        timing = self.time(_FEWEST_STEPS)
        steps = int(seconds / timing.seconds * timing.steps)
        steps = min(hosts.gather(steps))
        return self.time(steps) if steps > _FEWEST_STEPS else timing


def pretraining_stopwatch(
    store: TokenStore, model: ModelConfig, config: PretrainConfig, hardware: HardwareConfig
) -> Stopwatch:
    trainer = make_trainer(store, model, config, hardware, seed=0)
    batches = MaskedBatches(store, "train", config.masking, config.batch_size, seed=0)
    return Stopwatch(trainer, functools.partial(batches.batch, rows=host_rows(config.batch_size)))


def bench(
    model: ModelConfig,
    config: PretrainConfig,
    hardware: HardwareConfig,
    *,
    vocab_size: int,
    packing: bool,
    seconds: float,
) -> BenchResult:
    devices.start(hardware)
    if config.batch_size % jax.process_count():
        raise UserError(f"The batch size must be a multiple of the {jax.process_count()} hosts.")
    with tempfile.TemporaryDirectory() as folder:
        store = made_up_store(Path(folder), vocab_size, model.max_length, packing)
        stopwatch = pretraining_stopwatch(store, model, config, hardware)
        timing = stopwatch.time_for(seconds)
    # A TPU's statistics leave out a program's temporary arrays, so the compiler's count is a floor.
    plan, memory = stopwatch.trainer.plan, max(peak_memory_bytes(), stopwatch.step_bytes)
    tokens_per_second = timing.tokens / timing.seconds
    flops_per_second = tokens_per_second * stopwatch.flops_per_token(config.masking.rate)
    peak, basis = peak_rate(plan.execution.dtype, seconds / 2)
    return {
        "tokens_per_second": tokens_per_second,
        "mfu": flops_per_second / peak,
        "mfu_basis": basis,
        "flops_per_second": flops_per_second,
        "step_seconds": timing.seconds / timing.steps,
        "steps": timing.steps,
        "compile_seconds": stopwatch.compile_seconds,
        "data_wait": timing.data_wait,
        "peak_memory_bytes": memory,
        "fill": store.summary["fill"],
        "parameters": parameter_count(plan.shape),
        "batch_size": config.batch_size,
        "precision": plan.execution.dtype,
        "attention": plan.execution.attention,
        "devices": devices.describe_devices(),
    }


def peak_rate(dtype: str, for_seconds: float) -> tuple[float, str]:
    """The FLOP/s that MFU is a share of, and where that figure comes from.

    Without a data sheet it is the best seen in `for_seconds`. A shared CPU's speed drifts, and the
    best of only a few tries would drift with it.
    """
    if peak := devices.peak_flops_per_second():
        return peak, f"{peak / 1e12:,.0f} TFLOP/s, the maker's bfloat16 peak"
    # Simulated CPU devices share the same cores.
    count = jax.process_count() if jax.default_backend() == "cpu" else jax.device_count()
    each = for_seconds / len(_MATRIX_SIZES)
    rate = count * max(_matrix_rate(dtype, each, *sizes) for sizes in _MATRIX_SIZES)
    return rate, f"{rate / 1e9:,.0f} GFLOP/s, the fastest {dtype} matrix product measured here"


def _matrix_rate(dtype: str, for_seconds: float, rows: int, inner: int, columns: int) -> float:
    multiply = jax.jit(functools.partial(product, "ni,io->no", dtype))
    operands = jnp.ones((rows, inner), dtype), jnp.ones((inner, columns), dtype)
    timer = timeit.Timer(lambda: multiply(*operands).block_until_ready())
    seconds = timer.repeat(repeat=2, number=1)
    while sum(seconds) < for_seconds:
        seconds.append(timer.timeit(1))
    return 2 * rows * inner * columns / min(seconds)


def peak_memory_bytes() -> int:
    """Of the fullest accelerator, or else of this whole process."""
    if jax.default_backend() != "cpu":
        return max(int(each.memory_stats()["peak_bytes_in_use"]) for each in jax.local_devices())
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
