import dataclasses

import numpy as np
import pytest

from flaxtok.study.spec.config import VerdictConfig
from flaxtok.study.statistics.intervals import Interval, minus
from flaxtok.study.statistics.resampling import RESAMPLES
from flaxtok.study.statistics.verdict import DevScores, TaskScores, UnclearedFloor, judge, outcome


def task(name, floor=10.0, spread=1.0, **means):
    """Three pretraining seeds an arm, `spread` apart, in an order that turns from arm to arm."""
    ones = np.ones((1, RESAMPLES + 1))
    runs = {
        arm: {seed: (mean + spread * ((seed + turn) % 3 - 1)) * ones for seed in range(3)}
        for turn, (arm, mean) in enumerate(means.items())
    }
    return TaskScores(name, name, 500, runs, DevScores(runs, {"majority class": floor * ones[0]}))


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (-2, 2, "equivalent"),
        (0.5, 1.5, "equivalent"),
        (0.1, 2.1, "better"),
        (-2.1, -0.1, "better"),
        (0, 2.1, "undecided"),
        (-2.1, 1, "undecided"),
    ],
)
def test_outcomes(low, high, expected):
    assert outcome(Interval((low + high) / 2, low, high), 2) == expected


def test_a_sure_gap_within_the_margin_makes_no_winner():
    tasks = [task("t", spread=0.1, a=51, b=50)]
    assert judge(tasks).gap("a", "b").excludes_zero and judge(tasks).winner is None
    assert judge(tasks, VerdictConfig(margin=0.5)).winner == "a"


def test_a_baseline_pays_only_for_its_own_pairs():
    tasks = [task("t", a=53, b=50, c=50, d=49, e=45)]
    every, few = judge(tasks), judge(tasks, VerdictConfig(baseline="b"))
    assert list(few.gaps) == [("a", "b"), ("b", "c"), ("b", "d"), ("b", "e")]
    assert few.gap("a", "b") == every.comparison.interval(minus("a", "b"), 0.05 / 4)
    assert few.gap("a", "b").half_width < every.gap("a", "b").half_width
    assert few.gap("a", "e").low == pytest.approx(few.gap("a", "b").low + few.gap("b", "e").low)
    assert judge(tasks, VerdictConfig(baseline="failed")).gaps == every.gaps


def test_a_winner_must_beat_every_other_arm():
    assert judge([task("t", a=50, b=60, c=51)]).winner == "b"
    close = judge([task("t", a=50, b=60, c=59)])
    assert close.winner is None
    assert close.detected == [("b", "a"), ("c", "a")]


def test_more_arms_widen_every_interval():
    assert judge([task("t", a=53, b=50)]).winner == "a"
    crowd = task("t", a=53, b=50, c=50, d=50)
    verdict = judge([crowd])
    assert not verdict.detected
    assert verdict.on_task(crowd).interval(minus("a", "b"), 0.05).excludes_zero


def test_a_task_on_which_no_arm_clears_the_floor_is_left_out():
    verdict = judge([task("learned", a=50, b=50), task("not", floor=30, a=20, b=29)])
    assert [counted.name for counted in verdict.tasks] == ["learned"]
    assert verdict.at_floor == {"not": UnclearedFloor("majority class", 30, 29)}
    assert not verdict.detected


def test_one_bad_arm_does_not_cost_the_others_their_task():
    verdict = judge([task("entities", floor=40, a=53, b=15)])
    assert not verdict.at_floor
    assert verdict.winner == "a"


def test_floors_are_decided_on_dev():
    above, below = task("t", floor=30, a=60, b=50), task("t", floor=30, a=20, b=10)
    assert judge([dataclasses.replace(above, dev=below.dev)]).at_floor
    assert not judge([dataclasses.replace(below, dev=above.dev)]).at_floor


def test_an_arm_must_clear_every_floor_by_two_standard_errors():
    noise_R = np.array([0, *[-1, 1] * (RESAMPLES // 2)])
    floors_R = {"majority class": 0 * noise_R + 10, "no pretraining": 0 * noise_R + 40}

    def uncleared(**arms_R):
        runs = {arm: {0: arm_R[None]} for arm, arm_R in arms_R.items()}
        scores = dataclasses.replace(task("t", a=50, b=50), dev=DevScores(runs, floors_R))
        return judge([scores]).at_floor.get("t")

    assert uncleared(a=41.9 + noise_R) == UnclearedFloor("no pretraining", 40, 41.9)
    assert uncleared(a=42.1 + noise_R) is None
    assert uncleared(a=45 + 3 * noise_R, b=43 + noise_R) is None


def test_arms_are_compared_on_the_same_tasks_only():
    verdict = judge([task("easy", a=90, b=90), task("hard", a=20)])
    assert [counted.name for counted in verdict.tasks] == ["easy"]
    assert verdict.gaps["a", "b"].value == 0


def test_an_arm_that_has_barely_begun_does_not_cost_the_others_their_tasks():
    tasks = [task("x", a=50, b=50, c=50), task("y", a=50, b=50), task("z", a=50, b=50)]
    verdict = judge(tasks)
    assert (list(verdict.estimates), len(verdict.tasks)) == (["a", "b"], 3)


def test_nothing_to_compare():
    for tasks in ([], [task("t")], [task("t", a=50)], [task("x", a=50), task("y", b=90)]):
        verdict = judge(tasks)
        assert verdict.winner is None
        assert not verdict.gaps


def test_a_reference_keeps_no_task_on_which_the_candidates_are_at_the_floor():
    tasks = [task("t", floor=30, a=17, b=17, published=80)]
    assert not judge(tasks).at_floor
    assert judge(tasks, references={"published"}).at_floor["t"].best_arm_score == 17
    alone = [task("t", floor=30, a=17, published=80)]
    assert judge(alone, references={"published"}).winner == "published"


def test_a_reference_that_failed_a_task_does_not_cost_the_candidates_theirs():
    tasks = [*(task(name, a=50, b=50, published=80) for name in "tuv"), task("w", a=90, b=30)]
    verdict = judge(tasks, references={"published"})
    assert (list(verdict.estimates), len(verdict.tasks), verdict.winner) == (["a", "b"], 4, "a")
