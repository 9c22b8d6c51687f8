import json

import numpy as np
import pytest

from flaxtok.tokenizer.tokenizer import Tokenizer
from tests.tokenizer.kinds import ALGORITHMS, MAIN, SEGMENTED


@pytest.fixture
def train(cli, tmp_path):
    def run(files, *flags, name="wordpiece", out="out", **settings):
        keys = {f"tokenizer.{key}": value for key, value in (ALGORITHMS[name] | settings).items()}
        overrides = (f"--set={key}={json.dumps(value)}" for key, value in keys.items())
        return cli("tokenizer", "train", *files, "--out", tmp_path / out, *overrides, *flags)

    return run


def test_training_reports_and_a_second_call_redoes_nothing(cli, sample, tmp_path):
    command = ["tokenizer", "train", sample / "corpus.txt", "--out", tmp_path, "--no-prefix"]
    first = cli(*command, "--algorithm", "wordpiece", "--vocab-size", 300, "--json")
    assert (first.json["requested_size"], first.json["vocab_size"], first.err) == (300, 300, "")
    assert first.json["checked_on"] == "held-out text"
    assert "##" not in (tmp_path / "tokenizer.json").read_text("utf-8")
    written = (tmp_path / "tokenizer.json").stat().st_mtime_ns
    assert "tokens_per_word" in cli(*command, "--vocab-size", 300).out
    assert "vocab_size was 300 and is now 400" in cli(*command, "--vocab-size", 400).err
    assert (tmp_path / "tokenizer.json").stat().st_mtime_ns == written


@pytest.mark.parametrize("name", sorted(ALGORITHMS.keys() - {"char", *SEGMENTED}))
def test_a_size_that_the_text_cannot_fill_is_reported(train, cases, name):
    finished = train([cases / "corpus_plain.txt"], "--json", name=name, vocab_size=5000)
    assert finished.json["vocab_size"] < finished.json["requested_size"] == 5000
    assert f"only {finished.json['vocab_size']} entries were learned" in finished.err


@pytest.mark.parametrize("name", sorted(ALGORITHMS.keys() - {"word"}))
def test_the_smallest_size_that_is_named_works(train, sample, name):
    refused = train([sample / "corpus.txt"], name=name, vocab_size=20)
    assert (refused.status, refused.out) == (2, "")
    least = int(refused.err.partition("alone take ")[2].split()[0])
    finished = train([sample / "corpus.txt"], "--json", name=name, vocab_size=least)
    assert finished.json["vocab_size"] == least


@pytest.mark.parametrize("name", ALGORITHMS)
def test_a_corpus_with_nothing_left_is_refused(cli, train, cases, tmp_path, name):
    refused = train([cases / "corpus_nothing_left.txt"], name=name)
    assert refused.status == 2
    assert "corpus_nothing_left.txt: no text is left after normalization" in refused.err
    assert "unfinished" in cli("tokenizer", "show", tmp_path / "out", "--text", "a").err


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--algorithm", "unigarm"], "Did you mean 'unigram'?"),
        (["--algorithm", "bpe", "--no-prefix"], "`prefix` applies to wordpiece"),
        (["--set", "tokenizer.byte_fallback=true"], "applies to unigram and sentencepiece-bpe"),
        (["--set", "tokenizer.min_gain=5"], "applies to wordpiece-likelihood"),
        (["--set", "tokenizer.pre_tokenizer=cjkk"], "Did you mean 'cjk'?"),
        (["--set", "normalize=[nfck]"], "Did you mean 'nfkc'?"),
        (["--algorithm", "word", "--set", "tokenizer.pre_tokenizer=none"], "needs words"),
        (["--algorithm", "bpe", "--set", "tokenizer.retrain=./a"], "no effect beside `retrain`"),
        (["--set", "tokenizer.source=./absent.model"], "no such file"),
    ],
)
def test_a_mistake_gets_one_message_and_no_folder(cli, sample, tmp_path, flags, cause):
    refused = cli("tokenizer", "train", sample / "corpus.txt", "--out", tmp_path / "out", *flags)
    assert (refused.status, refused.out, refused.err.count("\n")) == (2, "", 1)
    assert cause in refused.err
    assert not (tmp_path / "out").exists()


def test_a_minimum_gain_stops_training_and_says_so(train, sample):
    finished = train([sample / "corpus.txt"], "--json", name="wordpiece-likelihood", min_gain=30)
    assert 130 < finished.json["vocab_size"] < 400
    assert "min_gain (30 nats)" in finished.err


@pytest.mark.parametrize("name", MAIN)
def test_a_long_line_is_not_skipped(train, cases, tmp_path, name):
    assert train([cases / "corpus_long_line.txt"], name=name, vocab_size=300).status == 0
    tokenizer = Tokenizer.load(tmp_path / "out")
    ids = tokenizer.encode_flat(["ڤيديو"]).ids
    assert tokenizer.unk_id not in ids
    assert len(ids) < 5


@pytest.mark.parametrize("name", [*MAIN, "unigram-bytes", "word"])
def test_unknown_characters_in_held_out_text_are_named(train, tmp_path, name):
    (tmp_path / "text.txt").write_text(
        "".join(f"كتب الولد درسا{chr(0x1F600 + number)}\n" for number in range(40)), "utf-8"
    )
    finished = train([tmp_path / "text.txt"], "--json", "--set=corpus.held_out=0.3", name=name)
    unknown = [cause["character"] for cause in finished.json["unknown_characters"]]
    if "byte" in name:
        assert (finished.json["unknown_rate"], unknown) == (0, [])
    else:
        assert finished.json["unknown_rate"] > 0.1
        assert min(unknown) >= "😀"
        assert "are unknown; the commonest unknown characters are" in finished.err


