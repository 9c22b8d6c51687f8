"""The pretrain stage: packed rows become a masked language model."""

import dataclasses
import enum
import functools
import math
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np

from flaxtok import artifacts
from flaxtok.artifacts import Manifest, Recipe
from flaxtok.console import warn
from flaxtok.errors import UserError
from flaxtok.hub.load import load_model, model_fingerprint, require_pretrainable
from flaxtok.hub.untrained import add_untrained, write_untrained
from flaxtok.model.config import ModelConfig
from flaxtok.model.cost import parameter_count, training_flops_per_token
from flaxtok.model.shape import EncoderShape, Head
from flaxtok.packing.store import TokenStore
from flaxtok.pretraining.batches import MaskedBatches
from flaxtok.pretraining.config import (
    PLATEAU_SHARE,
    PretrainConfig,
    PretrainSummary,
    pretrain_recipe,
)
from flaxtok.pretraining.loss import masked_lm_loss
from flaxtok.pretraining.start import StartingModel, starting_model
from flaxtok.tokenizer.hub_name import hub_commits
from flaxtok.train import devices, hosts
from flaxtok.train.checkpoints import open_checkpoints, saved_steps
from flaxtok.train.config import HardwareConfig
from flaxtok.train.cost import optimizer_flops_per_step
from flaxtok.train.loop import TrainResult, train
from flaxtok.train.metrics import Record
from flaxtok.train.sharding import host_rows
from flaxtok.train.trainer import Trainer

_EVALUATIONS = 10
_MOST_STEPS_BETWEEN_EVALUATIONS = 10_000
_HELD_OUT_SEED = 0
_COMPILED_INTO_THE_STEP = {"fsdp", "remat", "attention", "deterministic", "steps_per_call"}


def pretrain(
    packed: Path,
    start: ModelConfig | str,
    config: PretrainConfig,
    hardware: HardwareConfig,
    out: Path,
    *,
    seed: int,
    label: str = "Pretraining",
) -> Manifest | None:
    """Train a new model, or continue the one that `start` names. Call it again to resume.

    Where several hosts train, all call this, and only the first gets the manifest.
    """
    devices.start(hardware)
    with hosts.failing_together():
        store = TokenStore(packed)
        if not isinstance(start, ModelConfig):
            require_pretrainable(start)
        elif "max_length" not in start.model_fields_set:
            start = start.model_copy(update={"max_length": store.max_length})
        origin = start if isinstance(start, ModelConfig) else model_fingerprint(start)
        commits = {} if isinstance(start, ModelConfig) else hub_commits(start)
    recipe = pretrain_recipe(store.manifest.recipe.key, origin, config, seed)
    _require_hosts_agree(recipe, config, hardware)
    # The first release's key had no `new_rows`, and so was the same as without a new vocabulary.
    unmoved = config.model_copy(update={"new_vocabulary": False})
    earlier = pretrain_recipe(store.manifest.recipe.key, origin, unmoved, seed)
    is_resumed_from_earlier = (
        config.new_rows == "pieces" and earlier != recipe and _holds_earlier_run(out, earlier)
    )
    if is_resumed_from_earlier:
        recipe = earlier

    def make() -> PretrainSummary:
        with hosts.failing_together():
            batches = MaskedBatches(
                store, "train", config.masking, config.batch_size, seed, config.order
            )
            model = starting_model(store, start, config, seed)
            if not isinstance(start, ModelConfig):
                artifacts.require_same_input(start, origin, model_fingerprint(start))
            trainer = _trainer(store, model, config, hardware, seed)
            model.weights.clear()  # The devices have their own copy.
            if hosts.is_first():
                write_untrained(out, model.untrained)
                store.tokenizer.save(out / "tokenizer", trainer.plan.shape.max_length)
        held_out = _held_out_evaluation(store, config, trainer)
        usual_interval = min(
            math.ceil(trainer.steps / _EVALUATIONS), _MOST_STEPS_BETWEEN_EVALUATIONS
        )
        rows = host_rows(config.batch_size)
        with open_checkpoints(out, config, recipe) as checkpoints:
            result = train(
                trainer,
                lambda step: batches.batch(step, rows),
                out if hosts.is_first() else None,
                label=label,
                evaluate=held_out,
                evaluate_every=config.evaluate_every or usual_interval,
                checkpoints=checkpoints,
                watched_loss=PLATEAU_SHARE * _unigram_entropy(store),
            )
        # A run with no steps left has not evaluated yet. Any other finds the result cached.
        held_out_loss = held_out().get("held_out_loss") if held_out else None
        summary = _summary(store, config, trainer, result, held_out_loss)
        if model.source and not is_resumed_from_earlier:
            summary["source"] = model.source
        return summary

    manifest = _build_together(out, recipe, make, commits)
    if manifest and manifest.files is None and not isinstance(start, ModelConfig):
        add_untrained(out, load_model(start), label)
    return manifest


