"""Where the intervals' width comes from, and what it would take to settle an undecided pair."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from flaxtok.report.document import (
    MISSING,
    Block,
    Entry,
    Row,
    Table,
    counted,
    duration,
    listed,
    named,
    number,
    percent,
)
from flaxtok.report.findings import Findings
from flaxtok.study.statistics.intervals import Scope
from flaxtok.study.statistics.settling import AFFORDABLE_SEEDS, Design, Remedy
from flaxtok.study.statistics.sources import Sources, split_variance
from flaxtok.study.statistics.verdict import TaskScores

_FIRST_SEEDS = 3
_MOST_PAIRS = 10


class _Work(NamedTuple):
    pretrainings: int
    finetunings: int
    seconds: float


def remedy_sentence(findings: Findings) -> str:
    """For the undecided pair in which the recommended arm could lose most. Empty if none."""
    if not (pairs := _undecided(findings)):
        return ""
    if findings.verdict.scope(pairs[0]) < Scope.RECIPES:
        if all(arm.is_published for arm in findings.contenders):
            return "Only more fine-tuning seeds, tasks or test examples can settle it."
        if len({cell.pretrain_seed for cell in findings.results.cells}) > 1 and any(
            cell.status in ("failed", "pending") for cell in findings.results.cells
        ):
            return "To settle it, first finish the run: only one of its seeds could be compared."
        return (
            f"To settle it, start with {_FIRST_SEEDS} pretraining seeds: "
            f"{_cost(findings, 1, _FIRST_SEEDS)}. One seed cannot show how many it will take."
        )
    first, second = pairs[0]
    remedy = findings.forecast.remedy(first, second)
    if remedy is None:
        return "What would settle it is unknown, since a task has no dev split of its own."
    need = (
        f"To settle it against {named(second)}, where the gap on dev is "
        f"{number(abs(remedy.dev_gap))}, the interval must shrink to ±{number(remedy.half_width)}."
    )
    design, seeds_now = remedy.design, remedy.seeds_now
    if design and design.example_factor == 1:
        return (
            f"{need} Dev suggests about {design.seeds} pretraining seeds in place of {seeds_now}: "
            f"{_cost(findings, seeds_now, design.seeds)}. Finished jobs are reused."
        )
    affordable = Design(max(seeds_now, AFFORDABLE_SEEDS))
    reach = number(findings.forecast.half_width(first, second, affordable))
    need += f" Dev suggests that {affordable.seeds} pretraining seeds would give only ±{reach}"
    if design is None:
        return f"{need}, and no study within reason enough. Add tasks, or widen verdict.margin."
    seeds = f" and {design.seeds} seeds ({_cost(findings, seeds_now, design.seeds)})"
    return (
        f"{need}, and that it takes about {design.example_factor} times the test examples"
        f"{seeds if design.seeds > seeds_now else ''}.{_capped(findings)}"
    )


def _undecided(findings: Findings) -> list[tuple[str, str]]:
    choice, verdict = findings.recommendation, findings.verdict
    if choice is None:
        return []
    pairs = [
        (choice.arm, r) for r in choice.rivals if verdict.outcome(choice.arm, r) == "undecided"
    ]
    if verdict.baseline in (None, choice.arm):
        return pairs
    # No number of seeds would test the other pairs.
    return [pair for pair in pairs if pair[1] == verdict.baseline]


def _cost(findings: Findings, seeds_now: int, seeds: int) -> str:
    work = _work(findings, seeds - seeds_now)
    return (
        f"{counted(work.pretrainings, 'more pretraining')} and "
        f"{counted(work.finetunings, 'fine-tuning')}, or {(seeds - seeds_now) / seeds_now:.1f} "
        "times the training so far"
    )


def _work(findings: Findings, added_seeds: int) -> _Work:
    """Each seed repeats what an arm's first one took. Arms that share a job pay for it once."""
    pretrainings: dict[object, Path | None] = {}
    finetunings: dict[object, Path | None] = {}
    for arm in findings.arms:
        cells = [cell for task in findings.tasks for cell in findings.planned[arm.name, task]]
        if cells and not arm.is_published:
            seed = cells[0].pretrain_seed
            folder = arm.pretrained.get(seed)
            pretrainings[folder or arm.name] = folder
            finetunings |= {c.folder or c: c.folder for c in cells if c.pretrain_seed == seed}
    manifests = map(findings.manifest, [*pretrainings.values(), *finetunings.values()])
    seconds = sum(manifest.seconds or 0 for manifest in manifests if manifest)
    return _Work(
        added_seeds * len(pretrainings), added_seeds * len(finetunings), added_seeds * seconds
    )


