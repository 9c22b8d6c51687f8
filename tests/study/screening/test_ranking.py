import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import f1_score

from flaxtok.data.labelled.examples import TaskData, TextExample
from flaxtok.study.screening.folds import pool_of
from flaxtok.study.screening.ranking import rank

SIZE = 600
GOLD = np.arange(SIZE) % 2


def pool(metric="accuracy", corpus="c", copies=1):
    examples = [TextExample("", f"text {n}", None, str(label)) for n, label in enumerate(GOLD)]
    splits = {"train": examples * copies, "dev": [], "test": []}
    return pool_of(TaskData("t", "classify", ("0", "1"), splits, metric, corpus=corpus))


def guesses(accuracy, seed):
    is_right = np.random.default_rng(seed).random(SIZE) < accuracy
    return np.where(is_right, GOLD, 1 - GOLD).astype(str)


def ranked(by_arm, pools=None):
    return rank(pools or {"t": pool()}, list(by_arm), lambda arm, _: list(by_arm[arm]))


def test_means_are_scikit_learns_and_ranks_stay_open_between_near_equals():
    by_arm = {"poor": guesses(0.6, 0), "good": guesses(0.88, 1), "best": guesses(0.9, 2)}
    ranking = ranked(by_arm, {"t": pool("f1")})
    for arm, found in by_arm.items():
        expected = 100 * f1_score(GOLD.astype(str), found, average="macro")
        assert ranking.means[arm] == pytest.approx(expected)
    assert list(ranking.means)[-1] == "poor" and not ranking.at_floor
    assert list(map(ranking.places, by_arm)) == [(3, 3), (1, 2), (1, 2)]


def test_an_interval_is_the_paired_t_interval_with_twice_the_variance():
    by_arm = {"a": guesses(0.8, 0), "b": guesses(0.7, 1)}
    a, b = (100.0 * (found == GOLD.astype(str)) for found in by_arm.values())
    low, high = stats.ttest_rel(a, b).confidence_interval()
    assert ranked(by_arm).half_widths["a", "b"] == pytest.approx((high - low) / 2**0.5, rel=0.06)


def test_more_arms_widen_the_intervals_unless_they_are_twins():
    by_arm = {"a": guesses(0.8, 0), "b": guesses(0.7, 1)}
    alone = ranked(by_arm).half_widths["a", "b"]
    twins = ranked(by_arm | {"twin": by_arm["a"]})
    assert twins.half_widths["a", "b"] == alone
    assert twins.places("twin") == twins.places("a") and twins.gap("twin", "a") == (0, 0, 0)
    assert ranked(by_arm | {"c": guesses(0.7, 2)}).half_widths["a", "b"] > 1.2 * alone


def test_repeated_texts_and_tasks_on_one_corpus_add_no_certainty():
    by_arm = {"a": guesses(0.8, 0), "b": guesses(0.7, 1)}
    alone = ranked(by_arm).half_widths["a", "b"]
    doubled = {arm: np.tile(found, 2) for arm, found in by_arm.items()}
    assert ranked(doubled, {"t": pool(copies=2)}).half_widths["a", "b"] == pytest.approx(alone)
    assert ranked(by_arm, {"t": pool(), "u": pool()}).half_widths["a", "b"] == pytest.approx(alone)
    assert ranked(by_arm, {"t": pool(), "u": pool(corpus="d")}).half_widths["a", "b"] < 0.8 * alone


def test_a_task_is_at_its_floor_unless_some_arm_clears_it():
    assert ranked({"a": guesses(0.51, 0), "b": guesses(0.5, 1)}).at_floor == ["t"]
    assert not ranked({"a": guesses(0.7, 0), "b": guesses(0.5, 1)}).at_floor
