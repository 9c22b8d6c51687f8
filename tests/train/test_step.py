"""The optimizer step: against PyTorch, split into passes, and compiled once."""

import numpy as np
import pytest

from flaxtok.hub.architectures.bert import BERT
from flaxtok.hub.architectures.weight_names import other_layout
from flaxtok.hub.config_json import write_config
from flaxtok.model.execution import Execution
from flaxtok.model.shape import Head
from flaxtok.pretraining.loss import masked_lm_loss
from flaxtok.train.config import HardwareConfig, TrainConfig
from flaxtok.train.loop import train
from flaxtok.train.metrics import read_metrics
from flaxtok.train.schedule import learning_rate_at
from flaxtok.train.step import step_program
from flaxtok.train.trainer import Trainer
from tests.model.batches import SHAPE, picked, random_weights, rows_of, texts

WEIGHTS = random_weights(SHAPE, Head())
STEPS = 10
SETTINGS = {"learning_rate": 0.01, "warmup": 0.2, "weight_decay": 0.3, "dropout": 0}


def trainer(seed=0, steps=STEPS, hardware=(), **keys):
    config = TrainConfig(**{"precision": "float32"} | SETTINGS | keys)
    parts = SHAPE, Head(), WEIGHTS, masked_lm_loss, config, HardwareConfig(**dict(hardware))
    return Trainer(*parts, steps=steps, seed=seed)


def rows_at(step):
    """Rows with very different numbers of targets, so that a mean of means would show."""
    return [texts([9, 12, 8], step), texts([2], step + 100), texts([31], step + 200), []]


def batch_at(step):
    return picked(rows_of(rows_at(step)))


def losses(trainer, batch_at=batch_at):
    return [trainer.step(trainer.place(batch_at(step)))["loss"].item() for step in range(STEPS)]


@pytest.mark.slow
def test_ten_packed_steps_match_pytorch_s_padded_ones(torch):
    import transformers

    no_dropout = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
    config = transformers.BertConfig(**write_config(SHAPE, Head(), pad_id=0), **no_dropout)
    model = transformers.BertForMaskedLM(config)
    named = {path: model.get_parameter(BERT.names.torch_name(path, Head())) for path in WEIGHTS}
    assert len(named) == len(list(model.parameters()))
    for path, parameter in named.items():
        parameter.data.copy_(torch.from_numpy(other_layout(path, WEIGHTS[path])))
    groups = {True: [], False: []}
    for name, parameter in model.named_parameters():
        groups["bias" not in name and "LayerNorm" not in name].append(parameter)
    optimizer = torch.optim.AdamW(
        [{"params": group, "weight_decay": 0.3 * decays} for decays, group in groups.items()], 0.01
    )
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, 2, STEPS)

    expected, norms = [], []
    for step in range(STEPS):
        padded = rows_of([[text] for row in rows_at(step) for text in row])
        labels = np.where(padded["weights_BP"], padded["targets_BP"], -100)
        ids, mask, labels = (
            torch.from_numpy(array).long()
            for array in (padded["ids_BT"], padded["segments_BT"], labels)
        )
        loss = model(ids, attention_mask=mask, labels=labels).loss
        loss.backward()
        norms.append(torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0).item())
        optimizer.step(), schedule.step(), optimizer.zero_grad()
        expected.append(loss.item())

    ours = trainer()
    np.testing.assert_allclose(losses(ours), expected, 0, 1e-5)
    assert max(norms) > 1, "the clipping was never exercised"
    for path, array in ours.weights().items():
        # Softmax ignores the keys' bias, so Adam moves it by rounding noise alone.
        if not path.endswith("key.bias"):
            theirs = other_layout(path, named[path].detach().numpy())
            np.testing.assert_allclose(array, theirs, 0, 1e-4, err_msg=path)


def test_accumulation_divides_by_the_targets_of_the_whole_batch():
    """Three passes do not divide the four rows, so the batch is padded too."""
    np.testing.assert_allclose(losses(trainer(accumulate=3)), losses(trainer()), 0, 1e-5)


