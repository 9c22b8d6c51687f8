"""Removes repeated lines and test text from passages, and counts what was removed."""

import collections
import contextlib
import hashlib
import sqlite3
from collections.abc import Callable, Iterable, Iterator

from flaxtok.data.corpus.contamination import OverlapIndex
from flaxtok.data.corpus.documents import PASSAGE_CHARACTERS, Passage
from flaxtok.errors import FlaxtokError

IsNew = Callable[[bytes], bool]
HASH_BYTES = 16
_CACHE_KIBIBYTES = 65536


@contextlib.contextmanager
def seen_hashes() -> Iterator[IsNew]:
    """A test for a hash's first appearance. The table is in a temporary file, not in memory."""
    with contextlib.closing(sqlite3.connect("")) as table:
        table.execute(f"PRAGMA cache_size = -{_CACHE_KIBIBYTES}")
        table.execute("PRAGMA journal_mode = OFF")
        table.execute("CREATE TABLE seen (hash BLOB PRIMARY KEY) WITHOUT ROWID")
        run, insert = table.cursor().execute, "INSERT OR IGNORE INTO seen VALUES (?)"
        try:
            yield lambda code: run(insert, (code,)).rowcount == 1
        except sqlite3.OperationalError as error:
            raise FlaxtokError(
                f"The temporary file that finds repeats could not be written: {error}. Set TMPDIR "
                "to a folder with more room, and run the same command again."
            ) from None


def without_lines(
    passages: Iterable[Passage],
    test_text: OverlapIndex | None,
    is_new: IsNew | None,
    left_out: collections.Counter[str],
) -> Iterator[Passage]:
    """Drops the lines that have `test_text` and, with `is_new`, the later copies of a line."""
    nothing_kept = follows_gap = False
    for passage, lines, are_contaminated in _checked(passages, test_text):
        if passage.starts_document:
            left_out["emptied_documents"] += nothing_kept
            nothing_kept = bool(passage.text)
        if not passage.text:
            yield passage
            continue
        stays = []
        for line, is_contaminated in zip(lines, are_contaminated, strict=True):
            is_dropped = is_contaminated or (is_new is not None and not is_new(_hash(line)))
            if is_dropped:
                left_out["contaminated_lines" if is_contaminated else "duplicate_lines"] += 1
                left_out["characters_of_lines"] += len(line)
            stays.append(not is_dropped)
        if any(stays):
            yield passage._replace(
                text="\n".join(line for line, kept in zip(lines, stays, strict=True) if kept),
                starts_document=nothing_kept,
                starts_line=passage.starts_line or follows_gap or not stays[0],
            )
            nothing_kept = False
        follows_gap = not stays[-1]
    left_out["emptied_documents"] += nothing_kept


def _hash(line: str) -> bytes:
    return hashlib.blake2b(line.encode(), digest_size=HASH_BYTES).digest()


def _checked(
    passages: Iterable[Passage], test_text: OverlapIndex | None
) -> Iterator[tuple[Passage, list[str], list[bool]]]:
    """Each passage with its lines, and for each line whether it has test text."""
    for batch in _batches(passages):
        split = [passage.text.split("\n") for passage in batch]
        flat = [line for lines in split for line in lines]
        found = iter(test_text.overlaps(flat) if test_text else [False] * len(flat))
        for passage, lines in zip(batch, split, strict=True):
            yield passage, lines, [next(found) for _ in lines]


def _batches(passages: Iterable[Passage]) -> Iterator[list[Passage]]:
    """Short passages are looked up together, since each call to the index has a fixed cost."""
    batch, size = [], 0
    for passage in passages:
        batch.append(passage)
        size += len(passage.text) + 1
        if size >= PASSAGE_CHARACTERS:
            yield batch
            batch, size = [], 0
    yield batch
