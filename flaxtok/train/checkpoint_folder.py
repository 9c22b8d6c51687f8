"""Where a run's checkpoints are, and whether they can safely be written there."""

import contextlib
import re
import secrets
from collections.abc import Iterator
from pathlib import Path

import jax
import orbax.checkpoint as ocp
from etils import epath

from flaxtok import artifacts
from flaxtok.artifacts import layout
from flaxtok.errors import DiskFullError, FlaxtokError, UserError, expanded_path
from flaxtok.train import hosts

_SHARED_PROBE = "shared-folder-check"
_OWN_ENTRY = re.compile(rf"\d+(\.orbax-checkpoint-tmp.*)?|{_SHARED_PROBE}-\d+|\..*|lost\+found")


def recorded(folder: Path) -> epath.Path:
    """The checkpoints' directory of the run in `folder`."""
    return epath.Path(layout.checkpoint_directory(folder))


def steps_in(directory: epath.Path) -> list[int]:
    with _explaining_failure(directory):
        return sorted(ocp.utils.checkpoint_steps(directory))


@contextlib.contextmanager
def claimed(folder: Path, elsewhere: str | None) -> Iterator[epath.Path]:
    """The directory that all hosts write. If it is outside `folder`, `folder` records where."""
    with contextlib.ExitStack() as stack:
        with hosts.failing_together():
            elsewhere = _absolute(elsewhere) if elsewhere else None
            directory = epath.Path(elsewhere or folder.resolve() / layout.CHECKPOINTS)
            layout.require_plain_path(str(directory))
            if hosts.is_first():
                _require_none_left_behind(recorded(folder), directory)
                if elsewhere:
                    _require_only_checkpoints(directory)
                    if "://" not in elsewhere:
                        stack.enter_context(artifacts.locked(Path(elsewhere)))
                layout.record_checkpoint_directory(folder, elsewhere)
        _require_shared(directory)
        yield directory


def _absolute(place: str) -> str:
    """Orbax needs an absolute path or a URL."""
    if "://" not in place:
        return str(expanded_path(place).resolve())
    if not re.fullmatch(r"gs://[^/].*", place):
        raise UserError(
            f"pretrain.checkpoint_dir is {place}. Give a folder, or gs://BUCKET/FOLDER."
        )
    return place


def _require_none_left_behind(before: epath.Path, directory: epath.Path) -> None:
    if directory != before and steps_in(before) and not steps_in(directory):
        raise UserError(
            f"This run's checkpoints are in {before}, but pretrain.checkpoint_dir now means "
            f"{directory}. Restore the setting, or copy the checkpoints there."
        )


def _require_only_checkpoints(directory: epath.Path) -> None:
    """In a bucket, Orbax takes any other folder for an unfinished checkpoint, and deletes it."""
    with _explaining_failure(directory):
        names = sorted(entry.name for entry in directory.iterdir()) if directory.exists() else []
    foreign = [name for name in names if not _OWN_ENTRY.fullmatch(name)]
    if foreign:
        raise UserError(
            f"pretrain.checkpoint_dir {directory} holds {foreign[0]}, which is not a checkpoint. "
            "Give each run a new or empty folder."
        )


def _require_shared(directory: epath.Path) -> None:
    """Every host writes its part of a checkpoint, so all must see one folder."""
    if jax.process_count() == 1:
        return
    first_hosts_number = hosts.gather(secrets.randbits(31))[0]
    probe = directory / f"{_SHARED_PROBE}-{first_hosts_number}"
    with hosts.failing_together(), _explaining_failure(directory):
        if hosts.is_first():
            directory.mkdir(parents=True, exist_ok=True)
            probe.touch()
    with hosts.failing_together(), _explaining_failure(directory):
        is_seen = probe.exists()
    seen = hosts.gather(is_seen)
    if hosts.is_first():
        probe.unlink()
    if not all(seen):
        raise UserError(
            f"Host {seen.index(False)} does not see host 0's checkpoint folder. Set "
            "pretrain.checkpoint_dir to a gs:// path or to a folder that all hosts share."
        )


@contextlib.contextmanager
def _explaining_failure(directory: epath.Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Each storage backend has error types of its own.
        if isinstance(error, FlaxtokError) or DiskFullError.explains(error):
            raise
        raise UserError(
            f"The checkpoint folder {directory} cannot be used ({first_line(error)}). Check its "
            "name, and that this machine may read and write there."
        ) from None


def first_line(error: Exception) -> str:
    return str(error).partition("\n")[0][:200] or type(error).__name__
