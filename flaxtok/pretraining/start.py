"""What a pretraining starts from: a new model, or one that is continued."""

import functools
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from flaxtok.console import progress_bar, say, warn
from flaxtok.errors import UserError
from flaxtok.hub.load import load_model
from flaxtok.hub.source import source_facts
from flaxtok.hub.untrained import untrained_arrays
from flaxtok.model.architectures import architecture_of
from flaxtok.model.config import ModelConfig
from flaxtok.model.initial import starting_weights, with_head
from flaxtok.model.lineage import SourceFacts
from flaxtok.model.shape import EncoderShape, Head
from flaxtok.model.transplant import Usage, with_tokenizer
from flaxtok.model.weights import WORD_TABLE, Weights
from flaxtok.packing.store import TokenStore
from flaxtok.pretraining.config import PretrainConfig
from flaxtok.train.step import TextLoss

if TYPE_CHECKING:
    from flaxtok.pretraining.topics import Topics


class StartingModel(NamedTuple):
    shape: EncoderShape
    weights: Weights
    untrained: Weights
    """The arrays that are only kept for fine-tuning."""
    topic_loss: TextLoss | None = None
    source: SourceFacts | None = None
    """None for a new model."""


def starting_model(
    store: TokenStore, start: ModelConfig | str, config: PretrainConfig, seed: int
) -> StartingModel:
    if isinstance(start, ModelConfig):
        model = _new_model(store, start, config.topic_weight, seed)
    else:
        model = _continued_model(store, start, config, seed)
    if config.topic_weight and not model.topic_loss:
        say("pretrain.topic_weight is not used: it needs a new model that has mean pooling.")
    return model


def _continued_model(
    store: TokenStore, source: str, config: PretrainConfig, seed: int
) -> StartingModel:
    model = load_model(source)
    is_moved = model.tokenizer.fingerprint != store.tokenizer.fingerprint
    if is_moved and not config.new_vocabulary:
        raise UserError(
            f"{store.folder} was packed with another tokenizer than that of {source}. Pack with "
            "the model's own, or set pretrain.new_vocabulary: true to move the model to this one."
        )
    if model.head != Head():
        warn(f"{source} has no masked LM head, so a new one is trained.")
    usage = _usage(store, config) if is_moved else None
    made = with_tokenizer(model, store.tokenizer, config.new_rows, usage, seed)
    model, facts = made.model, source_facts(source, made, config.new_rows, is_moved)
    if is_moved:
        say(
            f"{facts['kept_entries']:,} vocabulary entries keep their weights, and "
            f"{facts['new_entries']:,} are new."
        )
    weights = with_head(model.weights, model.shape, Head(), seed)
    return StartingModel(model.shape, weights, untrained_arrays(model), source=facts)


def _usage(store: TokenStore, config: PretrainConfig) -> Usage:
    if config.new_rows != "similar":
        return Usage(store.unigram_counts_V())
    from flaxtok.pretraining.cooccurrence import sampled_text, word_vectors

    with progress_bar("Counting co-occurrences"):
        vectors_VK = word_vectors(sampled_text(store), store.tokenizer.vocab_size)
    return Usage(store.unigram_counts_V(), vectors_VK)


def _new_model(
    store: TokenStore, config: ModelConfig, topic_weight: float, seed: int
) -> StartingModel:
    if config.max_length > store.max_length:
        warn(f"Positions from {store.max_length} on stay untrained: no row is that long.")
    vocab_size, counts_V = store.tokenizer.vocab_size, store.unigram_counts_V()
    shape = config.shape(vocab_size)
    learns_topics = topic_weight > 0 and architecture_of(shape).has_mean_pooling
    has_vectors = config.word_vectors == "cooccurrence"
    if not (learns_topics or has_vectors):
        return StartingModel(*starting_weights(config, vocab_size, counts_V, seed), {})

    from flaxtok.pretraining import topics  # scikit-learn is slow to import.

    vectors_VK, counted = _from_counts(
        store.folder.resolve(), store.manifest.recipe.key, shape.width, has_vectors, learns_topics
    )
    _, weights = starting_weights(config, vocab_size, counts_V, seed, vectors_VK)
    if not counted:
        return StartingModel(shape, weights, {})
    targets_VD = topics.topic_targets(counted, weights[WORD_TABLE])
    return StartingModel(shape, weights, {}, topics.TopicLoss(targets_VD, topic_weight))


@functools.lru_cache(maxsize=1)
def _from_counts(
    packed: Path, packed_key: str, width: int, has_vectors: bool, learns_topics: bool
) -> tuple[NDArray[np.float32] | None, "Topics | None"]:
    """The word vectors and the topics. They depend on no seed, so an arm's seeds share them.

    `packed_key` is only the cache's key, in case the folder was packed anew.
    """
    from flaxtok.pretraining import cooccurrence, topics

    store = TokenStore(packed)
    with progress_bar("Counting co-occurrences"):
        text, size = cooccurrence.sampled_text(store), store.tokenizer.vocab_size
        vectors_VK = cooccurrence.word_vectors(text, size, width) if has_vectors else None
        counted = topics.count_topics(store, width) if learns_topics else None
        if counted and vectors_VK is not None:
            vectors_VK = topics.with_topics(vectors_VK, counted, width)
    return vectors_VK, counted
