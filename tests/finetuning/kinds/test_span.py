import jax.numpy as jnp
import numpy as np
import pytest

from flaxtok.data.labelled.examples import Answer, Question, TaskData
from flaxtok.finetuning import scoring
from flaxtok.finetuning.batches import BatchShape, stacked
from flaxtok.finetuning.config import FinetuneConfig, Window
from flaxtok.finetuning.encoding import Piece
from flaxtok.finetuning.kinds import KINDS
from flaxtok.finetuning.kinds.span import END, START, SpanEncoding, answer_score, best_threshold
from flaxtok.model.template import Template
from tests.finetuning.examples import (
    case,
    places,
    question,
    task,
)


def test_unspaced_scripts_are_scored_by_characters(cases):
    chinese, thai = case(cases, "qa_no_spaces.json").splits["test"]
    assert answer_score(chinese, "一九五七年", "f1") == pytest.approx(0.833, abs=1e-3)
    assert answer_score(chinese, "一九五七年 十月。", "exact_match") == 1
    assert answer_score(chinese, "一九五七年", "squad_f1") == 0
    assert answer_score(thai, "เชียงใหม่", "f1") == pytest.approx(2 * 9 / (9 + 16))
    year = Question("", "何时？", "", (Answer("1957"),))
    assert answer_score(year, "1957年", "f1") == pytest.approx(2 / 3)
    assert answer_score(question("Beijing"), "Beijing 北京", "f1") == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    ("gold", "predicted", "exact", "f1"),
    [
        ("The U.S. Army", "a us army,", 1, 1),
        ("theatre", "atre", 0, 0),
        ("dog dog cat", "dog bird", 0, 0.4),
        ("red-green", "red green", 0, 0),
        ("cat", "", 0, 0),
    ],
)
def test_english_answers_score_as_in_squad_under_both_normalizations(gold, predicted, exact, f1):
    for prefix in ("", "squad_"):
        assert answer_score(question(gold), predicted, f"{prefix}exact_match") == exact
        assert answer_score(question(gold), predicted, f"{prefix}f1") == pytest.approx(f1)


@pytest.mark.parametrize(
    "predicted", ["القَاهِرَةُ", "«القاهرة»،", "القـــاهرة؟", "\u200fالقاهرة", "قاهرة", "ﺍﻟﻘﺎﻫﺮﺓ"]
)
def test_only_the_arabic_aware_match_forgives_marks_and_punctuation(predicted):
    asked = question("دمشق", "القاهرة")
    assert answer_score(asked, predicted, "exact_match") == 1
    assert answer_score(asked, predicted, "squad_exact_match") == 0


def test_answers_worked_by_hand():
    data = task("span", [question("نهر النيل الأزرق"), question(), question(), question("سأل")])
    scores = scoring.score(data, "test", ["النيل", "", "النيل", "سال"])
    assert (scores["exact_match"], scores["f1"]) == (25, 37.5)


def gold_spans_and_back(questions, tokenizer, length=128, stride=None):
    window = KINDS["span"].window(FinetuneConfig(max_length=length, stride=stride), 512)
    encoding = SpanEncoding(questions, tokenizer, Template(), window, 1000, labelled=True)
    assert max(len(piece.ids) for piece in encoding.pieces) <= length
    logits = [(piece.targets[:, None] & [START, END] > 0) * 1.0 for piece in encoding.pieces]
    return encoding, encoding.decode(logits)


def test_answers_come_back_with_their_final_marks(cases, any_family):
    questions = case(cases, "qa_diacritics.json").splits["train"]
    encoding, results = gold_spans_and_back(questions, any_family)
    assert places(results) == [(0, 7), (23, 31), (63, 75)]
    gold = [question.answers[0].text for question in questions]
    assert [result["prediction"] for result in results] == gold == encoding.best_possible()


def test_a_question_without_a_located_answer_is_evaluated_but_not_trained_on(cases, any_family):
    questions = case(cases, "qa_shifted_offsets.json").splits["test"]
    encoding, results = gold_spans_and_back(questions, any_family)
    assert places(results) == [(26, 30), (42, 48), (68, 73), (58, 63)]
    assert encoding.notes["left_out"] == ["absent"]
    evaluated = SpanEncoding(questions, any_family, Template(), Window(128, 40), 30, labelled=False)
    assert len(evaluated.decode([np.zeros((len(p.ids), 2)) for p in evaluated.pieces])) == 5


