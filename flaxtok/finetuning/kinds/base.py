"""What a kind of task must say about itself, and the arithmetic that several kinds share."""

import abc
import collections
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypedDict, TypeVar

import numpy as np
from numpy.typing import NDArray

from flaxtok.data.labelled.examples import TaskData
from flaxtok.data.labelled.schemas import Schema
from flaxtok.errors import UserError
from flaxtok.finetuning.config import FinetuneConfig, Window
from flaxtok.finetuning.encoding import Encoding, Prediction
from flaxtok.finetuning.linear import LinearModel
from flaxtok.model.architectures import ARCHITECTURES
from flaxtok.model.batch import Batch
from flaxtok.model.model import Model
from flaxtok.model.shape import HeadKind, Pooling
from flaxtok.model.template import Template

Array = Any
"""A JAX array. JAX is imported only inside the losses, so that scoring and planning are quick."""
Floats = NDArray[np.float64]
Tally = Any
"""Counts with a row for each example: a NumPy array, or a SciPy sparse one if most are zero."""
_Label = TypeVar("_Label")


class ClassScores(TypedDict):
    precision: float
    recall: float
    f1: float
    support: int


class Floor(NamedTuple):
    """What can be had without reading the text: counts, and the score of any sum of their rows."""

    tally_NK: Tally
    score_totals: Callable[[Floats], Floats]


class TaskKind(abc.ABC):
    """A kind of task: its encoding, loss, predictions, metrics and floors."""

    schema: Schema
    """Its name, the form of its labels, and the names of its metrics."""
    title: str
    """The heading of its tasks' table in a report."""
    head: HeadKind
    """The output layer that it trains."""
    secondary_metric: str | None = None
    """Shown in a report beside a task's own metric."""
    default_length: int = 128
    """The window's length in tokens, where `finetune.max_length` is not set."""
    truncates: bool = True
    """Whether a long text is cut. Otherwise it is read in overlapping windows."""
    settings: tuple[str, ...] = ()
    """Those of `config.KIND_SETTINGS` that it uses. Only these enter a fine-tuning's key."""
    linear_model: LinearModel | None = None
    """The baseline that a study fits on each arm's tokens."""

    @property
    def name(self) -> str:
        return self.schema.name

    def reserved_tokens(self, template: Template) -> int:
        """What a window must hold besides its overlap: special tokens, and some new text."""
        return template.special_count(pair=False) + 1

    def window(
        self, config: FinetuneConfig, model_length: int, template: Template | None = None
    ) -> Window:
        """The window for a model of `model_length` positions; an impossible one is refused."""
        length = config.max_length or min(self.default_length, model_length)
        if length > model_length:
            raise UserError(
                f"finetune.max_length is {length}, but the model has {model_length} positions. "
                f"Set it to {model_length} or less."
            )
        if self.truncates:
            return Window(length, 0)
        stride = length // 3 if config.stride is None else config.stride
        most = length - self.reserved_tokens(template or Template())
        if stride > most:
            lower = f", or set finetune.stride to {most} or less" if most >= 0 else ""
            raise UserError(
                f"finetune.stride: an overlap of {stride} tokens leaves no room for new text in "
                f"a window of {length}. Raise finetune.max_length{lower}."
            )
        return Window(length, stride)

    def pooling(self, config: FinetuneConfig, architecture: str) -> Pooling | None:
        """How the head sums up a text; None if it reads single tokens. An impossible one is
        refused, since an export must give the same predictions in transformers."""
        if "pooling" not in self.settings:
            return None
        if config.pooling != "cls" and ARCHITECTURES[architecture].has_mean_pooling:
            return "mean"
        if config.pooling == "mean":
            raise UserError(
                f"finetune.pooling is mean, but the transformers class of a {architecture} model "
                "has no mean pooling, so an export would predict otherwise. Set it to auto, which "
                "uses [CLS] for such a model."
            )
        return "cls"

    def foreign_length(self, model_length: int) -> int:
        """The window's length for a model that was fine-tuned elsewhere, and so stores none."""
        return model_length

    @abc.abstractmethod
    def encode(
        self, examples: Sequence[Any], model: Model, config: FinetuneConfig, labelled: bool
    ) -> Encoding:
        """The examples as pieces for the model. With `labelled`, the pieces carry targets."""

    @abc.abstractmethod
    def loss(self, logits_BPC: Array, batch: Batch) -> tuple[Array, Array]:
        """The summed loss, and the count to divide it by. An empty row adds to neither."""

    def loss_constants(self, data: TaskData, config: FinetuneConfig) -> Batch:
        """What `loss` needs to know of the whole task, as arrays with a single row.

        Each row of a training batch carries a copy, so that no task is compiled into the step.
        """
        return {}

    def training_examples(self, data: TaskData) -> list[Any]:
        """The training split, with its labels as the loss should see them."""
        return data.splits["train"]

    def target_lookup(self, data: TaskData) -> Callable[[Batch], Batch]:
        """A function that adds a batch's targets, where a pick needs more than one number."""
        return lambda batch: batch

    def finished_model(self, model: Model, data: TaskData, threshold: float | None) -> Model:
        """The trained model, with any change that `training_examples` made to labels undone.

        `threshold` is the best epoch's `training_threshold`, which a kind may build into the model.
        """
        return model

    def predict(
        self, examples: Sequence[Any], run_model: Callable[[Sequence[Any]], Sequence[Prediction]]
    ) -> Sequence[Prediction]:
        """Predictions for a user's unlabelled examples, which a kind may have to prepare."""
        return run_model(examples)

    def threshold(
        self, data: TaskData, config: FinetuneConfig, predict_dev: Callable[[], Sequence[Any]]
    ) -> float | None:
        """A finished model's decision threshold, if any: as configured, or else chosen on dev."""
        return None

    def training_threshold(
        self, data: TaskData, config: FinetuneConfig, predict_dev: Callable[[], Sequence[Any]]
    ) -> float | None:
        """The threshold with which each epoch is scored on dev."""
        return self.threshold(data, config, predict_dev)

    def with_threshold(
        self, predictions: Sequence[Any], threshold: float | None
    ) -> Sequence[Prediction]:
        return predictions

    def in_task_spelling(self, labels: Sequence[str], data: TaskData) -> tuple[str, ...]:
        """A model's labels as the task spells them, by the task's own names or its `label_names`.

        Case is ignored, and `LABEL_1` is `1`.
        """
        by_folded = {
            name.casefold(): label
            for label in data.labels
            for name in (label, *data.label_names.get(label, ()))
        }

        def respelled(label: str) -> str:
            if label in data.labels:
                return label
            folded = label.strip().casefold()
            number = folded.removeprefix("label_")
            if folded not in by_folded and number.isdecimal():
                folded = number
            return by_folded.get(folded, label)

        return tuple(map(respelled, labels))

    def classes(self, labels: Iterable[str]) -> set[str]:
        """The classes that these labels stand for. To be scored, a model needs all of a task's."""
        return set(labels)

    def metrics(self, data: TaskData) -> tuple[str, ...]:
        """Those of the schema's metrics that apply to this task."""
        return self.schema.metrics

    @abc.abstractmethod
    def tally(self, data: TaskData, split: str, predictions: Sequence[Any], metric: str) -> Tally:
        """One row of counts for each example. The sum of any rows is enough to score them."""

    @abc.abstractmethod
    def score_totals(self, totals_K: Floats, metric: str) -> Floats:
        """The score, up to 100, of summed rows of `tally`. Leading axes are kept."""

    def totals(self, data: TaskData, split: str, predictions: Sequence[Any]) -> dict[str, Floats]:
        """The sum of `tally` for each metric. A kind may know a cheaper way to it."""
        return {
            metric: self.tally(data, split, predictions, metric).sum(axis=0)
            for metric in self.metrics(data)
        }

    def example_scores(self, data: TaskData, split: str, predictions: Sequence[Any]) -> Floats:
        """How good each single prediction is; higher is better."""
        return self.score_totals(self.tally(data, split, predictions, data.metric), data.metric)

    def per_class(
        self, data: TaskData, split: str, predictions: Sequence[Any]
    ) -> dict[str, ClassScores]:
        return {}

    @abc.abstractmethod
    def floor_predictions(self, data: TaskData, split: str) -> list[Any]:
        """The predictions that take no notice of what a text says, such as the commonest class."""

    def floors(self, data: TaskData, split: str) -> dict[str, Floor]:
        """By name. A model that does no better has learned nothing."""
        tally_NK = self.tally(data, split, self.floor_predictions(data, split), data.metric)
        score_totals = functools.partial(self.score_totals, metric=data.metric)
        return {"majority class": Floor(tally_NK, score_totals)}

    def baselines(self, data: TaskData, split: str) -> dict[str, Tally]:
        """The tallies of simple methods that a report shows, but that a model need not beat."""
        return {}


