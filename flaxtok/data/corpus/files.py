"""Which files a corpus names, and what identifies their content."""

import collections
import dataclasses
import difflib
import functools
import glob
import itertools
import re
from pathlib import Path

from flaxtok import artifacts
from flaxtok.artifacts import HashedFile, digest, hash_file
from flaxtok.console import warn
from flaxtok.data.catalog import catalog
from flaxtok.data.corpus.config import CorpusConfig
from flaxtok.data.corpus.dumps import form_of
from flaxtok.data.formats.records import is_library_source, source_format
from flaxtok.data.formats.text import is_compressed, read_blocks
from flaxtok.data.network.retries import without_secrets
from flaxtok.errors import UserError, expanded_path, missing_file, unknown_name

_TYPICAL_COMPRESSION = 3.5
_ORBAX_MARK = "_CHECKPOINT_METADATA"  # Checkpoints may lie outside their run's folder.


@dataclasses.dataclass(frozen=True)
class CorpusFile:
    """One file or `hf:`/`tfds:` dataset, which entry number `entry` of `corpus.files` named."""

    source: str
    entry: int
    name: str
    """For tables and model cards."""
    document: str
    entry_cap: int | None
    """The characters after which reading stops, over all the files of the entry."""

    @property
    def is_remote(self) -> bool:
        return is_library_source(self.source) and not self._paths()

    def text_bytes(self) -> int | None:
        """An estimate from sizes on disk, or None for a remote source."""
        sizes = [
            path.stat().st_size * (_TYPICAL_COMPRESSION if is_compressed(path) else 1)
            for path in self._paths()
        ]
        return int(sum(sizes)) if sizes else None

    def fingerprint(self, encoding: str) -> tuple[str, list[HashedFile]]:
        """A hash of its content and of how it is read, and the files that went into it."""
        hashed = [hash_file(path) for path in self._paths()]
        contents = [file.sha256 for file in hashed]
        options = self._dataset_folder()[1] if is_library_source(self.source) else ""
        form = source_format(self.source)
        form = form or form_of(next(read_blocks(self.source, encoding)), self.source)
        return digest([contents, (form, options, self.document, self.entry_cap)]), hashed

    def _paths(self) -> list[Path]:
        if not is_library_source(self.source):
            return [Path(self.source)]
        folder, _ = self._dataset_folder()
        return list(map(Path, _match(folder))) if folder and Path(folder).is_dir() else []

    def _dataset_folder(self) -> tuple[str, str]:
        """What a dataset's address names, and the configuration and split that follow it."""
        address = self.source.partition(":")[2]
        name = re.sub(r"[:@][^/]*$", "", address)
        return name, address.removeprefix(name)


def corpus_files(config: CorpusConfig) -> list[CorpusFile]:
    """Every file in reading order: entries as listed, the matches of each sorted by name."""
    if not config.files:
        raise UserError("corpus.files is empty. Name the text to train on.")
    files = []
    for number, entry in enumerate(config.files):
        sources, document, cap = _sources(entry), config.document, config.max_characters
        if not sources:
            raise _not_found(entry)
        if Path(entry).suffix.lower() in (".yaml", ".yml") and not glob.has_magic(Path(entry).name):
            raise UserError(
                f"{entry} holds settings, not text. For a task's texts, name its data file and "
                "set corpus.text to their column."
            )
        if _is_catalog_name(entry):
            listed = catalog.corpora()[entry]
            document, cap = listed.local_document, cap or listed.max_characters
        files += [CorpusFile(source, number, source, document, cap) for source in sources]
    if not (config.deduplicate or config.deduplicate_lines):
        _warn_of_repeats([file.source for file in files])
    names = [_short_name(file) for file in files]
    if len(set(names)) < len(names):
        names = [_long_name(file) for file in files]
    return [dataclasses.replace(file, name=name) for file, name in zip(files, names, strict=True)]


def shown(source: str) -> str:
    """A source as messages and reports give it: an address loses its password and signature."""
    return without_secrets(source) if "://" in source else source


def missing_sources(config: CorpusConfig) -> list[str]:
    """The entries of `corpus.files` that match no file and name no dataset. Downloads nothing."""
    return [entry for entry in config.files if not _sources(entry)]


def _short_name(file: CorpusFile) -> str:
    return shown(file.source) if is_library_source(file.source) else Path(file.source).name


def _long_name(file: CorpusFile) -> str:
    """Two addresses may differ only in the part that is not shown."""
    name = shown(file.source)
    return name if name == file.source else f"{name} (entry {file.entry + 1})"


def _warn_of_repeats(sources: list[str]) -> None:
    """One file may come by a second path, by a link, or both compressed and unpacked."""
    by_file: dict[Path, list[str]] = collections.defaultdict(list)
    for source in sources:
        path = Path(source) if is_library_source(source) else Path(source).resolve()
        by_file[path.with_suffix("") if is_compressed(path) else path].append(shown(source))
    copies = max(by_file.values(), key=len)
    if (times := len(copies)) > 1:
        other = f" (also as {copies[-1]})" if copies[-1] != copies[0] else ""
        warn(f"corpus.files names {copies[0]} {times} times{other}, so it is read {times} times.")


def _is_catalog_name(entry: str) -> bool:
    return not set("/.") & set(entry) and entry in catalog.corpora() and not Path(entry).exists()


def _sources(entry: str) -> list[str]:
    if is_library_source(entry):
        return [entry]
    if _is_catalog_name(entry):
        return catalog.corpus_source(entry) or []
    return _match(entry)


def _not_found(entry: str) -> UserError:
    if "://" in entry:
        address = shown(entry)
        return UserError(f"{address}: write hf:{address} to have it fetched, or download it first.")
    if glob.has_magic(entry) or Path(entry).is_dir():
        return UserError(f"{entry}: no file matches. Check the folder and the pattern.")
    if Path(entry).exists():
        return UserError(f"{entry} is not a regular file. A corpus is read twice: save it first.")
    if difflib.get_close_matches(Path(entry).name, catalog.corpora(), cutoff=0.8):
        return unknown_name("corpus", Path(entry).name, catalog.corpora())
    return missing_file(entry)


def _match(entry: str) -> list[str]:
    path = expanded_path(entry)
    if path.is_file():
        return [str(path)]
    pattern = glob.escape(str(path)) + "/**" if path.is_dir() else str(path)
    matches = glob.glob(pattern, recursive=True)  # noqa: PTH207
    named_depth = len(path.parts) if path.is_dir() else _depth_without_wildcards(path)

    @functools.cache
    def is_in_output(folder: Path) -> bool:
        if len(folder.parts) <= named_depth:
            return False
        return is_in_output(folder.parent) or _is_output(folder)

    files = (match for match in matches if Path(match).is_file())
    return sorted({file for file in files if not is_in_output(Path(file).parent)})


def _depth_without_wildcards(pattern: Path) -> int:
    # `glob.escape` writes a literal sign in brackets.
    parts = (re.sub(r"\[[*?[]\]", "", part) for part in pattern.parts)
    return len(list(itertools.takewhile(lambda part: not glob.has_magic(part), parts)))


def _is_output(folder: Path) -> bool:
    """Whether flaxtok wrote the folder. A run that took in its own files would never resume."""
    try:
        return (folder / _ORBAX_MARK).exists() or artifacts.peek(folder) is not None
    except UserError:  # Another program's manifest.
        return False
