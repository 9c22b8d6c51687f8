"""Lays out the tables of a study with many arms: arms are rows, and a grid's factors columns.

Sections write their tables as suits a few arms with short names, and need not know of this.
"""

import dataclasses
from collections.abc import Sequence

from flaxtok.report.arm_names import factors
from flaxtok.report.document import (
    MISSING,
    Block,
    Document,
    Entry,
    Folded,
    Row,
    Section,
    Table,
    entry_of,
)

_MOST_ARMS_ACROSS = 6
_MOST_ROWS_UNFOLDED = 15
_Arms = dict[str, Entry]
"""By each way in which a table may name the arm."""


def arranged(document: Document, labels: Sequence[Entry]) -> Document:
    """`labels` has each arm's name, with any note that follows it."""
    is_grid = any(factors(label.text)[1] for label in labels)
    if not is_grid and len(labels) <= _MOST_ARMS_ACROSS:
        return document
    arms = {name: label for label in labels for name in (label.text, str(label))}
    sections = [
        Section(section.title, _folded([_arranged(block, arms) for block in section.blocks]))
        for section in document.sections
    ]
    return dataclasses.replace(document, sections=sections)


def _folded(blocks: Sequence[Block]) -> list[Block]:
    """Of a section's long tables, only the first is shown unasked."""
    kept, long_tables = [], 0
    for block in blocks:
        if isinstance(block, Table) and len(block.rows) > _MOST_ROWS_UNFOLDED:
            long_tables += 1
            block = Folded(block.title, [block]) if long_tables > 1 else block
        kept.append(block)
    return kept


def _arranged(block: Block, arms: _Arms) -> Block:
    if isinstance(block, Folded):
        return Folded(block.title, [_arranged(inner, arms) for inner in block.blocks])
    if not isinstance(block, Table) or not block.rows:
        return block
    has_arms_across = any(column in arms for column in block.columns[block.name_columns :])
    if has_arms_across and not _lists_arms(block, 0, arms):
        block = _turned(block, arms)
    # A table of settings spells the factors out already, and one of pairs has no room for them.
    if block.has_numbers and _lists_arms(block, 0, arms) and not _lists_arms(block, 1, arms):
        return _with_factor_columns(block, arms)
    return block


def _lists_arms(table: Table, column: int, arms: _Arms) -> bool:
    return all(entry_of(row[column]).text in arms for row in table.rows)


def _turned(table: Table, arms: _Arms) -> Table:
    """Columns that are not an arm's, such as a baseline's, become the footer."""
    heads, *lines = zip(table.columns, *table.rows, *table.footer, strict=True)
    columns = ["Arm", *map(str, heads[1:])]
    return dataclasses.replace(
        table,
        columns=columns,
        rows=[[arms[name], *cells] for name, *cells in lines if name in arms],
        footer=[line for line in lines if line[0] not in arms],
        text_columns=1 if table.has_numbers else len(columns),
    )


def _with_factor_columns(table: Table, arms: _Arms) -> Table:
    parsed = {name: factors(name) for name in (entry_of(row[0]).text for row in table.rows)}
    keys = list(dict.fromkeys(key for _, values in parsed.values() for key in values))
    # A grid over the study's own settings has no entries, and so nothing for the first column.
    first = 0 if table.footer or any(entry for entry, _ in parsed.values()) else 1

    def spread(row: Row) -> Row:
        head = entry_of(row[0])
        if head.text not in arms:
            return [head, *[""] * len(keys), *row[1:]]
        entry, values = parsed[head.text]
        cells = [values.get(key, MISSING) for key in keys]
        return [dataclasses.replace(head, text=entry), *cells, *row[1:]][first:]

    return dataclasses.replace(
        table,
        columns=[table.columns[0], *keys, *table.columns[1:]][first:],
        rows=list(map(spread, table.rows)),
        footer=list(map(spread, table.footer)),
        text_columns=table.text_columns + len(keys) - first,
    )
