"""CSV and TSV as people save them: any common separator, a title above the header, empty rows."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from flaxtok.data.formats import limits
from flaxtok.data.formats.changes import Changes
from flaxtok.data.formats.columns import (
    Row,
    find_columns,
    first_present,
    folded,
    is_blank,
    missing_column,
    naming_advice,
    numbered_columns,
)
from flaxtok.data.formats.text import read_lines
from flaxtok.errors import UserError

_SEPARATORS = ",\t;|؛"
_QUOTED_FIELD = re.compile(r'"(?:[^"]++|"")*+"')
_LINES_JUDGED_FOR_QUOTING = 10_000
_ROWS_THAT_SHOW_A_TABLE = 4
_SET_QUOTING = (
    "If a spreadsheet saved this file, set `quoting` to standard; "
    "if quotes are part of the text, set it to none."
)


def delimited_rows(
    path: Path,
    columns: Sequence[str],
    changes: Changes,
    *,
    is_csv: bool,
    encoding: str,
    quoting: str | None,
    header: bool,
) -> Iterator[Row]:
    lines = read_lines(path, encoding)
    head = list(itertools.islice(lines, _LINES_JUDGED_FOR_QUOTING))
    if is_blank(head):
        raise UserError(f"{path} is empty.")
    expected = "," if is_csv else "\t"
    separators = [expected, *_SEPARATORS.replace(expected, "")]
    if header:
        start, separator = _find_header(path, head, columns, separators)
    else:
        start, separator = 0, _steadiest_separator(head, separators)
    changes.skip("rows_above_header", sum(1 for line in head[:start] if line.strip()))
    is_plain_tsv = not is_csv and separator == "\t"
    is_quoted = quoting == "standard" or (not quoting and not is_plain_tsv)
    if not quoting and not is_quoted:
        refuse_plainly_quoted(path, head[start:], start + 1)

    body = itertools.chain(head[start:], lines)
    names: list[str] | None = None
    picks: list[int] = []
    width, follows_gap = 0, False
    for number, fields in _split(path, body, start + 1, separator, is_quoted):
        place = f"{path}, line {number}"
        if is_blank(fields):
            follows_gap = True
            changes.skip("empty_rows")
            continue
        if not width:
            width = len(fields)
            if header:
                names, picks = fields, _header_columns(fields, columns, place)
                # Separators at the end of the header add no columns.
                width = max(index for index, name in enumerate(names) if name.strip()) + 1
                continue
            picks = numbered_columns(columns, width, place)
        if fields == names and width > 1:
            changes.skip("repeated_headers")
            continue
        surplus = fields[len(names) if names else width :]
        if len(fields) < width or not is_blank(surplus):
            raise _ragged(place, len(fields), width, is_quoted)
        yield Row(place, tuple(fields[pick] for pick in picks), follows_gap)
        follows_gap = False


def delimited_top(path: Path, encoding: str) -> Iterator[list[str]]:
    """The fields of each line that could be the header, at each separator."""
    for line in itertools.islice(read_lines(path, encoding), limits.ROWS_ABOVE_HEADER + 1):
        yield from (_fields(line, separator) for separator in _SEPARATORS)


def starts_a_table(start: str, column: str) -> bool:
    """Whether the start of a text file has a header with `column` and at least one other."""
    lines = (line for line in start.split("\n") if line.strip())
    judged = itertools.islice(lines, limits.ROWS_ABOVE_HEADER + _ROWS_THAT_SHOW_A_TABLE)
    rows = [re.split("[\t,;]", line) for line in judged]
    candidates = range(min(len(rows), limits.ROWS_ABOVE_HEADER))
    return any(_is_header(rows, number, column) for number in candidates)


def _is_header(rows: list[list[str]], number: int, column: str) -> bool:
    row, below = rows[number], rows[number + 1 :][:_ROWS_THAT_SHOW_A_TABLE]
    if len(row) < 2 or not first_present([cell.strip(' "') for cell in row], [column]):
        return False
    if column != "text" or not number:
        return True
    # Prose may have the word "text" between commas, but the lines below it are not all as wide.
    return bool(below) and all(len(other) >= len(row) for other in below)


def _fields(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []


def _find_header(
    path: Path, head: list[str], columns: Sequence[str], separators: list[str]
) -> tuple[int, str]:
    """The first line that names every wanted column, and the separator at which it does."""
    wanted = {folded(column) for column in columns}
    candidates = []
    for index, line in enumerate(head[: limits.ROWS_ABOVE_HEADER + 1]):
        for separator in separators:
            names = _fields(line, separator)
            if find_columns(names, columns, f"{path}, line {index + 1}") is not None:
                return index, separator
            matches = len(wanted & {folded(name) for name in names})
            candidates.append((matches, sum(1 for name in names if name.strip()) > 1, names))
    likeliest = max(candidates, key=lambda candidate: candidate[:2])[2]
    advice = f"{naming_advice(columns)} If there is no header row, set `header` to false."
    raise missing_column(likeliest, columns, str(path), advice)


def _header_columns(names: list[str], columns: Sequence[str], place: str) -> list[int]:
    picks = find_columns(names, columns, place)
    if picks is None:
        raise missing_column(names, columns, place, _SET_QUOTING)
    return picks


def _steadiest_separator(head: list[str], separators: list[str]) -> str:
    """Without a header: the first separator that the opening lines all contain."""
    lines = [line for line in head[: limits.ROWS_ABOVE_HEADER] if line.strip()]
    return next((mark for mark in separators if all(mark in line for line in lines)), separators[0])


def refuse_plainly_quoted(path: Path, lines: list[str], first_number: int) -> None:
    """TSV has no quoting, but spreadsheets add it. Only the user can say which this file is."""
    suspect_line, quoted_lines = None, []
    for number, line in enumerate(lines, first_number):
        with_quotes = [field for field in line.split("\t") if '"' in field]
        if not all(_QUOTED_FIELD.fullmatch(field) for field in with_quotes):
            return  # A spreadsheet would have escaped this quote, so quotes are text here.
        if with_quotes:
            quoted_lines.append(number)
        if suspect_line is None and any(set(field[1:-1]) & set('",;') for field in with_quotes):
            suspect_line = number
    rows = sum(1 for line in lines if line.strip())
    if suspect_line is None and quoted_lines and len(quoted_lines) >= max(rows - 1, 2):
        suspect_line = quoted_lines[0]
    if suspect_line is not None:
        raise UserError(
            f"{path}, line {suspect_line}: a field is wrapped in quotes. {_SET_QUOTING}"
        )


def _split(
    path: Path, lines: Iterable[str], first_number: int, separator: str, is_quoted: bool
) -> Iterator[tuple[int, list[str]]]:
    """Each record's first line number and its fields."""
    if not is_quoted:
        yield from enumerate((line.split(separator) for line in lines), first_number)
        return
    reader = csv.reader(
        (line + "\n" for line in lines), delimiter=separator, skipinitialspace=True, strict=True
    )
    number = first_number
    try:
        while (fields := _next_record(reader)) is not None:
            yield number, fields
            number = first_number + reader.line_num
    except csv.Error as error:
        if "limit" in str(error):
            raise UserError(
                f"{path}, line {number}: a field is over the limit of "
                f"{limits.FIELD_CHARACTERS:,} characters. Look for a quote that is never closed."
            ) from None
        raise UserError(
            f"{path}, line {number}: a quote is not closed where its field ends. Double the quotes "
            "inside a field or, if all quotes are part of the text, set `quoting` to none."
        ) from None


def _next_record(reader: Iterator[list[str]]) -> list[str] | None:
    """csv's limit on a field is process-wide, so it is raised only while a record is parsed."""
    earlier = csv.field_size_limit(limits.FIELD_CHARACTERS)
    try:
        return next(reader, None)
    finally:
        csv.field_size_limit(earlier)


def _ragged(place: str, found: int, expected: int, is_quoted: bool) -> UserError:
    if not is_quoted:
        remedy = f"Look for a stray separator or line break. {_SET_QUOTING}"
    elif found > expected:
        remedy = "Put quotes around a text that contains the separator."
    else:
        remedy = "Complete the row or remove it."
    fields = "1 field" if found == 1 else f"{found} fields"
    return UserError(f"{place}: {fields} where {expected} were expected. {remedy}")
