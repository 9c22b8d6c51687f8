"""Subword-prefix-free WordPiece: any entry may come anywhere in a word."""

import numpy as np
from numpy.typing import NDArray

from flaxtok.errors import UserError
from flaxtok.tokenizer.pipeline import stages
from flaxtok.tokenizer.tokenizer import Tokenizer


def without_prefix(tokenizer: Tokenizer) -> tuple[Tokenizer, NDArray[np.int64]]:
    """The tokenizer without its `##` entries, and for each of its ids the id that it had before."""
    pipeline = tokenizer.pipeline
    model = pipeline["model"]
    if model["type"] != "WordPiece":
        raise UserError(
            f"Only WordPiece can be made prefix-free, and this tokenizer is {model['type']}."
        )
    prefix = model["continuing_subword_prefix"]
    if not prefix:
        raise UserError("This tokenizer is prefix-free already.")
    added = {token["content"]: token["id"] for token in pipeline["added_tokens"]}
    starting = {entry: old for entry, old in model["vocab"].items() if not entry.startswith(prefix)}
    kept_old_ids = sorted({*starting.values(), *added.values()})
    new_id = {old: new for new, old in enumerate(kept_old_ids)}
    vocabulary = {entry: new_id[old] for entry, old in starting.items()}
    # Nothing tells a continuing piece any more, so decoding puts a space between all of them.
    decoders = [stage for stage in stages(pipeline, "decoder") if stage["type"] != "WordPiece"]
    changes = {
        "model": model | {"continuing_subword_prefix": "", "vocab": vocabulary},
        "added_tokens": [token | {"id": new_id[token["id"]]} for token in pipeline["added_tokens"]],
        "decoder": {"type": "Sequence", "decoders": decoders} if decoders else None,
    }
    return Tokenizer(pipeline | changes, tokenizer.roles), np.array(kept_old_ids, np.int64)
