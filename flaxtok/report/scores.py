"""The sections on scores: the overview, differences with intervals, and tables by group."""

import collections
import re
from collections.abc import Iterator

from flaxtok.finetuning.kinds import KINDS
from flaxtok.report import figures
from flaxtok.report.baselines import LINEAR, linear_blocks, mean_linear_score
from flaxtok.report.document import (
    MISSING,
    Block,
    Entry,
    Folded,
    Gallery,
    Row,
    Table,
    Text,
    named,
    number,
)
from flaxtok.report.findings import Findings, label, mean, metric_name
from flaxtok.report.leaks import leak_blocks
from flaxtok.report.sentences import interval_text
from flaxtok.study.statistics.intervals import Comparison, Interval, Scope, minus
from flaxtok.study.statistics.ranks import FEWEST_CORPORA, rank_tests
from flaxtok.study.statistics.verdict import ERROR_RATE

_MOST_PAIRS_SHOWN = 10
_MOST_TASKS_PLOTTED, _MOST_TASKS_PLOTTED_WITH_MANY_PAIRS = 36, 12
_MOST_RIVALS_PLOTTED = 5
_MOST_TASKS_ACROSS = 5
_LEFT_OUT = "† Not in the mean, or in the verdict."
_BASELINES = {
    "majority class": "The majority class is the commonest label or tag, or the best fixed set "
    "of labels; for questions, the whole passage or no answer.",
    "random guess": "A random guess follows the frequencies of the training labels.",
    "word lookup": "Word lookup gives each word its commonest training tag, and is not a floor.",
    LINEAR: "The linear model is the mean of those fitted on each arm's tokens, and is no floor.",
}
_GROUP_TITLES = {
    "nli": "Inference and stance",
    "text": "Text classification",
    "qa": "Question answering",
    "ner": "Named entities",
    "glue": "GLUE",
    "english-qa": "English question answering",
    "english-ner": "English named entities",
}


def overview(findings: Findings) -> Table:
    """Arms by tasks, with the longer side running down the page. The terminal shows it too."""
    verdict, tasks = findings.verdict, findings.tasks
    judged = [task.name for task in verdict.tasks]
    heads = [name if name in judged else f"{name} †" for name in tasks]
    lines: list[Row] = []
    for arm in findings.arms if tasks else []:
        average = mean([findings.scores(arm.name, task).mean for task in judged])
        entries = [_score_or_status(findings, arm.name, task) for task in tasks]
        lines.append([label(arm), *entries, Entry(number(average), "", arm.name == verdict.winner)])
    by_baseline = _baseline_scores(findings)
    explained = [name for name in _BASELINES if name in by_baseline]
    baselines: list[Row] = [
        [name, *(number(by_baseline[name].get(task)) for task in tasks), ""]
        for name in dict.fromkeys([*explained, *by_baseline])
    ]
    caption = " ".join(
        [
            "Each task's main metric, from 0 to 100: the mean ± the standard deviation of runs.",
            *(_BASELINES[name] for name in explained),
            _LEFT_OUT if len(judged) < len(tasks) else "",
        ]
    )
    if len(tasks) <= max(len(lines), _MOST_TASKS_ACROSS):
        columns = ["Arm", *heads, "Mean"]
        return Table("scores", "Test scores", columns, lines, caption, footer=baselines)
    names, *rows, means = zip(["Task", *heads, "Mean"], *lines, *baselines, strict=True)
    return Table("scores", "Test scores", list(map(str, names)), rows, caption, footer=[means])


def _baseline_scores(findings: Findings) -> dict[str, dict[str, float]]:
    """Test scores by baseline and task."""
    scores: dict[str, dict[str, float]] = collections.defaultdict(dict)
    for task, evidence in findings.tasks.items():
        for name, score in evidence.baselines["test"].items():
            scores[name][task] = score
        if (linear := mean_linear_score(findings, task)) is not None:
            scores[LINEAR][task] = linear
    return scores


def _score_or_status(findings: Findings, arm: str, task: str) -> Entry:
    planned = findings.planned[arm, task]
    finished = sum(cell.status == "ok" for cell in planned)
    if not finished:
        if any(cell.status == "failed" for cell in planned):
            return Entry("failed")
        return Entry("pending" if planned else MISSING)
    entry = findings.scores(arm, task).entry()
    share = f"({finished}/{len(planned)} runs)" if finished < len(planned) else ""
    return Entry(entry.text, f"{entry.note} {share}".strip())


