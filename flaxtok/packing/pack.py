"""The pack stage: a corpus and a tokenizer become a store of rows."""

import collections
import contextlib
import itertools
import json
import math
import os
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from flaxtok import artifacts
from flaxtok.artifacts import Manifest, Recipe
from flaxtok.artifacts.layout import STRETCHES
from flaxtok.console import say, warn
from flaxtok.data.corpus.corpus import Corpus, Passage
from flaxtok.errors import UserError
from flaxtok.packing.shards import MARKS_PER_PIECE, PackedShard, ShardPacker, into_shards
from flaxtok.packing.store import (
    PARTS,
    STRETCH_TYPE,
    TOKENIZER_FOLDER,
    UNIGRAM_FILE,
    MixedCorpus,
    PackCounts,
    PackSummary,
    Part,
    row_type,
    rows_file,
)
from flaxtok.packing.workers import parallel_map, usable_cores
from flaxtok.tokenizer.tokenizer import Tokenizer

_ALGORITHM_VERSION = 1
_PROGRESS_FILE = "progress.json"
_LONGEST_ROW = 1 << 15
_TOKENS_COUNTED_AT_ONCE = 1 << 20
_WORRYING_UNKNOWN_RATE = 0.01
_FILES_CHECKED_PER_SHARD = 100
_BLOCK_BYTES = 1 << 24


def pack_recipe(
    corpus: Corpus, tokenizer_fingerprint: str, max_length: int, packing: bool
) -> Recipe:
    if not MARKS_PER_PIECE < max_length <= _LONGEST_ROW:
        raise UserError(
            f"max_length is {max_length}, but a row holds from 3 ([CLS], a token and [SEP]) to "
            f"{_LONGEST_ROW:,} tokens. 128 and 512 are usual."
        )
    corpus_settings = corpus.config.keyed_settings(exclude=["sample_characters"])
    return Recipe(
        "pack",
        _ALGORITHM_VERSION,
        {"max_length": max_length, "packing": packing, "corpus": corpus_settings},
        {"text": corpus.content_fingerprint, "tokenizer": tokenizer_fingerprint},
    )


def pack_corpus(
    corpus: Corpus,
    tokenizer: Tokenizer,
    out: Path,
    *,
    max_length: int,
    packing: bool = True,
    workers: int | None = None,
) -> Manifest:
    """Pack into `out`, or continue there. The bytes are the same for any number of `workers`."""
    recipe = pack_recipe(corpus, tokenizer.fingerprint, max_length, packing)
    packer = ShardPacker(tokenizer, max_length, packing)
    return artifacts.build(
        out, recipe, lambda: dict(_pack(corpus, packer, out, workers or usable_cores()))
    )


def _pack(corpus: Corpus, packer: ShardPacker, out: Path, workers: int) -> PackSummary:
    config, tokenizer, width = corpus.config, packer.tokenizer, packer.max_length
    writer = _Writer(out, row_type(width, tokenizer.vocab_size))
    if writer.shards:
        say(f"Continuing {out} after {writer.shards:,} finished shards.")
    left_out: collections.Counter[str] = collections.Counter()
    shards_between_checks = math.ceil(len(corpus.files) / _FILES_CHECKED_PER_SHARD)
    kept: collections.Counter[str] = collections.Counter()
    with contextlib.closing(corpus.passages("Packing", left_out)) as passages:
        every_shard = into_shards(_counting_lines(passages, kept), config.is_mixed)
        shards = itertools.islice(every_shard, writer.shards, None)
        with contextlib.closing(parallel_map(packer, shards, workers)) as packed:
            for shard in packed:
                writer.append(shard)
                if writer.shards % shards_between_checks == 0:
                    # A resumed pack keeps the noted rows, so they must come from unchanged files.
                    corpus.require_unchanged()
                    writer.note_progress()
    corpus.require_unchanged()
    writer.note_progress()

    trained = writer.counts["train"]
    corpora = [trained[str(entry)] for entry in range(len(config.files) if config.is_mixed else 1)]
    for entry, counts in enumerate(corpora):
        if not counts["tokens"]:
            raise corpus.no_text(entry if config.is_mixed else None)
    shares = config.shares([counts["rows"] for counts in corpora])
    mix: list[MixedCorpus] = [
        {"share": share, **_totals([counts], width)}
        for counts, share in zip(corpora, shares, strict=True)
    ]
    np.save(out / UNIGRAM_FILE, _unigram_counts_V(out, tokenizer, width, mix))
    tokenizer.save(out / TOKENIZER_FOLDER, width)
    held_out = writer.counts["held_out"]
    summary: PackSummary = {
        **_totals([*trained.values(), *held_out.values()], width),
        "duplicates": left_out["duplicates"],
        "capped_corpora": left_out["capped"],
        "max_length": width,
        "vocab_size": tokenizer.vocab_size,
        "train": _totals(trained.values(), width),
        "held_out": _totals(held_out.values(), width),
    }
    if config.is_mixed:
        summary["mix"] = mix
    if config.removes_lines:
        summary["lines"], summary["removed"] = kept["lines"], corpus.removed(left_out)
    _warn_of_losses(summary)
    if config.held_out and not summary["held_out"]["rows"]:
        warn("The corpus has too few documents to hold any out, so there is no held-out loss.")
    return summary