def cross_entropy(logits_BPC: Array, batch: Batch) -> tuple[Array, Array]:
    """The loss of one label at each pick, and the number of picks."""
    import optax

    losses_BP = optax.softmax_cross_entropy_with_integer_labels(logits_BPC, batch["targets_BP"])
    return (losses_BP * batch["weights_BP"]).sum(), batch["weights_BP"].sum()


def commonest(labels: Iterable[_Label]) -> _Label:
    """Of several that are equally common, the first."""
    [(label, _)] = collections.Counter(labels).most_common(1)
    return label


def ratio(above: Any, below: Any) -> Floats:
    """Zero where it is undefined."""
    return np.where(below > 0, above / np.where(below > 0, below, 1), 0.0)


def precision_recall_f1(correct: Any, predicted: Any, gold: Any) -> dict[str, Floats]:
    return {
        "precision": ratio(correct, predicted),
        "recall": ratio(correct, gold),
        "f1": ratio(2 * correct, predicted + gold),
    }


def class_scores(
    correct: Iterable[str], predicted: Iterable[str], gold: Iterable[str]
) -> dict[str, ClassScores]:
    """Each argument names a class once for every time that it was correct, predicted or gold."""
    correct_counts, predicted_counts, gold_counts = map(
        collections.Counter, (correct, predicted, gold)
    )
    result = {}
    for name in sorted(gold_counts | predicted_counts):
        shares = precision_recall_f1(
            correct_counts[name], predicted_counts[name], gold_counts[name]
        )
        result[name] = ClassScores(
            precision=100 * float(shares["precision"]),
            recall=100 * float(shares["recall"]),
            f1=100 * float(shares["f1"]),
            support=gold_counts[name],
        )
    return result
