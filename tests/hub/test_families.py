"""RoBERTa, XLM-R, DistilBERT and ELECTRA against PyTorch, starting from what PyTorch saves."""

import dataclasses
import itertools
import json

import jax
import numpy as np
import optax
import pytest
import safetensors.numpy

from flaxtok.errors import UserError
from flaxtok.hub.architectures import HUB_ARCHITECTURES
from flaxtok.hub.architectures.weight_names import other_layout
from flaxtok.hub.check import check_export
from flaxtok.hub.heads import auto_class
from flaxtok.hub.load import load_model
from flaxtok.hub.save import save_model
from flaxtok.model.config import ModelConfig
from flaxtok.model.cost import parameter_count
from flaxtok.model.execution import Execution
from flaxtok.model.network import bind
from flaxtok.tokenizer.tokenizer import Tokenizer
from tests.hub.models import HEADS, assert_same_model, random_model
from tests.model.batches import rows_of

BERT_SIZES = {
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 24,
}
CONFIGS = {
    # Its heads keep their own activations, whatever the layers have.
    "roberta": BERT_SIZES | {"type_vocab_size": 2, "hidden_act": "relu"},
    "xlm-roberta": BERT_SIZES | {"type_vocab_size": 1, "layer_norm_eps": 1e-5},
    "distilbert": {"dim": 16, "n_layers": 2, "n_heads": 2, "hidden_dim": 24},
    "electra": BERT_SIZES | {"embedding_size": 12, "hidden_act": "gelu_new"},
}
SHAPES = {
    "roberta": {"token_types": 1},
    "xlm-roberta": {"token_types": 1},
    "distilbert": {"token_types": 0},
    "electra": {"embedding_width": 12},
}
EVERY_HEAD = [(f, head) for f in CONFIGS for head in HEADS if (f, head) != ("electra", "masked_lm")]
LENGTHS = (7, 12, 5)


@pytest.fixture(scope="module")
def tokenizer(tmp_path_factory):
    """Its padding id is 1, as RoBERTa's is."""
    path = tmp_path_factory.mktemp("vocabulary") / "vocab.txt"
    path.write_text("\n".join(["[CLS]", "[PAD]", "[SEP]", "[UNK]", "[MASK]", *"abcdefghijklmnop"]))
    return Tokenizer.load(path)


def tiny(family, tokenizer, head):
    return random_model(tokenizer, HEADS[head], architecture=family, **SHAPES[family])


def saved_by_pytorch(torch, family, auto_name, tokenizer, folder, **settings):
    import transformers

    settings = CONFIGS[family] | {"max_position_embeddings": 34, "pad_token_id": 1} | settings
    config = transformers.AutoConfig.for_model(family, vocab_size=tokenizer.vocab_size, **settings)
    theirs = getattr(transformers, auto_name).from_config(config).eval()
    generator = torch.Generator().manual_seed(0)
    with torch.no_grad():
        for array in theirs.parameters():
            array.add_(0.3 * torch.randn(array.shape, generator=generator))
    theirs.save_pretrained(folder)
    separators = HUB_ARCHITECTURES[family].architecture.template.pair_separators
    tokenizer.save_for_model(folder, 32, separators, second_type=0)
    return theirs


