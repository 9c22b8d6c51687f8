"""Linear models on a tokenizer's tokens: what an encoder has to beat to be worth its cost.

They take seconds and need no JAX. SciPy and scikit-learn are imported only to fit one.
"""

import abc
import dataclasses
import itertools
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from flaxtok.data.labelled.examples import TaggedSentence, TaskData, TextExample
from flaxtok.finetuning.encoding import cut_texts, encoded_in_chunks
from flaxtok.model.template import Template
from flaxtok.tokenizer.tokenizer import Tokenizer

if TYPE_CHECKING:
    from scipy.sparse import csr_array

COSTS = (0.1, 0.5, 2.0)
"""The values of scikit-learn's `C` that dev chooses from. A lower one regularizes more."""
_USUAL_COST = 0.5
_LIBLINEAR_TOLERANCE = 0.1
"""LIBLINEAR's own default, which is looser than scikit-learn's."""
_NEIGHBOURS = 2
_SCORES_AT_ONCE = 2**23

_Machine = Callable[["csr_array"], list[Any]]
"""From rows of features to their labels."""


class _Solver(NamedTuple):
    cost: float
    class_weight: str | None
    tolerance: float


@dataclasses.dataclass(frozen=True)
class LinearFit:
    predictions: dict[str, list[Any]]
    """For dev and test, in the form of the examples' labels."""
    cost: float


class LinearModel(abc.ABC):
    """A support vector machine that gives each row of features a label."""

    tolerance = 1e-4

    @abc.abstractmethod
    def counts(
        self, examples: Sequence[Any], tokenizer: Tokenizer, template: Template, length: int
    ) -> "csr_array":
        """The examples' rows, each made from its own example alone.

        `length` is that of the encoder's window.
        """

    def weighted(self, counts: "dict[str, csr_array]") -> "dict[str, csr_array]":
        """The features of each split, with any weights learned from `train` alone."""
        return counts

    @abc.abstractmethod
    def row_labels(self, examples: Sequence[Any]) -> list[Any]:
        """The gold label of each row of features."""

    def class_weight(self, metric: str) -> str | None:
        return None

    def by_example(self, examples: Sequence[Any], row_labels: list[Any]) -> list[Any]:
        return row_labels

    def fit(
        self,
        data: TaskData,
        tokenizer: Tokenizer,
        template: Template,
        length: int,
        score_dev: Callable[[list[Any]], float],
    ) -> LinearFit:
        """Trained on train, with the cost that scores best on dev. A tie goes to the lowest."""
        counts = {
            split: self.counts(examples, tokenizer, template, length)
            for split, examples in data.splits.items()
        }
        features = self._features(counts)
        labels = self.row_labels(data.splits["train"])

        def predict(machine: _Machine, split: str) -> list[Any]:
            return self.by_example(data.splits[split], machine(features[split]))

        weight = self.class_weight(data.metric)
        machines = (
            (self._machine(features["train"], labels, _Solver(cost, weight, self.tolerance)), cost)
            for cost in COSTS
        )
        best, cost = max(machines, key=lambda pair: score_dev(predict(pair[0], "dev")))
        return LinearFit({split: predict(best, split) for split in ("dev", "test")}, cost)

    def cross_validate(
        self, examples: Sequence[Any], counts: "csr_array", folds_N: NDArray[np.intp], metric: str
    ) -> list[Any]:
        """A prediction for each example, by a model that was trained on the other folds.

        The cost is fixed. Choosing it would take several times as long, and flatter the scores.
        """
        labels = self.row_labels(examples)
        folds_R = np.repeat(folds_N, [len(self.row_labels([one])) for one in examples])
        found: dict[int, Any] = {}
        solver = _Solver(_USUAL_COST, self.class_weight(metric), _LIBLINEAR_TOLERANCE)
        for fold in np.unique(folds_R):
            is_held_R = folds_R == fold
            features = self._features({"train": counts[~is_held_R], "held": counts[is_held_R]})
            known = list(itertools.compress(labels, ~is_held_R))
            machine = self._machine(features["train"], known, solver)
            found |= zip(np.flatnonzero(is_held_R).tolist(), machine(features["held"]), strict=True)
        return self.by_example(examples, [found[row] for row in range(len(labels))])

    def _features(self, counts: "dict[str, csr_array]") -> "dict[str, csr_array]":
        features = self.weighted(counts)
        # A column that training never fills gets no weight, but would take memory for every label.
        used = np.unique(features["train"].indices)
        return {split: rows[:, used] for split, rows in features.items()}

    def _machine(self, features_NF: "csr_array", labels: list[Any], solver: _Solver) -> _Machine:
        names, targets_N = np.unique(labels, return_inverse=True)
        trained = _trained(features_NF, targets_N, solver)
        return lambda rows: names[_predicted(trained, rows, len(names))].tolist()


