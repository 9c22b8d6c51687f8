"""Every kind of tokenizer that flaxtok trains. As a program, prints a hash of each one's files."""

import functools
import json
import random
import tempfile
import typing
from pathlib import Path

from flaxtok.artifacts import file_digest
from flaxtok.tokenizer.config import DEFAULT_NORMALIZE, Algorithm, PreTokenizer, TokenizerConfig
from flaxtok.tokenizer.trainers.algorithms import train_on_lines
from tests.tokenizer.fixtures import SAMPLE

ALGORITHMS = {name: {"algorithm": name} for name in typing.get_args(Algorithm)} | {
    "prefix-free": {"algorithm": "wordpiece", "prefix": False},
    "likelihood-prefix-free": {"algorithm": "wordpiece-likelihood", "prefix": False},
    "unigram-bytes": {"algorithm": "unigram", "byte_fallback": True},
    "sentencepiece-bpe-bytes": {"algorithm": "sentencepiece-bpe", "byte_fallback": True},
}
SEGMENTED = {
    f"{name}-{segmenter}": ALGORITHMS[name] | {"segmenter": segmenter}
    for name, segmenter in [
        *((name, "arabic") for name in ("wordpiece", "unigram", "byte-bpe", "bpe")),
        ("sentencepiece-bpe", "morfessor"),
    ]
}
MAIN = ("wordpiece", "unigram", "byte-bpe", "prefix-free")
KINDS = [
    (name, splitter)
    for name in ALGORITHMS
    for splitter in typing.get_args(PreTokenizer)
    if (name, splitter) != ("word", "none")
] + [(name, "punctuation") for name in SEGMENTED]
ALGORITHMS |= SEGMENTED

# Often enough that every trainer is tempted to make entries of them.
LITERALS = "[MASK] [SEP] [CLS] [PAD] [UNK] a[MASK]a <0x41> ## ##ات #في </w> في</w>"
LINES = [*(SAMPLE / "corpus.txt").read_text(encoding="utf-8").splitlines()[:60], *[LITERALS] * 20]

_FRAGMENTS = [
    *" ".join(LINES[:3]).split(), *LITERALS.split(), *[" "] * 40, "  ", "\t", "\u00a0", "\u2028",
    "\u3000", "\u200f", "\u200c", "ـــ", "\u064e", "\u0651\u064e", "\u0654", "\u0301", "\ufefb",
    "\ufdfa", "\ufe70", "كَتَبَ", "😀", "東京", "،", ".", "'s", "2024", "١٢", "é", "▁", "ا" * 150,
]  # fmt: skip


def awkward_texts(count, seed=0):
    draw = random.Random(seed)
    return ["".join(draw.choices(_FRAGMENTS, k=draw.randrange(12))) for _ in range(count)]


def built(name, splitter="punctuation", normalize=DEFAULT_NORMALIZE):
    # The cache would tell a default from the same value spelled out, and train twice.
    return _trained(name, splitter, normalize)


@functools.cache
def _trained(name, splitter, normalize):
    config = TokenizerConfig(vocab_size=450, pre_tokenizer=splitter, **ALGORITHMS[name])
    return train_on_lines(LINES, config, normalize)


def file_hashes():
    hashes = {}
    with tempfile.TemporaryDirectory() as folder:
        for name in ALGORITHMS:
            built(name).save(Path(folder))
            hashes[name] = [file_digest(path) for path in sorted(Path(folder).iterdir())]
    return hashes


if __name__ == "__main__":
    print(json.dumps(file_hashes()))
