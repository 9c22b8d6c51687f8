"""A screen's advice in sentences, and its figures for each arm, also as tables."""

import collections
from collections.abc import Iterator
from typing import TypedDict

from flaxtok.report.document import counted, listed, magnitude, named, number, percent
from flaxtok.study.screening.folds import FOLDS
from flaxtok.study.screening.results import Screen

# From benchmarks/agreement.yaml.
_AGREEMENT = (
    "On eight varied Arabic tokenizers, the screen's ranking had a correlation of 0.90 (95% "
    "interval 0.43 to 0.99) with that of tiny pretrained encoders, and its first choice lost 1.3 "
    "points. It found the poor ones, but did not order the close ones. For that, use `flaxtok run`."
)

_NOTABLE_CUT_SHARE = 0.005

_Table = tuple[list[str], list[list[str]]]
"""Its columns and its rows."""


class ArmFigures(TypedDict):
    """Scores are in points, and rates and shares from 0 to 1."""

    mean: float
    tasks: dict[str, float]
    best_rank: int
    worst_rank: int
    gap: float
    """Its mean minus the first choice's. `low` and `high` are the ends of the interval."""
    low: float
    high: float
    tokens_per_word: float
    parameters: int
    unknown_rate: float
    cut_share: dict[str, float]
    best_possible: dict[str, float]
    is_reference: bool


def arm_figures(screen: Screen) -> dict[str, ArmFigures]:
    figures: dict[str, ArmFigures] = {}
    for arm in screen.arms:
        best_rank, worst_rank = screen.ranking.places(arm.name)
        gap, low, high = screen.ranking.gap(arm.name, screen.first_choice.name)
        figures[arm.name] = {
            "mean": screen.ranking.means[arm.name],
            "tasks": arm.scores,
            "best_rank": best_rank,
            "worst_rank": worst_rank,
            "gap": gap,
            "low": low,
            "high": high,
            "tokens_per_word": arm.tokens_per_word,
            "parameters": arm.parameters,
            "unknown_rate": arm.unknown_rate,
            "cut_share": arm.cut_shares,
            "best_possible": arm.best_possible,
            "is_reference": arm.is_reference,
        }
    return figures


def task_table(arms: dict[str, ArmFigures]) -> _Table:
    """A task without a linear model shows the best score that the arm's tokens allow."""
    first = next(iter(arms.values()))
    scored, unscored = first["tasks"], first["best_possible"]
    rows = [
        [
            name,
            *(_score_and_cut(arm, task) for task in scored),
            *(f"at most {number(arm['best_possible'][task])}" for task in unscored),
        ]
        for name, arm in arms.items()
    ]
    return ["arm", *scored, *unscored], rows


def _score_and_cut(arm: ArmFigures, task: str) -> str:
    score, cut = number(arm["tasks"][task]), arm["cut_share"].get(task, 0)
    return f"{score} ({percent(cut, 0)} cut)" if cut >= _NOTABLE_CUT_SHARE else score


def ranking_table(arms: dict[str, ArmFigures], first_choice: str) -> _Table:
    rows = []
    for name, arm in arms.items():
        ranks = dict.fromkeys(map(str, (arm["best_rank"], arm["worst_rank"])))
        gap = f"{number(arm['gap'], signed=True)} ({number(arm['low'])} to {number(arm['high'])})"
        rows.append(
            [
                name,
                "–".join(ranks),
                number(arm["mean"]),
                "first choice" if name == first_choice else gap,
                number(arm["tokens_per_word"], 2),
                magnitude(arm["parameters"]),
                percent(arm["unknown_rate"], 2),
            ]
        )
    columns = ["arm", "rank", "mean", "gap (95%)", "tokens/word", "parameters", "unknown"]
    return columns, rows


def advice(screen: Screen) -> list[str]:
    return [*_choice(screen), _AGREEMENT, *_doubts(screen), _method(screen)]


def _choice(screen: Screen) -> Iterator[str]:
    first, shortlist, ranking = screen.first_choice, screen.shortlist, screen.ranking
    name, mean = named(first.name), number(ranking.means[first.name])
    rivals = [arm.name for arm in shortlist[1:]]
    if len(screen.contenders) == 1:
        yield f"{name} is the only tokenizer to choose from. Its mean score is {mean}."
    elif len(ranking.at_floor) == len(first.scores):
        yield (
            f"{name} has the highest mean score, {mean}, but that says nothing: on no task did a "
            "linear model do clearly better than ignoring the text."
        )
    elif not rivals:
        yield f"{name} has the highest mean score, {mean}, and is the clear first choice."
    else:
        most = max(ranking.gap(rival, first.name)[2] for rival in rivals)
        yield (
            f"{name} has the highest mean score, {mean}, but the screen cannot tell it from "
            f"{listed(rivals)}. It may be up to {number(most)} points behind."
        )
        shortest = min(shortlist, key=lambda arm: arm.tokens_per_word)
        if round(shortest.tokens_per_word, 2) < round(first.tokens_per_word, 2):
            yield (
                f"Of these, {named(shortest.name)} needs the fewest tokens per word: "
                f"{number(shortest.tokens_per_word, 2)} against {number(first.tokens_per_word, 2)}."
            )


def _doubts(screen: Screen) -> Iterator[str]:
    scored, at_floor = screen.first_choice.scores, screen.ranking.at_floor
    if screen.failures:
        yield f"Left out, since the tokenizer could not be made: {listed(screen.failures)}."
    if screen.skipped_tasks:
        yield f"Left out, since they are not on this machine: {listed(screen.skipped_tasks)}."
    if 0 < len(at_floor) < len(scored):
        yield (
            f"On {listed(at_floor)}, no linear model did clearly better than ignoring the text. "
            "Such a task adds only noise to the mean."
        )
    if unscored := [task for task in screen.tasks if task not in scored]:
        yield f"Not in the mean, for lack of a linear model: {listed(unscored)}."
    if references := [arm.name for arm in screen.arms if arm not in screen.contenders]:
        yield f"Controls and published models are shown, but never chosen: {listed(references)}."
    alike = collections.defaultdict(list)
    for arm in screen.contenders:
        alike[arm.keys].append(arm.name)
    if twins := [names for names in alike.values() if len(names) > 1]:
        others = f", as do {counted(len(twins) - 1, 'other group')} of arms" if twins[1:] else ""
        yield f"{listed(twins[0])} read the same tokens{others}. Only a run can tell them apart."


def _method(screen: Screen) -> str:
    scored = screen.first_choice.scores
    examples = sum(len(screen.tasks[task].splits["dev"]) for task in scored)
    return (
        f"Scores are those of a linear model on each tokenizer's tokens, under {FOLDS}-fold "
        f"cross-validation on {examples:,} train and dev examples of "
        f"{counted(len(scored), 'task')}. The 95% intervals hold for all pairs together."
    )
