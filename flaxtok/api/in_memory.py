"""Data in memory, saved as JSON Lines so that readers, keys and workers see only files.

Parquet's bytes depend on the version of its library, and a corpus's key on its bytes. JSON Lines
keeps a key through upgrades, and takes columns of mixed types.
"""

import contextlib
import glob
import json
import math
import os
import re
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence, Set
from pathlib import Path
from typing import Any

from flaxtok import artifacts
from flaxtok.api.arguments import Data
from flaxtok.config import RawSettings
from flaxtok.data.catalog import catalog
from flaxtok.data.corpus.config import CorpusConfig
from flaxtok.data.formats.columns import first_present, shortened
from flaxtok.data.formats.libraries import dataset_objects
from flaxtok.data.formats.records import is_library_source
from flaxtok.data.labelled.examples import SPLITS
from flaxtok.errors import UserError

Save = Callable[[Any, str], str]
"""From data and its role, such as `corpus` or `train`, to the path of its file."""

NO_FILES: RawSettings = {"corpus.files": []}
"""The flag that clears a config's own files, where the corpus is an argument."""

_PATH = re.compile(r"\S*/\S*|[^,:;!?]+\.([a-z][a-z0-9]{1,6}|[A-Z][A-Z0-9]{2,6})")
_ITEMS_JUDGED = 100
_FORMS = "Give a DataFrame, one of its columns, a Dataset, or a list of texts or of dicts."


class DataFiles:
    """Saves data in one folder, each file under the hash of its content."""

    def __init__(self, folder: Path):
        self._folder = folder
        self.roles: dict[str, str] = {}
        """By the path of each file that was saved."""

    def save(self, data: Any, role: str, text: str = "text") -> str:
        """Bare texts get the column `text`."""
        rows = _rows(data, role)
        return self._write((row if isinstance(row, dict) else {text: row} for row in rows), role)

    def save_corpus(self, data: Any, columns: Collection[str]) -> str:
        """Only `columns` are kept, so that adding another to a table changes no key."""

        def reduced(row: Any) -> RawSettings:
            if not isinstance(row, dict):
                return dict.fromkeys(columns, row)
            names = [name for name in row if first_present(columns, [name])]
            # Without them the row stays whole, for the reader to say which columns it has.
            return {name: row[name] for name in names} or row

        return self._write(map(reduced, _rows(data, "corpus")), "corpus")

    def _write(self, records: Iterable[RawSettings], role: str) -> str:
        self._folder.mkdir(parents=True, exist_ok=True)
        # In ASCII, which reads the same under an `encoding` that is set for other files.
        encode = json.JSONEncoder(default=_plain).encode
        with tempfile.TemporaryDirectory(dir=self._folder) as scratch:
            partial = Path(scratch, "data")
            with partial.open("w", encoding="ascii") as file:
                file.writelines(encode(record) + "\n" for record in records)
            if not partial.stat().st_size:
                raise UserError(f"<{role}> is empty.")
            digest = artifacts.file_digest(partial)
            path = self._folder.absolute() / f"{role}-{digest[:16]}.jsonl"
            # A run that is reading the file would take a new copy for a change.
            if not path.exists() or artifacts.file_digest(path) != digest:
                partial.replace(path)
        self.roles[str(path)] = role
        return str(path)


@contextlib.contextmanager
def temporary_files() -> Iterator[DataFiles]:
    """For a single stage, whose key holds no path. Errors name the data's role, not its file."""
    with tempfile.TemporaryDirectory(prefix="flaxtok-") as folder:
        files = DataFiles(Path(folder))
        try:
            yield files
        except UserError as error:
            for path, role in files.roles.items():
                error.args = (str(error).replace(path, f"<{role}>"),)
            raise


