"""What could mislead in examples that were read without an error."""

import collections
from collections.abc import Iterator, Sequence
from typing import Any

from flaxtok.data.formats.changes import Changes
from flaxtok.data.formats.columns import shortened
from flaxtok.data.labelled.examples import Question, TaggedSentence, labels_of
from flaxtok.data.labelled.files import TaskFiles
from flaxtok.data.labelled.label_sets import joined_classes
from flaxtok.data.labelled.labels import MOST_LABELS_NAMED, listed, look_alikes
from flaxtok.data.labelled.lost_letters import lost_letters
from flaxtok.data.labelled.splits import comparable, content

_FEWEST_SENTENCES_JUDGED = 10
_MOST_WORDS_IN_A_SENTENCE = 2000
"""On average. It is high because a whole article may be one example."""
_REPAIRS = {
    "entity_cut_by_sentence_end": (
        "sentences start inside the entity that ends the sentence before. If the two are one "
        "sentence, remove the empty row between them"
    ),
    "entity_cuts_a_word": "spans start or end inside a word, and now cover all of it",
    "entity_moved": "spans did not fit the text at their positions, and were moved",
    "entity_overlaps": "spans share a word with a longer one, and are left out",
    "entity_position_unclear": (
        "spans may be misplaced: they follow an emoji, a CRLF or another character that tools "
        "count differently. Check them, or give each span its `text`"
    ),
    "entity_without_a_word": "spans cover no word, and are left out",
    "nested_tags": "words have nested tags, and only one is read. Choose its column with `label`",
    "several_annotations": "texts were labelled more than once, and give an example each time",
    "spans_missing": (
        "texts have no list of spans, and count as having no entities. If they were never "
        "labelled, leave them out with `label_map: {'': null}`"
    ),
}
_IF_NOT_PUBLIC = "If this split's labels are not public, leave it out."
_REPEAT_ADVICE = {
    "classes": "set `kind` to multilabel",
    "label_sets": "put them in one row",
}


def content_warnings(
    task: TaskFiles, read: dict[str, list[Any]], labels: Sequence[str], changes: Changes
) -> list[str]:
    examples = [example for split in read.values() for example in split]
    warnings = [
        f"'{shortened(first)}' and '{shortened(second)}' are two classes. If they are one, set "
        "`label_map`."
        for first, second in look_alikes(labels)[:MOST_LABELS_NAMED]
    ]
    if task.folder:  # The rest are about files that a user made.
        return warnings
    unused = [new for new in task.label_map.values() if new is not None and new not in labels]
    if unused and task.form in ("classes", "label_sets"):
        warnings.append(f"`label_map` gives no example the label {listed(unused)}. Check its keys.")
    if task.form == "classes" and (joined := joined_classes(labels)):
        warnings.append(
            f"'{shortened(joined[0])}' is read as one class. If it is several labels, this is "
            "multi-label classification: set `kind` to multilabel."
        )
    if task.form == "label_sets":
        warnings += _label_set_warnings(examples)
    if task.form == "tags" and (types := _unmapped_types(task.label_map, labels)):
        warnings.append(
            f"`label_map` does not change the type {listed(types)}, since this file has tags. List "
            f"each tag, such as {shortened('B-' + types[0])}."
        )
    for split, items in read.items():
        found = list(lost_letters(items))
        if task.form == "tags":
            found += _sentence_warnings(items)
        if task.form == "answers":
            found += _answer_warnings(items)
        warnings += [f"in {split}, {one}" for one in found]
        if task.form in _REPEAT_ADVICE and (repeated := _with_different_labels(items)):
            warnings.append(
                f"in {split}, {len(repeated):,} texts are repeated with different labels (first: "
                f"{repeated[0]}), and each row is an example. If a text has all of its rows' "
                f"labels, {_REPEAT_ADVICE[task.form]}."
            )

    return warnings + [
        f"{count:,} {what} (first: {changes.places[cause][0]})."
        for cause, what in _REPAIRS.items()
        if (count := changes.repaired[cause])
    ]


def _label_set_warnings(examples: Sequence[Any]) -> Iterator[str]:
    sizes = [len(example.label) for example in examples]
    if max(sizes) < 2:
        yield "no text has two labels. If a cell holds several, set `label_separator`."
    if empty := sizes.count(0):
        yield (
            f"texts without a label ({empty:,} of {len(sizes):,}) count as having none. If they "
            "were never labelled, leave them out with `label_map: {'': null}`."
        )


def _with_different_labels(examples: Sequence[Any]) -> list[str]:
    """The id of the first example of each such text, or pair of texts."""
    by_text = collections.defaultdict(list)
    for example in comparable(examples, is_from_catalog=False):
        by_text[content(example)].append(example)
    return [same[0].id for same in by_text.values() if len({one.label for one in same}) > 1]


def _unmapped_types(label_map: dict[str, str | None], tags: Sequence[str]) -> list[str]:
    """The keys that name a type of entity which is still there. Only spans are mapped by type."""
    targets = [new for new in label_map.values() if new]
    return [
        old
        for old in label_map
        if f"B-{old}" in tags and not any(new.endswith(old) for new in targets)
    ]


def _sentence_warnings(sentences: Sequence[TaggedSentence]) -> Iterator[str]:
    words = sum(len(sentence.words) for sentence in sentences)
    if words == len(sentences) >= _FEWEST_SENTENCES_JUDGED:
        yield "every sentence has one word. An empty row ends a sentence: remove those inside one."
    if words > _MOST_WORDS_IN_A_SENTENCE * len(sentences):
        yield (
            f"a sentence has {words // len(sentences):,} words on average. In a file with a word "
            "a row, end each sentence with an empty row, or number them in a column `sentence_id`."
        )
    if set(labels_of(sentences)) == {"O"}:
        yield f"no word is in an entity. {_IF_NOT_PUBLIC}"


def _answer_warnings(questions: Sequence[Question]) -> Iterator[str]:
    answered = [one for one in questions if one.answers]
    if not answered:
        yield f"no question has an answer. {_IF_NOT_PUBLIC}"
    absent = [one for one in answered if one.answers[0].start is None]
    if len(absent) > len(answered) / 2:
        yield (
            f"{len(absent):,} of {len(answered):,} answers are not in their passages, such as "
            f"'{shortened(absent[0].answers[0].text)}'. Check that `label` names the answers."
        )
