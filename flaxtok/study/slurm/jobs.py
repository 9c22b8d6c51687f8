"""Which of a study's jobs make one Slurm job, and the name by which the queue knows it."""

import dataclasses
import re
from pathlib import Path
from typing import Literal

from flaxtok import artifacts
from flaxtok.study.folder import study_digest
from flaxtok.study.jobs import STAGES, Job, JobKind, Stage
from flaxtok.study.plan import Plan
from flaxtok.study.sharing import job_identities

FOLDER = "slurm"
Section = Literal["cpu", "pretrain", "finetune"]
_SECTION_OF_KIND: dict[JobKind, Section] = {
    "pretrain": "pretrain",
    "finetune": "finetune",
    "likelihood": "finetune",
}
_DIGEST_LENGTH, _LONGEST_LABEL = 8, 60


@dataclasses.dataclass(frozen=True)
class SlurmJob:
    name: str
    """A label, then digests of the study and of the run's folder. No other job has the same."""
    folder: Path
    section: Section = "cpu"
    """Of `executor`."""
    jobs: list[Job] = dataclasses.field(default_factory=list, compare=False)

    @property
    def log(self) -> Path:
        return self.folder / f"{self.name}.log"

    @property
    def marker(self) -> Path:
        """An empty file, there from the submission until the job has succeeded.

        Slurm forgets a job minutes after its end, so only this shows that one was cut short.
        """
        return self.folder / f"{self.name}.submitted"


class SlurmJobs:
    """One for each job, except that a model's fine-tunings share one, as do an arm's baselines.

    They are many and short, and in one process they compile once. A job whose artifact an earlier
    arm makes joins that arm's Slurm job, so that two nodes never write one folder.
    """

    def __init__(self, plan: Plan):
        self._folder, self._study = plan.folder.resolve() / FOLDER, study_digest(plan.study)
        self.suffix = f".{artifacts.digest(str(self._folder))[:_DIGEST_LENGTH]}"
        self.of_job: dict[Job, SlurmJob] = {}
        by_label: dict[str, SlurmJob] = {}
        by_identity: dict[str, SlurmJob] = {}
        for job, identity in job_identities(plan, plan.graph).items():
            if identity not in by_identity:
                seed = f"-{job.pretrain_seed}" if job.kind in _SECTION_OF_KIND else ""
                label = f"{job.kind}-{job.arm}{seed}"
                new = self._named(label, _SECTION_OF_KIND.get(job.kind, "cpu"))
                by_identity[identity] = by_label.setdefault(label, new)
            self.of_job[job] = by_identity[identity]
            self.of_job[job].jobs.append(job)
        self.outputs: dict[Stage, SlurmJob] = {
            stage: self._named(f"outputs-{stage}", "cpu") for stage in STAGES
        }
        """By a run's last stage, the job that ends it by writing the tables and the report."""
        self.by_name = {one.name: one for one in (*by_label.values(), *self.outputs.values())}

    def _named(self, label: str, section: Section) -> SlurmJob:
        plain = re.sub(r"[^\w.=-]", "_", label, flags=re.ASCII)[:_LONGEST_LABEL]
        own = artifacts.digest([label, self._study])[:_DIGEST_LENGTH]
        return SlurmJob(f"{plain}.{own}{self.suffix}", self._folder, section)
