import numpy as np
import pytest

from benchmarks.screen_agreement import agreement, rank_correlation
from flaxtok.study.results import COLUMNS, as_csv


def screen_of(means):
    arms = {
        name: {"mean": mean, "tokens_per_word": mean, "is_reference": name == "control"}
        for name, mean in means.items()
    }
    return {"arms": arms, "metrics": {"t": "f1"}, "first_choice": "a"}


def write_run(folder, scores, *more):
    rows = [(arm, 0, "t", 0, "test", "f1", score, "ok") for arm, score in scores.items()]
    for other in (("t", 0, "dev", "f1"), ("t", 0, "test", "accuracy"), ("u", 0, "test", "f1")):
        rows += [(arm, 0, *other, 100 - score, "ok") for arm, score in scores.items()]
    (folder / "results.csv").write_bytes(as_csv([COLUMNS, *rows, *more]))


def test_a_case_worked_by_hand(tmp_path):
    screen = screen_of({"control": 9, "a": 5, "b": 4, "c": 3, "d": 2, "e": 1})
    second_seed = [("a", 1, "t", seed, "test", "f1", 46, "ok") for seed in (0, 1)]
    write_run(tmp_path, {"control": 99, "a": 50, "b": 51, "c": 40, "d": 30, "e": 31}, *second_seed)
    lines = agreement(screen, tmp_path)
    # Two swaps of neighbours: 1 - 6 * 4 / (5 * 24). Its z is 1.099 ± 1.96 * sqrt(1.32 / 2).
    assert "0.80 (95% interval -0.46 to 0.99)" in lines[1]
    assert [line.split()[-1] for line in lines[2:5]] == ["3.00.", "20.00.", "11.00."]
    assert "do not show that the screen predicts" in lines[5]


@pytest.mark.parametrize("last", [[], [("d", 0, "t", 0, "test", "f1", "", "pending")]])
def test_an_unfinished_run_is_refused(tmp_path, last):
    write_run(tmp_path, {"a": 3, "b": 2, "c": 1}, *last)
    with pytest.raises(SystemExit, match="d on t"):
        agreement(screen_of({"a": 5, "b": 4, "c": 3, "d": 2}), tmp_path)


def test_unrelated_rankings_seldom_seem_to_agree_and_full_agreement_has_an_interval():
    random = np.random.default_rng(0)
    lows = [rank_correlation(range(8), random.permutation(8))[1] for _ in range(300)]
    assert np.mean(np.array(lows) > 0) <= 0.04
    correlation, low, high = rank_correlation(range(8), range(8))
    assert 0.5 < low < 0.95 and correlation == high == pytest.approx(1)
