"""flaxtok's ModernBERT against transformers' in PyTorch, and its config.json in both spellings."""

import dataclasses

import jax
import numpy as np
import pytest

from flaxtok.errors import UserError
from flaxtok.hub.architectures import HUB_ARCHITECTURES
from flaxtok.hub.architectures.weight_names import other_layout
from flaxtok.hub.config_json import read_shape
from flaxtok.hub.export import export_model, save_model
from flaxtok.hub.heads import auto_class
from flaxtok.hub.load import load_model
from flaxtok.model.config import ModelConfig
from flaxtok.model.execution import Execution
from flaxtok.model.model import Model
from flaxtok.model.network import bind
from flaxtok.model.shape import Head
from flaxtok.train.predictor import Predictor
from tests.hub.models import HEADS, assert_same_model
from tests.model.batches import random_weights, rows_of, texts

# A global layer, then a local one. The first three pieces are longer than the window.
SIZES = {"layers": 2, "width": 16, "heads": 2, "ffn_width": 24, "max_length": 32}
CONFIG = ModelConfig(architecture="modernbert", global_every=2, local_window=6, **SIZES)
LENGTHS = (19, 11, 23, 5)
OTHER_ARITHMETIC = {
    "attention_bias": True,
    "ffn_bias": True,
    "norm_bias": True,
    "head_bias": True,
    "head_activation": "silu",
    "global_rope_theta": 50.0,
    "local_rope_theta": 7.0,
}
CASES = {
    "masked_lm": (HEADS["masked_lm"], {"layers": 4}),
    "masked_lm-other": (HEADS["masked_lm"], OTHER_ARITHMETIC | {"decoder_bias": False}),
    "classify": (HEADS["classify"], OTHER_ARITHMETIC),
    "classify-mean": (dataclasses.replace(HEADS["classify"], pooling="mean"), {}),
    "regress-mean": (Head("regress", pooling="mean"), {}),
    "tag": (HEADS["tag"], {}),
    "span": (HEADS["span"], {}),
    "bare": (None, {}),
}


@pytest.fixture(scope="module")
def transformers(torch):
    import transformers

    return transformers


def random_model(tokenizer, case):
    head, changes = CASES[case]
    shape = dataclasses.replace(CONFIG.shape(tokenizer.vocab_size), **changes)
    return Model(shape, head, random_weights(shape, head, spread=0.3), tokenizer)


def our_results(model, layouts, targets_N):
    """For each layout of rows: all pieces' outputs in order, their mean loss, and its gradient."""

    def loss(weights, batch, places):
        outputs_NC = bind(model.shape, model.head, weights)(batch, Execution())[places]
        if outputs_NC.shape[1] == 1:
            return (outputs_NC**2).mean(), outputs_NC
        log_shares_NC = jax.nn.log_softmax(outputs_NC)
        return -log_shares_NC[np.arange(len(targets_N)), targets_N].mean(), outputs_NC

    compiled = jax.jit(jax.value_and_grad(loss, has_aux=True))
    for batch in map(rows_of, layouts):
        is_wanted_BP = batch["segments_BT"] > 0
        if model.head and model.head.reads_whole_text:
            is_first_BT = is_wanted_BP & (batch["positions_BT"] == 0)
            batch["picks_BP"] = np.argsort(~is_first_BT, axis=1, kind="stable")[:, :3]
            is_wanted_BP = np.take_along_axis(is_first_BT, batch["picks_BP"], 1)
        (value, outputs), gradients = compiled(model.weights, batch, is_wanted_BP.nonzero())
        yield outputs, value, gradients


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_outputs_loss_and_gradients_equal_pytorchs(torch, transformers, tokenizer, tmp_path, case):
    model = random_model(tokenizer, case)
    save_model(model, tmp_path)
    theirs, report = getattr(transformers, auto_class(model.head)).from_pretrained(
        tmp_path, output_loading_info=True
    )
    assert not report["missing_keys"]
    assert not report["unexpected_keys"]

    pieces = texts(LENGTHS, shape=model.shape)
    alone = [theirs(torch.tensor(piece)[None]) for piece in pieces]
    alone = [torch.stack(out[:2], -1) if case == "span" else out[0] for out in alone]
    expected = torch.cat([out.reshape(-1, out.shape[-1]) for out in alone])
    targets_N = np.random.default_rng(0).integers(expected.shape[1], size=len(expected))
    if expected.shape[1] == 1:
        expected_loss = (expected**2).mean()
    else:
        expected_loss = torch.nn.functional.cross_entropy(expected, torch.tensor(targets_N))
    expected_loss.backward()

    names = HUB_ARCHITECTURES["modernbert"].names
    # Both have four rows, so that one compiled program serves both.
    layouts = [[piece] for piece in pieces], [pieces[:2], pieces[2:], [], []]
    for outputs, loss, gradients in our_results(model, layouts, targets_N):
        np.testing.assert_allclose(outputs, expected.detach(), atol=1e-4)
        assert loss == pytest.approx(expected_loss.item(), abs=1e-4)
        for path, gradient in gradients.items():
            wanted = theirs.get_parameter(names.torch_name(path, model.head)).grad
            np.testing.assert_allclose(
                other_layout(path, gradient), wanted, atol=1e-4, err_msg=path
            )

    theirs.save_pretrained(tmp_path / "theirs")
    tokenizer.save(tmp_path / "theirs")
    assert_same_model(load_model(tmp_path / "theirs"), model)


