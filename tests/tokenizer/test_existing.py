"""Tokenizers that flaxtok did not design: read as they are, retrained, or made prefix-free."""

import json
import subprocess
import sys

import numpy as np
import pytest
import sentencepiece
import tokenizers

from flaxtok.errors import UserError
from flaxtok.tokenizer.prefix_free import without_prefix
from flaxtok.tokenizer.tokenizer import Tokenizer
from flaxtok.tokenizer.trainers.retraining import retrain_on_lines
from tests.tokenizer.kinds import LINES, awkward_texts, built

BERT = "google-bert/bert-base-uncased"
PAPER_TEMPLATES = {
    BERT: "[PAD] [UNK] [CLS] [SEP] [MASK]",
    "albert/albert-base-v1": "<pad> <unk> [CLS] [SEP] [MASK]",
    "FacebookAI/roberta-base": "<s> <pad> </s> <unk> <mask>",
}
FIGURE_1 = {
    "un ##che ##cked": "un checked",
    "mis ##under ##stand ##s": "mis understands",
    "un ##sus ##pe ##cted": "un suspected",
    "eye ##wi ##tness": "eye witness",
    "mis ##pro ##nu ##ncia ##tion": "mis pronunciation",
    "micro ##ele ##ct ##rom ##ech ##ani ##cal": "micro electro mechanical",
    "sing ##alo ##ng ##s": "sing along s",
    "un ##mis ##ide ##nti ##fication ##s": "un mis identification s",
}
TEXTS = [*LINES[:20], *awkward_texts(60), "Hello, it's <mask> <s></s> <pad> <|endoftext|>"]


def split(tokenizer, text):
    return " ".join(tokenizer.pieces(tokenizer.encode([text])[0].ids))


def ids_of(tokenizer, texts):
    return [encoded.ids.tolist() for encoded in tokenizer.encode(texts)]


def assert_usable_as_an_arm(tokenizer, folder):
    fast, plain = tokenizer.encode_flat(TEXTS), tokenizer.encode_plainly(TEXTS)
    assert np.array_equal(fast.ids, plain.ids)
    assert np.array_equal(fast.word_starts, plain.word_starts)
    assert set(fast.ids.tolist()) & set(tokenizer.special_ids) <= {tokenizer.unk_id}
    by_word = tokenizer.encode_words([line.split() for line in LINES[:20]])
    assert [encoded.ids.tolist() for encoded in by_word] == ids_of(tokenizer, LINES[:20])
    assert len(set(tokenizer.roles.values())) == 5
    tokenizer.save(folder)
    assert Tokenizer.load(folder).fingerprint == tokenizer.fingerprint


@pytest.mark.parametrize(
    "options",
    [
        {"model_type": "unigram"},
        {"model_type": "bpe"},
        {"model_type": "bpe", "byte_fallback": True, "vocab_size": 500},
        {"model_type": "unigram", "user_defined_symbols": ["<url>"]},
    ],
    ids=str,
)
def test_a_sentencepiece_model_gives_sentencepieces_ids(options, tmp_path):
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(LINES[:60]),
        model_prefix=tmp_path / "arabic",
        **{"vocab_size": 250, "minloglevel": 2} | options,
    )
    tokenizer = Tokenizer.load(tmp_path / "arabic.model")
    theirs = sentencepiece.SentencePieceProcessor(str(tmp_path / "arabic.model"))
    texts = [*LINES[:60], "  في   <url> 😀😀 \ufefb "]
    assert ids_of(tokenizer, texts) == theirs.encode(texts)
    assert Tokenizer.load(tmp_path).fingerprint == tokenizer.fingerprint
    assert_usable_as_an_arm(tokenizer, tmp_path / "saved")


