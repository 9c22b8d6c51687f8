"""A model's arrays on the host, and the few paths that every architecture shares."""

import numpy as np
from numpy.typing import NDArray

Weights = dict[str, NDArray[np.float32]]
"""By dotted path, such as `layers.0.query.kernel`."""

WORD_TABLE = "embeddings.words"
"""[vocabulary, width]: the input embeddings, which are also the masked LM's decoder."""
MASKED_LM_BIAS = "masked_lm.bias"
"""[vocabulary]"""
OUTPUT_LAYER = "classifier"
"""The last dense layer of every head but the masked LM's. It has a `kernel` and a `bias`."""
FUSED_KERNELS = {".query_key_value.kernel": 3, ".up_gate.kernel": 2}
"""The endings of paths that hold several matrices side by side, and how many."""
_BELOW_THE_LAYERS = ("embeddings", "projection")  # ELECTRA projects its narrower embeddings.


def in_output_layer(path: str) -> bool:
    return path.startswith(f"{OUTPUT_LAYER}.")


def is_hidden_kernel(path: str) -> bool:
    """Whether it is a dense layer's matrix, other than the output layer's."""
    return path.endswith(".kernel") and not in_output_layer(path)


def matrices_in(path: str) -> int:
    """How many matrices the kernel at `path` holds side by side."""
    return next((count for ending, count in FUSED_KERNELS.items() if path.endswith(ending)), 1)


def depth_of(path: str, layers: int) -> int:
    """How far below the head an array lies: 1 in the last layer, and most in the embeddings."""
    module, _, rest = path.partition(".")
    if module == "layers":
        return layers - int(rest.partition(".")[0])
    return layers + 1 if module in _BELOW_THE_LAYERS else 0


def with_scaled_outputs(weights: Weights, scale: float, shift: float) -> Weights:
    """The weights of a model that gives `scale * output + shift` where this one gives `output`."""
    kernel, bias = f"{OUTPUT_LAYER}.kernel", f"{OUTPUT_LAYER}.bias"
    return weights | {kernel: weights[kernel] * scale, bias: weights[bias] * scale + shift}
