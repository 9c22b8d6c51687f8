import json

import pytest

from flaxtok.analysis import probe
from flaxtok.analysis.probe import prefix_probe
from flaxtok.errors import UserError
from flaxtok.hub import check
from flaxtok.tokenizer.entries import entries
from flaxtok.tokenizer.tokenizer import Tokenizer
from tests.train.runs import command, packed


def test_it_finds_a_planted_direction_and_nothing_in_noise(trained, random_model):
    model = random_model(Tokenizer.load(trained("unigram")))
    assert prefix_probe(model)["balanced_accuracy"] < 70
    continuing = [entry.id for entry in entries(model.tokenizer) if entry.continues]
    model.weights["embeddings.words"][continuing, 3] += 5
    result = prefix_probe(model)
    assert result["accuracy"] >= 96
    assert result["majority_accuracy"] < 75
    assert result["continuing"] == len(continuing)


def test_it_refuses_entries_without_marks(trained, wordpiece, random_model):
    for folder in (trained("wordpiece", prefix=False), trained("bpe"), trained("char")):
        with pytest.raises(UserError, match="does not apply"):
            prefix_probe(random_model(Tokenizer.load(folder)))
    with pytest.raises(UserError, match="2 starting and 1 continuing"):
        prefix_probe(random_model(wordpiece("a b ##c")))


@pytest.mark.slow
def test_bert_gives_the_papers_result(cli, hub_model, monkeypatch):
    monkeypatch.setattr(probe, "_EPOCHS", 20)  # More could only raise the best dev accuracy.
    result = cli("analyze", "probe", hub_model("google-bert/bert-base-uncased"), "--json").json
    assert result["accuracy"] >= 98
    assert (result["starting"], result["continuing"]) == (23_695, 5_828)
    assert result["majority_accuracy"] == pytest.approx(80.3, abs=0.1)


@pytest.fixture
def task(sample, tmp_path, monkeypatch):
    monkeypatch.setattr(check, "_has_torch", lambda: False)  # Spares each export a compilation.
    path = tmp_path / "task.yaml"
    path.write_text(f"name: topics\nkind: classify\ntrain: {sample / 'topics.csv'}\n")
    return path


@pytest.mark.slow
def test_checkpoints_beside_a_task(cli, task, tmp_path):
    run = tmp_path / "run"
    assert cli(*command(run, steps=4, milestone_every=2)).status == 0
    result = cli(
        "analyze", "probe", run, "--task", task, "--out", tmp_path / "tuned", "--json",
        "--set", "finetune.epochs=1", "--plot", tmp_path / "steps.png",
    ).json  # fmt: skip
    assert [record["step"] for record in result["checkpoints"]] == [2, 4]
    last = result["checkpoints"][-1]
    assert last["accuracy"] == cli("analyze", "probe", run, "--json").json["accuracy"]
    tuned = json.loads((tmp_path / "tuned/step-4/seed-0/manifest.json").read_text())
    assert last["task_score"] == tuned["summary"]["scores"]["test"][result["metric"]]
    assert (tmp_path / "steps.png").exists()
    assert "no checkpoints" in cli("analyze", "probe", packed(), "--checkpoints").err


@pytest.mark.slow
def test_a_large_models_checkpoints_get_its_settings(cli, task, tmp_path):
    """Seen in an impossible setting being refused, so that nothing has to be trained."""
    run = tmp_path / "run"
    assert cli(*command(run, "--set=model.layers=5", store=packed(held_out=0), steps=0)).status == 0
    refused = cli(
        "analyze", "probe", run, "--task", task, "--out", tmp_path / "tuned",
        "--set", "finetune.large_model.max_length=999",
    )  # fmt: skip
    assert "finetune.max_length is 999" in refused.err
