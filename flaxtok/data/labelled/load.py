"""From a task's description to its train, dev and test examples."""

import dataclasses
import hashlib
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from flaxtok.console import say, warn
from flaxtok.data.catalog import catalog, downloads
from flaxtok.data.formats.changes import Changes
from flaxtok.data.formats.columns import shortened
from flaxtok.data.formats.conll import are_entity_tags
from flaxtok.data.formats.records import is_library_source
from flaxtok.data.labelled import splits
from flaxtok.data.labelled.cautions import content_warnings
from flaxtok.data.labelled.config import TaskConfig
from flaxtok.data.labelled.examples import SPLITS, Question, TaskData, labels_of
from flaxtok.data.labelled.files import (
    TaskFiles,
    catalog_names,
    matching_paths,
    read_task,
    task_files,
)
from flaxtok.data.labelled.labels import in_order, listed
from flaxtok.data.labelled.questions import is_unspaced
from flaxtok.errors import UserError, suggestion

Splits = dict[str, list[Any]]


def is_available(config: TaskConfig) -> bool:
    """Whether the task can be read without a network."""
    task = task_files(config)
    return all(_is_here(task, source) for source in _sources(task))


def local_files(config: TaskConfig) -> list[Path]:
    """Those of the task's files that are on this machine. A library's dataset has none."""
    task = task_files(config)
    sources = [source for source in _sources(task) if not is_library_source(source)]
    if not task.folder:
        return [Path(path) for source in sources for path in matching_paths(source)]
    names = [name for source in sources for name in catalog_names(task, source)]
    return [path for name in names if (path := downloads.local_file(name))]


def _sources(task: TaskFiles) -> list[str]:
    lists = (name for names in (task.row_lists or {}).values() for name in names)
    return [*task.train, *task.dev, *task.test, *lists]


def _is_here(task: TaskFiles, source: str) -> bool:
    if is_library_source(source):
        return Path(source.split(":")[1].partition("@")[0]).is_dir()
    if task.folder:
        return all(downloads.local_file(name) for name in catalog_names(task, source))
    return bool(matching_paths(source))


def load_task(config: TaskConfig, *, warns: bool = True) -> TaskData:
    """Read, split and check a task. Whatever could mislead is warned of, and kept in `notes`."""
    task, changes = task_files(config), Changes()
    assert task.kind is not None
    read = read_task(task, changes)
    labels = _labels(task, read)
    is_from_catalog = task.folder is not None
    parts, origins = _split(task, read)
    parts["train"] = trainable(parts["train"], changes)
    sizes = {split: len(parts[split]) for split in SPLITS}
    parts = _capped(task, parts)
    if task.train and not parts["train"]:
        raise UserError(f"{task.name}: no answer in the training data occurs in its context.")
    seen = set(labels_of(parts["train"])) if task.train else set(labels)
    _refuse_foreign_labels(task, read)
    notes = changes.tree() | {
        "read": {split: len(examples) for split, examples in read.items()},
        "origins": origins,
        "capped_from": {split: size for split, size in sizes.items() if size > len(parts[split])},
        "overlap": {
            split: sum(splits.leaked(parts["train"], parts[split], is_from_catalog))
            for split in SPLITS[1:]
        },
        "unseen_labels": [label for label in labels if label not in seen],
    }
    warnings = _warnings(task, parts, notes) + content_warnings(task, read, labels, changes)
    notes["warnings"] = warnings
    for warning in warnings if warns else ():
        warn(f"{task.name}: {warning}")
    entry = catalog.tasks()[task.name] if task.folder else None
    return TaskData(
        name=task.name,
        kind=task.kind,
        labels=labels,
        splits=parts,
        metric=_metric(task, labels),
        group=task.group or task.kind,
        corpus=task.corpus or task.folder or _texts_fingerprint(read),
        notes=notes,
        finetune=task.finetune,
        fingerprint=task_fingerprint(task.kind, labels, *(parts[split] for split in SPLITS)),
        paper_name=entry.paper_name if entry else None,
        pair_map=task.pair_map or {},
        label_names=_label_names(task, labels),
        is_from_catalog=is_from_catalog,
    )


