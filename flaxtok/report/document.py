"""What a report is made of. Every string is plain text: only the templates add markup."""

import dataclasses
import unicodedata
from collections.abc import Iterable, Sequence

MISSING = "–"


@dataclasses.dataclass(frozen=True)
class Entry:
    """A table cell, with a quieter `note` after its text."""

    text: str
    note: str = ""
    strong: bool = False

    def __str__(self) -> str:
        return f"{self.text} {self.note}".strip()


Row = Sequence[Entry | str]


def entry_of(cell: Entry | str) -> Entry:
    return cell if isinstance(cell, Entry) else Entry(cell)


@dataclasses.dataclass(frozen=True)
class Table:
    file_name: str
    """The name of its LaTeX file, or empty if it gets none."""
    title: str
    columns: Sequence[str]
    rows: Sequence[Row]
    caption: str = ""
    text_columns: int = 1
    """The columns after these hold numbers."""
    footer: Sequence[Row] = ()

    @property
    def has_numbers(self) -> bool:
        return self.text_columns < len(self.columns)

    @property
    def name_columns(self) -> int:
        """The first columns, which say what a row is about."""
        return self.text_columns if self.has_numbers else 1


@dataclasses.dataclass(frozen=True)
class Picture:
    file_name: str
    caption: str
    svg: bytes
    pdf: bytes


@dataclasses.dataclass(frozen=True)
class Gallery:
    pictures: Sequence[Picture]


@dataclasses.dataclass(frozen=True)
class Text:
    text: str
    is_caution: bool = False


@dataclasses.dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclasses.dataclass(frozen=True)
class Links:
    files: Sequence[tuple[str, str]]
    """Each file's name in the run's folder, and what it holds. No user chooses these names."""


@dataclasses.dataclass(frozen=True)
class Code:
    text: str


@dataclasses.dataclass(frozen=True)
class Segmented:
    sentence: str
    arms: Sequence[tuple[str, int, list[list[Entry]]]]
    """Each arm's name, its count of tokens, and the words as lists of pieces."""


@dataclasses.dataclass(frozen=True)
class Disagreement:
    task: str
    texts: Sequence[str]
    gold: str
    answers: Sequence[tuple[str, str, bool]]
    """The arms that gave an answer, the answer, and whether it is the gold one."""


@dataclasses.dataclass(frozen=True)
class Folded:
    """Detail that the page hides until it is asked for."""

    title: str
    blocks: Sequence["Block"]


Block = Table | Gallery | Text | Bullets | Links | Code | Segmented | Disagreement | Folded


@dataclasses.dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclasses.dataclass(frozen=True)
class Document:
    title: str
    subtitle: str
    verdict: Sequence[str]
    sections: Sequence[Section]
    evidence: Sequence[Block] = ()
    """Shown beside the verdict: its one figure."""
    doubts: Sequence[str] = ()
    """What could make the verdict wrong."""


def number(value: float | None, digits: int = 1, signed: bool = False) -> str:
    if value is None:
        return MISSING
    return f"{value:{'+' if signed else ''}z,.{digits}f}".replace("-", "−")


def percent(share: float | None, digits: int = 1) -> str:
    return MISSING if share is None else f"{number(100 * share, digits)}%"


def magnitude(value: float | None) -> str:
    """A large count to three figures, as in 4.39 M."""
    if value is None:
        return MISSING
    rounded = float(f"{value:.3g}")
    for power, prefix in zip(range(21, 0, -3), "ZEPTGMk", strict=True):
        if rounded >= 10**power:
            return f"{rounded / 10**power:g} {prefix}"
    return f"{rounded:g}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return MISSING
    if seconds >= 5400:
        return f"{seconds / 3600:,.1f} h"
    if seconds >= 90:
        return f"{seconds / 60:,.1f} min"
    return f"{seconds:,.1f} s"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def is_right_to_left(text: str) -> bool:
    """By the majority of its letters, since a tweet often opens with a Latin name."""
    directions = [unicodedata.bidirectional(character) for character in text]
    return directions.count("R") + directions.count("AL") > directions.count("L")


def named(name: str) -> str:
    """A name for an English sentence. Right-to-left text is isolated, to keep the word order."""
    has_rtl = any(unicodedata.bidirectional(character) in ("R", "AL") for character in name)
    return f"\u2068{name}\u2069" if has_rtl else name


def listed(names: Iterable[str], most: int = 6) -> str:
    """`a, b and c`, or the first few and a count of the rest."""
    items = [named(name) for name in names]
    if len(items) > most:
        items[most - 1 :] = [f"{len(items) - most + 1} others"]
    if len(items) < 2:
        return "".join(items)
    return f"{', '.join(items[:-1])} and {items[-1]}"
