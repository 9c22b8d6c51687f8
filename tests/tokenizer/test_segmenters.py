"""Segmenters guide training, and leave a plain tokenizer."""

import collections
import itertools
import json
import random

import pytest

from flaxtok.data.labelled.segmented_words import read_segmented_words
from flaxtok.errors import UserError
from flaxtok.tokenizer.config import DEFAULT_NORMALIZE, TokenizerConfig
from flaxtok.tokenizer.entries import entries
from flaxtok.tokenizer.segmenters.arabic import segment_arabic
from flaxtok.tokenizer.segmenters.unsupervised import segment_with_morfessor
from flaxtok.tokenizer.trainers.algorithms import train_on_lines
from flaxtok.tokenizer.trainers.frequency_merges import GAP, merge_by_frequency
from tests.tokenizer.kinds import LINES, built

STEMS = ("كتاب", "مدرس", "طريق", "بحر", "وزير", "صديق", "جامع", "حديق")
FORMS = ("{}", "ال+{}", "و+ال+{}", "ب+ال+{}", "ل+ل+{}", "{}+ها", "و+{}+هم", "ال+{}+ة", "{}+ات")
SEGMENTED = [form.format(stem) for form, stem in itertools.product(FORMS, STEMS)]
TEXT = [" ".join(SEGMENTED).replace("+", "")] * 5
ALGORITHMS = ("wordpiece", "unigram", "sentencepiece-bpe", "byte-bpe", "bpe")
CLEAN = {"والكتاب": "و+ال+كتاب", "للبيت": "ل+ل+بيت", "مدرستها": "مدرس+ت+ها", "في": "في"}


def trained(lines=TEXT, **keys):
    return train_on_lines(lines, TokenizerConfig(**{"vocab_size": 400} | keys), DEFAULT_NORMALIZE)


def share_with_the_gold_cuts(tokenizer):
    encoded = tokenizer.encode([word.replace("+", "") for word in SEGMENTED])
    starts = [set(each.spans[:, 0].tolist()) for each in encoded]
    gold = [set(itertools.accumulate(map(len, word.split("+")[:-1]))) for word in SEGMENTED]
    return sum(map(set.issubset, gold, starts)) / len(gold)


def test_arabic_finds_stems_that_start_like_clitics():
    counts = collections.Counter(" ".join([*TEXT, "التي والذي عليها ولهم Paris"]).split())
    found = {"+".join(segments) for segments in segment_arabic(counts).values()}
    assert found == {*SEGMENTED, "التي", "و+الذي", "علي+ها", "و+ل+هم"}


def test_arabic_segments_spell_their_words():
    draw = random.Random(0)
    words = ["".join(draw.choices("الوبكتةهمنيس", k=draw.randint(1, 9))) for _ in range(3000)]
    found = segment_arabic(collections.Counter(words))
    assert found.keys() == set(words)
    assert all("".join(segments) == word and all(segments) for word, segments in found.items())


def test_morfessor_cuts_english_and_leaves_the_random_state_alone(capfd):
    stems = ("walk", "jump", "talk", "paint", "climb", "shout", "print", "march")
    counts = {stem + ending: 3 for stem in stems for ending in ("", "ing", "ed", "er")}
    state = random.getstate()
    found = segment_with_morfessor(counts)
    assert (found["painting"], found["walked"]) == (("paint", "ing"), ("walk", "ed"))
    assert random.getstate() == state
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_raw_words_are_cut_where_the_segmenter_cut_them(algorithm):
    plain = trained(algorithm=algorithm)
    guided = trained(algorithm=algorithm, segmenter="arabic")
    assert share_with_the_gold_cuts(guided) > max(0.9, share_with_the_gold_cuts(plain))
    assert {"كتاب", "مدرس"} <= {entry.text for entry in entries(guided)}
    assert guided.pipeline["pre_tokenizer"] == plain.pipeline["pre_tokenizer"]


def test_a_gap_gives_the_inner_forms_and_no_entry():
    first = ["a", "b", "##a", "##b", "a</w>", "b</w>"]
    assert merge_by_frequency({GAP + "ab": 2}, first, 9, prefix="##").merges == [("##a", "##b")]
    merged = merge_by_frequency({"ab" + GAP: 2}, first, 9, suffix="</w>")
    assert list(merged.vocabulary) == [*first, "ab"]


