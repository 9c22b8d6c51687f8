"""The report's first screen, and verdict.json."""

import dataclasses
import json

import pytest

from flaxtok.model.config import ModelConfig
from flaxtok.report.cautions import doubts
from flaxtok.report.effects import effect_blocks
from flaxtok.report.findings import Findings
from flaxtok.report.noise import noise_blocks
from flaxtok.report.sentences import verdict_sentences
from flaxtok.report.verdict_file import verdict_json
from flaxtok.report.write import write_report
from flaxtok.study.results import ArmResults, Cell, Extension
from flaxtok.study.spec.config import VerdictConfig
from tests.study.made_up import made_up_run, made_up_task, pretrained_arm

pytestmark = pytest.mark.usefixtures("undrawn")


def arm(name, tokens_per_word, unknown_rate=0.0, **fields):
    tokens = {"tokens_per_word": tokens_per_word, "unknown_rate": unknown_rate}
    return ArmResults(name, {}, analyses={"tokens": tokens}, **fields)


def found(folder, skills, arms=None, seeds=3, **fields):
    return Findings(made_up_run(folder, skills, [made_up_task("t")], seeds, arms=arms, **fields))


def opening(findings):
    return " ".join([*verdict_sentences(findings), *doubts(findings)])


def test_the_file_has_every_pair_and_agrees_with_the_page(tmp_path):
    arms = [arm("a", 1.9), arm("b", 1.5), arm("c", 1.1)]
    results = made_up_run(tmp_path, {"a": 1.0, "b": 1.0, "c": 0.3}, [made_up_task("t")], arms=arms)
    results = dataclasses.replace(results, verdict=VerdictConfig(margin=3))
    summary = write_report(results)
    verdict = json.loads((tmp_path / "verdict.json").read_text("utf-8"))
    assert (verdict["format_version"], verdict["winner"], verdict["recommended"]) == (1, None, "b")
    level, *others = verdict["pairs"]
    assert list(level) == ["first", "second", "gap", "low", "high", "outcome"]
    assert list(level.values()) == ["a", "b", 0, -level["high"], level["high"], "equivalent"]
    assert [(pair["second"], pair["outcome"]) for pair in others] == [("c", "better")] * 2
    assert summary.verdict[0] == (
        "Use b: it is the cheapest to serve of the 2 candidates not found worse."
    )
    assert "equivalent to a: the gap is within the margin of 3 points" in summary.verdict[1]
    page = (tmp_path / "report.html").read_text("utf-8").partition("<main>")[2]
    assert page.index("Use b") < page.index("<img") < page.index("<nav")


@pytest.mark.parametrize(
    ("skills", "winner"), [({"a": 0.6, "big": 1.0}, "big"), ({"a": 0, "big": 0}, None)]
)
def test_references_are_never_recommended(tmp_path, skills, winner):
    arms = [arm("control", 1, is_control=True), arm("big", 1, is_published=True), arm("a", 2)]
    verdict = json.loads(verdict_json(found(tmp_path, skills | {"control": 0.1}, arms)))
    assert (verdict["winner"], verdict["recommended"]) == (winner, "a")


def test_published_models_alone_are_chosen_among(tmp_path):
    arms = [arm(name, 1, is_published=True) for name in "ab"]
    assert found(tmp_path, {"a": 0.5, "b": 0.9}, arms, seeds=1).recommendation.arm == "b"


def test_without_a_verdict_the_advice_is_on_cost_and_skips_an_arm_that_failed(tmp_path):
    arms = [arm("a", 2), arm("b", 1.5), arm("c", 1)]
    results = made_up_run(tmp_path, {"a": 0, "b": 0}, [made_up_task("t")], arms=arms)
    results.cells.append(Cell("c", 0, "t", 0, "failed"))
    assert "On cost alone, use b" in verdict_sentences(Findings(results))[0]


def test_a_larger_encoder_is_dearer_despite_fewer_tokens(tmp_path):
    shapes = [ModelConfig(size=size).shape(1000) for size in ("small", "tiny")]
    arms = [arm("small", 1.2, shape=shapes[0]), arm("tiny", 2, shape=shapes[1])]
    assert found(tmp_path, {"small": 1, "tiny": 1}, arms).recommendation.arm == "tiny"


def test_a_cheap_arm_that_trails_or_loses_text_is_doubted(tmp_path):
    arms = [arm("a", 2), arm("words", 1, unknown_rate=0.3)]
    findings = found(tmp_path, {"a": 0.75, "words": 0.65}, arms, seeds=2)
    gap = findings.verdict.gaps["a", "words"]
    assert f"The most that it could lose is {gap.high:.1f} points, to a." in opening(findings)
    assert f"a scored {gap.value:.1f} points above words" in doubts(findings)[0]
    assert doubts(findings)[1].startswith("30.0% of the tokens of words are unknown")
    assert "this study can decide no gap under" in opening(findings)


@pytest.mark.parametrize(("rare", "outcome"), [(2, "undecided"), (100, "equivalent")])
def test_agreement_on_a_rare_class_does_not_make_arms_equivalent(tmp_path, rare, outcome):
    data = made_up_task("t", size=400, labels=("x", "y"))
    examples = data.splits["test"]
    examples[:rare] = [dataclasses.replace(one, label="z") for one in examples[:rare]]
    data = dataclasses.replace(data, labels=("x", "y", "z"))
    verdict = Findings(made_up_run(tmp_path, {"a": 1, "b": 1}, [data])).verdict
    assert verdict.outcome("a", "b") == outcome


