"""`flaxtok pretrain`, in this process."""

import math

import jax
import numpy as np
import optax
import pytest

from flaxtok import artifacts
from flaxtok.cli.main import main
from flaxtok.hub.load import load_model, model_shape
from flaxtok.model.shape import Head
from flaxtok.packing.store import TokenStore
from flaxtok.pretraining.batches import MaskedBatches
from flaxtok.pretraining.config import MaskingConfig
from flaxtok.pretraining.loss import masked_lm_loss
from flaxtok.train.checkpoints import saved_steps
from flaxtok.train.cost import optimizer_flops_per_step
from flaxtok.train.optimizer import OptimizerConfig
from flaxtok.train.predictor import Predictor
from tests.train.runs import assert_same_weights, command, copy_as_if_stopped, packed, series

RUN = {"steps": 60, "log_every": 25, "evaluate_every": 40, "checkpoint_every": 30}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    out = tmp_path_factory.mktemp("trained")
    with pytest.raises(SystemExit, match="0"):
        main(list(map(str, command(out, **RUN))))
    return out


def plain_losses(logits_BPV, targets_BP):
    shares_BPV = np.exp(logits_BPV.astype(float))
    shares_BPV /= shares_BPV.sum(-1, keepdims=True)
    return -np.log(np.take_along_axis(shares_BPV, targets_BP[..., None], -1)[..., 0])


@pytest.mark.parametrize("used", [0, 0.5])
def test_the_loss_is_cross_entropy_at_the_masked_tokens_only(used):
    draw = np.random.default_rng(0)
    logits_BPV = draw.normal(size=(3, 5, 11)).astype(np.float32)
    targets_BP, weights_BP = draw.integers(11, size=(3, 5)), draw.random((3, 5)) < used
    batch = {"targets_BP": targets_BP, "weights_BP": weights_BP.astype(np.float32)}
    expected = plain_losses(logits_BPV, targets_BP)[weights_BP].sum(), weights_BP.sum()
    np.testing.assert_allclose(masked_lm_loss(logits_BPV, batch), expected, rtol=1e-6)


def test_the_gradient_of_the_loss_agrees_with_optax():
    draw = np.random.default_rng(0)
    logits_BPV = 10 * draw.normal(size=(3, 5, 11)).astype(np.float32)
    targets_BP, weights_BP = draw.integers(11, size=(3, 5)), draw.integers(2, size=(3, 5))
    batch = {"targets_BP": targets_BP, "weights_BP": weights_BP.astype(np.float32)}

    def plain(logits_BPV):
        losses_BP = optax.softmax_cross_entropy_with_integer_labels(logits_BPV, targets_BP)
        return (losses_BP * weights_BP).sum()

    found_BPV, _ = jax.grad(masked_lm_loss, has_aux=True)(logits_BPV, batch)
    np.testing.assert_allclose(found_BPV, jax.grad(plain)(logits_BPV), atol=1e-6)


def test_it_learns_and_its_summary_counts_what_it_saw(trained):
    summary, store = artifacts.read(trained, "pretrain").summary, TokenStore(packed())
    assert list(series(trained)) == [25, 40, 50, 60]
    assert list(series(trained, "held_out_loss")) == [40, 60]
    assert summary["loss"] == series(trained)[60] < math.log(400) - 0.4
    batches = MaskedBatches(store, "train", MaskingConfig(), 8, 0)
    real = sum(np.count_nonzero(batches.batch(step)["segments_BT"]) for step in range(60))
    assert summary["tokens"] == series(trained, "tokens")[60] == real
    assert summary["epochs"] == pytest.approx(60 * 8 / store.rows("train"))
    assert summary["parameters"] == load_model(trained).parameter_count


@pytest.mark.slow
@pytest.mark.parametrize("rows", [11, 1024])
def test_the_held_out_loss_scores_each_of_its_rows_once(cli, trained, tmp_path, rows):
    copy_as_if_stopped(trained, tmp_path, 60)
    reported = cli(*command(tmp_path, **RUN, evaluate_rows=rows)).json["held_out_loss"]
    model, store = load_model(trained), TokenStore(packed())
    count = min(rows, store.rows("held_out"))
    batch = MaskedBatches(store, "held_out", MaskingConfig(), count, 0).batch(0)
    logits_BPV = Predictor(model.shape, Head(), model.weights).logits(batch)
    losses = plain_losses(logits_BPV, batch["targets_BP"])[batch["weights_BP"] > 0]
    assert reported == pytest.approx(losses.mean(), abs=1e-5)


def test_a_second_run_redoes_nothing_whatever_its_logging_and_hardware(cli, trained):
    before = (trained / "manifest.json").read_bytes()
    keys = {"steps": 60, "log_every": 1, "accumulate": 2, "hardware": {"remat": True}}
    assert cli(*command(trained, **keys)).json["steps"] == 60
    assert (trained / "manifest.json").read_bytes() == before


