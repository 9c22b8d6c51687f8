"""The report's plots, each small enough to read on a phone or in one column of a paper."""

import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flaxtok.analysis import plotting
from flaxtok.report.arm_names import without_keys
from flaxtok.report.document import Picture, listed
from flaxtok.report.fitting import wrapped
from flaxtok.study.statistics.intervals import Interval

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

Curve = tuple[Sequence[float], Sequence[float]]

_WIDTH, _HEIGHT = 4.6, 3.0
_LABEL_WIDTH, _MOST_LINES = 14, 12
_MOST_IN_LEGEND = plotting.DISTINCT_LOOKS
_MARKERS_ON_A_CURVE = 6
_DETECTED, _UNDETECTED = plotting.COLOURS[0], "#7b8591"


def intervals(
    name: str, caption: str, axis: str, gaps: Sequence[tuple[str, Interval]], margin: float = 0
) -> Picture:
    labels, remark = _labels([label for label, _ in gaps])
    row_height = 0.12 + 0.13 * max(label.count("\n") + 1 for label in labels)
    with plotting.figure(_WIDTH, 0.7 + row_height * len(gaps)) as figure:
        axes = figure.subplots()
        if margin:
            axes.axvspan(-margin, margin, color=_DETECTED, alpha=0.1, linewidth=0)
        axes.axvline(0, color="black", linewidth=0.8)
        rows = range(len(gaps))
        colours = [_DETECTED if gap.excludes_zero else _UNDETECTED for _, gap in gaps]
        values, lows, highs = zip(*((g.value, g.low, g.high) for _, g in gaps), strict=True)
        axes.hlines(rows, lows, highs, colors=colours, linewidth=2)
        faces = [colour if colour == _DETECTED else "white" for colour in colours]
        axes.scatter(values, rows, c=faces, edgecolors=colours, linewidths=1.5, zorder=3)
        axes.set_yticks(rows, labels)
        axes.set(ylim=(len(gaps) - 0.5, -0.5), xlabel=axis)
        axes.tick_params(left=False)
        axes.spines["left"].set_visible(False)
        axes.grid(visible=False, axis="y")
        return _picture(name, caption + remark, figure)


def trend(
    name: str, caption: str, axis_names: tuple[str, str], gaps: Mapping[float, Interval]
) -> Picture:
    """Sizes and rates are mostly tried in multiples, so the axis is logarithmic where it can be."""
    with plotting.figure(_WIDTH, _HEIGHT) as figure:
        axes = figure.subplots()
        axes.axhline(0, color="black", linewidth=0.8)
        sides = [
            [g.value - g.low for g in gaps.values()],
            [g.high - g.value for g in gaps.values()],
        ]
        axes.errorbar(list(gaps), [gap.value for gap in gaps.values()], sides, fmt="o-", capsize=3)
        axes.set_xscale("log" if min(gaps) > 0 else "linear")
        axes.set_xticks(list(gaps), [f"{value:,g}" for value in gaps])
        axes.minorticks_off()
        axes.set(xlabel=axis_names[0], ylabel=axis_names[1])
        return _picture(name, caption, figure)


def curves(name: str, caption: str, axis: str, by_arm: Mapping[str, Sequence[Curve]]) -> Picture:
    """One line for each seed. An arm without curves keeps its look unused."""
    with plotting.figure(_WIDTH, _HEIGHT + _legend_height(by_arm)) as figure:
        axes = figure.subplots()
        handles = {}
        for place, (arm, seeds) in enumerate(by_arm.items()):
            for steps, values in seeds:
                every = max(1, len(steps) // _MARKERS_ON_A_CURVE)
                [handles[arm]] = axes.plot(
                    steps,
                    values,
                    **plotting.look(place),
                    linewidth=1.1,
                    markersize=4,
                    markevery=(place % every, every),
                )
        axes.locator_params(axis="x", nbins=5, integer=True)
        axes.xaxis.set_major_formatter("{x:,.10g}")
        return _finished(name, caption, figure, axes, ("Step", axis), handles)


def scatter(
    name: str,
    caption: str,
    axis_names: tuple[str, str],
    points: Mapping[str, tuple[float | None, float | None]],
) -> Picture:
    with plotting.figure(_WIDTH, _HEIGHT + _legend_height(points)) as figure:
        axes = figure.subplots()
        handles = {}
        for place, (arm, (x, y)) in enumerate(points.items()):
            if x is not None and y is not None:
                look: dict[str, Any] = plotting.look(place) | {"linestyle": "none"}
                [handles[arm]] = axes.plot(x, y, **look, markersize=7)
        axes.margins(0.15)
        axes.locator_params(nbins=5)
        axes.ticklabel_format(useOffset=False)
        return _finished(name, caption, figure, axes, axis_names, handles)


def _labels(names: Iterable[str]) -> tuple[list[str], str]:
    """Short enough for a figure, and what the caption must then say of them."""
    labels, keys = without_keys(list(names))
    return list(map(_wrapped, labels)), f" Labels give {listed(keys)}." if keys else ""


def _wrapped(label: str) -> str:
    lines = [line for part in label.splitlines() for line in wrapped(part, _LABEL_WIDTH)]
    return "\n".join(lines if len(lines) <= _MOST_LINES else [*lines[: _MOST_LINES - 1], "…"])


def _legend_height(arms: Mapping[str, object]) -> float:
    lines = sum(label.count("\n") + 1 for label in _labels(arms)[0])
    return 0.09 * (lines + len(arms) / 3) if len(arms) <= _MOST_IN_LEGEND else 0


def _finished(
    name: str,
    caption: str,
    figure: "Figure",
    axes: "Axes",
    axis_names: tuple[str, str],
    handles: Mapping[str, "Line2D"],
) -> Picture:
    axes.set(xlabel=axis_names[0], ylabel=axis_names[1])
    if len(handles) <= _MOST_IN_LEGEND:
        labels, remark = _labels(handles)
        figure.legend(handles.values(), labels, loc="outside lower center", ncols=2, fontsize=8)
        caption += remark
    else:
        caption += " There are too many arms for a legend."
    return _picture(name, caption, figure)


def _picture(name: str, caption: str, figure: "Figure") -> Picture:
    svg = plotting.svg_text(figure)
    # The first drawing settled the layout, which is most of the work.
    figure.set_layout_engine("none")
    with tempfile.TemporaryDirectory() as folder:
        pdf = Path(folder, "figure.pdf")
        plotting.save_figure(figure, pdf)
        return Picture(name, caption, svg.encode(), pdf.read_bytes())