def is_source(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _corpus_sources(corpus: Any, save: Save) -> list[str]:
    """A list of strings is texts, unless at least half of them look like names of sources.

    A short list without any whitespace is names too. A mistyped name is then reported as
    missing, and is never trained on.
    """
    first = corpus[:_ITEMS_JUDGED] if isinstance(corpus, list | tuple) else []
    texts = sum(isinstance(item, str) and not _names_source(item) for item in first)
    if texts <= len(first) / 2:
        return _sources(corpus, "corpus", save)
    if len(corpus) > _ITEMS_JUDGED or not all(map(_is_one_word, corpus)):
        return [save(corpus, "corpus")]
    names = list(map(os.fspath, corpus))
    for name in names:
        if not _names_source(name) and not glob.glob(name):  # noqa: PTH207
            raise UserError(
                f"{shortened(name)}: no such file or corpus. A short list without spaces names "
                "sources. If it holds texts, give it as `pandas.Series(texts)`."
            )
    return names


def _is_one_word(item: Any) -> bool:
    return is_source(item) and len(os.fspath(item).split()) == 1


def saved_corpus(corpus: Data, config: CorpusConfig, files: DataFiles) -> CorpusConfig:
    """`config`, made with `NO_FILES`, gets `corpus` as its files unless an override gave others."""
    if config.files:
        return config
    sources = _corpus_sources(corpus, lambda data, _: files.save_corpus(data, [config.text]))
    return CorpusConfig.parse(config.model_dump(exclude_unset=True) | {"files": sources}, "corpus")


def with_saved_splits(task: Any, save: Save) -> Any:
    if not isinstance(task, dict):
        return task
    given = [split for split in SPLITS if task.get(split) is not None]
    return task | {split: _sources(task[split], split, save) for split in given}


def stand_in(_: Any, role: str) -> str:
    """A `Save` that writes nothing, for settings that are checked but whose data is not read."""
    return f"{role}.jsonl"


def with_saved_test_sets(config: Any, files: DataFiles) -> Any:
    """Saves the tasks' splits, which `corpus.decontaminate` may read, but not the config's corpus.

    The stage's `corpus` argument takes the place of that.
    """

    def save(data: Any, role: str) -> str:
        return stand_in(data, role) if role == "corpus" else files.save(data, role)

    return with_saved_data(config, save)


def with_saved_data(study: Any, save: Save) -> Any:
    """A dict of a study's keys gets a path in place of each corpus and split that is in memory."""
    if not isinstance(study, dict):
        return study
    keys = _with_saved_corpus(study, save)
    if isinstance(arms := keys.get("tokenizers"), dict):
        keys = keys | {"tokenizers": {name: _with_saved_corpus(arms[name], save) for name in arms}}
    if "tasks" in keys:
        keys = keys | {"tasks": _with_saved_tasks(keys["tasks"], save)}
    return keys


def _with_saved_corpus(keys: Any, save: Save) -> Any:
    corpus = keys.get("corpus") if isinstance(keys, dict) else None
    if corpus is None:
        return keys
    if not isinstance(corpus, dict):
        return keys | {"corpus": {"files": _corpus_sources(corpus, save)}}
    if (files := corpus.get("files")) is not None:
        entries = files if isinstance(files, list | tuple) else [files]
        corpus = corpus | {"files": [_source(entry, "corpus", save) for entry in entries]}
    if "decontaminate" in corpus:
        corpus = corpus | {"decontaminate": _with_saved_tasks(corpus["decontaminate"], save)}
    return keys | {"corpus": corpus}


def _with_saved_tasks(tasks: Any, save: Save) -> Any:
    if isinstance(tasks, list | tuple):
        return [with_saved_splits(task, save) for task in tasks]
    return with_saved_splits(tasks, save)


def _sources(value: Any, role: str, save: Save) -> list[str]:
    """Of one source or table, or of a list of them. A list of rows is one table."""
    is_list = isinstance(value, list | tuple)
    if is_list and not any(isinstance(item, dict | list | tuple) for item in value):
        return [_source(item, role, save) for item in value]
    return [_source(value, role, save)]


def _source(value: Any, role: str, save: Save) -> str:
    return os.fspath(value) if is_source(value) else save(value, role)


def _names_source(text: str) -> bool:
    is_path = _PATH.fullmatch(text) or os.path.exists(text)  # noqa: PTH110 (Path's can raise)
    return bool(is_path) or is_library_source(text) or text in catalog.corpora()


def _rows(data: Any, role: str) -> Iterator[Any]:
    """Each row as a dict, or as a bare value where the data has no columns."""
    import pandas

    if isinstance(data, Mapping):
        raise UserError(
            f"<{role}> is a {type(data).__name__} of {', '.join(map(str, data))}. Choose one of "
            "these splits or, if they are columns, make a DataFrame of them."
        )
    # A set's order differs from one process to the next.
    if isinstance(data, Set | bytes) or not isinstance(data, Iterable):
        raise UserError(f"<{role}> cannot be a {type(data).__name__}. {_FORMS}")
    rows: Iterable[Any] = data
    if isinstance(data, pandas.DataFrame):
        names = _column_names(data.columns, role)
        rows = (dict(zip(names, row, strict=True)) for row in data.itertuples(False, None))
    elif hasattr(data, "features") and hasattr(data, "with_format"):
        rows = _dataset_rows(data, role)
    for number, row in enumerate(rows, 1):
        if isinstance(row, Mapping):
            yield {str(name): _without_nan(value) for name, value in row.items()}
        elif isinstance(row, list | tuple) or pandas.api.types.is_scalar(row):
            yield _without_nan(row)
        else:
            raise UserError(f"<{role}>: item {number} is a {type(row).__name__}. {_FORMS}")


def _column_names(columns: Sequence[object], role: str) -> list[str]:
    names = [str(column) for column in columns]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise UserError(f"<{role}>: several columns are named '{repeated[0]}'. Rename one.")
    return names


def _dataset_rows(dataset: Any, role: str) -> Iterator[RawSettings]:
    """With names for class numbers. A transform applies, but no format such as NumPy's does."""
    has_transform = getattr(dataset, "format", {}).get("type") == "custom"
    plain = dataset if has_transform else dataset.with_format(None)
    return (row for _, row in dataset_objects(f"<{role}>", plain))


def _without_nan(value: Any) -> Any:
    return None if isinstance(value, float) and math.isnan(value) else value


def _plain(value: Any) -> Any:
    """A value that JSON has no form for."""
    import pandas

    if value is pandas.NA or value is pandas.NaT:
        return None
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    if isinstance(value, Set):
        return sorted(value, key=str)
    return value.tolist() if hasattr(value, "tolist") else str(value)