def test_a_stopped_run_ends_like_an_unbroken_one(cli, trained, tmp_path):
    copy_as_if_stopped(trained, tmp_path, 30)
    assert "Resuming from step 30." in cli(*command(tmp_path, **RUN)).err
    assert_same_weights(tmp_path, trained)
    assert series(tmp_path) == series(trained)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda: {"model": {"layers": 2, "width": 32, "heads": 2}}, "model.layers was 1"),
        (lambda: {"learning_rate": 0.1}, "learning_rate was 0.003 and is now 0.1"),
        (lambda: {"seeds": 1}, "seed was 0"),
        (lambda: {"store": packed(vocab_size=300)}, "the packed data or its tokenizer changed"),
        (lambda: {"store": packed(held_out=0)}, "the packed data or its tokenizer changed"),
    ],
)
def test_it_does_not_resume_with_another_model_tokenizer_or_text(
    cli, trained, tmp_path, change, message
):
    refused = cli(*command(copy_as_if_stopped(trained, tmp_path, 30), **RUN, **change()))
    assert refused.status == 2
    assert message in refused.err
    assert saved_steps(tmp_path) == [30]


def test_no_steps_give_an_untrained_model_that_the_seed_decides(cli, tmp_path):
    for name, seed in (("first", 0), ("again", 0), ("other", 1)):
        summary = cli(*command(tmp_path / name, steps=0, seeds=seed)).json
        assert (summary["tokens"], summary["loss"]) == (0, None)
        assert summary["held_out_loss"] == pytest.approx(math.log(400), abs=0.1)
    assert_same_weights(tmp_path / "first", tmp_path / "again")
    with pytest.raises(AssertionError):
        assert_same_weights(tmp_path / "first", tmp_path / "other")


def test_a_budget_may_be_in_epochs_or_in_flops(cli, trained, tmp_path):
    half = {name: artifacts.peek(trained).summary[name] / 2 for name in ("epochs", "flops")}
    for name, budget in half.items():
        assert cli(*command(tmp_path / name, steps="null", **{name: budget})).json["steps"] == 30


@pytest.mark.slow
def test_muons_own_work_counts_in_the_budget_and_the_summary(cli, trained, tmp_path):
    usual = artifacts.peek(trained).summary["flops"] / RUN["steps"]
    shape = model_shape(trained)
    step = usual + optimizer_flops_per_step(OptimizerConfig(optimizer="muon"), shape)
    assert step > 1.1 * usual
    summary = cli(*command(tmp_path, steps="null", flops=10 * step, optimizer="muon")).json
    assert summary["steps"] == 10
    assert summary["flops"] == pytest.approx(10 * step, rel=0.02)


def test_a_large_model_is_continued_with_its_own_settings(cli, tmp_path):
    keys = {"steps": 0, "large_model": "{learning_rate: 1e-5}"}
    store, new, continued = packed(held_out=0), tmp_path / "new", tmp_path / "continued"
    cli(*command(new, "--set=model.layers=5", store=store, **keys))
    cli(*command(continued, "--from", new, store=store, model={}, **keys))
    rates = [
        artifacts.peek(f).recipe.settings["pretrain"]["learning_rate"] for f in (new, continued)
    ]
    assert rates[0] > rates[1] == 1e-5


def test_without_held_out_text_it_says_so(cli, tmp_path):
    finished = cli(*command(tmp_path, store=packed(held_out=0), steps=0))
    assert finished.json["held_out_loss"] is None
    assert "No text is held out" in finished.err


def test_a_model_is_continued_from_its_own_weights(cli, trained, tmp_path):
    finished = cli(*command(tmp_path, "--from", trained, steps=0))
    assert finished.json["held_out_loss"] == artifacts.peek(trained).summary["held_out_loss"]
    assert "`model` keys are not used" in finished.err
    assert_same_weights(tmp_path, trained)


@pytest.mark.slow
def test_another_tokenizer_must_be_asked_for(cli, trained, tmp_path):
    run = command(tmp_path, "--from", trained, store=packed(vocab_size=300), model={}, steps=0)
    assert "pretrain.new_vocabulary" in cli(*run).err
    assert cli(*run, "--set", "pretrain.new_vocabulary=true").status == 0
    assert load_model(tmp_path).shape.vocab_size == 300


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"seeds": [0, 1]}, "several seeds"),
        ({"epochs": 1, "flops": 5, "stpes": 1}, "Did you mean 'steps'"),
        ({"model": {"max_length": 16}}, "rows of 32 tokens, but the model has 16"),
        ({"store": "."}, "not the output of the pack stage"),
        ({"hardware": {"platform": "tpu"}}, "[tpu] extra"),
    ],
)
def test_a_mistake_is_explained_and_does_not_spoil_the_folder(cli, tmp_path, keys, message):
    refused = cli(*command(tmp_path, **keys))
    assert (refused.status, refused.out) == (2, "")
    assert message in refused.err
    assert cli(*command(tmp_path, steps=0)).status == 0