@pytest.mark.parametrize(("entries", "pieces"), [("a ##b", "a ##b"), ("A ##b a", "A ##b")])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_bare_vocabulary_is_uncased_if_its_entries_are(tmp_path, entries, pieces, ending):
    lines = ["\ufeff[PAD]", "[UNK]", *entries.split(), ""]
    (tmp_path / "vocab.txt").write_bytes(ending.join(lines).encode())
    assert split(Tokenizer.load(tmp_path), "Ab") == pieces


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("tokenizer.json", b'{"model": {"ty', "is damaged"),
        ("tokenizer.json", b"{}", "is not a tokenizer.json"),
        ("spiece.model", b"version https://git-lfs", "not a SentencePiece model"),
        ("vocab.txt", b"a\nb\n", r"no line of it is \[UNK\]"),
        ("vocab.txt", "[UNK]\nب".encode("cp1256"), "not UTF-8"),
        ("notes.md", b"", "holds no tokenizer"),
    ],
)
def test_a_bad_folder_gets_its_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=cause):
        Tokenizer.load(tmp_path)


def home_made(folder, model, splitter=None):
    """A bare tokenizer.json, as the tokenizers library saves one."""
    backend = tokenizers.Tokenizer(model)
    backend.pre_tokenizer = splitter or tokenizers.pre_tokenizers.Whitespace()
    backend.save(str(folder / "tokenizer.json"))
    return folder


@pytest.mark.parametrize(
    "model",
    [
        tokenizers.models.WordPiece({"a": 0, "<UNK>": 1}, unk_token="<UNK>"),
        tokenizers.models.BPE({"a": 0, "<UNK>": 1}, [], unk_token="<UNK>"),
        tokenizers.models.Unigram([("a", -1.0), ("<UNK>", 0.0)], unk_id=1),
    ],
    ids=lambda model: type(model).__name__,
)
def test_an_unknown_token_counts_as_one_under_any_name(model, tmp_path, capfd):
    tokenizer = Tokenizer.load(home_made(tmp_path, model))
    assert ids_of(tokenizer, ["a ж"]) == [[0, 1]]
    assert (tokenizer.unk_id, capfd.readouterr().err) == (1, "")
    tokenizer.save(tmp_path / "saved")
    assert Tokenizer.load(tmp_path / "saved").fingerprint == tokenizer.fingerprint


