"""An optimizer is one entry in `OPTIMIZERS`, with whatever state it likes."""

import numpy as np
import optax
import pytest

from flaxtok import artifacts
from flaxtok.errors import UserError
from flaxtok.model.network import weight_shapes
from flaxtok.model.shape import EncoderShape
from flaxtok.train.checkpoints import read_weights
from flaxtok.train.config import TrainConfig
from flaxtok.train.optimizer import OPTIMIZERS, OptimizerConfig
from tests.train.runs import assert_same_weights, command, copy_as_if_stopped, series


def adafactor(config, learning_rate):
    """Its state has a row and a column for each matrix, unlike Adam's."""
    return optax.adafactor(learning_rate, min_dim_size_to_factor=8, momentum=config.adam_beta1)


def test_a_new_optimizer_trains_saves_and_resumes(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(OPTIMIZERS, "adafactor", adafactor)
    keys = {"optimizer": "adafactor", "learning_rate": 0.3, "checkpoint_every": 6}
    whole = tmp_path / "whole"
    finished = cli(*command(whole, **keys))
    assert finished.status == 0, finished.err
    assert series(whole)[12] < series(whole)[1] - 0.1
    assert artifacts.peek(whole).recipe.settings["pretrain"]["optimizer"] == "adafactor"

    stopped = copy_as_if_stopped(whole, tmp_path / "stopped", 6)
    refused = cli(*command(stopped, **keys | {"optimizer": "adamw"}))
    assert refused.status == 2
    assert 'pretrain.optimizer was "adafactor" and is now its default' in refused.err
    assert "Resuming from step 6." in cli(*command(stopped, **keys)).err
    assert_same_weights(stopped, whole)


def test_the_named_optimizer_makes_the_updates_and_needs_no_state(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(OPTIMIZERS, "frozen", lambda config, rate: optax.set_to_zero())
    keys, whole = {"optimizer": "frozen", "steps": 4, "checkpoint_every": 2}, tmp_path / "whole"
    assert cli(*command(whole, **keys)).status == 0
    stopped = copy_as_if_stopped(whole, tmp_path / "stopped", 2)
    assert "Resuming from step 2." in cli(*command(stopped, **keys)).err
    early, late = read_weights(whole, 2)[1], read_weights(stopped, 4)[1]
    assert all(np.array_equal(early[path], late[path]) for path in early)


def test_an_unknown_optimizer_is_refused():
    with pytest.raises(UserError, match=r"optimizer: unknown value 'adam'\. Did you mean 'adamw'"):
        TrainConfig.parse({"optimizer": "adam"})


def test_electras_projection_trains_at_the_rate_of_the_embeddings():
    shape = EncoderShape(9, 2, 16, 2, 24, 8, architecture="electra", embedding_width=12)
    config = OptimizerConfig(layer_decay=0.5)
    rates = {path: config.rate_multiple(path, 2) for path in weight_shapes(shape, None)}
    assert {rate for path, rate in rates.items() if not path.startswith("layers.")} == {0.125}