@pytest.mark.parametrize("mix", ["weights=[1,1]", "exponent=0.3"])
def test_mixing_gives_a_small_language_more_entries(train, sample, tmp_path, mix):
    words = ["river", "mountain", "village", "harbour", "morning", "journey"]
    (tmp_path / "english.txt").write_text(" ".join(words) + "\n")
    files = [sample / "corpus.txt", tmp_path / "english.txt"]
    lengths, sizes = {}, set()
    for out, flags in {"plain": [], "mixed": [f"--set=corpus.{mix}"]}.items():
        assert train(files, *flags, out=out, vocab_size=300).status == 0
        lengths[out] = len(Tokenizer.load(tmp_path / out).encode_flat(words).ids)
    assert lengths["mixed"] == len(words) < lengths["plain"] / 3
    bounded = ["--json", f"--set=corpus.{mix}", "--set=corpus.sample_characters=3000"]
    for name in MAIN:
        sizes.add(train(files, *bounded, name=name, out=name).json["training_characters"])
    assert len(sizes) == 1
    assert 2700 < sizes.pop() <= 3000


def test_an_existing_tokenizer_is_kept_and_a_retrained_unigram_is_flagged(
    train, trained, sample, tmp_path
):
    files, template = [sample / "corpus.txt"], str(trained("unigram"))
    kept = train(files, "--json", "--set=normalize=[lowercase]", source=template, out="kept")
    assert Tokenizer.load(tmp_path / "kept").fingerprint == Tokenizer.load(template).fingerprint
    assert (kept.json["algorithm"], kept.json["warnings"]) == ("existing Unigram", [])
    assert "`normalize` has no effect" in kept.err
    retrained = train(files, "--json", retrain=template, vocab_size=300)
    assert "not repeatable" in retrained.json["warnings"][0]
    assert "not repeatable" in retrained.err


def test_show_puts_tokenizers_side_by_side_with_bytes_made_readable(cli, trained):
    sources = [trained("wordpiece"), trained("byte-bpe"), trained("unigram", byte_fallback=True)]
    command = ["tokenizer", "show", *sources, "--text", "فِي 😀"]
    rows = [row.split()[1:] for row in cli(*command).out.splitlines()[2:]]
    assert rows == [["2", "1", "في", "[UNK]"], *[["6", "0", "▁في", "▁", "😀×4"]] * 2]
    result = cli(*command, "--json").json[str(sources[1])]
    assert result["pieces"] == ["▁في", "▁", "<0xF0>", "<0x9F>", "<0x98>", "<0x80>"]
    assert [chunk["text"] for chunk in result["chunks"]] == ["فِي", "😀"]
    assert "not UTF-8" in cli(*command[:-1], "\udcff").err


def test_prefix_free_on_a_tokenizer(cli, trained, tmp_path):
    result = cli("tokenizer", "prefix-free", trained("wordpiece"), "--out", tmp_path, "--json").json
    assert (result["written"], result["vocab_size"] + result["dropped_entries"]) == (
        "tokenizer",
        500,
    )
    assert Tokenizer.load(tmp_path).vocab_size == result["vocab_size"] < 400
    refused = cli("tokenizer", "prefix-free", trained("byte-bpe"), "--out", tmp_path / "other")
    assert (refused.status, "Only WordPiece" in refused.err) == (2, True)


@pytest.mark.slow
def test_a_model_loses_its_prefix_and_goes_on_pretraining(
    cli, train, trained, random_model, sample, tmp_path, monkeypatch
):
    """The prefix-free paper's -S, -S+P and -S+R."""
    from flaxtok.hub import check
    from flaxtok.hub.export import save_model
    from flaxtok.hub.load import load_model

    monkeypatch.setattr(check, "_has_torch", lambda: False)
    monkeypatch.chdir(tmp_path)
    original, corpus = random_model(Tokenizer.load(trained("wordpiece"))), sample / "corpus.txt"
    save_model(original, tmp_path / "bert")
    assert (
        cli("tokenizer", "prefix-free", "bert", "--out", "s", "--json").json["written"] == "model"
    )
    assert train([corpus], retrain="bert", prefix=False, vocab_size=500, out="r").status == 0

    def row(model, entry="في"):
        return model.weights["embeddings.words"][model.tokenizer.backend.token_to_id(entry)]

    assert np.array_equal(row(load_model("s")), row(original))
    for tokenizer, flags in {"s": [], "r": ["--set=pretrain.new_vocabulary=true"]}.items():
        packed, out = f"packed-{tokenizer}", f"{tokenizer}-p"
        # Without held-out rows, no evaluation is compiled.
        options = ["--max-length", 32, "--set=corpus.held_out=0"]
        cli("pack", corpus, "--tokenizer", tokenizer, "--out", packed, *options)
        flags += ["--set=pretrain.steps=2", "--set=pretrain.batch_size=2"]
        finished = cli("pretrain", packed, "--from", "s", "--out", out, *flags)
        assert finished.status == 0, finished.err
        continued = load_model(out)
        assert continued.tokenizer.fingerprint == Tokenizer.load(tokenizer).fingerprint
        assert 0 < np.abs(row(continued) - row(original)).max() < 0.01
    assert continued.shape.vocab_size == 500