class BagOfTokens(LinearModel):
    """Sublinear TF-IDF of the tokens that the encoder reads. A pair's texts have a bag each."""

    def class_weight(self, metric: str) -> str | None:
        """Accuracy counts every example alike. The other metrics give rare classes more say."""
        return None if metric == "accuracy" else "balanced"

    def counts(
        self, examples: Sequence[TextExample], tokenizer: Tokenizer, template: Template, length: int
    ) -> "csr_array":
        return _token_counts(examples, tokenizer, template, length)

    def weighted(self, counts: "dict[str, csr_array]") -> "dict[str, csr_array]":
        from scipy import sparse
        from sklearn.feature_extraction.text import TfidfTransformer

        weighting = TfidfTransformer(sublinear_tf=True).fit(counts["train"])
        return {
            split: sparse.csr_array(weighting.transform(rows)) for split, rows in counts.items()
        }

    def row_labels(self, examples: Sequence[TextExample]) -> list[Any]:
        return [example.label for example in examples]


class LabelsOfTokens(BagOfTokens):
    """The same bag, with a machine for each label that says whether a text has it."""

    def _machine(self, features_NF: "csr_array", labels: list[Any], solver: _Solver) -> _Machine:
        trained = {
            name: _trained(features_NF, np.array([name in one for one in labels], np.intp), solver)
            for name in sorted(set().union(*labels))
        }

        def predict(rows: "csr_array") -> list[Any]:
            found: list[list[str]] = [[] for _ in range(rows.shape[0])]
            for name, machine in trained.items():
                for row in np.flatnonzero(_predicted(machine, rows, 1)):
                    found[row].append(name)
            return found

        return predict


class TokenWindow(LinearModel):
    """For each word: its own tokens, and the first and last token of it and its neighbours."""

    tolerance = _LIBLINEAR_TOLERANCE
    """With a row for each word, scikit-learn's default tolerance is several times slower."""

    def counts(
        self,
        examples: Sequence[TaggedSentence],
        tokenizer: Tokenizer,
        template: Template,
        length: int,
    ) -> "csr_array":
        return _windows(examples, tokenizer)

    def row_labels(self, examples: Sequence[TaggedSentence]) -> list[str]:
        return [tag for sentence in examples for tag in sentence.tags or ()]

    def by_example(self, examples: Sequence[TaggedSentence], row_labels: list[str]) -> list[Any]:
        tags = iter(row_labels)
        return [list(itertools.islice(tags, len(sentence.words))) for sentence in examples]


def _trained(features_NF: "csr_array", targets_N: NDArray[np.intp], solver: _Solver) -> Any:
    from sklearn.dummy import DummyClassifier
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.svm import LinearSVC

    if features_NF.shape[1] == 0 or np.ptp(targets_N) == 0:
        return DummyClassifier().fit(features_NF, targets_N)
    cost, class_weight, tolerance = solver
    # The dual solver uses no BLAS, so its result does not depend on the number of threads.
    machine = LinearSVC(C=cost, class_weight=class_weight, tol=tolerance, dual=True, random_state=0)
    with warnings.catch_warnings():
        # Dev judges a fit that stopped at the limit of iterations like any other.
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        return machine.fit(features_NF, targets_N)


def _predicted(machine: Any, features_NF: "csr_array", labels: int) -> NDArray[np.intp]:
    size = max(1, _SCORES_AT_ONCE // labels)
    chunks = (features_NF[start : start + size] for start in range(0, features_NF.shape[0], size))
    return np.concatenate([np.empty(0, np.intp), *map(machine.predict, chunks)])


def _token_counts(
    examples: Sequence[TextExample], tokenizer: Tokenizer, template: Template, length: int
) -> "csr_array":
    size = tokenizer.vocab_size
    rows = [
        first if second is None else np.concatenate([first, size + second.astype(np.int32)])
        for first, second, _ in cut_texts(examples, tokenizer, template, length)
    ]
    row_numbers = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
    return _counts(row_numbers, np.concatenate(rows), (len(rows), 2 * size))


def _windows(sentences: Sequence[TaggedSentence], tokenizer: Tokenizer) -> "csr_array":
    """Each place in the window has a block of columns, with one column for each token."""
    size, offsets = tokenizer.vocab_size, np.arange(2 * _NEIGHBOURS + 1)
    rows, columns, words_before = [], [], 0
    word_lists = [list(sentence.words) for sentence in sentences]
    for encoded in encoded_in_chunks(tokenizer.encode_words, word_lists):
        starts_W = np.flatnonzero(encoded.word_starts)
        ends_W = np.append(starts_W[1:], len(encoded.ids)) - 1
        words_W = np.arange(len(starts_W))
        rows.append(words_before + np.cumsum(encoded.word_starts) - 1)
        columns.append(encoded.ids)
        for side, places_W in enumerate((starts_W, ends_W)):
            padded = np.pad(encoded.ids[places_W], _NEIGHBOURS, constant_values=tokenizer.sep_id)
            blocks = 1 + side * len(offsets) + offsets
            rows.append(np.repeat(words_before + words_W, len(offsets)))
            columns.append((padded[words_W[:, None] + offsets] + blocks * size).ravel())
        words_before += len(starts_W)
    shape = (words_before, (1 + 2 * len(offsets)) * size)
    return _counts(np.concatenate(rows), np.concatenate(columns), shape)


def _counts(rows: NDArray[Any], columns: NDArray[Any], shape: tuple[int, int]) -> "csr_array":
    """How often each place is named. scikit-learn's solver takes only 32-bit indices."""
    from scipy import sparse

    places = (rows.astype(np.int32), columns.astype(np.int32))
    return sparse.csr_array((np.ones(len(rows)), places), shape)
