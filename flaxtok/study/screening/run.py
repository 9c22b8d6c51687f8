"""A screen of a study: its tokenizers, a trial of each on every task, and their ranking.

It adds artifacts to a run's folder, and leaves that run's tables, report and models as they are.
"""

import contextlib
import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import cast

import numpy as np

from flaxtok import artifacts
from flaxtok.console import progress_bar, say
from flaxtok.errors import UserError
from flaxtok.finetuning import scoring
from flaxtok.finetuning.kinds import KINDS
from flaxtok.hub.load import model_shape
from flaxtok.model.cost import parameter_count
from flaxtok.packing.workers import parallel_map, usable_cores
from flaxtok.study.checks import check_study
from flaxtok.study.executors import run_serially
from flaxtok.study.folder import check_folder, run_folder
from flaxtok.study.inputs import input_files
from flaxtok.study.jobs import Job, JobGraph
from flaxtok.study.plan import Plan
from flaxtok.study.screening.folds import FOLDS, Pool, pool_of
from flaxtok.study.screening.ranking import rank
from flaxtok.study.screening.results import Screen, ScreenedArm
from flaxtok.study.screening.trials import Trial, TrialSummary
from flaxtok.study.spec.arms import Arm
from flaxtok.study.spec.study import Study
from flaxtok.study.tasks import load_tasks

_MOST_WORKERS = 8
_EXAMPLES_PER_WORKER = 30_000
"""Fewer take no longer than starting a worker does."""


def run_screen(study: Study, out: str | Path | None) -> Screen:
    folder = run_folder(study, out)
    check_folder(folder)
    files = [artifacts.hash_file(path) for path in input_files(study, with_tasks=True)]
    plan = Plan(study, folder, load_tasks(study.config), files)
    pools = {name: pool_of(data) for name, data in plan.tasks.items()}
    scored = _scored(study, pools)
    check_study(plan, study.arms, "tokenizer")
    failures = _train_tokenizers(plan)
    arms = [arm for arm in study.arms if arm.name not in failures]
    folders = _run_trials(plan, arms, pools)
    plan.require_unchanged_inputs()
    ranking = rank(
        scored,
        [arm.name for arm in arms],
        lambda arm, task: scoring.read_predictions(folders[arm][task], "dev"),
    )
    screened = [_screened(plan, plan.arms[name], folders[name]) for name in ranking.means]
    tasks = {name: pool.data for name, pool in pools.items()}
    skipped = [task.name for task in study.config.tasks if task.name not in tasks]
    return Screen(folder, screened, tasks, ranking, failures, skipped)


def _scored(study: Study, pools: dict[str, Pool]) -> dict[str, Pool]:
    scored = {name: pool for name, pool in pools.items() if KINDS[pool.data.kind].linear_model}
    if not scored:
        kinds = " or ".join(name for name, kind in KINDS.items() if kind.linear_model)
        raise UserError(
            f"{study.name} has no task that a linear model can score. Add a {kinds} task, or "
            "compare the tokenizers' statistics with `flaxtok analyze tokens`."
        )
    for name, pool in scored.items():
        if len(np.unique(pool.folds_N)) < FOLDS:
            raise UserError(
                f"{name}: train and dev have too few different texts for {FOLDS} folds. Add "
                "examples, or take the task out."
            )
    return scored


def _train_tokenizers(plan: Plan) -> dict[str, Exception]:
    """Returns the errors by arm."""
    jobs = [Job(name, "tokenizer") for name in plan.arms]
    errors = run_serially(plan, JobGraph(dict.fromkeys(jobs, ())), earlier={})
    folders = {job.arm: plan.output(job).folder for job in jobs}
    return {arm: errors[folder] for arm, folder in folders.items() if folder in errors}


def _run_trials(
    plan: Plan, arms: Sequence[Arm], pools: dict[str, Pool]
) -> dict[str, dict[str, Path]]:
    """Returns the finished trials' folders, by arm and task."""
    folders: dict[str, dict[str, Path]] = {arm.name: {} for arm in arms}
    waiting: dict[Path, Trial] = {}
    cached = set()
    for task, pool in pools.items():
        for arm in arms:
            _, tokenizer, template, length = plan.baseline(Job(arm.name, "baseline", task=task))
            trial = Trial(pool, tokenizer, template, length)
            folder = folders[arm.name][task] = plan.artifact_folder(trial.recipe)
            if artifacts.is_current(folder, trial.recipe):
                cached.add(folder)
            else:
                waiting[folder] = trial
    if cached:
        say(f"screen: {len(cached):,} cached")
    _build(waiting)
    return folders


def _build(trials: dict[Path, Trial]) -> None:
    """In processes and not in threads, which would share LIBLINEAR's one random generator."""
    examples = sum(len(trial.pool.examples) for trial in trials.values())
    workers = min(usable_cores(), _MOST_WORKERS, 1 + examples // _EXAMPLES_PER_WORKER)
    outcomes = parallel_map(Trial.measure, trials.values(), workers)
    with progress_bar("Cross-validating", len(trials)) as bar, contextlib.closing(outcomes):
        for (folder, trial), outcome in zip(trials.items(), outcomes, strict=True):
            trial.store(outcome, folder)
            bar.advance(note=trial.pool.data.name)


def _screened(plan: Plan, arm: Arm, folders: dict[str, Path]) -> ScreenedArm:
    manifests = {task: artifacts.read(folder, "analysis") for task, folder in folders.items()}
    return ScreenedArm(
        name=arm.name,
        is_reference=arm.is_control or not arm.pretrains,
        parameters=_parameters(arm, plan.tokenizer(arm).vocab_size),
        trials={task: cast(TrialSummary, found.summary) for task, found in manifests.items()},
        keys=tuple(found.recipe.key for found in manifests.values()),
    )


def _parameters(arm: Arm, vocab_size: int) -> int:
    """Of the encoder that a run would give the arm."""
    if not arm.existing_model:
        return parameter_count(arm.settings.model.shape(vocab_size))
    shape = model_shape(arm.existing_model)
    if arm.removes_prefix or not arm.settings.tokenizer.source:
        shape = dataclasses.replace(shape, vocab_size=vocab_size)
    return parameter_count(shape)
