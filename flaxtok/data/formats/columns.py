"""How a wanted column is found among a file's names, and how its values become text."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from flaxtok.data.formats import limits
from flaxtok.errors import UserError, suggestion

MOST_COLUMN_DIGITS = 6
"""Checked before a column's number is parsed, since `int` raises on thousands of digits."""
_MARKS = "\u061c\u200b\u200c\u200d\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2060\ufeff"
_PADDING = _MARKS + "\u2066\u2067\u2068\u2069 \t\r\n\u00a0\u2009\u202f\u3000"
_NAME_NOISE = re.compile(rf"[\s_\-{_PADDING}]+")
_MOST_NAMES_SHOWN = 20


class Row(NamedTuple):
    """The wanted values of one record, as the source typed them. A missing one is None."""

    place: str
    values: tuple[Any, ...]
    follows_gap: bool = False
    """An empty row came before it, which ends a sentence in a table with a word a row."""


def trimmed(label: str) -> str:
    """Without the spaces and direction marks at its ends, and with letters composed."""
    return unicodedata.normalize("NFC", label.strip().strip(_PADDING))


def folded(name: str) -> str:
    """What two spellings of one column name have in common."""
    return _NAME_NOISE.sub("", unicodedata.normalize("NFKC", name)).casefold()


def shortened(text: str, length: int = 40) -> str:
    """Text from a file, fit to be quoted in a one-line message."""
    text = "".join(letter if letter.isprintable() else " " for letter in text[: length + 1])
    return text if len(text) <= length else text[:length] + "..."


def find_columns(names: Sequence[str], columns: Sequence[str], place: str) -> list[int] | None:
    """Where each of `columns` is in `names`, or None if one is absent."""
    folded_names = [folded(name) for name in names]
    if not all(folded(column) in folded_names for column in columns):
        return None
    found = []
    for column in columns:
        matches = [index for index, name in enumerate(names) if name == column] or [
            index for index, name in enumerate(folded_names) if name == folded(column)
        ]
        if len(matches) > 1:
            raise UserError(f"{place}: {len(matches)} columns are named '{column}'. Rename one.")
        found.append(matches[0])
    return found


def first_present(names: Iterable[str], choices: Iterable[str]) -> str | None:
    """The first of `choices` that is among `names`, in any spelling."""
    present = {folded(name) for name in names}
    return next((choice for choice in choices if folded(choice) in present), None)


def require_columns(names: Sequence[str], columns: Sequence[str], place: str) -> list[int]:
    found = find_columns(names, columns, place)
    if found is None:
        raise missing_column(names, columns, place)
    return found


def naming_advice(columns: Sequence[str]) -> str:
    settings = {1: "`text`", 2: "`text` and `label`"}.get(
        len(columns), "`text`, `pair` and `label`"
    )
    return f"Name the {'column' if len(columns) == 1 else 'columns'} with {settings}."


def missing_column(
    names: Sequence[str], columns: Sequence[str], place: str, advice: str = ""
) -> UserError:
    advice = advice or naming_advice(columns)
    present = {folded(name) for name in names}
    missing = next(column for column in columns if folded(column) not in present)
    shown = [shortened(name) for name in names[:_MOST_NAMES_SHOWN] if name.strip()]
    nearest = suggestion(missing, shown)
    hint = f" {nearest}" if nearest.startswith("Did") else ""
    found = ", ".join(shown) or "none"
    return UserError(f"{place}: no column '{missing}'. Columns found: {found}.{hint} {advice}")


def numbered_columns(columns: Sequence[str], width: int, place: str) -> list[int]:
    """The positions of columns that are given by their number, from 1."""
    for column in columns:
        if (
            not column.isdecimal()
            or len(column) > MOST_COLUMN_DIGITS
            or not 1 <= int(column) <= width
        ):
            raise UserError(
                f"{place}: no column '{column}'. Columns have no names here, only numbers from 1 "
                f"to {width}. {naming_advice(columns)}"
            )
    return [int(column) - 1 for column in columns]


def as_text(value: Any, column: str, place: str) -> str:
    """One value as the text that a CSV file would hold. A missing value is empty."""
    if isinstance(value, bytes):
        value = value.decode(errors="surrogateescape")
    if isinstance(value, str):
        if len(value) > limits.FIELD_CHARACTERS:
            raise UserError(
                f"{place}: '{column}' is over the limit of {limits.FIELD_CHARACTERS:,} characters."
            )
        try:
            value.encode()
        except UnicodeEncodeError:
            raise UserError(f"{place}: '{column}' is not valid Unicode text.") from None
        return value
    if isinstance(value, list | dict):
        raise UserError(f"{place}: '{column}' holds several values where one was expected.")
    if value is None or value != value:  # Only NaN differs from itself.
        return ""
    # A whole number is stored as a float by spreadsheets, and by any column with a gap in it.
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def is_missing(value: Any) -> bool:
    """Whether it is None, NaN or blank text. An empty list is a value."""
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, float) and math.isnan(value))


def is_blank(fields: Sequence[str]) -> bool:
    return not any(field.strip() for field in fields)
