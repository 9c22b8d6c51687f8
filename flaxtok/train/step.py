"""One optimizer step, as a pure function."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh

from flaxtok.model.batch import Batch
from flaxtok.model.execution import Execution
from flaxtok.model.network import DECODER_COPY, DeviceWeights, bind
from flaxtok.model.shape import EncoderShape, Head
from flaxtok.model.weights import MASKED_LM_BIAS, WORD_TABLE, Weights
from flaxtok.train.compiling import jitted
from flaxtok.train.optimizer import OptimizerConfig, build_optimizer
from flaxtok.train.sharding import gathered, place_weights, tree_shardings

Loss = Callable[[jax.Array, Any], tuple[jax.Array, jax.Array]]
"""From logits and their batch to the summed loss and the number of targets."""
TextLoss = Callable[[jax.Array, Any], jax.Array]
"""From the vectors of `Network.logits_and_texts` and their batch to a sum over the same targets.

It adds to the gradient, but not to the reported loss. It is a pytree, so that its arrays are
arguments of the step and are not compiled in.
"""


class TrainState(NamedTuple):
    """What a checkpoint stores. Randomness, data order and the schedule follow from `step`."""

    step: jax.Array
    weights: dict[str, jax.Array]
    optimizer: optax.OptState


def array_name(path: jax.tree_util.KeyPath) -> str:
    """What a checkpoint calls the array at this place in the state."""
    return jax.tree_util.keystr(path, simple=True, separator=".")


@dataclasses.dataclass(frozen=True)
class StepPlan:
    """All that is compiled in. Runs that differ in seed, rate or length share one program."""

    mesh: Mesh
    shape: EncoderShape
    head: Head
    loss: Loss
    execution: Execution
    passes: int
    optimizer: OptimizerConfig


def initial_state(plan: StepPlan, weights: Weights) -> TrainState:
    step = place_weights(plan.mesh, {"step": np.zeros((), np.int32)})["step"]
    placed = place_weights(plan.mesh, weights)
    # Without `out_shardings`, every device would hold the optimizer's whole state.
    shapes = jax.eval_shape(functools.partial(initial_optimizer_state, plan.optimizer), placed)
    initialize = jax.jit(
        initial_optimizer_state, static_argnums=0, out_shardings=tree_shardings(plan.mesh, shapes)
    )
    return TrainState(step, placed, initialize(plan.optimizer, placed))


def initial_optimizer_state(config: OptimizerConfig, weights: DeviceWeights) -> optax.OptState:
    return build_optimizer(config, jnp.float32(0)).init(weights)


def gradients(
    plan: StepPlan, weights: DeviceWeights, batch: Batch, key: jax.Array, text_loss: TextLoss | None
) -> tuple[jax.Array, jax.Array, dict[str, jax.Array]]:
    """The summed loss, the number of targets, and the gradient of that sum."""

    @functools.partial(jax.grad, has_aux=True)
    def one_pass(
        weights: DeviceWeights, rows: Batch, key: jax.Array
    ) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
        network = bind(plan.shape, plan.head, gathered(weights))
        if text_loss is None:
            total, count = plan.loss(network(rows, plan.execution, key), rows)
            objective = total
        else:
            logits, texts = network.logits_and_texts(rows, plan.execution, key)
            total, count = plan.loss(logits, rows)
            objective = total + text_loss(texts, rows)
        return objective, (total, jnp.asarray(count, jnp.float32))

    if plan.passes == 1:
        gradient, (total, count) = one_pass(weights, batch, key)
        return total, count, gradient
    return _accumulated(plan, one_pass, weights, batch, key)


def _accumulated(
    plan: StepPlan,
    one_pass: Callable[..., Any],
    weights: DeviceWeights,
    batch: Batch,
    key: jax.Array,
) -> tuple[jax.Array, jax.Array, dict[str, jax.Array]]:
    """What `gradients` returns, summed over `plan.passes` parts of the batch."""
    # Devices should exchange gradients once, after the last pass. XLA does so only for a plain
    # sum. So the decoder gets its own copy of the word table, and the lookup's gradient is summed
    # as a flat array, which keeps XLA from merging that sum into the lookup's scatter.
    exchanges_once = plan.mesh.size > 1 and plan.mesh.shape["fsdp"] == 1
    if exchanges_once and plan.head.kind == "masked_lm":
        weights = {**weights, DECODER_COPY: weights[WORD_TABLE]}
    table_size = weights[WORD_TABLE].shape
    summed_size = (-1,) if exchanges_once else table_size

    def with_table_as(size: tuple[int, ...], arrays: DeviceWeights) -> dict[str, jax.Array]:
        return {**arrays, WORD_TABLE: arrays[WORD_TABLE].reshape(size)}

    def add_pass(sums: Any, rows_and_key: tuple[Batch, jax.Array]) -> tuple[Any, None]:
        gradient, totals = one_pass(weights, *rows_and_key)
        return jax.tree.map(jnp.add, sums, (with_table_as(summed_size, gradient), totals)), None

    def split_into_passes(array: jax.Array) -> jax.Array:
        # Every pass takes some rows from each device, so that no row has to move.
        return array.reshape(-1, plan.passes, *array.shape[1:]).swapaxes(0, 1)

    parts = jax.tree.map(split_into_passes, batch)
    zeros = (
        with_table_as(summed_size, jax.tree.map(jnp.zeros_like, weights)),
        (jnp.zeros(()), jnp.zeros(())),
    )
    keys = jax.random.split(key, plan.passes)
    (gradient, (total, count)), _ = jax.lax.scan(add_pass, zeros, (parts, keys))
    gradient = with_table_as(table_size, gradient)
    if DECODER_COPY in gradient:
        gradient[WORD_TABLE] += gradient.pop(DECODER_COPY)
    return total, count, gradient


def train_step(
    plan: StepPlan,
    state: TrainState,
    batch: Batch,
    learning_rate: jax.Array,
    seed: jax.Array,
    text_loss: TextLoss | None = None,
    trains_body: jax.Array | None = None,
) -> tuple[TrainState, dict[str, jax.Array]]:
    key = jax.random.fold_in(jax.random.key(seed), state.step)
    total, count, gradient = gradients(plan, state.weights, batch, key, text_loss)

    # Averaging and clipping are one multiplication, which XLA fuses into the update.
    scale = 1 / jnp.maximum(count, 1)
    metrics = {
        "loss": total * scale,
        "gradient_norm": optax.tree.norm(gradient) * scale,
        "tokens": jnp.count_nonzero(batch["segments_BT"]),
    }
    clip_norm = plan.optimizer.clip_norm
    if clip_norm is not None:
        scale *= clip_norm / jnp.maximum(metrics["gradient_norm"], clip_norm)

    optimizer = build_optimizer(plan.optimizer, learning_rate)
    updates, optimizer_state = optimizer.update(
        optax.tree.scale(scale, gradient), state.optimizer, state.weights
    )
    for path in updates:
        multiple = plan.optimizer.rate_multiple(path, plan.shape.layers)
        if multiple != 1:
            updates[path] *= multiple
        # The optimizer still sees the body's gradients, so its moments are right once it is freed.
        if trains_body is not None and path not in (WORD_TABLE, MASKED_LM_BIAS):
            updates[path] *= trains_body
    weights = optax.apply_updates(state.weights, updates)
    state = TrainState(state.step + 1, weights, optimizer_state)
    return jax.lax.with_sharding_constraint(state, tree_shardings(plan.mesh, state)), metrics


def train_steps(
    plan: StepPlan,
    state: TrainState,
    batches: Batch,
    learning_rates: jax.Array,
    seed: jax.Array,
    text_loss: TextLoss | None,
    trains_body: jax.Array | None,
    count: jax.Array,
) -> tuple[TrainState, dict[str, jax.Array]]:
    """The first `count` of several steps, whose batches are stacked on the axis after the rows.

    `count` is an argument, so that a call which stops short for a checkpoint runs the same program.
    """

    def add_step(index: jax.Array, so_far: tuple[TrainState, Any]) -> tuple[TrainState, Any]:
        state, history = so_far
        batch = jax.tree.map(lambda array: array[:, index], batches)
        body = None if trains_body is None else trains_body[index]
        state, metrics = train_step(
            plan, state, batch, learning_rates[index], seed, text_loss, body
        )
        return state, {name: history[name].at[index].set(metrics[name]) for name in history}

    zeros = jnp.zeros_like(learning_rates)
    history = {"loss": zeros, "gradient_norm": zeros, "tokens": zeros.astype(jnp.int32)}
    return jax.lax.fori_loop(0, count, add_step, (state, history))


step_program = jitted(train_step, static_argnums=0, donate_argnums=1)
steps_program = jitted(train_steps, static_argnums=0, donate_argnums=1)