def announce_repairs(data: TaskData) -> None:
    if repaired := data.notes.get("repaired"):
        counts = (f"{cause.replace('_', ' ')} {count:,}" for cause, count in repaired.items())
        say(f"{data.name}: repaired on reading: {', '.join(counts)}.")


def _all(parts: Splits) -> Iterable[Any]:
    return (example for examples in parts.values() for example in examples)


def _labels(task: TaskFiles, read: Splits) -> tuple[str, ...]:
    first = ["O"] if task.form == "tags" else task.label_map.values()
    labels = in_order(labels_of(_all(read)), first)
    if not labels and task.form == "label_sets":
        raise UserError(
            f"{task.name}: no text has a label. Check that `label` names the right column."
        )
    if len(labels) == 1 and task.train:
        raise UserError(
            f"{task.name}: every label is '{shortened(labels[0])}', so there is nothing to learn. "
            "Check that `label` names the right column."
        )
    if task.form == "tags" and task.train and all(label.isdecimal() for label in labels):
        raise UserError(
            f"{task.name}: the tags are numbers, so entities cannot be told from them. Name them "
            "with `label_map`, as in {0: O, 1: B-PER, 2: I-PER}."
        )
    return labels


def _label_names(task: TaskFiles, labels: tuple[str, ...]) -> dict[str, tuple[str, ...]]:
    meanings = {label.casefold(): label for label in labels}
    for label, names in task.label_names.items():
        if label not in labels:
            raise UserError(
                f"{task.name}: label_names: the task has no label '{shortened(label)}'. "
                + suggestion(label, labels)
            )
        for name in names:
            if (other := meanings.setdefault(name.casefold(), label)) != label:
                raise UserError(
                    f"{task.name}: label_names: '{shortened(name)}' would mean both '{other}' and "
                    f"'{label}'. Give each name to one label."
                )
    return task.label_names


def _refuse_foreign_labels(task: TaskFiles, read: Splits) -> None:
    """Refuses a split that shares no label with train, since any model would score 0 on it."""
    if not task.train:
        return
    trained = set(labels_of(read["train"]))
    for split, examples in read.items():
        found = set(labels_of(examples))
        if found and not found & trained:
            raise UserError(
                f"{task.name}: no label of {split} ({listed(in_order(found))}) is a label of "
                f"train ({listed(in_order(trained))}). Match them with `label_map` or, if the "
                f"labels of {split} are not public, leave `{split}` out."
            )


def _metric(task: TaskFiles, labels: tuple[str, ...]) -> str:
    if task.metric == "binary_f1" and len(labels) != 2:
        raise UserError(f"{task.name}: binary_f1 needs 2 classes, not {len(labels)}. Use f1.")
    if task.form == "tags" and not are_entity_tags(labels):
        return task.metric or "accuracy"
    return task.metric or task.kind_schema.default_metric


def _split(task: TaskFiles, read: Splits) -> tuple[Splits, dict[str, str]]:
    """The three splits, and where dev and test came from."""
    train, dev, test = (read.get(split, []) for split in SPLITS)
    origins = {"dev": "given", "test": "given"}

    def carved(share: float, purpose: str) -> tuple[list, list]:
        return splits.carve(train, share, task.split_seed, purpose, task.folder is not None)

    if dev and not test:
        dev, test = [], dev
        origins["test"] = "the given dev"
    elif not test:
        if task.select_on_test:
            train, test = splits.carve_at_random(train, task.test_share, task.split_seed)
        else:
            train, test = carved(task.test_share, "test")
        origins["test"] = "part of train"
        if not test:
            what = "passage" if task.form == "answers" else "text"
            raise UserError(f"{task.name}: one {what} cannot be split. Add more, or give `test`.")
    if not dev and (task.select_on_test or not train):
        dev, origins["dev"] = test, "same as test"
    elif not dev:
        train, dev = carved(task.dev_share, "dev")
        origins["dev"] = "part of train"
        if not dev:
            dev, origins["dev"] = train, "same as train"
    return {"train": train, "dev": dev, "test": test}, origins


