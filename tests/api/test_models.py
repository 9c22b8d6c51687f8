import dataclasses
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import flaxtok
from flaxtok.hub.save import save_model
from flaxtok.model.config import ModelConfig
from flaxtok.study.spec.files import SAMPLE
from tests.api.conftest import TOPICS, TOY
from tests.hub.models import HEADS, random_model
from tests.tokenizer.kinds import built


@pytest.fixture(scope="module")
def encoder(trained_tokenizer, tmp_path_factory):
    out = tmp_path_factory.mktemp("encoder")
    return flaxtok.pretrain(pd.read_csv(TOPICS), out, tokenizer=trained_tokenizer, config=TOY)


def with_head(head, folder):
    save_model(random_model(built("byte-bpe"), HEADS[head]), folder)
    return flaxtok.load_model(folder)


def test_pretraining_again_trains_nothing(encoder, trained_tokenizer, frame):
    again = flaxtok.pretrain(frame["text"], encoder, tokenizer=trained_tokenizer, config=TOY)
    assert again.summary == encoder.summary == flaxtok.load_model(encoder).summary
    assert encoder.summary["steps"] == 4


def test_pretraining_leaves_other_folders_as_they_are(encoder, trained_tokenizer, frame, tmp_path):
    (tmp_path / "notes.txt").touch()
    for corpus, out, cause in [
        (frame, tmp_path, "holds files that flaxtok did not write"),
        (frame, trained_tokenizer, "tokenizer"),
        (frame[1:], encoder, "text"),
    ]:
        before = sorted(Path(out).rglob("*"))
        with pytest.raises(flaxtok.UserError, match=cause):
            flaxtok.pretrain(corpus, out, tokenizer=trained_tokenizer, config=TOY)
        assert sorted(Path(out).rglob("*")) == before


def test_mistakes_are_named(encoder, trained_tokenizer, frame, tmp_path):
    for call, cause in [
        (lambda: flaxtok.pretrain(frame, tmp_path), "a `tokenizer` to pack with"),
        (lambda: flaxtok.finetune(encoder, frame, tmp_path), "is data, and a task is needed"),
        (lambda: flaxtok.load_model(trained_tokenizer), "is not a model"),
        (lambda: encoder.predict(["نص"]), "has no task head"),
        (lambda: encoder.predict("a text, not a file. " * 30), "put it in a list"),
        (lambda: encoder.embed("missing.csv"), "no such file"),
        (lambda: encoder.fill(["[MASK]"]), "one string"),
        (lambda: encoder.fill("[MASK]", top=-1), "one entry or more"),
    ]:
        with pytest.raises(flaxtok.UserError, match=cause):
            call()


def test_every_input_gets_its_prediction_in_order(frame, tmp_path):
    model = with_head("classify", tmp_path)
    expected = model.predict(TOPICS)
    assert model.predict(frame) == model.predict(frame["text"].tolist()) == expected
    table = pd.DataFrame({"key": [7, 8, 9], "body": [frame["text"][0], None, frame["text"][2]]})
    found = model.predict(table, text="body", id="key")
    assert [(one["id"], "empty" in one) for one in found] == [
        ("7", False),
        ("8", True),
        ("9", False),
    ]
    assert found[2]["prediction"] == expected[2]["prediction"]


def test_a_multi_label_model_gives_each_label_above_one_half(frame, tmp_path):
    model = random_model(built("byte-bpe"), HEADS["classify"])
    save_model(dataclasses.replace(model, prediction_settings={"kind": "multilabel"}), tmp_path)
    model = flaxtok.load_model(tmp_path)
    records = model.predict(frame)
    assert records == json.loads(json.dumps(model.predict(TOPICS)))
    assert any(record["prediction"] for record in records)
    for record in records:
        chances = record["probabilities"]
        assert tuple(chances) == HEADS["classify"].labels
        assert record["prediction"] == [label for label in chances if chances[label] > 0.5]


def test_words_and_questions_are_taken_from_memory_too(tmp_path):
    tagger = with_head("tag", tmp_path / "tagger")
    (tmp_path / "words.conll").write_text("ذهب\nإلى\nعمان\n", encoding="utf-8")
    assert tagger.predict([["ذهب", "إلى", "عمان"]]) == tagger.predict(tmp_path / "words.conll")
    reader = with_head("span", tmp_path / "reader")
    asked = pd.DataFrame({"question": ["أين؟"], "context": ["ذهب إلى عمان"]})
    asked.to_csv(tmp_path / "asked.csv", index=False)
    assert reader.predict(asked.to_dict("records")) == reader.predict(tmp_path / "asked.csv")


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["bert", "modernbert"])
def test_embeddings_are_the_mean_of_transformers_last_layer(torch, architecture, tmp_path, capfd):
    from transformers import AutoModel, AutoTokenizer

    tokenizer = built("byte-bpe")
    config = ModelConfig(architecture=architecture, layers=2, width=16, heads=2, max_length=48)
    save_model(random_model(tokenizer, shape=config.shape(tokenizer.vocab_size)), tmp_path)
    texts = (SAMPLE / "corpus.txt").read_text("utf-8").splitlines()[:70]
    texts += ["في", "في " * 100]
    inputs = AutoTokenizer.from_pretrained(tmp_path)(
        texts, padding=True, truncation=True, return_tensors="pt"
    )
    with torch.no_grad():
        states_BTD = AutoModel.from_pretrained(tmp_path)(**inputs).last_hidden_state
    mask_BT1 = inputs["attention_mask"][..., None]
    expected = (states_BTD * mask_BT1).sum(1) / mask_BT1.sum(1)
    np.testing.assert_allclose(flaxtok.load_model(tmp_path).embed(texts), expected, atol=1e-4)
    assert "Texts cut to 48 tokens" in capfd.readouterr().err
