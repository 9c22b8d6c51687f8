"""Why text becomes the unknown token."""

import collections
from collections.abc import Iterable, Sequence

from flaxtok.tokenizer.entries import Entry
from flaxtok.tokenizer.tokenizer import Tokenizer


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