def _counting_lines(
    passages: Iterable[Passage], counts: collections.Counter[str]
) -> Iterator[Passage]:
    for passage in passages:
        counts["lines"] += passage.text.count("\n") + bool(passage.text)
        yield passage


class _Writer:
    """Appends shards to the row files, and notes them only after they have reached the disk."""

    def __init__(self, folder: Path, stored_row: np.dtype):
        self._folder = folder
        self.shards = 0
        self._checksums = dict.fromkeys(PARTS, 0)
        self.counts: dict[Part, dict[str, collections.Counter[str]]] = {
            part: collections.defaultdict(collections.Counter) for part in PARTS
        }
        for part in PARTS:
            rows_file(folder, part).touch()
        self._restore(stored_row)
        for part in PARTS:
            os.truncate(rows_file(folder, part), self._rows(part) * stored_row.itemsize)
        self._stretches = self._resumed_stretches()

    def append(self, shard: PackedShard) -> None:
        _append(rows_file(self._folder, shard.part), shard.rows)
        if shard.part == "train" and self._stretches:
            in_corpus_B = (self.shards << 32) + shard.stretches_B
            _append(self._stretches, in_corpus_B.astype(STRETCH_TYPE).tobytes())
        self.shards += 1
        self.counts[shard.part][str(shard.corpus)].update(shard.counts)
        self._checksums[shard.part] = zlib.crc32(shard.rows, self._checksums[shard.part])

    def note_progress(self) -> None:
        noted: dict[str, object] = {"shards": self.shards, "checksums": self._checksums}
        noted |= {part: self.counts[part] for part in PARTS}
        artifacts.write_json(self._folder / _PROGRESS_FILE, noted)

    def _rows(self, part: Part) -> int:
        return sum(counts["rows"] for counts in self.counts[part].values())

    def _resumed_stretches(self) -> Path | None:
        """None where the finished shards have none, as in a pack that format 1 began."""
        path, size = self._folder / STRETCHES, self._rows("train") * STRETCH_TYPE.itemsize
        path.touch()
        if path.stat().st_size < size:
            path.unlink()
            return None
        os.truncate(path, size)
        return path

    def _restore(self, stored_row: np.dtype) -> None:
        """Resume from the progress file, unless the row files are not what it records."""
        path, checksums = self._folder / _PROGRESS_FILE, {}
        if not path.is_file():
            return
        with contextlib.suppress(ValueError, KeyError, TypeError):
            noted = json.loads(path.read_text(encoding="utf-8"))
            for part in PARTS:
                size = sum(counts["rows"] for counts in noted[part].values()) * stored_row.itemsize
                found = _checksum(rows_file(self._folder, part), size)
                # Format 1 noted no checksums.
                if found is not None and found == noted.get("checksums", {}).get(part, found):
                    checksums[part] = found
        if len(checksums) < len(PARTS):
            path.unlink()
            return
        self.shards, self._checksums = noted["shards"], checksums
        for part in PARTS:
            for corpus, counts in noted[part].items():
                self.counts[part][corpus].update(counts)


def _append(path: Path, content: bytes) -> None:
    with path.open("ab") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _checksum(path: Path, size: int) -> int | None:
    """Of the file's first `size` bytes, or None if it has fewer."""
    if path.stat().st_size < size:
        return None
    checksum = 0
    with path.open("rb") as file:
        for done in range(0, size, _BLOCK_BYTES):
            checksum = zlib.crc32(file.read(min(_BLOCK_BYTES, size - done)), checksum)
    return checksum


def _totals(groups: Iterable[collections.Counter[str]], width: int) -> PackCounts:
    total = sum(groups, collections.Counter[str]())
    places = total["rows"] * width
    used = total["tokens"] + total["special_tokens"]
    return {
        "documents": total["documents"],
        "empty": total["empty"],
        "characters": total["characters"],
        "tokens": total["tokens"],
        "unknown_tokens": total["unknown_tokens"],
        "cut_tokens": total["cut_tokens"],
        "special_tokens": total["special_tokens"],
        "rows": total["rows"],
        "padding": places - used,
        "fill": used / places if places else 0.0,
    }


def _unigram_counts_V(
    out: Path, tokenizer: Tokenizer, width: int, mix: list[MixedCorpus]
) -> np.ndarray:
    """The expected count of each possible target in one epoch's worth of training rows."""
    size, all_rows = tokenizer.vocab_size, sum(corpus["rows"] for corpus in mix)
    at_once = _TOKENS_COUNTED_AT_ONCE // width
    counts_V = np.zeros(size)
    with rows_file(out, "train").open("rb") as file:
        for corpus in mix:
            weight = corpus["share"] * all_rows / corpus["rows"]
            for done in range(0, corpus["rows"], at_once):
                rows = np.fromfile(file, row_type(width, size), min(at_once, corpus["rows"] - done))
                counts_V += weight * np.bincount(rows["ids"].ravel(), minlength=size)
    counts_V[list(tokenizer.special_ids)] = 0
    return np.rint(counts_V).astype("<i8")


def _warn_of_losses(summary: PackCounts) -> None:
    if cut := summary["cut_tokens"]:
        warn(f"`packing: false` cut {cut:,} tokens ({cut / (cut + summary['tokens']):.1%}).")
    if (rate := summary["unknown_tokens"] / summary["tokens"]) > _WORRYING_UNKNOWN_RATE:
        warn(f"{rate:.1%} of the packed tokens are unknown. Was the tokenizer made for this text?")
