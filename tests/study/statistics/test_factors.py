import itertools

import pytest

from flaxtok.study.statistics.factors import factor_effects
from flaxtok.study.statistics.verdict import judge
from tests.study.statistics.test_verdict import task

ALGORITHMS, SIZES = {"x": 0, "y": 3}, {4000: 5, 1000: 0, 2000: 4}
GRID = {f"{a}{s}": {"algorithm": a, "size": s} for a, s in itertools.product(ALGORITHMS, SIZES)}
MEANS = {arm: 50 + ALGORITHMS[own["algorithm"]] + SIZES[own["size"]] for arm, own in GRID.items()}


def effects(factor):
    return {level.value: level.effect and level.effect.value for level in factor.levels}


def test_each_factor_is_averaged_over_the_others():
    verdict = judge([task("t", **MEANS)])
    algorithm, size = factor_effects(verdict, GRID)
    assert (effects(algorithm), algorithm.combinations) == ({"x": None, "y": 3}, 3)
    assert list(effects(size).items()) == [(1000, None), (2000, 4), (4000, 5)]
    assert [level.mean for level in size.levels] == pytest.approx([51.5, 55.5, 56.5])
    assert size.is_curve and not algorithm.is_curve
    assert algorithm.levels[1].effect.excludes_zero
    assert not verdict.gap("y1000", "x1000").excludes_zero


def test_a_failed_arm_takes_its_combination_out_of_every_level():
    means = {arm: mean for arm, mean in MEANS.items() if arm != "y1000"}
    algorithm, size = factor_effects(judge([task("t", **means)]), GRID)
    assert (effects(algorithm)["y"], algorithm.combinations) == (3, 2)
    assert (effects(size)[4000], size.combinations) == (5, 1)


def test_effects_are_from_a_named_arms_values():
    verdict = judge([task("t", **MEANS)])
    assert list(map(effects, factor_effects(verdict, GRID, "y2000"))) == [
        {"x": -3, "y": None},
        {1000: -4, 2000: None, 4000: 1},
    ]


def test_a_setting_that_moves_with_a_factor_is_named_and_gets_no_effect_of_its_own():
    settings = {arm: own | {"rate": own["size"] > 2000} for arm, own in GRID.items()}
    factors = factor_effects(judge([task("t", **MEANS)]), settings)
    assert [(one.key, one.tied_keys) for one in factors] == [("algorithm", []), ("size", ["rate"])]


def test_a_plain_list_of_arms_has_no_factors():
    settings = {"a": ("x", True), "b": ("y", True), "c": ("x", False)}
    settings = {arm: {"algorithm": one, "prefix": other} for arm, (one, other) in settings.items()}
    assert not factor_effects(judge([task("t", a=50, b=51, c=52)]), settings)


@pytest.mark.parametrize("size", [300, 1000, None])
def test_an_arm_outside_the_grid_changes_no_effect(size):
    settings = {arm: own | {"source": None} for arm, own in GRID.items()}
    settings["other"] = {"algorithm": "z", "size": size, "source": "theirs"}
    algorithm, size = factor_effects(judge([task("t", **MEANS, other=20)]), settings, "other")
    assert (effects(algorithm), algorithm.tied_keys) == ({"x": None, "y": 3}, [])
    assert effects(size) == {1000: None, 2000: 4, 4000: 5}


def test_a_level_at_which_all_failed_leaves_the_others_their_effect():
    means = {arm: mean for arm, mean in MEANS.items() if "4000" not in arm}
    assert effects(factor_effects(judge([task("t", **means)]), GRID)[1]) == {1000: None, 2000: 4}
