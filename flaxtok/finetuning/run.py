"""Fine-tuning: train a new head with the encoder, choose on dev, report on test."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import jax

from flaxtok import artifacts
from flaxtok.console import say, warn
from flaxtok.data.labelled.examples import TaskData, has_pairs
from flaxtok.errors import UserError
from flaxtok.finetuning import scoring
from flaxtok.finetuning.batches import Masking, TrainingBatches
from flaxtok.finetuning.checkpoint import CheckpointFile
from flaxtok.finetuning.config import FinetuneConfig
from flaxtok.finetuning.encoding import Notes, Prediction, announce
from flaxtok.finetuning.inference import EncodedExamples, PredictionSettings, batch_constraints
from flaxtok.finetuning.kinds import KINDS
from flaxtok.finetuning.kinds.base import ClassScores, TaskKind
from flaxtok.finetuning.progress import DevPredictions, RateScore
from flaxtok.finetuning.recipe import finetune_recipe
from flaxtok.finetuning.search import Search
from flaxtok.hub.load import load_model, model_fingerprint, model_shape
from flaxtok.hub.save import save_model
from flaxtok.model.cost import training_flops_per_token
from flaxtok.model.initial import with_head
from flaxtok.model.lineage import SourceFacts
from flaxtok.model.model import Model
from flaxtok.model.shape import DEFAULT_ARCHITECTURE, EncoderShape, Head, Pooling
from flaxtok.tokenizer.hub_name import hub_commits
from flaxtok.train import devices
from flaxtok.train.config import HardwareConfig
from flaxtok.train.predictor import Predictor

MODEL = "model"
_COMPILE_SECONDS = 60  # About what compiling BERT-base's step for an H100 takes.


class FinetuneSummary(TypedDict):
    """What a fine-tuning's manifest stores, and `finetune --json` prints.

    The first release's lack `pooling`, `precision`, `learning_rate`, `dev_by_rate` and
    `planned_steps`.
    """

    task: str
    kind: str
    metric: str
    scores: dict[str, dict[str, float]]
    """By split, as are `per_class` and `notes`."""
    per_class: dict[str, dict[str, ClassScores]]
    notes: dict[str, Notes]
    data: dict[str, Any]
    """The task's own notes: what loading it dropped or repaired."""
    pooling: Pooling | None
    """What was used, where the setting may be `auto`. None for a head that reads single tokens."""
    precision: str
    learning_rate: float
    """The one chosen. `best_epoch`, `dev_by_epoch` and `steps` are its own."""
    dev_by_rate: list[RateScore]
    best_epoch: int
    dev_by_epoch: list[float]
    steps: int
    planned_steps: int
    """For each rate. `patience` can end a training sooner."""
    train_seconds: float
    """Of every rate that did not diverge."""
    fill: float
    """The share of the training batches' tokens that are not padding."""
    reading: PredictionSettings
    threshold_in_bias: NotRequired[float]
    """The logit that dev chose as the threshold, where the output layer's bias has taken it in."""
    source: NotRequired[SourceFacts]
    """That of the model, if it was made from another."""


