"""What, other than the tokenizers, may lie behind a study's scores."""

import collections
from collections.abc import Iterator, Mapping, Sequence

from flaxtok.pretraining.config import PretrainSummary
from flaxtok.report.baselines import linear_details
from flaxtok.report.document import counted, listed, named, number, percent
from flaxtok.report.findings import Findings, value_text
from flaxtok.report.leaks import leaked_count
from flaxtok.study.statistics.evidence import CONTROL_FLOOR
from flaxtok.study.statistics.health import Fault, final_loss, pretraining_fault
from flaxtok.study.statistics.intervals import Scope
from flaxtok.study.statistics.verdict import UnclearedFloor, Verdict

_MOST_CLAUSES = 2
_MOST_FLOORS = 4
_SMALL_TEST_SET = 30
_NOTABLE_UNKNOWN_RATE = 0.01
_NOTABLE_UPDATE_RATIO = 1.1
_NOTABLE_LEAKED_SHARE = 0.05
_FAULTS: dict[Fault, str] = {
    "diverged": "diverged",
    "plateau": "never left the bag-of-words plateau",
}
_FLOORS = {
    "majority class": "for one fixed answer",
    "random guess": "for a random guess",
    CONTROL_FLOOR: "without pretraining",
}
_REMEDIES: dict[Fault, str] = {
    "diverged": "Lower pretrain.learning_rate, or warm up for longer.",
    "plateau": "Such a model has learned next to nothing of word order. Pretrain for longer.",
}


def doubts(findings: Findings) -> list[str]:
    """What could make the verdict wrong, or the recommendation a poor one."""
    is_compared = bool(findings.verdict.gaps)
    return [
        *(_unrepeated(findings) if is_compared else ()),
        *_two_seeds(findings.verdict),
        *_pretraining_faults(findings),
        *_weak_recommendation(findings),
        *linear_details(findings),
        *_extensions(findings),
        *(_unequal_conditions(findings) if is_compared else ()),
        *(_small_test_sets(findings.verdict) if is_compared else ()),
        *(_flattered_scores(findings) if findings.verdict.estimates else ()),
        *_settings_as_resolved(findings),
        *_floors(findings.verdict),
        *_gaps_in_the_run(findings),
    ]


def _unrepeated(findings: Findings) -> Iterator[str]:
    estimates, scope = findings.verdict.estimates, findings.verdict.scope()
    if scope == Scope.RECIPES:
        return
    limited = [arm for arm, estimate in estimates.items() if estimate.scope < Scope.RECIPES]
    whose, subject = "", "this compares"
    if len(limited) < len(estimates):
        whose, subject = f" for {listed(limited)}", "those pairs compare"
    yield (
        f"With one pretraining seed{whose}, {subject} checkpoints, not tokenizers: another "
        "pretraining could change the order."
        + (
            " With one fine-tuning seed too, the intervals miss that noise as well."
            if scope == Scope.FINETUNED_MODELS
            else ""
        )
    )


def _two_seeds(verdict: Verdict) -> Iterator[str]:
    arms = {arm for pair in verdict.detected for arm in pair}
    if any(max(len(task.runs[arm]) for task in verdict.tasks) == 2 for arm in arms):
        yield (
            "Two pretraining seeds cannot show that one arm varies far more than the others, and "
            "such an arm is too often called better or worse. Confirm it with a third."
        )


def _weak_recommendation(findings: Findings) -> Iterator[str]:
    choice, verdict = findings.recommendation, findings.verdict
    if choice is None:
        return
    if choice.rivals:
        highest = max(choice.rivals, key=lambda arm: verdict.estimates[arm].mean)
        if (lead := verdict.gap(highest, choice.arm).value) > verdict.margin:
            bet = " If the score matters more than the cost of serving, it is the better bet."
            yield (
                f"{named(highest)} scored {number(lead)} points above {named(choice.arm)}."
                + (bet if highest in choice.shortlist else "")
            )
    # Averaged over a grid, a gap can be clear that no single pair shows.
    for factor in findings.factors(choice.arm):
        gains = [(level.effect, level.value) for level in factor.levels if level.effect]
        gains = [one for one in gains if one[0].low > 0 and one[0].high > verdict.margin]
        if gains:
            gain, value = max(gains, key=lambda one: one[0].value)
            yield (
                f"Averaged over the other settings, {factor.key}: {named(value_text(value))} is "
                f"{number(gain.value)} points better than the recommended arm's value."
            )
    [analyses] = [arm.analyses for arm in findings.arms if arm.name == choice.arm]
    unknown = analyses["tokens"]["unknown_rate"] if "tokens" in analyses else None
    if unknown and unknown > _NOTABLE_UNKNOWN_RATE:
        yield f"{percent(unknown)} of the tokens of {named(choice.arm)} are unknown: it loses text."


