"""Gives a trained model another vocabulary, keeping what it learned about shared entries.

Axes: V the new vocabulary, O the old one, N new entries, S shared ones, D width, K components.
"""

import collections
import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from flaxtok.model.lineage import NewRows
from flaxtok.model.model import Model
from flaxtok.model.weights import MASKED_LM_BIAS, WORD_TABLE, Weights
from flaxtok.tokenizer.entries import entries
from flaxtok.tokenizer.prefix_free import without_prefix
from flaxtok.tokenizer.tokenizer import Tokenizer
from flaxtok.tokenizer.twins import Speller, twins

_Mix = dict[int, float]
"""The old ids that a row is made of, with shares that sum to 1."""
_ENTRIES_PER_CHUNK = 1024
# With equal shares, a word of many pieces would look like the continuation of the word before it.
_SHARE_OF_NEXT_PIECE = 1 / 3
_NATS_PER_FURTHER_PIECE = 1.0
# Below 1, because the mixed rows already reflect some of an entry's frequency.
_WEIGHT_OF_COUNTS = 0.5


class Usage(NamedTuple):
    """How a corpus uses the new vocabulary."""

    counts_V: NDArray[np.number]
    vectors_VK: NDArray[np.float32] | None = None
    """From co-occurrences, for `similar`. Each has length 1, or is 0 if its entry is too rare."""


class Transplanted(NamedTuple):
    model: Model
    kept_entries: int


def prefix_free_model(model: Model) -> Model:
    """The model without its `##` entries and their embedding and bias rows."""
    tokenizer, kept_old_ids = without_prefix(model.tokenizer)
    paths = model.weights.keys() & {WORD_TABLE, MASKED_LM_BIAS}
    return _with_rows(model, tokenizer, {path: model.weights[path][kept_old_ids] for path in paths})


def with_tokenizer(
    model: Model,
    tokenizer: Tokenizer,
    new_rows: NewRows = "pieces",
    usage: Usage | None = None,
    seed: int = 0,
) -> Transplanted:
    """An entry of both vocabularies keeps its row, and its bias unless `usage` gives counts."""
    old = model.tokenizer
    if tokenizer.fingerprint == old.fingerprint:
        return Transplanted(model, tokenizer.vocab_size)
    shared = twins(old, tokenizer)
    new_ids_N = np.setdiff1d(np.arange(tokenizer.vocab_size), list(shared))
    pieces = {new_id: [old_id] for new_id, old_id in shared.items()}
    pieces |= _old_pieces(old, tokenizer, shared)
    mixed_ids = shared if new_rows == "random" else pieces
    mixes = {new_id: _falling_shares(pieces[new_id]) for new_id in mixed_ids if pieces[new_id]}
    if new_rows == "similar":
        assert usage and usage.vectors_VK is not None
        for new_id, similar in _similar_entries(usage.vectors_VK, shared, new_ids_N).items():
            mixes[new_id] = _mean(similar, mixes.get(new_id, similar))
    shares_VO = _as_matrix(mixes, tokenizer.vocab_size, old.vocab_size)

    table_OD = model.word_table[: old.vocab_size]
    rows = {WORD_TABLE: _mixed(shares_VO, table_OD)}
    if new_rows == "random":
        noise_ND = np.random.default_rng(seed).standard_normal((len(new_ids_N), table_OD.shape[1]))
        rows[WORD_TABLE][new_ids_N] += noise_ND * table_OD.std(axis=0)
    if MASKED_LM_BIAS in model.weights:
        bias_V = _mixed(shares_VO, model.weights[MASKED_LM_BIAS][: old.vocab_size])
        if usage:
            bias_V += _WEIGHT_OF_COUNTS * _log_count_ratios(usage.counts_V, pieces, shares_VO)
        else:
            for new_id in mixes:
                bias_V[new_id] -= _NATS_PER_FURTHER_PIECE * (len(pieces[new_id]) - 1)
        rows[MASKED_LM_BIAS] = bias_V
    return Transplanted(_with_rows(model, tokenizer, rows), len(shared))


