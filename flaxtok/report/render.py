"""A document as HTML, Markdown and LaTeX, in each of which a user's text stays text."""

import base64
import functools
import re

import jinja2
from markupsafe import Markup, escape

from flaxtok.report import arm_names, latex_pages
from flaxtok.report.document import Document, Table, entry_of, is_right_to_left
from flaxtok.report.fitting import panels

# In the ems of `fitting`: what a laptop's page holds, and in smaller type a sheet of A4 or Letter.
_PAGE_WIDTH, _COLUMN_GAP = 66, 1.1

# An underscore inside a word is no markup, and neither is a sign before a number.
_MARKDOWN_SPECIAL = re.compile(
    r"[\\`*\[\]|~$#{}]|(?<![^\W_])_|_(?![^\W_])|^[-+=](?!\d)|:(?=//)|(?<=www)\."
)
_MARKDOWN_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        # After a row's end, either would be read as an argument of `\\`.
        "[": "{[}",
        "*": "{*}",
        "±": r"$\pm$",
        "−": "$-$",
        "×": r"$\times$",
        "†": r"$\dagger$",  # The text symbol may come from a bitmap font.
        "–": "--",
        "\u2068": "",
        "\u2069": "",
    }
)


def html(document: Document) -> str:
    return _template("report.html.jinja").render(document=document)


def markdown(document: Document) -> str:
    return _template("report.md.jinja").render(document=document).rstrip() + "\n"


def latex(table: Table) -> str:
    floats, gap = latex_pages.floats(table), latex_pages.COLUMN_GAP
    return _template("table.tex.jinja").render(table=table, floats=floats, gap=gap)


def _page_wide(table: Table) -> list[Table]:
    return [panel.table for panel in panels(table, _PAGE_WIDTH, _COLUMN_GAP)]


def _prose(text: str) -> Markup:
    """A grid's long names may break between their factors, and so need not break in a number."""
    escaped = "<wbr>".join(map(escape, arm_names.parts(text)))
    return Markup(re.sub(r"\de-\d+", r'<span class="whole">\g<0></span>', escaped))


def _one_line(text: str) -> str:
    return " ".join(re.sub(r"[\x00-\x1f\x7f]", " ", text).split())


def _markdown_text(text: str) -> str:
    escaped = _MARKDOWN_SPECIAL.sub(lambda match: "\\" + match[0], _one_line(text))
    escaped = re.sub(r"^(\d+)([.)])(?= |$)", r"\1\\\2", escaped)
    return escaped.translate(_MARKDOWN_ENTITIES)


@functools.cache
def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("flaxtok.report"),
        autoescape=jinja2.select_autoescape(["html.jinja"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "kind": lambda block: type(block).__name__,
        "entry": entry_of,
        "panels": _page_wide,
        "parts": arm_names.parts,
        "prose": _prose,
        "anchor": lambda title: re.sub(r"\W+", "-", title.lower()),
        "base64": lambda content: base64.b64encode(content).decode(),
        "direction": lambda text: "rtl" if is_right_to_left(text) else "ltr",
        "md": _markdown_text,
        "tex": lambda text: _one_line(text).translate(_LATEX),
    }
    return environment.get_template(name)
