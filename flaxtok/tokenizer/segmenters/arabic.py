"""Arabic words cut at clitics and endings, from a small grammar and the corpus's own counts.

The grammar lists every way to read a word as proclitics, a stem and endings. A reading is likely
if other words have its stem, and if its affixes are common. Both are estimated by expectation
maximization, in which no word votes for its own stem: that would leave every word whole.

Axes: R readings of all words.
"""

import itertools
import re
from collections.abc import Iterator, Mapping

import numpy as np

Segments = tuple[str, ...]

_CONJUNCTIONS = ("", "و", "ف")
_PREPOSITIONS = ("", "ب", "ل", "ك")
_ARTICLE = "ال"
_FUTURE = "س"
_IMPERFECT_PREFIXES = "يتنأ"
_NOUN_ENDINGS = ("", "ة", "ات", "ون", "ين", "ان", "ت+ين", "ت+ان")
_OTHER_ENDINGS = ("ت", "ا", "وا", "ي", "ت+ا", "ت+ي")
_ENDINGS_BEFORE_PRONOUNS = ("", "ت", "ات", "و", "ون")
_PRONOUNS = ("ه", "ها", "هم", "هما", "هن", "ك", "كم", "نا", "ني")
# Particles, pronouns and the name of God, which only look as if they had affixes.
_PARTICLES = (
    "الذي التي الذين اللذان اللتان اللذين اللتين اللاتي اللواتي اللي الله ب+الله لله الى الا إلا "
    "هذا هذه هذان هنا هناك ذلك تلك أولئك لدى لم لن لا لو بل بين بعد بعض كل كان كي كيف عندما بينما "
    "حين أنا انا أنت انت نحن هم هما هي هو إذا اذا"
)
# Their stems are too short for the counts to find.
_TAKE_PRONOUNS = "ب ل في من عن مع علي إلي لدي أن إن ان لكن ب+أن ل+أن"
_WORD = re.compile("[\u0621-\u063a\u0641-\u064a]+")
_SHORTEST_STEM = 2
_ROUNDS = 3
# At full weight, the commonest affix, which is none, would win for every common word.
_AFFIX_POWER = 0.2
# What a stem that no other word has is worth, by its letters, where a word's vote is about 1.
_NEW_STEM, _PER_LETTER = 1.0, 0.5
_SHORT_STEM_SHARE = 0.1


def _parts(*affixes: str) -> Segments:
    return tuple(part for affix in affixes for part in affix.split("+") if part)


def _by_spelling(affixes: list[Segments]) -> dict[str, Segments]:
    return {"".join(parts): parts for parts in affixes}


_DEFINITE = _by_spelling(
    [
        # The article loses its alef after ل.
        _parts(conjunction, preposition, "ل" if preposition == "ل" else _ARTICLE)
        for conjunction, preposition in itertools.product(_CONJUNCTIONS, _PREPOSITIONS)
    ]
)
_PROCLITICS = _DEFINITE | _by_spelling(
    [_parts(*pair) for pair in itertools.product(_CONJUNCTIONS, (*_PREPOSITIONS, _FUTURE))]
)
_AFTER_ARTICLE = _by_spelling([_parts(ending) for ending in _NOUN_ENDINGS])
_ENDINGS = _AFTER_ARTICLE | _by_spelling(
    [_parts(ending) for ending in _OTHER_ENDINGS]
    + [_parts(*pair) for pair in itertools.product(_ENDINGS_BEFORE_PRONOUNS, _PRONOUNS)]
)
_LONGEST_AFFIX = max(map(len, [*_PROCLITICS, *_ENDINGS]))
_FIXED = _by_spelling(
    [
        _parts(*parts)
        for parts in itertools.product(("", "و"), _TAKE_PRONOUNS.split(), ("", *_PRONOUNS[:-1]))
    ]
    + [
        _parts(conjunction, particle)
        for conjunction, particle in itertools.product(_CONJUNCTIONS, _PARTICLES.split())
    ]
)


def readings(word: str) -> Iterator[tuple[str, str, str]]:
    """Each (proclitics, stem, endings) that the grammar allows, as they are spelled."""
    room = min(_LONGEST_AFFIX, len(word) - _SHORTEST_STEM)
    ends = [end for end in range(len(word) - room, len(word) + 1) if word[end:] in _ENDINGS]
    if word.endswith("ة"):  # It is never part of a stem.
        ends = ends[:1]
    for start in range(room + 1):
        before = word[:start]
        if before not in _PROCLITICS:
            continue
        if before.endswith(_FUTURE) and word[start] not in _IMPERFECT_PREFIXES:
            continue
        allowed = _AFTER_ARTICLE if before in _DEFINITE else _ENDINGS
        for end in ends:
            if word[end - 1 :] == "ها":  # The pronoun, and not a stem in ه with an ending.
                continue
            if end - start >= _SHORTEST_STEM and word[end:] in allowed:
                yield before, word[start:end], word[end:]


def segment_arabic(counts: Mapping[str, int]) -> dict[str, Segments]:
    """Words with anything but plain Arabic letters are left out."""
    segments = {word: _FIXED.get(word, (word,)) for word in counts if _WORD.fullmatch(word)}
    words = [word for word in segments if len(word) > _SHORTEST_STEM and word not in _FIXED]
    found = [(number, *one) for number, word in enumerate(words) for one in readings(word)]
    if not found:
        return segments
    numbers, befores, stems, afters = zip(*found, strict=True)
    word_R, stem_R, before_R, after_R = np.array(numbers), *map(_numbered, (stems, befores, afters))
    votes_R = np.log1p([counts[word] for word in words])[word_R]
    letters_R = np.fromiter(map(len, stems), np.int64, len(stems))
    new_stem_R = _NEW_STEM * _PER_LETTER**letters_R
    # Two letters are the stem of many words by chance, but rarely after the article.
    is_definite_R = np.fromiter(map(_DEFINITE.__contains__, befores), np.bool_, len(befores))
    trust_R = np.where((letters_R > _SHORTEST_STEM) | is_definite_R, 1, _SHORT_STEM_SHARE)

    odds_R = np.ones(len(found))
    for _ in range(_ROUNDS):
        own_R = votes_R * odds_R / np.bincount(word_R, odds_R)[word_R]
        support_R = np.maximum(np.bincount(stem_R, own_R)[stem_R] - own_R, 0)
        affixes_R = np.bincount(before_R, own_R)[before_R] * np.bincount(after_R, own_R)[after_R]
        odds_R = (support_R * trust_R + new_stem_R) * affixes_R**_AFFIX_POWER

    for reading in np.argsort(odds_R, kind="stable").tolist():  # A word's likeliest comes last.
        number, before, stem, after = found[reading]
        segments[words[number]] = (*_PROCLITICS[before], stem, *_ENDINGS[after])
    return segments


def _numbered(texts: tuple[str, ...]) -> np.ndarray:
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(text, len(numbers)) for text in texts])
