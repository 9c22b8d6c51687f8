"""HTML for a notebook. `Markup.format` escapes what it is given, so users' text stays text."""

import unicodedata
from collections.abc import Iterable, Sequence

from markupsafe import Markup

from flaxtok.report.document import is_right_to_left

# Jupyter would typeset whatever lies between two dollar signs.
_FRAME = Markup('<div class="tex2jax_ignore mathjax_ignore">{}</div>')
_PIECE = Markup(
    '<span dir="{}" style="display:inline-block;white-space:pre;margin:2px;padding:0 4px;'
    'border:1px solid #8888;border-radius:4px">{}</span>'
)
_MARKS = {"ltr": Markup("&lrm;"), "rtl": Markup("&rlm;")}


def html(*parts: Markup) -> str:
    return str(_FRAME.format(Markup().join(parts)))


def title(kind: str, name: object) -> Markup:
    return Markup("<p><b>{}</b> <bdi>{}</bdi></p>").format(kind, name)


def paragraphs(sentences: Iterable[str]) -> Markup:
    return _each("<p>{}</p>", sentences)


def table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> Markup:
    head = _each("<th><bdi>{}</bdi></th>", columns)
    body = _each("<tr>{}</tr>", (_each("<td><bdi>{}</bdi></td>", row) for row in rows))
    return Markup("<table><thead><tr>{}</tr></thead><tbody>{}</tbody></table>").format(head, body)


def pieces(entries: Sequence[str], text: str) -> Markup:
    """A box for each entry, laid out in the direction of `text`."""
    direction = "rtl" if is_right_to_left(text) else "ltr"
    line = Markup('<div dir="{}" style="text-align:start;font-size:1.15em">{}</div>')
    return line.format(direction, Markup().join(_box(entry, direction) for entry in entries))


def _box(entry: str, line_direction: str) -> Markup:
    """A box has no direction of its own. Marks give it one, or 2024 in Arabic would read 4202."""
    classes = set(map(unicodedata.bidirectional, entry))
    if classes & {"R", "AL"}:
        direction = "rtl"
    elif classes & {"L", "EN", "AN"}:
        direction = "ltr"
    else:
        return _PIECE.format(line_direction, entry)
    return _MARKS[direction] + _PIECE.format(direction, entry) + _MARKS[direction]


def _each(template: str, values: Iterable[object]) -> Markup:
    return Markup().join(Markup(template).format(value) for value in values)