def _holds_earlier_run(out: Path, earlier: Recipe) -> bool:
    """The first host's answer, on every host. It warns if the first release may have begun it."""
    found = artifacts.readable_manifest(out) if hosts.is_first() else None
    holds = False
    if found and found.recipe.key == earlier.key:
        holds = found.finished or bool(saved_steps(out))
        if holds and "source" not in found.summary:
            warn(
                f"{out} is used as it is. If an earlier release began it, its continuing pieces "
                "may have started from the rows of whole words. For a fair start, choose another "
                "folder."
            )
    return bool(hosts.gather(int(holds))[0])


def _require_hosts_agree(recipe: Recipe, config: PretrainConfig, hardware: HardwareConfig) -> None:
    # Hosts that differ even in when they save or evaluate would wait for each other for ever.
    shared = [
        recipe.key,
        config.tree(exclude=["checkpoint_dir"]),
        hardware.model_dump(include=_COMPILED_INTO_THE_STEP),
    ]
    checksum = int(artifacts.digest(shared)[:7], 16)  # Seven hex digits fit an int32.
    if len(set(hosts.gather(checksum))) > 1:
        raise UserError("The hosts were given different settings or packed data. Make them equal.")
    if config.batch_size % jax.process_count():
        raise UserError(
            f"pretrain.batch_size {config.batch_size} cannot be shared equally by "
            f"{jax.process_count()} hosts. Choose a multiple."
        )


def make_trainer(
    store: TokenStore,
    start: ModelConfig | str,
    config: PretrainConfig,
    hardware: HardwareConfig,
    seed: int,
) -> Trainer:
    return _trainer(store, starting_model(store, start, config, seed), config, hardware, seed)


def _trainer(
    store: TokenStore,
    model: StartingModel,
    config: PretrainConfig,
    hardware: HardwareConfig,
    seed: int,
) -> Trainer:
    shape = model.shape
    if shape.max_length < store.max_length:
        raise UserError(
            f"{store.folder} has rows of {store.max_length} tokens, but the model has "
            f"{shape.max_length} positions. Pack with the model's max_length."
        )
    tokens_per_row = store.mean_per_row("tokens") + store.mean_per_row("special_tokens")
    flops_per_row = tokens_per_row * flops_per_token(store, config, shape)
    flops_per_row += optimizer_flops_per_step(config, shape) / config.batch_size
    steps = config.step_count(store.rows_per_epoch, flops_per_row)
    return Trainer(
        shape,
        Head(),
        model.weights,
        masked_lm_loss,
        config,
        hardware,
        steps=steps,
        seed=seed,
        text_loss=model.topic_loss,
        word_table_steps=round(config.word_table_first * steps) if model.source else 0,
    )


def flops_per_token(store: TokenStore, config: PretrainConfig, shape: EncoderShape) -> float:
    in_these_rows = dataclasses.replace(shape, max_length=store.max_length)
    return training_flops_per_token(in_these_rows, config.masking.rate)


