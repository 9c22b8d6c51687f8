"""A vocabulary's entries without their marks, so that different families can be compared."""

import collections
import re
from collections.abc import Iterable, Sequence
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


def ending_suffix(tokenizer: Tokenizer) -> str:
    return tokenizer.pipeline["model"].get("end_of_word_suffix") or ""


def entries(tokenizer: Tokenizer) -> list[Entry]:
    """All but the special tokens and BERT's unused placeholders, by id."""
    ids = sorted(set(tokenizer.backend.get_vocab().values()) - set(tokenizer.special_ids))
    pieces = dict(zip(ids, tokenizer.pieces(ids), strict=True))
    prefix, suffix = continuing_prefix(tokenizer), ending_suffix(tokenizer)
    # In `char` the space mark is only ever an entry of its own, so it tells nothing about others.
    marks_starts = any(len(piece) > 1 and piece[0] == SPACE_MARK for piece in pieces.values())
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


def alphabet_of(vocabulary: Iterable[Entry]) -> set[str]:
    return {character for entry in vocabulary for character in entry.text}


def unknown_causes(
    tokenizer: Tokenizer, lines: Sequence[str], alphabet: set[str]
) -> collections.Counter[str]:
    """How many unknown tokens hold each character that no entry has; "" for those with none."""
    unknown = collections.Counter(
        line[start:end]
        for line, encoded in zip(lines, tokenizer.encode(lines), strict=True)
        for start, end in encoded.spans[encoded.ids == tokenizer.unk_id].tolist()
    )
    causes: collections.Counter[str] = collections.Counter()
    for text, count in unknown.items():
        missing = set("".join(tokenizer.normalize(text).split())) - alphabet
        causes.update(dict.fromkeys(sorted(missing) or [""], count))
    return causes