def score_blocks(findings: Findings) -> Iterator[Block]:
    if findings.tasks:
        yield overview(findings)
    if findings.verdict.gaps:
        yield from _differences(findings)
        yield from _across_datasets(findings)
    yield from linear_blocks(findings)
    yield from leak_blocks(findings)


def opening_figure(findings: Findings) -> Iterator[Block]:
    choice, verdict = findings.recommendation, findings.verdict
    if choice is None or not choice.rivals:
        return
    rivals = choice.rivals[:_MOST_RIVALS_PLOTTED]
    gaps = [(rival, verdict.gap(rival, choice.arm)) for rival in rivals]
    which = (
        "Each other candidate" if rivals == choice.rivals else f"The {len(rivals)} closest rivals"
    )
    caption = (
        f"{which} minus {named(choice.arm)}, with 95% intervals. One that lies within the band is "
        "equivalent. A filled point excludes zero."
    )
    axis = "Points above the recommended arm"
    yield Gallery([figures.intervals("verdict", caption, axis, gaps, verdict.margin)])


def _differences(findings: Findings) -> Iterator[Block]:
    verdict = findings.verdict
    best, *others = verdict.estimates
    many = len(verdict.gaps) > _MOST_PAIRS_SHOWN
    if many or verdict.baseline:
        origin, role = (verdict.baseline, "baseline") if verdict.baseline else (best, "highest")
        shown = [(arm, verdict.gap(arm, origin)) for arm in verdict.estimates if arm != origin]
        subject = f"Each arm minus {named(origin)}, the {role},"
    else:
        shown = [(f"{a}\nminus {named(b)}", gap) for (a, b), gap in verdict.gaps.items()]
        subject = "Differences"
    caption = (
        f"{subject} in the mean score, with 95% intervals that hold together. "
        "A filled point marks an interval that excludes zero, and the band is the margin."
    )
    axis = "Difference, in points"
    pictures = [figures.intervals("differences", caption, axis, shown, verdict.margin)]
    on_tasks = {task.name: verdict.on_task(task) for task in verdict.tasks}
    most_tasks = _MOST_TASKS_PLOTTED_WITH_MANY_PAIRS if many else _MOST_TASKS_PLOTTED
    if 1 < len(verdict.tasks) <= most_tasks:
        pair = f"{named(best)} minus {named(others[0])}"
        caption = f"The two highest arms, task by task: {pair}. These intervals are not corrected."
        weights = minus(best, others[0])
        by_task = [(task, one.interval(weights, ERROR_RATE)) for task, one in on_tasks.items()]
        pictures.append(figures.intervals("differences-by-task", caption, axis, by_task))
    yield Gallery(pictures)
    false_alarms = (
        "If the arms were all equal, about one study in twenty at most would call any better."
        if verdict.scope() == Scope.RECIPES
        else "Without more pretraining seeds, an outcome may be no more than one seed's luck."
    )
    rows: list[Row] = []
    for (first, second), gap in verdict.gaps.items():
        outcome = verdict.outcome(first, second)
        rows.append([first, second, _gap(gap, 2, outcome == "better"), outcome])
    table = Table(
        "differences",
        "Differences in the mean score",
        ["Higher", "Lower", "Difference (95% interval)", "Outcome"],
        rows,
        "The verdict is read from this table. A pair is equivalent if its interval lies within "
        f"±{verdict.margin:g} points. Otherwise the higher arm is better if the interval excludes "
        f"zero. {false_alarms}",
        text_columns=2,
    )
    yield Folded(f"All {len(verdict.gaps):,} pairs", [table]) if many else table
    if len(verdict.tasks) > 1:
        yield Folded("Differences on each task", [_task_differences(findings, on_tasks)])


def _task_differences(findings: Findings, on_tasks: dict[str, Comparison]) -> Table:
    arms = [arm.name for arm in findings.arms if arm.name in findings.verdict.estimates]
    first = findings.verdict.baseline or arms[0]
    others = [arm for arm in arms if arm != first]
    rows = []
    for task, comparison in on_tasks.items():
        gaps = [comparison.interval(minus(arm, first), ERROR_RATE) for arm in others]
        rows.append([Entry(task), *(_gap(gap, 1, gap.excludes_zero) for gap in gaps)])
    return Table(
        "differences-by-task",
        f"Each arm minus {named(first)}",
        ["Task", *others],
        rows,
        "With 95% intervals that are not corrected: among equal arms, about one in twenty would "
        "exclude zero (bold) by chance.",
    )


def _gap(gap: Interval, digits: int, strong: bool) -> Entry:
    value = number(gap.value, digits, signed=True)
    return Entry(value, f"({interval_text(gap, digits)})", strong)


