"""Writing that survives a kill, and a folder's lock."""

import contextlib
import fcntl
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import filelock

from flaxtok.console import say
from flaxtok.errors import UserError

LOCK = ".lock"
PARTIAL = ".partial"


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "flaxtok"


def write_atomically(path: Path, content: str | bytes) -> None:
    """After a kill at any moment, `path` holds its old content or all of the new."""
    encoded = content.encode() if isinstance(content, str) else content
    partial = path.with_name(path.name + PARTIAL)
    with partial.open("wb") as file:
        file.write(encoded)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def write_json(path: Path, value: Any) -> None:
    write_atomically(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def flush_to_disk(paths: Iterable[Path]) -> None:
    """A preempted VM loses its page cache, so data must reach the disk before what lists it."""
    for path in paths:
        if path.is_file():
            with path.open("rb") as file:
                os.fsync(file.fileno())


def remove_empty_parents(path: Path, below: Path) -> None:
    with contextlib.suppress(OSError):
        while below in path.parent.parents:
            path = path.parent
            path.rmdir()


def is_locked(folder: Path) -> bool:
    """Whether some process is writing the folder. Asking writes nothing."""
    try:
        with (folder / LOCK).open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold the folder's lock, which the system releases if this process is killed."""
    if folder.is_file():
        raise UserError(f"{folder} is a file. The output must be a folder.")
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / LOCK)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        say(f"Another process is writing {folder}. Waiting for it to finish.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
