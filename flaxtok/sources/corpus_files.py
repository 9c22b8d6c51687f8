"""Which files a corpus names, and what identifies their content."""

import contextlib
import dataclasses
import glob
import os
import time
from pathlib import Path

from flaxtok.artifacts import digest, file_digest, write_atomically
from flaxtok.errors import UserError, missing_file
from flaxtok.sources.corpus_config import CorpusConfig
from flaxtok.sources.text import format_suffix, is_compressed

_REMOTE = ("hf:", "tfds:")
_TYPICAL_COMPRESSION = 3.5
_REMEMBER_FROM_BYTES = 1 << 24
_CLOCK_TICK_SECONDS = 2


@dataclasses.dataclass(frozen=True)
class CorpusFile:
    """One file or remote dataset, which entry number `entry` of `corpus.files` named."""

    source: str
    entry: int
    name: str

    @property
    def is_remote(self) -> bool:
        return self.source.startswith(_REMOTE)

    def text_bytes(self) -> int:
        """An estimate, from the file's size alone. Unknown, so 0, for a remote dataset."""
        if self.is_remote:
            return 0
        ratio = _TYPICAL_COMPRESSION if is_compressed(self.source) else 1
        return int(Path(self.source).stat().st_size * ratio)

    def fingerprint(self) -> str:
        if self.is_remote:
            return self.source
        return _remembered_digest(Path(self.source)) + format_suffix(self.source)


def corpus_files(config: CorpusConfig) -> list[CorpusFile]:
    """Every file in reading order: entries as listed, the matches of each sorted by name."""
    if not config.files:
        raise UserError("corpus.files is empty. Name the text to train on.")
    found = [
        (source, number) for number, entry in enumerate(config.files) for source in _sources(entry)
    ]
    names = _short_names([source for source, _ in found])
    return [CorpusFile(*pair, name) for pair, name in zip(found, names, strict=True)]


def missing_sources(config: CorpusConfig) -> list[str]:
    """The entries of `corpus.files` that match nothing on this machine. Downloads nothing."""
    return [entry for entry in config.files if not entry.startswith(_REMOTE) and not _match(entry)]


def _sources(entry: str) -> list[str]:
    if entry.startswith(_REMOTE):
        return [entry]
    if matches := _match(entry):
        return matches
    if glob.has_magic(entry) or Path(entry).is_dir():
        raise UserError(f"{entry}: no file matches. Check the folder and the pattern.")
    raise missing_file(entry)


def _match(entry: str) -> list[str]:
    path = Path(entry).expanduser()
    if path.is_file():
        return [str(path)]
    pattern = glob.escape(str(path)) + "/**" if path.is_dir() else str(path)
    matches = glob.glob(pattern, recursive=True)  # noqa: PTH207
    return sorted({match for match in matches if Path(match).is_file()})


def _short_names(sources: list[str]) -> list[str]:
    names = [source if source.startswith(_REMOTE) else Path(source).name for source in sources]
    return names if len(set(names)) == len(names) else sources


def _remembered_digest(path: Path) -> str:
    """The file's SHA-256. A large file is read again only if the file system saw it change."""
    before = _identity(path)
    status = path.stat()
    # A write within the same clock tick as the last one would leave the times as they are.
    if status.st_size < _REMEMBER_FROM_BYTES or time.time() - status.st_ctime < _CLOCK_TICK_SECONDS:
        return file_digest(path)
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
    note = cache / "flaxtok" / "digests" / before
    with contextlib.suppress(OSError):
        if len(remembered := note.read_text(encoding="ascii", errors="ignore")) == len(before):
            return remembered
    found = file_digest(path)
    if _identity(path) == before:
        with contextlib.suppress(OSError):
            note.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(note, found)
    return found


def _identity(path: Path) -> str:
    status = path.stat()
    times = status.st_mtime_ns, status.st_ctime_ns
    return digest([str(path.resolve()), status.st_ino, status.st_size, *times])
