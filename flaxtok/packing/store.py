"""The packed corpus on disk: one memory-mapped file of fixed-size rows for each part."""

import functools
import math
import mmap
from pathlib import Path
from typing import Literal, NotRequired, TypedDict, cast

import numpy as np

from flaxtok import artifacts
from flaxtok.artifacts.layout import STRETCHES
from flaxtok.console import warn
from flaxtok.errors import UserError
from flaxtok.tokenizer.tokenizer import Tokenizer

Part = Literal["train", "held_out"]
PARTS: tuple[Part, ...] = ("train", "held_out")
TOKENIZER_FOLDER = "tokenizer"
UNIGRAM_FILE = "unigram_counts.npy"
STRETCH_TYPE = np.dtype("<u8")


class PackCounts(TypedDict):
    """`tokens` leaves out [CLS] and [SEP], which are `special_tokens`. `fill` is from 0 to 1."""

    documents: int
    empty: int
    characters: int
    tokens: int
    unknown_tokens: int
    cut_tokens: int
    special_tokens: int
    rows: int
    padding: int
    fill: float


class MixedCorpus(PackCounts):
    share: float


class PackSummary(PackCounts):
    """The summary in a pack's manifest: counts over all rows, then by part and by corpus."""

    duplicates: int
    capped_corpora: int
    max_length: int
    vocab_size: int
    train: PackCounts
    held_out: PackCounts
    mix: NotRequired[list[MixedCorpus]]
    lines: NotRequired[int]
    removed: NotRequired[dict[str, int]]
    """This and `lines`, the count of those kept, are present only if lines are removed."""


def rows_file(folder: Path, part: Part) -> Path:
    return folder / f"{part}.rows"


def row_type(max_length: int, vocab_size: int) -> np.dtype:
    """A stored row: its ids, then one bit for each of them that is set where a word starts."""
    ids = "<u2" if vocab_size <= 1 << 16 else "<u4"
    return np.dtype(
        [("ids", ids, (max_length,)), ("word_starts", "u1", (math.ceil(max_length / 8),))]
    )


class TokenStore:
    """A finished `pack` folder. Opening it reads no rows."""

    def __init__(self, folder: str | Path):
        self.folder = Path(folder)
        self.manifest = artifacts.read(self.folder, "pack")
        self.summary = cast(PackSummary, self.manifest.summary)
        self.max_length: int = self.manifest.recipe.settings["max_length"]
        self._row_type = row_type(self.max_length, self.summary["vocab_size"])
        self._files = {part: self._map(part) for part in PARTS}
        artifacts.require_intact(self.folder, self.manifest)

    @functools.cached_property
    def tokenizer(self) -> Tokenizer:
        tokenizer = Tokenizer.load(self.folder / TOKENIZER_FOLDER)
        packed_with = self.manifest.recipe.inputs["tokenizer"]
        if packed_with not in (tokenizer.fingerprint, tokenizer.earlier_fingerprint):
            raise self._damaged(f"{TOKENIZER_FOLDER}/ is not the tokenizer that made its rows")
        if packed_with != tokenizer.fingerprint:
            warn(
                f"{self.folder} was packed with its tokenizer's additional special tokens split, "
                "and they are now kept whole. If the corpus holds any, pack it again."
            )
        return tokenizer

    def rows(self, part: Part) -> int:
        return self.summary[part]["rows"]

    @property
    def rows_per_epoch(self) -> int:
        return self.rows("train")

    def corpora(self, part: Part) -> list[tuple[int, float]]:
        """The row count and the share in the mix of each corpus, in stored order."""
        mix = self.summary.get("mix") if part == "train" else None
        return [(each["rows"], each["share"]) for each in mix] if mix else [(self.rows(part), 1.0)]

    def mean_per_row(self, count: Literal["tokens", "special_tokens", "characters"]) -> float:
        """What a training row holds on average, with each corpus drawn at its share."""
        mix: list[MixedCorpus] = self.summary.get("mix") or [{**self.summary["train"], "share": 1}]
        return float(sum(each["share"] * each[count] / each["rows"] for each in mix))

    def unigram_counts_V(self) -> np.ndarray:
        """How often each id occurs in the training text, reweighted by the mix if there is one."""
        try:
            return np.load(self.folder / UNIGRAM_FILE)
        except (OSError, ValueError, EOFError):
            raise self._damaged(f"{UNIGRAM_FILE} is missing or cut off") from None

    def stretches_N(self) -> np.ndarray:
        """For each training row, an id of its text that is the same for any tokenizer."""
        path = self.folder / STRETCHES
        if not path.is_file():
            raise UserError(
                f"{self.folder} was packed before flaxtok recorded where each row's text is from, "
                "which `pretrain.order: text` needs. Remove that folder, and pack or run again."
            )
        if path.stat().st_size != self.rows("train") * STRETCH_TYPE.itemsize:
            raise self._damaged(f"{path.name} has the wrong size")
        return np.fromfile(path, STRETCH_TYPE)

    def read(self, part: Part, indices_B: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """These rows' ids_BT and word_starts_BT."""
        mapped, width = self._files[part], self._row_type.itemsize
        stored = np.frombuffer(mapped or b"", np.uint8).reshape(-1, width)
        if mapped is not None:
            _request_pages(mapped, indices_B, width)
        rows_B = stored.take(indices_B, axis=0).view(self._row_type)[:, 0]
        bits_BT = np.unpackbits(rows_B["word_starts"], axis=1, count=self.max_length)
        return rows_B["ids"].astype(np.int32), bits_BT.view(np.bool_)

    def _map(self, part: Part) -> mmap.mmap | None:
        """None for an empty file, which cannot be mapped."""
        path, width = rows_file(self.folder, part), self._row_type.itemsize
        if not path.is_file() or path.stat().st_size != self.rows(part) * width:
            raise self._damaged(f"{path.name} is missing or has the wrong size")
        if not self.rows(part):
            return None
        with path.open("rb") as file:
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        # Rows are read in shuffled order, so reading ahead would only evict useful pages.
        mapped.madvise(mmap.MADV_RANDOM)
        return mapped

    def _damaged(self, cause: str) -> UserError:
        return UserError(f"{self.folder} is damaged: {cause}. Copy it again, or pack anew.")


def _request_pages(mapped: mmap.mmap, indices_B: np.ndarray, width: int) -> None:
    """Starts the disk on all of these rows at once. A page fault would wait for each in turn."""
    for index in indices_B.tolist():
        start = index * width
        in_page = start % mmap.PAGESIZE
        mapped.madvise(mmap.MADV_WILLNEED, start - in_page, in_page + width)