def test_it_names_the_metric_the_sample_the_model_and_the_corpus(tmp_path):
    arms = [pretrained_arm(tmp_path, name) for name in "ab"]
    for one in arms:
        one.settings["corpus"] = {"files": ["/home/me/news.txt"]}
    tasks = [made_up_task("x"), made_up_task("y", "tag", size=50)]
    findings = Findings(made_up_run(tmp_path, {"a": 0.5, "b": 0.9}, tasks, arms=arms))
    assert verdict_sentences(findings)[-1] == (
        "Scores are macro-F1 or entity F1 out of 100, averaged over 2 tasks (x and y), from 250 "
        "test examples. An arm is one tokenizer with the models trained on it, here with 3 "
        "pretraining seeds and 1 fine-tuning seed. The result holds for models of 4.39 M "
        "parameters, pretrained for 500 steps on news.txt."
    )


def test_what_would_settle_it_is_priced_for_every_arm(tmp_path):
    arms = [pretrained_arm(tmp_path, name) for name in "ab"]
    tasks = [made_up_task(name) for name in "xyz"]
    findings = Findings(made_up_run(tmp_path, {"a": 0.7, "b": 0.7}, tasks, arms=arms))
    design = findings.forecast.remedy("a", "b").design
    added = design.seeds - 3
    assert added > 0 and design.example_factor == 1
    assert f"{2 * added} more pretrainings and {6 * added} fine-tunings" in opening(findings)
    _, settling = noise_blocks(findings)
    assert settling.rows[0][-1] == f"{added * 8 * 12.5 / 60:.1f} min"


def test_one_seed_is_told_to_get_three(tmp_path):
    text = opening(found(tmp_path, {"a": 0.7, "b": 0.7}, seeds=1))
    assert "start with 3 pretraining seeds: 4 more pretrainings and 4 fine-tunings" in text


def test_a_difference_found_with_two_seeds_is_doubted(tmp_path):
    [doubt] = doubts(found(tmp_path, {"a": 0.3, "b": 1}, seeds=2))
    assert doubt.startswith("Two pretraining seeds cannot show")


def test_an_extended_study_says_so(tmp_path):
    findings = found(tmp_path, {"a": 0.5, "b": 0.9}, extensions=[Extension("pretraining", 2, 3)])
    [doubt] = json.loads(verdict_json(findings))["doubts"]
    assert doubt.startswith("This study was extended from 2 to 3 pretraining seeds")


def test_a_grid_gets_effects_and_a_curve_from_the_baseline(tmp_path):
    skills, arms = {}, []
    for size, skill in {1000: 0.2, 2000: 0.8, 4000: 0.8}.items():
        for name, own in ((f"plain{size}", {}), (f"free{size}", {"prefix": False})):
            skills[name] = skill
            settings = {"tokenizer": {"prefix": True} | own}
            arms.append(ArmResults(name, settings, own=own | {"vocab_size": size}))
    findings = found(tmp_path, skills, arms, verdict=VerdictConfig(baseline="plain2000"))
    table, gallery = effect_blocks(findings)
    assert [(*row[:3], row[-1]) for row in table.rows] == [
        ("vocab_size", "1000", "2", "worse"),
        ("vocab_size", "2000", "2", ""),
        ("vocab_size", "4000", "2", "undecided"),
        ("prefix", "true", "3", ""),
        ("prefix", "false", "3", "undecided"),
    ]
    assert len(gallery.pictures) == 1
    write_report(findings.results)
    assert len(json.loads((tmp_path / "verdict.json").read_text("utf-8"))["pairs"]) == 5


def test_a_setting_that_is_worse_across_the_grid_is_a_doubt(tmp_path):
    skills, arms = {}, []
    for size, skill in {1000: 0.6, 2000: 0.75}.items():
        for rate in range(6):
            skills[f"{size}-{rate}"] = skill
            arms.append(arm(f"{size}-{rate}", size, own={"vocab_size": size, "rate": rate}))
    findings = found(tmp_path, skills, arms, seeds=2)
    assert findings.recommendation.arm.startswith("1000")
    assert "Averaged over the other settings, vocab_size: 2000 is " in opening(findings)


def test_a_pair_that_a_baseline_leaves_untested_is_not_called_undetectable(tmp_path):
    arms, skills = [arm("a", 2), arm("b", 1), arm("c", 1)], {"a": 0.87, "b": 0.72, "c": 0.5}
    text = opening(found(tmp_path, skills, arms, verdict=VerdictConfig(baseline="c")))
    assert text.startswith("Use a:") and "It was not tested against b" in text
    assert "no detectable difference" not in text


def test_single_runs_are_equivalent_only_as_trained_models(tmp_path):
    text = opening(found(tmp_path, {"a": 1, "b": 1}, seeds=1, verdict=VerdictConfig(margin=5)))
    assert "Among these trained models, it is equivalent" in text


def test_seeds_that_failed_are_to_be_finished_and_not_added(tmp_path):
    results = made_up_run(tmp_path, {"a": 0.8, "b": 0.8}, [made_up_task("t")])
    results.cells[1:3] = [Cell("a", seed, "t", 0, "failed") for seed in (1, 2)]
    assert "To settle it, first finish the run" in opening(Findings(results))
