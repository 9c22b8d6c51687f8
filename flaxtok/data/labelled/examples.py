"""What a task is made of once it has been read, whatever format it came in."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

SPLITS = ("train", "dev", "test")


@dataclasses.dataclass(frozen=True, slots=True)
class TextExample:
    """A text, or a pair of texts, with its class name, its sorted labels or its number."""

    id: str
    text: str
    pair: str | None = None
    label: str | tuple[str, ...] | float | None = None


@dataclasses.dataclass(frozen=True, slots=True)
class TaggedSentence:
    """Words with one tag each. Entity tags are always IOB2."""

    id: str
    words: tuple[str, ...]
    tags: tuple[str, ...] | None = None


@dataclasses.dataclass(frozen=True, slots=True)
class Answer:
    """`context[start:start + len(text)] == text`. Without a start, it can only be evaluated."""

    text: str
    start: int | None = None


@dataclasses.dataclass(frozen=True, slots=True)
class Question:
    """A question about a context. One with no answers is unanswerable."""

    id: str
    question: str
    context: str
    answers: tuple[Answer, ...] = ()


Example = TextExample | TaggedSentence | Question


def has_pairs(examples: Iterable[Example]) -> bool:
    return any(isinstance(one, TextExample) and one.pair is not None for one in examples)


def labels_of(examples: Iterable[Example]) -> Iterator[str]:
    """Every class name, label or tag, once for each time that it is used."""
    for example in examples:
        if isinstance(example, TaggedSentence):
            yield from example.tags or ()
        elif isinstance(label := getattr(example, "label", None), tuple):
            yield from label
        elif isinstance(label, str):
            yield label


def texts_of(example: Example) -> list[str]:
    """Everything in the example that a model reads."""
    if isinstance(example, TaggedSentence):
        return [" ".join(example.words)]
    if isinstance(example, Question):
        return [example.question, example.context]
    return [example.text] if example.pair is None else [example.text, example.pair]


def word_count(example: Example) -> int:
    """Of everything in the example that a model reads."""
    if isinstance(example, TaggedSentence):
        return len(example.words)
    if isinstance(example, Question):
        return len(example.question.split()) + len(example.context.split())
    return len(example.text.split()) + len((example.pair or "").split())


@dataclasses.dataclass(frozen=True)
class TaskData:
    """A task ready to train on. `splits` always has train, dev and test."""

    name: str
    kind: str
    labels: tuple[str, ...]
    splits: dict[str, list[Any]]
    metric: str
    group: str = ""
    corpus: str = ""
    """Tasks cut from one corpus share this, so that statistics count them once."""
    notes: dict[str, Any] = dataclasses.field(default_factory=dict)
    """Everything that was dropped, repaired or found in two splits, as JSON."""
    finetune: dict[str, Any] = dataclasses.field(default_factory=dict)
    fingerprint: str = ""
    paper_name: str | None = None
    """The task's row in the tables of Qarah and Alsanoosy (2024)."""
    pair_map: dict[str, str] = dataclasses.field(default_factory=dict)
    """Replacements made in the second texts. A model applies them to its later inputs too."""
    label_names: dict[str, tuple[str, ...]] = dataclasses.field(default_factory=dict)
    """What else a model may call each label. They are no part of the fingerprint."""
    is_from_catalog: bool = False

    @property
    def is_dev_a_copy(self) -> bool:
        """Whether train or test serves as dev, for want of enough examples."""
        return str(self.notes.get("origins", {}).get("dev", "")).startswith("same as")