def _extensions(findings: Findings) -> Iterator[str]:
    if extensions := findings.results.extensions:
        steps = " and ".join(f"from {e.before} to {e.now} {e.stage} seeds" for e in extensions)
        yield (
            f"This study was extended {steps} after its scores were first shown. Each look gives "
            "chance another try, so the intervals hold somewhat less often than 95%."
        )


def handicaps(findings: Findings) -> str:
    """A clause on the faulty pretrainings of arms that the verdict finds worse. Empty if none."""
    worse = {arm for _, arm in findings.verdict.detected}
    clauses = []
    for fault, what in _FAULTS.items():
        if arms := [arm for arm in _faulty_runs(findings, fault) if arm in worse]:
            clauses.append(f"{what} in {listed(arms, most=3)}")
    return f"pretraining {' and '.join(clauses)}" if clauses else ""


def _pretraining_faults(findings: Findings) -> Iterator[str]:
    seeds = {arm.name: len(arm.pretrained) for arm in findings.contenders}
    for fault, what in _FAULTS.items():
        by_arm = _faulty_runs(findings, fault)
        if len(by_arm) > _MOST_CLAUSES:
            yield f"Pretraining {what} in {listed(by_arm)}. {_REMEDIES[fault]}"
        elif by_arm:
            clauses = [_fault_clause(arm, runs, seeds[arm]) for arm, runs in by_arm.items()]
            yield f"Pretraining {what} in {'; '.join(clauses)}. {_REMEDIES[fault]}"


def _faulty_runs(findings: Findings, fault: Fault) -> dict[str, list[PretrainSummary]]:
    by_arm = {
        arm.name: [
            run
            for run in findings.pretrain_summaries(arm)
            if pretraining_fault(run, arm.vocab_size) == fault
        ]
        for arm in findings.contenders
    }
    return {arm: runs for arm, runs in by_arm.items() if runs}


def _fault_clause(arm: str, runs: list[PretrainSummary], seeds: int) -> str:
    share = f"{len(runs)} of {counted(seeds, 'seed')}, " if seeds > 1 else ""
    run = runs[0]
    loss, entropy = number(final_loss(run), 2), number(run["unigram_entropy"], 2)
    return f"{named(arm)} ({share}loss {loss} against a unigram entropy of {entropy})"


def _unequal_conditions(findings: Findings) -> Iterator[str]:
    """Ways in which the arms that are compared were not treated alike."""
    compared = [arm for arm in findings.arms if arm.name in findings.verdict.estimates]
    if len(findings.by_normalization(compared)) > 1:
        yield "The arms normalize text differently, so a difference may come from that alone."
    unequal = []
    for task in findings.verdict.tasks:
        counts = [findings.updates(arm.name, task.name) for arm in compared]
        known = [count for count in counts if count]
        if known and max(known) > _NOTABLE_UPDATE_RATIO * min(known):
            unequal.append(f"{named(task.name)} ({min(known):,} to {max(known):,})")
    if unequal:
        yield (
            f"The arms got different numbers of fine-tuning updates on {listed(unequal)}, which "
            "may favour those with more. To make them equal, set finetune.batch_unit: examples."
        )


