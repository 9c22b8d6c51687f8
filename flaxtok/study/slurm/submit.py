"""Submits those of a study's jobs that are neither finished nor in the queue."""

import sys
from collections.abc import Sequence

from flaxtok import artifacts
from flaxtok.console import say
from flaxtok.errors import UserError
from flaxtok.packing.workers import child_environment
from flaxtok.study.folder import open_folder
from flaxtok.study.jobs import JobGraph, Stage
from flaxtok.study.plan import Plan
from flaxtok.study.slurm import cluster
from flaxtok.study.slurm.jobs import FOLDER, SlurmJob, SlurmJobs
from flaxtok.study.spec.executor import SlurmConfig
from flaxtok.study.spec.study import Study

_PROGRAM = "flaxtok.cli.slurm_job"


def check_executor(study: Study, config: SlurmConfig, jobs: int | None) -> None:
    hardware = study.config.hardware
    if jobs not in (None, 1):
        raise UserError("With `executor`, Slurm decides how many jobs run. Leave out --jobs.")
    if hardware.spans_hosts:
        raise UserError(
            "`executor` gives each job one node. For several, use scripts/slurm.sh pretrain."
        )
    for section in ("pretrain", "finetune"):
        gpus = getattr(config, section).gpus
        if hardware.platform not in ("auto", "gpu" if gpus else "cpu"):
            raise UserError(
                f"executor.{section}.gpus is {gpus}, but hardware.platform is {hardware.platform}."
            )
        if gpus % hardware.fsdp:
            raise UserError(
                f"executor.{section}.gpus is {gpus}, which hardware.fsdp, {hardware.fsdp}, "
                "does not divide."
            )


def submit_jobs(plan: Plan, graph: JobGraph, last: Stage, config: SlurmConfig) -> None:
    """Returns at once. A last job writes the outputs, however the others end."""
    if not str(plan.folder.resolve()).isprintable():
        raise UserError(f"Slurm cannot write logs to {str(plan.folder)!r}. Choose another --out.")
    jobs = SlurmJobs(plan)
    if others := [
        queued.id
        for name, queued in cluster.read_queue(jobs.suffix).items()
        if name not in jobs.by_name
    ]:
        raise UserError(
            f"Slurm still has jobs for {plan.folder} with other settings. Wait for them, or stop "
            f"them with: scancel {' '.join(others)}"
        )
    open_folder(plan, has_work=True)
    with artifacts.locked(plan.folder / FOLDER):
        submission = _Submission(plan, jobs, config)
        for job in graph:
            submission.require(jobs.of_job[job])
        ending = {outputs.name for outputs in jobs.outputs.values()}
        working = [name for name in submission.queue if name not in ending]
        submission.enqueue(jobs.outputs[last], "afterany", working)
    kept = len(submission.queue) - len(submission.new)
    say(
        f"Submitted {len(submission.new):,} job(s) to Slurm, where {kept:,} were queued already. "
        f"`flaxtok status` follows them, and their logs go to {plan.folder / FOLDER}."
    )


class _Submission:
    def __init__(self, plan: Plan, jobs: SlurmJobs, config: SlurmConfig):
        self._plan, self._jobs, self._config = plan, jobs, config
        # Read before any artifact is, so that a job that ends meanwhile is found finished.
        self.queue = cluster.read_queue(jobs.suffix)
        self.new: set[str] = set()
        self._is_pending: dict[SlurmJob, bool] = {}

    def require(self, job: SlurmJob) -> bool:
        """Queue it after all that it needs, unless it is finished. True if it is pending."""
        plan = self._plan
        if job not in self._is_pending:
            self._is_pending[job] = bool(plan.unfinished(job.jobs))
            if self._is_pending[job]:
                needed = (self._jobs.of_job[one] for one in plan.graph.needs[job.jobs[0]])
                self.enqueue(job, "afterok", [one.name for one in needed if self.require(one)])
        return self._is_pending[job]

    def enqueue(self, job: SlurmJob, condition: str, needed: Sequence[str]) -> None:
        if job.name in self.queue:
            if self.new.isdisjoint(needed):
                return
            cluster.cancel(self.queue[job.name])  # It waits for other ids than it now has to.
        ids = [self.queue[name].id for name in needed]
        dependency = ":".join([condition, *ids]) if ids else ""
        job.marker.touch()
        try:
            job_id = cluster.submit(job, self._command(job), self._config, dependency)
        except BaseException:
            job.marker.unlink()
            raise
        self.queue[job.name] = cluster.Queued(job_id, is_running=False)
        self.new.add(job.name)

    def _command(self, job: SlurmJob) -> list[str]:
        has_gpus = job.section != "cpu" and getattr(self._config, job.section).gpus
        variables = [f"{name}={value}" for name, value in child_environment().items()]
        run = [str(self._plan.folder.resolve()), self._plan.study.name, job.name]
        program = [sys.executable, "-P", "-m", _PROGRAM]
        return ["env", *variables, *program, *run, "gpu" if has_gpus else "cpu"]
