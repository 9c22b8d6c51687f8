"""A plot for each analysis, and the figure style that they share with the report.

From 3.11 matplotlib shapes and orders Arabic itself, so text is passed to it unchanged.
"""

import contextlib
import io
import itertools
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from flaxtok.console import warn
from flaxtok.errors import UserError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure

    from flaxtok.analysis.embeddings import Point, Projection
    from flaxtok.analysis.morphology import MorphologyScores
    from flaxtok.analysis.probe import ProbeCurve
    from flaxtok.analysis.robustness import Robustness
    from flaxtok.analysis.tokens import TokenStatistics

# Okabe and Ito's colours, which stay distinct under colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
_MARKERS = "os^DvPX*"
_VARIANTS = (("-", "full"), ("--", "none"), (":", "left"))
_HATCHES = ("", "////", "....", "xxxx", "\\\\\\\\", "||||", "++++", "oo")
DISTINCT_LOOKS = len(_MARKERS) * len(_VARIANTS)
_FILE_TYPES = (".png", ".svg", ".pdf")
# DejaVu Sans comes with matplotlib and has Arabic. The others are used where installed.
_FALLBACK_FONTS = ("Noto Sans Arabic", "Noto Sans CJK JP", "Hiragino Sans", "Yu Gothic")
_STYLE = {
    "text.parse_math": False,  # a dollar sign in a user's text is a dollar sign
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "savefig.dpi": 160,
    "pdf.fonttype": 42,  # Publishers refuse matplotlib's default, Type 3.
    "svg.fonttype": "path",
    "svg.hashsalt": "flaxtok",
}


@contextlib.contextmanager
def figure(width: float = 7.0, height: float = 4.0) -> Iterator["Figure"]:
    """An empty figure, in inches. Draw and save it inside the block, where the style holds."""
    import matplotlib.style
    from matplotlib.figure import Figure
    from matplotlib.font_manager import fontManager
    from matplotlib.rcsetup import cycler

    installed = set(fontManager.get_font_names())
    fonts = ["DejaVu Sans", *(name for name in _FALLBACK_FONTS if name in installed)]
    cycle = cycler(linestyle=["-", "--", ":"]) * cycler(color=COLOURS)
    style: dict[str, Any] = {**_STYLE, "font.family": fonts, "axes.prop_cycle": cycle}
    with matplotlib.style.context(["default", style]):
        yield Figure(figsize=(width, height), layout="constrained")


def look(place: int) -> dict[str, Any]:
    """The style of the series at this place. Series differ in more than colour, for print."""
    variant, first = divmod(place, len(_MARKERS))
    line, fill = _VARIANTS[variant % len(_VARIANTS)]
    return {
        "color": COLOURS[first],
        "marker": _MARKERS[first],
        "linestyle": line,
        "fillstyle": fill,
    }


def plain_numbers(axis: "Axis") -> None:
    """Label a logarithmic axis with plain numbers: powers of ten need mathtext, which is off."""
    from matplotlib import ticker

    axis.set_major_formatter(ticker.StrMethodFormatter("{x:,.10g}"))
    axis.set_minor_formatter(ticker.NullFormatter())


def check_figure_path(path: Path) -> None:
    if path.suffix.lower() not in _FILE_TYPES:
        raise UserError(f"{path}: a plot's file name must end in {', '.join(_FILE_TYPES)}.")


def save_figure(drawn: "Figure", path: Path) -> None:
    check_figure_path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    _render(drawn, path, path.suffix.lower()[1:])


def svg_text(drawn: "Figure") -> str:
    """An `<svg>` element for a web page. Letters are outlines, so it needs no font."""
    buffer = io.StringIO()
    _render(drawn, buffer, "svg")
    document = buffer.getvalue()
    return document[document.index("<svg") :]


