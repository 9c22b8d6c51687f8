"""Fast corpus encoding: each distinct word is encoded once, and numpy copies its repeats."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import tokenizers
from numpy.typing import NDArray

from flaxtok.tokenizer.encoded import (
    FlatTokens,
    flatten,
    in_groups,
    joined,
    ranges,
    raw_spans,
    split_at_each_space,
)
from flaxtok.tokenizer.pipeline import encodings_of

# About 130 MB when full. Frequent words are back soon after it is emptied.
_MOST_WORDS = 650_000  # Short of 699,050, where a dict doubles its table.
_MOST_CHARACTERS = 20_000_000
# The library has an overhead for each text, so new words are joined into longer texts.
_WORDS_PER_TEXT = 64
_WORDS_PER_CALL = 128 * _WORDS_PER_TEXT


class WordCache:
    """Use it only where `pipeline.splits_at_spaces` is true: elsewhere it gives wrong ids."""

    def __init__(self, backend: tokenizers.Tokenizer, dtype: type):
        self._backend, self._dtype = backend, dtype
        self._empty()

    def _empty(self) -> None:
        self._slots: dict[str, int] = {}
        self._characters = 0
        self._ids: np.ndarray = np.empty(0, self._dtype)
        self._word_starts = np.empty(0, np.bool_)
        self._bounds = np.zeros(1, np.int64)

    def encode(self, lines: Sequence[str]) -> FlatTokens:
        words_by_line = split_at_each_space(lines)
        words = words_by_line.flatten().dictionary_encode()
        distinct = self._slots_of(words.dictionary.to_pylist())
        firsts = self._bounds[distinct]
        counts = self._bounds[distinct + 1] - firsts
        indices = np.from_dlpack(words.indices)
        lengths = counts[indices]
        tokens = ranges(firsts[indices], lengths)
        tokens_before = np.concatenate([[0], np.cumsum(lengths)])
        first_words: NDArray[Any] = np.from_dlpack(words_by_line.offsets)
        line_lengths = np.diff(tokens_before[first_words])
        return FlatTokens(self._ids[tokens], self._word_starts[tokens], line_lengths)

    def _slots_of(self, words: list[str]) -> np.ndarray:
        if len(self._slots) > _MOST_WORDS or self._characters > _MOST_CHARACTERS:
            self._empty()
        slots = np.fromiter(map(self._slots.get, words, itertools.repeat(-1)), np.int64, len(words))
        is_new = slots < 0
        new_words = list(itertools.compress(words, is_new.tolist()))
        if new_words:
            new = joined(map(self._encode_words, in_groups(new_words, _WORDS_PER_CALL)))
            new_slots = range(len(self._slots), len(self._slots) + len(new_words))
            slots[is_new] = np.arange(new_slots.start, new_slots.stop)
            self._slots.update(zip(new_words, new_slots, strict=True))
            self._characters += sum(map(len, new_words))
            self._ids = np.concatenate([self._ids, new.ids])
            self._word_starts = np.concatenate([self._word_starts, new.word_starts])
            self._bounds = np.concatenate([self._bounds, self._bounds[-1] + np.cumsum(new.lengths)])
        return slots

    def _encode_words(self, words: list[str]) -> FlatTokens:
        texts = [" ".join(group) for group in in_groups(words, _WORDS_PER_TEXT)]
        encodings = encodings_of(self._backend, texts)
        flat = flatten(encodings, self._dtype, has_words=True)
        sizes = np.fromiter(map(len, words), np.int64, len(words))
        ends = np.cumsum(sizes + 1) - 1
        origins = np.repeat((ends - sizes)[::_WORDS_PER_TEXT], flat.lengths)
        spans = raw_spans(encodings) + origins[:, None]
        owners = np.searchsorted(ends, spans[:, 1]).clip(max=len(words) - 1)
        if np.all((spans[:, 0] >= (ends - sizes)[owners]) & (spans[:, 0] < ends[owners])):
            return FlatTokens(flat.ids, flat.word_starts, np.bincount(owners, minlength=len(words)))
        # Reordered combining marks can be aligned with the space before their word.
        return flatten(encodings_of(self._backend, words), self._dtype, has_words=True)
