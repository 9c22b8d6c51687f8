"""From examples to predictions, the same way in fine-tuning, `evaluate` and `predict`."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import jax
import numpy as np

from flaxtok.console import progress_bar, warn
from flaxtok.data.labelled.examples import TaskData, TextExample, has_pairs
from flaxtok.errors import UserError
from flaxtok.finetuning import scoring
from flaxtok.finetuning.batches import BatchConstraints, PredictionBatches
from flaxtok.finetuning.config import FinetuneConfig, Window
from flaxtok.finetuning.encoding import Logits, Notes, Prediction, announce
from flaxtok.finetuning.kinds import KINDS
from flaxtok.finetuning.kinds.base import ClassScores, TaskKind
from flaxtok.hub.load import load_model
from flaxtok.model.execution import KERNEL_BLOCKS
from flaxtok.model.model import Model
from flaxtok.model.shape import EncoderShape, Head
from flaxtok.train import devices
from flaxtok.train.attention_choice import first_choice
from flaxtok.train.config import HardwareConfig
from flaxtok.train.meter import NotFiniteError
from flaxtok.train.predictor import Predictor

_CPU_PREDICTION_TOKENS = 2048
_ACCELERATOR_PREDICTION_TOKENS = 16384
_MOST_LABELS_LISTED = 12


class PredictionSettings(TypedDict):
    """Stored with a fine-tuned model, so that it treats later text as it treated the task's."""

    max_length: int
    stride: int
    max_answer_words: int
    no_answer_threshold: float | None
    pairs: bool
    pair_map: NotRequired[dict[str, str]]
    kind: NotRequired[str]
    """Left out where the kind of task has the name of its head."""


@dataclasses.dataclass(frozen=True)
class Evaluation:
    task: str
    split: str
    examples: int
    metric: str
    scores: dict[str, float]
    per_class: dict[str, ClassScores]
    notes: Notes

    def to_json(self) -> dict[str, Any]:
        """As `evaluate --json` prints it, with each score under its metric's name."""
        about = {"task": self.task, "split": self.split, "examples": self.examples}
        details = {"per_class": self.per_class, "notes": self.notes}
        return {**about, "metric": self.metric, **self.scores, **details}


class TaskModel:
    """A fine-tuned model, to score or to predict with.

    Keys that `config` leaves unset come from the model's own fine-tuning if flaxtok did it, also
    once the model is exported.
    """

    def __init__(
        self,
        source: str | Path,
        config: FinetuneConfig,
        hardware: HardwareConfig,
        packing: bool = True,
    ):
        self._source, self._hardware, self._packing = str(source), hardware, packing
        self._model = model = load_model(source)
        self._head = model.head or Head()
        if self._head.kind == "masked_lm":
            raise UserError(
                f"{source} has no task head. Give it one with `flaxtok finetune`, and use the "
                "folder that writes."
            )
        stored = dict(model.prediction_settings)
        name = stored.pop("kind", self._head.kind)
        if name not in KINDS:
            raise UserError(
                f"{source} was fine-tuned on a '{name}' task, a kind that this flaxtok does not "
                "have. Use the flaxtok that made it."
            )
        self.kind = KINDS[name]
        self._takes_pairs = stored.pop("pairs", None)
        self._pair_map = stored.pop("pair_map", {})
        stored.setdefault("max_length", self.kind.foreign_length(model.shape.max_length))
        if config.max_length and config.max_length != stored["max_length"]:
            stored.pop("stride", None)  # The stored stride suits only the stored length.
        self._config = config.with_defaults(stored, f"{source}: config.json")
        window = self.kind.window(self._config, model.shape.max_length, model.template)
        self._warn_of_changed_settings(window)
        precision = "float32" if config.precision == "auto" else config.precision
        self._predictor = Predictor(model.shape, self._head, model.weights, hardware, precision)

    def predict(self, examples: Sequence[Any]) -> list[Prediction]:
        """For each example its `id`, its `prediction`, and what else its kind can say."""

        def run_model(inputs: Sequence[Any]) -> Sequence[Prediction]:
            encoded = self._encoded(inputs, self._model)
            encoding = encoded.encoding
            announce(self._source, {"the input": encoding.notes}, encoding.announced)
            found = encoded.predict(self._predictor)
            if "no_answer_threshold" not in self.kind.settings:
                return found
            return self.kind.with_threshold(found, self._config.no_answer_threshold)

        predictions = self.kind.predict(examples, run_model)
        return [{"id": one.id, **found} for one, found in zip(examples, predictions, strict=True)]

    def evaluate(self, data: TaskData, split: str) -> Evaluation:
        if not data.splits.get(split):
            raise UserError(f"{data.name} has no {split} split.")
        if data.kind != self.kind.name:
            raise UserError(
                f"{self._source} has a {self.kind.name} head, but {data.name} is a {data.kind} "
                "task. Fine-tune the model on it first."
            )
        scoring.metric_names(data)  # Refuses an unknown metric before the long work.
        model, labels = self._model, self._head.labels
        if labels:
            labels = matched_labels(labels, data, self._source)
            model = dataclasses.replace(model, head=dataclasses.replace(self._head, labels=labels))
        encoded = self._encoded(data.splits[split], model)
        notes = encoded.notes(data, split)
        announce(data.name, {split: notes}, encoded.encoding.announced)
        found = encoded.predict(self._predictor)

        def predict_dev() -> Sequence[Prediction]:
            if split == "dev":
                return found
            dev = self._encoded(data.splits["dev"], model)
            return dev.predict(self._predictor, "Choosing the threshold on dev")

        threshold = self.kind.threshold(data, self._config, predict_dev)
        if threshold is not None:
            notes["no_answer_threshold"] = threshold
        predictions = [one["prediction"] for one in self.kind.with_threshold(found, threshold)]
        per_class = scoring.per_class(data, split, predictions)
        # A label that only the model has enters a macro average only if it was predicted.
        extra = [label for label in labels if label in per_class]
        data = dataclasses.replace(data, labels=tuple(dict.fromkeys([*data.labels, *extra])))
        return Evaluation(
            task=data.name,
            split=split,
            examples=len(predictions),
            metric=data.metric,
            scores=scoring.score(data, split, predictions),
            per_class=per_class,
            notes=notes,
        )

    def _warn_of_changed_settings(self, window: Window) -> None:
        """A task's own `finetune` keys can cause this without the user noticing."""
        trained, config = self._model.prediction_settings, self._config
        used = {
            "max_length": window.length,
            "stride": window.stride,
            "max_answer_words": config.max_answer_words,
            "no_answer_threshold": config.no_answer_threshold,
        }
        for key, value in used.items():
            applies = key == "max_length" or key in self.kind.settings
            if applies and trained.get(key) not in (None, value):
                warn(
                    f"finetune.{key} is {'unset' if value is None else value} here, but "
                    f"{self._source} was fine-tuned with {trained[key]}. Its predictions may "
                    "differ from that run's."
                )

    def _encoded(self, examples: Sequence[Any], model: Model) -> "EncodedExamples":
        # A model from elsewhere does not say whether it takes pairs.
        if self._takes_pairs is not None and self._takes_pairs != has_pairs(examples):
            trained_on, remedy = (
                ("pairs of texts", "Name the second text's column with")
                if self._takes_pairs
                else ("single texts", "Leave out")
            )
            raise UserError(f"{self._source} was fine-tuned on {trained_on}. {remedy} `pair`.")
        examples = [self._with_mapped_pair(example) for example in examples]
        return EncodedExamples(
            self.kind, examples, model, self._config, self._hardware, self._packing
        )

    def _with_mapped_pair(self, example: Any) -> Any:
        if isinstance(example, TextExample) and example.pair in self._pair_map:
            return dataclasses.replace(example, pair=self._pair_map[example.pair])
        return example


