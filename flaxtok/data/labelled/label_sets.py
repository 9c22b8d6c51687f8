"""Several labels for one text: as a list, joined in one cell, as flags, or in a row each."""

import collections
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from flaxtok.data.formats.changes import Changes
from flaxtok.data.formats.columns import as_text, shortened, trimmed
from flaxtok.data.labelled.cells import cell_value
from flaxtok.data.labelled.entity_spans import holds_spans
from flaxtok.errors import UserError

LabelledText = tuple[str, str, str | None, Any]
"""An example's place, text, second text and label, as written."""
_SEPARATORS = "#|;,،؛"
_JOINED = re.compile(rf"[^{_SEPARATORS}\s]\s*[{_SEPARATORS}]+\s*[^{_SEPARATORS}\s]")
_OTHER_JOINTS = re.compile(r"[\s/+&_-]+")
_FLAGS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False, "": False}
_ZEROS_AND_ONES = re.compile(r"[01]+(\.0)?")
_BOOLEANS = frozenset(("true", "false"))
_LISTED_FLAGS = _BOOLEANS | {"0", "1", "0.0", "1.0", ""}


def one_label(cell: Any, place: str) -> str:
    """A class, which may be written as a list that holds only it."""
    labels = _listed(cell, place)
    if labels is None:
        return as_text(cell, "the label", place)
    if len(distinct := set(map(trimmed, labels)) - {""}) > 1:
        raise UserError(
            f"{place}: {len(distinct)} labels ({shortened(', '.join(labels))}) where one class was "
            "expected. For multi-label classification, set `kind` to multilabel. If the cell is "
            "one class's name, list it in `label_map`."
        )
    return max(labels, key=trimmed, default="")


def label_lists(
    rows: Sequence[LabelledText], separator: str | None, changes: Changes
) -> Iterator[LabelledText]:
    """One source's rows, each with a list of labels."""
    listed = [_listed(cell, place) for place, *_, cell in rows]
    joined = {
        place: as_text(cell, "the label", place)
        for (place, *_, cell), labels in zip(rows, listed, strict=True)
        if labels is None
    }
    if not separator and len(joined) == len(rows):
        _refuse_digit_flags(joined)
    # Label Studio writes a single choice bare, so a comma in it is part of its name.
    if not separator and not any(_are_choices(cell_value(row[3])) for row in rows):
        separator = _only_separator(joined)
    lists = [
        _split(joined[row[0]], separator) if labels is None else labels
        for row, labels in zip(rows, listed, strict=True)
    ]
    if _are_multi_hot([row[0] for row in rows], lists):
        lists = [[str(n) for n, flag in enumerate(flags) if _flag(flag)] for flags in lists]
    with_lists = ((*row[:3], labels) for row, labels in zip(rows, lists, strict=True))
    return with_lists if any(labels[1:] for labels in lists) else _merged(with_lists, changes)


def joined_classes(classes: Sequence[str]) -> list[str]:
    """Those that look like several labels in one cell."""
    known = set(classes)
    orders = collections.defaultdict(set)
    for parts in map(_OTHER_JOINTS.split, classes):
        orders[frozenset(parts)].add(tuple(parts))

    recombined = _recombined(classes)

    def is_joined(name: str) -> bool:
        parts = _OTHER_JOINTS.split(name)
        are_labels = known.issuperset(parts) or len(orders[frozenset(parts)]) > 1
        are_labels = are_labels or recombined.issuperset(parts)
        return bool(_JOINED.search(name)) or (len(parts) > 1 and are_labels)

    return list(filter(is_joined, classes))


def _recombined(classes: Sequence[str]) -> set[str]:
    """The words that recur among the classes, if those are free combinations of a few words.

    On a scale such as "very good", "very bad" and "good", a word that ends a name comes before no
    other. Names that describe their classes, and ranges, have more words than there are classes.
    """
    names = [list(filter(None, _OTHER_JOINTS.split(name))) for name in classes]
    counts = collections.Counter(word for name in names for word in set(name))
    leading = {word for name in names for word in name[:-1]}
    if len(counts) > len(names) or leading.isdisjoint(name[-1] for name in names if name[1:]):
        return set()
    return {word for word, count in counts.items() if count > 1}


