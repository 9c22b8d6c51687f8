import dataclasses
import importlib.resources
import re

import numpy as np
import pytest

from flaxtok.data.labelled.config import task_config
from flaxtok.data.labelled.load import load_task
from flaxtok.errors import UserError
from flaxtok.finetuning.batches import (
    BatchConstraints,
    PredictionBatches,
)
from flaxtok.finetuning.config import FinetuneConfig
from flaxtok.finetuning.inference import TaskModel, matched_labels, piece_logits
from flaxtok.finetuning.kinds import KINDS
from flaxtok.hub.save import save_model
from flaxtok.model.shape import Head
from flaxtok.train.config import HardwareConfig
from flaxtok.train.predictor import Predictor
from tests.finetuning.examples import (
    sentences,
    texts,
)

SAMPLE = importlib.resources.files("flaxtok") / "sample"


def test_labels_are_matched_by_name():
    data = texts("classify", [], ("neg", "pos"))
    assert matched_labels(("POS", "other", "Neg "), data, "m") == ("pos", "other", "neg")
    with pytest.raises(UserError, match=r"no label for neg, pos .* LABEL_0, LABEL_1.*label_names"):
        matched_labels(("LABEL_0", "LABEL_1"), data, "m")
    numbered = dataclasses.replace(data, labels=("0", "1"))
    assert matched_labels(("LABEL_1", "LABEL_0"), numbered, "m") == ("1", "0")
    with pytest.raises(UserError, match="no label for 0, 1"):
        matched_labels(("NEGATIVE", "POSITIVE"), numbered, "m")
    named = dataclasses.replace(numbered, label_names={"0": ("negative",), "1": ("ok", "positive")})
    assert matched_labels(("POSITIVE", "NEGATIVE"), named, "m") == ("1", "0")

    data = sentences([], ("O", "B-LOC", "I-LOC"))
    assert matched_labels(("s-loc", "o", "B_Loc"), data, "m") == ("S-LOC", "O", "B-LOC")
    with pytest.raises(UserError, match="no label for LOC"):
        matched_labels(("O", "B-GPE"), data, "m")


@pytest.mark.parametrize(("other_bias", "f1"), [(-9, 100), (9, 50)])
def test_a_label_that_the_task_lacks_counts_only_if_predicted(
    random_bert, tmp_path, other_bias, f1
):
    model = random_bert(Head("classify", ("a", "other")))
    model.weights["classifier.bias"] = np.array([9, other_bias], np.float32)
    save_model(dataclasses.replace(model, prediction_settings={"kind": "multilabel"}), tmp_path)
    data = texts("multilabel", [("a",)] * 3, ("a",))
    result = TaskModel(tmp_path, FinetuneConfig(), HardwareConfig()).evaluate(data, "test")
    assert result.scores["f1"] == f1


@pytest.mark.parametrize(
    ("keys", "changes"),
    [
        ({}, []),
        ({"max_length": 48, "max_answer_words": 5}, []),
        ({"stride": 6}, [("stride", "6", "4")]),
        ({"max_length": 30}, [("max_length", "30", "48"), ("stride", "10", "4")]),
    ],
)
def test_a_model_keeps_its_windows_or_the_change_is_warned_of(
    random_bert, tmp_path, capfd, keys, changes
):
    stored = {"max_length": 48, "stride": 4, "max_answer_words": 30, "pairs": False}
    model = random_bert(Head("tag", ("O", "B-LOC")))
    save_model(dataclasses.replace(model, prediction_settings=stored), tmp_path)
    TaskModel(tmp_path, FinetuneConfig(**keys), HardwareConfig())
    warnings = " ".join(capfd.readouterr().err.split())
    assert re.findall(r"finetune\.(\w+) is (\d+) here.*? with (\d+)", warnings) == changes


@pytest.mark.slow
def test_answers_do_not_depend_on_the_size_or_packing_of_batches(random_bert):
    model = random_bert(Head("span"), gain=10)
    data = load_task(task_config({"name": "q", "kind": "span", "test": "questions.json"}, SAMPLE))
    questions = data.splits["test"][:12]
    encoding = KINDS["span"].encode(questions, model, FinetuneConfig(max_length=40), labelled=False)
    predictor = Predictor(model.shape, model.head, model.weights)
    packed, alone = (
        piece_logits(predictor, PredictionBatches(encoding.pieces, constraints, packing), "")
        for constraints, packing in (
            (BatchConstraints(), True),
            (BatchConstraints(prediction_tokens=1), False),
        )
    )
    np.testing.assert_allclose(np.concatenate(packed), np.concatenate(alone), atol=1e-4)
    for question, result in zip(questions, encoding.decode(packed), strict=True):
        assert result["prediction"] == question.context[result["start"] : result["end"]] != ""


@pytest.mark.slow
def test_a_published_tagger_gives_the_tags_it_gives_in_pytorch(real_data, torch, hub_model):
    import transformers

    name = hub_model("dslim/bert-base-NER")
    sentences = load_task(task_config("conll2003")).splits["test"][:30]
    records = TaskModel(name, FinetuneConfig(), HardwareConfig()).predict(sentences)

    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForTokenClassification.from_pretrained(name).eval()
    words = [list(sentence.words) for sentence in sentences]
    batch = tokenizer(words, is_split_into_words=True, padding=True, return_tensors="pt")
    with torch.no_grad():
        best = model(**batch).logits.argmax(-1).tolist()
    for row, record in enumerate(records):
        firsts = [batch.word_ids(row).index(word) for word in range(len(words[row]))]
        assert record["prediction"] == [model.config.id2label[best[row][i]] for i in firsts]
    assert sum(len(record["entities"]) for record in records) > 30
