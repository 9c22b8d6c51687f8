"""Tiny models, and the batches that compare them with PyTorch."""

import numpy as np

from flaxtok.model.model import Model
from flaxtok.model.network import weight_shapes
from flaxtok.model.shape import EncoderShape, Head
from flaxtok.train.predictor import Predictor

HEADS = {
    "bare": None,
    "masked_lm": Head("masked_lm"),
    "classify": Head("classify", ("سلبي", "neutral", "إيجابي")),
    "regress": Head("regress"),
    "tag": Head("tag", ("O", "B-PER", "I-PER", "B-LOC")),
    "span": Head("span"),
}


def random_model(tokenizer, head=HEADS["masked_lm"], shape=None, **sizes):
    """No array is constant, as fresh biases are, so that swapping any two changes the outputs."""
    sizes = {"layers": 2, "width": 16, "heads": 2, "ffn_width": 24, "max_length": 48} | sizes
    shape = shape or EncoderShape(**{"vocab_size": tokenizer.vocab_size} | sizes)
    random = np.random.default_rng(0)
    weights = {
        path: (path.endswith(".scale") + 0.3 * random.standard_normal(size)).astype(np.float32)
        for path, size in weight_shapes(shape, head).items()
    }
    return Model(shape, head, weights, tokenizer)


def assert_same_model(found, expected):
    assert (found.shape, found.head) == (expected.shape, expected.head)
    assert found.weights.keys() == expected.weights.keys()
    for path, array in expected.weights.items():
        np.testing.assert_array_equal(found.weights[path], array, err_msg=path, strict=True)


def gap_to_torch(model, theirs, inputs):
    """The largest difference in logits over the real tokens of a padded transformers batch."""
    mask_BT = inputs["attention_mask"].numpy()
    batch = {
        "ids_BT": inputs["input_ids"].numpy(),
        "segments_BT": mask_BT,
        "positions_BT": np.arange(mask_BT.shape[1]) * mask_BT,
        "types_BT": np.asarray(inputs.get("token_type_ids", 0 * mask_BT)),
    }
    predictor = Predictor(model.shape, model.head, model.weights)
    ours = predictor.logits({name: array.astype(np.int32) for name, array in batch.items()})
    outputs = [output.detach().numpy() for output in theirs(**inputs).values()]
    kind = model.head.kind if model.head else None
    if kind in ("classify", "regress"):
        return np.abs(ours[:, 0] - outputs[0]).max()
    expected = np.stack(outputs, axis=-1) if kind == "span" else outputs[0]
    return np.abs(ours - expected)[mask_BT == 1].max()
