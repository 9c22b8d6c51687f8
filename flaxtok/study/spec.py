"""A study, read and validated whole."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import pydantic

from flaxtok.config import Config, OneOrMore, Tree, flattened, parse_override
from flaxtok.errors import UserError, unknown_name
from flaxtok.progress import warn
from flaxtok.sources.config import TaskConfig
from flaxtok.sources.examples import TaskData
from flaxtok.study.arms import Arm, expand_arms
from flaxtok.study.files import anchored, find_study, read_study_file
from flaxtok.study.settings import Settings, layered, overridden
from flaxtok.tasks.config import FinetuneConfig


class AnalysisConfig(Config):
    """The `analysis` section. Sizes are in characters of held-out text, and 0 means none."""

    characters: pydantic.NonNegativeInt = 1_000_000
    likelihood_characters: pydantic.NonNegativeInt = 20_000
    morphology: OneOrMore[str] = ()


class StudyConfig(Settings):
    """A study file's keys, but for `extends`, which is gone once the file has been read."""

    tokenizers: dict[str, Tree | None] = {}
    grid: dict[str, list[Any]] = {}
    tasks: tuple[TaskConfig, ...] = ()
    analysis: AnalysisConfig = AnalysisConfig()
    paper: Literal["arabic-tokenizers", "prefix-free"] | None = None


@dataclasses.dataclass(frozen=True)
class Study:
    name: str
    config: StudyConfig
    arms: list[Arm]

    def select(self, names: Sequence[str]) -> list[Arm]:
        """The arms with these names, or all of them."""
        known = [arm.name for arm in self.arms]
        for name in names:
            if name not in known:
                raise unknown_name("arm", name, known)
        return [arm for arm in self.arms if not names or arm.name in names]

    def finetune_config(self, arm: Arm | None, task: TaskConfig, data: TaskData) -> FinetuneConfig:
        """The more specific wins: the catalog, then the study, the task's entry, and the arm."""
        study = self.config.finetune.model_dump(exclude_unset=True)
        own = arm.own.get("finetune", {}) if arm else {}
        tree = {"keep_model": False} | data.finetune | study | task.finetune | own
        return FinetuneConfig.parse(tree, f"task {task.name}: finetune")

    def resolved(self, tasks: dict[str, TaskData]) -> Tree:
        """A study file that gives the same run, with every default, path and grid point spelled."""
        tree = self.config.tree(exclude=["grid"])
        tree["finetune"]["keep_model"] = self.config.finetune.model_dump(exclude_unset=True).get(
            "keep_model", False
        )
        tree["tokenizers"] = {arm.name: arm.own for arm in self.arms}
        tree["tasks"] = [
            task.model_dump(mode="json", exclude_unset=True) for task in self.config.tasks
        ]
        for entry, task in zip(tree["tasks"], self.config.tasks, strict=True):
            if task.name in tasks:
                used = self.finetune_config(None, task, tasks[task.name]).tree()
                entry["finetune"] = {k: v for k, v in used.items() if v != tree["finetune"][k]}
        return tree


def load_study(name: str | Path, overrides: Sequence[str] = ()) -> Study:
    """`name` is a file or a shipped config. Paths in `overrides` start at the working folder."""
    path = find_study(str(name))
    tree = anchored(overridden(read_study_file(path), overrides), Path.cwd())
    set_keys = [parse_override(override)[0] for override in overrides]
    for task in tree.get("tasks") or []:
        own = task.get("finetune", {})
        task["finetune"] = {key: own[key] for key in own if f"finetune.{key}" not in set_keys}
    config = StudyConfig.parse(tree, name)
    shared = {key: value for key, value in tree.items() if key in Settings.model_fields}
    arms = expand_arms(shared, config.tokenizers, config.grid, str(name))

    names = [task.name for task in config.tasks]
    for task in config.tasks:
        if names.count(task.name) > 1:
            raise UserError(f"{name}: two tasks are named '{task.name}'. Name each once.")
        FinetuneConfig.parse(task.finetune, f"{name}: task {task.name}: finetune")
    for arm in arms:
        if not arm.settings.corpus.files and arm.pretrains:
            raise UserError(f"{name}: corpus.files is missing. List the text to train on.")
    for key in set_keys:
        own_key = key.removeprefix("tokenizer.")
        if keeping := [arm.name for arm in arms if own_key in flattened(arm.own)]:
            warn(f"--set {key} does not reach arms that set it themselves: {', '.join(keeping)}.")
    return Study(path.stem, config, arms)


def stage_settings(config: Path | None, flags: Tree, overrides: Sequence[str]) -> Settings:
    """For a single stage. `config` may be a whole study, whose arms and tasks are passed over."""
    tree = read_study_file(find_study(str(config))) if config else {}
    study_keys = StudyConfig.model_fields.keys() - Settings.model_fields.keys()
    tree = layered({key: tree[key] for key in tree if key not in study_keys}, flags)
    return Settings.parse(overridden(tree, overrides), config or "")
