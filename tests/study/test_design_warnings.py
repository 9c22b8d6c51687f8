import pytest

from flaxtok.errors import UserError
from flaxtok.study.design_warnings import design_warnings
from flaxtok.study.spec.study import load_study
from tests.study.conftest import write_study
from tests.study.made_up import made_up_task


def warnings(folder, *overrides, examples=2000, **changes):
    study = load_study(write_study(folder, **changes), overrides)
    return " ".join(design_warnings(study, {"topics": made_up_task("topics", size=examples)}))


def test_too_few_seeds(tmp_path):
    assert "cannot decide between tokenizers" in warnings(tmp_path, "pretrain.seeds=[0]")
    assert "unlikely to decide anything" in warnings(tmp_path)
    assert not warnings(tmp_path, "pretrain.seeds=[0, 1, 2]")


def test_too_few_test_examples_for_the_margin(tmp_path):
    three = "pretrain.seeds=[0, 1, 2]"
    assert "narrower than ±4.4 points" in warnings(tmp_path, three, examples=100)
    assert not warnings(tmp_path, three, "verdict.margin=5", examples=100)


def test_a_study_that_compares_nothing_is_not_warned(tmp_path):
    assert not warnings(tmp_path, tokenizers={"wp": {}, "control": {"pretrain": {"steps": 0}}})


def test_the_dry_run_gives_the_warnings(cli, tmp_path):
    done = cli("run", write_study(tmp_path), "--dry-run", "--json", "--out", tmp_path / "run")
    assert "With two pretraining seeds" in done.err and len(done.json["warnings"]) == 2


@pytest.mark.parametrize(("name", "cause"), [("wq", "arm 'wq'"), ("control", "is a control")])
def test_a_baseline_must_be_an_arm_that_is_compared(tmp_path, name, cause):
    arms = {"wp": {}, "control": {"pretrain": {"steps": 0}}}
    with pytest.raises(UserError, match=f"verdict.baseline: .*{cause}"):
        load_study(write_study(tmp_path, tokenizers=arms, verdict={"baseline": name}))
