"""Takes training steps and averages their metrics."""

import collections
import dataclasses
import math
import statistics
import time
from collections.abc import Iterator

import jax
import numpy as np

from flaxtok.errors import FlaxtokError
from flaxtok.train.metrics import Record
from flaxtok.train.trainer import Trainer

STEPS_AHEAD = 2
RECENT_STEPS = 20
Call = tuple[range, dict[str, jax.Array]]
"""The steps that one call of the compiled program takes, counted from 0, and their batches."""


class NotFiniteError(FlaxtokError):
    pass


def require_finite(metrics: Record, step: int) -> Record:
    for name, value in metrics.items():
        if not math.isfinite(value):
            raise NotFiniteError(
                f"Training stopped at step {step:,}: {name} is {value}. "
                "Try a lower learning_rate, a longer warmup or precision: float32."
            )
    return metrics


@dataclasses.dataclass
class Totals:
    """Sums over a run. A checkpoint stores them, so a resumed run logs as an unbroken one."""

    tokens: int = 0
    train_seconds: float = 0.0
    since_last_record: dict[str, float] = dataclasses.field(default_factory=dict)
    recent_losses: list[float] = dataclasses.field(default_factory=list)
    """Of the last `RECENT_STEPS` steps."""
    steps_watched: int = 0
    """Fewer than the run's steps if it resumed from a checkpoint that kept no recent losses."""
    first_step_below: int | None = None
    """The first step at which the mean of the recent losses was below the watched loss."""


class Meter:
    """Reading a step's metrics waits for it, so they are read a few steps late."""

    def __init__(self, trainer: Trainer, totals: Totals, watched_loss: float | None = None):
        self._trainer, self._totals, self._watched_loss = trainer, totals, watched_loss
        self._running: collections.deque[tuple[range, dict[str, jax.Array]]] = collections.deque()
        self._has_compiled = False
        self.note = ""
        self.restart_clock()

    def restart_clock(self) -> None:
        """Leave the time since `settle`, spent on evaluating or saving, out of the totals."""
        self._started = time.perf_counter()

    def take_steps(self, calls: Iterator[Call]) -> None:
        """Those of the next call."""
        asked = time.perf_counter()
        steps, placed = next(calls)
        waited = time.perf_counter() - asked
        self._learning_rate = self._trainer.learning_rate(steps[-1])
        if self._has_compiled:
            self._add({"waited": waited})
        else:
            self._trainer.compile(placed)
            self._has_compiled = True
            self.restart_clock()
        self._running.append((steps, self._trainer.step(placed, len(steps))))
        if len(self._running) > STEPS_AHEAD:
            self._finish_oldest()

    def settle(self) -> None:
        """Wait for every step taken, and bring the totals up to date."""
        while self._running:
            self._finish_oldest()
        seconds = time.perf_counter() - self._started
        self._totals.train_seconds += seconds
        self._add({"seconds": seconds})

    def record(self) -> Record:
        """The averages of the settled steps since the last record."""
        sums, self._totals.since_last_record = self._totals.since_last_record, {}
        return {
            "loss": sums["loss"] / sums["steps"],
            "gradient_norm": sums["gradient_norm"] / sums["steps"],
            "learning_rate": self._learning_rate,
            "tokens": self._totals.tokens,
            "tokens_per_second": sums["tokens"] / sums["seconds"],
            "data_wait": sums.get("waited", 0) / sums["seconds"],
        }

    def _finish_oldest(self) -> None:
        steps, arrays = self._running.popleft()
        values = {name: np.atleast_1d(array).tolist() for name, array in arrays.items()}
        for index, step in enumerate(steps):
            self._finish(step + 1, {name: each[index] for name, each in values.items()})

    def _finish(self, step: int, metrics: Record) -> None:
        require_finite(metrics, step)
        # A batch without targets reports a loss of 0, which says nothing about the model.
        self._watch(step, metrics["loss"] or None)
        self._totals.tokens += int(metrics["tokens"])
        self._add(metrics | {"steps": 1})
        sums = self._totals.since_last_record
        speed = sums["tokens"] / (sums.get("seconds", 0) + time.perf_counter() - self._started)
        self.note = f"loss {sums['loss'] / sums['steps']:.3f}, {speed:,.0f} tokens/s"

    def _watch(self, step: int, loss: float | None) -> None:
        totals = self._totals
        totals.steps_watched += 1
        if loss is None or self._watched_loss is None or totals.first_step_below is not None:
            return
        totals.recent_losses = [*totals.recent_losses, loss][-RECENT_STEPS:]
        is_full = len(totals.recent_losses) == RECENT_STEPS
        if is_full and statistics.fmean(totals.recent_losses) < self._watched_loss:
            totals.first_step_below = step

    def _add(self, values: Record) -> None:
        sums = self._totals.since_last_record
        for name, value in values.items():
            sums[name] = sums.get(name, 0) + value
