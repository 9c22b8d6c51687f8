"""One arm's size, and roughly what each of its jobs costs, from what is on this machine."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

from flaxtok.data.corpus.corpus import missing_sources
from flaxtok.data.labelled.examples import TaskData, word_count
from flaxtok.diagnostics.compile_for import check_fit
from flaxtok.errors import UserError
from flaxtok.finetuning.kinds import KINDS
from flaxtok.model.cost import parameter_count, training_flops_per_token
from flaxtok.model.shape import EncoderShape
from flaxtok.study.checks import check_windows, positions
from flaxtok.study.jobs import Job
from flaxtok.study.plan import Plan
from flaxtok.study.spec.arms import Arm
from flaxtok.tokenizer.tokenizer import Tokenizer
from flaxtok.train.cost import optimizer_flops_per_step

# Of Arabic Wikipedia under vocabularies of some thousands of entries.
_BYTES_PER_TOKEN = 6.3
_CHARACTERS_PER_TOKEN = 3.5
_TOKENS_PER_WORD = 1.7
_STORED_BYTES_PER_TOKEN = 2.125
_WEIGHT_BYTES, _CHECKPOINT_BYTES = 4, 12
_FILL_WITHOUT_PACKING = 0.3


@dataclasses.dataclass(frozen=True)
class Cost:
    flops: float = 0.0
    disk_bytes: float = 0.0


class ArmEstimator:
    """What can be known of one arm's jobs before their inputs exist."""

    def __init__(self, plan: Plan, arm: Arm, task_tokens: Callable[[str, int], float]):
        self._plan, self._arm, self._task_tokens = plan, arm, task_tokens
        settings = arm.settings
        self.absent = _absent_inputs(arm)
        has_corpus = settings.corpus.files and not missing_sources(settings.corpus)
        self._corpus = plan.corpus(settings.corpus) if has_corpus else None
        self.streamed = self._corpus.unfetched() if self._corpus else []
        has_inputs = not self.absent and not self.streamed and _has_held_out_text(plan)
        # Resolving a job hashes the corpus, which is needless before the study's first run.
        self._may_be_cached = has_inputs and (plan.folder / "artifacts").is_dir()
        self.shape = _known_shape(arm, self.absent)
        if self.shape or not arm.existing_model:
            check_windows(plan, arm, positions(arm))
        self._length = settings.model.max_length
        self._per_token = self._flops_per_token(self._length, settings.pretrain.masking.rate)
        self._rows, tokens_per_row = self._packed_size()
        self._optimizer_per_row = 0.0
        if self.shape and arm.pretrains:
            per_step = optimizer_flops_per_step(settings.pretrain, self.shape)
            self._optimizer_per_row = per_step / settings.pretrain.batch_size
        self.steps: int | None = 0
        if arm.pretrains and settings.pretrain.flops and self.shape is None:
            self.steps = None
        elif arm.pretrains:
            per_row = self._per_token * tokens_per_row + self._optimizer_per_row
            self.steps = settings.pretrain.step_count(self._rows, per_row)

    def finished_folder(self, job: Job) -> Path | None:
        return self._plan.finished_folder(job) if self._may_be_cached else None

    def baseline_length(self, job: Job) -> int | None:
        """The tokens that a linear baseline reads of each text. None if it reads them all."""
        data = self._plan.tasks.get(job.task)
        return self._window_length(job) if data and KINDS[data.kind].truncates else None

    def cost(self, job: Job) -> Cost:
        if self.shape is None:
            return Cost()
        match job.kind:
            case "pack":
                return Cost(disk_bytes=self._rows * self._length * _STORED_BYTES_PER_TOKEN)
            case "pretrain":
                return self._pretraining_cost(job, self.shape)
            case "finetune":
                return self._finetuning_cost(job, self.shape)
            case "likelihood":
                characters = self._plan.study.config.analysis.likelihood_characters
                # Each token takes a forward pass over a row, which is a third of a training step.
                tokens = characters / _CHARACTERS_PER_TOKEN
                return Cost(flops=tokens * self._length * self._per_token / 3)
            case _:
                return Cost()

    def h100_bytes(self) -> int | None:
        """Of its pretraining step. It also tells the user whether that fits."""
        settings = self._arm.settings
        if not self.shape or settings.hardware.platform in ("cpu", "tpu"):
            return None
        shape = dataclasses.replace(self.shape, max_length=self._length)
        return check_fit(self._arm.name, shape, settings.pretrain, settings.hardware)

    def _pretraining_cost(self, job: Job, shape: EncoderShape) -> Cost:
        config, steps = self._arm.settings.pretrain, self.steps or 0
        milestones = steps // config.milestone_every if config.milestone_every else 0
        bytes_per_parameter = (config.keep_checkpoints + milestones) * _CHECKPOINT_BYTES
        if job.pretrain_seed == self._arm.pretrain_seeds[0]:
            bytes_per_parameter += _WEIGHT_BYTES  # For its export.
        per_row = self._length * self._per_token + self._optimizer_per_row
        return Cost(
            flops=steps * config.batch_size * per_row,
            disk_bytes=bytes_per_parameter * parameter_count(shape),
        )

    def _finetuning_cost(self, job: Job, shape: EncoderShape) -> Cost:
        config, length = self._plan.finetune_config(job), self._window_length(job)
        tokens = 0.0
        if data := self._plan.tasks.get(job.task):
            tokens = self._task_tokens(job.task, length)
            if not self._arm.settings.packing:
                tokens = max(tokens, length * len(data.splits["train"]))
        return Cost(
            flops=len(config.learning_rates)
            * config.epochs
            * tokens
            * self._flops_per_token(length, 0),
            disk_bytes=_WEIGHT_BYTES * parameter_count(shape) if config.keep_model else 0,
        )

    def _window_length(self, job: Job) -> int:
        data = self._plan.tasks.get(job.task)
        if data is None or self.shape is None:
            return self._length
        config = self._plan.finetune_config(job)
        return KINDS[data.kind].window(config, self.shape.max_length).length

    def _flops_per_token(self, length: int, masked_share: float) -> float:
        if self.shape is None:
            return 0.0
        shape = dataclasses.replace(self.shape, max_length=length)
        return training_flops_per_token(shape, masked_share)

    def _packed_size(self) -> tuple[float, float]:
        """The rows of one epoch and the tokens in each: counted if packed, and else a guess."""
        if folder := self.finished_folder(Job(self._arm.name, "pack")):
            from flaxtok.packing.store import TokenStore

            store = TokenStore(folder)
            tokens = store.mean_per_row("tokens") + store.mean_per_row("special_tokens")
            return store.rows_per_epoch, tokens
        fill = 1 if self._arm.settings.packing else _FILL_WITHOUT_PACKING
        tokens_per_row = self._length * fill
        corpus_bytes = self._corpus.size_bytes() if self._corpus else 0
        return corpus_bytes / _BYTES_PER_TOKEN / tokens_per_row, tokens_per_row