@pytest.mark.parametrize("algorithm", ["wordpiece", "unigram", "byte-bpe"])
def test_fidelity_zero_is_the_plain_tokenizer(algorithm):
    found = trained(LINES, algorithm=algorithm, vocab_size=450, segmenter="arabic", fidelity=0)
    assert found.fingerprint == built(algorithm).fingerprint


def test_less_fidelity_takes_fewer_tokens():
    tokenizers = [trained(segmenter="arabic", fidelity=share) for share in (0, 0.5, 1)]
    few, more, most = (len(tokenizer.encode_flat(TEXT).ids) for tokenizer in tokenizers)
    assert few < more < most


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("farasa.txt", "و+ال+كتاب ل+ال+بيت ، مدرس+ت+ها في\n"),
        ("glued.txt", "\ufeff«و+ال+كتاب» ل+ال+بيت،\r\n\r\nمدرس+ت+ها في."),
        ("arabert.txt", "و+ ال+ كتاب ل+ ال+ بيت مدرس +ت +ها في"),
        ("camel.txt", "و+_ال+_كتاب ل+_ال+_بيت مدرس_+ة_+ها في"),
        ("votes.txt", "والكتاب و+ال+كتاب و+ال+كتاب ل+ال+بيت مدرس+ت+ها ف+ي في في"),
        ("table.csv", "Word;Segments\n" + "\n".join(map(";".join, CLEAN.items()))),
        ("table.txt", "\n".join(map("\t".join, CLEAN.items()))),
    ],
)
def test_each_form_of_a_file_gives_the_same_segments(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    found = read_segmented_words(tmp_path / name, str)
    assert {word: "+".join(segments) for word, segments in found.items()} == CLEAN


def test_a_file_is_normalized_like_the_corpus_and_keyed_by_its_content(cli, tmp_path):
    corpus, marked = tmp_path / "corpus.txt", " ".join(SEGMENTED).replace("ب", "بِ")
    corpus.write_text("\n".join(f"{TEXT[0]} {number}" for number in range(20)), "utf-8")

    def train(name, segmenter):
        result = cli(
            "tokenizer", "train", corpus, "--segmenter", segmenter, "--out", tmp_path / name
        )
        assert result.status == 0, result.err
        manifest = json.loads((tmp_path / name / "manifest.json").read_bytes())
        return manifest["key"], (tmp_path / name / "tokenizer.json").read_bytes()

    for name, content in (("a", marked), ("b", marked), ("c", " ".join(SEGMENTED[:60]))):
        (tmp_path / f"{name}.txt").write_text(content, "utf-8")
    first, moved, other = (train(name, tmp_path / f"{name}.txt") for name in "abc")
    assert first == moved and first[0] != other[0] and first[1] != other[1]
    assert first[1] == train("built-in", "arabic")[1]


def test_a_file_that_knows_few_words_is_a_warning(tmp_path, capfd):
    (tmp_path / "few.txt").write_text(" ".join(SEGMENTED[:18]), "utf-8")
    trained(segmenter=str(tmp_path / "few.txt"))
    assert "knows only 25%" in capfd.readouterr().err


def test_a_segmenter_that_cuts_nothing_is_refused(tmp_path):
    with pytest.raises(UserError, match="arabic cuts no word"):
        trained(["only english words"], segmenter="arabic")
    (tmp_path / "raw.txt").write_text(TEXT[0], "utf-8")
    with pytest.raises(UserError, match="no word has two segments"):
        trained(segmenter=str(tmp_path / "raw.txt"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--segmenter=farasa", "'farasa' is no file, and neither of arabic and morfessor"),
        ("--segmenter=arabic --algorithm=char", "byte-bpe and bpe, not to char"),
        ("--segmenter=arabic --algorithm=wordpiece-likelihood", "not to wordpiece-likelihood"),
        ("--segmenter=arabic --set=tokenizer.pre_tokenizer=none", "cuts words"),
        ("--set=tokenizer.fidelity=0.5", "no effect without a `segmenter`"),
    ],
)
def test_mistakes_are_named(cli, sample, tmp_path, arguments, message):
    result = cli("tokenizer", "train", sample / "corpus.txt", *arguments.split(), "--out", tmp_path)
    assert result.status == 2 and message in result.err
