"""Study files: finding them, following `extends`, and anchoring their relative paths."""

import glob
import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from flaxtok.config import RawSettings, nested, read_yaml, require_bounded
from flaxtok.data.labelled.config import TaskConfig, task_config
from flaxtok.errors import UserError, expanded_path, missing_file, unknown_name
from flaxtok.study.spec.grid import axes
from flaxtok.study.spec.settings import layered
from flaxtok.tokenizer.config import SEGMENTERS

_PACKAGE = Path(__file__).parents[2]
SAMPLE = _PACKAGE / "sample"
_PATH_KEYS = ("source", "retrain", "extend", "from", "model", "segmenter")
_REPLACED_WHOLE = ("tokenizers", "grid")


def shipped_configs() -> dict[str, Path]:
    """They lie beside the package in a checkout, and inside it in a wheel."""
    folder = (
        _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
    )
    found = {path.stem: path for path in sorted(folder.glob("*.yaml"))}
    return {"quickstart": SAMPLE / "quickstart.yaml", **found}


def find_study(name: str, base: Path = Path()) -> Path:
    if (base / name).is_file():
        return base / name
    if name in shipped_configs():
        return shipped_configs()[name]
    if Path(name).suffix or os.sep in name:
        raise missing_file(base / name)
    raise unknown_name("study", name, [*shipped_configs(), *(p.name for p in base.glob("*.yaml"))])


def study_keys(source: str | Path | RawSettings) -> RawSettings:
    """Of a file, a shipped config or a dict, whose paths start at the working folder."""
    if not isinstance(source, dict):
        return read_study_file(find_study(str(source)))
    require_bounded(source, "study")
    return completed(json.loads(json.dumps(source, default=_as_setting)), Path("study"))


def _as_setting(value: Any) -> Any:
    """A path, a range or a NumPy value as YAML would hold it."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, range):
        return list(value)
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise UserError(
        f"A {type(value).__name__} cannot be a setting. In a study, data goes under `corpus`, or "
        "under a task's `train`, `dev` or `test`, one split at a time."
    )


def read_study_file(path: Path, extended_by: tuple[Path, ...] = ()) -> RawSettings:
    """The file's keys over those of the study that it extends."""
    if path.resolve() in extended_by:
        raise UserError(f"{path}: `extends` leads back to this file.")
    return completed(read_yaml(path), path, extended_by)


def completed(keys: RawSettings, path: Path, extended_by: tuple[Path, ...] = ()) -> RawSettings:
    """`keys` as if they were written at `path`: anchored there, and over what they extend."""
    tree = {key: value for key, value in keys.items() if value is not None}
    try:
        tree = anchored(tree, path.resolve().parent)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    if "extends" not in tree:
        return tree
    parent = find_study(str(tree.pop("extends")), path.parent)
    base = read_study_file(parent, (*extended_by, path.resolve()))
    return layered(base, tree) | {key: tree[key] for key in _REPLACED_WHOLE if key in tree}


def anchored(tree: RawSettings, base: Path) -> RawSettings:
    """`tree` with its relative paths made absolute. Catalog and hub names stay as they are."""
    tree = dict(tree)
    for section, key in (("corpus", "files"), ("analysis", "morphology")):
        if isinstance(tree.get(section), dict) and tree[section].get(key):
            files = [_anchored_file(name, base) for name in _as_list(tree[section][key])]
            tree[section] = tree[section] | {key: files}
    if isinstance(corpus := tree.get("corpus"), dict) and "decontaminate" in corpus:
        tree["corpus"] = corpus | {"decontaminate": _anchored_tasks(corpus["decontaminate"], base)}
    if "tokenizer" in tree:
        tree["tokenizer"] = _anchored_arm(tree["tokenizer"], base)
    if isinstance(arms := tree.get("tokenizers"), dict):
        tree["tokenizers"] = {name: _anchored_arm(arm, base) for name, arm in arms.items()}
    if isinstance(grid := tree.get("grid"), dict):
        tree["grid"] = {key: _anchored_axis(key, axis, base) for key, axis in axes(grid).items()}
    if isinstance(pretrain := tree.get("pretrain"), dict):
        folder = pretrain.get("checkpoint_dir")
        if isinstance(folder, str) and "://" not in folder:
            tree["pretrain"] = pretrain | {"checkpoint_dir": str(base / expanded_path(folder))}
    if tree.get("tasks"):
        tasks = [task_config(task, base) for task in _as_list(tree["tasks"])]
        tree["tasks"] = [written(task) for task in tasks]
    return tree


def written(task: TaskConfig) -> RawSettings:
    """The keys that the user gave the task."""
    given = task.model_dump(mode="json", exclude_unset=True)
    return {key: value for key, value in given.items() if value not in ([], {})}


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _anchored_file(name: Any, base: Path) -> Any:
    if not isinstance(name, str) or name.startswith(("hf:", "tfds:")) or "://" in name:
        return name
    name = os.path.expanduser(name)  # noqa: PTH111 (it may be a pattern)
    if (base / name).exists():
        return os.path.normpath(base / name)
    is_catalog_name = not any(sign in name for sign in "./*?")
    return name if is_catalog_name else os.path.normpath(Path(glob.escape(str(base)), name))


def _anchored_tasks(value: Any, base: Path) -> Any:
    """A bare name stays, since it may be that of one of the study's own tasks."""
    if isinstance(value, list):
        return [_anchored_tasks(entry, base) for entry in value]
    is_file = isinstance(value, str) and value.lower().endswith((".yaml", ".yml"))
    return written(task_config(value, base)) if is_file or isinstance(value, dict) else value


def _anchored_axis(key: str, values: Any, base: Path) -> Any:
    if key not in (*_PATH_KEYS, "corpus", "corpus.files") or not isinstance(values, list):
        return values
    anchored_values = []
    for value in values:
        found = _anchored_arm(nested(key, value), base)
        for part in key.split("."):
            found = found[part]
        anchored_values.append(found)
    return anchored_values


def _anchored_arm(arm: Any, base: Path) -> Any:
    if not isinstance(arm, dict):
        return arm
    paths = {
        key: base / expanded_path(arm[key])
        for key in _PATH_KEYS
        if isinstance(arm.get(key), str) and not (key == "segmenter" and arm[key] in SEGMENTERS)
    }
    found = {key: os.path.normpath(path) for key, path in paths.items() if path.exists()}
    sections = {key: arm[key] for key in ("corpus", "pretrain") if key in arm}
    return arm | anchored(sections, base) | found
