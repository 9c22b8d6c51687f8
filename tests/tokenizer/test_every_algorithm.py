"""One suite for every algorithm, with every pre-tokenizer."""

import json
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

from flaxtok.packing.workers import usable_cores
from flaxtok.pretraining.config import MaskingConfig
from flaxtok.pretraining.masking import LONGEST_WORD, Masker
from flaxtok.tokenizer.config import DEFAULT_NORMALIZE
from flaxtok.tokenizer.tokenizer import Tokenizer
from tests.conftest import ROOT
from tests.tokenizer.kinds import (
    ALGORITHMS,
    KINDS,
    LINES,
    LITERALS,
    awkward_texts,
    built,
    file_hashes,
)

TEXTS = awkward_texts(150)
WORDS = {
    "punctuation": "قَالَ|:|وَالْمُسَافِرُونَ|(|2024م|)|東京|it|'|s",
    "whitespace": "قَالَ:|وَالْمُسَافِرُونَ|(2024م)|東京|it's",
    "gpt2": "قَالَ|:|وَالْمُسَافِرُونَ|(|2024|م|)|東京|it|'s",
    "cjk": "قَالَ|:|وَالْمُسَافِرُونَ|(|2024م|)|東|京|it|'|s",
}


@pytest.fixture(params=KINDS, ids="-".join)
def tokenizer(request):
    return built(*request.param)


def words_of(text, encoded):
    bounds = np.split(encoded.spans, np.flatnonzero(encoded.word_starts)[1:])
    return [text[spans[:, 0].min() : spans[:, 1].max()].strip() for spans in bounds]


def test_training_is_repeatable_to_the_byte():
    threads = "1" if usable_cores() > 1 else "5"  # This process has a thread for each core.
    environment = os.environ | {"RAYON_NUM_THREADS": threads, "PYTHONHASHSEED": threads}
    command = [sys.executable, "-m", "tests.tokenizer.kinds"]
    finished = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, check=True)
    assert json.loads(finished.stdout) == file_hashes()
    assert finished.stderr == b""


@pytest.mark.parametrize("name", ALGORITHMS)
def test_the_size_is_the_one_asked_for(name):
    tokenizer = built(name)
    assert sorted(tokenizer.backend.get_vocab().values()) == list(range(tokenizer.vocab_size))
    assert tokenizer.special_ids == (0, 1, 2, 3, 4)
    assert tokenizer.vocab_size == 450 or name in ("char", "word")


def test_spans_are_in_order_and_hold_every_character_that_is_kept(tokenizer):
    for text, encoded in zip(TEXTS, tokenizer.encode(TEXTS), strict=True):
        starts, ends = encoded.spans.T
        assert np.all((starts >= 0) & (starts <= ends) & (ends <= len(text))), text
        assert np.all(np.diff(starts[starts < ends]) >= 0), text
        covered = {place for start, end in encoded.spans.tolist() for place in range(start, end)}
        lost = "".join(each for place, each in enumerate(text) if place not in covered)
        assert not tokenizer.normalize(lost).strip(" ▁\t\u2028"), text


def test_a_span_spells_its_piece(tokenizer):
    text = "  ذَهَبَ   الطالـــبُ إلى المَدْرَسَةِ، في الصباح."
    [encoded] = tokenizer.encode([text])
    checked = 0
    for piece, (start, end) in zip(tokenizer.pieces(encoded.ids), encoded.spans, strict=True):
        if "<0x" not in piece and piece != "[UNK]":
            spelled = piece.removeprefix("##").removesuffix("</w>").replace("▁", " ").strip()
            assert tokenizer.normalize(text[start:end]) == spelled
            checked += 1
    assert checked >= 2


@pytest.mark.parametrize("normalize", [(), DEFAULT_NORMALIZE], ids=["raw", "normalized"])
@pytest.mark.parametrize(("name", "splitter"), [kind for kind in KINDS if kind[1] in WORDS])
def test_words_are_the_same_in_every_family(name, splitter, normalize):
    text = "قَالَ: وَالْمُسَافِرُونَ  (2024م) 東京 it's"
    [encoded] = built(name, splitter, normalize).encode([text])
    assert words_of(text, encoded) == WORDS[splitter].split("|")


