"""SHA-256 of values and files, and a quick check that a hashed file has not changed since."""

import contextlib
import dataclasses
import hashlib
import json
import time
from pathlib import Path
from typing import Any, NamedTuple

from flaxtok.artifacts.disk import cache_folder, write_atomically

_REMEMBER_FROM_BYTES = 1 << 24
_CLOCK_TICK_SECONDS = 2


def digest(value: Any) -> str:
    """The SHA-256 of a JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class _Status(NamedTuple):
    inode: int
    size: int
    modified_ns: int
    changed_ns: int
    """Unlike `modified_ns`, no program can set it back."""


@dataclasses.dataclass(frozen=True)
class HashedFile:
    path: Path
    sha256: str
    status: _Status
    was_settled: bool
    """False if it had just been written: a write in the same clock tick leaves the same times."""

    def has_changed(self) -> bool:
        """An edit that was undone counts too, since the text may have been read in between."""
        try:
            now = _status(self.path)
            if now == self.status and self.was_settled:
                return False
            was_written = now.modified_ns != self.status.modified_ns
            return was_written or hash_file(self.path).sha256 != self.sha256
        except OSError:
            return True


def hash_file(path: Path) -> HashedFile:
    """A large file is read again only if the file system saw it change."""
    status = _status(path)
    is_settled = time.time() - status.changed_ns / 1e9 >= _CLOCK_TICK_SECONDS
    is_remembered = is_settled and status.size >= _REMEMBER_FROM_BYTES
    sha256 = _remembered_digest(path, status) if is_remembered else file_digest(path)
    return HashedFile(path, sha256, status, is_settled)


def _remembered_digest(path: Path, status: _Status) -> str:
    name = digest([str(path.resolve()), *status])
    cached = cache_folder() / "digests" / name
    with contextlib.suppress(OSError):
        if len(remembered := cached.read_text(encoding="ascii", errors="ignore")) == len(name):
            return remembered
    found = file_digest(path)
    if _status(path) == status:
        with contextlib.suppress(OSError):
            cached.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(cached, found)
    return found


def _status(path: Path) -> _Status:
    status = path.stat()
    return _Status(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
