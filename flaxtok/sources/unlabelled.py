"""Inputs to predict on. None is dropped, so that outputs line up with the user's file."""

import dataclasses
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from flaxtok.errors import UserError, missing_file
from flaxtok.sources.columns import as_text, missing_column
from flaxtok.sources.examples import Kind, TaggedSentence, TextExample
from flaxtok.sources.labelled_texts import table_texts, tidied
from flaxtok.sources.questions import read_questions
from flaxtok.sources.records import (
    Quoting,
    Reading,
    field,
    is_library_source,
    is_record_source,
    read_objects,
    source_format,
)
from flaxtok.sources.tagged_words import conll_lines, tagged_sentences
from flaxtok.sources.tags import are_entity_tags
from flaxtok.sources.text import format_suffix, read_lines

_CONLL_EXTENSIONS = (".conll", ".iob", ".iob2", ".bio", ".bioes")
_LINES_JUDGED = 100


def read_unlabelled(
    path: str | Path,
    kind: Kind,
    *,
    text: str | None = None,
    pair: str | None = None,
    encoding: str = "utf-8",
    quoting: Quoting | None = None,
    sheet: str | None = None,
) -> list[Any]:
    """Examples without labels, numbered from 1. A plain text file holds one a line."""
    source, reading = str(path), Reading(encoding, quoting, sheet=sheet)
    if not is_library_source(source) and not Path(source).exists():
        raise missing_file(source)
    examples: list[Any]
    if kind == "span":
        examples = list(read_questions(source, reading, labelled=False))
    elif kind == "tag":
        examples = [TaggedSentence("", tuple(words)) for words in _sentences(source, text, reading)]
    elif is_record_source(source) or text or pair:
        rows = table_texts(source, (text or "text", pair, None), reading)
        examples = [TextExample("", tidied(one), two and tidied(two)) for _, one, two, _ in rows]
    else:
        examples = [TextExample("", line.strip()) for line in _lines(source, reading)]
    if not examples:
        raise UserError(f"{source} holds nothing to predict on.")
    return [
        dataclasses.replace(example, id=example.id or str(number))
        for number, example in enumerate(examples, 1)
    ]


def _lines(source: str, reading: Reading) -> list[str]:
    lines = list(read_lines(Path(source), reading.encoding))
    while lines and not lines[-1].strip():
        lines.pop()
    return lines


def _sentences(source: str, text: str | None, reading: Reading) -> Iterator[list[str]]:
    kind = source_format(source)
    if format_suffix(source) == ".conllu":
        for sentence in tagged_sentences(source, None, None, reading):
            yield [word for _, word, _ in sentence]
    elif kind in (None, "tsv") and not text and _is_conll(source, reading):
        lines = (fields for _, fields in conll_lines(Path(source), reading))
        for is_sentence, group in itertools.groupby(lines, key=bool):
            if is_sentence:
                yield [fields[0] for fields in group]
    elif kind is None and not text:
        yield from (line.split() for line in _lines(source, reading))
    elif kind in (None, "csv", "tsv", "xlsx"):
        yield from (row[1].split() for row in table_texts(source, (text or "text", None), reading))
    else:
        names = [text] if text else ["tokens", "words", "text"]
        for place, record in read_objects(source, (), reading, names):
            values = (field(record, name, place) for name in names)
            words = next((value for value in values if value is not None), None)
            if words is None and not any(name in record for name in names):
                raise missing_column(list(record), names, place)
            if isinstance(words, list):
                yield [as_text(word, "a word", place) for word in words]
            else:
                yield as_text(words, names[-1], place).split()


def _is_conll(source: str, reading: Reading) -> bool:
    """By its name, or because its lines end in entity tags, which running text does not."""
    if format_suffix(source) in _CONLL_EXTENSIONS:
        return True
    head = itertools.islice(conll_lines(Path(source), reading), _LINES_JUDGED)
    rows = [fields for _, fields in head if fields]
    return bool(rows) and all(len(row) > 1 and are_entity_tags(row[-1:]) for row in rows)