def finetune(
    model_source: str | Path,
    data: TaskData,
    config: FinetuneConfig,
    hardware: HardwareConfig,
    out: Path,
    *,
    seed: int,
    packing: bool = True,
) -> artifacts.Manifest:
    """`config` has the task's own settings applied already (see `FinetuneConfig.for_task`)."""
    if hardware.spans_hosts:
        raise UserError(
            "Fine-tuning runs on the devices of one host. Run it without hardware.distributed "
            "and hardware.coordinator."
        )
    if not data.splits["train"]:
        raise UserError(f"{data.name} has nothing to train on. Give the task a `train` file.")
    scoring.metric_names(data)  # Refuses an unknown metric before the long work.
    if config.pooling == "mean":
        KINDS[data.kind].pooling(config, model_shape(model_source).architecture)  # Or refuses.
    recipe = finetune_recipe(model_fingerprint(model_source), data, config, seed, packing)
    found = artifacts.peek(out)
    if config.keep_model and found and found.recipe.key == recipe.key and found.finished:
        # `keep_model` is not in the key, so this folder may have been finished without its model.
        # Marking it unfinished has it trained again.
        with artifacts.locked(out):
            if not (out / MODEL).is_dir():
                artifacts.write_manifest(out, dataclasses.replace(found, finished=False))

    def make() -> dict[str, Any]:
        model = with_task_head(load_model(model_source), data, config, seed)
        keyed = recipe.inputs["model"]
        artifacts.require_same_input(model_source, keyed, model_fingerprint(model_source))
        saved = CheckpointFile(out, recipe.key)
        summary = _Finetuning(model, data, config, hardware, packing).run(seed, out, saved)
        if (base := artifacts.peek(Path(model_source))) and "source" in base.summary:
            summary["source"] = base.summary["source"]
        saved.remove()
        return dict(summary)

    return artifacts.build(out, recipe, make, commits=hub_commits(str(model_source)))


def with_task_head(model: Model, data: TaskData, config: FinetuneConfig, seed: int) -> Model:
    kind = KINDS[data.kind]
    head = Head(kind.head, data.labels, kind.pooling(config, model.shape.architecture) or "cls")
    if head.reads_whole_text and head.pooling == "cls" and model.shape.usual_pooling != "cls":
        say(
            "This classifier reads [CLS], where the model's config.json asks for the mean. "
            "For the mean, set finetune.pooling to auto."
        )
    weights = with_head(model.weights, model.shape, head, seed)
    tokenizer = model.tokenizer
    # transformers puts a space before a tagger's first word too. BERT is left out, since its
    # released results were made without that space.
    if head.kind == "tag" and model.shape.architecture != DEFAULT_ARCHITECTURE:
        tokenizer = tokenizer.with_prefix_space()
    return Model(model.shape, head, weights, tokenizer)


def training_batches(
    kind: TaskKind,
    examples: list[Any],
    model: Model,
    config: FinetuneConfig,
    hardware: HardwareConfig,
    seed: int,
    packing: bool = True,
) -> tuple[TrainingBatches, Notes]:
    """The batches that train the model's head on `examples`, and the encoding's notes."""
    encoding = kind.encode(examples, model, config, labelled=True)
    constraints = batch_constraints(model.shape, hardware, config.accumulate)
    window = kind.window(config, model.shape.max_length).length
    counted = len(examples) if config.batch_unit == "examples" else None
    tokenizer, masking = model.tokenizer, None
    if config.mask_rate:
        masking = Masking(config.mask_rate, tokenizer.mask_id, tokenizer.special_ids)
    batches = TrainingBatches(
        encoding.pieces,
        config.batch_size,
        seed,
        constraints,
        None if packing else window,
        counted,
        masking,
    )
    # On a CPU, padding is dear and compiling is cheap.
    if packing and jax.default_backend() != "cpu":
        batches.take_common_shape(window, spare_tokens(model.shape, config, hardware))
    return batches, encoding.notes


def spare_tokens(shape: EncoderShape, config: FinetuneConfig, hardware: HardwareConfig) -> float:
    """The padding in each epoch that would take as long, in all, as compiling a step."""
    rate, _ = devices.expected_flops_per_second(hardware)
    epochs = config.epochs * len(config.learning_rates)
    return _COMPILE_SECONDS * rate / training_flops_per_token(shape, 0) / epochs