def _render(drawn: "Figure", target: Path | io.StringIO, file_type: str) -> None:
    undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(file_type)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        drawn.savefig(target, format=file_type, metadata=undated)
    missing = {str(each.message) for each in caught if "missing from font" in str(each.message)}
    if missing:
        warn(f"No installed font has {len(missing)} of the plot's characters; boxes are shown.")


def plot_tokens(results: Mapping[str, "TokenStatistics"], path: Path) -> None:
    """The long tail of frequencies, and tokens per word in each file."""
    files = list(next(iter(results.values()))["by_file"])
    with figure(10, _height(len(files), len(results))) as drawn:
        tail, lengths = drawn.subplots(1, 2)
        for place, result in enumerate(results.values()):
            curve = result["frequency_curve"]
            tail.plot(curve["rank"], curve["count"], **look(place), markevery=0.15)
        tail.set(yscale="log", xlabel="Entry, by rank", ylabel="Occurrences")
        plain_numbers(tail.yaxis)
        rows = [
            [each["by_file"][file]["tokens_per_word"] or 0 for file in files]
            for each in results.values()
        ]
        _bars(lengths, files, rows, "Tokens per word", "{:.2f}")
        both = list(zip(lengths.containers, tail.get_lines(), strict=True))
        _legend(drawn, both, list(results))
        save_figure(drawn, path)


def plot_morphology(
    results_by_gold: Mapping[str, Mapping[str, "MorphologyScores"]], path: Path
) -> None:
    golds, names = list(results_by_gold), list(next(iter(results_by_gold.values())))
    titles = {"full_match": "Full match", "term_match": "Term match", "boundary_f1": "Boundary F1"}
    with figure(10, _height(len(golds), len(names))) as drawn:
        for axes, (key, title) in zip(
            drawn.subplots(1, 3, sharey=True), titles.items(), strict=True
        ):
            rows = [_column([results_by_gold[gold][name] for gold in golds], key) for name in names]
            _bars(axes, golds, rows, title, "{:.1f}")
            axes.set_xlim(0, 112)
        _legend(drawn, axes.containers, names)
        save_figure(drawn, path)


def plot_robustness(results: Mapping[str, "Robustness"], path: Path) -> None:
    variants = list(next(iter(results.values()))["variants"])
    labels = [variant.replace("_", " ") for variant in variants]
    titles = {
        "same_cuts": "Respelled words that keep their cuts (%)",
        "length_change": "Change in the number of tokens (%)",
    }
    with figure(10, _height(len(variants), len(results))) as drawn:
        for axes, (key, title) in zip(
            drawn.subplots(1, 2, sharey=True), titles.items(), strict=True
        ):
            rows = []
            for result in results.values():
                shares = _column([result["variants"][variant] for variant in variants], key)
                rows.append([100 * share for share in shares])
            _bars(axes, labels, rows, title, "{:.1f}")
        _legend(drawn, axes.containers, list(results))
        save_figure(drawn, path)


def plot_probe_curve(result: "ProbeCurve", path: Path) -> None:
    records = result["checkpoints"]
    lines = {"accuracy": ("Probe accuracy", "o-"), "majority_accuracy": ("Majority class", ":")}
    if "task" in result:
        lines["task_score"] = f"{result['task']}: {result['split']} {result['metric']}", "s-"
    with figure() as drawn:
        axes = drawn.subplots()
        for key, (_, style) in lines.items():
            axes.plot(_column(records, "step"), _column(records, key), style)
        axes.set(xlabel="Pretraining step", ylabel="Score", ylim=(0, 102))
        axes.locator_params(axis="x", integer=True)
        _legend(drawn, axes.get_lines(), [label for label, _ in lines.values()])
        save_figure(drawn, path)


