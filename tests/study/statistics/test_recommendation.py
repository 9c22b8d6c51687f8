import pytest

from flaxtok.study.spec.config import VerdictConfig
from flaxtok.study.statistics.recommendation import Candidate, ServingCost, recommend
from flaxtok.study.statistics.verdict import judge
from tests.study.statistics.test_verdict import task


def costing(**tokens_per_word):
    return [Candidate(arm, ServingCost(tokens)) for arm, tokens in tokens_per_word.items()]


def test_the_cheapest_arm_that_is_not_worse_is_recommended():
    verdict = judge([task("t", a=60, b=59, c=40)])
    choice = recommend(verdict, costing(a=1.8, b=1.5, c=1.0))
    assert (choice.arm, choice.shortlist, choice.rivals) == ("b", ["b", "a"], ["a", "c"])
    assert choice.could_lose == verdict.gaps["a", "b"].high > 1


def test_a_winner_is_recommended_whatever_it_costs_and_can_lose_nothing():
    choice = recommend(judge([task("t", a=60, b=40)]), costing(a=4, b=1))
    assert (choice.arm, choice.could_lose) == ("a", 0)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (ServingCost(1.8, 2000, 100), ServingCost(1.5, 1500, 400)),
        (ServingCost(1.5, 9000, 100), ServingCost(1.8, 1000, 100)),
        (ServingCost(1.5, 1000, 100), ServingCost(1.5, 9000, 100)),
    ],
    ids=["a smaller encoder", "fewer tokens", "a smaller word table"],
)
def test_cost_is_the_work_for_a_word_and_then_the_size(first, second):
    verdict = judge([task("t", a=50, b=51)])
    assert recommend(verdict, [Candidate("b", second), Candidate("a", first)]).arm == "a"


def test_without_every_cost_the_score_decides():
    choice = recommend(judge([task("t", a=50, b=51)]), [*costing(a=1), Candidate("b")])
    assert (choice.arm, choice.criterion) == ("b", "score")


def test_an_arm_that_is_no_candidate_rules_none_out():
    choice = recommend(judge([task("t", published=90, a=50, b=51)]), costing(a=1.5, b=1.8))
    assert (choice.arm, choice.rivals) == ("a", ["b"])


def test_an_arm_that_diverged_or_has_no_score_is_passed_over():
    arms = [Candidate("wild", ServingCost(1.2), has_diverged=True), *costing(a=2, unscored=1)]
    assert recommend(judge([task("t", a=50, wild=50)]), arms).arm == "a"


def test_without_scores_cost_decides_and_the_loss_is_unknown():
    choice = recommend(judge([]), costing(a=2, b=1))
    assert (choice.arm, choice.could_lose) == ("b", None)


def test_an_arm_that_beats_the_baseline_comes_before_one_that_was_never_tested_against_it():
    verdict = judge([task("t", base=50, good=55, cheap=51)], VerdictConfig(baseline="base"))
    assert not verdict.beats("good", "cheap")
    assert recommend(verdict, costing(base=1.5, good=2, cheap=1)).arm == "good"


def test_a_cheap_arm_far_behind_is_not_chosen_for_want_of_a_test():
    scores = task("t", base=40, good=55, near=54, behind=52)
    verdict = judge([scores], VerdictConfig(baseline="base"))
    choice = recommend(verdict, costing(base=1, good=2, near=1.5, behind=1))
    assert choice.shortlist == ["near", "good"]


@pytest.mark.parametrize("seeds", [{0: -1, 1: 1}, {0: 0, 1: -1, 2: -15}], ids=["lost", "stalled"])
def test_a_cheap_arm_far_behind_cannot_hide_in_its_own_noise(seeds):
    scores = task("t", spread=0.5, a=60, b=60, c=60, cheap=50)
    scores.runs["cheap"] = {seed: 0 * scores.runs["a"][0] + 50 + by for seed, by in seeds.items()}
    verdict = judge([scores])
    choice = recommend(verdict, costing(a=2, b=1.9, c=2, cheap=1))
    assert verdict.outcome("a", "cheap") == "undecided"
    assert (choice.arm, choice.too_noisy) == ("b", ["cheap"])


def test_an_arm_that_beats_the_baseline_does_not_oust_a_cheaper_one_with_a_higher_score():
    scores = task("t", spread=0.1, base=50, good=53, other=50)
    scores.runs["high"] = task("t", spread=6, high=58).runs["high"]
    verdict = judge([scores], VerdictConfig(baseline="base"))
    assert verdict.outcome("high", "base") == "undecided"
    assert recommend(verdict, costing(base=2, good=2, high=1)).arm == "high"
    assert recommend(verdict, costing(base=2, good=2, high=3)).arm == "good"
