"""A run of a study: the checks, then the jobs, then the results as they stand in its folder."""

import contextlib
import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from flaxtok import artifacts
from flaxtok.config import flattened
from flaxtok.console import say
from flaxtok.errors import UserError
from flaxtok.hub.load import model_shape
from flaxtok.model.shape import EncoderShape
from flaxtok.study.analyses import held_out_text
from flaxtok.study.checks import check_study
from flaxtok.study.dependants import add_missing_poolers
from flaxtok.study.executors import Failures, run_serially
from flaxtok.study.extension import find_extensions
from flaxtok.study.folder import (
    check_folder,
    first_seeds,
    open_folder,
    require_no_clash,
    run_folder,
)
from flaxtok.study.inputs import input_files
from flaxtok.study.jobs import Job, Stage, export_job, parse_stage, stages_until
from flaxtok.study.parallel import run_side_by_side, slots_for
from flaxtok.study.plan import Plan, hub_offline
from flaxtok.study.results import ArmResults, Cell, Results, read_artifact_list
from flaxtok.study.slurm.submit import check_executor, submit_jobs
from flaxtok.study.spec.arms import Arm
from flaxtok.study.spec.study import Study
from flaxtok.study.tasks import load_tasks, skipped_tasks

_SAMPLE_CHARACTERS = 100_000


@dataclasses.dataclass(frozen=True)
class Run:
    """A run whose jobs have all had their turn. One that was left to Slurm has no stages."""

    plan: Plan
    stages: tuple[Stage, ...]
    failures: Failures


def run_jobs(
    study: Study, out: str | Path | None, until: str, only: Sequence[str], jobs: int | None = 1
) -> Run:
    """With `jobs` None, small models share out the GPUs."""
    arms, last = study.select(only), parse_stage(until)
    if slurm := study.config.executor:
        check_executor(study, slurm, jobs)
    if study.config.hardware.spans_hosts and "finetune" in stages_until(last):
        say("Several hosts only pretrain. Afterwards, run the study on one host for the rest.")
        last = "pretrain"
    stages, folder = stages_until(last), run_folder(study, out)
    check_folder(folder)
    require_no_clash(folder, study)
    has_tasks = "finetune" in stages
    files = [artifacts.hash_file(path) for path in input_files(study, has_tasks)]
    plan = Plan(study, folder, load_tasks(study.config) if has_tasks else {}, files)
    check_study(plan, arms, last, runs_here=not slurm)
    add_missing_poolers(plan)
    graph, earlier = plan.graph.select(arms, last), read_artifact_list(folder)
    unfinished = plan.unfinished(graph)
    if slurm and unfinished:
        submit_jobs(plan, graph, last, slurm)
        return Run(plan, (), {})
    slots = slots_for(plan, unfinished, jobs)
    open_folder(plan, has_work=bool(unfinished))
    if slots:
        return Run(plan, stages, run_side_by_side(plan, graph, earlier, slots))
    return Run(plan, stages, run_serially(plan, graph, earlier))


def collect_results(run: Run) -> Results:
    """The results of every arm, including those that other runs left in the folder."""
    plan, study = run.plan, run.plan.study
    arms, cells = [], []
    for name, jobs in plan.graph.by_arm().items():
        arm = plan.arms[name]
        finetunings = [job for job in jobs if job.kind == "finetune" and job.task in plan.tasks]
        if plan.has_inputs(arm):
            arms.append(_arm_results(run, arm, jobs))
            cells += [_cell(run, job) for job in finetunings]
        else:
            arms.append(_without_artifacts(arm))
            cells += [_pending_cell(job) for job in finetunings]
    unread = [task.name for task in study.config.tasks if task.name not in plan.tasks]
    return Results(
        folder=plan.folder,
        name=study.name,
        arms=arms,
        tasks=plan.tasks,
        cells=cells,
        read_sentences=lambda: held_out_text(plan.held_out_corpus, _SAMPLE_CHARACTERS),
        paper=study.config.paper,
        skipped_tasks=unread if "finetune" in run.stages else skipped_tasks(study.config),
        verdict=study.config.verdict,
        extensions=find_extensions(first_seeds(plan.folder), cells),
    )


def _arm_results(run: Run, arm: Arm, jobs: list[Job]) -> ArmResults:
    finished_folder = run.plan.finished_folder
    packed, pretrained, likelihood = finished_folder(Job(arm.name, "pack")), {}, {}
    for seed in arm.pretrain_seeds:
        if folder := finished_folder(Job(arm.name, "pretrain", seed)):
            pretrained[seed] = folder
        if summary := _analysis_summary(finished_folder(Job(arm.name, "likelihood", seed))):
            likelihood[seed] = summary
    baselines = {
        job.task: folder
        for job in jobs
        if job.kind == "baseline" and (folder := finished_folder(job))
    }
    errors = [
        f"{job.name}: {error}"
        for job in jobs
        if job.kind != "finetune" and (error := _failure(run, job))
    ]
    return dataclasses.replace(
        _without_artifacts(arm),
        shape=_shape(run.plan, arm),
        tokenizer=finished_folder(Job(arm.name, "tokenizer")),
        packed=packed,
        vocab_size=artifacts.read(packed, "pack").summary["vocab_size"] if packed else None,
        pretrained=pretrained,
        exported=finished_folder(export_job(arm)),
        analyses=_analysis_summary(finished_folder(Job(arm.name, "analyses"))),
        likelihood=likelihood,
        errors=tuple(errors),
        baselines=baselines,
    )


def _without_artifacts(arm: Arm) -> ArmResults:
    return ArmResults(
        arm.name,
        arm.result_settings(),
        arm.is_control,
        is_published=not arm.pretrains,
        own=flattened(arm.own),
    )


def _shape(plan: Plan, arm: Arm) -> EncoderShape | None:
    """None before the tokenizer is there, and for another machine's model that cannot be read."""
    if not plan.finished_folder(Job(arm.name, "tokenizer")):
        return None
    vocab_size = plan.tokenizer(arm).vocab_size
    if not arm.existing_model:
        return arm.settings.model.shape(vocab_size)
    with contextlib.suppress(UserError), hub_offline():
        return dataclasses.replace(model_shape(arm.existing_model), vocab_size=vocab_size)
    return None


def _analysis_summary(folder: Path | None) -> Any:
    """A `TokenizerAnalyses` or a `Likelihood`, as the job stored it. Empty if unfinished."""
    return artifacts.read(folder, "analysis").summary if folder else {}


def _cell(run: Run, job: Job) -> Cell:
    cell = _pending_cell(job)
    if folder := run.plan.finished_folder(job):
        return dataclasses.replace(cell, status="ok", folder=folder)
    for step in [*run.plan.graph.upstream(job), job]:
        if error := _failure(run, step):
            return dataclasses.replace(cell, status="failed", error=error)
    return cell


def _pending_cell(job: Job) -> Cell:
    return Cell(job.arm, job.pretrain_seed, job.task, job.finetune_seed, "pending")


def _failure(run: Run, job: Job) -> str:
    output = run.plan.resolve(job)
    if output is None or run.plan.finished_folder(job):
        return ""
    return str(run.failures.get(output.folder, output.stored_error))
