"""A remote corpus, fetched once into a local copy that every arm and every stage reads."""

import contextlib
import dataclasses
import functools
import hashlib
import itertools
import json
import re
import urllib.parse
from collections.abc import Iterator
from pathlib import Path
from typing import TypedDict

from flaxtok.artifacts import (
    HashedFile,
    cache_folder,
    digest,
    hash_file,
    locked,
    require_known_format,
    write_json,
)
from flaxtok.console import progress_bar, say, warn
from flaxtok.data.corpus.config import CorpusConfig
from flaxtok.data.corpus.documents import Stretch, library_documents, read_documents
from flaxtok.data.corpus.dumps import opens_article
from flaxtok.data.corpus.files import CorpusFile
from flaxtok.data.formats import libraries
from flaxtok.data.formats.text import format_suffix, is_compressed
from flaxtok.data.network.download import Download
from flaxtok.data.network.retries import is_offline, retried, without_secrets
from flaxtok.errors import UserError

_FORMAT_VERSION = 1
_RECORD = "copy.json"
_ROW_GROUP_CHARACTERS = 1 << 22
_ROW_GROUP_ROWS = 1 << 16
_SPARE_BYTES = 1 << 20
_LONGEST_RECORD_BYTES = 1 << 25
# Stands for the first passage past the cap, so that a reader still sees that the cap was reached.
_PAST_THE_CAP: Stretch = ("", True, True)


class _Part(TypedDict):
    """A Parquet file with the passages of one shard."""

    name: str
    sha256: str
    characters: int
    is_capped: bool


class _Record(TypedDict):
    format_version: int
    source: str
    revision: str
    parts: list[_Part]
    content: str | None
    """The SHA-256 of the passages, however they are stored. None while the copy is unfinished."""


