"""The `tokenizers` library's merge trainer, made repeatable. Its WordPiece is this trainer too."""

import dataclasses
import re
from collections.abc import Iterator, Sequence
from typing import Any

import tokenizers

from flaxtok.tokenizer.pipeline import as_pipeline
from flaxtok.tokenizer.trainers.word_counts import WordCounts

_WORDS_PER_TEXT = 1000
_SEPARATOR = "\n"
GAP = "\t"
"""Stands for the rest of a word. The trainer skips it, as it does any character that has no entry,
but gives the character beside it the form that it has inside a word."""


@dataclasses.dataclass(frozen=True)
class Merged:
    vocabulary: dict[str, int]
    merges: list[tuple[str, str]]


def merge_by_frequency(
    counts: WordCounts, first_entries: Sequence[str], size: int, prefix: str = "", suffix: str = ""
) -> Merged:
    """Join the commonest pair until there are `size` entries.

    `first_entries` must hold every character in each form that it takes in `counts`. Ties go by
    id, so the library must add none itself: it would number them in a random order.
    """
    affixes: dict[str, Any] = {"continuing_subword_prefix": prefix, "end_of_word_suffix": suffix}
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=size,
        special_tokens=list(first_entries),
        limit_alphabet=0,
        show_progress=False,
        **{name: affix for name, affix in affixes.items() if affix},
    )
    model = fitted(tokenizers.models.BPE(), trainer, counts)
    return Merged(model["vocab"], [(left, right) for left, right in model["merges"]])


def fitted(
    model: tokenizers.models.Model, trainer: tokenizers.trainers.Trainer, counts: WordCounts
) -> dict[str, Any]:
    """The JSON of `model` after training. The library takes no counts, so words are repeated."""
    backend = tokenizers.Tokenizer(model)
    backend.pre_tokenizer = tokenizers.pre_tokenizers.CharDelimiterSplit(_SEPARATOR)
    backend.train_from_iterator(_repeated(counts), trainer)
    return as_pipeline(backend)["model"]


def _repeated(counts: WordCounts) -> Iterator[str]:
    parts, words = [], 0
    for word, count in counts.items():
        while count:
            taken = min(count, _WORDS_PER_TEXT)
            parts.append((word + _SEPARATOR) * taken)
            words, count = words + taken, count - taken
            if words >= _WORDS_PER_TEXT:
                yield "".join(parts)
                parts, words = [], 0
    yield "".join(parts)


def continuing_characters(counts: WordCounts) -> set[str]:
    return set(re.sub("(?m)^.", "", _SEPARATOR.join(counts))) - {_SEPARATOR}
