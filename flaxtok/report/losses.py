"""The section on what failed, or was dropped, cut or repaired. The largest loss comes first."""

import collections
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from flaxtok.data.labelled.examples import TaskData, word_count
from flaxtok.finetuning.encoding import Notes
from flaxtok.report import reading_notes
from flaxtok.report.document import (
    MISSING,
    Block,
    Bullets,
    Folded,
    Row,
    Table,
    Text,
    counted,
    listed,
    named,
    number,
)
from flaxtok.report.findings import Findings, label
from flaxtok.report.reading_notes import Loss, share_text
from flaxtok.study.results import ArmResults

_MOST_UNFOLDED = 12
_CUT, _SPLIT = "texts were cut", "sentences were longer"
"""How two of the phrases below begin. The rest names a length, which may differ by arm."""
_TASK_COUNTS = {
    "cut_examples": _CUT + " to {length} (finetune.max_length)",
    "cut_questions": "questions were shortened, to leave room for the passage in {length}",
    "split_sentences": _SPLIT + " than {length}, and were read whole in overlapping windows",
}
_TRAINING_COUNTS = {
    "answers_in_no_window": "training answers fit in no window of {length} (raise finetune.stride)",
    "left_out": "training questions were left out, since no token lies in their answer",
}
_ERASED = "words were erased by normalization, and were tagged through a placeholder"
_UNKNOWN = "tokens were unknown to the tokenizer"


class _Count(NamedTuple):
    part: int
    whole: int

    @property
    def share(self) -> float:
        return self.part / max(1, self.whole)


_Counts = dict[tuple[str, str], dict[str, _Count]]
"""By where it happened and what happened, and then by arm."""


def loss_blocks(findings: Findings) -> Iterator[Block]:
    counts: _Counts = collections.defaultdict(dict)
    for arm in findings.arms:
        for where, what, count in (*_corpus_counts(findings, arm), *_task_counts(findings, arm)):
            counts[where, what][arm.name] = count
    arms_at: dict[str, set[str]] = collections.defaultdict(set)
    for (where, _), by_arm in counts.items():
        arms_at[where].update(by_arm)
    found = [
        _loss(where, what, by_arm, len(arms_at[where]))
        for (where, what), by_arm in counts.items()
        if any(count.part for count in by_arm.values())
    ]
    found += [*_ceilings(findings), *_arm_remarks(findings)]
    for name, task in findings.tasks.items():
        found += reading_notes.task_losses(name, task.data)
    losses = [loss.sentence for loss in sorted(found, key=lambda loss: -loss.share) if loss.share]
    others = [loss.sentence for loss in found if not loss.share]
    blocks = [
        *_failures(findings),
        *_sentences(losses, "smaller loss", "smaller losses"),
        *_cut_shares(findings, counts),
        *([Text("Repairs, splits and warnings:")] if others else []),
        *_sentences(others, "more note", "more notes"),
    ]
    yield from blocks or [Text("No finished stage failed, or dropped, cut or repaired anything.")]


def _sentences(sentences: list[str], one: str, several: str) -> Iterator[Block]:
    if sentences:
        yield Bullets(sentences[:_MOST_UNFOLDED])
    if rest := sentences[_MOST_UNFOLDED:]:
        yield Folded(f"{len(rest):,} {several if rest[1:] else one}", [Bullets(rest)])


def _failures(findings: Findings) -> Iterator[Block]:
    rows: list[Row] = [[arm.name, MISSING, error] for arm in findings.arms for error in arm.errors]
    tasks = collections.defaultdict(list)
    for (arm, task), cells in findings.planned.items():
        for error in dict.fromkeys(cell.error for cell in cells if cell.status == "failed"):
            failed = [c for c in cells if c.status == "failed" and c.error == error]
            seeds = ", ".join(f"{cell.pretrain_seed}/{cell.finetune_seed}" for cell in failed)
            tasks[arm, f"{error} (pretraining/fine-tuning seeds {seeds})"].append(task)
    rows += [[arm, listed(names, len(names)), cause] for (arm, cause), names in tasks.items()]
    if rows:
        table = Table("", "Failures", ["Arm", "Task", "Cause"], rows[:_MOST_UNFOLDED], "", 3)
        yield table
    if rest := rows[_MOST_UNFOLDED:]:
        yield Folded(
            counted(len(rest), "more failure"), [Table("", "", table.columns, rest, "", 3)]
        )


def _loss(where: str, what: str, by_arm: Mapping[str, _Count], arms: int) -> Loss:
    def of(count: _Count) -> str:
        return f"{count.part:,} of {count.whole:,}"

    ordered = sorted(by_arm, key=lambda arm: by_arm[arm].share)
    least, most = by_arm[ordered[0]], by_arm[ordered[-1]]
    if least == most:
        whose = "" if len(by_arm) == arms else f" with {listed(by_arm, most=3)}"
        sentence = f"{share_text(most.share)} of the {what}{whose}: {of(most)}."
    else:
        shares = " to ".join(dict.fromkeys(share_text(count.share) for count in (least, most)))
        sentence = (
            f"{shares} of the {what}: from {of(least)} with {named(ordered[0])} to {of(most)} "
            f"with {named(ordered[-1])}."
        )
    is_harmless = what.startswith((_SPLIT, _ERASED))
    return Loss(0 if is_harmless else most.share, f"{named(where)}: {sentence}")