@pytest.mark.parametrize("stride", [None, 32])
def test_a_long_question_is_cut_and_answered(cases, any_family, stride):
    questions = case(cases, "qa_long_question.json").splits["train"]
    encoding, results = gold_spans_and_back(questions, any_family, 64, stride)
    assert places(results) == [(23, 26)] * 2
    assert (encoding.notes["cut_questions"], encoding.notes["answers_in_no_window"]) == (1, 0)


def test_an_answer_is_found_wherever_it_lies_in_a_long_context(any_family):
    words = ["في", "مدينة", "كبيرة", "من", "العالم"] * 12
    context = "  " + " ".join(words)
    starts = 2 + np.cumsum([0] + [len(word) + 1 for word in words[:-1]])
    questions = [
        Question("", "أين", context, (Answer(word, int(start)),))
        for word, start in zip(words, starts, strict=True)
    ]
    encoding, results = gold_spans_and_back(questions, any_family, 32)
    assert len(encoding.pieces) > 3 * len(questions)
    assert places(results) == [(s, s + len(w)) for w, s in zip(words, starts, strict=True)]


@pytest.mark.parametrize("context", ["", " ", "ـــ"])
def test_a_context_without_tokens_gets_an_empty_answer(any_family, context):
    _, (result,) = gold_spans_and_back([Question("", "أين", context)], any_family)
    assert KINDS["span"].with_threshold([result], 0.0)[0]["prediction"] == ""


def test_a_span_is_in_order_inside_the_context_and_no_longer_than_allowed(family_tokenizers):
    question = Question("", "في", "من في على عن من")
    encoding = SpanEncoding(
        [question], family_tokenizers["wordpiece"], Template(), Window(32, 8), 2, False
    )
    starts, ends = [9, 9, 9, 5, 0, 0, 0, 3, 9], [9, 9, 9, 0, 1, 4, 7, 0, 9]
    (result,) = encoding.decode([np.array([starts, ends], np.float32).T])
    assert (result["prediction"], result["no_answer_margin"]) == ("على عن", 18 - 7)


def test_the_best_possible_score_falls_where_a_token_straddles_the_answer(family_tokenizers):
    inside, whole = (Question("", "", "من على", (Answer(t, 3),)) for t in ("عل", "على"))
    encoding, _ = gold_spans_and_back([inside, whole], family_tokenizers["wordpiece"])
    assert encoding.best_possible() == ["", "على"]


@pytest.mark.parametrize("seed", range(5))
def test_no_threshold_beats_the_chosen_one(seed):
    random = np.random.default_rng(seed)
    questions = [Question("", "", "", (Answer("x"),) * random.integers(2)) for _ in range(15)]
    results = [
        {"prediction": random.choice(["x", "y"]), "no_answer_margin": float(random.integers(-3, 4))}
        for _ in questions
    ]

    def right(threshold):
        answers = [
            result["prediction"] for result in KINDS["span"].with_threshold(results, threshold)
        ]
        return sum(a == "x" * len(q.answers) for a, q in zip(answers, questions, strict=True))

    assert right(best_threshold(questions, results, "f1")) == max(map(right, np.arange(-3.5, 4)))


@pytest.mark.parametrize(("split", "threshold"), [("train", 4), ("dev", 2), ("test", None)])
def test_only_unanswerable_questions_outside_test_call_for_a_threshold(split, threshold):
    splits = {name: [question("x"), question("x")] for name in ("train", "dev", "test")}
    splits[split][1] = question()
    data = TaskData("t", "span", (), splits, "f1")
    found = [{"prediction": "x", "no_answer_margin": margin} for margin in (1.0, 3.0)]
    assert KINDS["span"].threshold(data, FinetuneConfig(), lambda: found) == threshold


def test_the_span_softmax_covers_one_window_and_empty_rows_add_nothing():
    def piece(length, first, last):
        targets = np.zeros(length, np.int8)
        targets[first] |= START
        targets[last] |= END
        return Piece(np.ones(length, np.int32), 1, np.arange(length), targets)

    batch = stacked([[piece(4, 1, 2), piece(3, 0, 0)]], BatchShape(2, 8, None))
    logits_BTC = np.random.default_rng(0).normal(size=(2, 8, 2))
    logits_BTC[0, 4:7] += 200
    one, two = (x - np.logaddexp.reduce(x, axis=0) for x in (logits_BTC[0, :4], logits_BTC[0, 4:7]))
    total, count = KINDS["span"].loss(jnp.asarray(logits_BTC), batch)
    assert count == 2
    assert total == pytest.approx(-(one[1, 0] + one[2, 1] + two[0].sum()) / 2, rel=1e-4)
