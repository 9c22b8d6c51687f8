"""Classification: one class for a text or a pair of texts."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from flaxtok.data.labelled import schemas
from flaxtok.data.labelled.examples import TaskData, TextExample
from flaxtok.finetuning.config import FinetuneConfig
from flaxtok.finetuning.encoding import Logits, Prediction, TextEncoding
from flaxtok.finetuning.kinds.base import (
    Array,
    ClassScores,
    Floats,
    Floor,
    Tally,
    TaskKind,
    class_scores,
    commonest,
    cross_entropy,
    precision_recall_f1,
    ratio,
)
from flaxtok.finetuning.linear import BagOfTokens
from flaxtok.model.batch import Batch
from flaxtok.model.model import Model
from flaxtok.model.template import Template
from flaxtok.tokenizer.tokenizer import Tokenizer


class ClassPrediction(Prediction):
    probability: float


class ClassEncoding(TextEncoding):
    def __init__(
        self,
        examples: Sequence[TextExample],
        tokenizer: Tokenizer,
        template: Template,
        labels: Sequence[str],
        length: int,
        labelled: bool,
    ):
        self._labels = labels
        targets_N = None
        if labelled:
            index = {label: number for number, label in enumerate(labels)}
            targets_N = np.array([index[str(example.label)] for example in examples], np.int32)
        super().__init__(examples, tokenizer, template, length, targets_N)

    def decode(self, logits: Sequence[Logits]) -> list[ClassPrediction]:
        return [
            {
                "prediction": self._labels[int(outputs.argmax())],
                "probability": float(1 / np.exp(outputs - outputs.max()).sum()),
            }
            for outputs in logits
        ]


class Classify(TaskKind):
    schema = schemas.CLASSIFY
    title = "Classification"
    head = "classify"
    secondary_metric = "accuracy"
    settings = ("pooling", "loss", "balance")
    linear_model = BagOfTokens()

    def encode(
        self, examples: Sequence[Any], model: Model, config: FinetuneConfig, labelled: bool
    ) -> ClassEncoding:
        assert model.head is not None
        length = self.window(config, model.shape.max_length).length
        return ClassEncoding(
            examples, model.tokenizer, model.template, model.head.labels, length, labelled
        )

    def loss(self, logits_BPC: Array, batch: Batch) -> tuple[Array, Array]:
        if "hinge_weights_BC" in batch:
            return _squared_hinge(logits_BPC, batch)
        if "log_shares_BC" in batch:
            logits_BPC = logits_BPC + batch["log_shares_BC"][:, None]
        return cross_entropy(logits_BPC, batch)

    def loss_constants(self, data: TaskData, config: FinetuneConfig) -> Batch:
        """With `balance`, cross-entropy adds the log of each class's share of the training examples
        to the logits, so the model itself need not favour the common classes (logit adjustment;
        Menon et al. 2021). The hinge gives every class the same total weight instead.
        """
        shares_C = _training_shares(data)
        classes_seen = np.count_nonzero(shares_C)
        # A class without examples would get no gradient, and its logit could win by default.
        shares_C = np.where(shares_C > 0, shares_C, shares_C.max())
        if config.loss == "squared_hinge":
            weights_C = 1 / (classes_seen * shares_C) if config.balance else np.ones_like(shares_C)
            return {"hinge_weights_BC": weights_C.astype(np.float32)[None]}
        return {"log_shares_BC": np.log(shares_C, dtype=np.float32)[None]} if config.balance else {}

    def metrics(self, data: TaskData) -> tuple[str, ...]:
        if len(data.labels) == 2 or data.metric == "binary_f1":
            return self.schema.metrics
        return tuple(name for name in self.schema.metrics if name != "binary_f1")

    def tally(self, data: TaskData, split: str, predictions: Sequence[Any], metric: str) -> Tally:
        """For each class whether it is correct, then whether predicted, then whether gold.

        Sparse, so that its size does not grow with the number of classes.
        """
        from scipy import sparse

        gold_NC = _one_hot(data, (example.label for example in data.splits[split]))
        predicted_NC = _one_hot(data, predictions)
        return sparse.hstack([gold_NC * predicted_NC, predicted_NC, gold_NC], format="csr")

    def totals(self, data: TaskData, split: str, predictions: Sequence[Any]) -> dict[str, Floats]:
        """One tally serves every metric."""
        totals_K = self.tally(data, split, predictions, data.metric).sum(axis=0)
        return dict.fromkeys(self.metrics(data), totals_K)

    def score_totals(self, totals_K: Floats, metric: str) -> Floats:
        return 100 * _score(metric, *np.split(totals_K, 3, axis=-1))

    def example_scores(self, data: TaskData, split: str, predictions: Sequence[Any]) -> Floats:
        pairs = zip(data.splits[split], predictions, strict=True)
        return np.array([100.0 * (example.label == found) for example, found in pairs])

    def per_class(
        self, data: TaskData, split: str, predictions: Sequence[Any]
    ) -> dict[str, ClassScores]:
        return class_scores(*_correct_predicted_gold(data, split, predictions))

    def floor_predictions(self, data: TaskData, split: str) -> list[Any]:
        """The commonest class in training."""
        label = commonest(example.label for example in data.splits["train"])
        return [label] * len(data.splits[split])

    def floors(self, data: TaskData, split: str) -> dict[str, Floor]:
        floors = super().floors(data, split)
        # On macro F1, guessing beats the majority class: 33 against 17 for three equal classes.
        if data.metric != "accuracy":
            floors["random guess"] = _random_guess(data, split)
        return floors


def _squared_hinge(logits_BPC: Array, batch: Batch) -> tuple[Array, Array]:
    """Each class against the rest, as in LIBLINEAR: a class's weight is for its own examples."""
    import jax.numpy as jnp

    is_gold_BPC = jnp.arange(logits_BPC.shape[-1]) == batch["targets_BP"][..., None]
    shortfalls_BPC = jnp.maximum(0, 1 - jnp.where(is_gold_BPC, logits_BPC, -logits_BPC))
    weights_BPC = jnp.where(is_gold_BPC, batch["hinge_weights_BC"][:, None], 1)
    losses_BP = (weights_BPC * shortfalls_BPC**2).sum(-1)
    return (losses_BP * batch["weights_BP"]).sum(), batch["weights_BP"].sum()