def _settings_as_resolved(findings: Findings) -> Iterator[str]:
    """What a setting came to, where that is not what a reader would assume."""
    pretraining = {
        arm.name: [run.get("precision") for run in findings.pretrain_summaries(arm)]
        for arm in findings.contenders
    }
    finetuning = {
        arm.name: [run.get("precision") for run in findings.finetune_summaries(arm.name)]
        for arm in findings.contenders
    }
    for stage, by_arm in (("Pretraining", pretraining), ("Fine-tuning", finetuning)):
        if len(groups := _arms_by_value(by_arm)) > 1:
            mix = "; ".join(f"{precision} in {listed(arms)}" for precision, arms in groups.items())
            yield f"{stage} ran in a mix of precisions: {mix}."
    if fell_back := [arm.name for arm in findings.arms if findings.fell_back_on_cls(arm)]:
        yield (
            f"finetune.pooling: auto used [CLS] for {listed(fell_back)}, since the transformers "
            "class of such a model has no mean pooling."
        )
    if without_topics := [
        arm.name
        for arm in findings.contenders
        if any(run.get("has_topic_loss") is False for run in findings.pretrain_summaries(arm))
    ]:
        yield (
            f"pretrain.topic_weight was not used for {listed(without_topics)}: it needs a new "
            "model that has mean pooling."
        )


def _arms_by_value(by_arm: Mapping[str, Sequence[str | None]]) -> dict[str, list[str]]:
    groups = collections.defaultdict(list)
    for arm, values in by_arm.items():
        for value in dict.fromkeys(filter(None, values)):
            groups[value].append(arm)
    return groups


def _small_test_sets(verdict: Verdict) -> Iterator[str]:
    if small := [task.name for task in verdict.tasks if task.blocks < _SMALL_TEST_SET]:
        yield (
            f"With under {_SMALL_TEST_SET} independent test examples in {listed(small)}, the "
            "intervals are only rough."
        )


def _flattered_scores(findings: Findings) -> Iterator[str]:
    origins = {name: task.data.notes.get("origins", {}) for name, task in findings.tasks.items()}
    if flattered := [
        name for name, origin in origins.items() if origin.get("dev") == "same as test"
    ]:
        yield f"Scores on {listed(flattered)} are flattered: the test set also served as dev."
    leaks = []
    for task in findings.verdict.tasks:
        data = findings.tasks[task.name].data
        count, size = leaked_count(data), len(data.splits["test"])
        if count >= _NOTABLE_LEAKED_SHARE * size:
            leaks.append(f"{named(task.name)} ({count:,} of {size:,})")
    if leaks:
        yield (
            f"Test examples are also in train in {listed(leaks)}. The section on scores has the "
            "scores without them."
        )


def _floors(verdict: Verdict) -> Iterator[str]:
    floors = verdict.at_floor
    if not floors:
        return
    if len(floors) <= _MOST_FLOORS:
        names = "; ".join(_floor_clause(task, floor) for task, floor in floors.items())
    else:
        names = listed(floors, most=len(floors))
    yield f"Left out, since no arm clearly beat what needs no pretraining (the floor): {names}."


def _floor_clause(task: str, floor: UnclearedFloor) -> str:
    source = _FLOORS.get(floor.name, f"for {floor.name}")
    return (
        f"{named(task)} (on dev the best arm scores {number(floor.best_arm_score)}, not "
        f"clearly above the {number(floor.score)} {source})"
    )


def _gaps_in_the_run(findings: Findings) -> Iterator[str]:
    verdict, cells = findings.verdict, findings.results.cells
    statuses = collections.Counter(cell.status for cell in cells)
    counts = [f"{statuses[s]:,} {s}" for s in ("failed", "pending") if statuses[s]]
    if counts:
        planned = counted(len(cells), "fine-tuning")
        yield f"The run is incomplete: {' and '.join(counts)} of {planned}."
    elif broken := [arm.name for arm in findings.arms if arm.errors]:
        yield f"The run is incomplete: a stage failed for {listed(broken)}."
    if verdict.gaps:
        judged = {task.name for task in verdict.tasks} | set(verdict.at_floor)
        missing = [arm.name for arm in findings.contenders if arm.name not in verdict.estimates]
        missing += [task for task in findings.tasks if task not in judged]
        if missing:
            yield f"Left out of the verdict for lack of scores: {listed(missing)}."
        if (baseline := findings.results.verdict.baseline) and not verdict.baseline:
            yield f"The baseline, {named(baseline)}, is among them, so all pairs are compared."
    if skipped := findings.results.skipped_tasks:
        names = listed(skipped, len(skipped))
        yield f"Not run, since their data could not be had on this machine: {names}."
