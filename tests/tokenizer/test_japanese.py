"""Text without spaces. The sentences are model-written."""

import random
from pathlib import Path

import numpy as np
import pytest

from flaxtok.tokenizer.config import DEFAULT_NORMALIZE, TokenizerConfig
from flaxtok.tokenizer.trainers.algorithms import train_on_lines
from tests.tokenizer.kinds import ALGORITHMS

_DRAW = random.Random(0)
_NOUNS = [
    "図書館",
    "東京",
    "レストラン",
    "駅",
    "学生",
    "友達",
    "先生",
    "本",
    "新聞",
    "コーヒー",
    "電車",
    "公園",
    "ﾃﾚﾋﾞ",
    "学校",
    "映画",
    "手紙",
]
_PARTICLES = ["は", "が", "を", "に", "で", "と", "の", "から"]
_ENDINGS = [
    "読みました",
    "飲みます",
    "話しました",
    "見ています",
    "行きたい",
    "書きません",
    "あります",
]
SENTENCES = [
    "".join(_DRAW.choice(_NOUNS) + _DRAW.choice(_PARTICLES) for _ in range(_DRAW.randint(1, 4)))
    + f"{_DRAW.choice(_ENDINGS)}。"
    for _ in range(200)
]
# No space and no punctuation for longer than any limit on a word or a line.
UNBROKEN = "".join(SENTENCES[:90]).replace("。", "")


@pytest.mark.parametrize("splitter", ["punctuation", "whitespace", "gpt2", "cjk", "none"])
@pytest.mark.parametrize(
    "name", ["wordpiece", "wordpiece-likelihood", "unigram", "byte-bpe", "bpe"]
)
def test_nothing_is_lost_or_unknown(name, splitter):
    config = TokenizerConfig(vocab_size=400, pre_tokenizer=splitter, **ALGORITHMS[name])
    tokenizer = train_on_lines(SENTENCES, config, DEFAULT_NORMALIZE)
    assert len(UNBROKEN) > 1000
    for text in (SENTENCES[-1], UNBROKEN):
        [encoded] = tokenizer.encode([text])
        assert tokenizer.unk_id not in encoded.ids
        assert tokenizer.backend.decode(encoded.ids).replace(" ", "") == tokenizer.normalize(text)
        assert np.array_equal(tokenizer.encode_flat([text]).ids, encoded.ids)
    assert len(encoded.ids) < 0.9 * len(UNBROKEN)


def train_and_pack(cli, name, splitter):
    Path("ja.txt").write_text("\n".join([*SENTENCES, UNBROKEN]), "utf-8")
    shared = ["ja.txt", "--json", "--set=corpus.held_out=0.2"]
    flags = ["--algorithm", name, "--vocab-size", 150, f"--set=tokenizer.pre_tokenizer={splitter}"]
    trained = cli("tokenizer", "train", *shared, *flags, "--out", "tokenizer").json
    assert trained["unknown_rate"] == 0
    packed = cli("pack", *shared, "--tokenizer", "tokenizer", "--out", "packed", "--max-length", 32)
    assert packed.json["fill"] > 0.85


def test_han_characters_as_words_fill_their_rows(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    train_and_pack(cli, "wordpiece", "cjk")


@pytest.mark.slow
def test_from_text_to_a_model_that_learns(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    train_and_pack(cli, "unigram", "none")
    keys = ["model.layers=1", "model.width=64", "model.max_length=32", "pretrain.steps=200"]
    keys += ["pretrain.batch_size=8", "pretrain.learning_rate=5e-3", "pretrain.masking.unit=word"]
    result = cli("pretrain", "packed", "--out", "model", "--json", *(f"--set={k}" for k in keys))
    assert result.json["held_out_loss"] < result.json["unigram_entropy"] - 0.2