def _old_pieces(old: Tokenizer, new: Tokenizer, shared: Mapping[int, int]) -> dict[int, list[int]]:
    speller = Speller(old)
    return {entry.id: speller.ids(entry) for entry in entries(new) if entry.id not in shared}


def _falling_shares(ids: list[int]) -> _Mix:
    weights = _SHARE_OF_NEXT_PIECE ** np.arange(len(ids))
    mix: _Mix = collections.defaultdict(float)
    for token, share in zip(ids, weights / weights.sum(), strict=True):
        mix[token] += share
    return mix


def _mean(first: _Mix, second: _Mix) -> _Mix:
    return {token: (first.get(token, 0) + second.get(token, 0)) / 2 for token in first | second}


def _similar_entries(
    vectors_VK: NDArray[np.float32], shared: Mapping[int, int], new_ids_N: NDArray[np.int64]
) -> dict[int, _Mix]:
    """FOCUS (Dobler and de Melo 2023), for the entries that are common enough to have a vector."""
    has_vector_V = np.linalg.norm(vectors_VK, axis=1) > 0
    shared_ids_S = [new_id for new_id in shared if has_vector_V[new_id]]
    wanted = new_ids_N[has_vector_V[new_ids_N]].tolist() if shared_ids_S else []
    mixes: dict[int, _Mix] = {}
    for first in range(0, len(wanted), _ENTRIES_PER_CHUNK):
        chunk = wanted[first : first + _ENTRIES_PER_CHUNK]
        shares_NS = sparsemax(vectors_VK[chunk] @ vectors_VK[shared_ids_S].T)
        for new_id, shares_S in zip(chunk, shares_NS, strict=True):
            mix = mixes[new_id] = {}
            for place in np.flatnonzero(shares_S):
                old_id = shared[shared_ids_S[place]]
                mix[old_id] = mix.get(old_id, 0.0) + float(shares_S[place])
    return mixes


def sparsemax(scores_NS: NDArray[np.floating]) -> NDArray[np.floating]:
    """The nearest shares that sum to 1 (Martins and Astudillo 2016). Most of them are 0."""
    falling_NS = -np.sort(-scores_NS, axis=1)
    thresholds_NS = (falling_NS.cumsum(axis=1) - 1) / np.arange(1, scores_NS.shape[1] + 1)
    return np.maximum(scores_NS - thresholds_NS.max(axis=1, keepdims=True), 0)


def _as_matrix(mixes: Mapping[int, _Mix], new_size: int, old_size: int) -> scipy.sparse.csr_array:
    triples = [(new, old, share) for new, mix in mixes.items() for old, share in mix.items()]
    new_ids, old_ids, shares = zip(*triples, strict=True)
    return scipy.sparse.csr_array((shares, (new_ids, old_ids)), (new_size, old_size), np.float32)


def _mixed(shares_VO: scipy.sparse.csr_array, values: NDArray[np.floating]) -> NDArray[np.float32]:
    """An entry that is made of nothing, such as a part of a character, gets the mean of all."""
    mixed = shares_VO @ values
    mixed[np.diff(shares_VO.indptr) == 0] = values.mean(axis=0)
    return mixed


def _log_count_ratios(
    counts_V: NDArray[np.number], pieces: Mapping[int, list[int]], shares_VO: scipy.sparse.csr_array
) -> NDArray[np.floating]:
    """A mix of rows is as likely as its parts were, but a word is far rarer than its pieces."""
    counts_O = np.zeros(shares_VO.shape[1])
    for new_id, old_ids in pieces.items():
        np.add.at(counts_O, old_ids, counts_V[new_id])
    return np.log1p(counts_V) - _mixed(shares_VO, np.log1p(counts_O))


def _with_rows(model: Model, tokenizer: Tokenizer, rows: Weights) -> Model:
    shape = dataclasses.replace(model.shape, vocab_size=tokenizer.vocab_size)
    return Model(shape, model.head, model.weights | rows, tokenizer, model.prediction_settings)
