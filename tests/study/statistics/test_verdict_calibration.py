"""A short, seeded run of benchmarks/verdict_errors.py, which has the figures for the docs."""

import numpy as np
import pytest

from benchmarks.verdict_errors import HARD, Design, a_margin_apart, among_equal_arms, simulate
from flaxtok.study.statistics import settling

STUDIES = 150
# A true rate of 5% stays below this in 99 of 100 such runs.
MOST_ERRORS = 0.095


@pytest.mark.slow
@pytest.mark.parametrize(
    "design",
    [
        Design("accuracy", arms=4, correlation=0.8),
        Design("macro-F1"),
        Design("entity F1", arms=3, seeds=2, correlation=0.8),
    ],
    ids=lambda design: design.metric,
)
def test_errors_are_rare_and_right_answers_are_not(design):
    different, rightly_equivalent = among_equal_arms(design, STUDIES)
    equivalent, rightly_better = a_margin_apart(design, STUDIES)
    assert max(different, equivalent) <= MOST_ERRORS
    assert min(rightly_equivalent, rightly_better) >= 0.15


def test_seeds_that_outweigh_the_examples_raise_no_more_alarms():
    assert among_equal_arms(HARD["2 arms, noise mostly from seeds"], STUDIES)[0] <= MOST_ERRORS


def test_a_forecast_from_a_small_dev_split_is_near_what_more_seeds_give():
    noise = {"arms": 4, "pretraining": 0.03, "arm_on_example": 0.3}
    foreseen = [
        settling.Forecast(verdict).half_width("0", "1", settling.Design(seeds=9))
        for verdict in simulate(Design(dev_share=0.25, **noise), 25)
    ]
    found = [verdict.gap("0", "1").half_width for verdict in simulate(Design(seeds=9, **noise), 10)]
    assert np.median(foreseen) == pytest.approx(np.median(found), rel=0.15)
