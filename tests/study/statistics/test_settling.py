import dataclasses

import numpy as np
import pytest
from scipy import stats

from flaxtok.study.statistics.resampling import RESAMPLES
from flaxtok.study.statistics.settling import Design, Forecast
from flaxtok.study.statistics.verdict import DevScores, judge
from tests.study.statistics.test_verdict import task


def remedy(dev, test=None):
    scores = dataclasses.replace(test or task("t", a=50, b=50), dev=dev)
    return Forecast(judge([scores])).remedy("a", "b")


@pytest.mark.parametrize(("gap", "half_width"), [(0, 2), (0.5, 1.5), (-3, 3)])
def test_the_seeds_are_the_fewest_whose_t_interval_decides_the_gap_on_dev(gap, half_width):
    found = remedy(task("t", a=50 + gap, b=50).dev)
    deviation = np.std([-1, -1, 2], ddof=1)
    enough = [
        n for n in range(4, 30) if stats.t.ppf(0.975, n - 1) * deviation <= half_width * n**0.5
    ]
    assert (found.dev_gap, found.half_width, found.design) == (gap, half_width, Design(enough[0]))


def test_test_scores_have_no_say():
    dev = task("t", a=51, b=50).dev
    assert remedy(dev, task("t", spread=9, a=40, b=45)) == remedy(dev)


def test_a_gap_that_dev_expects_to_be_found_already_still_gets_more_seeds():
    found = remedy(task("t", a=70, b=50).dev)
    assert found.half_width == 2 and found.design.seeds > 3


@pytest.mark.parametrize(("size_ratio", "factor"), [(1, 10), (0.25, 3), (100, None)])
def test_noise_from_examples_takes_more_examples_by_the_size_of_the_test_set(size_ratio, factor):
    """A standard error of 3 on dev needs (1.97 * 3 / 2)² = 8.7 times dev's examples for ±2."""
    noise_R = 3 * np.array([[0, *[-1, 1] * (RESAMPLES // 2)]])
    runs = {
        "a": dict.fromkeys(range(3), 50 + noise_R),
        "b": dict.fromkeys(range(3), 50 + 0 * noise_R),
    }
    assert remedy(DevScores(runs, {}, size_ratio)).design == (factor and Design(3, factor))


def test_a_copy_of_the_test_set_is_no_dev():
    assert remedy(dataclasses.replace(task("t", a=50, b=50).dev, size_ratio=None)) is None
