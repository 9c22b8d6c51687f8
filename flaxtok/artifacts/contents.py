"""Which of an artifact's files are flaxtok's, whether they are as written, and removing them."""

import json
from pathlib import Path

from flaxtok.artifacts import first_release, layout
from flaxtok.artifacts.disk import PARTIAL, flush_to_disk, remove_empty_parents
from flaxtok.artifacts.manifest import Kind, Manifest, Recipe, StoredFile
from flaxtok.artifacts.set_aside import listed, set_aside
from flaxtok.errors import UserError


def list_files(folder: Path, kind: Kind, finished: bool) -> dict[str, StoredFile]:
    """Hash the stage's files. If it is unfinished, only its results, so that a stop is quick."""
    paths = {name: folder / name for name in (_names(kind) if finished else _results(kind))}
    if finished and kind == "pretrain":
        for checkpoint in (layout.local_checkpoints(folder) or {}).values():
            paths |= layout.checkpoint_files(checkpoint)
    flush_to_disk(paths.values())
    return {name: StoredFile.of(path) for name, path in paths.items() if path.is_file()}


def changed_files(folder: Path, manifest: Manifest) -> list[str]:
    """The files of a finished artifact that are missing or not as written.

    Of a pretraining's checkpoints only the last counts: the others may be deleted to save room.
    """
    kind, files = manifest.recipe.kind, manifest.files
    if files is None:
        changed = [n for n in _names(kind) if not first_release.looks_whole(folder, n, manifest)]
    else:
        changed = [n for n in _names(kind) if n in files and not files[n].matches(folder / n)]
    checkpoints = layout.local_checkpoints(folder) if kind == "pretrain" else None
    if checkpoints is not None and "steps" in manifest.summary:
        last = manifest.summary["steps"]
        if last not in checkpoints or not _is_whole(checkpoints[last], manifest):
            changed.append(f"{layout.CHECKPOINTS}/{last}")
    return changed


def require_intact(folder: Path, manifest: Manifest) -> None:
    """Refuse an artifact whose files are not as written. Its training log may differ."""
    if changed := [name for name in changed_files(folder, manifest) if name != layout.METRICS]:
        raise UserError(
            f"{describe_damage(folder, changed)} Copy it again, or run the command that made it."
        )


def describe_damage(folder: Path, changed: list[str]) -> str:
    verb = "is" if len(changed) == 1 else "are"
    return f"{folder} is damaged: {listed(changed)} {verb} missing or not as flaxtok wrote it."


def foreign_files(folder: Path, manifest: Manifest) -> list[str]:
    """A user's files under names that the stage writes."""
    if manifest.files is None:
        return []
    unlisted = [name for name in _results(manifest.recipe.kind) if name not in manifest.files]
    return [name for name in unlisted if (folder / name).exists()]


def remove_files(folder: Path, manifest: Manifest, *, resumes: bool) -> None:
    """Remove flaxtok's files. One that was changed, or may have been, is set aside.

    If the same recipe `resumes`, what it can go on from stays.
    """
    kind, files = manifest.recipe.kind, manifest.files or {}
    foreign = foreign_files(folder, manifest)
    for name in _names(kind):
        path = folder / name
        if path.parent.is_dir():
            path.with_name(path.name + PARTIAL).unlink(missing_ok=True)
        if name in foreign or not path.is_file():
            continue
        is_work = name not in _results(kind)
        if name in files:
            is_own = files[name].matches(path)
        elif manifest.finished:
            is_own = name == layout.METRICS or first_release.has_recorded_digest(path, manifest)
        else:
            is_own = is_work
        if not is_own:
            set_aside(folder, name, path)
        elif not (resumes and is_work):
            path.unlink()
        remove_empty_parents(path, folder)
    if kind == "pretrain" and resumes:
        _remove_damaged_checkpoints(folder, manifest)
        return
    for path in folder.glob(layout.TENSORBOARD_EVENTS) if kind in ("pretrain", "finetune") else ():
        path.unlink()
        remove_empty_parents(path, folder)
    if kind == "pretrain":
        layout.record_checkpoint_directory(folder, None)


def remove_listed_checkpoints(folder: Path, manifest: Manifest) -> None:
    """Only those in the folder itself. Any file that is not as written stays where it is."""
    for name, file in (manifest.files or {}).items():
        path = folder / name
        is_inside = path.resolve().is_relative_to(folder.resolve() / layout.CHECKPOINTS)
        if is_inside and file.matches(path):
            path.unlink()
            remove_empty_parents(path, folder)


def set_aside_all(folder: Path, manifest: Manifest) -> None:
    """Set aside the files of a folder that lost its manifest, but not this recipe's checkpoints."""
    for name in _names(manifest.recipe.kind):
        if (folder / name).is_file():
            set_aside(folder, name, folder / name)
    for checkpoint in (layout.local_checkpoints(folder) or {}).values():
        if checkpoint.is_relative_to(folder.resolve()) and not _is_whole(checkpoint, manifest):
            _remove_checkpoint(folder, checkpoint, {})


def _results(kind: Kind) -> tuple[str, ...]:
    return layout.RESULTS.get(kind, ())


def _names(kind: Kind) -> tuple[str, ...]:
    return *_results(kind), *layout.WORK.get(kind, ())


def _is_whole(checkpoint: Path, manifest: Manifest) -> bool:
    prefix = f"{layout.CHECKPOINTS}/{checkpoint.name}/"
    files = {n: file for n, file in (manifest.files or {}).items() if n.startswith(prefix)}
    if files:
        found = layout.checkpoint_files(checkpoint)
        return all(name in found and file.matches(found[name]) for name, file in files.items())
    return _recipe_key(checkpoint) == manifest.recipe.key


def _recipe_key(checkpoint: Path) -> str | None:
    try:
        return Recipe(**json.loads(layout.about_file(checkpoint).read_bytes())["recipe"]).key
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None


def _remove_damaged_checkpoints(folder: Path, manifest: Manifest) -> None:
    if not manifest.finished:
        return
    for checkpoint in (layout.local_checkpoints(folder) or {}).values():
        is_outside = not checkpoint.is_relative_to(folder.resolve())
        is_another_runs = is_outside and _recipe_key(checkpoint) not in (None, manifest.recipe.key)
        if not is_another_runs and not _is_whole(checkpoint, manifest):
            _remove_checkpoint(folder, checkpoint, manifest.files or {})


def _remove_checkpoint(folder: Path, checkpoint: Path, files: dict[str, StoredFile]) -> None:
    for name, path in layout.checkpoint_files(checkpoint).items():
        if name in files and files[name].matches(path):
            path.unlink()
        else:
            set_aside(folder, name, path)
    for empty in sorted([checkpoint, *checkpoint.rglob("*")], reverse=True):
        empty.rmdir()
