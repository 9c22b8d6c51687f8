"""Reads CoNLL and CoNLL-U files: a word and its tag on each line, a gap after each sentence.

Tags come out as written. data/labelled makes sentences of the words, and IOB2 of the tags.
"""

import collections
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from flaxtok.data.formats.columns import (
    MOST_COLUMN_DIGITS,
    find_columns,
    first_present,
    numbered_columns,
    shortened,
)
from flaxtok.data.formats.delimited import refuse_plainly_quoted
from flaxtok.data.formats.records import ReadOptions
from flaxtok.data.formats.text import read_lines
from flaxtok.errors import UserError

Word = tuple[str, str, str]
"""A word's place, its text and its tag."""
Words = Iterator[Word | None]
"""None ends a sentence."""

DOCUMENT_MARKER = "-DOCSTART-"
WORD_COLUMNS = ("tokens", "words", "token", "word", "text")
TAG_COLUMNS = ("ner_tags", "tags", "labels", "ner_tag", "ner", "tag", "label")
LINES_JUDGED = 1000
SUFFIX_TAG = re.compile(r"(\w.*)[-_]([BIMESLU])", re.IGNORECASE)
_PREFIX_TAG = re.compile(r"[BIMESLU][-_]\w.*", re.IGNORECASE)
OUTSIDE_TAGS = ("O", "o")
_NOUN_PHRASES = frozenset(("B-NP", "I-NP", "B-NC", "I-NC"))
_FIELD = re.compile(r"[^ \t]+")
_METADATA = re.compile(r"#[ \t]+[\w.:-]+[ \t]*=")


class Line(NamedTuple):
    place: str
    text: str
    fields: list[str]
    """Empty for a line that separates sentences."""


def conll_lines(path: Path, options: ReadOptions) -> Iterator[Line]:
    for number, line in enumerate(read_lines(path, options.encoding), 1):
        fields = _FIELD.findall(line)
        if fields and fields[0] == DOCUMENT_MARKER:
            options.changes.skip("document_markers")
            fields = []
        yield Line(f"{path}, line {number}", line.strip(" \t"), fields)


def conll_words(
    path: Path, text: str | None, label: str | None, options: ReadOptions, *, labelled: bool = True
) -> Words:
    """Without `label`, the tag is in the last column, or the first if nested ones are ragged."""
    lines = conll_lines(path, options)
    head = list(itertools.islice(lines, LINES_JUDGED))
    plain = [line.fields for line in head if line.fields and not line.text.startswith("#")]
    width = _width(plain or [line.fields for line in head if line.fields], labelled)
    lines = _tidy_lines(itertools.chain(head, lines), width, {row[-1] for row in plain}, options)
    # If `label` numbers a column beyond the usual width, only lines with nested tags have it. The
    # first of those may come late, so the whole file is searched before the column is refused.
    is_rare = (
        label and label.isdecimal() and len(label) <= MOST_COLUMN_DIGITS and int(label) > width
    )
    head = list(itertools.islice(lines, None if is_rare else LINES_JUDGED))
    filled = [line for line in head if line.fields]
    if not filled:
        raise UserError(f"{path} is empty.")
    if options.quoting is None:
        _refuse_quoted(path, head)
    rows = [line.fields for line in filled]
    nested = _first_nested_column(rows, width)
    picks = named_columns(rows[0], text, label, filled[0].place)
    if picks:
        head.remove(filled[0])
    else:
        widths = set(map(len, rows))
        usual = nested + 1 if nested is not None and len(widths) > 1 else width
        columns = [text or _word_column(path, rows, width), label or str(usual)]
        picks = numbered_columns(columns, width if nested is None else max(widths), str(path))
    if labelled and picks[0] == picks[1]:
        raise UserError(f"{path}: `text` and `label` must name different columns.")
    first_tag = width - 1 if nested is None else nested
    for place, _, fields in itertools.chain(head, lines):
        if not fields:
            yield None
            continue
        tags = fields[first_tag:]
        is_ragged = len(fields) != width
        if is_ragged and not (tags and picks[0] < len(fields) and all(map(is_entity_tag, tags))):
            raise _ragged(place, fields, width)
        tag = fields[picks[1]] if picks[1] < len(fields) else "O"
        is_unchosen = not label and (is_ragged or nested is not None)
        if is_unchosen and sum(one not in OUTSIDE_TAGS for one in tags) > (tag not in OUTSIDE_TAGS):
            options.changes.repair("nested_tags", place)
        yield place, fields[picks[0]], tag


def _width(rows: list[list[str]], labelled: bool) -> int:
    """The columns of a word outside any entity, which has no nested tag and no type with spaces."""
    rows = [row for row in rows if len(row) > 1 or not labelled]
    outside = [row for row in rows if set(filter(is_entity_tag, row[1:])) == {"O"}]
    widths = collections.Counter(map(len, outside or rows))
    return widths.most_common(1)[0][0] if widths else 2


def _tidy_lines(
    lines: Iterable[Line], width: int, known_tags: set[str], options: ReadOptions
) -> Iterator[Line]:
    """Without comments, and with each word or tag that holds spaces as one field."""
    starts_sentence = True
    for line in lines:
        if line.text.startswith("#") and _is_comment(line, width, known_tags, starts_sentence):
            options.changes.skip("comment_lines")
            continue
        starts_sentence = not line.fields
        yield line._replace(fields=_joined(line, width)) if line.fields[width:] else line