def _held_out_evaluation(
    store: TokenStore, config: PretrainConfig, trainer: Trainer
) -> Callable[[], Record] | None:
    """The same rows and masks for every seed, batch size and device count."""
    row_count = min(config.evaluate_rows, store.rows("held_out"))
    if not row_count:
        warn("No text is held out, so there is no held-out loss. See corpus.held_out.")
        return None
    rows_per_device = math.ceil(config.batch_size / config.accumulate / jax.device_count())
    size = rows_per_device * jax.device_count()
    batches = MaskedBatches(store, "held_out", config.masking.for_held_out(), size, _HELD_OUT_SEED)
    rows = host_rows(size)

    @functools.lru_cache(maxsize=1)
    def evaluate(step: int) -> Record:
        """On the trainer's current weights. `step` is only the cache's key."""
        predictor, sums = trainer.predictor(), np.zeros(2)
        for index in range(math.ceil(row_count / size)):
            batch = batches.batch(index, rows)
            is_wanted_B = index * size + np.arange(size)[rows] < row_count
            batch["weights_BP"] = batch["weights_BP"] * is_wanted_B[:, None]
            sums += predictor.apply(masked_lm_loss, batch)
        total, targets = sums
        return {"held_out_loss": float(total / targets)} if targets else {}

    return lambda: evaluate(trainer.step_count)


def _summary(
    store: TokenStore,
    config: PretrainConfig,
    trainer: Trainer,
    result: TrainResult,
    held_out_loss: float | None,
) -> PretrainSummary:
    shape, rows = trainer.plan.shape, trainer.steps * config.batch_size
    optimizer_flops = trainer.steps * optimizer_flops_per_step(config, shape)
    summary: PretrainSummary = {
        "steps": trainer.steps,
        "epochs": rows / store.rows_per_epoch,
        "tokens": result.tokens,
        "characters": round(rows * store.mean_per_row("characters")),
        "parameters": parameter_count(shape),
        "flops": result.tokens * flops_per_token(store, config, shape) + optimizer_flops,
        "loss": result.metrics.get("loss"),
        "held_out_loss": held_out_loss,
        "unigram_entropy": _unigram_entropy(store),
        "train_seconds": result.train_seconds,
        "precision": trainer.plan.execution.dtype,
        "devices": devices.describe_devices(),
    }
    if config.topic_weight:
        summary["has_topic_loss"] = trainer.text_loss is not None
    if result.watched_every_step:
        summary["plateau_exit_step"] = result.first_step_below
    return summary


def _unigram_entropy(store: TokenStore) -> float:
    counts_V = store.unigram_counts_V()
    shares = counts_V[counts_V > 0] / counts_V.sum()
    return float(-(shares * np.log(shares)).sum())


class _Decision(enum.IntEnum):
    """What the first host finds in the output folder."""

    TRAIN = 0
    FINISHED = 1
    REFUSED = 2


def _build_together(
    out: Path, recipe: Recipe, make: Callable[[], PretrainSummary], commits: dict[str, str]
) -> Manifest | None:
    """The first host owns the artifact, and tells the others whether there is work to do."""
    if not hosts.is_first():
        decision = hosts.gather(0)[0]
        if decision == _Decision.REFUSED:
            raise UserError(f"Host 0 cannot use {out}. Its log says why.")
        if decision == _Decision.TRAIN:
            make()
        return None

    has_announced = False

    def announce(decision: _Decision) -> None:
        """The other hosts wait for one decision, so only the first is sent."""
        nonlocal has_announced
        if not has_announced:
            has_announced = True
            hosts.gather(int(decision))

    def announce_and_make() -> PretrainSummary:
        announce(_Decision.TRAIN)
        return make()

    try:
        manifest = artifacts.build(
            out,
            recipe,
            announce_and_make,
            is_precious=lambda: bool(saved_steps(out)),
            commits=commits,
        )
    except Exception:
        announce(_Decision.REFUSED)
        raise
    announce(_Decision.FINISHED)
    return manifest
