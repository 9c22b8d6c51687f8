"""A model in training: its state on the devices, and the step that advances it."""

import jax
import numpy as np

from flaxtok.model.batch import Batch
from flaxtok.model.shape import EncoderShape, Head
from flaxtok.model.weights import Weights
from flaxtok.train import devices, hooks
from flaxtok.train.config import HardwareConfig, TrainConfig
from flaxtok.train.predictor import Predictor
from flaxtok.train.schedule import learning_rate_at
from flaxtok.train.sharding import make_mesh, place_rows, place_weights
from flaxtok.train.step import Loss, StepPlan, TextLoss, initial_state, train_step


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
        self._hardware, self._seed, self._steps_taken = hardware, seed, 0
        self._word_table_steps = word_table_steps
        mesh = make_mesh(hardware.fsdp, jax.devices())
        execution = devices.execution_for(
            hardware, config.precision, config.dropout, config.attention_dropout_rate
        )
        self.plan = StepPlan(
            mesh, shape, head, loss, execution, config.accumulate, config.optimizer_settings()
        )
        with devices.explaining_exhausted_memory():
            self.state = initial_state(self.plan, weights)
            self.text_loss: TextLoss | None = jax.tree.map(
                lambda array: place_weights(mesh, {"array": array})["array"], text_loss
            )

    @property
    def learning_rate(self) -> float:
        return learning_rate_at(self.config, self.steps, self.step_count)

    def place(self, batch: Batch) -> dict[str, jax.Array]:
        """Move this host's rows to the devices. Safe to call ahead of time, from any thread."""
        return place_rows(self.plan.mesh, batch, self.plan.passes)

    def step(self, batch: dict[str, jax.Array]) -> dict[str, jax.Array]:
        """Start one update on a placed batch; reading the metrics waits for it."""
        if self._steps_taken == 1:
            jax.block_until_ready(self.state)
            hooks.after_first_step()
        with jax.set_mesh(self.plan.mesh):
            self.state, metrics = train_step(self.plan, self.state, batch, *self._inputs())
        self.step_count += 1
        self._steps_taken += 1
        return metrics

    def trace(self, batch: dict[str, jax.Array]) -> jax.stages.Traced:
        """The step as a program, to lower or compile without running it."""
        with jax.set_mesh(self.plan.mesh):
            return train_step.trace(self.plan, self.state, batch, *self._inputs())

    def predictor(self) -> Predictor:
        """On the current weights, and usable until the next step, which reuses their memory."""
        plan = self.plan
        weights, precision = self.state.weights, plan.execution.dtype
        return Predictor(plan.shape, plan.head, weights, self._hardware, precision, plan.mesh)

    def weights(self) -> Weights:
        return {path: np.array(array) for path, array in self.state.weights.items()}

    def _inputs(self) -> tuple[np.float32, np.uint32, TextLoss | None, np.bool_ | None]:
        trains_body = np.bool_(self.step_count >= self._word_table_steps)
        return (
            np.float32(self.learning_rate),
            np.uint32(self._seed),
            self.text_loss,
            trains_body if self._word_table_steps else None,
        )