def _is_comment(line: Line, width: int, known_tags: set[str], starts_sentence: bool) -> bool:
    """`#` and hashtags are words too, if they have a word's columns."""
    if _METADATA.match(line.text):
        return True
    fields = line.fields
    if not starts_sentence or (len(fields) >= width > 1 and is_entity_tag(fields[width - 1])):
        return False
    if len(_joined(line, width)) != width or "=" in fields[0]:
        return True
    return fields[0] == "#" and fields[-1] != "#" and fields[-1] not in known_tags


def _joined(line: Line, width: int) -> list[str]:
    fields = line.fields
    if len(fields) <= width or all(map(is_entity_tag, fields[width - 1 :])):
        return fields
    cells = [cell.strip(" ") for cell in line.text.split("\t") if cell.strip(" ")]
    if len(cells) > 1 and (
        len(cells) == width or all(map(is_entity_tag, cells[width - 1 :] or [""]))
    ):
        return cells
    tag, *rest = fields[width - 1 :]
    if width > 1 and _PREFIX_TAG.fullmatch(tag) and not any(map(is_entity_tag, rest)):
        return [*fields[: width - 1], " ".join([tag, *rest])]
    return fields


def _refuse_quoted(path: Path, lines: list[Line]) -> None:
    """Comments become empty lines, so that the others keep their numbers."""
    by_number = {int(line.place.rpartition(" ")[2]): "\t".join(line.fields) for line in lines}
    refuse_plainly_quoted(path, [by_number.get(n, "") for n in range(1, max(by_number) + 1)], 1)


def _first_nested_column(rows: list[list[str]], width: int) -> int | None:
    """Where the entity tags begin, if a word can have several."""

    def holds_entities(column: int) -> bool:
        """Phrase chunks, as in CoNLL-2003, are written alike. The first row may be a header."""
        tags = [row[column] for row in rows if row[column:]]
        are_tags = all(map(is_entity_tag, tags[1:] or tags))
        return are_tags and _NOUN_PHRASES.isdisjoint(tags)

    first = width - 1
    while first > 1 and holds_entities(first) and holds_entities(first - 1):
        first -= 1
    # A column that holds only O is a filler, and no outer layer.
    while first < width - 1 and {row[first] for row in rows if row[first:]} == {"O"}:
        first += 1
    has_more = any(row[width:] and all(map(is_entity_tag, row[width - 1 :])) for row in rows)
    return first if first < width - 1 or has_more else None


def _ragged(place: str, fields: list[str], width: int) -> UserError:
    if len(fields) == 1:
        return missing_tag(place, fields[0])
    return UserError(
        f"{place}: {len(fields)} columns where {width} were expected. Each line holds one word and "
        "its tags, of which `label` numbers the one to read. If a word has spaces, use tabs."
    )


def _word_column(path: Path, rows: Sequence[list[str]], width: int) -> str:
    """The first column, unless that only numbers the words or holds their tags."""
    firsts = [row[0] for row in rows if row]
    if width > 2 and all(first.isdecimal() for first in firsts):
        return "2"
    if width > 1 and "O" in firsts and all(are_entity_tags([first]) for first in firsts):
        raise UserError(
            f"{path}: the tags come before the words. Set `label` to 1 and `text` to {width}."
        )
    return "1"


def are_entity_tags(tags: Iterable[str]) -> bool:
    """As opposed to tags that stand alone, such as parts of speech."""
    tags = list(tags)
    has_prefix = any(tag in OUTSIDE_TAGS or re.match("[BI][-_].", tag) for tag in tags)
    return has_prefix or are_suffix_tags(tags)


def are_suffix_tags(tags: Sequence[str]) -> bool:
    """Whether most are written as PER-B. One such tag among many may be a name, as TYPE-B is."""
    roles = [match[2].upper() for tag in tags if (match := SUFFIX_TAG.fullmatch(tag))]
    prefixed = sum(1 for tag in tags if _PREFIX_TAG.fullmatch(tag))
    return 2 * len(roles) > len(tags) > prefixed and bool({"B", "I", "S", "U"}.intersection(roles))


def is_entity_tag(tag: str) -> bool:
    return tag in OUTSIDE_TAGS or bool(_PREFIX_TAG.fullmatch(tag) or SUFFIX_TAG.fullmatch(tag))


def named_columns(
    names: list[str], text: str | None, label: str | None, place: str
) -> list[int] | None:
    """The word's and the tag's position, if `names` is a header row."""
    chosen = [
        given or first_present(names, usual) or usual[0]
        for given, usual in ((text, WORD_COLUMNS), (label, TAG_COLUMNS))
    ]
    return None if any(name.isdecimal() for name in chosen) else find_columns(names, chosen, place)


def conllu_words(path: Path, text: str, label: str, options: ReadOptions) -> Words:
    for number, line in enumerate(read_lines(path, options.encoding), 1):
        place, fields = f"{path}, line {number}", line.split("\t")
        if not line.strip():
            yield None
        elif not re.fullmatch(r"#.*|\d+[-.]\d+", fields[0]):  # Comments, ranges and empty nodes.
            word, tag = numbered_columns([text, label], len(fields), place)
            yield place, fields[word], fields[tag]


def missing_tag(place: str, word: str) -> UserError:
    return UserError(
        f"{place}: missing tag for the word '{shortened(word)}'. Add one; outside an entity, O."
    )
