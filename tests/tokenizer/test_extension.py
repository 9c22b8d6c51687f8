import functools

import pytest

from flaxtok.errors import UserError
from flaxtok.tokenizer.config import DEFAULT_NORMALIZE, TokenizerConfig
from flaxtok.tokenizer.extension import extended
from flaxtok.tokenizer.tokenizer import Tokenizer
from flaxtok.tokenizer.trainers.algorithms import train_on_lines
from tests.tokenizer.fixtures import SAMPLE
from tests.tokenizer.kinds import awkward_texts, built

EXTENDABLE = ("wordpiece", "prefix-free", "unigram", "sentencepiece-bpe", "byte-bpe", "bpe")
TEXT = (SAMPLE / "corpus.txt").read_text(encoding="utf-8").splitlines()


@functools.cache
def larger(algorithm):
    config = TokenizerConfig(algorithm=algorithm, vocab_size=1000)
    return train_on_lines(TEXT, config, DEFAULT_NORMALIZE)


def token_count(tokenizer):
    return len(tokenizer.encode_flat(TEXT).ids)


@pytest.mark.parametrize("other", ["wordpiece", "byte-bpe"])
@pytest.mark.parametrize("name", EXTENDABLE)
def test_old_ids_stay_and_so_does_text_without_a_new_entry(name, other, tmp_path):
    old = built(name)
    extended(old, larger(other), TEXT, 100).save(tmp_path)
    new = Tokenizer.load(tmp_path)
    assert old.backend.get_vocab().items() < new.backend.get_vocab().items()
    assert 90 < new.vocab_size - old.vocab_size <= 100
    assert token_count(new) < 0.97 * token_count(old)
    texts = [*sorted({word for line in TEXT for word in line.split()}), *awkward_texts(300)]
    pairs = zip(old.encode(texts), new.encode(texts), strict=True)
    untouched = [(a.ids.tolist(), b.ids.tolist()) for a, b in pairs if all(b.ids < old.vocab_size)]
    assert len(untouched) > 300
    assert all(before == after for before, after in untouched)


@pytest.mark.parametrize("name", ["wordpiece", "unigram"])
def test_the_first_entry_is_the_one_that_saves_most_on_the_corpus(name):
    old, other = built(name), larger("wordpiece")
    words = [word for word in other.backend.get_vocab() if word.isalpha()]
    common, rare = sorted(word for word in words if len(old.encode([word])[0].ids) == 3)[:2]
    for first, second in [(common, rare), (rare, common)]:
        new = extended(old, other, [first, first, second], 1)
        assert [len(one.ids) for one in new.encode([first, second])] == [1, 3]


@pytest.mark.parametrize("name", ["wordpiece", "unigram"])
def test_no_place_goes_to_an_entry_that_the_corpus_never_reaches(name):
    old = built(name)
    new = extended(old, larger("byte-bpe"), TEXT, 100)
    assert set(range(old.vocab_size, new.vocab_size)) <= set(new.encode_flat(TEXT).ids.tolist())


def test_a_letter_that_was_unknown_gets_an_entry():
    lines = ["жук " * 50, *TEXT[:20]]
    other = train_on_lines(lines, TokenizerConfig(vocab_size=300), DEFAULT_NORMALIZE)
    old = built("wordpiece")
    assert old.encode(["жук"])[0].ids.tolist() == [old.unk_id]
    assert extended(old, other, lines, 1).encode(["жук"])[0].ids.tolist() == [old.vocab_size]


@pytest.mark.parametrize(
    ("name", "message"), [("word", "this tokenizer is WordLevel"), ("wordpiece", "No new entry")]
)
def test_what_cannot_be_extended_is_refused(name, message):
    with pytest.raises(UserError, match=message):
        extended(built(name), built(name), TEXT, None)