def logits_loss_and_gradients(model, batches, targets_N):
    """For each batch. The logits are those of every token of its texts in order, or every text."""

    def loss(weights, batch, places):
        logits_NC = bind(model.shape, model.head, weights)(batch, Execution())[places]
        losses_N = optax.softmax_cross_entropy_with_integer_labels(logits_NC, targets_N)
        return losses_N.mean(), logits_NC

    compiled = jax.jit(jax.value_and_grad(loss, has_aux=True))
    for batch in batches:
        wanted_BT = batch["segments_BT"] > 0
        if model.head.reads_whole_text:
            wanted_BT &= batch["positions_BT"] == 0
        (value, logits_NC), gradients = compiled(model.weights, batch, wanted_BT.nonzero())
        yield logits_NC, value, gradients


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "head"),
    [
        ("roberta", "masked_lm"),
        ("roberta", "classify"),
        ("xlm-roberta", "tag"),
        ("distilbert", "masked_lm"),
        ("distilbert", "classify"),
        ("electra", "classify"),
    ],
)
def test_outputs_loss_and_gradients_equal_pytorch_s(torch, tokenizer, tmp_path, family, head):
    theirs = saved_by_pytorch(
        torch, family, auto_class(HEADS[head]), tokenizer, tmp_path, num_labels=3
    )
    model, record = load_model(tmp_path), HUB_ARCHITECTURES[family]
    assert model.head.kind == head
    random = np.random.default_rng(0)
    texts = [random.integers(5, tokenizer.vocab_size, length) for length in LENGTHS]
    # Both have three rows, so that one compiled program serves both.
    alone, packed = rows_of([[text] for text in texts]), rows_of([texts, [], []])

    is_real_BT = alone["segments_BT"] > 0
    labels = random.integers(0, 3, 3 if head == "classify" else is_real_BT.shape)
    wanted = slice(None) if head == "classify" else is_real_BT
    outputs = theirs(
        input_ids=torch.tensor(np.where(is_real_BT, alone["ids_BT"], tokenizer.pad_id)).long(),
        attention_mask=torch.tensor(is_real_BT).long(),
        labels=torch.tensor(labels if head == "classify" else np.where(is_real_BT, labels, -100)),
    )
    outputs.loss.backward()
    their_arrays, config = theirs.state_dict(keep_vars=True), theirs.config.to_dict()

    results = logits_loss_and_gradients(model, (alone, packed), labels[wanted])
    for logits, loss, gradients in results:
        np.testing.assert_allclose(logits, outputs.logits.detach().numpy()[wanted], 0, 1e-4)
        assert loss == pytest.approx(outputs.loss.item(), abs=1e-4)
        for path, gradient in gradients.items():
            stored = their_arrays[record.names.torch_name(path, model.head)].grad.numpy()
            expected = other_layout(path, record.imported(path, stored, config))
            np.testing.assert_allclose(gradient, expected, 0, 1e-4, err_msg=path)
        assert np.abs(gradients["embeddings.positions"]).max() > 1e-3


@pytest.mark.parametrize(("family", "head"), EVERY_HEAD)
def test_every_head_survives_export_and_import(tokenizer, tmp_path, capfd, family, head):
    model = tiny(family, tokenizer, head)
    save_model(model, tmp_path)
    assert_same_model(load_model(tmp_path), model)
    assert load_model(tmp_path).tokenizer.fingerprint == tokenizer.fingerprint
    assert capfd.readouterr().err == ""


@pytest.mark.slow
@pytest.mark.parametrize(("family", "head"), [c for c in EVERY_HEAD if c[0] != "xlm-roberta"])
def test_pytorch_reads_every_head_as_its_stock_class(torch, tokenizer, tmp_path, family, head):
    import transformers

    model = tiny(family, tokenizer, head)
    save_model(model, tmp_path)
    assert check_export(model, tmp_path)["logit_gap"] < 1e-4
    (declared,) = json.loads((tmp_path / "config.json").read_text())["architectures"]
    _, report = getattr(transformers, declared).from_pretrained(tmp_path, output_loading_info=True)
    assert not report["unexpected_keys"]
    assert all(name.startswith("pooler.") for name in report["missing_keys"])


@pytest.mark.slow
def test_roberta_keeps_its_positions_under_another_padding_id(torch, tokenizer, tmp_path):
    other = Tokenizer(tokenizer.pipeline, tokenizer.roles | {"pad": "[MASK]", "mask": "[PAD]"})
    model = dataclasses.replace(tiny("xlm-roberta", tokenizer, "masked_lm"), tokenizer=other)
    save_model(model, tmp_path)
    assert check_export(model, tmp_path)["logit_gap"] < 1e-4
    assert json.loads((tmp_path / "config.json").read_text())["max_position_embeddings"] == 48 + 5


@pytest.mark.slow
def test_a_published_discriminator_is_a_bare_encoder(torch, tokenizer, tmp_path, capfd):
    name = "AutoModelForPreTraining"
    saved_by_pytorch(torch, "electra", name, tokenizer, tmp_path, embedding_size=16)
    arrays = safetensors.numpy.load((tmp_path / "model.safetensors").read_bytes())
    arrays["electra.embeddings_project.bias"] = np.ones(16, np.float32)
    safetensors.numpy.save_file(arrays, tmp_path / "model.safetensors")
    capfd.readouterr()
    model = load_model(tmp_path)
    assert (model.head, model.shape.embedding_width, capfd.readouterr().err) == (None, None, "")
    save_model(model, tmp_path / "again")
    assert check_export(model, tmp_path / "again")["logit_gap"] < 1e-4


