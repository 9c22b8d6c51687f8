import json
import os
import random
import subprocess
import sys
import typing

import pytest
from pyarabic import araby

from flaxtok.tokenizer.config import DEFAULT_NORMALIZE, Step
from flaxtok.tokenizer.normalization import build_normalizer
from tests.conftest import ROOT
from tests.tokenizer.kinds import MAIN, awkward_texts, built

PAIRS = [
    json.loads(line)
    for line in (ROOT / "tests/cases/normalize_pairs.jsonl").read_text("utf-8").splitlines()
]


def normalized(text, *steps):
    return build_normalizer(steps).normalize_str(text)


@pytest.mark.parametrize("pair", PAIRS, ids=[pair["id"] for pair in PAIRS])
def test_the_pairs_in_every_main_family(pair):
    for name in MAIN:
        tokenizer = built(name, normalize=tuple(pair["steps"]))
        assert tokenizer.normalize(pair["text"]) == pair["expected"]
        given, expected = tokenizer.encode([pair["text"], pair["expected"]])
        assert given.ids.tolist() == expected.ids.tolist()


@pytest.mark.parametrize(
    ("steps", "text", "expected"),
    [
        (["alef"], "أإآٱ ؤ ئ ء", "اااا ؤ ئ ء"),
        (["hamza"], "أإآ ؤ ئ ء", "ااا و ي ء"),
        (["alef"], "س\u0627\u0654ل", "سال"),
        (["diacritics"], "س\u0627\u0654ل\u064e", "سأل"),
        (["lowercase"], "École رئيس", "école رئيس"),
        (DEFAULT_NORMALIZE, "École رئيس ک ١", "École رئيس ک ١"),
        # NFKC itself makes a tatweel and a vowel of U+FE77, and a joiner would block composition.
        (DEFAULT_NORMALIZE, "ب\ufe77ا\u200d\u0654", "بأ"),
        (DEFAULT_NORMALIZE, "\ufefb\u064e", "لا"),
    ],
)
def test_each_step(steps, text, expected):
    assert normalized(text, *steps) == expected


def test_marks_are_removed_as_pyarabic_removes_them():
    for character in map(chr, range(0x600, 0x700)):
        text = f"ب{character}ب"
        assert normalized(text, "diacritics") == araby.strip_diacritics(text)
        assert normalized(text, "tatweel") == araby.strip_tatweel(text)


def test_the_order_in_which_steps_are_listed_changes_nothing():
    steps, text = list(typing.get_args(Step)), " ".join(awkward_texts(50))
    assert normalized(text, *random.Random(0).sample(steps, len(steps))) == normalized(text, *steps)


def test_without_steps_text_is_left_alone():
    assert built("byte-bpe", normalize=()).normalize("\ufefb\u064e\u200f") == "\ufefb\u064e\u200f"


def test_compiling_pyarabic_prints_nothing(tmp_path):
    command = [sys.executable, "-Wd", "-c", "import flaxtok.tokenizer.arabic"]
    without_bytecode = os.environ | {"PYTHONPYCACHEPREFIX": str(tmp_path)}
    assert subprocess.run(command, env=without_bytecode, capture_output=True).stderr == b""