def _random_guess(data: TaskData, split: str) -> Floor:
    """Guesses that follow the frequencies of the training labels, scored on their expected counts.

    Those follow from the counts of the gold classes, so only these are tallied.
    """
    shares_C = _training_shares(data)

    def score_totals(gold_C: Floats) -> Floats:
        predicted_C = shares_C * gold_C.sum(-1, keepdims=True)
        return 100 * _score(data.metric, shares_C * gold_C, predicted_C, gold_C)

    return Floor(_one_hot(data, (example.label for example in data.splits[split])), score_totals)


def _training_shares(data: TaskData) -> Floats:
    return _one_hot(data, (example.label for example in data.splits["train"])).mean(axis=0)


def _one_hot(data: TaskData, labels: Iterable[str]) -> Tally:
    from scipy import sparse

    index = {label: number for number, label in enumerate(data.labels)}
    columns_N = np.array([index[label] for label in labels], np.int32)
    rows_N = np.arange(len(columns_N), dtype=np.int32)
    return sparse.csr_array((np.ones(len(rows_N)), (rows_N, columns_N)), (len(rows_N), len(index)))


def _correct_predicted_gold(
    data: TaskData, split: str, predictions: Sequence[str]
) -> tuple[Sequence[str], Sequence[str], Sequence[str]]:
    gold = [example.label for example in data.splits[split]]
    correct = [one for one, other in zip(gold, predictions, strict=True) if one == other]
    return correct, predictions, gold


def _score(metric: str, correct_C: Floats, predicted_C: Floats, gold_C: Floats) -> Floats:
    examples = gold_C.sum(-1)
    if metric == "accuracy":
        return ratio(correct_C.sum(-1), examples)
    if metric == "matthews":
        # The form for any number of classes (Gorodkin 2004).
        covariance = correct_C.sum(-1) * examples - (predicted_C * gold_C).sum(-1)
        spread = (examples**2 - (predicted_C**2).sum(-1)) * (examples**2 - (gold_C**2).sum(-1))
        return ratio(covariance, np.sqrt(spread))
    shares = precision_recall_f1(correct_C, predicted_C, gold_C)
    if metric == "binary_f1":
        return shares["f1"][..., 1]
    # As in scikit-learn, the mean is over the classes that are either gold or predicted.
    return ratio(shares[metric].sum(-1), (predicted_C + gold_C > 0).sum(-1))
