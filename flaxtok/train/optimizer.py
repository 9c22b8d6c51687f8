"""AdamW with clipping, warm-up and decay."""

import math
from collections.abc import Mapping

import jax
import optax

from flaxtok.train.config import TrainConfig


def learning_rate_at(config: TrainConfig, steps: int, step: int) -> float:
    """For the update that follows `step` finished ones. The schedules are transformers'."""
    warmup_steps = math.ceil(round(config.warmup * steps, 6))
    if step < warmup_steps:
        return config.learning_rate * step / warmup_steps
    done = (step - warmup_steps) / max(1, steps - warmup_steps)
    left = {"linear": 1 - done, "cosine": (1 + math.cos(math.pi * done)) / 2, "none": 1}
    return config.learning_rate * left[config.decay]


def decay_mask(weights: Mapping[str, jax.Array]) -> dict[str, bool]:
    """Weight decay is for matrices, not for biases or norms."""
    return {path: array.ndim > 1 for path, array in weights.items()}


def adam(beta1: float, beta2: float, epsilon: float, decay: float) -> optax.GradientTransformation:
    """AdamW's direction. The step applies the learning rate, so that no schedule is compiled in."""
    return optax.chain(
        optax.scale_by_adam(beta1, beta2, epsilon), optax.add_decayed_weights(decay, decay_mask)
    )
