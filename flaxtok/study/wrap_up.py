"""The end of a run: results.csv, the report and the model cards."""

import dataclasses
import statistics
from collections.abc import Mapping
from pathlib import Path

from flaxtok import __version__, artifacts
from flaxtok.config import Tree
from flaxtok.study.analyses import held_out_text
from flaxtok.study.collect import collect
from flaxtok.study.outcome import Outcome
from flaxtok.study.plan import Plan, Stage
from flaxtok.study.results import write_results

RUN_RECIPE = artifacts.Recipe("run", 1, {}, {})
_OUTPUTS = ("results.csv", "report.html", "report.md")


@dataclasses.dataclass(frozen=True)
class RunResult:
    """What a run came to. Without the report stage, it has no verdict and no table."""

    folder: Path
    failures: list[Exception]
    verdict: list[str] = dataclasses.field(default_factory=list)
    """In plain sentences."""
    columns: list[str] = dataclasses.field(default_factory=list)
    rows: list[list[str]] = dataclasses.field(default_factory=list)


def wrap_up(plan: Plan, last: Stage, failures: Mapping[Path, Exception]) -> RunResult:
    errors = list(failures.values())
    if last not in ("finetune", "report"):
        return RunResult(plan.folder, errors)
    with artifacts.locked(plan.folder):
        outcome = collect(plan, failures)
        shown = _shown(plan, outcome)
        found = artifacts.peek(plan.folder)
        outputs = [plan.folder / name for name in _OUTPUTS]
        if found and found.summary.get("shown") == shown and all(map(Path.exists, outputs)):
            return RunResult(plan.folder, errors, **found.summary["report"])
        artifacts.write_manifest(plan.folder, artifacts.Manifest(RUN_RECIPE))
        write_results(outcome)
        if last == "finetune":
            return RunResult(plan.folder, errors)
        from flaxtok.study.report.write import write_report

        sentences = held_out_text(plan.held_out_corpus, plan.study.config.analysis.characters)
        report = dataclasses.asdict(write_report(dataclasses.replace(outcome, sentences=sentences)))
        _extend_cards(plan, outcome)
        summary = {"shown": shown, "report": report}
        artifacts.write_manifest(plan.folder, artifacts.Manifest(RUN_RECIPE, True, summary))
    return RunResult(plan.folder, errors, **report)


def _shown(plan: Plan, outcome: Outcome) -> str:
    """Stands for all that the outputs show, so that they are rewritten only when it changes."""
    tasks = [(data.name, data.fingerprint, data.group) for data in outcome.tasks.values()]
    exports = [job and job.is_finished for job in map(plan.export, plan.study.arms)]
    return artifacts.digest(
        [
            __version__,
            repr([outcome.name, outcome.paper, outcome.arms, outcome.cells]),
            tasks,
            exports,
        ]
    )


def _extend_cards(plan: Plan, outcome: Outcome) -> None:
    """Only the study knows a model's corpus and its scores."""
    from flaxtok.hub.card import extend_card

    for arm in plan.study.arms:
        if not (job := plan.export(arm)) or not job.is_finished:
            continue
        sections: dict[str, Tree] = {}
        if arm.pretrains:
            files = plan.corpus(arm.settings.corpus).files
            sections["Data"] = {"corpus": [Path(file.name).name for file in files]}
        if scores := _test_scores(outcome, arm.name, arm.pretrain_seeds[0]):
            sections["Scores"] = scores
        extend_card(job.folder, sections)


def _test_scores(outcome: Outcome, arm: str, pretrain_seed: int) -> Tree:
    scores = {}
    for name, data in outcome.tasks.items():
        values = [
            artifacts.read(cell.folder, "finetune").summary["scores"]["test"][data.metric]
            for cell in outcome.cells
            if cell.folder
            and (cell.arm, cell.pretrain_seed, cell.task) == (arm, pretrain_seed, name)
        ]
        if values:
            label = f"{name}, test {data.metric}, mean of {len(values)} fine-tuning(s)"
            scores[label] = round(statistics.fmean(values), 2)
    return scores