class LocalCopy:
    """The passages of a remote source up to its cap. Nothing is fetched until they are needed."""

    def __init__(self, file: CorpusFile, config: CorpusConfig):
        self._file, self._config = file, config
        self._shown = without_secrets(file.source)
        key = digest([file.source, config.text, config.encoding, file.document, file.entry_cap])
        name = re.sub(r"\W+", "-", self._shown, flags=re.ASCII)[-60:].strip("-")
        self.folder = cache_folder() / "corpora" / f"{name}-{key[:16]}"
        self._characters_read = 0

    def characters(self) -> int | None:
        """None if it has yet to be fetched."""
        record = self._stored()
        is_here = all((self.folder / part["name"]).exists() for part in record["parts"])
        return _characters(record) if record["content"] and is_here else None

    def fingerprint(self) -> tuple[str, list[HashedFile]]:
        """A hash of the text, and the files that hold it. The source's name is no part of it."""
        record, files = self._finished
        return digest([record["content"], self._file.entry_cap]), files

    def documents(self) -> Iterator[Stretch]:
        return self._read(self._finished[0])

    @functools.cached_property
    def _finished(self) -> tuple[_Record, list[HashedFile]]:
        record = self._stored()
        files = self._intact_files(record)
        if record["content"] and len(files) == len(record["parts"]):
            return record, files
        if is_offline() and not self._file.source.startswith("tfds:"):
            raise UserError(f"{self._shown} is not on this machine, and HF_HUB_OFFLINE is set.")
        with locked(self.folder):
            record = self._stored()  # Another process may have fetched it meanwhile.
            intact = len(self._intact_files(record))
            if intact < len(record["parts"]):
                warn(f"The copy of {self._shown} is damaged, so it is fetched again.")
                record["parts"], record["content"] = record["parts"][:intact], None
            if not record["content"]:
                self._fetch(record)
        return record, self._intact_files(record)

    def _stored(self) -> _Record:
        unfetched = _Record(
            format_version=_FORMAT_VERSION, source=self._shown, revision="", parts=[], content=None
        )
        try:
            record: _Record = json.loads((self.folder / _RECORD).read_text(encoding="utf-8"))
        except (FileNotFoundError, ValueError):
            return unfetched
        require_known_format(self.folder, "corpus", record["format_version"], _FORMAT_VERSION)
        return unfetched if self._holds_article_tags(record) else record

    def _holds_article_tags(self, record: _Record) -> bool:
        """An earlier release copied WikiExtractor's <doc> lines as if they were text."""
        import pyarrow

        if libraries.is_streamed_text(self._file.source):
            # A damaged part is found by its digest.
            with contextlib.suppress(OSError, pyarrow.ArrowException, UnicodeDecodeError):
                return opens_article(next(self._read(record), _PAST_THE_CAP)[0])
        return False

    def _intact_files(self, record: _Record) -> list[HashedFile]:
        """The parts before the first that is missing or damaged."""
        files = []
        for part in record["parts"]:
            path = self.folder / part["name"]
            if not path.is_file() or (file := hash_file(path)).sha256 != part["sha256"]:
                break
            files.append(file)
        return files

    def _fetch(self, record: _Record) -> None:
        say(f"Fetching {self._shown} into {self.folder}. Results are keyed by this copy's text.")
        if url := libraries.plain_address(self._file.source):
            record["parts"] = []
            self._fetch_file(url, record)
        else:
            retried(lambda: self._fetch_shards(record), self._shown, lambda: len(record["parts"]))
        content = hashlib.sha256()
        for text, starts_document, starts_line in self._read(record):
            content.update(f"{starts_document:d}{starts_line:d}{len(text)} {text}".encode())
        record["content"] = content.hexdigest()
        write_json(self.folder / _RECORD, record)

    def _fetch_shards(self, record: _Record) -> None:
        """Go on with the first shard that the copy lacks."""
        revision, shards = libraries.open_shards(self._file.source)
        if revision != record["revision"]:
            for part in record["parts"]:
                (self.folder / part["name"]).unlink()
            record["revision"], record["parts"] = revision, []
        for shard in shards[len(record["parts"]) :]:
            if any(part["is_capped"] for part in record["parts"]):
                break
            documents = library_documents(shard, self._file, self._config)
            record["parts"].append(self._write_part(documents, record))
            write_json(self.folder / _RECORD, record)

    def _fetch_file(self, url: str, record: _Record) -> None:
        """Download twice as much of the file each time, until its text reaches the cap."""
        path = Path(urllib.parse.urlsplit(url).path)
        ending = format_suffix(path) + (path.suffix if is_compressed(path) else "")
        download = Download(url, self.folder / f"download{ending}")
        local = dataclasses.replace(self._file, source=str(download.path))
        enough = None
        if self._file.entry_cap and format_suffix(path) != ".parquet":
            enough = self._file.entry_cap * (1 if is_compressed(path) else 2) + _SPARE_BYTES
        while not record["parts"]:
            is_whole, read_before = download.fetch(enough), self._characters_read
            try:
                part = self._write_part(read_documents(local, self._config), record)
                if is_whole or part["is_capped"]:
                    record["parts"].append(part)
            except UserError as error:
                # Part of a file ends in a cut record, which more bytes will mend. If more bytes
                # gave no more text, the file is one JSON document or has a fault of its own.
                is_stuck = self._characters_read == read_before
                if not is_whole and is_stuck and format_suffix(path) == ".json":
                    enough = None
                elif is_whole or (is_stuck and (enough or 0) > _LONGEST_RECORD_BYTES):
                    download.discard()
                    raise UserError(str(error).replace(local.source, self._shown)) from None
            if enough is not None:
                enough *= 2
        download.discard()

    def _write_part(self, documents: Iterator[Stretch], record: _Record) -> _Part:
        import pyarrow
        from pyarrow import parquet

        cap = self._file.entry_cap
        room = None if cap is None else cap - _characters(record)
        part = _Part(
            name=f"{len(record['parts']):05}.parquet", sha256="", characters=0, is_capped=False
        )
        columns = {"text": "string", "starts_document": "bool", "starts_line": "bool"}
        schema, path = pyarrow.schema(columns.items()), self.folder / part["name"]
        self._characters_read = 0
        with (
            progress_bar(f"Copying {self._shown}", cap, _characters(record)) as bar,
            parquet.ParquetWriter(path, schema, compression="zstd") as writer,
        ):
            for rows in _row_groups(self._up_to(room, documents, part)):
                writer.write_table(pyarrow.table(list(zip(*rows, strict=True)), schema=schema))
                bar.advance(sum(len(text) for text, _, _ in rows))
        part["sha256"], part["characters"] = hash_file(path).sha256, self._characters_read
        return part

    def _up_to(
        self, room: int | None, documents: Iterator[Stretch], part: _Part
    ) -> Iterator[Stretch]:
        for stretch in documents:
            if room is not None and self._characters_read >= room:
                part["is_capped"] = True
                yield _PAST_THE_CAP
                return
            self._characters_read += len(stretch[0])
            yield stretch

    def _read(self, record: _Record) -> Iterator[Stretch]:
        from pyarrow import parquet

        for part in record["parts"]:
            with parquet.ParquetFile(self.folder / part["name"]) as file:
                for group in range(file.num_row_groups):
                    yield from zip(*file.read_row_group(group).to_pydict().values(), strict=True)


def _characters(record: _Record) -> int:
    return sum(part["characters"] for part in record["parts"])


def _row_groups(documents: Iterator[Stretch]) -> Iterator[list[Stretch]]:
    for first in documents:
        rows, size = [first], len(first[0])
        for stretch in itertools.islice(documents, _ROW_GROUP_ROWS):
            rows.append(stretch)
            size += len(stretch[0])
            if size >= _ROW_GROUP_CHARACTERS:
                break
        yield rows
