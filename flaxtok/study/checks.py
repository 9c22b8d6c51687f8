"""What is checked before a study's first long job, beyond the settings themselves."""

from pathlib import Path

from flaxtok.artifacts import layout
from flaxtok.console import say
from flaxtok.data.labelled.segmentations import read_segmentations
from flaxtok.data.labelled.segmented_words import read_segmented_words
from flaxtok.errors import UserError
from flaxtok.finetuning.kinds import KINDS
from flaxtok.study.jobs import Job, Stage, uses_accelerator
from flaxtok.study.plan import Plan
from flaxtok.study.spec.arms import Arm
from flaxtok.train.config import TrainConfig
from flaxtok.train.large_model import is_large, warn_of_high_rate
from flaxtok.train.tracking import wandb_project


def check_study(plan: Plan, arms: list[Arm], until: Stage, *, runs_here: bool = True) -> None:
    """A login node lacks the jobs' devices, and is no place for a pass over the corpus."""
    if until == "report":
        for name in plan.study.config.analysis.morphology:
            read_segmentations(Path(name))
    trains = uses_accelerator(until)
    if trains:
        wandb_project()
    if trains and runs_here:
        from flaxtok.train import devices

        devices.start(plan.study.config.hardware)
    for arm in arms:
        try:
            check_windows(plan, arm, positions(arm))
            if arm.existing_model or arm.settings.tokenizer.source or arm.settings.tokenizer.extend:
                plan.find_inputs(arm)
            if segments_file := arm.settings.tokenizer.segments_file:
                plan.find_inputs(arm)
                read_segmented_words(segments_file, str)
            if trains:
                _check_attention(plan, arm, runs_here)
                _check_checkpoint_path(plan, arm)
                _announce_large_model(plan, arm)
        except UserError as error:
            raise UserError(f"arm {arm.name}: {error}") from None
    if until == "report" and (shared := plan.held_out_corpus):
        _ = shared.fingerprint  # Fetches it, if every arm has a corpus or a model of its own.
    for arm in arms:
        is_trained = plan.finished_folder(Job(arm.name, "tokenizer")) is not None
        if runs_here and not is_trained and (corpus := plan.tokenizer_corpus(arm)):
            # Reads all of the corpus, so that a fault in it is one error and not one for each arm.
            corpus.sample()


def positions(arm: Arm) -> int:
    """The longest input of the arm's model."""
    if not arm.existing_model:
        return arm.settings.model.max_length
    from flaxtok.hub.load import model_shape, require_pretrainable

    if arm.pretrains:
        require_pretrainable(arm.existing_model)
    most, rows = model_shape(arm.existing_model).max_length, arm.settings.model.max_length
    if arm.pretrains and rows > most:
        raise UserError(
            f"model.max_length is {rows}, but {arm.existing_model} has {most} positions."
        )
    return most


def check_windows(plan: Plan, arm: Arm, model_length: int) -> None:
    for task in plan.study.config.tasks:
        if data := plan.tasks.get(task.name):
            config = plan.study.finetune_config(arm, task)
            KINDS[data.kind].window(config, model_length)
            if config.pooling == "mean":
                KINDS[data.kind].pooling(config, _architecture(arm))


def _architecture(arm: Arm) -> str:
    from flaxtok.hub.load import model_shape

    shape = model_shape(arm.existing_model) if arm.existing_model else arm.settings.model
    return shape.architecture


def _announce_large_model(plan: Plan, arm: Arm) -> None:
    from flaxtok.hub.load import model_shape

    name, study = f"The model of arm {arm.name}", plan.study
    for section, keys in arm.large_model.items():
        say(f"{name} is large, so {section}.large_model applies, under the arm's own keys: {keys}.")
    if not arm.existing_model or not is_large(model_shape(arm.existing_model)):
        return
    place = f"tokenizers.{arm.entry}"
    if arm.pretrains and arm.settings.pretrain.steps != 0:
        warn_of_high_rate(arm.settings.pretrain.learning_rate, f"{place}.pretrain", name)
    configs = [study.finetune_config(arm, task) for task in study.config.tasks]
    highest = max((rate for config in configs for rate in config.learning_rates), default=0)
    warn_of_high_rate(highest, f"{place}.finetune", name)


def _check_checkpoint_path(plan: Plan, arm: Arm) -> None:
    place = arm.settings.pretrain.checkpoint_dir or str(plan.folder)
    if arm.pretrains:
        layout.require_plain_path(place if "://" in place else str(Path(place).resolve()))


def _check_attention(plan: Plan, arm: Arm, runs_here: bool) -> None:
    """From the settings alone. Trying a kernel here would take the GPU's memory from the jobs."""
    settings, study, model = arm.settings, plan.study, arm.existing_model
    kernel = settings.hardware.attention
    if kernel in ("auto", "xla"):
        return
    import jax

    from flaxtok.hub.load import model_shape
    from flaxtok.train.attention_choice import FUSED_KERNELS, planned_execution

    shape = model_shape(model) if model else settings.model.shape(settings.tokenizer.vocab_size)
    platform = jax.default_backend() if runs_here else FUSED_KERNELS[kernel]
    configs: list[TrainConfig] = [settings.pretrain] if arm.pretrains else []
    for task in study.config.tasks:
        if task.name in plan.tasks:
            configs.append(study.finetune_config(arm, task))
    for config in configs:
        planned_execution(config, settings.hardware, shape.head_width, platform)
