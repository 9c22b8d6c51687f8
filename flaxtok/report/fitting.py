"""Fits a table to a page: cells are broken into lines, and a wide table is cut into panels.

Widths are in ems of Computer Modern, and err on the wide side.
"""

import dataclasses
import re
import unicodedata
from collections.abc import Iterator, Sequence

from flaxtok.report.arm_names import parts
from flaxtok.report.document import Entry, Row, Table, entry_of

_LETTERS = {
    "ijl.,:;!' ": 0.32,
    "frt()-_": 0.42,
    "0123456789–†aceosz": 0.51,
    "mM%@&": 0.92,
    "W": 1.03,
}
_WIDTH_OF = {letter: width for letters, width in _LETTERS.items() for letter in letters}
_BOLD, _NOTE = 1.16, 0.94
_WIDEST_TEXTS, _WIDEST_NUMBER, _NARROWEST = (22, 14), 13, 2
# Where a line may break, best first. The last two keep a number whole for as long as they can.
_BREAKS = (r"(?<=[_=+/:-])(?<!\de-)", r"(?<![\d.])|(?![\d.])", r"")

Lines = list[Entry]


@dataclasses.dataclass(frozen=True)
class Panel:
    """Some of a table's columns, after those that name its rows."""

    table: Table
    widths: Sequence[float]

    def lines(self, row: Row) -> list[Lines]:
        return [_lines(entry_of(cell), most) for cell, most in zip(row, self.widths, strict=True)]


def panels(table: Table, page: float, gap: float) -> list[Panel]:
    """As few as fit the page's width, with `gap` between columns. Text wraps sooner to save one."""
    choices = (_column_widths(table, page, gap, widest) for widest in _WIDEST_TEXTS)
    return min((_panels(table, widths, page, gap) for widths in choices), key=len)


def _panels(table: Table, widths: Sequence[float], page: float, gap: float) -> list[Panel]:
    named = table.name_columns
    room = page - sum(width + gap for width in widths[:named])
    groups: list[list[int]] = [[]]
    for column in range(named, len(widths)):
        if groups[-1] and sum(widths[each] + gap for each in [*groups[-1], column]) > room:
            groups.append([])
        groups[-1].append(column)
    return [_panel(table, [*range(named), *group], widths) for group in groups]


def _panel(table: Table, kept: list[int], widths: Sequence[float]) -> Panel:
    def cut(rows: Sequence[Row]) -> list[Row]:
        return [[row[column] for column in kept] for row in rows]

    part = dataclasses.replace(
        table,
        columns=[table.columns[column] for column in kept],
        rows=cut(table.rows),
        footer=cut(table.footer),
        text_columns=sum(column < table.text_columns for column in kept),
    )
    return Panel(part, [widths[column] for column in kept])


def _column_widths(table: Table, page: float, gap: float, widest_text: float) -> list[float]:
    """The widest columns give way until the names and any one other column fit the page."""
    wanted = []
    for place, (head, *cells) in enumerate(
        zip(table.columns, *table.rows, *table.footer, strict=True)
    ):
        widest = max(
            [*map(_entry_width, map(entry_of, cells)), *map(_width, _words(str(head)))] or [0]
        )
        wanted.append(min(widest, widest_text if place < table.text_columns else _WIDEST_NUMBER))
    named = table.name_columns
    needed = [*wanted[:named], max(wanted[named:], default=0)]
    most = widest_text
    while most > _NARROWEST and sum(min(width, most) + gap for width in needed) > page:
        most -= 0.5
    return [min(width, most) for width in wanted]


def _lines(entry: Entry, most: float) -> Lines:
    if _entry_width(entry) <= most:
        return [entry]
    texts = wrapped(entry.text, most / (_BOLD if entry.strong else 1))
    notes = wrapped(entry.note, most / _NOTE)
    return [*(Entry(text, "", entry.strong) for text in texts), *(Entry("", n) for n in notes)]


def wrapped(text: str, most: float) -> list[str]:
    """Lines break between words and between a name's factors, and elsewhere only if they must."""
    lines: list[str] = []
    for piece in (piece for word in _words(text) for piece in _pieces(word, most, _BREAKS)):
        if lines and _width((lines[-1] + piece).rstrip()) <= most:
            lines[-1] += piece
        else:
            lines.append(piece)
    return [line.rstrip() for line in lines]


def _words(text: str) -> list[str]:
    return [part for word in re.findall(r"\S+\s*", text) for part in parts(word)]


def _pieces(word: str, most: float, breaks: Sequence[str]) -> Iterator[str]:
    if _width(word.rstrip()) <= most or not breaks:
        yield word
    else:
        for piece in filter(None, re.split(breaks[0], word)):
            yield from _pieces(piece, most, breaks[1:])


def _entry_width(entry: Entry) -> float:
    note = _NOTE * _width(f" {entry.note}") if entry.note else 0
    return _width(entry.text) * (_BOLD if entry.strong else 1) + note


def _width(text: str) -> float:
    return sum(_WIDTH_OF.get(letter) or _other_width(letter) for letter in text)


def _other_width(letter: str) -> float:
    if unicodedata.east_asian_width(letter) == "W" or letter in "…—":
        return 1
    return 0.56 if letter.islower() and letter != "w" else 0.79