def test_whole_words_are_masked_at_the_right_rate(tokenizer):
    [encoded] = tokenizer.encode([" ".join(LINES[:12])])
    ids, starts = encoded.ids[:126], encoded.word_starts[:126]
    masker = Masker(MaskingConfig(unit="word"), 128, tokenizer.vocab_size, tokenizer.special_ids, 4)
    batch = masker(np.tile(ids, (400, 1)), np.tile(starts, (400, 1)), 0, 0)
    chosen_BT = np.zeros((400, len(ids)), np.bool_)
    rows, slots = np.nonzero(batch["weights_BP"])
    chosen_BT[rows, batch["picks_BP"][rows, slots]] = True
    is_text = ids != tokenizer.unk_id
    assert chosen_BT[:, is_text].mean() == pytest.approx(0.15, abs=0.01)
    assert starts.sum() > 20
    for word in np.split(np.arange(len(ids)), np.flatnonzero(starts)[1:]):
        chosen = chosen_BT[:, word[is_text[word]]]
        assert len(word) > LONGEST_WORD or np.all(chosen == chosen[:, :1])


def test_special_tokens_in_text_are_text(tokenizer):
    for each in (tokenizer, pickle.loads(pickle.dumps(tokenizer))):
        texts = [LITERALS, *LITERALS.split()]
        by_word = each.encode_words([LITERALS.split()])[0].ids
        ids = np.concatenate([each.encode_flat(texts).ids, each.encode(texts)[0].ids, by_word])
        assert not np.isin(ids, each.special_ids).any()
        assert "<0x41>" not in each.pieces(ids)


def test_the_fast_path_equals_the_plain_one(tokenizer):
    for texts in (TEXTS, TEXTS[::-1] + LINES, [], [""], ["ـــ", " "]):
        fast, plain = tokenizer.encode_flat(texts), tokenizer.encode_plainly(texts)
        for column in ("ids", "word_starts", "lengths"):
            assert np.array_equal(getattr(fast, column), getattr(plain, column))
        assert fast.ids.dtype == plain.ids.dtype == np.uint16


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind[1] != "none"], ids="-".join)
def test_a_word_alone_gets_the_ids_that_it_has_in_running_text(kind):
    tokenizer, sentences = built(*kind), [line.split() for line in LINES[:8]]
    by_word, running = tokenizer.encode_words(sentences), tokenizer.encode(LINES[:8])
    for words, given, expected in zip(sentences, by_word, running, strict=True):
        assert given.ids.tolist() == expected.ids.tolist()
        assert words_of(" ".join(words), given) == words


def test_a_word_that_vanishes_keeps_its_place(tokenizer):
    words = ["في", "ـــ", "\u064e", "\ufe70", "", "من"]
    [encoded, empty] = tokenizer.encode_words([words, []])
    firsts = encoded.ids[encoded.word_starts].tolist()
    assert (len(firsts), firsts[1:5], len(empty.ids)) == (6, [tokenizer.unk_id] * 4, 0)


@pytest.mark.parametrize("name", sorted(ALGORITHMS.keys() - {"word"}))
def test_decoding_gives_the_letters_back(name):
    tokenizer = built(name)
    for line, encoded in zip(LINES[:20], tokenizer.encode(LINES[:20]), strict=True):
        decoded, expected = tokenizer.backend.decode(encoded.ids), tokenizer.normalize(line)
        assert decoded.replace(" ", "") == expected.replace(" ", "")
        if name.startswith(("unigram", "sentencepiece", "byte", "char")):
            assert decoded == expected


def test_a_saved_tokenizer_is_the_same_one(tokenizer, tmp_path):
    tokenizer.save(tmp_path)
    assert Tokenizer.load(tmp_path).fingerprint == tokenizer.fingerprint


@pytest.mark.slow
def test_transformers_gives_the_training_ids(tokenizer, tmp_path):
    import transformers

    tokenizer.save(tmp_path)
    theirs = transformers.AutoTokenizer.from_pretrained(tmp_path, split_special_tokens=True)
    ids = [encoded.ids.tolist() for encoded in tokenizer.encode(TEXTS)]
    assert theirs(TEXTS)["input_ids"] == [[2, *each, 3] for each in ids]
    pair = theirs(TEXTS[1], TEXTS[2])
    assert pair["input_ids"] == [2, *ids[1], 3, *ids[2], 3]
    assert pair["token_type_ids"] == [0] * (len(ids[1]) + 2) + [1] * (len(ids[2]) + 1)
    masked = transformers.AutoTokenizer.from_pretrained(tmp_path)("في [MASK]")["input_ids"]
    assert masked == [2, *tokenizer.encode(["في"])[0].ids, 4, 3]


@pytest.mark.slow
@pytest.mark.parametrize("name", ALGORITHMS)
def test_a_model_with_it_passes_the_exports_checks(name, random_model, tmp_path, monkeypatch):
    from flaxtok.hub import check
    from flaxtok.hub.export import export_model, save_model

    monkeypatch.setattr(check, "_has_torch", lambda: False)
    save_model(random_model(built(name)), tmp_path / "model")
    assert export_model(tmp_path / "model", tmp_path / "export").finished
    assert Tokenizer.load(tmp_path / "export").fingerprint == built(name).fingerprint
