"""A vocabulary's entries without their marks, so that different families can be compared."""

import re
from typing import NamedTuple

from flaxtok.tokenizer.boundaries import SPACE_MARK
from flaxtok.tokenizer.tokenizer import Tokenizer

_PLACEHOLDER = re.compile(r"\[unused\d+\]")


class Entry(NamedTuple):
    id: int
    piece: str
    """As it is shown, with its mark."""
    text: str
    continues: bool | None
    """Whether it can only follow another piece of its word; None where entries do not say."""


def continuing_prefix(tokenizer: Tokenizer) -> str:
    return tokenizer.pipeline["model"].get("continuing_subword_prefix") or ""


def entries(tokenizer: Tokenizer) -> list[Entry]:
    """All but the special tokens and BERT's unused placeholders, by id."""
    ids = sorted(set(tokenizer.backend.get_vocab().values()) - set(tokenizer.special_ids))
    pieces = dict(zip(ids, tokenizer.pieces(ids), strict=True))
    prefix = continuing_prefix(tokenizer)
    suffix = tokenizer.pipeline["model"].get("end_of_word_suffix") or ""
    # A space that is always an entry of its own, as in `char`, marks nothing.
    marks_starts = any(piece[1:] and piece[0] == SPACE_MARK for piece in pieces.values())
    found = []
    for token, piece in pieces.items():
        if _PLACEHOLDER.fullmatch(piece):
            continue
        text = piece.removeprefix(prefix or SPACE_MARK).removesuffix(suffix) or piece
        continues = None
        if prefix:
            continues = piece.startswith(prefix) and piece != prefix
        elif marks_starts:
            continues = not piece.startswith(SPACE_MARK)
        found.append(Entry(token, piece, text, continues))
    return found
