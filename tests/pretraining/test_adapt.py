"""`flaxtok adapt`, and continued pretraining on another vocabulary."""

import dataclasses

import numpy as np
import pytest

from flaxtok import artifacts
from flaxtok.hub import check
from flaxtok.hub.load import load_model
from flaxtok.hub.save import save_model
from flaxtok.model.weights import MASKED_LM_BIAS, WORD_TABLE
from flaxtok.packing.store import TokenStore
from flaxtok.train.checkpoints import read_weights
from tests.hub import test_families, test_modernbert
from tests.hub.models import HEADS, assert_same_model, gap_to_torch, random_model
from tests.tokenizer.kinds import built
from tests.train.runs import SAMPLE, assert_same_weights, command, copy_as_if_stopped, packed

CORPUS = ("--corpus", SAMPLE / "corpus.txt")
SHAPES = test_families.SHAPES | {"bert": {}, "modernbert": {}}


@pytest.fixture
def source(tmp_path, monkeypatch):
    """Saves a model with a licence, and two other vocabularies, in the working folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(check, "_has_torch", lambda: False)
    for name in ("unigram", "byte-bpe"):
        (tmp_path / name).mkdir()
        built(name).save(tmp_path / name)

    def save(algorithm="wordpiece", **options):
        if options.get("architecture") == "modernbert":
            options = {"shape": test_modernbert.CONFIG.shape(built(algorithm).vocab_size)}
        save_model(random_model(built(algorithm), **options), tmp_path / "theirs")
        (tmp_path / "theirs/README.md").write_text("---\nlicense: mit\nlanguage: [ar, fr]\n---\n")
        return load_model("theirs")

    return save


def test_a_models_own_tokenizer_changes_nothing(cli, source):
    model = source()
    found = cli("adapt", "theirs", "--tokenizer", "theirs", "--out", "out", "--json", *CORPUS).json
    assert_same_model(load_model("out"), model)
    assert (found["kept_entries"], found["new_entries"]) == (model.shape.vocab_size, 0)
    assert found["tokens_per_word"]["before"] == found["tokens_per_word"]["after"] > 1


@pytest.mark.parametrize("new_rows", ["pieces", "similar", "random"])
def test_the_export_and_its_card_say_what_was_kept(cli, source, tmp_path, new_rows):
    source()
    adapt = ("adapt", "theirs", "--tokenizer", "byte-bpe", "--out", "out", "--json", *CORPUS)
    found = cli(*adapt, *([] if new_rows == "similar" else ["--new-rows", new_rows])).json
    assert load_model("out").tokenizer.fingerprint == built("byte-bpe").fingerprint
    assert found["kept_entries"] + found["new_entries"] == found["vocab_size"] == 450
    card = (tmp_path / "out/README.md").read_text()
    for text in ("license: mit", "| theirs |", f"| {found['kept_entries']} |", f"| {new_rows} |"):
        assert text in card
    assert str(tmp_path) not in card and "language:" not in card


@pytest.mark.parametrize(
    ("architecture", "algorithm", "other"),
    [
        ("bert", "wordpiece", "unigram"),
        ("distilbert", "wordpiece", "byte-bpe"),
        ("roberta", "byte-bpe", "unigram"),
        ("xlm-roberta", "unigram", "byte-bpe"),
        ("modernbert", "byte-bpe", "unigram"),
    ],
)
def test_in_transformers_an_extended_model_treats_old_text_as_before(
    cli, source, torch, architecture, algorithm, other
):
    from transformers import AutoModelForMaskedLM, AutoTokenizer

    old = source(algorithm, architecture=architecture, **SHAPES[architecture])
    adapt = ("adapt", "theirs", "--tokenizer", other, "--out", "out", "--json", *CORPUS)
    found = cli(*adapt, "--mode", "extend", "--new-entries", 10).json
    assert found["kept_entries"] == old.shape.vocab_size < found["vocab_size"]
    assert found["tokens_per_word"]["after"] < found["tokens_per_word"]["before"]
    states = []
    for folder in ("theirs", "out"):
        inputs = AutoTokenizer.from_pretrained(folder)(["في من"], return_tensors="pt")
        theirs = AutoModelForMaskedLM.from_pretrained(folder).eval()
        states.append((inputs["input_ids"], theirs.base_model(**inputs).last_hidden_state))
    assert all(map(torch.equal, *states))
    assert gap_to_torch(load_model("out"), theirs, inputs) < 1e-4


@pytest.mark.parametrize(
    ("head", "flags", "message"),
    [
        ("classify", [], "theirs is fine-tuned"),
        ("masked_lm", ["--new-rows", "similar"], "Add --corpus"),
        ("masked_lm", ["--new-entries", 5], "only applies to --mode extend"),
        ("masked_lm", ["corpus.txt"], "Write --corpus"),
    ],
)
def test_a_mistake_is_explained_and_does_not_spoil_the_folder(cli, source, head, flags, message):
    source(head=HEADS[head])
    adapt = ("adapt", "theirs", "--tokenizer", "unigram", "--out", "out")
    refused = cli(*adapt, *flags)
    assert refused.status == 2 and message in refused.err
    source()
    assert cli(*adapt).status == 0


def continued(out, **keys):
    return command(out, "--from", "theirs", model={}, new_vocabulary=True, **keys)


@pytest.mark.slow
def test_the_word_table_is_trained_alone_at_first_also_across_a_resumption(cli, source, tmp_path):
    source()
    keys = {"steps": 4, "word_table_first": 0.5, "checkpoint_every": 1, "keep_checkpoints": 4}
    assert cli(*continued("start", steps=0)).status == cli(*continued("out", **keys)).status == 0
    start = read_weights(tmp_path / "start")[1]

    def changed(step):
        weights = read_weights(tmp_path / "out", step)[1]
        return {path for path in start if not np.array_equal(weights[path], start[path])}

    assert changed(2) == {WORD_TABLE, MASKED_LM_BIAS}
    assert len(changed(3)) > len(start) / 2
    copy_as_if_stopped(tmp_path / "out", tmp_path / "resumed", 1)
    assert cli(*continued("resumed", **keys)).status == 0
    assert_same_weights(tmp_path / "resumed", tmp_path / "out")


def test_pretraining_records_its_source_for_the_card(cli, source, tmp_path):
    source()
    finished = cli(*continued("out", steps=0, new_rows="similar"))
    facts = artifacts.peek(tmp_path / "out").summary["source"]
    assert (facts["model"], facts["license"], facts["new_rows"]) == ("theirs", "mit", "similar")
    assert facts["kept_entries"] + facts["new_entries"] == TokenStore(packed()).tokenizer.vocab_size
    assert f"{facts['kept_entries']} vocabulary entries keep their weights" in finished.err
    assert cli("export", "out", "--out", "exported").status == 0
    assert "| mit |" in (tmp_path / "exported/README.md").read_text()


@pytest.mark.slow
def test_what_adapt_kept_is_still_on_the_card_after_more_training(cli, source, tmp_path):
    source()
    vocabulary = packed() / "tokenizer"
    kept = cli("adapt", "theirs", "--tokenizer", vocabulary, "--out", "adapted", "--json").json
    assert cli(*command("more", "--from", "adapted", model={}, steps=0)).status == 0
    (tmp_path / "topics.yaml").write_text(
        f"kind: classify\ntrain: {SAMPLE / 'topics.csv'}\nname: t"
    )
    task = ("--task", "topics.yaml", "--set=finetune.epochs=1")
    assert cli("finetune", "more", *task, "--out", "tuned").status == 0
    assert cli("export", "tuned", "--out", "exported").status == 0
    card = (tmp_path / "exported/README.md").read_text()
    assert "| theirs |" in card and f"| new entries | {kept['new_entries']} |" in card


def test_a_folder_of_the_first_release_is_kept_with_a_warning(cli, source, tmp_path):
    source()
    assert "earlier release" not in cli(*continued("out", steps=0)).err
    manifest = artifacts.peek(tmp_path / "out")
    settings = dict(manifest.recipe.settings["pretrain"])
    del settings["new_rows"]
    recipe = dataclasses.replace(manifest.recipe, settings={"pretrain": settings})
    summary = {key: value for key, value in manifest.summary.items() if key != "source"}
    earlier = dataclasses.replace(manifest, recipe=recipe, summary=summary)
    artifacts.write_manifest(tmp_path / "out", earlier)
    again = cli(*continued("out", steps=0))
    assert again.status == 0 and "earlier release" in again.err
