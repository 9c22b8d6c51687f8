import inspect
import pkgutil
import re
import subprocess
import sys

import numpy as np
import pytest

import flaxtok
from flaxtok import api
from flaxtok.api import display
from tests.api.conftest import TOPICS


def test_importing_loads_nothing_heavy_and_text_needs_no_jax():
    code = "import sys, flaxtok; print(*sys.modules); flaxtok.run_study; print(*sys.modules)"
    before, after = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    assert not {"numpy", "pydantic", "rich"} & set(before.split())
    assert not {"jax", "pandas", "datasets", "transformers"} & set(after.split())


def test_every_name_completes_has_a_docstring_and_is_no_package():
    names = set(flaxtok.__all__) - {"__version__"}
    assert names == {*api.__all__, "FlaxtokError", "UserError"}
    assert names <= set(dir(flaxtok))
    assert all(inspect.getdoc(getattr(flaxtok, name)) for name in names)
    assert not names & {module.name for module in pkgutil.iter_modules(flaxtok.__path__)}


def test_the_ids_are_those_of_transformers(trained_tokenizer):
    from transformers import AutoTokenizer

    text = "سجل المهاجم هدفين zq"
    theirs = AutoTokenizer.from_pretrained(trained_tokenizer.source)
    found = trained_tokenizer.encode(text)
    assert found.ids == theirs(text, add_special_tokens=False)["input_ids"]
    assert (found.pieces, found.unknown_count) == (theirs.tokenize(text), 1)
    assert found.token_count == len(found.ids)


def test_arguments_win_over_the_config_and_overrides_over_both(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    config = {"tokenizer": {"algorithm": "bpe", "vocab_size": np.int64(200)}}
    made = [
        flaxtok.train_tokenizer(TOPICS, "~/a", config=config),
        flaxtok.train_tokenizer(TOPICS, "~/b", config=config, vocab_size=210),
        flaxtok.train_tokenizer(
            TOPICS, "~/c", vocab_size=210, overrides="tokenizer.vocab_size=220"
        ),
    ]
    assert [(one.summary["algorithm"], one.vocab_size) for one in made] == [
        ("bpe", 200),
        ("bpe", 210),
        ("wordpiece", 220),
    ]
    assert flaxtok.load_tokenizer(tmp_path / "a").summary == made[0].summary


def test_errors_have_the_commands_messages(cli, tmp_path):
    (tmp_path / "file").touch()
    for corpus, out, algorithm in [
        (TOPICS, tmp_path / "out", "unigarm"),
        (tmp_path / "missing.txt", tmp_path / "out", "bpe"),
        (TOPICS, tmp_path / "file/out", "bpe"),
    ]:
        with pytest.raises(flaxtok.UserError) as refusal:
            flaxtok.train_tokenizer(corpus, out, algorithm=algorithm)
        printed = cli("tokenizer", "train", corpus, "--out", out, "--algorithm", algorithm)
        assert printed.err == f"Error: {refusal.value}\n"


def test_a_notebook_shows_text_as_text_and_arabic_from_the_right(tmp_path):
    texts = ["<script>alert(1)</script> <b>", "كتب الولد الدرس"] * 5
    whole_words = {"tokenizer": {"algorithm": "word", "pre_tokenizer": "whitespace"}}
    tokenizer = flaxtok.train_tokenizer(
        texts, tmp_path / "<i>", config=whole_words, overrides="corpus.held_out=0"
    )
    page = tokenizer._repr_html_() + tokenizer.encode(texts[0])._repr_html_()
    assert page.count("&lt;script&gt;") == 2
    assert "<script" not in page
    assert "<i>" not in page
    assert '<div dir="ltr"' in tokenizer.encode(texts[0])._repr_html_()
    assert '<div dir="rtl"' in tokenizer.encode(texts[1])._repr_html_()


def test_digits_and_latin_letters_keep_their_order_among_arabic_boxes():
    page = display.pieces(["سنة", "(", "20", "##24", ")", "##a"], "سنة وسنة (2024) a")
    boxes = re.findall(r'(&...;)?<span dir="(...)".*?>(.*?)</span>(?(1)\1)', page)
    assert boxes == [
        ("&rlm;", "rtl", "سنة"),
        ("", "rtl", "("),
        ("&lrm;", "ltr", "20"),
        ("&lrm;", "ltr", "##24"),
        ("", "rtl", ")"),
        ("&lrm;", "ltr", "##a"),
    ]