def plot_projection(projection: "Projection", path: Path) -> None:
    """A label is moved off those already placed, and a line leads back to its point."""
    points = projection["points"]
    groups = list(dict.fromkeys(point["group"] for point in points))
    with figure(10, 8) as drawn:
        axes = drawn.subplots()
        axes.set(xticks=[], yticks=[], xlabel={"pca": "PCA", "tsne": "t-SNE"}[projection["method"]])
        axes.margins(0.08)
        for place, group in enumerate(groups):
            own = [point for point in points if point["group"] == group]
            marker = look(place)["marker"]
            axes.scatter(_column(own, "x"), _column(own, "y"), s=12, marker=marker)
        _legend(drawn, axes.collections, groups)
        _label(drawn, axes, points)
        save_figure(drawn, path)


def _label(drawn: "Figure", axes: "Axes", points: list["Point"]) -> None:
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.transforms import Bbox

    renderer = FigureCanvasAgg(drawn).get_renderer()
    drawn.draw_without_rendering()
    drawn.set_layout_engine("none")
    places = axes.transData.transform([(point["x"], point["y"]) for point in points])
    taken = [Bbox.from_bounds(x - 2, y - 2, 4, 4) for x, y in places]
    # Unit steps as complex numbers: above, below, right and left first, then the diagonals.
    directions = np.exp(2j * np.pi * np.array([2, 6, 0, 4, 1, 3, 5, 7]) / 8)
    for point, (x, y) in zip(points, places, strict=True):
        label = axes.text(x, y, point["label"], ha="center", va="center", fontsize=10)
        width, height = label.get_window_extent(renderer).size
        for reach, direction in itertools.product(range(4, 200, 10), directions):
            centre = (
                x + direction.real * (reach + width / 2),
                y + direction.imag * (reach + height / 2),
            )
            box = Bbox.from_bounds(centre[0] - width / 2, centre[1] - height / 2, width, height)
            if not box.count_overlaps(taken) and all(axes.bbox.contains(*c) for c in box.corners()):
                break
        taken.append(box)
        to_data = axes.transData.inverted().transform
        label.set_position(tuple(to_data(centre)))
        if reach > 4:
            end_x, end_y = to_data(np.clip((x, y), box.min, box.max))
            line = [point["x"], end_x], [point["y"], end_y]
            axes.plot(
                *line, "-", color="#bbbbbb", linewidth=0.5, zorder=0, scalex=False, scaley=False
            )


def _column(records: Sequence[Mapping[str, Any]], key: str) -> list[float]:
    return [record[key] for record in records]


def _bars(
    axes: "Axes", groups: Sequence[str], rows: Sequence[Sequence[float]], title: str, form: str
) -> None:
    """A bar for each row within each group."""
    thickness = 0.8 / len(rows)
    for place, values in enumerate(rows):
        offsets = np.arange(len(groups)) - 0.4 + (place + 0.5) * thickness
        hatch = _HATCHES[(place + place // len(COLOURS)) % len(_HATCHES)]
        bars = axes.barh(offsets, values, thickness, hatch=hatch, edgecolor="white", linewidth=0)
        axes.bar_label(bars, fmt=form, padding=2, fontsize=7)
    axes.set_yticks(range(len(groups)), groups)
    axes.set(xlabel=title, ylim=(len(groups) - 0.5, -0.5))
    axes.margins(x=0.15)
    axes.grid(axis="y", visible=False)


def _legend(drawn: "Figure", handles: Sequence, labels: list[str]) -> None:
    """The handles of a tuple stand side by side."""
    from matplotlib.legend_handler import HandlerTuple

    # Widths are in characters: about 12 to the inch, and 9 for a label's coloured handle.
    room = 12 * drawn.get_figwidth()
    widths = [len(label) + 9 for label in labels]
    columns = len(labels) if sum(widths) <= room else max(1, int(room // max(widths)))
    style: dict[str, Any] = {"handlelength": 3, "handler_map": {tuple: HandlerTuple(ndivide=None)}}
    drawn.legend(list(handles), labels, loc="outside upper center", ncols=columns, **style)


def _height(groups: int, bars: int) -> float:
    return max(3.5, 1.2 + 0.14 * groups * (bars + 1))
