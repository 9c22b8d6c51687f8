"""A study's paths as seen from a run's folder, so that its study.yaml moves with the project."""

import glob
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

_PATH_KEYS = (
    *("files", "morphology", "checkpoint_dir"),
    *("source", "retrain", "extend", "from", "model", "segmenter"),
    *("train", "dev", "test"),
)
_PATTERN_KEYS = ("files", "morphology")
"""A pattern under one of these has the name of its study's folder escaped."""
_USERS_KEYS = ("label_map", "label_names")


def with_paths_from(folder: Path, tree: Any) -> Any:
    """A path that shares only the root with `folder` stays absolute: it will not move with it."""
    place = str(folder.resolve())

    def relative(path: str, key: str) -> str:
        start = glob.escape(place) if key in _PATTERN_KEYS and not Path(path).exists() else place
        return path if os.path.commonpath([path, start]) == os.sep else os.path.relpath(path, start)

    return _changed(tree, "", relative)


def with_plain_paths(tree: Any) -> Any:
    """Without any `..`, so that a study and its run's study.yaml name their files alike."""
    return _changed(tree, "", lambda path, _: path)


def _changed(tree: Any, key: str, change: Callable[[str, str], str]) -> Any:
    if isinstance(tree, dict) and key not in _USERS_KEYS:
        return {name: _changed(value, name, change) for name, value in tree.items()}
    if isinstance(tree, list | tuple):
        return [_changed(item, key, change) for item in tree]
    if not (isinstance(tree, str) and key in _PATH_KEYS):
        return tree
    # Only in a task does a dataset's folder start from the study's file.
    library = None if key in _PATTERN_KEYS else re.match("(hf|tfds):", tree)
    scheme = library[0] if library else ""
    path = tree.removeprefix(scheme)
    if not Path(path).is_absolute():
        return tree
    # After a link, `..` leads to the parent of the link's target, so the disk must be asked.
    before, up, after = path.rpartition("/../")
    return scheme + change(str(Path(before + up).resolve() / after) if up else path, key)
