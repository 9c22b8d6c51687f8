"""What reading a task or a gold file dropped or repaired, as sentences."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from flaxtok.data.labelled.examples import SPLITS, TaskData
from flaxtok.report.document import named, percent

_MOST_PLACES = 2
DROPPED = {
    "empty_text": "they have no text",
    "no_label": "they have no label",
    "label_mapped_to_null": "label_map leaves their label out",
    "not_being_plain_text": "their files are not plain text",
    "no_annotation": "nobody labelled them",
    "rejection_or_skip": "they were rejected or skipped in the labelling tool",
    "answer_not_in_context": "their answer is not in their passage",
}
CHANGED = {
    "answer_moved": "answers were not at their stated position, and were found elsewhere",
    "answer_start_missing": "answers had no position, and were found by their text",
    "entity_cut_by_sentence_end": "sentences started inside the entity that ended the one before",
    "entity_cuts_a_word": "spans started or ended inside a word, and were given all of it",
    "entity_moved": "spans were not at their stated position, and were found elsewhere",
    "entity_position_unclear": "spans may be misplaced, since tools count characters differently",
    "entity_overlaps": "spans shared a word with a longer one, and were left out",
    "entity_without_a_word": "spans covered no word, and were left out",
    "entity_opened_by_I": "entities began with an inside tag (I-), which was read as B-",
    "label_case": "labels were given their commoner letter case",
    "label_trimmed": "labels had spaces or invisible marks taken off their ends",
    "nested_tags": "words had nested tags, of which one was read",
    "repeated_id": "repeated ids were replaced",
    "rows_merged": "rows repeated a text, and gave their labels to its first row",
    "several_annotations": "texts were labelled more than once, and gave an example each time",
    "spans_missing": "texts had no list of spans, and counted as having no entities",
    "tag_renamed": "tags were renamed by label_map",
    "comment_lines": "comment lines were passed over",
    "document_markers": "lines that only mark a new document were passed over",
    "empty_rows": "empty rows were passed over",
    "other_files": "files that hold no example were passed over",
    "repeated_headers": "repeats of the header were passed over",
    "rows_above_header": "rows above the header were passed over",
    "rows_without_a_word": "rows without a word were passed over",
    "rows_without_a_word_or_tag": "rows without a word or a tag were passed over",
    "words_with_unknown_tags": "words were left out, since the task does not know their tags",
}
_LEFT_OUT_OF_GOLD = {
    "left_out_without_letters": "they have no letters",
    "left_out_not_alignable": "their segments do not spell them",
    "left_out_plurals": "they are plurals",
    "left_out_links_tags_and_emoticons": "they are links, tags or emoticons",
}
_ORIGINS = {
    "part of train": "there is no {split} file, so {size:,} examples were set aside from train.",
    "the given dev": "there is no test file, so the dev file's {size:,} examples serve as test.",
}


class Loss(NamedTuple):
    share: float
    """Of whatever it was taken from. 0 for a change that loses nothing."""
    sentence: str


def share_text(share: float) -> str:
    """A loss is never rounded to nothing."""
    if 0 < share < 0.001:
        return "under 0.1%"
    return percent(share, 0 if share == 0 or 0.1 <= share < 0.995 or share == 1 else 1)


def task_losses(name: str, data: TaskData) -> Iterator[Loss]:
    for share, sentence in (*_changes(data), *_splits(data)):
        yield Loss(share, f"{named(name)}: {sentence}")
    # Warnings that start with a count repeat the sentences on dropped and repeated examples.
    for warning in data.notes.get("warnings", []):
        if not warning[:1].isdigit():
            yield Loss(0, f"{named(name)}: {warning}")


def _changes(data: TaskData) -> Iterator[Loss]:
    notes, dropped = data.notes, data.notes.get("dropped", {})
    # Questions are dropped after reading, so they are among those read.
    unread = sum(dropped.values()) - dropped.get("answer_not_in_context", 0)
    total = sum(notes.get("read", {}).values()) + unread

    def places(cause: str) -> str:
        first = notes.get("places", {}).get(cause, [])[:_MOST_PLACES]
        return f" (first: {'; '.join(map(named, first))})" if first else ""

    for cause, count in dropped.items():
        yield Loss(
            count / total,
            f"{count:,} of {total:,} examples ({share_text(count / total)}) were dropped, since "
            f"{DROPPED.get(cause, cause)}{places(cause)}.",
        )
    for cause, count in (notes.get("repaired", {}) | notes.get("skipped", {})).items():
        what = CHANGED.get(cause, cause)
        yield Loss(0, f"{what}: {count:,} in {total:,} examples{places(cause)}.")


def _splits(data: TaskData) -> Iterator[Loss]:
    notes, sizes = data.notes, {split: len(data.splits[split]) for split in SPLITS}
    whole = sizes | notes.get("capped_from", {})
    for split, size in notes.get("capped_from", {}).items():
        share, key = 1 - sizes[split] / size, "max_train" if split == "train" else "max_eval"
        yield Loss(
            share,
            f"{size - sizes[split]:,} of {size:,} {split} examples ({share_text(share)}) were not "
            f"used, since {key} keeps a sample of {sizes[split]:,}.",
        )
    for split, origin in notes.get("origins", {}).items():
        if origin in _ORIGINS:
            yield Loss(0, _ORIGINS[origin].format(split=split, size=whole[split]))
    for split, count in notes.get("overlap", {}).items():
        if count:
            yield Loss(0, f"{count:,} of {sizes[split]:,} {split} examples repeat a text of train.")


def gold_losses(name: str, words: int, notes: Mapping[str, int]) -> Iterator[Loss]:
    total = words + sum(notes.get(cause, 0) for cause in _LEFT_OUT_OF_GOLD)
    for cause, reason in _LEFT_OUT_OF_GOLD.items():
        if count := notes.get(cause):
            yield Loss(
                count / total,
                f"{named(name)}: {count:,} of {total:,} words ({share_text(count / total)}) were "
                f"left out of the morphology scores, since {reason}.",
            )
    if count := notes.get("aligned_to_spelling"):
        yield Loss(
            0,
            f"{named(name)}: {count:,} of {total:,} words are spelled otherwise than their "
            "segments, which were aligned to them.",
        )
