"""A table as the floats of a plain LaTeX article, each of which fits one page."""

import dataclasses
from collections.abc import Iterator

from flaxtok.report.document import Table
from flaxtok.report.fitting import Lines, Panel, panels

# For `\footnotesize` type in the article class at 10, 11 or 12 points.
_PAGE_WIDTH, COLUMN_GAP = 38.5, 0.9
_PAGE_LINES = 39
_CAPTION_LINE_LENGTH = 60
_LINES_FOR_RULES = 2

_Row = list[Lines]


@dataclasses.dataclass(frozen=True)
class Tabular:
    text_columns: int
    head: _Row
    rows: list[_Row]
    footer: list[_Row]

    @property
    def height(self) -> int:
        return _LINES_FOR_RULES + sum(map(_height, [self.head, *self.rows, *self.footer]))


def floats(table: Table) -> list[list[Tabular]]:
    room = _PAGE_LINES - len(table.title + table.caption) // _CAPTION_LINE_LENGTH
    pages: list[list[Tabular]] = [[]]
    for panel in panels(table, _PAGE_WIDTH, COLUMN_GAP):
        for tabular in _tabulars(panel, room):
            if pages[-1] and sum(each.height for each in [*pages[-1], tabular]) > room:
                pages.append([])
            pages[-1].append(tabular)
    return pages


def _tabulars(panel: Panel, room: int) -> Iterator[Tabular]:
    table = panel.table
    empty = Tabular(table.text_columns, panel.lines(table.columns), [], [])
    rows: list[_Row] = []
    footer: list[_Row] = []
    used = empty.height
    for place, row in enumerate(map(panel.lines, [*table.rows, *table.footer])):
        if used > empty.height and used + _height(row) > room:
            yield dataclasses.replace(empty, rows=rows, footer=footer)
            rows, footer, used = [], [], empty.height
        (rows if place < len(table.rows) else footer).append(row)
        used += _height(row)
    yield dataclasses.replace(empty, rows=rows, footer=footer)


def _height(row: _Row) -> int:
    return max(map(len, row))
