"""A run's two tables: results.csv has every score, and artifacts.csv says where things are."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from flaxtok import artifacts
from flaxtok.study.outcome import Cell, Outcome

COLUMNS = ("arm", "pretrain_seed", "task", "finetune_seed", "split", "metric", "value", "status")
# Some spreadsheets also begin a field after a semicolon or a tab.
_FORMULA_START = re.compile(r"(^|[;\t])(?=\s*[-=+@])")


def write_results(outcome: Outcome) -> Path:
    """Write the table in the study's order. A cell without scores gets one row without a value."""
    rows = [
        (*_place(cell), *score, cell.status)
        for cell in ordered_cells(outcome)
        for score in _scores(outcome, cell)
    ]
    return _write_csv(outcome.folder / "results.csv", [COLUMNS, *rows])


def write_artifact_list(outcome: Outcome) -> Path:
    """Folders are named by key, so this is how a person finds an arm's tokenizer or its logs."""
    found: list[tuple[tuple[object, ...], str, Path | None]] = []
    for arm in outcome.arms:
        name = _as_text(arm.name)
        found += [((name, "", "", ""), "tokenizer", arm.tokenizer)]
        found += [((name, "", "", ""), "pack", arm.packed)]
        found += [((name, seed, "", ""), "pretrain", path) for seed, path in arm.pretrained.items()]
    found += [(_place(cell), "finetune", cell.folder) for cell in ordered_cells(outcome)]
    rows = [
        (*place, stage, folder.relative_to(outcome.folder).as_posix())
        for place, stage, folder in found
        if folder
    ]
    return _write_csv(outcome.folder / "artifacts.csv", [(*COLUMNS[:4], "stage", "folder"), *rows])


def _place(cell: Cell) -> tuple[object, ...]:
    return _as_text(cell.arm), cell.pretrain_seed, _as_text(cell.task), cell.finetune_seed


def _write_csv(path: Path, rows: Sequence[Sequence[object]]) -> Path:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    artifacts.write_atomically(path, text.getvalue())
    return path


def ordered_cells(outcome: Outcome) -> list[Cell]:
    """The cells in an order that does not depend on when, or where, they ran."""
    arms = {arm.name: place for place, arm in enumerate(outcome.arms)}
    tasks = {name: place for place, name in enumerate(outcome.tasks)}
    return sorted(
        outcome.cells,
        key=lambda cell: (
            arms[cell.arm],
            cell.pretrain_seed,
            tasks.get(cell.task, len(tasks)),
            cell.task,
            cell.finetune_seed,
        ),
    )


def _scores(outcome: Outcome, cell: Cell) -> Iterator[tuple[str, str, str]]:
    if cell.status != "ok" or cell.folder is None:
        data = outcome.tasks.get(cell.task)
        yield "test", data.metric if data else "", ""
        return
    for split, scores in sorted(artifacts.read(cell.folder, "finetune").summary["scores"].items()):
        for metric, value in sorted(scores.items()):
            yield split, metric, "" if value is None else f"{value:.6f}"


def _as_text(name: str) -> str:
    """A spreadsheet runs a field that starts like a formula, unless an apostrophe comes first."""
    # The csv module leaves a bare carriage return unquoted, where it would start a new row.
    name = name.replace("\r", " ")
    return _FORMULA_START.sub(r"\1'", name)
