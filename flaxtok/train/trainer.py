"""A model in training: its state on the devices, and the step that advances it."""

import gc
from typing import Any

import jax
import numpy as np

from flaxtok.model.batch import Batch
from flaxtok.model.shape import EncoderShape, Head
from flaxtok.model.weights import Weights
from flaxtok.train import devices
from flaxtok.train.config import HardwareConfig, TrainConfig
from flaxtok.train.predictor import Predictor
from flaxtok.train.schedule import learning_rate_at
from flaxtok.train.sharding import make_mesh, place_rows, place_weights
from flaxtok.train.step import Loss, StepPlan, TextLoss, initial_state, step_program, steps_program

_BYTES_WORTH_A_COLLECTION = 2**26


class Trainer:
    def __init__(
        self,
        shape: EncoderShape,
        head: Head,
        weights: Weights,
        loss: Loss,
        config: TrainConfig,
        hardware: HardwareConfig,
        *,
        steps: int,
        seed: int,
        text_loss: TextLoss | None = None,
        word_table_steps: int = 0,
    ):
        """The first `word_table_steps` change only the word table and the masked LM's bias."""
        devices.start(hardware)
        self.config, self.steps, self.step_count = config, steps, 0
        self._hardware, self._seed = hardware, seed
        self.steps_per_call = hardware.steps_per_call
        self._word_table_steps = word_table_steps
        mesh = make_mesh(hardware.fsdp, jax.devices())
        execution = devices.execution_for(
            hardware,
            config.precision,
            config.dropout,
            config.attention_dropout_rate,
            head_width=shape.head_width,
        )
        self.plan = StepPlan(
            mesh,
            shape,
            head.without_names(),
            loss,
            execution,
            config.accumulate,
            config.optimizer_settings(),
        )
        self._program = (steps_program if self.steps_per_call > 1 else step_program)(execution)
        if sum(array.nbytes for array in weights.values()) > _BYTES_WORTH_A_COLLECTION:
            gc.collect()  # A reference cycle may still hold the last job's state on the devices.
        with devices.explaining_exhausted_memory():
            self.state = initial_state(self.plan, weights)
            self.text_loss: TextLoss | None = jax.tree.map(
                lambda array: place_weights(mesh, {"array": array})["array"], text_loss
            )

    def learning_rate(self, step: int) -> float:
        return learning_rate_at(self.config, self.steps, step)

    def place(self, *batches: Batch) -> dict[str, jax.Array]:
        """Move this host's rows of up to `steps_per_call` batches to the devices.

        Safe to call ahead of time, from any thread.
        """
        rows = batches[0]
        if self.steps_per_call > 1:
            filled = batches + (rows,) * (self.steps_per_call - len(batches))
            rows = {name: np.stack([batch[name] for batch in filled], axis=1) for name in rows}
        return place_rows(self.plan.mesh, rows, self.plan.passes)

    def step(self, placed: dict[str, jax.Array], count: int = 1) -> dict[str, jax.Array]:
        """Start an update on each of `count` placed batches; reading the metrics waits for them."""
        with jax.set_mesh(self.plan.mesh):
            self.state, metrics = self._program(self.plan, self.state, placed, *self._inputs(count))
        self.step_count += count
        return metrics

    def trace(self, placed: dict[str, jax.Array]) -> jax.stages.Traced:
        """The step as a program, to lower or compile without running it."""
        with jax.set_mesh(self.plan.mesh):
            return self._program.trace(self.plan, self.state, placed, *self._inputs(1))

    def compile(self, placed: dict[str, jax.Array]) -> jax.stages.Compiled:
        """`step` then finds the program ready, so that its time is that of training alone."""
        with jax.set_mesh(self.plan.mesh):
            return self.trace(placed).lower().compile()

    def predictor(self) -> Predictor:
        """On the current weights, and usable until the next step, which reuses their memory."""
        plan, weights = self.plan, self.state.weights
        hardware = self._hardware.model_copy(update={"attention": plan.execution.attention})
        return Predictor(plan.shape, plan.head, weights, hardware, plan.execution.dtype, plan.mesh)

    def weights(self) -> Weights:
        return {path: np.array(array) for path, array in self.state.weights.items()}

    def _inputs(self, count: int) -> tuple[Any, ...]:
        steps = self.step_count + np.arange(self.steps_per_call)
        rates = np.array([self.learning_rate(step) for step in steps.tolist()], np.float32)
        trains_body = steps >= self._word_table_steps if self._word_table_steps else None
        seed = np.uint32(self._seed)
        if self.steps_per_call > 1:
            return rates, seed, self.text_loss, trains_body, np.int32(count)
        return rates[0], seed, self.text_loss, None if trains_body is None else trains_body[0]