def _has_held_out_text(plan: Plan) -> bool:
    """Whether the study's own corpus, which the analyses of every arm read, is on this machine."""
    config = plan.study.config.corpus
    return not config.files or not (missing_sources(config) or plan.corpus(config).unfetched())


def _absent_inputs(arm: Arm) -> list[str]:
    """What a run would have to download. A local model or tokenizer that is faulty is refused."""
    settings = arm.settings
    absent = missing_sources(settings.corpus)
    for name, find in (
        (arm.existing_model, _find_model),
        (settings.tokenizer.existing, Tokenizer.load),
    ):
        if not name:
            continue
        try:
            find(name)
        except UserError:
            if Path(name).exists():
                raise
            absent.append(name)
    return absent


def _find_model(name: str) -> None:
    from flaxtok.hub.files import ModelFiles
    from flaxtok.hub.load import source_manifest

    if source_manifest(name) is None:
        ModelFiles(name).config()
        ModelFiles(name).weight_files()


def _known_shape(arm: Arm, absent: list[str]) -> EncoderShape | None:
    """The shape of the arm's model, unless that takes a file that is not on this machine."""
    from flaxtok.hub.files import ModelFiles
    from flaxtok.hub.load import model_shape

    tokenizer, model = arm.settings.tokenizer, arm.existing_model
    if model and model in absent:
        try:
            ModelFiles(model).config()
        except UserError:
            return None
    if model and not arm.settings.pretrain.new_vocabulary:
        return model_shape(model)
    if tokenizer.source in absent or tokenizer.extend in absent:
        return None
    size = Tokenizer.load(tokenizer.source).vocab_size if tokenizer.source else tokenizer.vocab_size
    if tokenizer.extend:
        size = Tokenizer.load(tokenizer.extend).vocab_size + (tokenizer.new_entries or size)
    if model:
        return dataclasses.replace(model_shape(model), vocab_size=size)
    return arm.settings.model.shape(size)


def epoch_tokens(data: TaskData, length: int) -> float:
    """The tokens of one epoch, guessed from the words."""
    counts = [word_count(example) * _TOKENS_PER_WORD for example in data.splits["train"]]
    if KINDS[data.kind].truncates:
        counts = [min(count, length) for count in counts]
    return sum(counts)
