"""A file's documents, as passages of bounded size however long a line or a block is."""

import functools
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from flaxtok.console import warn
from flaxtok.data.corpus import dumps
from flaxtok.data.corpus.config import CorpusConfig
from flaxtok.data.corpus.files import CorpusFile
from flaxtok.data.formats import limits
from flaxtok.data.formats.delimited import starts_a_table
from flaxtok.data.formats.json_objects import json_objects
from flaxtok.data.formats.libraries import Objects, is_streamed_text
from flaxtok.data.formats.records import column_texts, is_record_source, read_records
from flaxtok.data.formats.text import format_suffix, read_blocks, split_at_spaces
from flaxtok.data.network.retries import without_secrets
from flaxtok.errors import UserError

PASSAGE_CHARACTERS = 100_000

# Lines joined by LF; whether they start a document; whether the first of them starts a line.
Stretch = tuple[str, bool, bool]


class Passage(NamedTuple):
    """A document, or a stretch of a very long one. `text` is its lines, joined by LF."""

    text: str
    file: CorpusFile
    held_out: bool
    starts_document: bool
    starts_line: bool


def read_documents(file: CorpusFile, config: CorpusConfig) -> Iterator[Stretch]:
    """A document is a record, an article, or a text file's line or block. An empty one gives ""."""
    if is_record_source(file.source):
        options = config.model_dump(include={"encoding", "quoting", "header", "sheet"})
        records = read_records(file.source, [config.text], **options)
        return _record_documents(record.values[0] for record in records)
    blocks = read_blocks(file.source, config.encoding)
    start = next(blocks)
    form = dumps.form_of(start, file.source)
    if form == "jsonl":
        objects = json_objects(Path(file.source), config.encoding, is_lines=True)
        return _record_documents(column_texts(objects, config.text))
    if form is None:
        _refuse_unnamed_table(start, file.source, config)
    return _text_documents(itertools.chain([start], blocks), file, form)


def library_documents(rows: Objects, file: CorpusFile, config: CorpusConfig) -> Iterator[Stretch]:
    """As `read_documents`, for rows that a library streams from `file`."""
    if not is_streamed_text(file.source):
        return _record_documents(column_texts(rows, config.text))
    lines = (line + "\n" for line in column_texts(rows, "text"))
    start, shown = next(lines, ""), without_secrets(file.source)
    if (form := dumps.form_of(start, shown)) == "jsonl":
        raise UserError(f"{shown} holds JSON, not plain text. Download it, and name the file.")
    return _text_documents(itertools.chain([start], lines), file, form)


def _refuse_unnamed_table(start: str, source: str, config: CorpusConfig) -> None:
    """Read as plain text, a table would give its labels and separators as words."""
    lines = start.split("\n", limits.ROWS_ABOVE_HEADER)[:-1]
    if config.text.isdecimal():
        is_table = bool(lines) and any(all(mark in line for line in lines) for mark in "\t,;")
        is_table = is_table and format_suffix(source) != ".txt"
    else:
        is_table = starts_a_table(start, config.text)
    if is_table:
        raise UserError(
            f"{source} is a table with the column '{config.text}', but its name says plain text. "
            "End its name in .csv or .tsv."
        )


def _text_documents(
    blocks: Iterable[str], file: CorpusFile, form: dumps.Form | None
) -> Iterator[Stretch]:
    if form is None:
        yield from _plain_documents(_bounded_lines(_watched(blocks, file.source)), file.document)
        return
    for is_article, lines in dumps.articles(_bounded_lines(blocks)):
        yield from _one_document(lines) if is_article else _plain_documents(lines, file.document)


def _watched(blocks: Iterable[str], source: str) -> Iterator[str]:
    """Only a file's start decides how it is read, since its key must be known before that."""
    for block in blocks:
        if dumps.has_article_tag(block):
            _warn_of_tags_once(source)
        yield block


@functools.cache
def _warn_of_tags_once(source: str) -> None:
    warn(
        f"{source} starts as plain text, so the <doc> tags further on are trained on as text. "
        "Keep WikiExtractor's output in files of its own."
    )


def _plain_documents(lines: Iterable[dumps.Line], document: str) -> Iterator[Stretch]:
    return _blocks(lines) if document == "block" else ((line, new, new) for line, new in lines)


def _record_documents(texts: Iterable[str]) -> Iterator[Stretch]:
    for text in texts:
        lines = _bounded_lines([text.replace("\r", "\n")])
        yield from _one_document(line for line in lines if line[0])


def _one_document(filled_lines: Iterable[dumps.Line]) -> Iterator[Stretch]:
    stretches = _blocks(filled_lines)
    yield next(stretches, ("", True, True))
    yield from stretches


def _bounded_lines(blocks: Iterable[str]) -> Iterator[dumps.Line]:
    """Each line, trimmed, with True. Later stretches of an overlong line follow with False.

    Where a line is cut depends on its text alone, so that copies of it are cut alike.
    """
    rest, starts = "", True
    for block in blocks:
        *lines, rest = (rest + block).split("\n")
        for line in lines:
            if starts and len(line) <= PASSAGE_CHARACTERS:
                yield line.strip(), True
                continue
            for stretch in split_at_spaces(line, PASSAGE_CHARACTERS):
                if stretch := stretch.strip():
                    yield stretch, starts
                    starts = False
            if starts:
                yield "", True
            starts = True
        *stretches, rest = split_at_spaces(rest, PASSAGE_CHARACTERS)
        for stretch in filter(None, map(str.strip, stretches)):
            yield stretch, starts
            starts = False
    if rest.strip() or (rest and starts):
        yield rest.strip(), starts


def _blocks(lines: Iterable[dumps.Line]) -> Iterator[Stretch]:
    """Join lines into documents, each of which an empty line ends."""
    kept: list[str] = []
    size, starts_document, starts_line = 0, True, True
    for line, starts in lines:
        if kept and (not line or not starts or size + len(line) > PASSAGE_CHARACTERS):
            yield "\n".join(kept), starts_document, starts_line
            kept, size, starts_document = [], 0, False
        if not line:
            starts_document = True
            continue
        if not kept:
            starts_line = starts
        kept.append(line)
        size += len(line)
    if kept:
        yield "\n".join(kept), starts_document, starts_line
