"""The masked language modelling loss."""

import jax
import jax.numpy as jnp

from flaxtok.model.batch import Batch


def masked_lm_loss(logits_BPV: jax.Array, batch: Batch) -> tuple[jax.Array, jax.Array]:
    """Cross-entropy summed over the masked tokens, and their number."""
    # Widened here, so that a GPU widens each logit as it reads it and stores none in float32.
    logits_BPV = logits_BPV.astype(jnp.float32)
    losses_BP = jax.nn.logsumexp(logits_BPV, -1) - _at_targets(logits_BPV, batch["targets_BP"])
    return (losses_BP * batch["weights_BP"]).sum(), batch["weights_BP"].sum()


@jax.custom_vjp
def _at_targets(logits_BPV: jax.Array, targets_BP: jax.Array) -> jax.Array:
    """A gather whose gradient is a comparison, which fuses with that of the softmax.

    JAX's own derivative would be a slow scatter.
    """
    return jnp.take_along_axis(logits_BPV, targets_BP[..., None], -1)[..., 0]


def _forward(
    logits_BPV: jax.Array, targets_BP: jax.Array
) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
    return _at_targets(logits_BPV, targets_BP), (jnp.arange(logits_BPV.shape[-1]), targets_BP)


def _backward(kept: tuple[jax.Array, jax.Array], gradient_BP: jax.Array) -> tuple[jax.Array, None]:
    ids_V, targets_BP = kept
    return jnp.where(ids_V == targets_BP[..., None], gradient_BP[..., None], 0), None


_at_targets.defvjp(_forward, _backward)
