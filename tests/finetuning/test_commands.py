import dataclasses
import importlib.resources
import json
import re

import pytest

from flaxtok.finetuning import inference
from flaxtok.hub.export import save_model
from flaxtok.model.shape import Head
from tests.hub.models import random_model

SAMPLE = importlib.resources.files("flaxtok") / "sample"


@pytest.fixture
def saved(random_bert, tmp_path):
    def save(head=None):
        folder = tmp_path / f"model{len(list(tmp_path.iterdir()))}"
        save_model(random_bert(head, gain=30), folder)
        return folder

    return save


@pytest.fixture
def pairs(tmp_path):
    """A task of pairs, labelled `neg` and `pos`."""
    words = (SAMPLE / "corpus.txt").read_text(encoding="utf-8").split()
    words = [word for word in words if word.isalpha()]
    rows = [f"{' '.join(words[i : i + 4])},{words[-i]},{('neg', 'pos')[i % 2]}" for i in range(60)]
    (tmp_path / "pairs.csv").write_text("\n".join(["one,two,label", *rows]), encoding="utf-8")
    task = tmp_path / "pairs.yaml"
    task.write_text("{kind: classify, train: pairs.csv, text: one, pair: two, label: label}")
    return task


@pytest.mark.slow
def test_finetune_then_evaluate_and_predict(cli, saved, pairs, tmp_path):
    out = tmp_path / "out"
    command = ("finetune", saved(), "--task", pairs, "--out", out, "--set", "finetune.epochs=1")
    printed = cli(*command)
    summary = cli(*command, "--json").json
    assert f"{summary['scores']['test']['f1']:.2f}" in printed.out

    evaluated = cli("evaluate", out, "--task", pairs, "--json").json
    assert evaluated.items() >= summary["scores"]["test"].items()
    assert evaluated["per_class"] == summary["per_class"]["test"]

    table = pairs.with_suffix(".csv")
    lines = cli("predict", out, table, "--text", "one", "--pair", "two").out.splitlines()
    assert [json.loads(line)["id"] for line in lines] == [str(number + 1) for number in range(60)]
    assert cli("export", out, "--out", tmp_path / "exported").status == 0
    for model in (out, out / "model", tmp_path / "exported"):
        refused = cli("predict", model, table, "--text", "one")
        assert refused.status == 2
        assert "fine-tuned on pairs" in refused.err


def test_labels_follow_their_names_and_not_their_positions(cli, saved, pairs):
    def accuracy(*labels):
        model = saved(Head("classify", labels))
        return cli("evaluate", model, "--task", pairs, "--split", "train", "--json").json[
            "accuracy"
        ]

    assert accuracy("neg", "pos") != 50
    assert accuracy("POS", "Neg") == pytest.approx(100 - accuracy("neg", "pos"))


@pytest.mark.parametrize(
    ("head", "arguments", "message"),
    [
        (Head(), (), "has no task head"),
        (Head("span"), (), "has a span head, but pairs is a classify task"),
        (Head("classify", ("good", "bad")), (), "no label for neg, pos"),
        (Head("regress"), ("--split", "tset"), "Did you mean 'test'?"),
        (Head("regress"), ("--set", "finetune.max_length=65"), "the model has 64 positions"),
    ],
)
def test_a_model_that_does_not_fit_is_refused(cli, saved, pairs, head, arguments, message):
    refused = cli("evaluate", saved(head), "--task", pairs, *arguments)
    assert (refused.status, refused.out) == (2, "")
    assert message in refused.err


def test_predict_keeps_the_files_ids_and_marks_empty_texts(cli, saved, tmp_path):
    table = tmp_path / "new.csv"
    table.write_text("id,code,text\nb7,x,في البيت\n007,y, \n", encoding="utf-8")
    model = saved(Head("classify", ("neg", "pos")))
    printed = cli("predict", model, table, "--json")
    assert [(one["id"], one.get("empty")) for one in printed.json] == [("b7", None), ("007", True)]
    assert "empty" in printed.err
    by_code = cli("predict", model, table, "--id", "code", "--json").json
    assert [one["id"] for one in by_code] == ["x", "y"]


@pytest.mark.parametrize(("layers", "length"), [(4, 65), (5, 66)])
def test_a_large_model_gets_its_settings(cli, random_bert, pairs, tmp_path, layers, length):
    """Seen in which of two impossible settings is refused, so that nothing has to be trained."""
    sets = ("--set", "finetune={max_length: 65, large_model: {max_length: 66}}")
    save_model(random_model(random_bert().tokenizer, layers=layers), tmp_path / "model")
    refused = cli("finetune", tmp_path / "model", "--task", pairs, "--out", tmp_path / "o", *sets)
    assert f"finetune.max_length is {length}" in refused.err


def test_predict_tags_every_word_and_keeps_empty_lines_in_place(cli, saved, tmp_path):
    lines = ["زار الوفد ـــ «القاهرة»،", "", "في المدينة " * 80]
    (tmp_path / "new.txt").write_text("\n".join(lines), encoding="utf-8")
    model = saved(Head("tag", ("O", "B-LOC", "I-LOC")))
    records = cli("predict", model, tmp_path / "new.txt", "--json").json
    assert [record["words"] for record in records] == [line.split() for line in lines]
    assert [len(record["prediction"]) for record in records] == [4, 0, 160]
    found = [(line, one) for line, r in zip(lines, records, strict=True) for one in r["entities"]]
    assert found
    assert all(line[slice(*one["characters"])] == one["text"] for line, one in found)


def test_a_model_replaces_second_texts_as_its_catalog_task_did(
    cli, random_bert, pairs, tmp_path, monkeypatch
):
    seen = []
    model = random_bert(Head("classify", ("neg", "pos")))
    model = dataclasses.replace(model, prediction_settings={"pairs": True, "pair_map": {"a": "b"}})
    save_model(model, tmp_path / "model")
    table = pairs.with_suffix(".csv")
    table.write_text(re.sub(r",\w+(,neg|,pos)", r",a\1", table.read_text("utf-8")), "utf-8")

    def encoded(kind, examples, *rest, encode=inference.EncodedExamples):
        seen.append({example.pair for example in examples})
        return encode(kind, examples, *rest)

    monkeypatch.setattr(inference, "EncodedExamples", encoded)
    assert cli("evaluate", tmp_path / "model", "--task", pairs).status == 0
    assert seen == [{"b"}]
