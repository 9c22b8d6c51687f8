"""A study's jobs as plain data, and the graph of which needs which.

The graph is made from the study alone. `plan` resolves a job to its folder, `executors` run it, and
`estimate` predicts its cost.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Literal, get_args

from flaxtok.data.labelled.files import task_files
from flaxtok.errors import unknown_name
from flaxtok.finetuning.kinds import KINDS
from flaxtok.study.spec.arms import Arm
from flaxtok.study.spec.study import Study
from flaxtok.study.tasks import skipped_tasks

Stage = Literal["tokenizer", "pack", "pretrain", "finetune", "report"]
STAGES: tuple[Stage, ...] = get_args(Stage)
JobKind = Literal[
    "tokenizer",
    "prefix-free",
    "pack",
    "pretrain",
    "export",
    "finetune",
    "analyses",
    "likelihood",
    "baseline",
]
_STAGE_OF_KIND: dict[JobKind, Stage] = {
    "tokenizer": "tokenizer",
    "prefix-free": "tokenizer",
    "pack": "pack",
    "pretrain": "pretrain",
    "export": "pretrain",
    "finetune": "finetune",
    "analyses": "report",
    "likelihood": "report",
    "baseline": "report",
}


@dataclasses.dataclass(frozen=True)
class Job:
    """One artifact to be made. Fields that do not apply to its kind keep their defaults.

    Arms that agree on a stage's settings have a job each, and both resolve to the same folder.
    """

    arm: str
    kind: JobKind
    pretrain_seed: int = 0
    task: str = ""
    finetune_seed: int = 0

    @property
    def stage(self) -> Stage:
        return _STAGE_OF_KIND[self.kind]

    @property
    def runs_a_model(self) -> bool:
        return self.kind not in ("tokenizer", "pack", "analyses", "baseline")

    @property
    def name(self) -> str:
        """What messages call it. No two jobs of a study have the same."""
        match self.kind:
            case "finetune":
                what = f"{self.task}, seeds {self.pretrain_seed} and {self.finetune_seed}"
            case "pretrain" | "likelihood":
                what = f"{self.kind}, seed {self.pretrain_seed}"
            case "baseline":
                what = f"{self.task}, linear baseline"
            case "prefix-free":
                what = "prefix-free model"
            case _:
                what = self.kind
        return f"{self.arm}: {what}"


@dataclasses.dataclass(frozen=True)
class JobGraph:
    needs: dict[Job, tuple[Job, ...]]
    """The jobs whose output each job reads. They come before it, and belong to the same arm."""

    def __iter__(self) -> Iterator[Job]:
        """Stage by stage, and within a stage arm by arm."""
        return iter(self.needs)

    def __contains__(self, job: Job) -> bool:
        return job in self.needs

    def select(self, arms: Sequence[Arm], until: Stage) -> "JobGraph":
        """The part that `--only` and `--until` ask for. It holds all that its jobs need."""
        names, stages = {arm.name for arm in arms}, stages_until(until)
        kept = [job for job in self if job.arm in names and job.stage in stages]
        return JobGraph({job: self.needs[job] for job in kept})

    def by_arm(self) -> dict[str, list[Job]]:
        jobs: dict[str, list[Job]] = {}
        for job in self:
            jobs.setdefault(job.arm, []).append(job)
        return jobs

    def upstream(self, job: Job) -> list[Job]:
        """All that must finish before the job can start, earliest first."""
        found = []
        for needed in self.needs[job]:
            found += [*self.upstream(needed), needed]
        return list(dict.fromkeys(found))


def job_graph(study: Study) -> JobGraph:
    """Every job of the study, but for those of tasks that it skips on this machine."""
    skipped = skipped_tasks(study.config)
    needs = {}
    for arm in study.arms:
        needs.update(_arm_jobs(study, arm, skipped))
    in_order = sorted(needs, key=lambda job: STAGES.index(job.stage))
    return JobGraph({job: needs[job] for job in in_order})


def _arm_jobs(study: Study, arm: Arm, skipped: Sequence[str]) -> dict[Job, tuple[Job, ...]]:
    tokenizer, analyses = Job(arm.name, "tokenizer"), Job(arm.name, "analyses")
    needs: dict[Job, tuple[Job, ...]] = {tokenizer: (), analyses: (tokenizer,)}

    conversion: tuple[Job, ...] = ()
    if arm.removes_prefix:
        conversion = (Job(arm.name, "prefix-free"),)
        needs[conversion[0]] = ()

    # By pretraining seed, the job that makes the model. A model that is used as it is has none.
    model_jobs = dict.fromkeys(arm.pretrain_seeds, conversion)
    if arm.pretrains:
        pack = Job(arm.name, "pack")
        needs[pack] = (tokenizer,)
        for seed in arm.pretrain_seeds:
            pretrain = Job(arm.name, "pretrain", seed)
            needs[pretrain] = (*conversion, pack)
            model_jobs[seed] = (pretrain,)
    if not arm.settings.hardware.spans_hosts:
        needs[export_job(arm)] = model_jobs[arm.pretrain_seeds[0]]

    tasks = [task for task in study.config.tasks if task.name not in skipped]
    finetune_seeds = {task.name: study.finetune_config(arm, task).seeds for task in tasks}
    for pretrain_seed, model_job in model_jobs.items():
        for name, seeds in finetune_seeds.items():
            for seed in seeds:
                needs[Job(arm.name, "finetune", pretrain_seed, name, seed)] = model_job
        if study.config.corpus.files and study.config.analysis.likelihood_characters:
            # Its key may take a pass over the corpus, which the analyses make anyway.
            needs[Job(arm.name, "likelihood", pretrain_seed)] = (*model_job, analyses)
    if study.config.analysis.linear_baseline and not arm.is_control:
        for task in tasks:
            if KINDS[task_files(task).kind_schema.name].linear_model:
                needs[Job(arm.name, "baseline", task=task.name)] = (tokenizer,)
    return needs


def export_job(arm: Arm) -> Job:
    """`models/ARM` holds the model of the arm's first pretraining seed."""
    return Job(arm.name, "export", arm.pretrain_seeds[0])


def parse_stage(name: str) -> Stage:
    for stage in STAGES:
        if stage == name:
            return stage
    raise unknown_name("stage", name, STAGES)


def stages_until(last: Stage) -> tuple[Stage, ...]:
    return STAGES[: STAGES.index(last) + 1]


def uses_accelerator(stage: Stage) -> bool:
    """The earlier stages only handle text, so a launcher gives them a machine without one."""
    return stage not in stages_until("pack")
