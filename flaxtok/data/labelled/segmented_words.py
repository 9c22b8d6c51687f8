"""A user's own segmentations: a segmenter's output on running text, or any file of gold ones."""

import collections
import functools
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterator
from pathlib import Path

from flaxtok.data.formats.records import is_record_source
from flaxtok.data.formats.text import format_suffix, read_lines
from flaxtok.data.labelled.segmentations import read_segmentations
from flaxtok.errors import UserError

Segments = tuple[str, ...]

# Farasa writes a+b, AraBERT's preprocessing `a+ b +c`, and CAMeL Tools a+_b_+c.
_JOINT = re.compile(r"(?<=\S)\+[ _]\+?(?=\S)|(?<=\S)[ _]\+(?=\S)")
_SPELLING_AT_JOINTS = {"+ل+ال+ل": "+ل+ل", "+ل+ال+": "+ل+ل+", "ة+": "ت+"}
_LINES_THAT_TELL_THE_FORM = 100


def read_segmented_words(path: str | Path, normalize: Callable[[str], str]) -> dict[str, Segments]:
    """Each normalized word's commonest segmentation, which may be the word alone."""
    normalized = functools.cache(normalize)
    votes: collections.Counter[Segments] = collections.Counter()
    for segments, count in collections.Counter(_occurrences(path)).items():
        votes[tuple(filter(None, map(normalized, segments)))] += count
    if not any(len(segments) > 1 for segments in votes):
        raise UserError(f"{path}: no word has two segments. Join them with +, as in un+check+ed.")
    # Sorted, so that a tie does not go by the order of the file.
    ranked = sorted(votes, key=lambda segments: (votes[segments], segments))
    return {"".join(segments): segments for segments in ranked}


def _occurrences(path: str | Path) -> Iterator[Segments]:
    if _has_columns(path):
        for word in read_segmentations(path).words:
            places = itertools.pairwise([0, *word.cuts, len(word.text)])
            yield tuple(word.text[start:end] for start, end in places)
        return
    words = functools.cache(_words)
    for line in read_lines(path):
        for stretch in _JOINT.sub("+", line).split():
            yield from words(stretch)


def _has_columns(path: str | Path) -> bool:
    if is_record_source(path) or format_suffix(path) == ".conllu":
        return True
    lines = (line for line in read_lines(path) if line.strip() and not line.startswith("#"))
    first = list(itertools.islice(lines, _LINES_THAT_TELL_THE_FORM))
    return 2 * sum("\t" in line.strip() for line in first) > len(first)


def _words(stretch: str) -> list[Segments]:
    """Those between two spaces, without any punctuation around them."""
    runs = itertools.groupby(stretch, lambda c: c == "+" or unicodedata.category(c)[0] not in "PS")
    return [_as_written("".join(run)) for is_word, run in runs if is_word]


def _as_written(word: str) -> Segments:
    """Arabic segmenters restore the letters that spelling changes at a joint."""
    joined = f"+{word}"
    for restored, written in _SPELLING_AT_JOINTS.items():
        joined = joined.replace(restored, written)
    return tuple(filter(None, joined.split("+")))
