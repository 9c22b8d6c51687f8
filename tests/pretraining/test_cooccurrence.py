import numpy as np
import scipy.sparse
import threadpoolctl

from flaxtok.model.config import ModelConfig
from flaxtok.model.initial import starting_weights
from flaxtok.packing.store import TokenStore
from flaxtok.pretraining import cooccurrence
from flaxtok.pretraining.cooccurrence import (
    WINDOW,
    pair_counts,
    positive_pmi,
    sampled_text,
    word_vectors,
)
from tests.train.runs import packed


def text(store):
    return sampled_text(store), store.tokenizer.vocab_size


def plain_counts(store):
    tokenizer = store.tokenizer
    counts_VV = np.zeros((tokenizer.vocab_size,) * 2)
    for row in store.read("train", np.arange(store.rows("train")))[0].tolist():
        earlier = []
        for token in row:
            if token == tokenizer.cls_id:
                earlier = []
            elif token not in tokenizer.special_ids:
                for other in earlier[-WINDOW:]:
                    counts_VV[token, other] += 1
                    counts_VV[other, token] += 1
                earlier.append(token)
    return counts_VV


def test_pairs_are_counted_within_the_pieces_of_the_training_rows(monkeypatch):
    monkeypatch.setattr(cooccurrence, "_TOKENS_PER_CHUNK", 1000)
    store = TokenStore(packed())
    np.testing.assert_array_equal(pair_counts(*text(store)).toarray(), plain_counts(store))


def test_a_large_corpus_is_sampled(monkeypatch):
    monkeypatch.setattr(cooccurrence, "MOST_TOKENS", 320)
    assert 320 < pair_counts(*text(TokenStore(packed()))).sum() <= 2 * WINDOW * 320


def test_pmi_in_a_case_worked_by_hand():
    # The totals 16 and 81 are smoothed to 8 and 27, which are 8/35 and 27/35 of the contexts.
    found = positive_pmi(scipy.sparse.csr_array([[15.0, 1], [1, 80]])).toarray()
    np.testing.assert_allclose(found, np.log([[15 / 16 * 35 / 8, 1], [1, 80 / 81 * 35 / 27]]))


def test_the_vectors_do_not_depend_on_the_threads():
    with threadpoolctl.threadpool_limits(1):
        alone = word_vectors(*text(TokenStore(packed())), 32)
    np.testing.assert_array_equal(word_vectors(*text(TokenStore(packed())), 32), alone)


def test_tokens_with_like_contexts_start_alike_and_unseen_ones_at_random():
    store, config = TokenStore(packed()), ModelConfig(init="bert", layers=1)
    counts_V, vectors_VK = store.unigram_counts_V(), word_vectors(*text(store), 128)
    plain, started = (
        starting_weights(config, len(counts_V), counts_V, 0, vectors)[1]["embeddings.words"]
        for vectors in (None, vectors_VK)
    )
    np.testing.assert_array_equal(started[counts_V == 0], plain[counts_V == 0])
    is_common_V = counts_V > 10
    assert 0.019 < started[is_common_V].std() < 0.021

    contexts = positive_pmi(pair_counts(*text(store))).toarray()
    pairs = np.triu_indices(is_common_V.sum(), 1)
    likeness = [np.corrcoef(table[is_common_V])[pairs] for table in (contexts, started, plain)]
    _, with_started, with_plain = np.corrcoef(likeness)[0]
    assert with_started > 0.7
    assert abs(with_plain) < 0.1