def _corpus_counts(findings: Findings, arm: ArmResults) -> Iterator[tuple[str, str, _Count]]:
    if (packed := findings.pack_summary(arm)) is None:
        return
    removed = collections.Counter(packed.get("removed", {}))
    emptied, repeated = removed["emptied_documents"], removed["duplicate_lines"]
    documents = packed["documents"] + packed["empty"] + packed["duplicates"] + emptied
    lines = packed.get("lines", 0) + repeated + removed["contaminated_lines"]
    tokens, corpus = packed["tokens"], arm.settings.get("corpus", {})
    cap = corpus.get("max_characters")
    limit = f"{cap:,} characters (corpus.max_characters)" if cap else "the catalog's size limit"
    counts = {
        "documents had no text after normalization": (packed["empty"], documents),
        "documents were dropped as repeats (corpus.deduplicate)": (packed["duplicates"], documents),
        "lines were dropped as repeats (corpus.deduplicate_lines)": (repeated, lines),
        "lines were dropped for having test text of a task (corpus.decontaminate)": (
            removed["contaminated_lines"],
            lines,
        ),
        "documents lost all of their lines as repeats or test text": (emptied, documents),
        f"corpora were read only up to {limit}": (
            packed["capped_corpora"],
            max(packed["capped_corpora"], len(corpus.get("files", ()))),
        ),
        f"tokens were cut off, to fit rows of {packed['max_length']:,} (packing: false)": (
            packed["cut_tokens"],
            tokens + packed["cut_tokens"],
        ),
        _UNKNOWN: (packed["unknown_tokens"], tokens),
    }
    for what, count in counts.items():
        yield "Pretraining text", what, _Count(*count)


def _task_counts(findings: Findings, arm: ArmResults) -> Iterator[tuple[str, str, _Count]]:
    for task, evidence in findings.tasks.items():
        # All of an arm's fine-tunings on a task encode it in the same way.
        for summary in findings.finetune_summaries(arm.name, task)[:1]:
            for what, count in _encoding_counts(findings, arm, evidence.data, summary):
                yield task, what, count


def _encoding_counts(
    findings: Findings, arm: ArmResults, data: TaskData, summary: Mapping[str, Any]
) -> Iterator[tuple[str, _Count]]:
    notes = dict(summary["notes"])
    if data.is_dev_a_copy:
        notes.pop("dev", None)
    length = f"{summary['reading']['max_length']:,} tokens"
    examples = [example for split in notes for example in data.splits[split]]

    def total(key: str) -> int:
        values = [found.get(key, 0) for found in notes.values()]
        return sum(len(value) if isinstance(value, list) else value for value in values)

    for key, what in _TASK_COUNTS.items():
        if key in notes["train"]:
            yield what.format(length=length), _Count(total(key), len(examples))
    for key, what in _TRAINING_COUNTS.items():
        yield what.format(length=length), _Count(total(key), len(data.splits["train"]))
    if not (erased := total("placeholder_words")):
        unknown = sum(round(found["unknown_rate"] * found["tokens"]) for found in notes.values())
        yield _UNKNOWN, _Count(unknown, total("tokens"))
    elif tokenizer := findings.tokenizers.get(arm.name):
        # The notes count each placeholder as an unknown token, so the text is encoded again.
        ids = tokenizer.encode_flat([" ".join(sentence.words) for sentence in examples]).ids
        yield _UNKNOWN, _Count(int(np.count_nonzero(ids == tokenizer.unk_id)), len(ids))
    if "placeholder_words" in notes["train"]:
        yield _ERASED, _Count(erased, sum(map(word_count, examples)))


def _cut_shares(findings: Findings, counts: _Counts) -> Iterator[Block]:
    """Only where the arms were not cut alike, since that can decide a comparison."""
    by_task: dict[str, dict[str, _Count]] = collections.defaultdict(dict)
    for (task, what), by_arm in counts.items():
        if what.startswith(_CUT):
            by_task[task] |= by_arm
    unequal = {task: by_arm for task, by_arm in by_task.items() if len(set(by_arm.values())) > 1}
    if unequal:
        rows: list[Row] = []
        for arm in findings.arms:
            cuts = [by_arm.get(arm.name) for by_arm in unequal.values()]
            rows.append([label(arm), *(share_text(cut.share) if cut else MISSING for cut in cuts)])
        caption = (
            "Of train, dev and test together. An arm that needs more tokens reads less of a long "
            "text, which may cost it points. To read more, raise finetune.max_length."
        )
        yield Table("cut-texts", "Texts that were cut", ["Arm", *unequal], rows, caption)


def _ceilings(findings: Findings) -> Iterator[Loss]:
    for task, evidence in findings.tasks.items():
        metric, best = evidence.data.metric, {}
        for arm, cells in evidence.cells.items():
            notes: Mapping[str, Notes] = findings.encoding_notes(cells[0])
            if "test" in notes and "best_possible" in notes["test"]:
                best[arm] = notes["test"]["best_possible"][metric]
        if best and round(lowest := min(best.values()), 1) < 100:
            worst, most = min(best, key=best.__getitem__), number(max(best.values()))
            others = f" with {named(worst)}, and {most} at best" if most != number(lowest) else ""
            yield Loss(
                1 - lowest / 100,
                f"{named(task)}: answers made of whole tokens can score no more than "
                f"{number(lowest)} of 100 on test{others}.",
            )


def _arm_remarks(findings: Findings) -> Iterator[Loss]:
    """Tokenizers' warnings, and what was left out of the gold segmentations."""
    warned = collections.defaultdict(list)
    gold: dict[str, Any] = {}
    for arm in findings.arms:
        gold |= arm.analyses.get("morphology", {})
        if tokenizer := findings.tokenizer_summary(arm):
            for warning in tokenizer["warnings"]:
                warned[warning].append(arm.name)
    for warning, arms in warned.items():
        yield Loss(0, f"The tokenizer of {listed(arms, most=3)}: {warning}")
    for name, scores in gold.items():
        yield from reading_notes.gold_losses(name, scores["words"], scores["notes"])