@pytest.mark.parametrize("family", CONFIGS)
def test_parameters_are_counted(tokenizer, family):
    model = tiny(family, tokenizer, "bare" if family == "electra" else "masked_lm")
    assert parameter_count(model.shape) == model.parameter_count


def test_inputs_that_transformers_would_build_otherwise_are_warned_of(tokenizer, tmp_path, capfd):
    model = tiny("roberta", tokenizer, "bare")
    save_model(model, tmp_path)
    Tokenizer(tokenizer.pipeline, tokenizer.roles | {"pad": "[MASK]", "mask": "[PAD]"}).save(
        tmp_path
    )
    load_model(tmp_path)
    warnings = capfd.readouterr().err
    assert "adds 3 special tokens to a pair" in warnings
    assert "pad_token_id is 1 in config.json and 4 in the tokenizer" in warnings


def test_electra_is_not_pretrained(tokenizer, tmp_path, cli):
    with pytest.raises(UserError, match="ELECTRA is pretrained by detecting"):
        ModelConfig.parse({"architecture": "electra"})
    model, corpus, packed, out = (tmp_path / name for name in ("model", "a.txt", "packed", "out"))
    save_model(tiny("electra", tokenizer, "bare"), model)
    (model / "model.safetensors").unlink()  # The refusal must not need the weights.
    corpus.write_text("a b c\n" * 20)
    assert cli("pack", corpus, "--tokenizer", model, "--out", packed).status == 0
    study = tmp_path / "study.yaml"
    study.write_text("{corpus: {files: [a.txt]}, tokenizers: {electra: {from: model}}}")
    for command in (["pretrain", packed, "--from", model], ["run", study]):
        refused = cli(*command, "--out", out)
        assert (refused.status, "ELECTRA is pretrained" in refused.err) == (2, True)
        assert not list(out.glob("artifacts/*/*"))


@pytest.mark.slow
@pytest.mark.parametrize("family", ["roberta", "distilbert", "electra"])
def test_a_family_is_an_arm_of_a_study(tokenizer, tmp_path, cli, without_torch, family):
    """It continues pretraining where it can, learns a pair task, and is exported."""
    has_masked_lm = family != "electra"
    model = tiny(family, tokenizer, "masked_lm" if has_masked_lm else "bare")
    save_model(model, tmp_path / "start")
    lines = [" ".join(letters) for letters in itertools.permutations("abcde")]
    (tmp_path / "corpus.txt").write_text("\n".join(lines))
    rows = [f"{line},{label},{label}" for line in lines[:40] for label in "fg"]
    (tmp_path / "pairs.csv").write_text("\n".join(["one,two,label", *rows]))
    task = {
        "kind": "classify",
        "train": "pairs.csv",
        "text": "one",
        "pair": "two",
        "label": "label",
    }
    study = {
        "corpus": {"files": ["corpus.txt"]},
        "tokenizers": {"arm": {"from" if has_masked_lm else "model": "start"}},
        "model": {"max_length": 32},
        "pretrain": {"steps": 3, "batch_size": 4, "seeds": [0]},
        "finetune": {"epochs": 20, "learning_rate": 0.01, "seeds": [0], "keep_model": True},
        "tasks": [task | {"name": "pairs"}],
    }
    for name, content in {"study.yaml": study, "task.yaml": task}.items():
        (tmp_path / name).write_text(json.dumps(content))
    run = tmp_path / "run"
    finished = cli("run", tmp_path / "study.yaml", "--out", run, "--until", "finetune")
    assert finished.status == 0, finished.err
    exported = load_model(run / "models" / "arm")
    assert exported.shape == model.shape
    assert np.array_equal(exported.word_table, model.word_table) != has_masked_lm
    (tuned,) = run.glob("artifacts/finetune/*")
    assert cli("evaluate", tuned, "--task", tmp_path / "task.yaml", "--json").json["f1"] == 100
