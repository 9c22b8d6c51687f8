"""A shard is a bounded run of text that is encoded and packed on its own."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from flaxtok.errors import FlaxtokError
from flaxtok.packing.rows import best_fit, split_between_words
from flaxtok.packing.store import Part, row_type
from flaxtok.tokenizer.encoded import ranges
from flaxtok.tokenizer.tokenizer import Tokenizer

if TYPE_CHECKING:
    from flaxtok.data.corpus.corpus import Passage

SHARD_CHARACTERS = 2_000_000
# A line costs memory however short it is, so it counts for this many characters more.
_LINE_CHARACTERS = 16
MARKS_PER_PIECE = 2
_STRETCH_CHARACTERS = 1024


@dataclasses.dataclass
class Shard:
    """Passages of one part and, in a mix, of one corpus."""

    part: Part
    corpus: int
    texts: list[str] = dataclasses.field(default_factory=list)
    starts_document: list[bool] = dataclasses.field(default_factory=list)
    starts_line: list[bool] = dataclasses.field(default_factory=list)
    size: int = 0


@dataclasses.dataclass(frozen=True)
class PackedShard:
    part: Part
    corpus: int
    rows: bytes
    counts: dict[str, int]
    stretches_B: np.ndarray
    """For each row, the character of the shard at which its longest piece's stretch starts."""


def into_shards(passages: Iterable["Passage"], by_corpus: bool) -> Iterator[Shard]:
    """Shards depend on the text alone, so any number of workers packs the same rows."""
    groups = itertools.groupby(passages, lambda each: each.file.entry if by_corpus else 0)
    for corpus, group in groups:
        filling = [Shard("train", corpus), Shard("held_out", corpus)]
        for text, _, held_out, starts_document, starts_line in group:
            shard = filling[held_out]
            shard.texts.append(text)
            shard.starts_document.append(starts_document)
            shard.starts_line.append(starts_line)
            shard.size += len(text) + _LINE_CHARACTERS * (text.count("\n") + 1)
            if shard.size >= SHARD_CHARACTERS:
                yield shard
                filling[held_out] = Shard(shard.part, corpus)
        yield from (shard for shard in filling if shard.texts)


@dataclasses.dataclass(frozen=True)
class ShardPacker:
    """Turns a shard into rows. Without `packing`, each line is cut to a row of its own."""

    tokenizer: Tokenizer
    max_length: int
    packing: bool

    def __call__(self, shard: Shard) -> PackedShard:
        lines = "\n".join(shard.texts).split("\n")
        encoded = self.tokenizer.encode_flat(lines)
        ids, word_starts, lengths = encoded.ids, encoded.word_starts, encoded.lengths
        first_lines = _starts(np.array([text.count("\n") + 1 for text in shard.texts]))
        longest = self.max_length - MARKS_PER_PIECE
        if self.packing:
            kept = lengths
            piece_starts = split_between_words(lengths, word_starts, longest)
            piece_lengths = np.diff(piece_starts, append=len(ids))
            layout = best_fit(piece_lengths + MARKS_PER_PIECE, self.max_length)
        else:
            kept = np.minimum(lengths, longest)
            kept[first_lines[np.logical_not(shard.starts_line)]] = 0
            piece_starts, piece_lengths = _starts(lengths)[kept > 0], kept[kept > 0]
            layout = [[piece] for piece in range(len(piece_starts))]
        rows = self._rows(ids, word_starts, piece_starts, piece_lengths, layout)
        has_text = np.add.reduceat(lengths, first_lines)[np.array(shard.starts_document)] > 0
        characters = np.fromiter(map(len, lines), np.int64, len(lines))
        counts = {
            "documents": has_text.sum(),
            "empty": (~has_text).sum(),
            "characters": (characters * kept // np.maximum(lengths, 1)).sum(),
            "tokens": kept.sum(),
            "unknown_tokens": np.count_nonzero(rows["ids"] == self.tokenizer.unk_id),
            "cut_tokens": len(ids) - kept.sum(),
            "special_tokens": MARKS_PER_PIECE * len(piece_starts),
            "rows": len(rows),
        }
        counted = {name: int(count) for name, count in counts.items()}
        longest_B = np.fromiter((row[0] for row in layout), np.int64, len(layout))
        middles_B = (piece_starts + piece_lengths // 2)[longest_B]
        stretches_B = _stretches(middles_B, lengths, characters)
        return PackedShard(shard.part, shard.corpus, rows.tobytes(), counted, stretches_B)

    def _rows(
        self,
        ids: np.ndarray,
        word_starts: np.ndarray,
        starts_N: np.ndarray,
        lengths_N: np.ndarray,
        layout: list[list[int]],
    ) -> np.ndarray:
        """Stored rows, in which piece n is `[CLS] ids[starts_N[n]:][:lengths_N[n]] [SEP]`."""
        tokenizer, width = self.tokenizer, self.max_length
        # Readers find pieces by these ids, so text must never hold one.
        for control in (tokenizer.pad_id, tokenizer.cls_id, tokenizer.sep_id, tokenizer.mask_id):
            if (ids == control).any():
                raise FlaxtokError(f"The tokenizer turned text into the control id {control}.")
        order_N = np.fromiter(itertools.chain.from_iterable(layout), np.int64, len(starts_N))
        starts_N, lengths_N = starts_N[order_N], lengths_N[order_N]
        pieces_B = np.fromiter(map(len, layout), np.int64, len(layout))
        before_N = _starts(lengths_N + MARKS_PER_PIECE)
        row_offsets_B = np.arange(len(layout)) * width - before_N[_starts(pieces_B)]
        places_N = before_N + np.repeat(row_offsets_B, pieces_B)

        sources, targets = ranges(starts_N, lengths_N), ranges(places_N + 1, lengths_N)
        rows = np.empty(len(layout), row_type(width, tokenizer.vocab_size))
        flat_ids = np.full(len(layout) * width, tokenizer.pad_id, rows["ids"].dtype)
        flat_ids[targets] = ids[sources]
        flat_ids[places_N] = tokenizer.cls_id
        flat_ids[places_N + lengths_N + 1] = tokenizer.sep_id
        flat_starts = np.zeros(len(flat_ids), np.bool_)
        flat_starts[targets] = word_starts[sources]
        flat_starts[places_N + 1] = True
        rows["ids"] = flat_ids.reshape(-1, width)
        rows["word_starts"] = np.packbits(flat_starts.reshape(-1, width), axis=1)
        return rows


def _stretches(tokens_B: np.ndarray, lengths_N: np.ndarray, characters_N: np.ndarray) -> np.ndarray:
    """The first character of the stretch that holds each token, in lines laid end to end.

    A stretch is a line, or a fixed number of a long line's characters, whatever the tokenizer.
    A token's place in its line is estimated from the share of the line's tokens before it.
    """
    line_B = np.searchsorted(np.cumsum(lengths_N), tokens_B, side="right")
    offset_B = (tokens_B - _starts(lengths_N)[line_B]) * characters_N[line_B] // lengths_N[line_B]
    return _starts(characters_N)[line_B] + offset_B - offset_B % _STRETCH_CHARACTERS


def _starts(lengths_N: np.ndarray) -> np.ndarray:
    return np.cumsum(lengths_N) - lengths_N