class _Finetuning:
    def __init__(
        self,
        model: Model,
        data: TaskData,
        config: FinetuneConfig,
        hardware: HardwareConfig,
        packing: bool,
    ):
        self._model, self._data, self._config = model, data, config
        self._hardware, self._packing = hardware, packing
        self._kind = KINDS[data.kind]
        self._window = self._kind.window(config, model.shape.max_length, model.template)
        self._encoded = {
            split: EncodedExamples(self._kind, data.splits[split], model, config, hardware, packing)
            for split in ("dev", "test")
        }

    def run(self, seed: int, out: Path, saved: CheckpointFile) -> FinetuneSummary:
        kind, data, config = self._kind, self._data, self._config
        batches, train_notes = training_batches(
            kind,
            kind.training_examples(data),
            self._model,
            config,
            self._hardware,
            seed,
            self._packing,
        )
        notes = {"train": train_notes}
        notes |= {split: encoded.notes(data, split) for split, encoded in self._encoded.items()}
        announce(data.name, notes, self._encoded["dev"].encoding.announced)
        if config.balance and "balance" in kind.settings and data.metric == "accuracy":
            warn(f"{data.name}: finetune.balance favours rare classes, which can lower accuracy.")
        search = Search(self._model, data, config, self._hardware, batches, self._predict_dev, seed)
        progress = search.run(out, saved)

        chosen = progress.best
        assert chosen and chosen.weights and chosen.dev
        trained = dataclasses.replace(self._model, weights=chosen.weights.take())
        model = kind.finished_model(trained, data, chosen.dev.threshold)
        # In float32 whatever the training used, so that the saved model gives these predictions.
        predictor = Predictor(model.shape, model.head, model.weights, self._hardware)
        is_unchanged = model is trained and chosen.precision == "float32"
        dev = chosen.dev if is_unchanged else self._predict_dev(predictor, is_finished=True)
        test = self._encoded["test"].predict(predictor, "Predicting test")
        predictions = {"dev": dev.predictions, "test": self._decided(test, dev.threshold)}
        for split in predictions:
            scoring.write_predictions(out, data, split, predictions[split])
        settings = self._prediction_settings(dev.threshold)
        if config.keep_model:
            save_model(dataclasses.replace(model, prediction_settings=settings), out / MODEL)
        summary: FinetuneSummary = {
            "task": data.name,
            "kind": data.kind,
            "metric": data.metric,
            "scores": {s: scoring.score(data, s, found) for s, found in predictions.items()},
            "per_class": {s: scoring.per_class(data, s, found) for s, found in predictions.items()},
            "notes": notes,
            "data": data.notes,
            "pooling": kind.pooling(config, model.shape.architecture),
            "precision": chosen.precision,
            "learning_rate": chosen.learning_rate,
            "dev_by_rate": progress.dev_by_rate,
            "best_epoch": chosen.best_epoch,
            "dev_by_epoch": chosen.dev_by_epoch,
            "steps": chosen.steps,
            "planned_steps": search.planned_steps,
            "train_seconds": progress.train_seconds,
            "fill": batches.fill,
            "reading": settings,
        }
        if chosen.dev.threshold is not None and dev.threshold is None:
            summary["threshold_in_bias"] = chosen.dev.threshold
        return summary

    def _prediction_settings(self, threshold: float | None) -> PredictionSettings:
        settings = PredictionSettings(
            max_length=self._window.length,
            stride=self._window.stride,
            max_answer_words=self._config.max_answer_words,
            no_answer_threshold=threshold,
            pairs=has_pairs(self._data.splits["train"]),
        )
        if self._data.pair_map:
            settings["pair_map"] = self._data.pair_map
        if self._kind.name != self._kind.head:
            settings["kind"] = self._kind.name
        return settings

    def _predict_dev(self, predictor: Predictor, is_finished: bool = False) -> DevPredictions:
        found = self._encoded["dev"].predict(predictor, "Predicting dev")
        choose = self._kind.threshold if is_finished else self._kind.training_threshold
        threshold = choose(self._data, self._config, lambda: found)
        return DevPredictions(self._decided(found, threshold), threshold)

    def _decided(self, found: Sequence[Prediction], threshold: float | None) -> list[Any]:
        return [one["prediction"] for one in self._kind.with_threshold(found, threshold)]
