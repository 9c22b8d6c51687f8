"""`flaxtok pack`, on the corpus cases and for every family of tokenizer."""

import shutil

import numpy as np
import pytest

from flaxtok.packing.store import TokenStore
from flaxtok.tokenizer.tokenizer import Tokenizer


@pytest.fixture
def pack(cli, cases, trained, family, tmp_path):
    """Packs these cases with a tokenizer trained on the baseline: the run and its folder."""

    def run(*names, options=(), trained_on="plain.txt"):
        out = tmp_path / f"out{len(list(tmp_path.iterdir()))}"
        tokenizer = trained(family, cases / f"corpus_{trained_on}")
        files = [cases / f"corpus_{name}" for name in names]
        return cli("pack", *files, "--tokenizer", tokenizer, "--out", out, "--json", *options), out

    return run


def all_ids(folder):
    store = TokenStore(folder)
    assert not store.rows("held_out")
    return store.read("train", np.arange(store.rows("train")))[0]


# Reading files and settings is the same for every tokenizer.
one_family = pytest.mark.parametrize("family", ["wordpiece"], indirect=True)


@one_family
def test_encodings_give_the_baseline_or_a_message(pack):
    baseline, expected = pack("plain.txt")
    assert (baseline.json["documents"], baseline.json["max_length"]) == (4, 128)
    assert np.array_equal(all_ids(pack("bom_crlf.txt")[1]), all_ids(expected))
    for name, encoding in (("cp1256.txt", "cp1256"), ("utf16le_no_bom.txt", "utf-16-le")):
        refused, out = pack(name)
        assert (refused.status, refused.out, out.exists()) == (2, "", False)
        assert name in refused.err and "`encoding`" in refused.err
        _, out = pack(name, options=("--set", f"corpus.encoding={encoding}"))
        assert np.array_equal(all_ids(out), all_ids(expected))


def test_unicode_separators_end_no_document(pack):
    assert pack("separators.txt")[0].json["documents"] == 3


def test_nothing_left(pack):
    refused, _ = pack("nothing_left.txt")
    assert refused.status == 2
    assert "no text is left after normalization" in refused.err
    summary = pack("plain.txt", "nothing_left.txt")[0].json
    assert (summary["documents"], summary["empty"]) == (4, 4)


def test_literal_special_tokens_are_text(pack):
    run, out = pack("special_tokens.txt", options=("--max-length", 256))
    tokenizer, ids = Tokenizer.load(out), all_ids(out)
    controls = tokenizer.cls_id, tokenizer.sep_id, tokenizer.mask_id, tokenizer.pad_id
    assert [(ids == control).sum() for control in controls] == [3, 3, 0, run.json["padding"]]


def test_emoji_are_known_to_bytes_and_reported_otherwise(pack, family):
    run, _ = pack("emoji.txt")
    assert run.json["documents"] == 3
    has_unknown = family != "byte-bpe"
    assert (run.json["unknown_tokens"] > 0, "unknown" in run.err) == (has_unknown, has_unknown)


def test_a_long_line_keeps_every_token(pack, cases):
    run, out = pack("long_line.txt", options=("--max-length", 32), trained_on="long_line.txt")
    tokenizer, ids = Tokenizer.load(out), all_ids(out)
    lines = (cases / "corpus_long_line.txt").read_text(encoding="utf-8").splitlines()
    expected = np.concatenate([encoded.ids for encoded in tokenizer.encode(lines)])
    assert sorted(ids[~np.isin(ids, tokenizer.special_ids)]) == sorted(expected)
    assert (run.json["documents"], run.json["tokens"], ids.shape[1]) == (5, len(expected), 32)


@one_family
def test_a_cut_record_leaves_nothing_usable(pack):
    refused, out = pack("cut_record.jsonl")
    assert refused.status == 2
    assert "corpus_cut_record.jsonl, line 3" in refused.err and "JSON" in refused.err
    assert not (out / "unigram_counts.npy").exists()


def test_the_table_shows_the_mix_and_a_second_run_redoes_nothing(
    cli, cases, text_file, tokenizer_folder, tmp_path, monkeypatch
):
    # A corpus that has the name of one of the table's own columns.
    monkeypatch.chdir(tmp_path)
    files = text_file, shutil.copy(cases / "corpus_plain.txt", "train")
    command = "pack", *files, "--tokenizer", tokenizer_folder, "--out", "out"
    first = cli(*command, "--set", "corpus.weights=[3, 1]")
    assert first.out.splitlines()[-1].split() == ["share", "-", "-", "-", "0.75", "0.25"]
    written = (tmp_path / "out/train.rows").stat().st_mtime_ns
    assert cli(*command, "--set", "corpus.weights=[3, 1]").out == first.out
    assert (tmp_path / "out/train.rows").stat().st_mtime_ns == written
    assert "corpus.weights was [3.0, 1.0] and is now null" in cli(*command).err


@one_family
def test_a_config_file_is_read_as_by_the_other_stages(pack, tmp_path):
    config = tmp_path / "bert.yaml"
    config.write_text("corpus: {encoding: cp1256}\nmodel: {max_length: 32}\npretrain: {steps: 5}")
    _, expected = pack("plain.txt", options=("--max-length", 32))
    _, out = pack("cp1256.txt", options=("--config", config))
    assert np.array_equal(all_ids(out), all_ids(expected))
