"""The section on pretraining: what each arm saw and cost, its curves and its likelihood."""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from flaxtok.pretraining.config import PLATEAU_SHARE, PretrainSummary
from flaxtok.report import figures
from flaxtok.report.document import (
    MISSING,
    Block,
    Entry,
    Gallery,
    Row,
    Table,
    Text,
    duration,
    listed,
    magnitude,
    number,
    percent,
)
from flaxtok.report.findings import Findings, Scores, label, mean
from flaxtok.study.results import ArmResults
from flaxtok.study.statistics.health import pretraining_fault
from flaxtok.train.metrics import Record, read_metrics

_MOST_POINTS = 200
_HIGH_UNKNOWN_RATE = 0.005
_BUDGET_COLUMNS = (
    "Arm",
    "Seeds",
    "Steps",
    "Characters",
    "Tokens",
    "Parameters",
    "FLOPs",
    "Held-out loss",
    "Left plateau",
)


def training_blocks(findings: Findings) -> Iterator[Block]:
    if any(arm.pretrained for arm in findings.arms):
        yield _budgets(findings)
    yield from _finetuning(findings)
    if any(arm.tokenizer or arm.pretrained for arm in findings.arms) or findings.results.cells:
        yield _costs(findings)
    yield from _loss_curves(findings)
    yield from _likelihood(findings)


def bits_per_character(arm: ArmResults) -> Scores:
    return Scores([[result["bits_per_character"]] for result in arm.likelihood.values()])


def _budgets(findings: Findings) -> Table:
    rows: list[Row] = []
    for arm in findings.arms:
        runs = findings.pretrain_summaries(arm)
        rows.append(
            [
                label(arm),
                str(len(runs)),
                number(mean([run["steps"] for run in runs]), 0),
                magnitude(mean([run["characters"] for run in runs])),
                magnitude(mean([run["tokens"] for run in runs])),
                magnitude(mean([run["parameters"] for run in runs])),
                magnitude(mean([run["flops"] for run in runs])),
                number(mean([run["held_out_loss"] for run in runs]), 3),
                ", ".join(_plateau_exit(run, arm.vocab_size) for run in runs) or MISSING,
            ]
        )
    return Table(
        "budgets",
        "What each arm was given",
        _BUDGET_COLUMNS,
        rows,
        "For one pretraining; characters and tokens are those it saw. The loss is per token, so it "
        "does not compare across tokenizers: one that cuts finer has easier tokens. The last "
        "column has the step at which each seed left the bag-of-words plateau: its training loss "
        f"fell below {PLATEAU_SHARE:.0%} of the unigram entropy.",
    )


def _plateau_exit(run: PretrainSummary, vocab_size: int | None) -> str:
    fault = pretraining_fault(run, vocab_size)
    if fault == "diverged":
        return "diverged"
    if step := run.get("plateau_exit_step"):
        return f"{step} (not on held-out text)" if fault else str(step)
    return "never" if fault else MISSING


def _finetuning(findings: Findings) -> Iterator[Block]:
    """Tables of what was not the same for all arms."""
    arms = [arm.name for arm in findings.arms]
    updates: list[Row] = []
    rates: list[Row] = []
    for task in findings.tasks:
        counts = [findings.updates(arm, task) for arm in arms]
        if len(set(counts) - {None}) > 1:
            updates.append([task, *(number(count, 0) for count in counts)])
        chosen = [_chosen_rates(findings.finetune_summaries(arm, task)) for arm in arms]
        if any(chosen):
            rates.append([task, *(text or MISSING for text in chosen)])
    if updates:
        caption = (
            "In one fine-tuning, on the tasks where the arms differ. An arm that cuts text finer "
            "has more windows of it to train on."
        )
        yield Table("updates", "Fine-tuning updates", ["Task", *arms], updates, caption)
    if rates:
        caption = "Each run chose from the same list, on dev."
        yield Table("learning-rates", "Fine-tuning rates", ["Task", *arms], rates, caption)


def _chosen_rates(runs: list[dict[str, Any]]) -> str:
    chosen = {run["learning_rate"] for run in runs if len(run.get("dev_by_rate", ())) > 1}
    return ", ".join(f"{rate:g}" for rate in sorted(chosen))


