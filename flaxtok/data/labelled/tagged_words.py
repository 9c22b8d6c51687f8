"""Sentences of tagged words, from rows that each hold a word or a sentence, or from CoNLL.

The lines of CoNLL and CoNLL-U files are parsed in `formats/conll.py`, and spans of characters in
`entity_spans.py`.
"""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from flaxtok.data.formats.changes import Changes
from flaxtok.data.formats.columns import (
    as_text,
    first_present,
    is_missing,
    missing_column,
    shortened,
    trimmed,
)
from flaxtok.data.formats.conll import (
    DOCUMENT_MARKER,
    LINES_JUDGED,
    TAG_COLUMNS,
    WORD_COLUMNS,
    Word,
    Words,
    conll_words,
    conllu_words,
    missing_tag,
    named_columns,
)
from flaxtok.data.formats.libraries import Objects
from flaxtok.data.formats.records import (
    TABLES,
    ReadOptions,
    field,
    header_names,
    read_objects,
    read_rows,
    source_format,
)
from flaxtok.data.formats.text import format_suffix
from flaxtok.data.labelled.cells import cell_value
from flaxtok.data.labelled.entity_spans import SPAN_COLUMNS, SpannedText, holds_spans, spanned_words
from flaxtok.data.labelled.labels import LabelCleaner
from flaxtok.data.labelled.tool_exports import (
    TEXT_KEYS,
    TOOL_KEYS,
    accepted_rows,
    flat_records,
    is_tool_table,
    may_omit_label,
)
from flaxtok.errors import UserError

_SENTENCE_COLUMNS = (
    *("sentence_id", "sent_id", "sentence_idx", "sentence_number", "sentence_no"),
    *("sentence #", "sentence", "sent"),
)


class _Row(NamedTuple):
    place: str
    words: Any
    tags: Any
    sentence: str | None
    """What the sentence column holds, if there is one."""
    follows_gap: bool = False


def tagged_sentences(
    source: str,
    text: str | None,
    label: str | None,
    options: ReadOptions,
    clean: LabelCleaner,
    end: str | None = None,
    *,
    skips_blanks: bool = False,
) -> Iterator[list[Word]]:
    """If `end` is given, only that word ends a sentence, and it is left out.

    With `skips_blanks`, a record that lacks its word or its tag is counted, and is no error.
    `clean` is for the types of spans. Tags are left as they are written.
    """
    words = _words(source, text, label, options, clean, skips_blanks)
    if end is not None:
        words = (None if word[1] == end else word for word in words if word)
    return as_sentences(words)


def as_sentences(words: Words) -> Iterator[list[Word]]:
    for is_sentence, group in itertools.groupby(words, key=bool):
        if is_sentence:
            yield [word for word in group if word]


def untagged_words(source: str, names: list[str], word: str, options: ReadOptions) -> Words:
    """The words of a table with a word a row, whose header is `names`."""
    return _row_words(_table_rows(source, names, [word], options), options)


def _words(
    source: str,
    text: str | None,
    label: str | None,
    options: ReadOptions,
    clean: LabelCleaner,
    skips_blanks: bool,
) -> Words:
    file_format = source_format(source)
    if format_suffix(source) == ".conllu":
        return conllu_words(Path(source), text or "2", label or "4", options)
    if file_format not in TABLES:
        records = _records(source, text, label, options)
        first_records = list(itertools.islice(records, LINES_JUDGED))
        records = itertools.chain(first_records, records)
        if key := _span_key([record for _, record in first_records], label):
            return spanned_words(_spanned_texts(records, text, key, label), clean, options.changes)
        rows = _record_rows(records, text, label)
        return _row_words(_without_blanks(rows, options) if skips_blanks else rows, options)
    choices = [text] if text else WORD_COLUMNS, [label] if label else TAG_COLUMNS + SPAN_COLUMNS
    is_numbered = any(name and name.isdecimal() for name in (text, label))
    names = [] if is_numbered else header_names(source, options, *choices)
    if names:
        columns = [str(first_present(names, usual)) for usual in choices]
    elif file_format in (None, "tsv") and options.quoting != "standard":
        return conll_words(Path(source), text, label, options)
    elif file_format in (None, "tsv") or not options.header:
        columns, options = [text or "1", label or "2"], dataclasses.replace(options, header=False)
    else:
        columns = [text or "word", label or "tag"]
    rows = _table_rows(source, names, columns, options)
    first_rows = list(itertools.islice(rows, LINES_JUDGED))
    rows = itertools.chain(first_rows, rows)
    if _are_spans([(row.words, row.tags) for row in first_rows]):
        if not label:
            _refuse_two_span_columns(source, names, columns[1], options)
        is_labelled = is_tool_table(names)
        texts = (SpannedText(row.place, row.words, row.tags, is_labelled) for row in rows)
        return spanned_words(texts, clean, options.changes)
    return _row_words(map(_with_lists, rows), options)