def _across_datasets(findings: Findings) -> Iterator[Block]:
    verdict = findings.verdict
    corpora = [task.corpus for task in verdict.tasks]
    scores = {
        arm: [findings.scores(arm, task.name).mean or 0.0 for task in verdict.tasks]
        for arm in verdict.estimates
    }
    tests = rank_tests(scores, corpora)
    if tests is None:
        yield Text(
            f"The Friedman and Wilcoxon tests need tasks from {FEWEST_CORPORA} corpora or more, "
            f"and this verdict rests on {len(set(corpora))}."
        )
        return
    ranks = {arm: f"(rank {number(rank, 2)})" for arm, rank in tests.mean_ranks.items()}
    friedman = "" if tests.friedman_p is None else f"Friedman's p is {_p(tests.friedman_p)}. "
    table = Table(
        "rank-tests",
        f"Tests across {tests.corpora} corpora",
        ["First", "Second", "Wins–ties–losses", "Wilcoxon p", "Holm p"],
        [
            [
                *(Entry(arm, ranks[arm]) for arm in (pair.first, pair.second)),
                f"{pair.wins}–{pair.ties}–{pair.losses}",
                _p(pair.p),
                _p(pair.holm_p),
            ]
            for pair in tests.pairs
        ],
        f"{friedman}Ranks are means, and tasks from one corpus count once. These tests take the "
        "trained models as given: one lucky pretraining can win on every dataset. They are not "
        "part of the verdict.",
        text_columns=2,
    )
    yield Folded(table.title, [table]) if len(tests.pairs) > _MOST_PAIRS_SHOWN else table


def _p(value: float) -> str:
    return "below 0.001" if value < 0.001 else f"{value:.3f}"


def group_blocks(findings: Findings) -> Iterator[Block]:
    groups: dict[str, list[str]] = {}
    for name, task in findings.tasks.items():
        if task.cells:
            groups.setdefault(task.data.group or task.data.kind, []).append(name)
    if groups:
        yield Text(
            "Means ± standard deviations over runs. F1 is macro-averaged for classification, by "
            "entity for tagging and by token for answers. Bold marks the highest mean on a task, "
            "which need not be a real difference."
        )
    for place, (group, tasks) in enumerate(groups.items(), start=1):
        words = re.findall("[a-z0-9]+", group.lower()[:40])
        yield _group_table(findings, "-".join(["group", str(place), *words]), group, tasks)


def _group_table(findings: Findings, file_name: str, group: str, tasks: list[str]) -> Table:
    judged = [task.name for task in findings.verdict.tasks if task.name in tasks]
    rows: list[Row] = []
    by_metric: dict[str, list[str]] = {}
    for task in tasks:
        data = findings.tasks[task].data
        sizes = [number(len(data.splits[split]), 0) for split in ("train", "test")]
        metrics = dict.fromkeys([data.metric, KINDS[data.kind].secondary_metric or data.metric])
        for metric in metrics:
            by_metric.setdefault(metric, []).append(task)
            scores = [findings.scores(arm.name, task, metric) for arm in findings.arms]
            marks = _is_highest([each.mean for each in scores])
            entries = [each.entry(2, mark) for each, mark in zip(scores, marks, strict=True)]
            head = Entry(task if task in judged else f"{task} †", metric_name(metric))
            rows.append([head, *entries, *(sizes if metric == data.metric else ["", ""])])
    footer: list[Row] = []
    shared = [metric for metric, having in by_metric.items() if set(judged) <= set(having)]
    for metric in shared if len(judged) > 1 else []:
        means = [
            mean([findings.scores(arm.name, task, metric).mean for task in judged])
            for arm in findings.arms
        ]
        cells = [
            Entry(number(value, 2), strong=is_highest)
            for value, is_highest in zip(means, _is_highest(means), strict=True)
        ]
        footer.append([Entry("Mean", metric_name(metric)), *cells, "", ""])
    columns = ["Task", *(str(label(arm)) for arm in findings.arms), "Train", "Test"]
    caption = _LEFT_OUT if len(judged) < len(tasks) else ""
    return Table(file_name, _group_title(group), columns, rows, caption, footer=footer)


def _is_highest(means: list[float | None]) -> list[bool]:
    """As printed, so that equal figures look alike. None is marked where all are equal."""
    printed = [None if value is None else round(value, 2) for value in means]
    known = {value for value in printed if value is not None}
    return [len(known) > 1 and value == max(known) for value in printed]


def _group_title(group: str) -> str:
    if group in KINDS:
        return KINDS[group].title
    return _GROUP_TITLES.get(group, group[0].upper() + group[1:])