def _listed(cell: Any, place: str) -> list[str] | None:
    """None for a plain value."""
    value = cell_value(cell)
    if _are_choices(value):
        value = [value]
    if isinstance(value, dict):
        return [name for name, flag in value.items() if _required_flag(flag, name, place)]
    if not isinstance(value, list):
        return None
    if holds_spans(value):
        raise UserError(f"{place}: the labels are spans of the text. Set `kind` to tag.")
    labels: list[Any] = []
    for item in value:
        chosen = item.get("choices", item) if isinstance(item, dict) else item
        is_list_of_choices = chosen is not item and isinstance(chosen, list)
        labels += chosen if is_list_of_choices else [chosen]
    return [as_text(label, "a label", place) for label in labels]


def _are_choices(value: Any) -> bool:
    """Whether it is Label Studio's object for several labels."""
    return isinstance(value, dict) and "choices" in value


def _flag(written: str) -> bool | None:
    return _FLAGS.get(re.sub(r"[.,]0*$", "", trimmed(written)).casefold())


def _required_flag(value: Any, name: str, place: str) -> bool:
    written = as_text(value, name, place)
    if (flag := _flag(written)) is None:
        raise UserError(f"{place}: '{shortened(name)}' is '{shortened(written)}'. Write 0 or 1.")
    return flag


def _are_multi_hot(places: Sequence[str], lists: Sequence[list[str]]) -> bool:
    """As transformers trains on them: a 0 or 1 for each label. The labels are their positions."""
    filled = [
        (place, [trimmed(value).casefold() for value in values])
        for place, values in zip(places, lists, strict=True)
        if any(map(trimmed, values))
    ]
    flags = [values for _, values in filled if _LISTED_FLAGS.issuperset(values)]
    vectors = [values for values in flags if values[1:]]
    if not vectors:
        return False
    [(size, count)] = collections.Counter(map(len, vectors)).most_common(1)
    if count == len(filled):
        return True
    # Lists such as [0, 1] and [1] hold the labels' numbers. Those never repeat within a list.
    is_certain = any(len(set(one)) < len(one) or _BOOLEANS.intersection(one) for one in vectors)
    if is_certain and (len(flags) == len(filled) or len(vectors) > len(filled) / 2):
        place = next(
            place for place, one in filled if len(one) != size or not _LISTED_FLAGS.issuperset(one)
        )
        raise UserError(
            f"{place}: expected {size} flags, as in other rows. Write a 0 or 1 for each label, or "
            "list the labels' names in every row."
        )
    return False


def _refuse_digit_flags(cells: dict[str, str]) -> None:
    """Cells such as 101 and 010 may be flags with nothing between them, or labels' codes."""
    filled = {place: digits for place, cell in cells.items() if (digits := trimmed(cell))}
    long = [place for place, digits in filled.items() if len(digits.removesuffix(".0")) > 1]
    if long and all(map(_ZEROS_AND_ONES.fullmatch, filled.values())):
        raise UserError(
            f"{long[0]}: '{shortened(filled[long[0]])}' may be one label's name, or a 0 or 1 for "
            "each label. Write flags as [1, 0, 1] or, if the cells are names, set "
            "`label_separator` to a mark such as ';'."
        )


def _only_separator(cells: dict[str, str]) -> str | None:
    first_places: dict[str, str] = {}
    for place, cell in cells.items():
        for match in _JOINED.finditer(cell):
            for mark in set(match[0]).intersection(_SEPARATORS):
                first_places.setdefault(mark, place)
    if len(first_places) > 1:
        first, second, *_ = sorted(first_places, key=_SEPARATORS.index)
        raise UserError(
            f"{first_places[second]}: the labels hold '{second}' here, and the file's also hold "
            f"'{first}'. Set `label_separator` to the one that stands between two labels."
        )
    return next(iter(first_places), None)


def _split(cell: str, separator: str | None) -> list[str]:
    cell = cell.strip()
    if re.fullmatch(r"\[[^][]*\]", cell):
        cell = cell[1:-1]
    return [label.strip() for label in (cell.split(separator) if separator else [cell])]


def _merged(rows: Iterable[LabelledText], changes: Changes) -> Iterator[LabelledText]:
    """Where no row has two labels, a text with several has a row for each."""
    by_text: dict[tuple[str, str | None], LabelledText] = {}
    for row in rows:
        place, text, pair, labels = row
        first = by_text.setdefault((text.strip(), pair and pair.strip()), row)
        if first is not row:
            first[3].extend(labels)
            changes.repair("rows_merged", place)
    return iter(by_text.values())
