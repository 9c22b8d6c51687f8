"""What a study would do and roughly what it would cost, with nothing trained or downloaded."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, TypedDict

from flaxtok.console import warn
from flaxtok.errors import UserError
from flaxtok.model.cost import parameter_count
from flaxtok.study.arm_cost import ArmEstimator, Cost, epoch_tokens
from flaxtok.study.design_warnings import design_warnings
from flaxtok.study.folder import offline_plan
from flaxtok.study.jobs import (
    Job,
    JobGraph,
    JobKind,
    Stage,
    parse_stage,
    stages_until,
    uses_accelerator,
)
from flaxtok.study.plan import Plan, hub_offline
from flaxtok.study.sharing import job_identities
from flaxtok.study.tasks import skipped_tasks
from flaxtok.train.devices import expected_flops_per_second

# These only copy a model, and are left out of the counts by stage.
_UNCOUNTED_KINDS = ("prefix-free", "export")

JobStatus = Literal["pending", "cached", "shared"]
"""A shared job is one whose artifact an earlier job of the run will make."""


class JobEstimate(TypedDict):
    """The fields of a `Job`, its place in the graph, and the cost that is left."""

    name: str
    arm: str
    kind: JobKind
    pretrain_seed: int
    task: str
    finetune_seed: int
    stage: Stage
    needs: list[str]
    accelerator: bool
    status: JobStatus
    flops: float
    disk_bytes: float


class JobCounts(TypedDict):
    jobs: int
    cached: int
    shared: int


class ArmEstimate(TypedDict):
    """A figure is None if it depends on a model or tokenizer that is not on this machine."""

    name: str
    stages: dict[Stage, JobCounts]
    parameters: int | None
    steps: int | None
    flops: float | None
    disk_bytes: int | None
    h100_bytes: int | None
    """The memory that its pretraining step takes on an H100, if the [h100] extra can tell."""


class DryRun(TypedDict):
    """What `flaxtok run --dry-run --json` prints. Totals leave out arms of unknown size."""

    arms: list[ArmEstimate]
    missing: list[str]
    skipped: list[str]
    flops: float
    disk_bytes: int
    hours: float
    hours_assume: str
    jobs: list[JobEstimate]
    warnings: list[str]
    """What the design will be unable to decide."""


def dry_run(
    study: str | Path,
    out: str | Path | None = None,
    *,
    overrides: Sequence[str] = (),
    until: str = "report",
    only: Sequence[str] = (),
) -> DryRun:
    """The jobs that a run would take up, and the cost of those left. A missing task adds none."""
    plan = offline_plan(study, out, overrides)
    loaded, tasks = plan.study, plan.tasks
    arms, last = loaded.select(only), parse_stage(until)
    task_tokens = functools.cache(lambda name, length: epoch_tokens(tasks[name], length))
    missing = [task.name for task in loaded.config.tasks if task.name not in tasks]
    estimators = {}
    graph = plan.graph.select(arms, last)
    with hub_offline():
        for arm in arms:
            try:
                estimators[arm.name] = estimator = ArmEstimator(plan, arm, task_tokens)
            except UserError as error:
                raise UserError(f"arm {arm.name}: {error}") from None
            missing += [*estimator.absent, *estimator.streamed]
        jobs = _estimate_jobs(plan, graph, estimators)
    rows = [
        _arm_totals(arm, estimators[arm], [jobs[job] for job in own_jobs], stages_until(last))
        for arm, own_jobs in graph.by_arm().items()
    ]
    rate, hardware = expected_flops_per_second(loaded.config.hardware)
    flops = sum(row["flops"] or 0.0 for row in rows)
    warnings = design_warnings(loaded, tasks) if last == "report" else []
    for warning in warnings:
        warn(warning)
    return DryRun(
        arms=rows,
        missing=list(dict.fromkeys(missing)),
        skipped=skipped_tasks(loaded.config),
        flops=flops,
        disk_bytes=sum(row["disk_bytes"] or 0 for row in rows),
        hours=flops / rate / 3600,
        hours_assume=hardware,
        jobs=list(jobs.values()),
        warnings=warnings,
    )


def _estimate_jobs(
    plan: Plan, graph: JobGraph, estimators: dict[str, ArmEstimator]
) -> dict[Job, JobEstimate]:
    estimates, seen = {}, set()
    for job, identity in job_identities(plan, graph).items():
        estimator = estimators[job.arm]
        artifact = identity, estimator.baseline_length(job) if job.kind == "baseline" else None
        status: JobStatus = "pending"
        if estimator.finished_folder(job):
            status = "cached"
        elif artifact in seen:
            status = "shared"
        seen.add(artifact)
        cost = estimator.cost(job) if status == "pending" else Cost()
        estimates[job] = JobEstimate(
            name=job.name,
            arm=job.arm,
            kind=job.kind,
            pretrain_seed=job.pretrain_seed,
            task=job.task,
            finetune_seed=job.finetune_seed,
            stage=job.stage,
            needs=[needed.name for needed in graph.needs[job]],
            accelerator=uses_accelerator(job.stage),
            status=status,
            flops=cost.flops,
            disk_bytes=cost.disk_bytes,
        )
    return estimates


def _arm_totals(
    name: str, estimator: ArmEstimator, jobs: list[JobEstimate], stages: Sequence[Stage]
) -> ArmEstimate:
    counted = [job for job in jobs if job["kind"] not in _UNCOUNTED_KINDS]
    counts = {}
    for stage in stages:
        statuses = [job["status"] for job in counted if job["stage"] == stage]
        counts[stage] = JobCounts(
            jobs=len(statuses), cached=statuses.count("cached"), shared=statuses.count("shared")
        )
    shape = estimator.shape
    pretrains = any(job["kind"] == "pretrain" and job["flops"] for job in jobs)
    return ArmEstimate(
        name=name,
        stages=counts,
        parameters=parameter_count(shape) if shape else None,
        steps=estimator.steps,
        flops=sum(job["flops"] for job in jobs) if shape else None,
        disk_bytes=round(sum(job["disk_bytes"] for job in jobs)) if shape else None,
        h100_bytes=estimator.h100_bytes() if pretrains else None,
    )
