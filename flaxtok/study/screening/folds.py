"""A task's train and dev examples as one pool, dealt into folds that no tokenizer can change."""

import collections
import dataclasses
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flaxtok.artifacts import digest
from flaxtok.data.labelled import splits
from flaxtok.data.labelled.examples import TaggedSentence, TaskData
from flaxtok.data.labelled.load import task_fingerprint

FOLDS = 3
_SENTENCES_PER_STRETCH = 30
_FEWEST_STRETCHES = 30


@dataclasses.dataclass(frozen=True)
class Pool:
    data: TaskData
    """The task with the pool as both its train and its dev split, and without a test split."""
    folds_N: NDArray[np.intp]
    units_N: list[Hashable]
    """What each example is resampled with."""

    @property
    def examples(self) -> list[Any]:
        return self.data.splits["dev"]


def pool_of(task: TaskData) -> Pool:
    examples = _train_and_dev(task)
    if isinstance(examples[0], TaggedSentence):
        examples.sort(key=_place_in_files)
    copies = splits.comparable(examples, task.is_from_catalog)
    if isinstance(examples[0], TaggedSentence):
        folds_N, units_N = _contiguous(copies)
    else:
        folds_N, units_N = _stratified(splits.with_one_class(copies))
    fingerprint = task_fingerprint(task.kind, task.labels, examples)
    data = dataclasses.replace(
        task, splits={"train": examples, "dev": examples}, fingerprint=fingerprint
    )
    return Pool(data, folds_N, units_N)


def _train_and_dev(task: TaskData) -> list[Any]:
    """Without dev where it is a copy of train or, as in the papers' protocol, of test."""
    train, dev, test = (task.splits[name] for name in ("train", "dev", "test"))
    is_test = sorted(map(splits.content, dev)) == sorted(map(splits.content, test))
    return [*train] if task.is_dev_a_copy or is_test else [*train, *dev]


def _place_in_files(sentence: TaggedSentence) -> tuple[bool, int]:
    """Ids run train-1, train-2 and so on, which puts a carved dev split back where it was."""
    split, _, number = sentence.id.rpartition("-")
    return split != "train", int(number)


def _contiguous(sentences: Sequence[TaggedSentence]) -> tuple[NDArray[np.intp], list[Hashable]]:
    """Files seldom mark their documents, and the sentences of one repeat its names.

    So a fold is one unbroken part of the files, and a unit a stretch of sentences. A repeated
    sentence goes with its first copy.
    """
    first_places: dict[str, int] = {}
    for sentence in sentences:
        first_places.setdefault(splits.unit(sentence), len(first_places))
    places_N = np.array([first_places[splits.unit(one)] for one in sentences], np.intp)
    distinct = len(first_places)
    length = int(np.clip(distinct // _FEWEST_STRETCHES, 1, _SENTENCES_PER_STRETCH))
    return places_N * FOLDS // distinct, (places_N // length).tolist()


def _stratified(examples: Sequence[Any]) -> tuple[NDArray[np.intp], list[Hashable]]:
    """Copies of a text, and pairs that share their first, stay together as in the task's splits.

    Each such unit goes to the fold that has the least of its rarest class.
    """
    units_N: list[Hashable] = list(map(splits.kept_together(examples), examples))
    classes: dict[Hashable, list[str]] = collections.defaultdict(list)
    for unit, example in zip(units_N, examples, strict=True):
        classes[unit].append(splits.class_of(example))
    sizes = collections.Counter(map(splits.class_of, examples))
    held: list[collections.Counter[str]] = [collections.Counter() for _ in range(FOLDS)]
    fold_of = {}
    # The large units go first, so that the small ones can even the folds out.
    for unit in sorted(classes, key=lambda unit: (-len(classes[unit]), digest(unit))):
        rarest = min(sorted(classes[unit]), key=sizes.__getitem__)
        loads = [(fold[rarest], fold.total()) for fold in held]
        fold_of[unit] = loads.index(min(loads))
        held[fold_of[unit]].update(classes[unit])
    return np.array([fold_of[unit] for unit in units_N], np.intp), units_N
