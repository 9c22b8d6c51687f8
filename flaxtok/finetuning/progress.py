"""What a search over learning rates has found so far, and saving it with the rate in training."""

import dataclasses
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

import jax

from flaxtok.artifacts import write_atomically
from flaxtok.artifacts.layout import METRICS
from flaxtok.console import say
from flaxtok.finetuning.best_weights import BestWeights
from flaxtok.finetuning.checkpoint import CheckpointFile
from flaxtok.train.config import Precision
from flaxtok.train.meter import Totals
from flaxtok.train.metrics import Record
from flaxtok.train.step import array_name
from flaxtok.train.trainer import Trainer


class DevPredictions(NamedTuple):
    predictions: list[Any]
    threshold: float | None
    """The one that was applied, and that test will get."""


class RateScore(TypedDict):
    learning_rate: float
    dev: float | None
    """The task's metric at the best epoch. None if the training diverged."""


@dataclasses.dataclass
class Trial:
    """The training at one learning rate. `weights` and `dev` are those of its best epoch."""

    learning_rate: float
    precision: Precision
    dev_by_epoch: list[float] = dataclasses.field(default_factory=list)
    best_epoch: int = 0
    weights: BestWeights | None = None
    dev: DevPredictions | None = None
    steps: int = 0
    metrics: list[Record] = dataclasses.field(default_factory=list)

    @property
    def score(self) -> float:
        return max(self.dev_by_epoch)


class Progress:
    """The trials so far. It is also the loop's `Checkpoints`: it saves by time or on a signal."""

    keeps_last_step = False

    def __init__(self, folder: Path, file: CheckpointFile, minutes: float, sizes: dict[str, int]):
        """`sizes` has the number of parameters in each of the model's arrays."""
        self._folder, self._file, self._minutes, self._sizes = folder, file, minutes, sizes
        self._saved_at = time.monotonic()
        self._resumes = about = file.about()
        self.latest_step: int | None = None
        self.dev_by_rate: list[RateScore] = about["dev_by_rate"] if about else []
        """Of the rates that have ended."""
        self.train_seconds: float = about["train_seconds"] if about else 0.0
        self.best = self._read_trial(about, "best") if about else None
        self.current = self._read_trial(about, "current") if about else None

    def keep_weights(self, arrays: Iterable[tuple[str, Any]]) -> BestWeights:
        return BestWeights(arrays, sum(self._sizes.values()), self._folder)

    def end_trial(self, rate: float, trial: Trial | None) -> None:
        """`trial` is None if it diverged. A tie goes to the earlier trial."""
        self.dev_by_rate.append({"learning_rate": rate, "dev": trial.score if trial else None})
        if trial and (self.best is None or trial.score > self.best.score):
            self.best = trial
        self.current = self.latest_step = None

    def is_due_at(self, step: int) -> bool:
        return False

    def is_due_by_time(self) -> bool:
        return time.monotonic() - self._saved_at >= 60 * self._minutes

    def save(self, trainer: Trainer, totals: Totals) -> None:
        trials = {"best": self.best, "current": self.current}
        about = {role: trial and _described(trial) for role, trial in trials.items()} | {
            "step": trainer.step_count,
            "totals": dataclasses.asdict(totals),
            "log": (self._folder / METRICS).read_text(encoding="utf-8"),
            "dev_by_rate": self.dev_by_rate,
            "train_seconds": self.train_seconds,
        }

        def arrays() -> Iterator[tuple[str, Any]]:
            for path, array in jax.tree.leaves_with_path(trainer.state):
                yield f"state/{array_name(path)}", array
            for role, trial in trials.items():
                for name, array in trial.weights.items() if trial and trial.weights else ():
                    yield f"{role}/{name}", array

        self._file.write(about, arrays())
        self.latest_step, self._saved_at = trainer.step_count, time.monotonic()

    def restore(self, trainer: Trainer) -> Totals:
        """Only the first trainer after an interruption has anything to restore."""
        about, self._resumes = self._resumes, None
        if about is None:
            return Totals()

        def read(path: jax.tree_util.KeyPath, fresh: jax.Array) -> jax.Array:
            sharding = fresh.sharding
            fresh.delete()  # The device may have no room for two states.
            return jax.device_put(self._file.array(f"state/{array_name(path)}"), sharding).copy()

        trainer.state = jax.tree.map_with_path(read, trainer.state)
        trainer.step_count = self.latest_step = about["step"]
        write_atomically(self._folder / METRICS, about["log"])
        say(f"Resuming from step {trainer.step_count:,}.")
        return Totals(**about["totals"])

    def wait(self) -> None:
        """A save is complete when it returns, so there is nothing to wait for."""

    def _read_trial(self, about: dict[str, Any], role: str) -> Trial | None:
        if about[role] is None:
            return None
        trial = Trial(**about[role])
        if trial.dev:
            trial.dev = DevPredictions(*trial.dev)
            arrays = ((path, self._file.array(f"{role}/{path}")) for path in self._sizes)
            trial.weights = self.keep_weights(arrays)
        return trial


def _described(trial: Trial) -> dict[str, Any]:
    return {name: value for name, value in vars(trial).items() if name != "weights"}
