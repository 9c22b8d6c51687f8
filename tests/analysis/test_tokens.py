import math

import numpy as np
import pytest

from flaxtok.analysis.tokens import renyi_efficiency, token_statistics, vocabulary_overlap
from flaxtok.tokenizer.entries import entries
from flaxtok.tokenizer.tokenizer import Tokenizer


def test_a_case_worked_by_hand(wordpiece):
    tokenizer = wordpiece("a ##a b ##c é [unused0]")
    result = token_statistics(tokenizer, {"one": ["aa b", "a"], "two": ["aé😀 😀 c"], "none": []})
    expected = {
        "both_forms": 1, "lines": 3, "words": 6, "characters": 12, "bytes": 19, "tokens": 7,
        "tokens_per_word": 7 / 6, "tokens_per_line": 7 / 3, "bytes_per_token": 19 / 7,
        "unknown_rate": 3 / 7, "vocabulary_use": 3 / 5,
        "renyi_efficiency": math.log(0.5**2.5 + 2 * 0.25**2.5) / -1.5 / math.log(5),
    }  # fmt: skip
    assert {key: result[key] for key in expected} == pytest.approx(expected)
    assert result["unknown_causes"] == [
        {"character": "😀", "name": "U+1F600 GRINNING FACE", "count": 2},
        {"character": "", "name": "a word that no entries spell", "count": 1},
    ]
    assert result["frequency_curve"] == {"rank": [1, 2, 3], "count": [2, 1, 1]}
    assert [each["unknown_rate"] for each in result["by_file"].values()] == [0, 1, None]


def test_renyi_efficiency_runs_from_one_entry_to_all_alike():
    assert renyi_efficiency(np.array([9, 0, 0, 0])) == 0
    assert renyi_efficiency(np.array([3, 3, 0, 0])) == pytest.approx(0.5)
    assert renyi_efficiency(np.array([3, 3, 3, 3])) == pytest.approx(1)


def test_overlap_ignores_marks(wordpiece):
    overlap = vocabulary_overlap({"x": wordpiece("a ##b c"), "y": wordpiece("##a b d e")})
    assert overlap == {"x": {"x": 1, "y": 0.4}, "y": {"x": 0.4, "y": 1}}


@pytest.mark.parametrize(
    ("algorithm", "kinds"),
    [
        ("wordpiece", {False, True}),
        ("unigram", {False, True}),
        ("byte-bpe", {False, True}),
        ("bpe", {None}),
        ("char", {None}),
    ],
)
def test_entries_lose_every_familys_mark(trained, algorithm, kinds):
    found = entries(Tokenizer.load(trained(algorithm)))
    assert {entry.continues for entry in found} == kinds
    assert ("ف" if algorithm == "char" else "في") in {entry.text for entry in found}
    assert not [e for e in found if e.text[1:] and any(m in e.text for m in ("##", "▁", "</w>"))]


def test_the_command_compares_tokenizers_by_file(cli, trained, sample, cases, tmp_path):
    names = [str(trained("wordpiece")), str(trained("byte-bpe"))]
    files = ["--corpus", sample / "corpus.txt", "--corpus", cases / "corpus_emoji.txt"]
    result = cli("analyze", "tokens", *names, *files, "--json").json
    pieces, bytes_ = (result["by_tokenizer"][name] for name in names)
    assert pieces["words"] == bytes_["words"]
    assert pieces["unknown_rate"] > 0 == bytes_["unknown_rate"]
    assert len(pieces["by_file"]) == 2
    assert pieces["train_seconds"] is not None
    assert 0.3 < result["overlap"][names[0]][names[1]] < 1
    table = cli("analyze", "tokens", *names, *files, "--plot", tmp_path / "tail.png")
    assert "Tokens per word, by file" in table.out
    assert (tmp_path / "tail.png").read_bytes().startswith(b"\x89PNG")


def test_mistakes_get_one_message(cli, trained, sample, tmp_path):
    (tmp_path / "short.txt").write_text("one line\n")
    for arguments, cause in [
        (["--corpus", sample / "corpus.txt", "--plot", "tail.docx"], "must end in .png"),
        (["--corpus", tmp_path / "short.txt", "--held-out"], "no held-out text"),
    ]:
        finished = cli("analyze", "tokens", trained("wordpiece"), *arguments)
        assert (finished.status, finished.out) == (2, "")
        assert cause in finished.err
