"""A corpus as a stream of documents, each of them either for training or held out."""

import collections
import functools
import hashlib
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor

from flaxtok.artifacts import HashedFile, digest
from flaxtok.console import Bar, progress_bar
from flaxtok.data.corpus.config import CorpusConfig
from flaxtok.data.corpus.contamination import OverlapIndex, absent_tasks, evaluated_texts
from flaxtok.data.corpus.documents import Passage, Stretch, read_documents
from flaxtok.data.corpus.files import CorpusFile, corpus_files, missing_sources, shown
from flaxtok.data.corpus.remote import LocalCopy
from flaxtok.data.corpus.removal import HASH_BYTES, IsNew, seen_hashes, without_lines
from flaxtok.data.corpus.sample import Reservoir, files_within
from flaxtok.data.formats.records import is_library_source
from flaxtok.errors import UserError

__all__ = ["Corpus", "CorpusConfig", "Passage", "missing_sources"]

_READER_VERSION = 1
_FEWEST_DOCUMENTS_TO_SPARE_ONE = 10
_ARABIC_CHARACTER_BYTES = 2
_PROGRESS_BYTES = 1 << 20


class Corpus:
    def __init__(self, config: CorpusConfig):
        self.config = config
        self.files = corpus_files(config)
        self._copies = {file: LocalCopy(file, config) for file in self.files if file.is_remote}
        self._is_checked = False
        self._hashed_files: list[HashedFile] = []
        self._samples: dict[tuple[bool, int], dict[str, list[str]]] = {}

    @property
    def fingerprint(self) -> str:
        """A hash of the content and the settings. Moving or renaming a file changes nothing."""
        return digest([self.content_fingerprint, self.config.keyed_settings()])

    @functools.cached_property
    def content_fingerprint(self) -> str:
        """A hash of the files' content, of their grouping into corpora, and of any test text."""
        self._prepare()
        with progress_bar("Hashing the corpus", len(self.files)) as bar:
            contents = []
            with ThreadPoolExecutor(8) as threads:
                for content, hashed in threads.map(self._fingerprint, self.files):
                    contents.append(content)
                    self._hashed_files += hashed
                    bar.advance()
        by_entry = self.config.is_mixed or any(file.entry_cap for file in self.files)
        entries = [file.entry for file in self.files] if by_entry else None
        test_text = [self._test_text.fingerprint] if self._test_text else []
        return digest([_READER_VERSION, contents, entries, *test_text])

    def require_unchanged(self) -> None:
        """Refuse if a file has changed since the fingerprint was taken. Costs a `stat` for each."""
        for file in self._hashed_files:
            if file.has_changed():
                raise UserError(
                    f"{file.path} changed while flaxtok was reading the corpus. Run the command "
                    "again, and leave the files as they are until it has finished."
                )

    def unfetched(self) -> list[str]:
        """The corpora and tasks that the fingerprint or any reading would first fetch."""
        absent = (file for file, copy in self._copies.items() if copy.characters() is None)
        entries = [shown(self.config.files[file.entry]) for file in absent]
        return entries + absent_tasks(self.config.decontaminate)

    def size_bytes(self) -> int:
        """An estimate that reads no file. An unfetched source counts as its cap, or else as 0."""
        sizes: collections.Counter[int] = collections.Counter()
        for file in self.files:
            size, cap = file.text_bytes(), (file.entry_cap or 0) * _ARABIC_CHARACTER_BYTES
            if file in self._copies and (characters := self._copies[file].characters()):
                size = characters * _ARABIC_CHARACTER_BYTES
            sizes[file.entry] += cap if size is None else size
            if cap:
                sizes[file.entry] = min(sizes[file.entry], cap)
        return sizes.total()

    def passages(
        self, label: str = "Reading the corpus", left_out: collections.Counter[str] | None = None
    ) -> Generator[Passage, None, None]:
        """All the text, in order. `left_out` counts `capped` corpora and what was removed."""
        left_out = collections.Counter() if left_out is None else left_out
        self._prepare()
        config, test_text, limit = self.config, self._test_text, self._held_out_limit
        with seen_hashes() as is_new, progress_bar(label, self.size_bytes() or None) as bar:
            passages = self._passages(limit, is_new if config.deduplicate else None, left_out, bar)
            if config.removes_lines:
                is_new_line = is_new if config.deduplicate_lines else None
                passages = without_lines(passages, test_text, is_new_line, left_out)
            yield from passages

    def removed(self, left_out: collections.Counter[str]) -> dict[str, int]:
        """The counts in `left_out` of each removal that is on, even those that are 0."""
        config = self.config
        is_on = {
            "duplicates": config.deduplicate,
            "duplicate_lines": config.deduplicate_lines,
            "contaminated_lines": config.decontaminate,
            "characters_of_lines": config.removes_lines,
            "emptied_documents": config.removes_lines,
        }
        return {name: left_out[name] for name in is_on if is_on[name]}

    def sample(self) -> list[str]:
        """The training lines that every tokenizer learns from."""
        return list(self._sample[0])

    def removed_from_sample(self) -> dict[str, int]:
        """As `removed`, for all the text that the sample was drawn from."""
        return self.removed(self._sample[1])

    def held_out_lines(self, max_characters: int) -> dict[str, list[str]]:
        """A seeded sample of each file's held-out lines; the files share `max_characters`."""
        return self._by_file(True, max_characters)

    def lines_by_file(self, max_characters: int) -> dict[str, list[str]]:
        """A seeded sample of all of each file's lines; the files share `max_characters`."""
        return self._by_file(False, max_characters)

    def no_text(self, entry: int | None = None) -> UserError:
        """The error for a corpus, or one entry of a mix, that has nothing to train on."""
        named = self.config.files if entry is None else [self.config.files[entry]]
        listed = ", ".join(map(shown, named[:3])) + (", ..." if len(named) > 3 else "")
        message = (
            f"{listed}: no text is left after normalization to train on. "
            "Check the files and the `normalize` steps."
        )
        if self.config.removes_lines or self.config.deduplicate:
            message += " Repeats or test text, which are removed, may be all that it has."
        return UserError(message)

    def _prepare(self) -> None:
        """Find a wrong encoding or column in any file's start, before anything is downloaded."""
        if not self._is_checked:
            for file in self.files:
                if not is_library_source(file.source):
                    next(read_documents(file, self.config), None)
            _ = self._test_text
            for copy in self._copies.values():
                copy.fingerprint()
            self._is_checked = True

    def _fingerprint(self, file: CorpusFile) -> tuple[str, list[HashedFile]]:
        copy = self._copies.get(file)
        return copy.fingerprint() if copy else file.fingerprint(self.config.encoding)

    @functools.cached_property
    def _test_text(self) -> OverlapIndex | None:
        tasks = self.config.decontaminate
        return OverlapIndex(evaluated_texts(tasks)) if tasks else None

    def _passages(
        self, limit: bytes, is_new: IsNew | None, left_out: collections.Counter[str], bar: Bar
    ) -> Iterator[Passage]:
        """Sides are chosen before any line is removed, so that removal moves no document."""
        held_out, unshown = False, 0
        for text, file, starts_document, starts_line, size, code in self._hashed(left_out):
            unshown += size
            if unshown > _PROGRESS_BYTES:
                bar.advance(unshown)
                unshown = 0
            if starts_document:
                held_out = bool(text) and code <= limit
            if is_new and text and not is_new(code):
                left_out["duplicates"] += starts_document
            else:
                yield Passage(text, file, held_out, starts_document, starts_line)

    def _documents(self, file: CorpusFile) -> Iterator[Stretch]:
        copy = self._copies.get(file)
        return copy.documents() if copy else read_documents(file, self.config)

    @functools.cached_property
    def _sample(self) -> tuple[list[str], collections.Counter[str]]:
        config = self.config
        sizes = self._training_sizes() if config.is_mixed else [config.sample_characters]
        total = min(config.sample_characters, sum(sizes))
        quotas = [round(share * total) for share in config.shares(sizes)]
        reservoirs = [
            Reservoir(quota, f"{config.seed} {entry}") for entry, quota in enumerate(quotas)
        ]
        left_out: collections.Counter[str] = collections.Counter()
        for passage in self.passages("Sampling the corpus", left_out):
            if not passage.held_out:
                reservoirs[passage.file.entry if len(quotas) > 1 else 0].add(passage.text)
        lines: list[str] = []
        for entry, (reservoir, size, quota) in enumerate(
            zip(reservoirs, sizes, quotas, strict=True)
        ):
            # A corpus smaller than its share is repeated, as it will be in pretraining.
            drawn = reservoir.lines()
            if quota > size:
                remainder = Reservoir(quota % size, f"{config.seed} {entry} again")
                remainder.add("\n".join(drawn) if quota % size else "")
                drawn = drawn * (quota // size) + remainder.lines()
            lines += drawn
        if not lines:
            raise self.no_text()
        return lines, left_out

    def _training_sizes(self) -> list[int]:
        sizes = [0] * len(self.config.files)
        for passage in self.passages("Measuring the corpora"):
            if not passage.held_out:
                sizes[passage.file.entry] += len(passage.text) - passage.text.count("\n")
        if 0 in sizes:
            raise self.no_text(sizes.index(0))
        return sizes

    def _by_file(self, only_held_out: bool, max_characters: int) -> dict[str, list[str]]:
        if (only_held_out, max_characters) not in self._samples:
            each = max_characters // len(self.files)
            reservoirs = {file.name: Reservoir(each, str(self.config.seed)) for file in self.files}
            for passage in self.passages():
                if passage.held_out or not only_held_out:
                    reservoirs[passage.file.name].add(passage.text)
            lines = {name: reservoir.lines() for name, reservoir in reservoirs.items()}
            found = {name: kept for name, kept in lines.items() if kept}
            self._samples[only_held_out, max_characters] = files_within(
                found, max_characters, self.config.seed
            )
        return self._samples[only_held_out, max_characters]

    def _hashed(
        self, left_out: collections.Counter[str]
    ) -> Iterator[tuple[str, CorpusFile, bool, bool, int, bytes]]:
        """Each passage up to the size cap: its text, file, `starts_document` and `starts_line`,
        then its size in bytes and a hash of its document as far as that passage.
        """
        seeded = hashlib.sha256(f"{self.config.seed}\n".encode())
        document = seeded
        read: collections.Counter[int] = collections.Counter()
        capped: set[int] = set()
        for file in self.files:
            if file.entry in capped:
                continue
            for text, starts_document, starts_line in self._documents(file):
                data = text.encode()
                if file.entry_cap:
                    if read[file.entry] >= file.entry_cap:
                        capped.add(file.entry)
                        left_out["capped"] += 1
                        break
                    read[file.entry] += len(text)
                if starts_document:
                    document = seeded.copy()
                document.update(data)
                code = document.digest()[:HASH_BYTES]
                yield text, file, starts_document, starts_line, len(data), code

    @functools.cached_property
    def _held_out_limit(self) -> bytes:
        """The highest hash that is held out.

        It is the share `held_out` of all hashes. Where that would leave training or held-out text
        empty, one document is held out, or none if the corpus is very small.
        """
        if not self.config.held_out:
            return b""
        limit = int(self.config.held_out * 256**HASH_BYTES).to_bytes(HASH_BYTES)
        lowest, highest, documents = b"\xff" * HASH_BYTES, b"", 0
        for text, _, starts_document, _, _, code in self._hashed(collections.Counter()):
            if starts_document and text:
                lowest, highest, documents = min(lowest, code), max(highest, code), documents + 1
                if lowest <= limit < highest:
                    return limit
        can_spare_one = documents >= _FEWEST_DOCUMENTS_TO_SPARE_ONE and lowest < highest
        return lowest if can_spare_one else b""
