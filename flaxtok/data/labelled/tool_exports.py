"""The exports of Label Studio and Prodigy as flat records, without those that hold no decision."""

import collections
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal

from flaxtok.data.formats.changes import Changes
from flaxtok.data.formats.columns import Row, first_present, folded, is_missing, shortened
from flaxtok.data.formats.conll import LINES_JUDGED, TAG_COLUMNS
from flaxtok.data.formats.libraries import Objects
from flaxtok.data.formats.records import ReadOptions, header_names, read_rows
from flaxtok.data.labelled.entity_spans import SPAN_COLUMNS
from flaxtok.errors import UserError

TEXT_KEYS = ("text", "data")
"""doccano has used both."""
LABEL_KEYS = ("label", "labels", "accept", "cats")
"""Those of doccano, Prodigy and spaCy."""
_PRODIGY_KEYS = ("_input_hash", "_task_hash", "_view_id", "_session_id", "_is_binary")
_PRODIGY_ANSWERS = ("accept", "reject", "ignore")
_DECISION_KEYS = ("answer", "annotation_id")
"""Prodigy's, and that of Label Studio's flat exports."""
TOOL_KEYS = (*TEXT_KEYS, "annotations", "completions", *_DECISION_KEYS, *_PRODIGY_KEYS)
"""What a columnar file must be read with, for its records to be recognized."""
Results = Literal["choices", "labels"]
"""Label Studio's names for the classes of a text, and for spans in it."""
_USUAL_KEYS = {"choices": LABEL_KEYS, "labels": (*TAG_COLUMNS, *SPAN_COLUMNS)}


def flat_records(records: Objects, wanted: Results, label: str | None, changes: Changes) -> Objects:
    """Records of any other origin pass unchanged. `label` is the task's own setting."""
    judged = list(itertools.islice(records, LINES_JUDGED))
    if any(first_present(record, _DECISION_KEYS) for _, record in judged):
        judged += records  # Only the whole file shows which tool wrote it, if any did.
    is_prodigys = _are_prodigys(_value(record, "answer") for _, record in judged)
    has_annotation_ids = any(_has(record, ["annotation_id"]) for _, record in judged)
    label_keys = [label] if label else _USUAL_KEYS[wanted]
    for place, record in itertools.chain(judged, records):
        answer = _value(record, "answer")
        annotations = record.get("annotations", record.get("completions"))
        if isinstance(record.get("data"), dict) and isinstance(annotations, list):
            for results in _decisions(annotations, place, changes):
                yield place, _label_studio_record(record["data"], results, wanted, label, place)
        elif answer not in _PRODIGY_ANSWERS or not (is_prodigys or _has(record, _PRODIGY_KEYS)):
            if has_annotation_ids and not _has(record, ["annotation_id", *label_keys]):
                changes.drop("no_annotation", place)
            else:
                yield place, record
        elif wanted == "labels" and (record.get("_is_binary") or record.get("_view_id") == "ner"):
            raise UserError(
                f"{place}: Prodigy asked about one span here, so the text's other entities are "
                "unknown. Export a dataset made with ner.manual or ner.correct."
            )
        elif answer == "accept" or (label == "answer" and answer == "reject"):
            yield place, record
        else:
            changes.drop("rejection_or_skip", place)


def accepted_rows(
    source: str, columns: Sequence[str], label: str, options: ReadOptions
) -> Iterator[Row]:
    """A table's rows, less those that Prodigy rejected or Label Studio has no annotation for.

    The first of `columns` is the text, and `label` is another of them.
    """
    names = header_names(source, options, columns[:1], _DECISION_KEYS)
    extra = [
        key
        for key in (*_DECISION_KEYS, *_PRODIGY_KEYS)
        if first_present(names, [key]) and not first_present(columns, [key])
    ]
    if not extra:
        yield from read_rows(source, columns, options)
        return
    rows = list(read_rows(source, [*columns, *extra], options))
    records = [dict(zip(extra, row.values[len(columns) :], strict=True)) for row in rows]
    is_prodigys = _are_prodigys(_value(record, "answer") for record in records)
    has_annotation_ids = any(_has(record, ["annotation_id"]) for record in records)
    for row, record in zip(rows, records, strict=True):
        is_rejected = record.get("answer") in _PRODIGY_ANSWERS[1:]
        is_unlabelled = is_missing(row.values[columns.index(label)])
        if is_rejected and (is_prodigys or _has(record, _PRODIGY_KEYS)):
            options.changes.drop("rejection_or_skip", row.place)
        elif has_annotation_ids and is_unlabelled and not _has(record, _DECISION_KEYS):
            options.changes.drop("no_annotation", row.place)
        else:
            yield row._replace(values=row.values[: len(columns)])


def may_omit_label(record: dict[str, Any]) -> bool:
    """These tools write no key where nothing was chosen. In other files that is a mistake."""
    return "annotation_id" in record or _value(record, "answer") in _PRODIGY_ANSWERS


def is_tool_table(names: Sequence[str]) -> bool:
    """Whether a table with these columns says which of its rows were labelled."""
    return first_present(names, _DECISION_KEYS) is not None


def _are_prodigys(answers: Iterable[Any]) -> bool:
    """Other files have an `answer` too, and it may be "reject"."""
    return all(answer is None or answer in _PRODIGY_ANSWERS for answer in answers)


def _has(record: dict[str, Any], keys: Iterable[str]) -> bool:
    return any(_value(record, key) is not None for key in keys)


def _value(record: dict[str, Any], key: str) -> Any:
    """Under any spelling of `key`. None if it is missing or blank."""
    value = record.get(_spelling(tuple(record), key))
    value = value.decode(errors="replace") if isinstance(value, bytes) else value
    return None if is_missing(value) else value


@functools.lru_cache(maxsize=256)
def _spelling(names: tuple[str, ...], key: str) -> str:
    spellings = (name for name in names if folded(name) == folded(key))
    return key if key in names else next(spellings, key)


def _decisions(annotations: list[Any], place: str, changes: Changes) -> Iterator[list[Any]]:
    """Each annotator's results, as in Label Studio's flat exports, or the ground truth alone."""
    made = [one for one in annotations if isinstance(one, dict) and not one.get("was_cancelled")]
    made = [one for one in made if one.get("ground_truth")] or made
    if not made:
        changes.drop("rejection_or_skip" if annotations else "no_annotation", place)
    if len(made) > 1:
        changes.repair("several_annotations", place)
    for annotation in made:
        results = annotation.get("result") or []
        if not isinstance(results, list) or not all(isinstance(one, dict) for one in results):
            raise UserError(f"{place}: 'result' must be a list of objects, as Label Studio's is.")
        yield results


def _label_studio_record(
    data: dict[str, Any], results: list[Any], wanted: Results, label: str | None, place: str
) -> dict[str, Any]:
    by_control = collections.defaultdict(list)
    for result in results:
        if isinstance(value := result.get("value"), dict) and value.get(wanted) is not None:
            by_control[folded(str(result.get("from_name")))].append(value)
    if label is None and len(by_control) > 1:
        names = ", ".join(map(shortened, by_control))
        raise UserError(f"{place}: several questions were answered ({names}). Set `label` to one.")
    found = by_control.get(folded(label), []) if label else next(iter(by_control.values()), [])
    record = data | {label or "label": found}
    texts = [value for value in data.values() if isinstance(value, str)]
    if len(texts) == 1 and not first_present(data, TEXT_KEYS):
        record["text"] = texts[0]
    return record
