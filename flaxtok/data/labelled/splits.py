"""Seeded splits that depend on the examples' content, not on their order or on a library."""

import collections
import hashlib
import math
from collections.abc import Callable, Sequence
from typing import Any

from flaxtok.data.labelled.examples import Example, Question, TaggedSentence

FEWEST_UNITS = 10
"""With fewer different first texts than this, they are topics and not units of the data."""


def unit(example: Example) -> str:
    """What ties examples together in splits and in resampling: a passage, or a first text."""
    if isinstance(example, Question):
        return example.context.strip()
    return " ".join(example.words) if isinstance(example, TaggedSentence) else example.text


def content(example: Example) -> str:
    """The example's unit, and its second text if it has one."""
    pair = getattr(example, "pair", None)
    return unit(example) if pair is None else f"{unit(example)}\0{pair}"


def kept_together(examples: Sequence[Example]) -> Callable[[Example], str]:
    return unit if len(set(map(unit, examples))) >= FEWEST_UNITS else content


def _draw(seed: int, purpose: str, key: str) -> bytes:
    return hashlib.blake2b(f"{seed}\0{purpose}\0{key}".encode(), digest_size=8).digest()


def carve(examples: Sequence[Any], share: float, seed: int, purpose: str) -> tuple[list, list]:
    """Splits off about `share` of each class. Returns the rest, and that part.

    The examples of a unit stay on one side, and the rest keeps an example of every class. The part
    is empty only if all the examples have the same text.
    """
    key_of = kept_together(examples)
    members = collections.defaultdict(list)
    for example in examples:
        members[key_of(example)].append(example)
    class_sizes = collections.Counter(map(class_of, examples))
    by_class = collections.defaultdict(list)
    keys = sorted(members, key=lambda key: _draw(seed, purpose, min(map(content, members[key]))))
    for key in keys:
        by_class[_class_of_unit(members[key], class_sizes)].append(key)

    taken: set[str] = set()
    owed = 0.0  # Carried from class to class, so that many small ones still give their share.
    for name in sorted(by_class, key=lambda name: (len(by_class[name]), name)):
        owed += share * sum(len(members[key]) for key in by_class[name])
        for key in by_class[name][:-1]:
            # Taken if that brings the count no further from what is owed.
            if len(members[key]) <= 2 * owed:
                taken.add(key)
                owed -= len(members[key])
    if not taken and len(keys) > 1:
        taken.add(max(by_class.values(), key=len)[0])
    rest: list[Any] = []
    part: list[Any] = []
    for example in examples:
        (part if key_of(example) in taken else rest).append(example)
    return rest, part


def class_of(example: Example) -> str:
    label = getattr(example, "label", "")
    return label if isinstance(label, str) else ""


def _class_of_unit(members: Sequence[Example], class_sizes: collections.Counter[str]) -> str:
    """Pairs of several classes count towards the rarest, which can least afford to lose them."""
    classes = sorted(set(map(class_of, members)))
    are_copies = len(set(map(content, members))) == 1
    return classes[0] if are_copies else min(classes, key=class_sizes.__getitem__)


def carve_at_random(examples: Sequence[Any], share: float, seed: int) -> tuple[list, list]:
    """The papers' way: single examples, with no regard for classes, repeats or passages."""
    part = sample(examples, math.ceil(round(share * len(examples), 6)), seed, "test")
    ids = {example.id for example in part}
    return [example for example in examples if example.id not in ids], part


def sample(examples: Sequence[Any], size: int | None, seed: int, purpose: str) -> list:
    """At most `size` examples, in their order. A smaller sample is part of a larger one."""
    if size is None or len(examples) <= size:
        return list(examples)
    order = sorted(range(len(examples)), key=lambda index: _draw(seed, purpose, examples[index].id))
    return [examples[index] for index in sorted(order[:size])]


def leaked(train: Sequence[Example], other: Sequence[Example]) -> list[bool]:
    """For each of `other`, whether its text, first text or passage is also in `train`."""
    key_of = kept_together(train)
    seen = set(map(key_of, train))
    return [key_of(example) in seen for example in other]
