"""What a study's design will be unable to decide, known before anything is trained."""

import math
from collections.abc import Iterator, Mapping

from flaxtok.data.labelled.examples import TaskData
from flaxtok.study.spec.study import Study
from flaxtok.study.statistics.seeds import Term, half_width, pooled_freedom
from flaxtok.study.statistics.verdict import ERROR_RATE

# The share of test examples on which two good arms differ whatever their seeds. Taken low, so that
# only a test set that is small by any measure is warned of.
_DISAGREEMENT = 0.05
_NOTABLE_WIDENING = 1.5


def design_warnings(study: Study, tasks: Mapping[str, TaskData]) -> list[str]:
    """`tasks` are those on this machine. A study that compares nothing needs no warning."""
    arms = [arm for arm in study.arms if not arm.is_control]
    if len(arms) < 2 or not study.config.tasks:
        return []
    pairs = len(arms) - 1 if study.config.verdict.baseline else math.comb(len(arms), 2)
    error_rate = ERROR_RATE / pairs
    seeds = [len(arm.pretrain_seeds) for arm in arms if arm.pretrains]
    warnings = list(_few_seeds(seeds, error_rate))
    if len(tasks) == len(study.config.tasks):
        sizes = [len(data.splits["test"]) for data in tasks.values()]
        warnings += _few_examples(sizes, study.config.verdict.margin, error_rate)
    return warnings


def _few_seeds(seeds: list[int], error_rate: float) -> Iterator[str]:
    if len(seeds) < 2:
        return
    if min(seeds) == 1:
        yield (
            "With one pretraining seed, this study cannot decide between tokenizers, only between "
            "the models that it happens to train. List three or more under pretrain.seeds."
        )
    elif min(seeds) == 2:
        two, three = (_reach(len(seeds), count, error_rate) for count in (2, 3))
        if two > _NOTABLE_WIDENING * three:
            yield (
                "With two pretraining seeds, this study is unlikely to decide anything: the seeds' "
                f"part of each interval is about {two / three:.1f} times as wide as with three. "
                "List three or more under pretrain.seeds."
            )


def _reach(arms: int, seeds: int, error_rate: float) -> float:
    """In standard deviations of one seed."""
    term = Term(2 / seeds, pooled_freedom(arms, seeds - 1))
    if arms == 2:
        term = Term(term.variance, term.freedom, unpaired=Term(term.variance, 2 * term.freedom))
    return half_width([term], error_rate)


def _few_examples(sizes: list[int], margin: float, error_rate: float) -> Iterator[str]:
    variance = sum(100**2 * _DISAGREEMENT / max(size, 1) for size in sizes) / len(sizes) ** 2
    reach = half_width([Term(variance, sum(sizes) or 1)], error_rate)
    if reach > margin:
        yield (
            f"With {sum(sizes):,} test examples, intervals are unlikely to be narrower than "
            f"±{reach:.1f} points however many seeds are run. This study then cannot decide a "
            f"smaller gap, or call two arms equivalent within verdict.margin ({margin:g}). Add "
            "tasks or test examples."
        )
