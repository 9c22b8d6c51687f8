"""Pretraining batches: a pure function of the seed and the step."""

import functools
import math
from collections.abc import Callable

import numpy as np

from flaxtok.model.batch import Batch
from flaxtok.packing.store import Part, TokenStore
from flaxtok.pretraining.config import MaskingConfig, RowOrder
from flaxtok.pretraining.masking import Masker
from flaxtok.pretraining.order import TextOrder, rows_at

_ALL_ROWS = slice(None)


class MaskedBatches:
    """Training batches go on for ever. Held-out rows come once, and empty rows follow them."""

    def __init__(
        self,
        store: TokenStore,
        part: Part,
        masking: MaskingConfig,
        batch_size: int,
        seed: int,
        order: RowOrder = "rows",
    ):
        self._store, self._part, self._batch_size = store, part, batch_size
        corpora = store.corpora(part)
        order_seed, self._masking_seed = 2 * seed, 2 * seed + 1
        self._rows_at: Callable[[np.ndarray], np.ndarray] = (
            TextOrder(store.stretches_N(), corpora, order_seed)
            if part == "train" and order == "text"
            else functools.partial(rows_at, corpora=corpora, seed=order_seed)
        )
        tokenizer = store.tokenizer
        self._pad_id, self._cls_id = tokenizer.pad_id, tokenizer.cls_id
        self._masker = Masker(
            masking,
            store.max_length,
            tokenizer.vocab_size,
            tokenizer.special_ids,
            tokenizer.mask_id,
        )
        self.picks = self._masker.picks
        self.steps_per_epoch = math.ceil(store.rows(part) / batch_size)

    def batch(self, step: int, rows: slice = _ALL_ROWS) -> Batch:
        """Batch number `step`, counted from 0; or `rows` of it, without reading the others."""
        start, stop, stride = rows.indices(self._batch_size)
        if stride != 1:
            raise ValueError("A slice of a batch must be consecutive rows.")
        first = int(step) * self._batch_size + start
        ids_BT, word_starts_BT = self._read(first, stop - start)
        columns_T = np.arange(ids_BT.shape[1], dtype=np.int32)
        is_first_BT, is_real_BT = ids_BT == self._cls_id, ids_BT != self._pad_id
        piece_start_BT = np.maximum.accumulate(is_first_BT * columns_T, axis=1)
        return self._masker(ids_BT, word_starts_BT, self._masking_seed, first) | {
            "segments_BT": np.cumsum(is_first_BT, axis=1, dtype=np.int32) * is_real_BT,
            "positions_BT": (columns_T - piece_start_BT) * is_real_BT,
        }

    def _read(self, first: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        stop = first + count
        if self._part == "held_out":
            stop = min(stop, self._store.rows("held_out"))
        indices_B = np.arange(first, stop)
        if len(indices_B):
            indices_B = self._rows_at(indices_B)
        ids_BT, word_starts_BT = self._store.read(self._part, indices_B)
        if len(ids_BT) == count:
            return ids_BT, word_starts_BT
        empty_rows = (0, count - len(ids_BT)), (0, 0)
        return (
            np.pad(ids_BT, empty_rows, constant_values=self._pad_id),
            np.pad(word_starts_BT, empty_rows),
        )
