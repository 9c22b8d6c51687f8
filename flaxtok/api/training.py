"""Pretraining and fine-tuning, each into a folder of its own."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from flaxtok import artifacts
from flaxtok.api.arguments import Data, Keys, Source, chosen_settings, expand_user
from flaxtok.api.in_memory import (
    NO_FILES,
    saved_corpus,
    stand_in,
    temporary_files,
    with_saved_data,
    with_saved_splits,
    with_saved_test_sets,
)
from flaxtok.api.models import Model
from flaxtok.console import say, warn
from flaxtok.data.corpus.config import CorpusConfig
from flaxtok.errors import UserError, explaining_system_errors

if TYPE_CHECKING:
    from flaxtok.data.labelled.examples import TaskData
    from flaxtok.pretraining.config import PretrainConfig
    from flaxtok.study.spec.settings import Settings

_PACKED = "packed"
_NOT_BEGUN = artifacts.Recipe("pretrain", 1, {}, {})


@explaining_system_errors()
def pretrain(
    corpus: Data,
    out: Source,
    *,
    tokenizer: Source | None = None,
    start: Source | None = None,
    config: Keys | None = None,
    overrides: Sequence[str] = (),
) -> Model:
    """Pretrain an encoder into `out`, as `flaxtok pretrain` does. Call it again to resume.

    With a `tokenizer`, the corpus is first packed into `out/packed`. Without one, it is a folder
    that `flaxtok pack` wrote. `start` is a model to continue, the command's `--from`.
    """
    folder, source = Path(expand_user(out)), expand_user(start or "")
    with temporary_files() as files:
        chosen = chosen_settings(with_saved_test_sets(config, files), overrides, NO_FILES)
        seed, training = _only_seed(chosen.pretrain), _for_model(chosen.pretrain, source)
        if source and chosen.model.model_fields_set - ({"max_length"} if tokenizer else set()):
            warn("--from fixes the model, so the `model` keys are not used.")
        if tokenizer is None:
            packed = _packed_folder(corpus)
        else:
            packed = _pack(saved_corpus(corpus, chosen.corpus, files), tokenizer, chosen, folder)

    from flaxtok.pretraining import run

    model = source or chosen.model
    manifest = run.pretrain(packed, model, training, chosen.hardware, folder, seed=seed)
    return _trained(out, manifest, chosen)


def _only_seed(config: "PretrainConfig") -> int:
    seed, *more_seeds = config.seeds
    if more_seeds:
        raise UserError(
            "pretrain.seeds lists several seeds, and a folder holds one model. "
            f"Add --set pretrain.seeds={seed}, or use `flaxtok run`."
        )
    return seed


def _for_model(config: "PretrainConfig", source: str) -> "PretrainConfig":
    from flaxtok.hub.load import model_shape
    from flaxtok.train.large_model import settings_for_model

    return settings_for_model(config, "pretrain", model_shape(source), source) if source else config


def _packed_folder(corpus: Data) -> Path:
    if isinstance(corpus, str | os.PathLike) and not Path(expand_user(corpus)).is_file():
        return Path(expand_user(corpus))
    raise UserError(
        "Text must be packed before pretraining. Give the folder that `flaxtok pack` writes or, "
        "in Python, a `tokenizer` to pack with."
    )


def _pack(corpus: CorpusConfig, tokenizer: Source, chosen: "Settings", out: Path) -> Path:
    from flaxtok.data.corpus.corpus import Corpus
    from flaxtok.packing.pack import pack_corpus
    from flaxtok.tokenizer.tokenizer import Tokenizer

    text, loaded, packed = Corpus(corpus), Tokenizer.load(expand_user(tokenizer)), out / _PACKED
    _claim(out)
    pack_corpus(text, loaded, packed, max_length=chosen.model.max_length, packing=chosen.packing)
    return packed


def _claim(out: Path) -> None:
    """Without a manifest, pretraining would take the packed rows for a user's files and refuse."""
    if out.is_dir() and artifacts.peek(out) is None:
        artifacts.require_empty(out)
    with artifacts.locked(out):
        found = artifacts.peek(out)
        if found is None:
            artifacts.write_manifest(out, artifacts.Manifest(_NOT_BEGUN, files={}))
        elif found.recipe.kind != _NOT_BEGUN.kind:
            raise artifacts.mismatch(out, found.recipe, _NOT_BEGUN)


@explaining_system_errors()
def finetune(
    model: Source,
    task: Keys,
    out: Source,
    *,
    config: Keys | None = None,
    overrides: Sequence[str] = (),
) -> Model:
    """Train a task head on `model` into `out`, as `flaxtok finetune` does.

    `task` is a catalog name, a YAML file, or a dict with a task's keys. In a dict, `train`, `dev`
    and `test` may hold data in memory.
    """
    source, chosen = (
        expand_user(model),
        chosen_settings(with_saved_data(config, stand_in), overrides),
    )
    data = _task_data(task)

    from flaxtok.finetuning import run
    from flaxtok.hub.load import model_shape
    from flaxtok.train.large_model import settings_for_model

    shape = model_shape(source)
    tuning = settings_for_model(chosen.finetune.for_task(data), "finetune", shape, source)
    seed, *others = tuning.seeds
    if others:
        say(f"Running seed {seed} only. `flaxtok run` runs every one of finetune.seeds.")
    manifest = run.finetune(
        source,
        data,
        tuning,
        chosen.hardware,
        Path(expand_user(out)),
        seed=seed,
        packing=chosen.packing,
    )
    return _trained(out, manifest, chosen)


def _task_data(task: object) -> "TaskData":
    from flaxtok.data.labelled.config import task_config
    from flaxtok.data.labelled.load import announce_repairs, load_task

    if not isinstance(task, str | os.PathLike | dict):
        raise UserError(
            f"A {type(task).__name__} is data, and a task is needed. Describe it as in "
            "{'kind': 'classify', 'train': DATA, 'text': COLUMN, 'label': COLUMN}."
        )
    with temporary_files() as files:
        if isinstance(task, dict):
            config = task_config({"name": "task"} | with_saved_splits(task, files.save))
        else:
            config = task_config(expand_user(task))
        data = load_task(config)
    announce_repairs(data)
    return data


def _trained(out: Source, manifest: artifacts.Manifest | None, chosen: "Settings") -> Model:
    """The model predicts with what its folder stores, as it would after `load_model`.

    Of several hosts that pretrain together, only the first has the manifest.
    """
    for_prediction = type(chosen)(hardware=chosen.hardware, packing=chosen.packing)
    return Model(expand_user(out), manifest.summary if manifest else {}, for_prediction)