def trainable(examples: list[Any], changes: Changes) -> list[Any]:
    """Without the questions whose answers are nowhere in their contexts."""
    kept = []
    for example in examples:
        if isinstance(example, Question) and example.answers and example.answers[0].start is None:
            changes.drop("answer_not_in_context", example.id)
        else:
            kept.append(example)
    return kept


def _capped(task: TaskFiles, parts: Splits) -> Splits:
    caps = {"train": task.max_train, "dev": task.max_eval, "test": task.max_eval}
    return {
        split: splits.sample(parts[split], caps[split], task.split_seed, "cap") for split in SPLITS
    }


def _warnings(task: TaskFiles, parts: Splits, notes: dict[str, Any]) -> list[str]:
    warnings = [
        f"{count:,} left out for {cause.replace('_', ' ')} (first: {notes['places'][cause][0]})."
        for cause, count in notes["dropped"].items()
    ]
    records = sum(notes["read"].values()) + sum(notes["dropped"].values())
    # These were dropped after reading, so they are in both sums.
    records -= notes["dropped"].get("answer_not_in_context", 0)
    if task.records not in (None, records):
        warnings.append(f"the source has {records:,} records where {task.records:,} were expected.")
    if unseen := notes["unseen_labels"]:
        warnings.append(f"labels with no training example: {listed(unseen)}.")
    if repeated := notes["overlap"]["test"]:
        what = "passage" if task.form == "answers" else "first text" if task.pair else "text"
        warnings.append(
            f"{repeated:,} of {len(parts['test']):,} test examples share their {what} with train."
        )
    if _only_last_has_unanswerable(*(parts[split] for split in SPLITS)):
        warnings.append(
            "only test has unanswerable questions, so no threshold for them can be chosen on dev."
        )
    if task.train and notes["origins"]["dev"] == "same as test":
        warnings.append(
            "this protocol selects on the split that it reports, which flatters scores."
        )
    if notes["origins"]["dev"] == "same as train":
        warnings.append("too little data for a dev split, so selection uses the training data.")
    return warnings


def _texts_fingerprint(read: Splits) -> str:
    copies = splits.comparable(list(_all(read)), is_from_catalog=False)
    return content_fingerprint(map(splits.content, copies))


def task_fingerprint(kind: str, labels: Sequence[str], *parts: list[Any]) -> str:
    """The last two of `parts` are scored. The marks keep two kinds of result of the first release
    from being reused: it scored unspaced answers by words, and let test call for a threshold."""
    questions = (one for part in parts[-2:] for one in part if isinstance(one, Question))
    marks = ["by characters"] if any(map(is_unspaced, questions)) else []
    marks += ["always answered"] if _only_last_has_unanswerable(*parts) else []
    return content_fingerprint([kind, labels, *parts, *marks])


def _only_last_has_unanswerable(*parts: list[Any]) -> bool:
    *earlier, last = (
        any(isinstance(one, Question) and not one.answers for one in part) for part in parts
    )
    return bool(earlier) and last and not any(earlier)


def content_fingerprint(parts: Iterable[Any]) -> str:
    def fields(item: Any) -> list[Any]:
        return [getattr(item, field.name) for field in dataclasses.fields(item)]

    digest, encoder = hashlib.sha256(), json.JSONEncoder(default=fields, ensure_ascii=False)
    for part in parts:
        for item in part if isinstance(part, list) else [part]:
            digest.update(encoder.encode(item).encode())
        digest.update(b"\n")
    return digest.hexdigest()[:16]
