"""Sentences of tagged words: from CoNLL files, from a word a row, or from lists in records."""

import collections
import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from flaxtok.errors import UserError
from flaxtok.sources.columns import (
    as_text,
    find_columns,
    folded,
    missing_column,
    numbered_columns,
    shortened,
    trimmed,
)
from flaxtok.sources.records import (
    Reading,
    read_objects,
    read_rows,
    source_format,
)
from flaxtok.sources.text import format_suffix, read_lines

Word = tuple[str, str, str]
"""A word's place, its text and its tag."""
_BREAK = None
_Words = Iterator[Word | None]
_FIELD = re.compile(r"[^ \t]+")
_WORD_COLUMNS = ("tokens", "words", "token", "word", "text")
_TAG_COLUMNS = ("ner_tags", "tags", "labels", "ner", "tag", "label")
_LINES_JUDGED_FOR_WIDTH = 1000


def tagged_sentences(
    source: str, text: str | None, label: str | None, reading: Reading, end: str | None = None
) -> Iterator[list[Word]]:
    """With `end`, that word and nothing else ends a sentence, and is left out of it."""
    kind = source_format(source)
    if format_suffix(source) == ".conllu":
        words = _conllu_words(Path(source), text or "2", label or "4", reading)
    elif kind in ("csv", "xlsx"):
        words = _table_words(source, text or "word", label or "tag", reading)
    elif kind in (None, "tsv"):
        words = _conll_words(Path(source), text, label, reading)
    else:
        words = _record_words(source, text, label, reading)
    if end is not None:
        words = (_BREAK if word[1] == end else word for word in words if word)
    for is_sentence, group in itertools.groupby(words, key=bool):
        if is_sentence:
            yield [word for word in group if word]


def conll_lines(path: Path, reading: Reading) -> Iterator[tuple[str, list[str]]]:
    """Each line's place and fields. A line that separates sentences has none."""
    for number, line in enumerate(read_lines(path, reading.encoding), 1):
        fields = _FIELD.findall(line)
        if fields and fields[0] == "-DOCSTART-":
            reading.changes.skip("document_markers")
            fields = []
        yield f"{path}, line {number}", fields


def _conll_words(path: Path, text: str | None, label: str | None, reading: Reading) -> _Words:
    lines = conll_lines(path, reading)
    head = list(itertools.islice(lines, _LINES_JUDGED_FOR_WIDTH))
    filled = [(place, fields) for place, fields in head if fields]
    if not filled:
        raise UserError(f"{path} is empty.")
    widths = collections.Counter(len(fields) for _, fields in filled if len(fields) > 1)
    width = widths.most_common(1)[0][0] if widths else 2
    first_place, first = filled[0]
    picks = _named_columns(first, text, label, first_place)
    if picks:
        head.remove(filled[0])
    else:
        picks = numbered_columns([text or "1", label or str(width)], width, str(path))
    if picks[0] == picks[1]:
        raise UserError(f"{path}: `text` and `label` must name different columns.")
    for place, fields in itertools.chain(head, lines):
        if not fields:
            yield _BREAK
        elif len(fields) == width:
            yield place, fields[picks[0]], fields[picks[1]]
        elif len(fields) == 1:
            raise _missing_tag(place, fields[0])
        else:
            raise UserError(
                f"{place}: {len(fields)} columns where {width} were expected. Each line holds one "
                "word, without spaces, and its tags."
            )


def _named_columns(
    names: list[str], text: str | None, label: str | None, place: str
) -> list[int] | None:
    """The word's and the tag's position, if `names` is a header row."""
    present = {folded(name) for name in names}
    chosen = [
        given or next((name for name in usual if folded(name) in present), usual[0])
        for given, usual in ((text, _WORD_COLUMNS), (label, _TAG_COLUMNS))
    ]
    return None if any(name.isdecimal() for name in chosen) else find_columns(names, chosen, place)


def _conllu_words(path: Path, text: str, label: str, reading: Reading) -> _Words:
    for number, line in enumerate(read_lines(path, reading.encoding), 1):
        place, fields = f"{path}, line {number}", line.split("\t")
        if not line.strip():
            yield _BREAK
        elif not re.fullmatch(r"#.*|\d+[-.]\d+", fields[0]):  # Comments, ranges and empty nodes.
            word, tag = numbered_columns([text, label], len(fields), place)
            yield place, fields[word], fields[tag]


def _table_words(source: str, text: str, label: str, reading: Reading) -> _Words:
    for place, (word, tag), follows_gap in read_rows(source, [text, label], reading):
        if follows_gap or not (word + tag).strip():
            yield _BREAK
        if word.lstrip().startswith("[") and len(word.split()) > 1:
            raise UserError(f"{place}: a list in one cell. Save the sentences as JSON Lines.")
        if (word + tag).strip():
            yield _word(place, word, tag)


def _record_words(source: str, text: str | None, label: str | None, reading: Reading) -> _Words:
    optional = (*_WORD_COLUMNS, *_TAG_COLUMNS)
    for place, record in read_objects(source, list(filter(None, (text, label))), reading, optional):
        names = list(record)
        if text in record and label in record:
            words, tags = record[text], record[label]
        elif picks := _named_columns(names, text, label, place):
            words, tags = (record[names[pick]] for pick in picks)
        else:
            raise missing_column(names, [text or "tokens", label or "ner_tags"], place)
        if isinstance(words, list) or isinstance(tags, list):
            yield from _listed_words(place, words, tags, reading)
            yield _BREAK
        else:
            word, tag = as_text(words, "the word", place), as_text(tags, "the tag", place)
            yield _word(place, word, tag) if word.strip() else _BREAK


def _listed_words(place: str, words: object, tags: object, reading: Reading) -> Iterable[Word]:
    if isinstance(words, str):
        words = words.split()
    if not isinstance(words, list) or not isinstance(tags, list) or len(words) != len(tags):
        raise UserError(f"{place}: expected a list of words and a list of as many tags.")
    if not words:
        reading.changes.drop("empty_text", place)
    for word, tag in zip(words, tags, strict=True):
        yield _word(place, as_text(word, "a word", place), as_text(tag, "a tag", place))


def _word(place: str, word: str, tag: str) -> Word:
    if not trimmed(tag):
        raise _missing_tag(place, word)
    return place, word.strip(" \t"), tag


def _missing_tag(place: str, word: str) -> UserError:
    return UserError(
        f"{place}: missing tag for the word '{shortened(word)}'. Add one; outside an entity, O."
    )