def _are_spans(texts_and_cells: list[tuple[Any, Any]]) -> bool:
    """Texts that all have an empty list are texts without entities."""
    cells = [cell for text, cell in texts_and_cells if isinstance(cell_value(text), str)]
    return any(map(holds_spans, cells)) or {str(cell).strip() for cell in cells} == {"[]"}


def _span_key(records: list[dict], label: str | None) -> str | None:
    names = list(dict.fromkeys(name for record in records for name in record))
    usual = [first_present(names, choices) for choices in (TAG_COLUMNS, SPAN_COLUMNS)]
    always_empty = None
    for key in filter(None, [label] if label else usual):
        cells = [field(record, key, "") for record in records]
        if any(map(holds_spans, cells)):
            return key
        if any(isinstance(cell, list) and cell for cell in cells):
            return None  # Tags for words, beside which any spans are a copy.
        if [] in cells:
            always_empty = key
    return always_empty


def _spanned_texts(
    records: Objects, text: str | None, key: str, label: str | None
) -> Iterator[SpannedText]:
    """Tools leave the spans' key out of a record that has none."""
    for place, record in records:
        name = text or first_present(record, TEXT_KEYS) or "text"
        if not first_present(record, [name]):
            raise missing_column(list(record), [name], place)
        written, spans = field(record, name, place), field(record, key, place)
        is_labelled = may_omit_label(record)
        # With `label` set, spans under another key may be a second kind of annotation.
        if not label or (spans is None and not is_labelled):
            _refuse_spans_elsewhere(record, key, place)
        yield SpannedText(place, written, spans, is_labelled, record.get("tokens"))


def _refuse_two_span_columns(source: str, names: list[str], key: str, options: ReadOptions) -> None:
    columns = [name for name in (*TAG_COLUMNS, *SPAN_COLUMNS) if first_present(names, [name])]
    if columns[1:]:
        uncounted = dataclasses.replace(options, changes=Changes())
        for place, values, _ in read_rows(source, columns, uncounted):
            _refuse_spans_elsewhere(dict(zip(columns, values, strict=True)), key, place)


def _refuse_spans_elsewhere(record: dict[str, Any], key: str, place: str) -> None:
    """As in two exports that were joined. The text would count as having no entities."""
    if holds_spans(field(record, key, place)):
        return
    for other in (*TAG_COLUMNS, *SPAN_COLUMNS):
        if holds_spans(field(record, other, place)):
            raise UserError(
                f"{place}: the spans are under '{other}' here, and under '{key}' elsewhere. Use "
                "one name in the whole file or, if they are two kinds of annotation, set `label` "
                "to one and give every record that key."
            )


def _with_lists(row: _Row) -> _Row:
    words, tags = cell_value(row.words), cell_value(row.tags)
    if isinstance(words, list) and isinstance(tags, list):
        return row._replace(words=words, tags=tags)
    if all(cell.lstrip().startswith("[") and cell[1:] for cell in (row.words, row.tags)):
        raise UserError(
            f"{row.place}: a list that cannot be read. Save the sentences as JSON Lines."
        )
    return row