def _capped(findings: Findings) -> str:
    tasks = [findings.tasks[task.name].data for task in findings.verdict.tasks]
    cut = [data.name for data in tasks if "test" in data.notes.get("capped_from", {})]
    return f" Start by lifting max_eval, which cuts the test set of {listed(cut)}." if cut else ""


def noise_blocks(findings: Findings) -> Iterator[Block]:
    verdict = findings.verdict
    candidates = {one.name for one in findings.candidates}
    pairs = [pair for pair in verdict.gaps if candidates >= set(pair)] or list(verdict.gaps)
    if not pairs:
        return
    yield _sources(findings, pairs)
    undecided = [pair for pair in pairs if verdict.outcome(*pair) == "undecided"]
    if len(undecided) > _MOST_PAIRS:
        undecided = _undecided(findings)[:_MOST_PAIRS]
    remedies = {pair: one for pair in undecided if (one := findings.forecast.remedy(*pair))}
    if remedies:
        yield Table(
            "settling",
            "What would settle an undecided pair",
            ["First", "Second", "Dev gap", "Needs", "Seeds", "Test examples", "Time"],
            [[*pair, *_remedy_cells(findings, remedy)] for pair, remedy in remedies.items()],
            "From dev alone: the half-width that would decide the pair, and the pretraining seeds "
            "and test examples that would give it. The time is that of the added seeds, at this "
            "run's pace. A few seeds measure their own spread badly, so take it as a rough guide.",
            text_columns=2,
        )


def _remedy_cells(findings: Findings, remedy: Remedy) -> list[Entry | str]:
    need: list[Entry | str] = [number(remedy.dev_gap, signed=True), f"±{number(remedy.half_width)}"]
    if remedy.design is None:
        return [*need, "out of reach", MISSING, MISSING]
    added, factor = remedy.design.seeds - remedy.seeds_now, remedy.design.example_factor
    return [
        *need,
        Entry(str(remedy.design.seeds), f"(+{added})"),
        f"×{factor}" if factor > 1 else "the same",
        duration(_work(findings, added).seconds or None),
    ]


def _sources(findings: Findings, pairs: Sequence[tuple[str, str]]) -> Table:
    tasks = findings.verdict.tasks
    whole = split_variance(tasks, pairs)
    is_split = whole.pretraining is not None

    def row(name: str, own: Sequence[TaskScores], sources: Sources) -> Row:
        examples = sum(len(findings.tasks[task.name].data.splits["test"]) for task in own)
        total = sources.examples + (sources.seeds or 0)
        seeds = [sources.pretraining, sources.finetuning] if is_split else [sources.seeds]
        entries = [_error(variance, total) for variance in (sources.examples, *seeds)]
        return [name, number(examples, 0), *entries, _error(sources.seeds_unpaired, 0)]

    rows = [row(task.name, [task], split_variance([task], pairs)) for task in tasks]
    if whole.seeds is None:
        remark = "An arm has a single run, so the seeds' part is unknown."
    elif is_split:
        remark = "A run's luck on single examples counts with its seed."
    elif whole.finetuning is not None:
        remark = "An arm has one pretraining, so the seeds are those of fine-tuning."
    else:
        remark = "It takes two finetune.seeds to tell pretraining's part from fine-tuning's."
    seeds = ["Pretraining", "Fine-tuning"] if is_split else ["Seeds"]
    return Table(
        "noise",
        "Where the noise comes from",
        ["Task", "Test size", "Examples", *seeds, "Seeds, unpaired"],
        rows,
        "The standard error, in points, that each source gives the difference of a typical pair, "
        "and its share of the variance. The last column is what the seeds would give if the arms "
        f"were not compared seed by seed. {remark}",
        footer=[row("Mean", tasks, whole)] if len(tasks) > 1 else [],
    )


def _error(variance: float | None, total: float) -> Entry:
    if variance is None:
        return Entry(MISSING)
    return Entry(
        number(math.sqrt(variance), 2), f"({percent(variance / total, 0)})" if total else ""
    )
