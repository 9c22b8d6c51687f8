import numpy as np
import pytest

from flaxtok.study.statistics.sources import split_variance
from flaxtok.study.statistics.verdict import DevScores, TaskScores


def planted(seeds, finetunings):
    """Two tasks. An arm's standard deviations: examples 0.5, pretraining 2 and fine-tuning 3.

    A pretraining's luck is the same on both tasks, and the arms share another 5 points of it.
    """
    random = np.random.default_rng(0)
    luck = 2 * random.normal(size=(2, seeds, 1, 1)) + 5 * random.normal(size=(seeds, 1, 1))
    tasks = []
    for name in "xy":
        scores = luck + 3 * random.normal(size=(2, seeds, finetunings, 1))
        scores = scores + 0.5 * random.normal(size=(2, 1, 1, 2001))
        runs = {arm: dict(enumerate(own)) for arm, own in zip("ab", scores, strict=True)}
        tasks.append(TaskScores(name, name, 500, runs, DevScores(runs, {})))
    return split_variance(tasks, [("a", "b")])


def test_planted_variances_are_found():
    found = planted(400, 3)
    assert found.examples == pytest.approx(2 * 0.5**2 / 2, rel=0.15)
    assert found.pretraining == pytest.approx(2 * 2**2 / 400, rel=0.2)
    assert found.finetuning == pytest.approx(2 * 3**2 / (400 * 3 * 2), rel=0.1)
    assert found.seeds_unpaired - found.seeds == pytest.approx(2 * 5**2 / 400, rel=0.15)


@pytest.mark.parametrize(
    ("seeds", "finetunings", "known"),
    [(3, 1, [True, False, False]), (1, 3, [True, False, True]), (1, 1, [False, False, False])],
)
def test_what_was_not_repeated_is_unknown(seeds, finetunings, known):
    found = planted(seeds, finetunings)
    assert [one is not None for one in (found.seeds, found.pretraining, found.finetuning)] == known
