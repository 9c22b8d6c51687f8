"""The training loop, for pretraining and fine-tuning alike."""

import collections
import concurrent.futures
import contextlib
import dataclasses
import math
import signal
import threading
import time
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax

from flaxtok.errors import FlaxtokError, PreemptedError
from flaxtok.progress import progress_bar
from flaxtok.train import devices
from flaxtok.train.metrics import MetricsLog, Record
from flaxtok.train.sharding import Batch
from flaxtok.train.trainer import Trainer

if TYPE_CHECKING:
    from flaxtok.train.checkpoints import Checkpoints

_STEPS_AHEAD = 2
_STEPS_BETWEEN_HOST_VOTES = 10


class StopTraining(Exception):
    """Raised by an evaluation to end the training early."""

    def __init__(self, record: Record):
        self.record = record


@dataclasses.dataclass
class Totals:
    """Over all of a run's steps, across interruptions."""

    tokens: int = 0
    train_seconds: float = 0.0


def train(
    trainer: Trainer,
    batch_at: Callable[[int], Batch],
    folder: Path | None,
    *,
    label: str,
    evaluate: Callable[[], Record] | None = None,
    evaluate_every: int | None = None,
    checkpoints: "Checkpoints | None" = None,
) -> Record:
    """Take the trainer's remaining steps, continuing from the newest checkpoint if there is one.

    `evaluate` runs every `evaluate_every` steps and after the last. Metrics go to `folder`.
    Returns the totals and the latest value of every metric.
    """
    totals = Totals(**checkpoints.restore(trainer)) if checkpoints else Totals()
    with contextlib.ExitStack() as stack:
        stack.enter_context(devices.explaining_exhausted_memory())
        log = stack.enter_context(contextlib.closing(MetricsLog(folder, trainer.step_count)))
        bar = stack.enter_context(progress_bar(label, trainer.steps, trainer.step_count))
        signalled = stack.enter_context(_sigterm()) if checkpoints else threading.Event()
        batches = stack.enter_context(contextlib.closing(_prefetched(trainer, batch_at)))
        meter = _Meter(trainer, totals)

        if trainer.steps == 0 and checkpoints:
            checkpoints.save(trainer, dataclasses.asdict(totals))
        while trainer.step_count < trainer.steps:
            meter.take_step(batches)
            bar.advance(note=meter.note)
            step, is_last = trainer.step_count, trainer.step_count == trainer.steps
            stops, saves = _agree(step, signalled.is_set(), checkpoints)
            evaluates = evaluate and (is_last or step % (evaluate_every or trainer.steps) == 0)
            if evaluates or saves or is_last or step % trainer.config.log_every == 0:
                log.write(step, meter.read())
                if evaluate and evaluates:
                    try:
                        log.write(step, _finite(evaluate(), step))
                    except StopTraining as stop:
                        log.write(step, stop.record)
                        break
                if checkpoints and (saves or is_last):
                    checkpoints.save(trainer, dataclasses.asdict(totals))
                meter.restart()
            if stops:
                raise PreemptedError(
                    f"Stopped by SIGTERM, and saved at step {step:,}. "
                    "Run the same command again to continue."
                )
    return log.latest | dataclasses.asdict(totals) | {"steps": trainer.step_count}


class _Meter:
    """Takes steps and averages their metrics, reading each late so the devices never idle."""

    def __init__(self, trainer: Trainer, totals: Totals):
        self._trainer, self._totals = trainer, totals
        self._running: collections.deque[dict[str, jax.Array]] = collections.deque()
        self.note = "compiling"
        self.restart()

    def restart(self) -> None:
        self._sums: dict[str, float] = collections.defaultdict(float)
        self._steps, self._waited, self._started = 0, 0.0, time.perf_counter()

    def take_step(self, batches: Iterator[dict[str, jax.Array]]) -> None:
        asked = time.perf_counter()
        batch = next(batches)
        self._waited += time.perf_counter() - asked
        self._learning_rate = self._trainer.learning_rate
        self._running.append(self._trainer.step(batch))
        if len(self._running) > _STEPS_AHEAD:
            self._finish_oldest()

    def read(self) -> Record:
        """Wait for every step taken, and give their averages."""
        while self._running:
            self._finish_oldest()
        seconds = time.perf_counter() - self._started
        self._totals.tokens += int(self._sums["tokens"])
        self._totals.train_seconds += seconds
        return {
            "loss": self._sums["loss"] / self._steps,
            "gradient_norm": self._sums["gradient_norm"] / self._steps,
            "learning_rate": self._learning_rate,
            "tokens": self._totals.tokens,
            "tokens_per_second": self._sums["tokens"] / seconds,
            "data_wait": self._waited / seconds,
        }

    def _finish_oldest(self) -> None:
        metrics = {name: value.item() for name, value in self._running.popleft().items()}
        _finite(metrics, self._trainer.step_count - len(self._running))
        for name, value in metrics.items():
            self._sums[name] += value
        self._steps += 1
        speed = self._sums["tokens"] / (time.perf_counter() - self._started)
        self.note = f"loss {self._sums['loss'] / self._steps:.3f}, {speed:,.0f} tokens/s"


def _finite(metrics: Record, step: int) -> Record:
    for name, value in metrics.items():
        if not math.isfinite(value):
            raise FlaxtokError(
                f"Training stopped at step {step:,}: {name} is {value}. Nothing from that step on "
                "was saved. Try a lower learning_rate, a longer warmup or precision: float32."
            )
    return metrics


def _agree(step: int, signalled: bool, checkpoints: "Checkpoints | None") -> tuple[bool, bool]:
    """Whether to stop and whether to save. Signals and clocks differ by host, so hosts vote."""
    if checkpoints is None:
        return False, False
    wish = 2 if signalled else int(checkpoints.is_due_by_time())
    if jax.process_count() > 1:
        wish = 0 if step % _STEPS_BETWEEN_HOST_VOTES else max(devices.from_every_host(wish))
    return wish == 2, wish > 0 or checkpoints.is_due_at(step)


def _prefetched(
    trainer: Trainer, batch_at: Callable[[int], Batch]
) -> Generator[dict[str, jax.Array], None, None]:
    with concurrent.futures.ThreadPoolExecutor(max_workers=1) as loader:
        loading: collections.deque[concurrent.futures.Future[Any]] = collections.deque()
        for step in range(trainer.step_count, trainer.steps):
            loading.append(loader.submit(lambda step: trainer.place(batch_at(step)), step))
            if len(loading) > _STEPS_AHEAD:
                yield loading.popleft().result()
        while loading:
            yield loading.popleft().result()


@contextlib.contextmanager
def _sigterm() -> Iterator[threading.Event]:
    """An event that SIGTERM sets, instead of ending the process."""
    signalled = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield signalled
        return
    previous = signal.signal(signal.SIGTERM, lambda *_: signalled.set())
    try:
        yield signalled
    finally:
        signal.signal(signal.SIGTERM, previous)
