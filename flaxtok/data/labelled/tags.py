"""Entity tags in any common scheme (IOB1, IOB2, BIOES, BILOU, IO), rewritten as IOB2.

The position in the entity may come before its type, as in B-PER, or after it, as in PER-B.
"""

import collections
import dataclasses
import functools
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

from flaxtok.data.formats.changes import Changes
from flaxtok.data.formats.columns import shortened
from flaxtok.data.formats.conll import (
    OUTSIDE_TAGS,
    SUFFIX_TAG,
    are_entity_tags,
    are_suffix_tags,
    is_entity_tag,
)
from flaxtok.data.labelled.examples import TaggedSentence
from flaxtok.data.labelled.labels import case_variants
from flaxtok.errors import UserError, suggestion

_ENTITY_TAG = re.compile(r"([BIMESLU])(?:[-_](\w.*))?", re.IGNORECASE)
_ROLES = {"M": "I", "L": "E", "U": "S"}
_UNTYPED = "ENTITY"


def as_iob2(
    splits: dict[str, list[TaggedSentence]], first_places: dict[str, str], changes: Changes
) -> dict[str, list[TaggedSentence]]:
    """`first_places` has every tag as written, with where it was first met."""
    if not are_entity_tags(first_places):
        return splits
    counts = collections.Counter(
        tag
        for sentences in splits.values()
        for sentence in sentences
        for tag in sentence.tags or ()
    )
    parsed = _parsed(counts, first_places)
    types = (parsed[tag][1] for tag in counts.elements() if parsed[tag][1])
    usual = case_variants(types, keep=())
    for tag, (role, entity_type) in parsed.items():
        if entity_type in usual:
            parsed[tag] = role, usual[entity_type]
            changes.repaired["label_case"] += counts[tag]

    def rewritten(sentence: TaggedSentence) -> TaggedSentence:
        tags, opened_inside = _iob2([parsed[tag] for tag in sentence.tags or ()])
        if opened_inside:
            changes.repaired["entity_opened_by_I"] += opened_inside
        return dataclasses.replace(sentence, tags=tags)

    in_iob2 = {split: [rewritten(item) for item in items] for split, items in splits.items()}
    cut = [one for sentences in splits.values() for one in _continuing(sentences, parsed)]
    # In IOB1 and IO most entities open with an inside tag, so there it is no sign of a cut.
    opened = sum(count for tag, count in counts.items() if parsed[tag][0] in "BS")
    if opened > changes.repaired["entity_opened_by_I"] - len(cut):
        for sentence in cut:
            changes.repair("entity_cut_by_sentence_end", sentence.id)
    return in_iob2


def _continuing(
    sentences: Sequence[TaggedSentence], parsed: dict[str, tuple[str, str]]
) -> Iterator[TaggedSentence]:
    """Those that start inside the entity that the sentence before them left open."""
    for before, sentence in itertools.pairwise(sentences):
        assert before.tags and sentence.tags
        last_role, last_type = parsed[before.tags[-1]]
        role, entity_type = parsed[sentence.tags[0]]
        if last_role in "BI" and role in "IE" and entity_type == last_type:
            yield sentence


@functools.lru_cache(maxsize=4096)
def outer_tag(written: str) -> str:
    """The first of nested tags that share a cell, as in B-ORG|B-LOC. Any other tag stays whole."""
    first, *inner = re.split(r"[\s|,;/+]+", written.strip())
    return first if inner and all(map(is_entity_tag, [first, *inner])) else written


def _parsed(tags: Iterable[str], first_places: dict[str, str]) -> dict[str, tuple[str, str]]:
    """Each tag's role in its entity (B, I, E, S or O) and the entity's type."""
    inside = [tag for tag in tags if tag not in OUTSIDE_TAGS]
    respelled = _with_prefix if are_suffix_tags(inside) else str
    matches = {tag: _ENTITY_TAG.fullmatch(respelled(tag)) for tag in inside}
    has_types = any(match and match[2] for match in matches.values())
    is_bare_io = not has_types and not all(matches.values())
    if is_bare_io:
        _refuse_unread_positions(inside, first_places)
    parsed = dict.fromkeys(OUTSIDE_TAGS, ("O", ""))
    for tag, match in matches.items():
        if is_bare_io:
            parsed[tag] = "I", tag
        elif match and (match[2] or not has_types):
            role = match[1].upper()
            parsed[tag] = _ROLES.get(role, role), match[2] or _UNTYPED
        else:
            valid = ["O", *(tag for tag, match in matches.items() if match and match[2])]
            raise UserError(
                f"{first_places[tag]}: '{shortened(tag)}' is not an entity tag like the others. "
                f"{suggestion(tag, valid)} Correct it, or rename it with `label_map`."
            )
    return parsed


def _refuse_unread_positions(tags: Sequence[str], first_places: dict[str, str]) -> None:
    """Read as bare types, B:PER and I:PER would make two entities of each name."""
    known = set(tags)
    for tag in tags:
        twins = {re.sub("^B", "I", tag), re.sub("B$", "I", tag)} - {tag}
        if found := sorted(twins & known):
            raise UserError(
                f"{first_places[tag]}: '{shortened(tag)}' and '{shortened(found[0])}' would be two "
                "types of entity. Write tags as B-PER and I-PER, or rename them with `label_map`."
            )


def _with_prefix(tag: str) -> str:
    match = SUFFIX_TAG.fullmatch(tag)
    return f"{match[2]}-{match[1]}" if match else tag


def _iob2(parsed: Sequence[tuple[str, str]]) -> tuple[tuple[str, ...], int]:
    """The tags, and how many entities began with an inside tag, as they all do in IOB1."""
    tags, open_type, opened_inside = [], "", 0
    for role, entity_type in parsed:
        if role == "O":
            tags.append("O")
        elif role in "IE" and entity_type == open_type:
            tags.append(f"I-{entity_type}")
        else:
            tags.append(f"B-{entity_type}")
            opened_inside += role in "IE"
        open_type = entity_type if role in "BI" else ""
    return tuple(tags), opened_inside
