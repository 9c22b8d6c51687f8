"""Entities given as spans of characters, as labelling tools export them, turned into tagged words.

The words come from the text alone. Were a word split where a span cuts it, the model's input would
give the entity's edge away.
"""

import bisect
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from flaxtok.data.formats.changes import Changes
from flaxtok.data.formats.columns import as_text, is_missing, shortened, trimmed
from flaxtok.data.formats.conll import Word, Words
from flaxtok.data.labelled.cells import cell_value
from flaxtok.data.labelled.labels import LabelCleaner
from flaxtok.data.labelled.words import word_spans
from flaxtok.errors import UserError

SPAN_COLUMNS = ("entities", "spans", "annotations")
_START_KEYS = ("start", "start_offset", "begin")
_END_KEYS = ("end", "end_offset")
_TYPE_KEYS = ("label", "labels", "type", "entity_group", "entity", "tag")
_FEWEST_SPANS_JUDGED = 10
_MOST_MARKS = 4
_SPANS_MENDED_FOR_ONE_BROKEN = 50
"""In a large file, a few miscounted spans lie on word edges by chance."""

_Range = tuple[int, int]


class SpannedText(NamedTuple):
    """A record's values as the file has them."""

    place: str
    text: Any
    spans: Any
    is_labelled: bool
    """The tool says that it was labelled, so missing spans mean that it has no entities."""
    tokens: Any = None
    """Prodigy's own words, as objects with a start and an end."""


class _Span(NamedTuple):
    start: int
    end: int
    type: str
    text: str | None
    """What the file says that it covers."""


class _Document(NamedTuple):
    place: str
    text: str
    spans: list[_Span]
    words: list[_Range]


def holds_spans(cell: Any) -> bool:
    first = next(iter(_items(cell) or ()), None)
    if isinstance(first, dict):
        return any(key in first for key in _START_KEYS)
    return isinstance(first, list) and len(first) >= 3 and str(first[0]).isdecimal()


def spanned_words(texts: Iterable[SpannedText], clean: LabelCleaner, changes: Changes) -> Words:
    """Each text is one sentence, with IOB2 tags. `clean` renames the types, or leaves them out."""
    documents = []
    for one in texts:
        text = as_text(one.text, "the text", one.place)
        if not trimmed(text):
            changes.drop("empty_text", one.place)
            continue
        if is_missing(one.spans) and not one.is_labelled:
            if clean("", one.place) is None:
                changes.drop("label_mapped_to_null", one.place)
                continue
            changes.repair("spans_missing", one.place)
        words = _given_words(one.tokens, text) or word_spans(text)
        documents.append(_Document(one.place, text, _spans(one.spans, one.place), words))
    as_written, documents = documents, list(map(_checked, _in_code_points(documents, changes)))
    for place, _ in _differing(as_written, documents):
        changes.repair("entity_moved", place)
    fits = _edges_that_fit(documents)
    if len(fits) >= _FEWEST_SPANS_JUDGED and sum(fits) < len(fits) / 2:
        place = next(one.place for one in documents if sum(_edges_that_fit([one])) < len(one.spans))
        raise UserError(
            f"{place}: here and in most of the file, the spans start and end inside words. Their "
            "positions must count the text's characters from 0, and not its words or bytes."
        )
    for document in documents:
        yield from _tagged(document, clean, changes)
        yield None


def _items(cell: Any) -> list[Any] | None:
    value = cell_value(cell)
    if isinstance(value, dict) and "entities" in value:  # spaCy's training data
        value = value["entities"]
    if isinstance(value, dict) and all(isinstance(column, list) for column in value.values()):
        # `datasets` stores a list of objects as an object of lists.
        return [
            dict(zip(value, row, strict=True)) for row in itertools.zip_longest(*value.values())
        ]
    if is_missing(value):
        return []
    return value if isinstance(value, list) else None


def _spans(cell: Any, place: str) -> list[_Span]:
    items = _items(cell)
    spans = []
    for item in [cell] if items is None else items:
        text = None
        if isinstance(item, dict):
            start, end, types = (
                next((item[key] for key in keys if key in item), None)
                for keys in (_START_KEYS, _END_KEYS, _TYPE_KEYS)
            )
            stated = item.get("text")
            text = stated if isinstance(stated, str) and stated.strip() else None
        else:
            start, end, types = item[:3] if isinstance(item, list) and item[2:] else [None] * 3
        first, last = _position(start), _position(end)
        if first is None or last is None or types in (None, "", []):
            raise UserError(
                f"{place}: '{shortened(str(item))}' is not a span. Write [start, end, type], or an "
                "object with start, end and label."
            )
        for name in types if isinstance(types, list) else [types]:
            spans.append(_Span(first, last, as_text(name, "an entity's type", place), text))
    return spans


def _position(value: Any) -> int | None:
    match = re.fullmatch(r"(\d{1,12})(\.0+)?", str(value).strip())
    return int(match[1]) if match else None


def _given_words(tokens: Any, text: str) -> list[_Range]:
    """Nothing, unless the tokens' positions are in order and spell them."""
    words: list[_Range] = []
    for token in tokens if isinstance(tokens, list) else ():
        if not isinstance(token, dict):
            return []
        start, end = _position(token.get("start")), _position(token.get("end"))
        if start is None or end is None or text[start:end] != token.get("text"):
            return []
        if text[start:end].strip():
            words.append((start, end))
    return words if words == sorted(words) else []


def _utf16_width(text: str, place: int) -> int:
    return 2 if ord(text[place]) > 0xFFFF else 1


def _line_feed_width(text: str, place: int) -> int:
    return int(not text.startswith("\r\n", place - 1, place + 1))


