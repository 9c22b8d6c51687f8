"""Training at each learning rate, and choosing a rate and an epoch. It sees no test example."""

import contextlib
from collections.abc import Callable
from pathlib import Path

import numpy as np

from flaxtok.console import warn
from flaxtok.data.labelled.examples import TaskData
from flaxtok.finetuning import scoring
from flaxtok.finetuning.batches import TrainingBatches
from flaxtok.finetuning.checkpoint import CheckpointFile
from flaxtok.finetuning.config import FinetuneConfig
from flaxtok.finetuning.kinds import KINDS
from flaxtok.finetuning.progress import DevPredictions, Progress, Trial
from flaxtok.model.batch import Batch
from flaxtok.model.model import Model
from flaxtok.model.shape import Head
from flaxtok.train.config import HardwareConfig
from flaxtok.train.loop import StopTraining, train
from flaxtok.train.meter import NotFiniteError
from flaxtok.train.metrics import MetricsLog, Record, read_metrics
from flaxtok.train.predictor import Predictor
from flaxtok.train.trainer import Trainer


class Search:
    """Every rate starts from the same weights and meets the same batches.

    It empties `model.weights` once the last rate has started, to free a large model's memory.
    """

    def __init__(
        self,
        model: Model,
        data: TaskData,
        config: FinetuneConfig,
        hardware: HardwareConfig,
        batches: TrainingBatches,
        predict_dev: Callable[[Predictor], DevPredictions],
        seed: int,
    ):
        self._model, self._data, self._config, self._hardware = model, data, config, hardware
        self._batches, self._predict_dev, self._seed = batches, predict_dev, seed
        self._kind = KINDS[data.kind]
        self._loss_constants = {
            name: np.repeat(row, batches.shape.rows, axis=0)
            for name, row in self._kind.loss_constants(data, config).items()
        }
        self._with_targets = self._kind.target_lookup(data)
        self.planned_steps = config.epochs * batches.steps_per_epoch

    def run(self, out: Path, saved: CheckpointFile) -> Progress:
        """A tie on dev goes to the lowest rate. The best rate's metrics are left in `out`."""
        rates, model = self._config.learning_rates, self._model
        sizes = {path: array.size for path, array in model.weights.items()}
        progress = Progress(out, saved, self._config.checkpoint_minutes, sizes)
        for rate in rates[len(progress.dev_by_rate) :]:
            try:
                progress.end_trial(rate, self._trial(rate, out, progress))
            except NotFiniteError as error:
                if progress.best is None and rate == rates[-1]:
                    raise
                warn(f"{self._data.name}: learning rate {rate:g} is left out. {error}")
                progress.end_trial(rate, None)
        best = progress.best
        assert best is not None
        if best.learning_rate != rates[-1]:
            with contextlib.closing(MetricsLog(out, step=0)) as log:
                for record in best.metrics:
                    log.write(int(record.pop("step")), record)
        return progress

    def _trial(self, rate: float, out: Path, progress: Progress) -> Trial:
        model, rates = self._model, self._config.learning_rates
        config = self._config.at_rate(rate)
        if progress.current:  # `auto` may mean another precision on the machine that resumes.
            config = config.model_copy(update={"precision": progress.current.precision})
        trainer = Trainer(
            model.shape,
            model.head or Head(),
            model.weights,
            self._kind.loss,
            config,
            self._hardware,
            steps=self.planned_steps,
            seed=self._seed,
        )
        if rate == rates[-1]:
            model.weights.clear()
        trial = progress.current = progress.current or Trial(rate, trainer.plan.execution.dtype)
        rate_note = f" at {rate:g}" if len(rates) > 1 else ""
        totals = train(
            trainer,
            self._batch,
            out,
            label=f"Fine-tuning on {self._data.name}{rate_note}",
            evaluate=lambda: self._end_epoch(trial, trainer, progress),
            evaluate_every=self._batches.steps_per_epoch,
            checkpoints=progress,
        )
        trial.steps, trial.metrics = totals.steps, read_metrics(out)
        progress.train_seconds += totals.train_seconds
        return trial

    def _batch(self, step: int) -> Batch:
        return self._with_targets(self._batches.batch(step)) | self._loss_constants

    def _end_epoch(self, trial: Trial, trainer: Trainer, progress: Progress) -> Record:
        dev = self._predict_dev(trainer.predictor())
        scores = scoring.score(self._data, "dev", dev.predictions)
        history = trial.dev_by_epoch
        history.append(scores[self._data.metric])
        # A tie goes to the later epoch, so a model that scores 0 throughout keeps its last weights.
        if history[-1] == max(history):
            trial.weights = None  # Before the copy, so that memory never holds both.
            trial.weights = progress.keep_weights(trainer.state.weights.items())
            trial.best_epoch, trial.dev = len(history), dev
        record = {"epoch": len(history)} | {f"dev_{name}": value for name, value in scores.items()}
        epochs_without_gain = len(history) - 1 - int(np.argmax(history))
        if self._config.patience and epochs_without_gain >= self._config.patience:
            raise StopTraining(record)
        return record
