"""Reads a run's predictions, and scores them on resampled dev and test splits."""

import collections
import dataclasses
import sys
from collections.abc import Hashable
from typing import Any

import numpy as np

from flaxtok.console import progress_bar
from flaxtok.data.labelled import splits
from flaxtok.data.labelled.examples import TaskData, labels_of
from flaxtok.finetuning import scoring
from flaxtok.finetuning.kinds import KINDS
from flaxtok.study.results import Cell, Results, ordered_cells
from flaxtok.study.statistics.intervals import Runs, mean_scores_R
from flaxtok.study.statistics.resampling import ResampledSplit, Resampler, least_macro_variance
from flaxtok.study.statistics.verdict import DevScores, TaskScores

CONTROL_FLOOR = "no pretraining"


@dataclasses.dataclass(frozen=True)
class ArmPredictions:
    """What one arm made of each test example."""

    first_run: list[Any]
    example_scores_N: np.ndarray
    """Each example's score, averaged over the arm's runs; higher is better."""


@dataclasses.dataclass(frozen=True)
class TaskEvidence:
    data: TaskData
    scores: TaskScores
    cells: dict[str, list[Cell]]
    """The finished cells of each arm that has any, controls included."""
    predictions_by_arm: dict[str, ArmPredictions]
    baselines: dict[str, dict[str, float]]
    """The scores to be had without a model, by split and name."""


def gather(results: Results) -> dict[str, TaskEvidence]:
    """The evidence on every task, whether or not any of its cells has finished."""
    finished: dict[str, dict[str, list[Cell]]] = {name: {} for name in results.tasks}
    for cell in ordered_cells(results):
        if cell.status == "ok" and cell.task in finished:
            cells = finished[cell.task].setdefault(cell.arm, [])
            # An existing model is one model, under however many pretraining seeds it is listed.
            if all(cell.folder != other.folder for other in cells):
                cells.append(cell)
    by_corpus = collections.defaultdict(list)
    for name, data in results.tasks.items():
        by_corpus[data.corpus or name].append(name)
    controls = {arm.name for arm in results.arms if arm.is_control}
    evidence = {}
    with progress_bar("Resampling scores", len(results.tasks)) as bar:
        for seed, (corpus, names) in enumerate(sorted(by_corpus.items())):
            units = {name: units_of(results.tasks[name], "test") for name in names}
            resampler = Resampler([unit for name in sorted(names) for unit in units[name]], seed)
            for name in names:
                data, test = results.tasks[name], resampler.split(units[name])
                evidence[name] = _task_evidence(name, data, corpus, test, finished[name], controls)
                bar.advance()
    return {name: evidence[name] for name in results.tasks}


def units_of(data: TaskData, split: str) -> list[Hashable]:
    """What each example is resampled with: its passage, its premise or its own text."""
    copies = splits.comparable(data.splits[split], data.is_from_catalog)
    units: list[Hashable] = list(map(splits.unit, copies))
    # With so few passages or topics, resampling them says nothing. Examples are resampled instead.
    if len(set(units)) < splits.FEWEST_UNITS:
        return [(unit, place) for place, unit in enumerate(units)]
    return units


def _task_evidence(
    name: str,
    data: TaskData,
    corpus: str,
    test: ResampledSplit,
    cells: dict[str, list[Cell]],
    controls: set[str],
) -> TaskEvidence:
    runs, predictions_by_arm = {}, {}
    for arm in cells:
        if arm not in controls:
            runs[arm], predictions_by_arm[arm] = _read_test(data, test, cells[arm])
    dev = _read_dev(data, cells, controls)
    scores = TaskScores(name, corpus, test.blocks, runs, dev, _least_variance(data))
    baselines = {split: _baselines(data, split) for split in ("dev", "test")}
    return TaskEvidence(data, scores, cells, predictions_by_arm, baselines)


def _least_variance(data: TaskData) -> float:
    is_macro = data.metric in ("f1", "precision", "recall")
    if data.kind not in ("classify", "multilabel") or not is_macro:
        return 0.0
    sizes = collections.Counter(labels_of(data.splits["test"]))
    return least_macro_variance(sizes.values()) if sizes else 0.0


def _read_test(
    data: TaskData, test: ResampledSplit, cells: list[Cell]
) -> tuple[Runs, ArmPredictions]:
    scores_R: list[np.ndarray] = []
    first_run: list[Any] = []
    example_scores_N = np.zeros(len(data.splits["test"]))
    for cell in cells:
        predictions = _predictions(cell, "test")
        scores_R.append(_resampled_scores_R(data, "test", test, predictions))
        example_scores_N += KINDS[data.kind].example_scores(data, "test", predictions) / len(cells)
        first_run = first_run or predictions
    return _by_pretraining_seed(cells, scores_R), ArmPredictions(first_run, example_scores_N)


def _read_dev(data: TaskData, cells: dict[str, list[Cell]], controls: set[str]) -> DevScores:
    units = units_of(data, "dev")
    dev = Resampler(units, seed=0).split(units)
    runs = {}
    for arm, arm_cells in cells.items():
        scores_R = [
            _resampled_scores_R(data, "dev", dev, _predictions(cell, "dev")) for cell in arm_cells
        ]
        runs[arm] = _by_pretraining_seed(arm_cells, scores_R)
    floors_R = {
        name: floor.score_totals(dev.totals_RK(floor.tally_NK))
        for name, floor in KINDS[data.kind].floors(data, "dev").items()
    }
    if untrained := [mean_scores_R(runs.pop(arm)) for arm in cells if arm in controls]:
        floors_R[CONTROL_FLOOR] = np.mean(untrained, axis=0)
    size_ratio = None if data.is_dev_a_copy else len(units) / len(data.splits["test"])
    return DevScores(runs, floors_R, size_ratio)


def _predictions(cell: Cell, split: str) -> list[Any]:
    assert cell.folder is not None
    predictions = scoring.read_predictions(cell.folder, split)
    # A string for each example, and not for each class, would be most of an arm's memory.
    return [sys.intern(one) if isinstance(one, str) else one for one in predictions]


def _resampled_scores_R(
    data: TaskData, split: str, resampled: ResampledSplit, predictions: list[Any]
) -> np.ndarray:
    return scoring.score_totals(data, resampled.totals_RK(scoring.tally(data, split, predictions)))


def _by_pretraining_seed(cells: list[Cell], scores_R: list[np.ndarray]) -> Runs:
    by_seed = collections.defaultdict(list)
    for cell, row_R in zip(cells, scores_R, strict=True):
        by_seed[cell.pretrain_seed].append(row_R)
    return {seed: np.stack(rows) for seed, rows in by_seed.items()}


def _baselines(data: TaskData, split: str) -> dict[str, float]:
    kind = KINDS[data.kind]
    scores = {
        name: float(floor.score_totals(floor.tally_NK.sum(axis=0)))
        for name, floor in kind.floors(data, split).items()
    }
    for name, tally_NK in kind.baselines(data, split).items():
        scores[name] = float(scoring.score_totals(data, tally_NK.sum(axis=0)))
    return scores