def _composed_width(text: str, place: int) -> int:
    before = text[max(0, place - _MOST_MARKS) : place]
    without, with_it = (unicodedata.normalize("NFC", one) for one in (before, before + text[place]))
    return int(len(with_it) > len(without))


def _letter_width(text: str, place: int) -> int:
    return int(unicodedata.category(text[place]) != "Mn")


_WIDTHS: dict[Callable[[str, int], int], re.Pattern[str]] = {
    _utf16_width: re.compile("[\U00010000-\U0010ffff]"),
    _line_feed_width: re.compile("\r\n"),
    _composed_width: re.compile(r"[^\x00-\x7f]"),
    _letter_width: re.compile(r"[^\x00-\x7f]"),
}
"""Each way to count, with what a text must hold for it to matter."""
_COMMON_WIDTHS = (_utf16_width, _line_feed_width)


def _in_code_points(documents: list[_Document], changes: Changes) -> list[_Document]:
    """Tools that run in a browser count an emoji as two, and may count CRLF, or a letter with its
    marks, as one. No file says so. The way to count is the one that fits the most word edges."""
    as_written = _edges_that_fit(documents)
    best, most = documents, sum(as_written)
    rivals = []
    for width in _COMMON_WIDTHS if set(as_written) == {2} else _WIDTHS:
        recounted = [_recounted(document, width) for document in documents]
        if recounted == documents:
            continue
        fits = _edges_that_fit(recounted)
        if sum(fits) > most and not _breaks_spans(as_written, fits):
            best, most = recounted, sum(fits)
        elif sum(fits) > most or width in _COMMON_WIDTHS:
            rivals.append((sum(fits), recounted))
    # Where each character is a word, as in Chinese, word edges cannot tell the counts apart.
    rival = next((recounted for fitting, recounted in rivals if fitting >= most), best)
    for place, span in _differing(best, rival):
        if not span.text:
            changes.repair("entity_position_unclear", place)
    return best


def _breaks_spans(before: list[int], after: list[int]) -> bool:
    """Whether a recount takes spans off the word edges that both of their own edges were on."""
    broken = sum(old == 2 > new for old, new in zip(before, after, strict=True))
    mended = sum(new == 2 > old for old, new in zip(before, after, strict=True))
    return broken * _SPANS_MENDED_FOR_ONE_BROKEN > mended


def _differing(first: list[_Document], second: list[_Document]) -> Iterator[tuple[str, _Span]]:
    for one, other in zip(first, second, strict=True):
        for span, other_span in zip(one.spans, other.spans, strict=True):
            if span != other_span:
                yield one.place, span


def _recounted(document: _Document, width: Callable[[str, int], int]) -> _Document:
    text = document.text
    if not document.spans or not _WIDTHS[width].search(text):
        return document
    counts = [0, *itertools.accumulate(width(text, place) for place in range(len(text)))]

    def position(count: int) -> int:
        return bisect.bisect_right(counts, count) - 1 + max(0, count - counts[-1])

    spans = [
        one._replace(start=position(one.start), end=position(one.end)) for one in document.spans
    ]
    return document._replace(spans=spans)


def _edges_that_fit(documents: list[_Document]) -> list[int]:
    """For each span, how many of its two edges are a word's.

    An end fits before a word's last marks too, since annotators often miss an Arabic case ending.
    """
    fits = []
    for _, text, spans, words in documents:
        starts, ends = ({word[side] for word in words} for side in (0, 1))
        for start, end, *_ in spans:
            while end not in ends and end < len(text) and not _letter_width(text, end):
                end += 1
            fits.append((start in starts) + (end in ends))
    return fits


def _checked(document: _Document) -> _Document:
    """A span that states its text is moved to the nearest place that has it."""
    place, text, spans = document.place, document.text, []
    for span in document.spans:
        covered = text[span.start : span.end]
        if span.text and _letters(covered) != _letters(span.text):
            found = [match.span() for match in re.finditer(re.escape(span.text.strip()), text)]
            if not found:
                raise UserError(
                    f"{place}: the entity '{shortened(span.text)}' is not in the text. Export the "
                    "texts as they were labelled, or set `text` to the column that has them."
                )
            start, end = min(found, key=lambda other: abs(other[0] - span.start))
            spans.append(span._replace(start=start, end=end))
        elif span.start < span.end <= len(text):
            spans.append(span)
        else:
            raise UserError(
                f"{place}: a span runs from {span.start} to {span.end} in a text of {len(text):,} "
                "characters. Export the texts as they were labelled, or correct the span."
            )
    return document._replace(spans=spans)


def _letters(text: str) -> str:
    """Label Studio writes a line break inside a span as a backslash and an n."""
    return "".join(unicodedata.normalize("NFC", text).replace("\\n", "").split())


def _tagged(document: _Document, clean: LabelCleaner, changes: Changes) -> Iterator[Word]:
    """Of spans that share a word, the longest is kept, and of equals the first."""
    place, text, spans, words = document
    starts, ends = ([word[side] for word in words] for side in (0, 1))
    tags = ["O"] * len(words)
    for span in sorted(spans, key=lambda span: (span.start - span.end, span.start)):
        entity_type = clean(span.type, place)
        if not entity_type:
            continue
        first, stop = bisect.bisect_right(ends, span.start), bisect.bisect_left(starts, span.end)
        own = [f"{'I' if index > first else 'B'}-{entity_type}" for index in range(first, stop)]
        if not own:
            changes.repair("entity_without_a_word", place)
        elif set(tags[first:stop]) != {"O"}:
            changes.repair("entity_overlaps", place)
        else:
            tags[first:stop] = own
            if starts[first] < span.start or ends[stop - 1] > span.end:
                changes.repair("entity_cuts_a_word", place)
    for (start, end), tag in zip(words, tags, strict=True):
        yield place, text[start:end], tag