@pytest.mark.parametrize("case", CASES)
def test_a_saved_model_loads_unchanged(tokenizer, tmp_path, case):
    model = random_model(tokenizer, case)
    save_model(model, tmp_path)
    assert_same_model(load_model(tmp_path), model)


@pytest.mark.slow
def test_an_export_works_in_a_stock_pipeline(transformers, tokenizer, tmp_path):
    save_model(random_model(tokenizer, "classify-mean"), tmp_path / "model")
    summary = export_model(tmp_path / "model", tmp_path / "out").summary
    assert summary["checks"]["logit_gap"] < 1e-4
    classify = transformers.pipeline("text-classification", str(tmp_path / "out"))
    assert type(classify.model).__name__ == "ModernBertForSequenceClassification"
    assert "token_type_ids" not in classify.tokenizer("the cat", "sat")
    assert classify("the cat sat")[0]["label"] in HEADS["classify"].labels


def test_both_spellings_of_the_config_give_one_shape():
    common = {"model_type": "modernbert", "num_hidden_layers": 4}
    older = {"global_attn_every_n_layers": 2, "global_rope_theta": 500, "local_rope_theta": 20.0}
    newer = {
        "layer_types": ["full_attention", "sliding_attention"] * 2,
        "rope_parameters": {
            "full_attention": {"rope_type": "default", "rope_theta": 500.0},
            "sliding_attention": {"rope_theta": 20},
        },
    }
    shape = read_shape(common | older, "older")
    assert shape == read_shape(common | newer, "newer")
    assert (shape.global_every, shape.global_rope_theta, shape.local_rope_theta) == (2, 500, 20)
    assert read_shape(common | older | {"local_rope_theta": None}, "x").local_rope_theta == 500


def test_the_default_config_is_the_base_size():
    base = ModelConfig(architecture="modernbert", size="base", max_length=8192)
    assert read_shape({"model_type": "modernbert"}, "x") == base.shape(50368)


@pytest.mark.parametrize(
    "keys",
    [
        {"layer_types": ["sliding_attention", "full_attention"]},
        {"rope_parameters": {"full_attention": {"rope_type": "yarn", "factor": 2}}},
        {"rope_scaling": {"rope_type": "linear", "factor": 2}},
        {"global_attn_every_n_layers": 0},
        {"global_rope_theta": "large"},
        {"classifier_activation": "tanh"},
        {"num_attention_heads": 256},
    ],
    ids=lambda keys: next(iter(keys)),
)
def test_other_arithmetic_is_refused_by_its_key(keys):
    with pytest.raises(UserError, match=f"sets {next(iter(keys))} to"):
        read_shape({"model_type": "modernbert", "num_hidden_layers": 2} | keys, "x")


@pytest.mark.slow
def test_the_published_model_knows_paris_and_matches_pytorch(torch, transformers, hub_model):
    name = hub_model("answerdotai/ModernBERT-base")
    model = load_model(name)
    prompt = transformers.AutoTokenizer.from_pretrained(name)("The capital of France is [MASK].")
    # The second piece is long enough for the blocked form. A repeated sentence would not do: on
    # that, PyTorch's own float32 and float64 logits differ by 0.02.
    long_ids = model.template.join(model.tokenizer, texts([200], shape=model.shape)[0])
    inputs = [prompt["input_ids"], long_ids.tolist()]
    batch = rows_of([inputs], length=sum(map(len, inputs)))
    ours = Predictor(model.shape, model.head, model.weights).logits(batch)[0]
    best = ours[inputs[0].index(model.tokenizer.mask_id)].argmax()
    assert model.tokenizer.backend.decode([best]).strip() == "Paris"
    del model

    theirs = transformers.AutoModelForMaskedLM.from_pretrained(name)
    with torch.no_grad():
        expected = torch.cat([theirs(torch.tensor([ids])).logits[0] for ids in inputs])
    gaps_T = np.abs(ours - expected.numpy()).max(axis=1)
    print(f"{name}: {gaps_T.max():.1e}")
    assert gaps_T[: len(inputs[0])].max() < 1e-3
    # The logits reach about 40, and rounding builds up over 22 layers and a long piece.
    assert gaps_T.max() < 1e-4 * expected.abs().max()
