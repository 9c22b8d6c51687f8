"""One picture for each analysis, drawn from its results by tokenizer name."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from flaxtok.analysis.plotting import figure, plain_numbers, save_figure
from flaxtok.config import Tree

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Results = Mapping[str, Tree]


def plot_tokens(results: Results, path: Path) -> None:
    """The long tail of frequencies, and tokens per word in each file."""
    files = list(next(iter(results.values()))["by_file"])
    with figure(10, _height(len(files), len(results))) as drawn:
        tail, lengths = drawn.subplots(1, 2)
        for result in results.values():
            tail.plot(result["frequency_curve"]["rank"], result["frequency_curve"]["count"])
        tail.set(yscale="log", xlabel="Entry, by rank", ylabel="Occurrences")
        plain_numbers(tail.yaxis)
        rows = [
            [each["by_file"][file]["tokens_per_word"] for file in files]
            for each in results.values()
        ]
        _bars(lengths, files, rows, "Tokens per word", "{:.2f}")
        _legend(drawn, tail.get_lines(), list(results))
        save_figure(drawn, path)


def plot_morphology(results_by_gold: Mapping[str, Results], path: Path) -> None:
    golds, names = list(results_by_gold), list(next(iter(results_by_gold.values())))
    titles = {"full_match": "Full match", "term_match": "Term match", "boundary_f1": "Boundary F1"}
    with figure(10, _height(len(golds), len(names))) as drawn:
        for axes, (key, title) in zip(
            drawn.subplots(1, 3, sharey=True), titles.items(), strict=True
        ):
            rows = [[results_by_gold[gold][name][key] for gold in golds] for name in names]
            _bars(axes, golds, rows, title, "{:.1f}")
            axes.set_xlim(0, 112)
        _legend(drawn, axes.containers, names)
        save_figure(drawn, path)


def plot_robustness(results: Results, path: Path) -> None:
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
            rows = [[100 * each["variants"][v][key] for v in variants] for each in results.values()]
            _bars(axes, labels, rows, title, "{:.1f}")
        _legend(drawn, axes.containers, list(results))
        save_figure(drawn, path)


def plot_probe_steps(result: Tree, path: Path) -> None:
    records = result["checkpoints"]
    lines = {"accuracy": ("Probe accuracy", "o-"), "majority_accuracy": ("Majority class", ":")}
    if "task" in result:
        lines["task_score"] = f"{result['task']}: {result['split']} {result['metric']}", "s-"
    with figure() as drawn:
        axes = drawn.subplots()
        for key, (_, style) in lines.items():
            axes.plot([each["step"] for each in records], [each[key] for each in records], style)
        axes.set(xlabel="Pretraining step", ylabel="Score", ylim=(0, 102))
        axes.locator_params(axis="x", integer=True)
        _legend(drawn, axes.get_lines(), [label for label, _ in lines.values()])
        save_figure(drawn, path)


def plot_projection(projection: Tree, path: Path) -> None:
    """A label is moved off those already placed, and a line leads back to its point."""
    points = projection["points"]
    groups = list(dict.fromkeys(point["group"] for point in points))
    with figure(10, 8) as drawn:
        axes = drawn.subplots()
        axes.set(xticks=[], yticks=[], xlabel={"pca": "PCA", "tsne": "t-SNE"}[projection["method"]])
        axes.margins(0.08)
        for group in groups:
            own = [point for point in points if point["group"] == group]
            axes.scatter([point["x"] for point in own], [point["y"] for point in own], s=12)
        _legend(drawn, axes.collections, groups)
        _label(drawn, axes, points)
        save_figure(drawn, path)


def _label(drawn: "Figure", axes: "Axes", points: list[Tree]) -> None:
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.transforms import Bbox

    renderer = FigureCanvasAgg(drawn).get_renderer()
    drawn.draw_without_rendering()
    drawn.set_layout_engine("none")
    places = axes.transData.transform([(point["x"], point["y"]) for point in points])
    taken = [Bbox.from_bounds(x - 2, y - 2, 4, 4) for x, y in places]
    directions = np.exp(2j * np.pi * np.array([2, 6, 0, 4, 1, 3, 5, 7]) / 8)
    for point, (x, y) in zip(points, places, strict=True):
        label = axes.text(x, y, point["label"], ha="center", va="center", fontsize=10)
        width, height = label.get_window_extent(renderer).size
        for reach, direction in ((r, d) for r in range(4, 200, 10) for d in directions):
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


def _bars(
    axes: "Axes", groups: Sequence[str], rows: Sequence[Sequence[float]], title: str, form: str
) -> None:
    """A bar for each row within each group."""
    thickness = 0.8 / len(rows)
    for place, values in enumerate(rows):
        offsets = np.arange(len(groups)) - 0.4 + (place + 0.5) * thickness
        bars = axes.barh(
            offsets, values, thickness, hatch="///" * (place // 8), edgecolor="white", linewidth=0
        )
        axes.bar_label(bars, fmt=form, padding=2, fontsize=7)
    axes.set_yticks(range(len(groups)), groups)
    axes.set(xlabel=title, ylim=(len(groups) - 0.5, -0.5))
    axes.margins(x=0.15)
    axes.grid(axis="y", visible=False)


def _legend(drawn: "Figure", handles: Sequence, labels: list[str]) -> None:
    # In characters: what a row has room for, and what each label takes with its handle.
    room, widths = 12 * drawn.get_figwidth(), [len(label) + 7 for label in labels]
    columns = len(labels) if sum(widths) <= room else max(1, int(room // max(widths)))
    drawn.legend(list(handles), labels, loc="outside upper center", ncols=columns)


def _height(groups: int, bars: int) -> float:
    return max(3.5, 1.2 + 0.14 * groups * (bars + 1))