def _costs(findings: Findings) -> Table:
    """A manifest's own time would charge compiling, and reading the corpus, to the first arm."""

    def seconds(runs: Sequence[Mapping[str, Any]]) -> float | None:
        return mean([run.get("train_seconds") for run in runs])

    rows: list[Row] = []
    for arm in findings.arms:
        tokenizer = findings.tokenizer_summary(arm)
        tasks = [seconds(findings.finetune_summaries(arm.name, task)) for task in findings.tasks]
        times = (
            seconds([tokenizer] if tokenizer else []),
            seconds(findings.pretrain_summaries(arm)),
            sum(filter(None, tasks)) if tasks and None not in tasks else None,
        )
        rows.append([label(arm), *map(duration, times)])
    caption = (
        "The wall-clock time of training alone, averaged over seeds. It leaves out reading and "
        "packing text, compiling, evaluating and saving, some of which falls only on whichever arm "
        "runs first. A fine-tuning includes every learning rate that it tried."
    )
    runs = [run for arm in findings.arms for run in findings.pretrain_summaries(arm)]
    if len(devices := {run["devices"] for run in runs}) > 1:
        caption += f" These times do not compare: they are from {listed(sorted(devices))}."
    columns = ["Arm", "Tokenizer", "One pretraining", "One fine-tuning of each task"]
    return Table("costs", "Time spent training", columns, rows, caption)


def _loss_curves(findings: Findings) -> Iterator[Block]:
    records = {
        arm.name: [read_metrics(folder) for folder in arm.pretrained.values()]
        for arm in findings.contenders
    }
    pictures = []
    for key, name in (("loss", "Training loss"), ("held_out_loss", "Held-out loss")):
        by_arm = {}
        for arm, logs in records.items():
            curves = [_curve(log, key) for log in logs]
            by_arm[arm] = [(steps, values) for steps, values in curves if steps]
        if any(by_arm.values()):
            caption = f"{name}, a line for each seed. Compare the shapes, and not the heights."
            file_name = name.lower().replace(" ", "-")
            pictures.append(figures.curves(file_name, caption, "Nats per masked token", by_arm))
    if pictures:
        yield Gallery(pictures)


def _curve(records: list[Record], key: str) -> figures.Curve:
    """A long log is averaged in stretches, to keep the page small."""
    points = [(record["step"], record[key]) for record in records if key in record]
    size = len(points) // _MOST_POINTS + 1
    stretches = [points[start : start + size] for start in range(0, len(points), size)]
    return (
        [stretch[-1][0] for stretch in stretches],
        [statistics.fmean(value for _, value in stretch) for stretch in stretches],
    )


def _likelihood(findings: Findings) -> Iterator[Block]:
    arms = [arm for arm in findings.arms if arm.likelihood]
    if not arms:
        return
    groups = findings.by_normalization(arms)
    group_of = {name: place for place, names in enumerate(groups, start=1) for name in names}
    results = {arm.name: next(iter(arm.likelihood.values())) for arm in arms}
    rows: list[Row] = []
    for arm in sorted(arms, key=lambda arm: group_of.get(arm.name, 0)):
        result = results[arm.name]
        group = [f"group {group_of.get(arm.name, '?')}"] if len(groups) > 1 else []
        scores: list[Entry | str] = [
            bits_per_character(arm).entry(3),
            percent(result["unknown_rate"], 2),
        ]
        rows.append([label(arm), *group, *scores, number(result["characters"], 0)])
    extra = ["Comparable within"] if len(groups) > 1 else []
    yield Table(
        "likelihood",
        "Pseudo-likelihood of held-out text",
        ["Arm", *extra, "Bits per character", "Unknown tokens", "Characters"],
        rows,
        "Lower is better; ± is the standard deviation over pretraining seeds. Each word is scored "
        "left to right, with the rest of the text in view (Kauf and Ivanova 2023). This is not a "
        "true probability, it need not predict task scores, and it is not part of the verdict.",
        text_columns=1 + len(extra),
    )
    if len(groups) > 1:
        yield Text(
            "Arms in different groups are not comparable on likelihood: their normalization "
            "differs, and what an arm deletes or merges, it does not have to predict.",
            is_caution=True,
        )
    if lossy := [a for a, result in results.items() if result["unknown_rate"] > _HIGH_UNKNOWN_RATE]:
        yield Text(
            f"Unknown tokens weigh on {listed(lossy)}. No model is trained to predict one, so the "
            "text behind it is spelled out, each character at the price of its frequency.",
            is_caution=True,
        )
