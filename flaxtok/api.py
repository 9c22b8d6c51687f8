"""The public Python functions."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from flaxtok.config import RawSettings
from flaxtok.study.cards import extend_cards
from flaxtok.study.folder import (
    clear_outputs,
    current_summary,
    has_whole_outputs,
    holding_folder,
    mark_outputs_current,
)
from flaxtok.study.models import remove_stale_models
from flaxtok.study.results import Summary, write_artifact_list, write_results
from flaxtok.study.run import Run, collect_results, run_jobs
from flaxtok.study.spec.study import load_study

if TYPE_CHECKING:
    from flaxtok.report.screening import ArmFigures


@dataclasses.dataclass(frozen=True)
class RunResult:
    """What a run came to. Without the report stage, it has no verdict and no table."""

    folder: Path
    failures: list[Exception]
    verdict: list[str] = dataclasses.field(default_factory=list)
    """In plain sentences."""
    columns: list[str] = dataclasses.field(default_factory=list)
    rows: list[list[str]] = dataclasses.field(default_factory=list)


def run_study(
    study: str | Path | RawSettings,
    out: str | Path | None = None,
    *,
    overrides: Sequence[str] = (),
    until: str = "report",
    only: Sequence[str] = (),
    jobs: int | None = 1,
) -> RunResult:
    """Run a study as `flaxtok run` does. Call it again to resume.

    `study` is a file, the name of a shipped config, or a dict with a study's keys.
    `overrides` are `KEY=VALUE` strings. A job that fails is listed in the result's `failures`,
    and the others go on. More than one of `jobs` run in processes of their own, and None chooses
    their number as the command does.
    """
    run = run_jobs(load_study(study, _as_list(overrides)), out, until, _as_list(only), jobs)
    folder, failures = run.plan.folder, list(run.failures.values())
    if summary := _write_outputs(run):
        return RunResult(folder, failures, summary.verdict, summary.columns, summary.rows)
    return RunResult(folder, failures)


@dataclasses.dataclass(frozen=True)
class ScreenResult:
    """What a screen came to. Its `advice` says how well a screen has agreed with full runs."""

    folder: Path
    failures: list[Exception]
    advice: list[str]
    """In plain sentences."""
    first_choice: str
    shortlist: list[str]
    """The first choice, and the arms that the screen cannot rank below another."""
    metrics: dict[str, str]
    """Of each task in the mean."""
    arms: "dict[str, ArmFigures]"
    """Highest mean first."""


def screen(
    study: str | Path | RawSettings, out: str | Path | None = None, *, overrides: Sequence[str] = ()
) -> ScreenResult:
    """Rank a study's tokenizers as `flaxtok screen` does. The arguments are `run_study`'s."""
    from flaxtok.report.screening import advice, arm_figures
    from flaxtok.study.screening.run import run_screen

    found = run_screen(load_study(study, _as_list(overrides)), out)
    return ScreenResult(
        folder=found.folder,
        failures=list(dict.fromkeys(found.failures.values())),
        advice=advice(found),
        first_choice=found.first_choice.name,
        shortlist=[arm.name for arm in found.shortlist],
        metrics={task: found.tasks[task].metric for task in found.first_choice.scores},
        arms=arm_figures(found),
    )


def _as_list(values: Sequence[str]) -> list[str]:
    return [values] if isinstance(values, str) else list(values)


def _write_outputs(run: Run) -> Summary | None:
    """Write the tables, report and model cards that the run's stages call for, if out of date."""
    plan, folder = run.plan, run.plan.folder
    has_tasks = "finetune" in run.stages
    with holding_folder(plan):
        # The jobs may have given the keys that were not known at the start.
        remove_stale_models(plan, earlier_arms=(), is_same_study=True)
        if not has_tasks and has_whole_outputs(folder):
            return None  # An earlier run of this study went further, and its outputs still hold.
        results = collect_results(run)
        extend_cards(plan, results)
        if summary := current_summary(results):
            return summary
        clear_outputs(plan)
        write_artifact_list(results)
        if has_tasks:
            write_results(results)
        if "report" in run.stages:
            from flaxtok.report.write import write_report

            summary = write_report(results)
        mark_outputs_current(results, summary)
    return summary
