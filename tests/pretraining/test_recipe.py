"""The settings that help small models, in whole runs of a ModernBERT."""

import json

import numpy as np
import pytest

from flaxtok import artifacts
from flaxtok.cli.main import main
from flaxtok.hub.export import save_model
from flaxtok.hub.load import load_model
from flaxtok.model.shape import Head
from flaxtok.packing.store import TokenStore
from flaxtok.pretraining import run
from flaxtok.pretraining.batches import MaskedBatches
from flaxtok.pretraining.config import MaskingConfig
from flaxtok.pretraining.loss import masked_lm_loss
from flaxtok.train.predictor import Predictor
from tests.hub.models import random_model
from tests.train.runs import assert_same_weights, command, copy_as_if_stopped, packed, series

pytestmark = pytest.mark.slow

MODEL = {"architecture": "modernbert", "width": 32, "heads": 2, "local_window": 4}
RECIPE = {
    "model": MODEL | {"word_vectors": "cooccurrence"},
    "steps": 120,
    "optimizer": "muon",
    "learning_rate": 0.01,
    "word_table_rate": 2,
    "topic_weight": 2,
    "decay": "wsd",
    "masking.rate": 0.3,
    "masking.held_out_rate": 0.15,
    "checkpoint_every": 10,
    "keep_checkpoints": 12,
}
# The sample is too small to leave the real plateau in a few steps.
SHARE = 0.93


@pytest.fixture(scope="module", autouse=True)
def _higher_plateau():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(run, "PLATEAU_SHARE", SHARE)
        yield


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    out = tmp_path_factory.mktemp("trained")
    with pytest.raises(SystemExit, match="0"):
        main(list(map(str, command(out, **RECIPE))))
    return out


def test_the_plateau_s_step_is_the_first_whose_last_twenty_losses_are_low(trained):
    summary = artifacts.peek(trained).summary
    means = np.convolve(list(series(trained).values()), np.ones(20) / 20, "valid")
    expected = 20 + np.flatnonzero(means < SHARE * summary["unigram_entropy"])[0]
    assert summary["plateau_exit_step"] == expected > 30


def test_it_resumes_to_the_same_weights_and_step_whatever_the_logging(cli, trained, tmp_path):
    exit_step = artifacts.peek(trained).summary["plateau_exit_step"]
    copy_as_if_stopped(trained, tmp_path, (exit_step - 1) // 10 * 10)
    resumed = cli(*command(tmp_path, **RECIPE, log_every=50))
    assert "Resuming" in resumed.err
    assert resumed.json["plateau_exit_step"] == exit_step
    assert_same_weights(tmp_path, trained)


def test_a_checkpoint_that_kept_no_losses_gives_no_step(cli, trained, tmp_path):
    copy_as_if_stopped(trained, tmp_path, 110)
    file = tmp_path / "checkpoints" / "110" / "about" / "metadata"
    about = json.loads(file.read_text())
    about["totals"] = {name: about["totals"][name] for name in ("tokens", "train_seconds")}
    file.write_text(json.dumps(about))
    assert "plateau_exit_step" not in cli(*command(tmp_path, **RECIPE)).json


def test_the_held_out_loss_has_its_own_masking_rate(trained):
    model, store = load_model(trained), TokenStore(packed())
    rows = store.rows("held_out")
    batch = MaskedBatches(store, "held_out", MaskingConfig(rate=0.15), rows, 0).batch(0)
    total, count = Predictor(model.shape, Head(), model.weights).apply(masked_lm_loss, batch)
    assert artifacts.peek(trained).summary["held_out_loss"] == pytest.approx(total / count, 1e-5)


def test_an_exported_modernbert_is_continued(cli, trained, tmp_path):
    save_model(load_model(trained), tmp_path / "start")
    finished = cli(*command(tmp_path / "out", "--from", tmp_path / "start", model={}, steps=0))
    assert finished.json["plateau_exit_step"] is None
    assert_same_weights(tmp_path / "out", trained)


@pytest.mark.parametrize("vocab_size", [400, 300], ids=["same vocabulary", "new vocabulary"])
def test_a_continued_bert_keeps_its_pooler(cli, tmp_path, vocab_size):
    start = random_model(TokenStore(packed()).tokenizer, Head("regress"), layers=1)
    save_model(start, tmp_path / "start")
    keys = {"store": packed(vocab_size), "model": {}, "steps": 2, "new_vocabulary": True}
    assert cli(*command(tmp_path / "out", "--from", tmp_path / "start", **keys)).status == 0
    save_model(load_model(tmp_path / "out"), tmp_path / "export")
    for folder in ("out", "export"):
        weights = load_model(tmp_path / folder).weights
        assert "classifier.kernel" not in weights
        for path in ("pooler.kernel", "pooler.bias"):
            np.testing.assert_array_equal(weights[path], start.weights[path])
