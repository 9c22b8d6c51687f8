"""Resolves a study's jobs to their inputs, recipes and folders.

A job can be resolved only once the jobs that it needs are finished, since its key depends on what
they made.
"""

import contextlib
import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from flaxtok import artifacts
from flaxtok.artifacts import Recipe
from flaxtok.data.corpus.corpus import Corpus, CorpusConfig
from flaxtok.data.labelled.examples import TaskData
from flaxtok.errors import UserError
from flaxtok.finetuning.baseline import Baseline
from flaxtok.finetuning.config import FinetuneConfig
from flaxtok.finetuning.kinds import KINDS
from flaxtok.finetuning.recipe import finetune_recipe
from flaxtok.hub.card import CARD
from flaxtok.hub.export import PREFIX_FREE, export_recipe
from flaxtok.hub.load import model_fingerprint, model_shape
from flaxtok.hub.untrained import pretraining_fingerprint
from flaxtok.model.architectures import architecture_of
from flaxtok.packing.pack import pack_recipe
from flaxtok.pretraining.config import pretrain_recipe
from flaxtok.study.analyses import analyses_recipe, likelihood_recipe
from flaxtok.study.jobs import Job, job_graph
from flaxtok.study.spec.arms import Arm
from flaxtok.study.spec.study import Study
from flaxtok.tokenizer.tokenizer import Tokenizer
from flaxtok.tokenizer.training import tokenizer_recipe

_FINETUNE_SEEDS_PER_PRETRAINING = 1000


@dataclasses.dataclass(frozen=True)
class JobOutput:
    recipe: Recipe
    folder: Path
    required_entry: str = ""
    """A file or folder that the output must hold, although the key does not say so."""

    @property
    def is_finished(self) -> bool:
        has_entry = (self.folder / self.required_entry).exists()
        return has_entry and artifacts.is_current(self.folder, self.recipe)

    @property
    def stored_error(self) -> str:
        """Why the last attempt failed, in whichever run and on whichever machine it was."""
        found = artifacts.readable_manifest(self.folder)
        return found.error if found and found.recipe.key == self.recipe.key else ""


class ModelInput(NamedTuple):
    source: str
    fingerprint: str


