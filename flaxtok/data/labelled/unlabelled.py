"""Inputs to predict on. None is dropped, so that outputs line up with the user's file."""

import dataclasses
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from flaxtok.console import warn
from flaxtok.data.formats.columns import (
    as_text,
    first_present,
    folded,
    missing_column,
    shortened,
    trimmed,
)
from flaxtok.data.formats.conll import (
    Words,
    are_entity_tags,
    conll_lines,
    conll_words,
    conllu_words,
)
from flaxtok.data.formats.delimited import starts_a_table
from flaxtok.data.formats.records import (
    TABLES,
    Quoting,
    ReadOptions,
    field,
    header_names,
    is_library_source,
    is_record_source,
    read_objects,
    read_rows,
    refuse_unnamed_json,
    source_format,
)
from flaxtok.data.formats.text import format_suffix, read_lines
from flaxtok.data.labelled.examples import Example, Question, TaggedSentence, TextExample
from flaxtok.data.labelled.lost_letters import lost_letters
from flaxtok.data.labelled.questions import QuestionColumns, read_questions
from flaxtok.data.labelled.schemas import SCHEMAS
from flaxtok.data.labelled.tagged_words import as_sentences, untagged_words
from flaxtok.data.labelled.texts import table_texts, tidied
from flaxtok.errors import UserError, missing_file

_CONLL_EXTENSIONS = (".conll", ".iob", ".iob2", ".bio", ".bioes")
_ONE_WORD_COLUMNS = ("word", "token")
_ID_COLUMNS = ("id", "idx", "guid", "uid")
_LINES_JUDGED = 100


def require_source(source: str) -> None:
    if not is_library_source(source) and not Path(source).exists():
        raise missing_file(source)


def read_unlabelled(
    path: str | Path,
    kind: str,
    *,
    text: str | None = None,
    pair: str | None = None,
    id: str | None = None,
    encoding: str = "utf-8",
    quoting: Quoting | None = None,
    header: bool = True,
    sheet: str | None = None,
) -> list[Any]:
    """Examples without labels, with the file's ids or else numbered from 1.

    A plain text file holds one a line. For `tag`, they are sentences where the file marks the
    words, and otherwise texts.
    """
    source, options = str(path), ReadOptions(encoding, quoting, header, sheet)
    require_source(source)
    form = SCHEMAS[kind].form
    examples: list[Any]
    ids: list[str] = []
    if form == "answers":
        examples = list(
            read_questions(source, options, QuestionColumns(text, pair), labelled=False)
        )
    elif form == "tags" and source_format(source) not in TABLES:
        examples = list(_records_to_tag(source, text, options))
        ids = _record_ids(source, id, options)
    elif form == "tags" and (words := _marked_words(source, text, options)):
        sentences = as_sentences(words)
        examples = [TaggedSentence("", tuple(word for _, word, _ in one)) for one in sentences]
    elif is_record_source(source) or text or pair:
        columns = [text or ("text" if header else "1"), pair]
        rows = table_texts(source, (*columns, None), options)
        examples = [TextExample("", tidied(one), two and tidied(two)) for _, one, two, _ in rows]
        is_table = source_format(source) in TABLES
        ids = (
            _row_ids(source, columns, id, options) if is_table else _record_ids(source, id, options)
        )
    else:
        examples = [TextExample("", line) for line in _lines(source, options)]
    if not examples:
        raise UserError(f"{source} holds nothing to predict on.")
    if id and not any(ids):
        raise UserError(f"{source} has no ids under '{id}' for a {kind} model. Leave `id` out.")
    examples = _identified(examples, ids if any(ids) else [example.id for example in examples])
    for warning in lost_letters(examples):
        warn(f"{source}: {warning}")
    if empty := [example.id for example in examples if is_empty(example)]:
        warn(
            f"{source}: {len(empty):,} of {len(examples):,} texts are empty (first: id "
            f"{shortened(empty[0])}). Their predictions mean nothing."
        )
    return examples


def is_empty(example: Example) -> bool:
    """Whether one of its texts has nothing but spaces and direction marks."""
    texts: list[str | None]
    if isinstance(example, TaggedSentence):
        texts = ["".join(example.words)]
    elif isinstance(example, Question):
        texts = [example.question, example.context]
    else:
        texts = [example.text, example.pair]
    return any(text is not None and not trimmed(text) for text in texts)


