"""The file that says what made an artifact, whether it is finished, and which files it holds."""

import dataclasses
import functools
import importlib.metadata
import json
from pathlib import Path
from typing import Any, Literal, Self

from flaxtok import __version__
from flaxtok.artifacts.disk import write_json
from flaxtok.artifacts.hashes import digest, file_digest, hash_file
from flaxtok.config import RawSettings, flattened
from flaxtok.errors import UserError, missing_file

Kind = Literal["tokenizer", "pack", "pretrain", "finetune", "analysis", "export", "run"]

FORMAT_VERSIONS: dict[Kind, int] = {
    "tokenizer": 2,
    "pack": 2,
    "pretrain": 2,
    "finetune": 2,
    "analysis": 2,
    "export": 2,
    "run": 2,
}
MANIFEST = "manifest.json"
_LIBRARIES = ("jax", "flax", "optax", "orbax-checkpoint", "tokenizers", "sentencepiece", "numpy")
_TRUST_TIMES_FROM_BYTES = 1 << 20


class DamagedManifestError(UserError):
    pass


@dataclasses.dataclass(frozen=True)
class Recipe:
    """All that decides an artifact's content: never a path, a device layout or a log setting."""

    kind: Kind
    algorithm_version: int
    settings: RawSettings
    inputs: dict[str, str]

    @property
    def key(self) -> str:
        return digest(dataclasses.asdict(self))[:16]


@dataclasses.dataclass(frozen=True)
class StoredFile:
    size: int
    sha256: str
    modified_ns: int

    @classmethod
    def of(cls, path: Path) -> Self:
        status = path.stat()
        return cls(status.st_size, file_digest(path), status.st_mtime_ns)

    def matches(self, path: Path) -> bool:
        """A large file is read only if its time has changed, as it does in some copies."""
        status = path.stat() if path.is_file() else None
        if status is None or status.st_size != self.size:
            return False
        if self.size >= _TRUST_TIMES_FROM_BYTES and status.st_mtime_ns == self.modified_ns:
            return True
        return hash_file(path).sha256 == self.sha256


@dataclasses.dataclass(frozen=True)
class Manifest:
    recipe: Recipe
    finished: bool = False
    summary: dict[str, Any] = dataclasses.field(default_factory=dict)
    """As JSON holds it. Each stage declares its keys as a TypedDict."""
    seconds: float = 0.0
    libraries: dict[str, str] = dataclasses.field(default_factory=dict)
    files: dict[str, StoredFile] | None = None
    """What flaxtok wrote. None if that is not known: during work, after a kill, and in format 1."""
    error: str = ""
    """Why the last attempt in a study failed."""
    commits: dict[str, str] = dataclasses.field(default_factory=dict)
    """Of each input from the hub, by its name. The key holds the content, and not these."""


_installed_version = functools.cache(importlib.metadata.version)


def write_manifest(folder: Path, manifest: Manifest) -> Manifest:
    if not manifest.libraries:  # One that is only amended keeps those that did the work.
        libraries = {name: _installed_version(name) for name in _LIBRARIES}
        manifest = dataclasses.replace(manifest, libraries={"flaxtok": __version__, **libraries})
    stored = dataclasses.asdict(manifest)
    recipe = manifest.recipe
    head = {"format_version": FORMAT_VERSIONS[recipe.kind], "key": recipe.key}
    write_json(folder / MANIFEST, head | stored.pop("recipe") | stored)
    return manifest


def require_known_format(place: object, name: str, version: int, newest_known: int) -> None:
    if version > newest_known:
        raise UserError(
            f"{place} has {name} format version {version}, and flaxtok {__version__} reads up to "
            f"version {newest_known}. Upgrade flaxtok."
        )


def peek(folder: Path) -> Manifest | None:
    """The folder's manifest, finished or not, or None where it has none."""
    path = folder / MANIFEST
    if not path.is_file():
        return None
    try:
        stored = json.loads(path.read_text(encoding="utf-8"))
        kind, version = stored["kind"], stored["format_version"]
        require_known_format(folder, kind, version, FORMAT_VERSIONS[kind])
        recipe = Recipe(kind, stored["algorithm_version"], stored["settings"], stored["inputs"])
        files = stored.get("files")
        return Manifest(
            recipe,
            stored["finished"],
            stored["summary"],
            stored["seconds"],
            stored["libraries"],
            None if files is None else {name: StoredFile(**files[name]) for name in files},
            stored.get("error", ""),
            stored.get("commits", {}),
        )
    except (ValueError, KeyError, TypeError):
        raise DamagedManifestError(f"{path} is damaged, or was not written by flaxtok.") from None


def is_finished(folder: Path) -> bool:
    manifest = peek(folder)
    return manifest is not None and manifest.finished


def read(folder: Path, kind: Kind) -> Manifest:
    """The manifest of a finished artifact of this kind; anything else is an error."""
    if not folder.exists():
        raise missing_file(folder)
    manifest = peek(folder)
    if manifest is None or manifest.recipe.kind != kind:
        found = f"{manifest.recipe.kind} output" if manifest else f"no {MANIFEST}"
        raise UserError(f"{folder} is not the output of the {kind} stage: it holds {found}.")
    if not manifest.finished:
        raise UserError(f"{folder} is unfinished. Run the command that started it again.")
    return manifest


def mismatch(folder: str | Path, found: Recipe, wanted: Recipe) -> UserError:
    """The refusal to continue in a folder that another recipe made, naming what differs."""
    if found.kind != wanted.kind:
        return UserError(f"{folder} already holds {found.kind} output. Choose another folder.")
    return UserError(
        f"{folder} was made with other settings or inputs: {differences(found, wanted)}. "
        "Restore them, or choose another output folder."
    )


def differences(found: Recipe, wanted: Recipe) -> str:
    old, new = flattened(found.settings), flattened(wanted.settings)
    changes = [
        f"{key} was {_shown(old, key)} and is now {_shown(new, key)}"
        for key in old | new
        if _shown(old, key) != _shown(new, key)
    ]
    changes += [
        f"the {name} changed"
        for name in found.inputs | wanted.inputs
        if found.inputs.get(name) != wanted.inputs.get(name)
    ]
    return "; ".join(changes) or "another version of flaxtok made it, which computed it differently"


def _shown(settings: RawSettings, key: str) -> str:
    """A recipe leaves out the newer keys while they are at their defaults."""
    return json.dumps(settings[key], sort_keys=True) if key in settings else "its default"