def test_several_steps_in_a_call_are_the_same_steps_wherever_the_calls_end(tmp_path):
    def run(steps_per_call, log_every):
        folder = tmp_path / f"{steps_per_call}-{log_every}"
        ours = trainer(
            hardware={"steps_per_call": steps_per_call}, dropout=0.2, log_every=log_every
        )
        evaluate = lambda: {"evaluated_at": ours.step_count}  # noqa: E731
        result = train(ours, batch_at, folder, label="", evaluate=evaluate, evaluate_every=7)
        log = [(r["step"], r.get("loss", r.get("evaluated_at"))) for r in read_metrics(folder)]
        return result.tokens, log, ours.weights()

    (tokens, log, _), (grouped_tokens, grouped_log, weights) = run(1, 6), run(4, 6)
    assert grouped_tokens == tokens
    np.testing.assert_allclose(grouped_log, log, 0, 1e-5)
    np.testing.assert_equal(run(4, 5)[2], weights)


def test_the_deterministic_step_trains_alike():
    found = losses(trainer(hardware={"deterministic": True}))
    np.testing.assert_allclose(found, losses(trainer()), 0, 1e-5)


def test_without_targets_the_loss_is_zero_and_only_matrices_decay():
    def without_targets(step):
        return batch_at(step) | {"weights_BP": np.zeros((4, 16), np.float32)}

    idle = trainer()
    assert losses(idle, without_targets) == [0] * STEPS
    shrunk = np.prod([1 - 0.3 * learning_rate_at(idle.config, STEPS, s) for s in range(STEPS)])
    for path, array in idle.weights().items():
        factor = 1 if path.endswith((".bias", ".scale")) else shrunk
        np.testing.assert_allclose(array, WEIGHTS[path] * factor, 1e-5, err_msg=path)


def test_layers_and_the_word_table_move_by_their_multiples_of_the_rate():
    def first_update(**keys):
        run = trainer(warmup=0, **keys)
        run.step(run.place(batch_at(0)))
        return {path: array - WEIGHTS[path] for path, array in run.weights().items()}

    plain, scaled = first_update(), first_update(layer_decay=0.5, word_table_rate=3)
    multiples = {
        "masked_lm.transform.kernel": 1,
        "layers.1.query.kernel": 0.5,
        "layers.0.ffn_out.bias": 0.25,
        "embeddings.positions": 0.125,
        "embeddings.words": 3,
    }
    for path, multiple in multiples.items():
        np.testing.assert_allclose(scaled[path], multiple * plain[path], 0, 1e-5, err_msg=path)
    assert TrainConfig(layer_decay=0.5).rate_multiple("embeddings.words", SHAPE.layers) == 0.125


def test_runs_that_differ_in_seed_rate_and_length_compile_one_step_between_them():
    def last_loss(trainer):
        return train(trainer, batch_at, None, label="").metrics["loss"]

    runs = (0, 0.01, 10), (0, 0.01, 10), (1, 0.01, 10), (0, 0.02, 10), (0, 0.01, 7)
    before = step_program(Execution())._cache_size()
    results = [
        last_loss(trainer(seed, steps, learning_rate=rate, dropout=0.25))
        for seed, rate, steps in runs
    ]
    assert step_program(Execution())._cache_size() == before + 1
    assert results[0] == results[1]
    assert len(set(results)) == 4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("decay", "name"),
    [
        ("linear", "linear"),
        ("cosine", "cosine"),
        ("none", "constant_with_warmup"),
        ("wsd", "warmup_stable_decay"),
    ],
)
def test_the_schedules_are_transformers(torch, decay, name):
    import transformers

    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], 1e-4)
    more = {"num_decay_steps": 28, "decay_type": "linear"} if decay == "wsd" else {}
    (factor,) = transformers.get_scheduler(name, optimizer, 7, 70, more).lr_lambdas
    ours = [learning_rate_at(TrainConfig(decay=decay), 70, step) for step in range(70)]
    np.testing.assert_allclose(ours, [1e-4 * factor(step) for step in range(70)])
