import pytest
import tokenizers

from flaxtok.tokenizer.boundaries import SPECIAL_TOKENS
from flaxtok.tokenizer.pipeline import as_pipeline
from flaxtok.tokenizer.tokenizer import Tokenizer
from tests.tokenizer.fixtures import random_model, sample, sample_lines, trained

__all__ = ["random_model", "sample", "sample_lines", "trained"]


@pytest.fixture(scope="session")
def wordpiece():
    """A WordPiece tokenizer with just the given entries, and no normalizer."""

    def build(entries):
        vocabulary = [*SPECIAL_TOKENS.values(), *entries.split()]
        ids = {entry: place for place, entry in enumerate(vocabulary)}
        backend = tokenizers.Tokenizer(tokenizers.models.WordPiece(ids, unk_token="[UNK]"))
        backend.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
        return Tokenizer(as_pipeline(backend), SPECIAL_TOKENS)

    return build