class EncodedExamples:
    """Examples encoded and packed once, to be predicted with any weights of the model."""

    def __init__(
        self,
        kind: TaskKind,
        examples: Sequence[Any],
        model: Model,
        config: FinetuneConfig,
        hardware: HardwareConfig,
        packing: bool = True,
    ):
        self.encoding = kind.encode(examples, model, config, labelled=False)
        constraints = batch_constraints(model.shape, hardware)
        self._batches = PredictionBatches(self.encoding.pieces, constraints, packing)

    def predict(self, predictor: Predictor, label: str = "Predicting") -> Sequence[Prediction]:
        return self.encoding.decode(piece_logits(predictor, self._batches, label))

    def notes(self, data: TaskData, split: str) -> Notes:
        """The encoding's counts and, where tokens can limit them, the highest scores possible."""
        notes = self.encoding.notes.copy()
        best = self.encoding.best_possible()
        if best is not None:
            notes["best_possible"] = scoring.score(data, split, best)
        return notes


def batch_constraints(
    shape: EncoderShape, hardware: HardwareConfig, passes: int = 1
) -> BatchConstraints:
    devices.start(hardware)
    count = jax.local_device_count()
    on_cpu = jax.default_backend() == "cpu"
    tokens = _CPU_PREDICTION_TOKENS if on_cpu else count * _ACCELERATOR_PREDICTION_TOKENS
    return BatchConstraints(
        shape.width,
        shape.second_text_type,
        row_multiple=count * passes,
        length_multiple=_length_multiple(hardware),
        prediction_tokens=tokens,
    )


def _length_multiple(hardware: HardwareConfig) -> int:
    """A fused kernel would pad each row to its blocks anyway."""
    kernel = hardware.attention
    if kernel == "auto":
        kernel = first_choice(jax.default_backend())
    return KERNEL_BLOCKS.get(kernel, 16)


def piece_logits(predictor: Predictor, batches: PredictionBatches, label: str) -> list[Logits]:
    """Each piece's outputs at its picks, in the order of the pieces."""
    found: dict[int, Logits] = {}
    with progress_bar(label, len(batches.pieces)) as bar:
        for batch, numbers in batches:
            logits_NC = predictor.logits(batch)[batch["weights_BP"] > 0]
            if not np.isfinite(logits_NC).all():
                raise NotFiniteError("The model has diverged: its outputs are not finite.")
            ends = np.cumsum([len(batches.pieces[number].picks) for number in numbers])
            found |= zip(numbers, np.split(logits_NC, ends[:-1]), strict=True)
            bar.advance(len(numbers))
    return [found[number] for number in range(len(batches.pieces))]


def matched_labels(labels: Sequence[str], data: TaskData, source: str) -> tuple[str, ...]:
    """The model's labels, in the model's order, matched to the task's by name.

    A label that only the model has is kept, and is wrong whenever it is predicted. One that only
    the task has is refused.
    """
    kind = KINDS[data.kind]
    matched = kind.in_task_spelling(labels, data)
    missing = sorted(kind.classes(data.labels) - kind.classes(matched))
    if missing:
        raise UserError(
            f"{source} has no label for {_listed(missing)} of task {data.name}: it has "
            f"{_listed(labels)}. Labels are matched by name. Give the task the model's names, "
            f"as in `label_names: {{{missing[0]}: NAME}}`, or fine-tune the model on this task."
        )
    return matched


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:_MOST_LABELS_LISTED]) + (
        ", ..." if len(names) > _MOST_LABELS_LISTED else ""
    )
