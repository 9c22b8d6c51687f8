"""What a study would do and roughly what it would cost, with nothing trained or downloaded."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path

from flaxtok import artifacts
from flaxtok.config import Tree
from flaxtok.errors import UserError
from flaxtok.model.config import BertShape
from flaxtok.model.cost import parameter_count, training_flops_per_token
from flaxtok.sources.corpus import missing_sources
from flaxtok.sources.examples import Question, TaggedSentence, TaskData
from flaxtok.sources.task_data import is_available, load_task
from flaxtok.study.arms import Arm
from flaxtok.study.checks import check_windows
from flaxtok.study.plan import STAGES, Plan
from flaxtok.study.run import last_stage, run_folder
from flaxtok.study.spec import load_study
from flaxtok.tokenizer.tokenizer import Tokenizer
from flaxtok.train.devices import expected_flops_per_second

# Of Arabic Wikipedia under vocabularies of some thousands of entries.
_BYTES_PER_TOKEN = 6.3
_TOKENS_PER_WORD = 1.7
_STORED_BYTES_PER_TOKEN = 2.125
_CHECKPOINT_BYTES_PER_PARAMETER = 12
_FILL_WITHOUT_PACKING = 0.3


def dry_run(
    study: str | Path,
    out: str | Path | None = None,
    *,
    overrides: Sequence[str] = (),
    until: str = "report",
    only: Sequence[str] = (),
) -> Tree:
    """Each arm's jobs by stage, and the cost of those that are left. Missing data adds no cost."""
    loaded = load_study(study, overrides)
    stages = STAGES[: STAGES.index(last_stage(until)) + 1]
    tasks = {task.name: load_task(task) for task in loaded.config.tasks if is_available(task)}
    plan = Plan(loaded, run_folder(loaded, out), tasks)
    missing = [task.name for task in loaded.config.tasks if task.name not in tasks]
    arms = []
    with _hub_offline():
        for arm in loaded.select(only):
            absent = _missing_inputs(arm)
            missing += absent
            arms.append(_estimate(plan, arm, stages, absent))
    rate, hardware = expected_flops_per_second(loaded.config.hardware)
    flops = sum(arm["flops"] for arm in arms)
    return {
        "arms": arms,
        "missing": list(dict.fromkeys(missing)),
        "flops": flops,
        "disk_bytes": sum(arm["disk_bytes"] for arm in arms),
        "hours": flops / rate / 3600,
        "hours_assume": hardware,
    }


@contextlib.contextmanager
def _hub_offline() -> Iterator[None]:
    from huggingface_hub import constants

    before, constants.HF_HUB_OFFLINE = constants.HF_HUB_OFFLINE, True
    try:
        yield
    finally:
        constants.HF_HUB_OFFLINE = before


def _missing_inputs(arm: Arm) -> list[str]:
    from flaxtok.hub.files import ModelFiles

    settings = arm.settings
    missing = missing_sources(settings.corpus) if settings.corpus.files else []
    for name, find in (
        (settings.tokenizer.source or settings.tokenizer.retrain, Tokenizer.load),
        (arm.existing_model, lambda name: ModelFiles(name).weight_files()),
    ):
        if name and not Path(name).exists():
            try:
                find(name)
            except UserError:
                missing.append(name)
    return missing


def _estimate(plan: Plan, arm: Arm, stages: Sequence[str], absent: list[str]) -> Tree:
    settings, study, seeds = arm.settings, plan.study, len(arm.pretrain_seeds)
    shape = _shape(arm, absent)
    if arm.existing_model not in absent:
        check_windows(plan, arm, shape.max_length)
    can_be_cached = not absent and (plan.folder / "artifacts").is_dir()
    finished = {
        stage: [job for job in plan.jobs(stage, arm) if job.is_finished] if can_be_cached else []
        for stage in STAGES[:-1]
    }
    counts = {
        "tokenizer": 1,
        "pack": int(arm.pretrains),
        "pretrain": seeds * arm.pretrains,
        "finetune": seeds * len(study.config.tasks) * len(settings.finetune.seeds),
    }
    if len(plan.tasks) == len(study.config.tasks):
        counts["finetune"] = len(list(plan.cells(arm)))
    cached = {stage: sum(job.recipe.kind == stage for job in finished[stage]) for stage in counts}
    left = {stage: counts[stage] - cached[stage] if stage in stages else 0 for stage in counts}

    length = settings.model.max_length
    tokens_per_row = length * (1 if settings.packing else _FILL_WITHOUT_PACKING)
    rows = (
        _rows(plan, arm, tokens_per_row)
        if not finished["pack"]
        else (artifacts.read(finished["pack"][0].folder, "pack").summary["train"]["rows"])
    )
    per_token = training_flops_per_token(
        dataclasses.replace(shape, max_length=length), settings.pretrain.masking.rate
    )
    steps = settings.pretrain.step_count(rows, per_token * tokens_per_row) * arm.pretrains
    flops = left["pretrain"] * steps * settings.pretrain.batch_size * length * per_token
    if left["finetune"]:
        tokens = sum(
            study.finetune_config(arm, task, plan.tasks[task.name]).epochs
            * _tokens(plan.tasks[task.name], length)
            for _, task, _ in plan.cells(arm)
        )
        flops += left["finetune"] / counts["finetune"] * tokens * training_flops_per_token(shape, 0)
    milestones = steps // (settings.pretrain.milestone_every or steps + 1)
    checkpoints = left["pretrain"] * (settings.pretrain.keep_checkpoints + milestones)
    parameters = parameter_count(shape)
    disk = left["pack"] * rows * length * _STORED_BYTES_PER_TOKEN
    disk += (
        checkpoints * _CHECKPOINT_BYTES_PER_PARAMETER + 4 * bool(left["pretrain"])
    ) * parameters
    return {
        "name": arm.name,
        "stages": {s: {"jobs": counts[s], "cached": cached[s]} for s in counts if s in stages},
        "parameters": parameters,
        "steps": steps,
        "flops": flops,
        "disk_bytes": round(disk),
    }


def _shape(arm: Arm, absent: list[str]) -> BertShape:
    """For a model that has not been downloaded, the study's own size stands in."""
    if arm.existing_model and arm.existing_model not in absent:
        from flaxtok.hub.load import model_shape

        return model_shape(arm.existing_model)
    return arm.settings.model.shape(arm.settings.tokenizer.vocab_size)


def _rows(plan: Plan, arm: Arm, tokens_per_row: float) -> float:
    config = arm.settings.corpus
    if not config.files or missing_sources(config):
        return 0
    return plan.corpus(config).size_bytes() / _BYTES_PER_TOKEN / tokens_per_row


def _tokens(data: TaskData, length: int) -> float:
    """In one epoch. Only classification cuts its texts."""
    total = 0.0
    for example in data.splits["train"]:
        if isinstance(example, TaggedSentence):
            total += len(example.words) * _TOKENS_PER_WORD
        elif isinstance(example, Question):
            total += len(f"{example.question} {example.context}".split()) * _TOKENS_PER_WORD
        else:
            words = len(f"{example.text} {example.pair or ''}".split())
            total += min(length, words * _TOKENS_PER_WORD)
    return total