class Plan:
    """A study's job graph, laid out in a run's folder. `tasks` holds the tasks that were read."""

    def __init__(
        self,
        study: Study,
        folder: Path,
        tasks: dict[str, TaskData],
        input_files: Sequence[artifacts.HashedFile] = (),
    ):
        self.study, self.folder, self.tasks = study, folder, tasks
        self.graph = job_graph(study)
        self.arms = {arm.name: arm for arm in study.arms}
        self.input_files = input_files
        self._corpora: dict[CorpusConfig, Corpus] = {}
        self._task_configs = {task.name: task for task in study.config.tasks}
        self._load_tokenizer = functools.cache(Tokenizer.load)
        self._model_fingerprint = functools.cache(model_fingerprint)
        self._model_shape = functools.cache(model_shape)
        self._outputs: dict[Job, JobOutput] = {}
        self._finished: set[Job] = set()

    def resolve(self, job: Job) -> JobOutput | None:
        """The job's recipe and folder, or None while an input is not there."""
        if job not in self._outputs:
            if job.task and job.task not in self.tasks:
                return None
            if not all(self.finished_folder(needed) for needed in self.graph.needs[job]):
                return None
            self._outputs[job] = self._output(job)
        return self._outputs[job]

    def output(self, job: Job) -> JobOutput:
        """As `resolve`, for a job whose inputs are known to be there."""
        output = self.resolve(job)
        assert output is not None, f"{job.name} lacks an input"
        return output

    def finished_folder(self, job: Job) -> Path | None:
        """None if the job is unfinished, or if the study has no such job."""
        output = self.resolve(job) if job in self.graph else None
        if output is None or not (job in self._finished or output.is_finished):
            return None
        # Many jobs ask after each, and checking files takes time. Only a model is ever removed.
        if job.kind != "export":
            self._finished.add(job)
        return output.folder

    def unfinished(self, jobs: Iterable[Job]) -> list[Job]:
        """Without those of a task that could not be read, since no run could finish them."""
        possible = (job for job in jobs if not job.task or job.task in self.tasks)
        return [job for job in possible if not self.finished_folder(job)]

    def find_inputs(self, arm: Arm) -> None:
        """Fingerprint the corpus, tokenizer and model that the arm starts from."""
        self.resolve(Job(arm.name, "tokenizer"))
        if arm.pretrains:
            _ = self.corpus(arm.settings.corpus).fingerprint
        if arm.existing_model:
            self._model_fingerprint(arm.existing_model)

    def has_inputs(self, arm: Arm) -> bool:
        """Whether the arm can be resolved without a download. Another machine's arm may not."""
        try:
            with hub_offline():
                self.find_inputs(arm)
        except UserError:
            return False
        return True

    def require_unchanged_inputs(self) -> None:
        for corpus in self._corpora.values():
            corpus.require_unchanged()
        for file in self.input_files:
            if file.has_changed():
                raise UserError(f"{file.path} changed after the run had started. Run it again.")

    def corpus(self, config: CorpusConfig) -> Corpus:
        if config not in self._corpora:
            self._corpora[config] = Corpus(config)
        return self._corpora[config]

    @property
    def held_out_corpus(self) -> Corpus | None:
        """The study's own corpus, whose held-out text every arm is measured on."""
        config = self.study.config.corpus
        return self.corpus(config) if config.files else None

    def tokenizer_corpus(self, arm: Arm) -> Corpus | None:
        """None for an existing tokenizer, which is not trained."""
        return None if arm.settings.tokenizer.source else self.corpus(arm.settings.corpus)

    def tokenizer(self, arm: Arm) -> Tokenizer:
        return self._load_tokenizer(self.output(Job(arm.name, "tokenizer")).folder)

    def initial_model(self, arm: Arm) -> ModelInput | None:
        """The existing model that the arm starts from, converted if the arm asks for that."""
        source = arm.existing_model
        if arm.removes_prefix:
            source = str(self.output(Job(arm.name, "prefix-free")).folder)
        return ModelInput(source, self._model_fingerprint(source)) if source else None

    def pretrained_model(self, job: Job) -> ModelInput:
        """The model that the job fine-tunes, exports or measures."""
        arm = self.arms[job.arm]
        if not arm.pretrains and (model := self.initial_model(arm)):
            return model
        output = self.output(Job(job.arm, "pretrain", job.pretrain_seed))
        fingerprint = pretraining_fingerprint(output.folder, output.recipe.key)
        return ModelInput(str(output.folder), fingerprint)

    def finetune_config(self, job: Job) -> FinetuneConfig:
        return self.study.finetune_config(self.arms[job.arm], self._task_configs[job.task])

    def baseline(self, job: Job) -> Baseline:
        """The linear model that reads what the arm's encoder reads of the job's task."""
        arm, data = self.arms[job.arm], self.tasks[job.task]
        tokenizer = self.tokenizer(arm)
        if arm.existing_model:
            shape = self._model_shape(arm.existing_model)
        else:
            shape = arm.settings.model.shape(tokenizer.vocab_size)
        window = KINDS[data.kind].window(self.finetune_config(job), shape.max_length)
        return Baseline(data, tokenizer, architecture_of(shape).template, window.length)

    def artifact_folder(self, recipe: Recipe) -> Path:
        return self.folder / "artifacts" / recipe.kind / recipe.key

    def _output(self, job: Job) -> JobOutput:
        recipe = self._recipe(job)
        if job.kind == "export":
            return JobOutput(recipe, self.folder / "models" / job.arm, CARD)
        folder = self.artifact_folder(recipe)
        keeps_model = job.kind == "finetune" and self.finetune_config(job).keep_model
        return JobOutput(recipe, folder, "model" if keeps_model else "")

    def _recipe(self, job: Job) -> Recipe:
        arm, analysis = self.arms[job.arm], self.study.config.analysis
        settings = arm.settings
        match job.kind:
            case "tokenizer":
                corpus = self.tokenizer_corpus(arm)
                return tokenizer_recipe(corpus, settings.tokenizer, settings.normalize)
            case "prefix-free":
                return export_recipe(self._model_fingerprint(arm.existing_model), PREFIX_FREE)
            case "pack":
                corpus, tokenizer = self.corpus(settings.corpus), self.tokenizer(arm)
                length = settings.model.max_length
                return pack_recipe(corpus, tokenizer.fingerprint, length, settings.packing)
            case "pretrain":
                pack_key = self.output(Job(arm.name, "pack")).recipe.key
                initial = self.initial_model(arm)
                start = initial.fingerprint if initial else settings.model
                return pretrain_recipe(pack_key, start, settings.pretrain, job.pretrain_seed)
            case "export":
                return export_recipe(self.pretrained_model(job).fingerprint)
            case "finetune":
                return finetune_recipe(
                    self.pretrained_model(job).fingerprint,
                    self.tasks[job.task],
                    self.finetune_config(job),
                    combined_seed(job),
                    settings.packing,
                )
            case "analyses":
                return analyses_recipe(self.tokenizer(arm), self.held_out_corpus, analysis)
            case "likelihood":
                corpus = self.corpus(self.study.config.corpus)
                model, tokenizer = self.pretrained_model(job), self.tokenizer(arm)
                return likelihood_recipe(
                    model.fingerprint, tokenizer, corpus, analysis, self.artifact_folder
                )
            case "baseline":
                return self.baseline(job).recipe


def combined_seed(job: Job) -> int:
    """The seed that a fine-tuning runs with.

    It depends on the pretraining seed too. Otherwise all pretrainings would be fine-tuned in one
    data order, and the spread between them would leave out the noise of that order.
    """
    return (job.pretrain_seed * _FINETUNE_SEEDS_PER_PRETRAINING + job.finetune_seed) % 2**32


@contextlib.contextmanager
def hub_offline() -> Iterator[None]:
    """Within this context, hub names are looked up in the local cache only."""
    from huggingface_hub import constants

    before, constants.HF_HUB_OFFLINE = constants.HF_HUB_OFFLINE, True
    try:
        yield
    finally:
        constants.HF_HUB_OFFLINE = before