def _identified(examples: list[Any], ids: list[str]) -> list[Any]:
    # Among the user's own ids, a bare number could be taken for one of them.
    prefix = "row-" if any(ids) else ""
    return [
        dataclasses.replace(example, id=given or f"{prefix}{number}")
        for number, (example, given) in enumerate(zip(examples, ids, strict=True), 1)
    ]


def _row_ids(
    source: str, texts: list[str | None], column: str | None, options: ReadOptions
) -> list[str]:
    """Read together with the texts' columns, so that the same rows are found."""
    named = [name for name in texts if name]
    column = column or first_present(header_names(source, options, named[:1]), _ID_COLUMNS)
    if not column or folded(column) in map(folded, named):
        return []
    rows = read_rows(source, [*named, column], options)
    return [as_text(row.values[-1], column, row.place).strip() for row in rows]


def _record_ids(source: str, column: str | None, options: ReadOptions) -> list[str]:
    choices, ids = [column] if column else _ID_COLUMNS, []
    for place, record in read_objects(source, (), options, choices):
        name = first_present(record, choices)
        value = field(record, name, place) if name else None
        is_plain = name and not isinstance(value, dict | list)
        ids.append(as_text(value, "the id", place).strip() if is_plain else "")
    return ids


def _lines(source: str, options: ReadOptions) -> list[str]:
    refuse_unnamed_json(source, options.encoding)
    lines = list(read_lines(Path(source), options.encoding))
    while lines and not lines[-1].strip():
        lines.pop()
    if starts_a_table("\n".join(lines[:_LINES_JUDGED]), "text"):
        warn(
            f"{source} looks like a table, but its name says plain text, so each whole line is a "
            "text. To read its column 'text', end its name in .csv or .tsv."
        )
    return lines


def _marked_words(source: str, text: str | None, options: ReadOptions) -> Words | None:
    """The words of a file that has one a line; None for a file of running text."""
    if format_suffix(source) == ".conllu":
        return conllu_words(Path(source), text or "2", "1", options)
    is_conll = source_format(source) in (None, "tsv") and _is_conll(source, options)
    # In plain text, a line that reads "word" is no header.
    if is_conll or is_record_source(source):
        names = header_names(source, options, _ONE_WORD_COLUMNS)
        word = first_present(names, _ONE_WORD_COLUMNS)
        wanted = text or first_present(names, ["text"]) or word
        if word and wanted and folded(wanted) == word:
            return untagged_words(source, names, word, options)
    return conll_words(Path(source), text, None, options, labelled=False) if is_conll else None


def _records_to_tag(source: str, text: str | None, options: ReadOptions) -> Iterator[Any]:
    names = [text] if text else ["tokens", "words", "text"]
    for place, record in read_objects(source, (), options, names):
        name = first_present(record, names)
        if name is None:
            raise missing_column(list(record), names[-1:], place)
        words = field(record, name, place)
        if not text and isinstance(words, list) and words and isinstance(words[0], dict):
            words = field(record, "text", place)  # Prodigy's tokens are objects.
        if isinstance(words, list):
            yield TaggedSentence("", tuple(as_text(word, "a word", place) for word in words))
        else:
            yield TextExample("", as_text(words, name, place))


def _ends_in_a_tag(fields: list[str]) -> bool:
    """The tag's type may have spaces."""
    has_prefix = any(field.startswith(("B-", "I-")) for field in fields[1:])
    return len(fields) > 1 and (are_entity_tags(fields[-1:]) or has_prefix)


def _is_conll(source: str, options: ReadOptions) -> bool:
    """By its name, or because its lines end in entity tags, which running text does not."""
    if format_suffix(source) in _CONLL_EXTENSIONS:
        return True
    head = itertools.islice(conll_lines(Path(source), options), _LINES_JUDGED)
    rows = [line.fields for line in head if line.fields and not line.text.startswith("#")]
    if rows and first_present(rows[0], _ONE_WORD_COLUMNS):
        del rows[0]
    return bool(rows) and all(_ends_in_a_tag(row) for row in rows)
