import pytest
from pyarabic import araby

from flaxtok.analysis.robustness import VARIANTS, robustness
from flaxtok.tokenizer.tokenizer import Tokenizer


@pytest.mark.parametrize(
    ("variant", "word", "respelled"),
    [
        ("diacritics_removed", "كَتَبَ", "كتب"),
        ("diacritics_removed", "\u064e", "\u064e"),
        ("tatweel", "وردية", "ورديــة"),
        ("tatweel", "شيء", "شــيء"),
        ("tatweel", "دار", "دار"),
        ("hamza", "أإآؤ", "اااؤ"),
        ("hamza_seat", "مسؤول رئيس أ", "مسوول رييس أ"),
        ("ya", "يمشي،", "يمشى،"),
        ("ya", "على", "علي"),
        ("ta_marbuta", "مدرسة", "مدرسه"),
        ("digits", "1٢", "١2"),
    ],
)
def test_variants(variant, word, respelled):
    assert VARIANTS[variant](word) == respelled


def test_added_marks_leave_the_letters_alone():
    marked = VARIANTS["diacritics_added"]("كتاب")
    assert (len(marked), araby.strip_diacritics(marked)) == (7, "كتاب")


def test_a_case_worked_by_hand(wordpiece):
    tokenizer = wordpiece("قط ##ة ##ه كرة كر في")
    result = robustness(tokenizer, ["قطة في كرة", "no Arabic 1"])
    assert (result["words"], result["tokens"], result["lines_without_arabic"]) == (3, 4, 1)
    assert result["variants"]["ta_marbuta"] == {
        "changed_words": 2,
        "same_tokens": 0,
        "same_cuts": 0.5,
        "length_change": 0.25,
        "unknown_rate": 0,
    }
    assert result["variants"]["ya"]["unknown_rate"] == 0.25
    assert "digits" not in result["variants"]


@pytest.mark.parametrize("algorithm", ["wordpiece", "unigram", "byte-bpe"])
def test_what_normalization_removes_moves_nothing(trained, sample_lines, algorithm):
    variants = robustness(Tokenizer.load(trained(algorithm)), sample_lines[:60])["variants"]
    assert list(variants) == list(VARIANTS)
    for name in ("diacritics_added", "diacritics_removed", "tatweel"):
        moved = variants[name]
        assert (moved["same_tokens"], moved["same_cuts"], moved["length_change"]) == (1, 1, 0)
    assert variants["hamza"]["same_tokens"] == 0


def test_without_normalization_marks_cost_tokens(trained, sample_lines):
    tokenizer = Tokenizer.load(trained("byte-bpe", normalize=()))
    assert robustness(tokenizer, sample_lines)["variants"]["diacritics_added"]["length_change"] > 1


def test_the_command(cli, trained, sample, tmp_path):
    command = ["analyze", "robustness", trained("wordpiece"), "--corpus"]
    table = cli(*command, sample / "corpus.txt", "--plot", tmp_path / "moves.pdf")
    assert "ta marbuta" in table.out
    assert (tmp_path / "moves.pdf").read_bytes().startswith(b"%PDF")
    (tmp_path / "english.txt").write_text("Room 101\n")
    refused = cli(*command, tmp_path / "english.txt")
    assert refused.status == 2
    assert "needs Arabic text" in refused.err
