import dataclasses
import subprocess
import sys

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import f1_score
from sklearn.svm import LinearSVC

from flaxtok.data.labelled.config import TaskConfig
from flaxtok.data.labelled.examples import TaggedSentence, TaskData, TextExample
from flaxtok.data.labelled.load import load_task
from flaxtok.finetuning import scoring
from flaxtok.finetuning.baseline import Baseline
from flaxtok.finetuning.linear import COSTS, TokenWindow
from flaxtok.model.template import Template
from flaxtok.tokenizer.tokenizer import Tokenizer
from tests.analysis.conftest import sample, trained, wordpiece

__all__ = ["sample", "trained", "wordpiece"]  # Fixtures.
WORDS = "a b c d e f g h"


def fitted(data, tokenizer, out, length=128):
    summary = Baseline(data, tokenizer, Template(), length).build(out).summary
    return summary, scoring.read_predictions(out, "test")


def made_up(kind, labels, example, size=200):
    random = np.random.default_rng(0)
    splits = {
        split: [example(list(map(str, random.choice(WORDS.split(), 6)))) for _ in range(size)]
        for split in ("train", "dev", "test")
    }
    return TaskData("made-up", kind, labels, splits, "f1")


@pytest.mark.parametrize("length", [10, 128])
def test_equals_scikit_learns_own_pipeline(trained, sample, tmp_path, length):
    data = load_task(TaskConfig(name="t", kind="classify", train=str(sample / "topics.csv")))
    tokenizer = Tokenizer.load(trained("wordpiece"))
    texts = {split: [one.text for one in examples] for split, examples in data.splits.items()}
    gold = {split: [one.label for one in examples] for split, examples in data.splits.items()}
    vectorizer = TfidfVectorizer(
        analyzer=lambda text: tokenizer.encode([text])[0].ids[: length - 2].tolist(),
        sublinear_tf=True,
    )
    train = vectorizer.fit_transform(texts["train"])
    machines = [
        LinearSVC(C=cost, class_weight="balanced").fit(train, gold["train"]) for cost in COSTS
    ]

    def predict(machine, split):
        return machine.predict(vectorizer.transform(texts[split])).tolist()

    dev = [f1_score(gold["dev"], predict(one, "dev"), average="macro") for one in machines]
    summary, predictions = fitted(data, tokenizer, tmp_path / "out", length)
    assert summary["cost"] == COSTS[np.argmax(dev)]
    assert summary["scores"]["dev"]["f1"] == pytest.approx(100 * max(dev))
    assert predictions == predict(machines[np.argmax(dev)], "test")


@pytest.mark.parametrize(("metric", "expected"), [("accuracy", "common"), ("f1", "rare")])
def test_classes_are_balanced_unless_the_metric_is_accuracy(wordpiece, tmp_path, metric, expected):
    rows = [("a", "common")] * 30 + [("a", "rare")] * 10 + [("b", "common")] * 160
    examples = [TextExample(str(i), text, label=label) for i, (text, label) in enumerate(rows)]
    splits = dict.fromkeys(("train", "dev", "test"), examples)
    data = TaskData("skewed", "classify", ("common", "rare"), splits, metric)
    assert fitted(data, wordpiece(WORDS), tmp_path / "out")[1][0] == expected


def test_it_reads_no_further_than_the_encoder(wordpiece, tmp_path):
    def example(words):
        label = "a" if words[0] < "e" else "b"
        return TextExample("", f"c d {label}", None, label)

    data = made_up("classify", ("a", "b"), example)
    for length, is_learned in ((5, True), (4, False)):
        summary, _ = fitted(data, wordpiece(WORDS), tmp_path / str(length), length)
        assert (summary["scores"]["test"]["accuracy"] == 100) == is_learned


def test_the_texts_of_a_pair_are_told_apart(wordpiece, tmp_path):
    def example(words):
        first, second = ("a", "b") if words[0] < "e" else ("b", "a")
        return TextExample("", first, second, first)

    summary, _ = fitted(made_up("classify", ("a", "b"), example), wordpiece(WORDS), tmp_path / "o")
    assert summary["scores"]["test"]["f1"] == 100


@pytest.mark.parametrize(("distance", "is_learned"), [(-2, True), (0, True), (2, True), (3, False)])
def test_the_tagger_sees_two_words_to_each_side(wordpiece, tmp_path, distance, is_learned):
    def example(words):
        words = [word + "a" * (word == "c") for word in words]  # A word of two tokens.
        marked = {place - distance for place, word in enumerate(words) if word == "ca"}
        tags = tuple("B-X" if place in marked else "O" for place in range(len(words)))
        return TaggedSentence("", tuple(words), tags)

    data = made_up("tag", ("O", "B-X"), example)
    summary, _ = fitted(data, wordpiece(f"{WORDS} ##a"), tmp_path / "out")
    assert (summary["scores"]["test"]["f1"] == 100) == is_learned


def test_test_labels_choose_nothing(wordpiece, tmp_path):
    def example(words):
        return TextExample("", " ".join(words[1:]), None, "ab"[words[0] < words[1]])

    data = made_up("classify", ("a", "b"), example)
    relabelled = [dataclasses.replace(one, label="a") for one in data.splits["test"]]
    other = dataclasses.replace(data, splits=data.splits | {"test": relabelled})
    first, second = (
        fitted(each, wordpiece(WORDS), tmp_path / name)
        for name, each in (("a", data), ("b", other))
    )
    assert (first[0]["cost"], first[1]) == (second[0]["cost"], second[1])


@pytest.mark.parametrize(("text", "labels"), [("a", "aaa"), ("", "aab")])
def test_with_nothing_to_learn_it_gives_the_commonest_class(wordpiece, tmp_path, text, labels):
    examples = [TextExample("", text, None, label) for label in labels]
    splits = dict.fromkeys(("train", "dev", "test"), examples)
    data = TaskData("t", "classify", ("a", "b"), splits, "f1")
    assert fitted(data, wordpiece(WORDS), tmp_path / "out")[1] == ["a"] * 3


def test_cross_validation_never_predicts_an_example_from_its_own_fold(wordpiece):
    sentences = [TaggedSentence("", ("a", "c"), ("X", tag)) for tag in "XXXXNNNN"]
    model = TokenWindow()
    counts = model.counts(sentences, wordpiece(WORDS), Template(), 128)
    found = model.cross_validate(sentences, counts, np.repeat([0, 1], 4), "f1")
    assert found == [["X", tag] for tag in "NNNNXXXX"]


def test_it_needs_no_jax():
    code = "import sys, flaxtok.finetuning.baseline; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
