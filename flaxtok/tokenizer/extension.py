"""Adds entries to a tokenizer. Its ids stay, and so do those of any text without a new entry."""

import copy
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from flaxtok.errors import UserError
from flaxtok.tokenizer.entries import continuing_prefix, ending_suffix, entries
from flaxtok.tokenizer.tokenizer import Tokenizer
from flaxtok.tokenizer.twins import Speller, has_whole_characters

# In nats, so that a new Unigram entry beats its own old pieces.
_BONUS_PER_SAVED_TOKEN = 1.0
_REFILLS = 3


class _Candidate(NamedTuple):
    name: str
    """As the old vocabulary would spell it."""
    pieces: list[str]
    """Those that the old tokenizer makes of it. None at all if it does not know the text."""
    saved_tokens: int


def extended(old: Tokenizer, other: Tokenizer, lines: Sequence[str], most: int | None) -> Tokenizer:
    """`old` with those of `other`'s entries that save the most tokens on `lines`.

    Without any lines, every entry counts as if it occurred once.
    """
    require_extendable(old)
    candidates, most = _candidates(old, other, lines), most or other.vocab_size
    new = _with_entries(old, candidates, most)
    # Savings were counted with `other`'s cuts, so the result may never use an entry. Each such
    # entry gives its place to the next candidate.
    for _ in range(_REFILLS if lines else 0):
        used, ids = set(np.unique(new.encode_flat(lines).ids).tolist()), new.backend.get_vocab()
        kept = [one for one in candidates if one.name not in ids or ids[one.name] in used]
        if len(kept) == len(candidates):
            break
        candidates, new = kept, _with_entries(old, kept, most)
    if new.vocab_size == old.vocab_size:
        raise UserError(
            "No new entry would save a token: the tokenizer that is to be extended has them all, "
            "or the corpus uses none of them."
        )
    return new


def _with_entries(old: Tokenizer, candidates: list[_Candidate], most: int) -> Tokenizer:
    model = _with_added_tokens(old)
    _ADDERS[model["type"]](model, candidates, len(model["vocab"]) + most)
    return Tokenizer(old.pipeline | {"model": model}, old.roles)


def require_extendable(tokenizer: Tokenizer) -> None:
    if (kind := tokenizer.pipeline["model"]["type"]) not in _ADDERS:
        raise UserError(
            f"Only WordPiece, Unigram and BPE can be extended, and this tokenizer is {kind}."
        )
    if len(set(tokenizer.backend.get_vocab().values())) != tokenizer.vocab_size:
        raise UserError("A tokenizer with gaps between its ids cannot be extended.")


def _candidates(old: Tokenizer, other: Tokenizer, lines: Sequence[str]) -> list[_Candidate]:
    """The best comes first."""
    counts_V = np.ones(other.vocab_size, np.int64)
    if lines:
        counts_V = np.bincount(other.encode_flat(lines).ids, minlength=other.vocab_size)
    speller, prefix, known = Speller(old), continuing_prefix(old), old.backend.get_vocab()
    suffix = ending_suffix(old)
    found: dict[str, _Candidate] = {}
    for entry in filter(has_whole_characters, entries(other)):
        words = speller.words(entry)
        if len(words) != 1:  # No entry crosses the old tokenizer's word boundaries.
            continue
        name, ids = prefix * speller.continues(entry) + words[0] + suffix, speller.ids(entry)
        pieces = [str(old.backend.id_to_token(token)) for token in ids]
        if not ids or _joined(pieces, prefix) != name:
            pieces = []
        # Unknown text is valued as if it had to be spelled out.
        saved = int(counts_V[entry.id]) * (len(pieces) - 1 if pieces else len(entry.text))
        if saved and name not in known:
            saved += found[name].saved_tokens if name in found else 0
            found[name] = _Candidate(name, pieces, saved)
    return sorted(found.values(), key=lambda candidate: -candidate.saved_tokens)


def _joined(pieces: Sequence[str], prefix: str) -> str:
    return pieces[0] + "".join(piece.removeprefix(prefix) for piece in pieces[1:])


def _with_added_tokens(tokenizer: Tokenizer) -> dict[str, Any]:
    """A copy of its model that lists added tokens too, or new entries would take their ids."""
    model = copy.deepcopy(tokenizer.pipeline["model"])
    for token in range(len(model["vocab"]), tokenizer.vocab_size):
        name = tokenizer.backend.id_to_token(token)
        if model["type"] == "Unigram":
            model["vocab"].append([name, 0.0])
        else:
            model["vocab"][name] = token
    return model


def _add_to_wordpiece(model: dict[str, Any], candidates: list[_Candidate], size: int) -> None:
    vocabulary = model["vocab"]
    for candidate in candidates[: size - len(vocabulary)]:
        vocabulary[candidate.name] = len(vocabulary)


def _add_to_unigram(model: dict[str, Any], candidates: list[_Candidate], size: int) -> None:
    scores = dict(model["vocab"])
    # The library scores unknown text from the lowest score, so no new entry may go below it.
    lowest = min(scores.values())
    for name, pieces, _ in candidates[: size - len(model["vocab"])]:
        score = sum(map(scores.__getitem__, pieces)) + _BONUS_PER_SAVED_TOKEN * (len(pieces) - 1)
        model["vocab"].append([name, max(lowest, score) if pieces else lowest])


def _add_to_bpe(model: dict[str, Any], candidates: list[_Candidate], size: int) -> None:
    """New merges come after all old ones. Each makes an entry, so those on the way count too."""
    vocabulary, prefix = model["vocab"], model.get("continuing_subword_prefix") or ""
    ranks: dict[tuple[str, str], int] = {}
    for candidate in candidates:
        pieces = _merged(candidate.pieces, ranks, prefix)
        steps = [_joined(pieces[:end], prefix) for end in range(2, len(pieces) + 1)]
        names = [candidate.name] if not pieces and len(candidate.name) == 1 else steps
        # A new way to an old entry would change the ids of text that has no new one.
        if len(vocabulary) + len(names) > size or any(name in vocabulary for name in names):
            continue
        for pair in zip([*pieces[:1], *steps], pieces[1:], strict=False):
            ranks[pair] = len(ranks)
        for name in names:
            vocabulary[name] = len(vocabulary)
    model["merges"] += map(list, ranks)


def _merged(pieces: list[str], ranks: dict[tuple[str, str], int], prefix: str) -> list[str]:
    pieces = list(pieces)
    while ranked := [
        (ranks[pair], place)
        for place, pair in enumerate(itertools.pairwise(pieces))
        if pair in ranks
    ]:
        _, place = min(ranked)
        pieces[place : place + 2] = [_joined(pieces[place : place + 2], prefix)]
    return pieces


_ADDERS = {"WordPiece": _add_to_wordpiece, "Unigram": _add_to_unigram, "BPE": _add_to_bpe}
