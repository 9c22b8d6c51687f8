import collections
import functools
import itertools

import jax
import numpy as np
import pytest
import scipy.sparse
import threadpoolctl
from scipy.spatial.distance import cosine

from flaxtok.model.config import ModelConfig
from flaxtok.model.execution import Execution
from flaxtok.model.network import bind
from flaxtok.model.shape import Head
from flaxtok.model.weights import WORD_TABLE
from flaxtok.packing.store import TokenStore
from flaxtok.pretraining import cooccurrence, topics
from flaxtok.pretraining.batches import MaskedBatches
from flaxtok.pretraining.config import MaskingConfig, PretrainConfig
from flaxtok.pretraining.run import make_trainer
from flaxtok.pretraining.start import starting_model
from flaxtok.train.config import HardwareConfig
from flaxtok.train.predictor import Predictor
from flaxtok.train.step import step_program
from tests.train.runs import packed

MODEL = ModelConfig(
    architecture="modernbert",
    layers=1,
    width=32,
    heads=2,
    max_length=32,
    word_vectors="cooccurrence",
)
CONFIG = PretrainConfig(topic_weight=2, dropout=0, precision="float32", batch_size=8, steps=30)


@pytest.fixture(scope="module")
def store():
    return TokenStore(packed())


@pytest.fixture(scope="module")
def start(store):
    return starting_model(store, MODEL, CONFIG, seed=0)


@pytest.fixture(scope="module")
def batches(store):
    return MaskedBatches(store, "train", MaskingConfig(), CONFIG.batch_size, seed=0)


@functools.partial(jax.jit, static_argnums=0)
def logits_and_texts(shape, weights, batch):
    return bind(shape, Head(), weights).logits_and_texts(batch, Execution())


def test_tokens_are_counted_once_in_each_piece(store, monkeypatch):
    monkeypatch.setattr(cooccurrence, "_TOKENS_PER_CHUNK", 1000)
    tokenizer = store.tokenizer
    ids = store.read("train", np.arange(store.rows("train")))[0].ravel()
    pieces = np.split(ids, np.flatnonzero(ids == tokenizer.cls_id)[1:])
    held = (set(piece.tolist()) - set(tokenizer.special_ids) for piece in pieces)
    expected = collections.Counter(itertools.chain.from_iterable(held))
    found = topics.count_topics(store, 8)
    assert found.pieces == len(pieces)
    assert found.pieces_V.tolist() == [expected[token] for token in range(tokenizer.vocab_size)]


def test_a_large_vocabulary_keeps_the_commonest_contexts(monkeypatch):
    monkeypatch.setattr(topics, "MOST_PAIRS", 8)
    holds_SV = scipy.sparse.csr_array([[1.0, 1, 0, 1], [0, 1, 0, 1], [0, 0, 1, 1]])
    # The contexts are tokens 3 and 1.
    assert topics.shared_pieces(holds_SV).toarray().tolist() == [[1, 1], [2, 0], [1, 0], [0, 2]]


def test_the_start_does_not_depend_on_the_threads(store, start):
    with threadpoolctl.threadpool_limits(1):
        alone = starting_model(store, MODEL, CONFIG, seed=0)
    np.testing.assert_array_equal(alone.topic_loss.targets_VD, start.topic_loss.targets_VD)
    np.testing.assert_array_equal(alone.weights[WORD_TABLE], start.weights[WORD_TABLE])


def test_the_loss_is_each_pick_s_cosine_distance_from_its_own_piece(start, batches):
    batch, loss = batches.batch(0), start.topic_loss
    texts_BPD = np.random.default_rng(0).normal(size=(*batch["picks_BP"].shape, 32))
    expected = 0
    for row, slot in np.argwhere(batch["weights_BP"]):
        segments = batch["segments_BT"][row]
        ids = batch["ids_BT"][row, segments == segments[batch["picks_BP"][row, slot]]]
        topic_D = loss.targets_VD[ids].sum(axis=0)
        expected += 2 * (cosine(texts_BPD[row, slot], topic_D) if topic_D.any() else 1)
    assert float(loss(texts_BPD, batch)) == pytest.approx(expected, rel=1e-4)


@pytest.mark.slow
def test_the_texts_are_what_a_classifier_reads_and_the_logits_are_unchanged(start, batches):
    batch = batches.batch(0)
    logits, texts = logits_and_texts(start.shape, start.weights, batch)
    usual = Predictor(start.shape, Head(), start.weights).logits(batch)
    np.testing.assert_allclose(logits, usual, atol=1e-4)
    identity = {"classifier.kernel": np.eye(32, dtype="f"), "classifier.bias": np.zeros(32, "f")}
    head = Head("classify", tuple(map(str, range(32))), "mean")
    read = Predictor(start.shape, head, start.weights | identity).logits(batch)
    np.testing.assert_allclose(texts, read, atol=1e-4)


@pytest.mark.slow
def test_it_is_learned_and_stays_out_of_the_reported_loss(store, start, batches):
    def first_loss_and_last_distance(weight):
        config = CONFIG.model_copy(update={"topic_weight": weight, "learning_rate": 0.01})
        trainer = make_trainer(store, MODEL, config, HardwareConfig(), seed=0)
        losses = [trainer.step(trainer.place(batches.batch(step)))["loss"] for step in range(30)]
        batch = batches.batch(30)
        _, texts = logits_and_texts(start.shape, trainer.weights(), batch)
        return float(losses[0]), start.topic_loss(texts, batch)

    weak, strong = first_loss_and_last_distance(1e-6), first_loss_and_last_distance(2)
    assert strong[0] == pytest.approx(weak[0], rel=1e-5)
    assert strong[1] < 0.7 * weak[1]
    compiled = step_program(Execution())._cache_size()
    other_seed = make_trainer(store, MODEL, CONFIG, HardwareConfig(), seed=1)
    other_seed.step(other_seed.place(batches.batch(0)))
    assert step_program(Execution())._cache_size() == compiled


def test_a_model_without_mean_pooling_says_that_it_has_no_topic_loss(store, capfd):
    assert starting_model(store, ModelConfig(max_length=32), CONFIG, seed=0).topic_loss is None
    assert "topic_weight is not used" in capfd.readouterr().err
