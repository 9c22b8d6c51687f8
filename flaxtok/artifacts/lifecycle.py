"""Building an artifact, resuming or repairing it, and removing it."""

import contextlib
import dataclasses
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from flaxtok.artifacts import contents
from flaxtok.artifacts.disk import LEASE, LOCK, PARTIAL, locked
from flaxtok.artifacts.documents import COPIES, Documents, clash
from flaxtok.artifacts.manifest import (
    MANIFEST,
    DamagedManifestError,
    Manifest,
    Recipe,
    mismatch,
    peek,
    write_manifest,
)
from flaxtok.artifacts.set_aside import set_aside, settle
from flaxtok.console import warn
from flaxtok.errors import UserError

_BOOKKEEPING = (MANIFEST, MANIFEST + PARTIAL, COPIES, COPIES + PARTIAL, LOCK)
_MADE_BY_THE_SYSTEM = ("lost+found", ".DS_Store")


def is_current(folder: Path, recipe: Recipe) -> bool:
    """Whether the folder holds this recipe's finished artifact, with every file as written."""
    found = readable_manifest(folder)
    if found is None or not found.finished or found.recipe.key != recipe.key:
        return False
    return not contents.changed_files(folder, found)


def readable_manifest(folder: Path) -> Manifest | None:
    """As `peek`, for a folder that is known to be flaxtok's: a damaged manifest counts as none."""
    try:
        return peek(folder)
    except DamagedManifestError:
        return None


def build(
    folder: Path,
    recipe: Recipe,
    make: Callable[[], Mapping[str, Any]],
    *,
    is_precious: Callable[[], bool] = lambda: False,
    commits: Mapping[str, str] | None = None,
) -> Manifest:
    """Have `make` fill `folder` and return a summary, unless that was done and is still whole.

    `make` finds the work that an interrupted call with the same recipe left. What another recipe
    left unfinished is removed, unless `is_precious` says that it cost too much.
    """
    if (found := peek(folder)) and is_current(folder, recipe):
        return found
    # The order matters. Another process writes its manifest before any other file, so files that
    # were there before we found no manifest are not flaxtok's.
    if folder.is_dir() and _entries(folder) and peek(folder) is None:
        require_empty(folder)
    with locked(folder):
        if found := peek(folder):
            resumes = found.recipe.key == recipe.key
            if not resumes and (
                found.finished or found.recipe.kind != recipe.kind or is_precious()
            ):
                raise mismatch(folder, found.recipe, recipe)
            changed = contents.changed_files(folder, found) if found.finished else []
            if found.finished and not changed:
                return found
            if foreign := contents.foreign_files(folder, found):
                raise clash(folder, foreign)
            if changed:
                warn(f"{contents.describe_damage(folder, changed)} It is made again.")
            _remove(folder, found, resumes=resumes)
        try:
            return _make(folder, Manifest(recipe, commits=dict(commits or {})), make)
        finally:
            settle(folder)


def _make(folder: Path, manifest: Manifest, make: Callable[[], Mapping[str, Any]]) -> Manifest:
    write_manifest(folder, manifest)
    started, kind = time.monotonic(), manifest.recipe.kind
    try:
        summary = dict(make())
    except BaseException:
        # With this list, the next attempt can tell the files that a user adds meanwhile.
        with contextlib.suppress(OSError):
            files = contents.list_files(folder, kind, finished=False)
            write_manifest(folder, dataclasses.replace(manifest, files=files))
        raise
    files = contents.list_files(folder, kind, finished=True)
    seconds = round(time.monotonic() - started, 2)
    finished = dataclasses.replace(
        manifest, finished=True, summary=summary, seconds=seconds, files=files
    )
    return write_manifest(folder, finished)


def _remove(folder: Path, found: Manifest, *, resumes: bool) -> None:
    contents.remove_files(folder, found, resumes=resumes)
    if not resumes:
        documents = Documents(folder)
        documents.remove(documents.names)


def require_same_input(source: object, keyed: object, fingerprint: str) -> None:
    """Call it after reading an input, whose fingerprint in the recipe was taken before."""
    if fingerprint != keyed:
        raise UserError(f"{source} changed while flaxtok was reading it. Run the command again.")


def require_empty(folder: Path, besides: Sequence[str] = ()) -> None:
    if any(entry.name not in besides for entry in _entries(folder)):
        raise UserError(
            f"{folder} holds files that flaxtok did not write. Choose a new or empty folder."
        )


def reclaim(folder: Path, recipe: Recipe) -> None:
    """Ready a folder that a study keeps for this recipe, if its manifest is lost or another's."""
    found = readable_manifest(folder)
    if not folder.is_dir() or (found and found.recipe.key == recipe.key):
        return
    with locked(folder):
        found = readable_manifest(folder)
        if found and found.recipe.key == recipe.key:
            return
        if not _entries(folder) and not (folder / MANIFEST).exists():
            return
        if recipe.kind != "export" or (folder / MANIFEST).exists():
            warn(f"{contents.describe_damage(folder, [MANIFEST])} It is made again.")
        if (folder / MANIFEST).is_file() and found is None:
            set_aside(folder, MANIFEST, folder / MANIFEST)
        contents.set_aside_all(folder, Manifest(recipe))
        documents = Documents(folder)
        documents.remove(documents.names)
        write_manifest(folder, Manifest(recipe, files={}))


def record_failure(folder: Path, recipe: Recipe, error: str) -> None:
    """Store a job's error, so that a later run reports the job as failed and not as pending."""
    with locked(folder):
        found = readable_manifest(folder)
        if found is None and not _entries(folder):
            found = Manifest(recipe, files={})
        if found and found.recipe.key == recipe.key and not found.finished:
            write_manifest(folder, dataclasses.replace(found, error=error))


def discard(folder: Path) -> None:
    """Remove flaxtok's files from an artifact, and the folder too if they were all that it held."""
    with locked(folder):
        if found := readable_manifest(folder):
            contents.remove_listed_checkpoints(folder, found)
            _remove(folder, found, resumes=False)
        settle(folder)
        for name in _BOOKKEEPING:
            (folder / name).unlink(missing_ok=True)
    with contextlib.suppress(OSError):
        folder.rmdir()


def _entries(folder: Path) -> list[Path]:
    passed_over = (*_BOOKKEEPING, *_MADE_BY_THE_SYSTEM)
    entries = (entry for entry in folder.iterdir() if entry.name not in passed_over)
    return [entry for entry in entries if not entry.name.startswith(LEASE)]
