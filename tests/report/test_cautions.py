"""What the report says, beside the verdict, of runs that were not a fair test."""

import dataclasses
import json

import pytest

from flaxtok import artifacts
from flaxtok.finetuning import scoring
from flaxtok.report.cautions import doubts
from flaxtok.report.findings import Findings
from flaxtok.report.leaks import leak_blocks
from flaxtok.report.sentences import verdict_sentences
from flaxtok.report.training import training_blocks
from tests.study.made_up import made_up_run, made_up_task, pretrained_arm

pytestmark = pytest.mark.usefixtures("undrawn")


@pytest.fixture
def run(tmp_path):
    """b is clearly better than a."""
    arms = [pretrained_arm(tmp_path, name) for name in "ab"]
    return made_up_run(tmp_path, {"a": 0.5, "b": 0.9}, [made_up_task("t")], arms=arms)


def amend(folder, settings=None, **summary):
    path = folder / artifacts.MANIFEST
    stored = json.loads(path.read_text())
    stored["summary"] |= summary
    stored["settings"] |= settings or {}
    path.write_text(json.dumps(stored))


def sentences(results):
    """The headline, and then the doubts."""
    findings = Findings(results)
    return [verdict_sentences(findings)[0], *doubts(findings)]


def table_rows(results, file_name):
    blocks = training_blocks(Findings(results))
    tables = [block for block in blocks if getattr(block, "file_name", "") == file_name]
    return [list(map(str, row)) for table in tables for row in table.rows]


def test_a_fair_run_needs_no_caution(run):
    assert sentences(run) == ["Use b: it is better than a."]
    assert not table_rows(run, "updates") and not table_rows(run, "learning-rates")


@pytest.mark.parametrize(
    ("loss", "what", "shown"),
    [(1236.0, "diverged", "diverged"), (7.0, "never left the bag-of-words plateau", "never")],
)
def test_no_arm_is_called_better_than_one_that_did_not_learn(run, loss, what, shown):
    amend(run.arms[0].pretrained[1], held_out_loss=loss)
    amend(run.arms[0].pretrained[2], plateau_exit_step=1200)
    found = sentences(run)
    assert found[0] == (
        f"Use b: it scored higher than a, but pretraining {what} in a, so this is no fair test."
    )
    assert found[1].startswith(f"Pretraining {what} in a (1 of 3 seeds, loss {loss:,.2f} against")
    assert [row[-1] for row in table_rows(run, "budgets")] == [f"–, {shown}, 1200", "–, –, –"]


def test_a_fault_of_the_winner_is_named_but_takes_nothing_from_it(run):
    amend(run.arms[1].pretrained[0], held_out_loss=7.0)
    found = sentences(run)
    assert found[0] == "Use b: it is better than a."
    assert "plateau in b" in found[1]


def test_a_fault_is_named_without_a_winner_and_without_tasks(tmp_path):
    arms = [pretrained_arm(tmp_path, name) for name in "abc"]
    results = made_up_run(tmp_path, {"a": 0.9, "b": 0.9, "c": 0.3}, [made_up_task("t")], arms=arms)
    amend(arms[2].pretrained[0], held_out_loss=99.0)
    assert sentences(results)[0].endswith("The test is not fair: pretraining diverged in c.")
    assert "diverged in c" in sentences(dataclasses.replace(results, tasks={}, cells=[]))[1]


def test_a_difference_in_updates_is_stated(run):
    for cell in run.cells:
        if cell.arm == "b":
            amend(cell.folder, steps=3, planned_steps=22)
    assert table_rows(run, "updates") == [["t", "21", "22"]]
    assert "updates" not in " ".join(sentences(run))
    amend(run.cells[-1].folder, planned_steps=768)
    assert "fine-tuning updates on t (21 to 768)" in " ".join(sentences(run))


def test_a_mix_of_precisions_is_named(run):
    amend(run.arms[1].pretrained[2], precision="bfloat16")
    amend(run.cells[0].folder, precision="bfloat16")
    amend(run.cells[-1].folder, precision="float32")
    assert sentences(run)[-2:] == [
        "Pretraining ran in a mix of precisions: float32 in a and b; bfloat16 in b.",
        "Fine-tuning ran in a mix of precisions: bfloat16 in a; float32 in b.",
    ]


def test_automatic_pooling_that_fell_back_is_named(run):
    amend(run.cells[0].folder, pooling="cls")
    amend(run.cells[-1].folder, {"finetune": {"pooling": "auto"}}, pooling="mean")
    assert "[CLS]" not in " ".join(sentences(run))
    amend(run.cells[0].folder, {"finetune": {"pooling": "auto"}})
    assert sentences(run)[-1].startswith("finetune.pooling: auto used [CLS] for a,")


def test_rates_chosen_on_dev_are_shown(run):
    for cell, rate in zip(run.cells, [1e-3, 3e-4, 1e-3, 1e-3, 1e-3, 1e-3], strict=True):
        amend(cell.folder, learning_rate=rate, dev_by_rate=[{}, {}])
    assert table_rows(run, "learning-rates") == [["t", "0.0003, 0.001", "0.001"]]


def test_a_task_is_also_scored_without_the_test_examples_that_are_in_train(tmp_path):
    data = made_up_task("t", metric="accuracy", notes={"overlap": {"test": 50}})
    data.splits["train"] = data.splits["train"][:50]
    results = made_up_run(tmp_path, {"a": 0.9, "b": 0.9}, [data], 1)
    gold = [example.label for example in data.splits["test"]]
    # Right on all 50 that were seen, and on 30 of the other 150.
    scoring.write_predictions(results.cells[0].folder, data, "test", gold[:80] + gold[79:-1])
    scoring.write_predictions(results.cells[1].folder, data, "test", gold)
    [table] = leak_blocks(Findings(results))
    assert list(map(str, table.rows[0])) == ["t", "50 of 200", "20.0", "100.0", "–"]
    assert "also in train in t (50 of 200)" in " ".join(sentences(results))


def test_a_single_arms_score_is_also_called_flattered(tmp_path):
    notes = {"overlap": {"test": 50}, "origins": {"dev": "same as test"}}
    results = made_up_run(tmp_path, {"a": 0.9}, [made_up_task("t", notes=notes)], 1)
    headline, selected_on_test, leaked = sentences(results)
    assert "It scores" in headline
    assert selected_on_test == "Scores on t are flattered: the test set also served as dev."
    assert "also in train in t (50 of 200)" in leaked


def test_a_topic_loss_that_an_arm_could_not_have_is_named(run):
    amend(run.arms[0].pretrained[0], has_topic_loss=True)
    amend(run.arms[1].pretrained[0], has_topic_loss=False)
    assert sentences(run)[-1].startswith("pretrain.topic_weight was not used for b:")