def _table_rows(
    source: str, names: list[str], columns: list[str], options: ReadOptions
) -> Iterator[_Row]:
    """`columns` names the words and, if they are wanted, the tags."""
    sentence = first_present(names, _SENTENCE_COLUMNS)
    wanted = [*columns, sentence] if sentence else columns
    if len(columns) > 1:
        rows = accepted_rows(source, wanted, columns[1], options)
    else:
        rows = read_rows(source, wanted, options)
    for place, values, follows_gap in rows:
        words, tags = values[0], values[1] if len(columns) > 1 else "O"
        yield _Row(place, words, tags, values[-1].strip() if sentence else None, follows_gap)


def _records(source: str, text: str | None, label: str | None, options: ReadOptions) -> Objects:
    optional = (*WORD_COLUMNS, *TOOL_KEYS, *TAG_COLUMNS, *SPAN_COLUMNS, *_SENTENCE_COLUMNS)
    records = read_objects(source, list(filter(None, (text, label))), options, optional)
    return flat_records(records, "labels", label, options.changes)


def _record_rows(records: Objects, text: str | None, label: str | None) -> Iterator[_Row]:
    keys: list[str] = []
    column = None
    for place, record in records:
        if not keys or not all(key in record for key in keys):
            names = list(record)
            picks = named_columns(names, text, label, place)
            if not picks:
                raise missing_column(names, [text or "tokens", label or "ner_tags"], place)
            keys, column = [names[pick] for pick in picks], first_present(names, _SENTENCE_COLUMNS)
        sentence = column and _sentence_name(field(record, column, place))
        yield _Row(place, record[keys[0]], record[keys[1]], sentence)


def _without_blanks(rows: Iterator[_Row], options: ReadOptions) -> Iterator[_Row]:
    for row in rows:
        if all(trimmed(as_text(cell, "a cell", row.place)) for cell in (row.words, row.tags)):
            yield row
        else:
            options.changes.skip("rows_without_a_word_or_tag")


def _sentence_name(value: object) -> str:
    return "" if is_missing(value) else str(value).strip()


def _row_words(rows: Iterator[_Row], options: ReadOptions) -> Words:
    head = list(itertools.islice(rows, LINES_JUDGED))
    hold_sentences = sum(map(_is_a_sentence, head)) > len(head) / 2
    current = None
    for row in itertools.chain(head, rows):
        if hold_sentences or isinstance(row.words, list) or isinstance(row.tags, list):
            yield from _listed_words(row, options)
            yield None
            continue
        # Some tables name a sentence only beside its first word.
        has_new_name = row.sentence not in ("", current)
        starts_sentence = row.follows_gap if row.sentence is None else has_new_name
        if starts_sentence:
            yield None
            current = row.sentence
        yield _single_word(row, options)


def _is_a_sentence(row: _Row) -> bool:
    return all(isinstance(cell, str) and len(cell.split()) > 1 for cell in (row.words, row.tags))


def _single_word(row: _Row, options: ReadOptions) -> Word | None:
    word, tag = as_text(row.words, "the word", row.place), as_text(row.tags, "the tag", row.place)
    if word.strip() and "\n" in word:
        raise UserError(
            f"{row.place}: a word runs over several lines. If a quote is a word of its own here, "
            "set `quoting` to none."
        )
    if word.strip() == DOCUMENT_MARKER:
        options.changes.skip("document_markers")
    elif word.strip():
        return _word(row.place, word, tag)
    elif trimmed(tag) in ("", "O"):
        options.changes.skip("rows_without_a_word")
    else:
        raise UserError(f"{row.place}: missing word for the tag '{shortened(tag)}'. Add it.")
    return None


def _listed_words(row: _Row, options: ReadOptions) -> Iterable[Word]:
    place = row.place
    words, tags = (one.split() if isinstance(one, str) else one for one in (row.words, row.tags))
    if not isinstance(words, list) or not isinstance(tags, list) or len(words) != len(tags):
        raise UserError(f"{place}: expected a list of words and a list of as many tags.")
    if not words:
        options.changes.drop("empty_text", place)
    for word, tag in zip(words, tags, strict=True):
        yield _word(place, as_text(word, "a word", place), as_text(tag, "a tag", place))


def _word(place: str, word: str, tag: str) -> Word:
    if not trimmed(tag):
        raise missing_tag(place, word)
    return place, word.strip(" \t"), tag
