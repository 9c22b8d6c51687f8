"""Corpus encoding that meets each distinct word once, and gathers the rest with numpy."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flaxtok.tokenizer.encoded import FlatTokens, ranges

# About 200 MB when full. Frequent words are back soon after it is emptied.
_MOST_WORDS = 1_000_000
_MOST_CHARACTERS = 20_000_000


def split_at_spaces(lines: Sequence[str]) -> tuple[pa.ListArray, pa.DictionaryArray]:
    """Each line's words, and all words as indices into the distinct ones."""
    words = pc.split_pattern(pa.array(lines, pa.large_string()), " ")
    return words, words.flatten().dictionary_encode()


class WordCache:
    """Right only for pipelines of which `pipeline.splits_at_spaces` holds."""

    def __init__(self, encode: Callable[[Sequence[str]], FlatTokens]):
        self._encode = encode
        self._empty()

    def _empty(self) -> None:
        self._slots: dict[str, int] = {}
        self._characters = 0
        nothing = self._encode([])
        self._ids, self._word_starts = nothing.ids, nothing.word_starts
        self._bounds = np.zeros(1, np.int64)

    def encode(self, lines: Sequence[str]) -> FlatTokens:
        words_by_line, words = split_at_spaces(lines)
        distinct = self._slots_of(words.dictionary.to_numpy(zero_copy_only=False))
        firsts = self._bounds[distinct]
        counts = self._bounds[distinct + 1] - firsts
        indices = words.indices.to_numpy()
        lengths = counts[indices]
        tokens = ranges(firsts[indices], lengths)
        tokens_before = np.concatenate([[0], np.cumsum(lengths)])
        line_lengths = np.diff(tokens_before[words_by_line.offsets.to_numpy()])
        return FlatTokens(self._ids[tokens], self._word_starts[tokens], line_lengths)

    def _slots_of(self, words: np.ndarray) -> np.ndarray:
        if len(self._slots) > _MOST_WORDS or self._characters > _MOST_CHARACTERS:
            self._empty()
        slots = np.fromiter(map(self._slots.get, words, itertools.repeat(-1)), np.int64, len(words))
        is_new = slots < 0
        new_words = words[is_new].tolist()
        if new_words:
            new = self._encode(new_words)
            new_slots = range(len(self._slots), len(self._slots) + len(new_words))
            slots[is_new] = np.arange(new_slots.start, new_slots.stop)
            self._slots.update(zip(new_words, new_slots, strict=True))
            self._characters += sum(map(len, new_words))
            self._ids = np.concatenate([self._ids, new.ids])
            self._word_starts = np.concatenate([self._word_starts, new.word_starts])
            self._bounds = np.concatenate([self._bounds, self._bounds[-1] + np.cumsum(new.lengths)])
        return slots