@pytest.mark.parametrize("is_byte_level", [False, True])
def test_a_tokenizer_that_drops_unknown_text_is_warned_of(is_byte_level, tmp_path, capfd):
    splitter = tokenizers.pre_tokenizers.ByteLevel(False) if is_byte_level else None
    tokenizer = Tokenizer.load(home_made(tmp_path, tokenizers.models.BPE({"a": 0}, []), splitter))
    assert ids_of(tokenizer, ["a ж"]) == [[0]]
    assert "drops each character that it has no entry for" in capfd.readouterr().err
    built("byte-bpe").save(tmp_path / "whole")
    Tokenizer.load(tmp_path / "whole")
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    "model",
    [
        tokenizers.models.WordPiece({"a": 0}),
        tokenizers.models.Unigram([(letter, -1.0) for letter in "a[]PADCLSEMK"]),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_missing_unknown_token_gets_its_cause(model, tmp_path):
    with pytest.raises(UserError, match="has no unknown token"):
        Tokenizer.load(home_made(tmp_path, model)).encode_flat(["a ж"])


@pytest.mark.parametrize("name", ["wordpiece", "byte-bpe", "bpe", "unigram", "unigram-bytes"])
def test_retraining_keeps_the_pipeline_and_learns_the_new_text(name, sample_lines, tmp_path):
    template, lines = built(name), [*sample_lines, *["zanzibar zanzibari zanzibars"] * 99]
    retrained = retrain_on_lines(lines, template, 600, prefix=True)
    for part in ("normalizer", "pre_tokenizer", "decoder", "post_processor", "added_tokens"):
        assert retrained.pipeline[part] == template.pipeline[part]
    assert retrained.vocab_size == 600
    assert len(ids_of(retrained, ["zanzibar"])[0]) <= 2
    assert retrained.unk_id not in retrained.encode_flat(lines).ids
    if name == "unigram-bytes":
        assert retrained.unk_id not in retrained.encode_flat(["😀"]).ids
    assert_usable_as_an_arm(retrained, tmp_path)
    if "unigram" not in name:
        assert retrain_on_lines(lines, template, 600, True).fingerprint == retrained.fingerprint


def test_what_cannot_be_retrained_is_refused():
    for name, size, prefix, cause in [
        ("word", 500, True, "needs WordPiece, BPE or Unigram"),
        ("unigram", 500, False, "applies to WordPiece"),
        ("wordpiece", 50, True, "vocab_size 50 is too small"),
        ("unigram", 20, True, "vocab_size 20 is too small"),
    ]:
        with pytest.raises(UserError, match=cause):
            retrain_on_lines(LINES, built(name), size, prefix)


def test_dropping_the_prefix_keeps_the_other_entries_in_order(tmp_path):
    before = built("wordpiece")
    after, old_ids = without_prefix(before)
    entries = before.pieces(range(before.vocab_size))
    kept = [entry for entry in entries if not entry.startswith("##")]
    assert after.pieces(range(after.vocab_size)) == before.pieces(old_ids) == kept
    assert after.unk_id not in after.encode_flat(LINES).ids
    assert_usable_as_an_arm(after, tmp_path)
    for tokenizer, cause in [(after, "prefix-free already"), (built("unigram"), "Only WordPiece")]:
        with pytest.raises(UserError, match=cause):
            without_prefix(tokenizer)


def test_a_prefix_free_vocabulary_is_retrained_to_full_size():
    full = built("wordpiece")
    retrained = retrain_on_lines(LINES, full, full.vocab_size, prefix=False)
    assert retrained.backend.get_vocab() == built("prefix-free").backend.get_vocab()
    dropped = without_prefix(full)[0]
    lengths = [len(each.encode_flat(LINES).ids) for each in (retrained, full, dropped)]
    assert lengths == sorted(set(lengths))


@pytest.mark.slow
def test_bert_without_its_prefix_gives_the_papers_figure(hub_model):
    bert = Tokenizer.load(hub_model(BERT))
    prefix_free = without_prefix(bert)[0]
    assert prefix_free.vocab_size == 24_694
    for with_prefix, without in FIGURE_1.items():
        word = without.replace(" ", "")
        assert (split(bert, word), split(prefix_free, word)) == (with_prefix, without)


@pytest.mark.slow
@pytest.mark.parametrize("name", [*PAPER_TEMPLATES, "openai-community/gpt2", "google-t5/t5-small"])
def test_a_hub_tokenizer_keeps_its_ids(hub_model, name, tmp_path):
    import transformers

    tokenizer = Tokenizer.load(hub_model(name))
    assert_usable_as_an_arm(tokenizer, tmp_path)
    plain = [text for text in TEXTS if "[" not in text and "<" not in text]
    for source in (name, tmp_path):
        theirs = transformers.AutoTokenizer.from_pretrained(source)
        assert ids_of(tokenizer, plain) == theirs(plain, add_special_tokens=False)["input_ids"]


@pytest.mark.slow
@pytest.mark.parametrize("name", PAPER_TEMPLATES)
def test_the_papers_tokenizers_are_what_transformers_retrains(hub_model, name, tmp_path):
    import transformers

    ours = retrain_on_lines(LINES, Tokenizer.load(hub_model(name)), 500, prefix=True)
    template = transformers.AutoTokenizer.from_pretrained(name)
    theirs = template.train_new_from_iterator(LINES, 500, show_progress=False)
    assert ours.pieces(range(5)) == PAPER_TEMPLATES[name].split()
    # The library breaks ties at random.
    assert len(ours.backend.get_vocab().keys() & theirs.get_vocab().keys()) >= 470
    assert (
        ours.pipeline["normalizer"] == json.loads(theirs.backend_tokenizer.to_str())["normalizer"]
    )
    assert_usable_as_an_arm(ours, tmp_path)


def test_without_pytorch_transformers_stays_quiet(tmp_path):
    (tmp_path / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nword\n")
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "BertTokenizer"}')
    program = "import sys; sys.modules['torch'] = None; from flaxtok.cli.main import main; main()"
    command = [sys.executable, "-c", program, "tokenizer", "show", tmp_path, "--text", "word"]
    shown = subprocess.run(command, capture_output=True, text=True, check=True)
    assert ("word" in shown.stdout, shown.stderr) == (True, "")
