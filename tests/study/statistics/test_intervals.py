import numpy as np
import pytest
from scipy import stats

from flaxtok.study.statistics.intervals import Comparison, Scope, estimate, minus
from flaxtok.study.statistics.resampling import RESAMPLES, Resampler
from tests.study.statistics.test_resampling import mean, tally


def steady(*seeds):
    """Runs whose scores do not depend on the test examples."""
    return {s: np.outer(scores, np.ones(RESAMPLES + 1)) for s, scores in enumerate(seeds)}


def compared(pretrainings=None, **arms):
    """Each arm has one score for each pretraining seed."""
    runs = {arm: steady(*([score] for score in scores)) for arm, scores in arms.items()}
    return Comparison({arm: estimate([own]) for arm, own in runs.items()}, 1000, pretrainings)


def bounds(comparison, first="a", second="b"):
    gap = comparison.interval(minus(first, second), 0.05)
    return gap.low, gap.high


def test_arms_with_other_seeds_get_welchs_interval():
    first, second = [70.1, 72.3, 71.0], [68.0, 69.9, 65.2, 67.7]
    welch = stats.ttest_ind(first, second, equal_var=False).confidence_interval()
    assert bounds(compared(a=first, b=second)) == pytest.approx(welch)


def test_two_arms_with_the_same_seeds_get_the_paired_interval():
    first, second = [70.1, 62.3, 81.0, 75.5], [68.0, 61.9, 79.2, 74.1]
    paired = stats.ttest_rel(first, second).confidence_interval()
    assert bounds(compared(a=first, b=second)) == pytest.approx(paired)


def test_fine_tuning_seeds_of_one_pretraining_are_paired_too():
    first, second = [70.1, 62.3, 81.0, 75.5], [68.0, 61.9, 79.2, 74.1]
    arms = {"a": estimate([steady(first)]), "b": estimate([steady(second)])}
    paired = stats.ttest_rel(first, second).confidence_interval()
    assert bounds(Comparison(arms, 1000)) == pytest.approx(paired)


@pytest.mark.parametrize(
    ("second", "test"),
    [([68.0, 61.9, 79.2], stats.ttest_rel), ([79.2, 68.0, 61.9], stats.ttest_ind)],
)
def test_with_three_seeds_the_narrower_interval_is_taken_at_half_the_error_rate(second, test):
    first = [70.1, 62.3, 81.0]
    expected = test(first, second).confidence_interval(0.975)
    assert bounds(compared(a=first, b=second)) == pytest.approx(expected)


BLOCKS = {"a": [70, 75, 81], "b": [69, 74.5, 79], "c": [66, 74, 77], "d": [72, 75, 82]}


def residual_mean_square(arms):
    """Of the least-squares fit of an effect for each arm and each seed."""
    scores = np.array(list(arms.values()), float)
    rows, columns = scores.shape
    design = np.hstack([np.repeat(np.eye(rows), columns, 0), np.tile(np.eye(columns), (rows, 1))])
    fit, _, rank, _ = np.linalg.lstsq(design, scores.ravel())
    return np.sum((scores.ravel() - design @ fit) ** 2) / (scores.size - rank)


def test_more_arms_pool_their_spread_as_in_a_randomized_block_design():
    low, high = bounds(compared(**BLOCKS))
    expected = stats.t.ppf(0.975, 6) * np.sqrt(2 * residual_mean_square(BLOCKS) / 3)
    assert (high - low) / 2 == pytest.approx(expected)


def test_a_noisy_pair_keeps_its_own_spread():
    low, high = bounds(compared(**BLOCKS), "c", "d")
    own = stats.sem(np.subtract(BLOCKS["c"], BLOCKS["d"]))
    assert (high - low) / 2 == pytest.approx(stats.t.ppf(0.975, 6) * own)


def test_a_diverged_seed_widens_only_its_own_arms_intervals():
    comparison = compared(**BLOCKS, wild=[70, 20, 80])
    assert bounds(comparison) == pytest.approx(bounds(compared(**BLOCKS)))
    paired = stats.ttest_rel(BLOCKS["a"], [70, 20, 80]).confidence_interval()
    assert bounds(comparison, "a", "wild") == pytest.approx(paired)


def test_arms_on_one_pretraining_add_no_degrees_of_freedom():
    shared = compared({"a": 0, "c": 0, "b": 1, "d": 1}, **BLOCKS)
    assert [term.freedom for term in shared.noise(minus("a", "b")).pretraining] == [2]


def test_an_interval_stays_on_the_scale():
    assert bounds(compared(a=[10, 90], b=[80, 30])) == (-100, 100)


def test_seeds_that_happen_to_agree_do_not_hide_their_luck_on_examples():
    random = np.random.default_rng(0)
    test_set = Resampler(range(400), 0).split(range(400))
    shuffles = (random.permutation(np.arange(400) % 2) for _ in range(6))
    rows = [mean(test_set.totals_RK(tally(right)))[None] for right in shuffles]
    arms = {"a": estimate([dict(enumerate(rows[:3]))]), "b": estimate([dict(enumerate(rows[3:]))])}
    _, high = bounds(Comparison(arms, 400))
    assert high == pytest.approx(1.96 * np.sqrt(2 * 0.25 / (400 * 3)), rel=0.15)


def test_noise_shared_by_seeds_and_examples_is_counted_once():
    random = np.random.default_rng(0)
    test_set = Resampler(range(400), 0).split(range(400))

    def arm():
        scores = [mean(test_set.totals_RK(tally(random.normal(size=400)))) for _ in range(50)]
        return estimate([{seed: row[None] for seed, row in enumerate(scores)}])

    gaps = [bounds(Comparison({"a": arm(), "b": arm()}, 400)) for _ in range(10)]
    true_half_width = 1.96 * np.sqrt(2 / (400 * 50))
    assert np.mean([(high - low) / 2 for low, high in gaps]) == pytest.approx(
        true_half_width, rel=0.12
    )


def test_more_finetunings_or_tasks_do_not_average_out_a_pretraining_seed():
    once = estimate([steady([60], [62], [67])])
    often = estimate([steady([60] * 5, [62] * 5, [67] * 5)] * 7)
    for arm in (once, often):
        [term] = Comparison({"a": arm}, 1000).noise({"a": 1}).pretraining
        assert (term.variance, term.freedom) == (pytest.approx(stats.sem([60, 62, 67]) ** 2), 2)


def test_a_seed_with_more_finished_runs_weighs_no_more():
    assert estimate([steady([60, 60, 60], [70])]).mean == 65


def test_scope_is_that_of_the_least_repeated_task():
    assert estimate([steady([1], [2])]).scope == Scope.RECIPES
    assert estimate([steady([1], [2]), steady([1, 2])]).scope == Scope.CHECKPOINTS
    assert estimate([steady([1]), steady([1, 2])]).scope == Scope.FINETUNED_MODELS
