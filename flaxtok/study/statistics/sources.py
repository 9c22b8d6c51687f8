"""Where the variance of a difference comes from: test examples, or either kind of seed."""

import dataclasses
import statistics
from collections.abc import Sequence

import numpy as np

from flaxtok.study.statistics.intervals import Runs, Scope, estimate, minus
from flaxtok.study.statistics.verdict import TaskScores, compare


@dataclasses.dataclass(frozen=True)
class Sources:
    """Variances, in squared points. One is None if the study has too few seeds to measure it."""

    examples: float
    seeds: float | None
    """Of both kinds."""
    finetuning: float | None
    pretraining: float | None
    seeds_unpaired: float | None
    """What `seeds` would be if the arms were not compared seed by seed."""


def split_variance(tasks: Sequence[TaskScores], pairs: Sequence[tuple[str, str]]) -> Sources:
    """Of a pair's difference in the mean over these tasks, averaged over the pairs."""
    arms = dict.fromkeys(arm for pair in pairs for arm in pair)
    estimates = {arm: estimate([task.runs[arm] for task in tasks]) for arm in arms}
    examples, seeds, unpaired, within = [], [], [], []
    for pair in pairs:
        # Each pair by itself, since pooling over arms errs on the wide side.
        comparison = compare(tasks, {arm: estimates[arm] for arm in pair})
        noise = comparison.noise(minus(*pair))
        examples.append(noise.examples.variance)
        seeds.append(sum(term.variance for term in noise.pretraining + noise.finetuning))
        apart = [one.rows_SR[:, 0] for arm in pair for one in estimates[arm].deviations.values()]
        unpaired.append(sum(float(np.sum(row_S**2)) for row_S in apart))
        within += [_finetuning_variance(*(task.runs[arm] for arm in pair)) for task in tasks]
    scope = min(one.scope for one in estimates.values())
    if scope == Scope.FINETUNED_MODELS:
        return Sources(statistics.fmean(examples), None, None, None, None)
    total, finetuning, pretraining = statistics.fmean(seeds), None, None
    if scope == Scope.CHECKPOINTS:
        finetuning = total
    elif len(known := [one for one in within if one is not None]) == len(within):
        finetuning = min(total, statistics.fmean(known) / len(tasks))
        pretraining = total - finetuning
    return Sources(
        statistics.fmean(examples), total, finetuning, pretraining, statistics.fmean(unpaired)
    )


def _finetuning_variance(first: Runs, second: Runs) -> float | None:
    """Of a difference on one task. None unless some pretraining was fine-tuned more than once."""
    if _layout(first) == _layout(second):
        parts = [[first[seed][:, 0] - second[seed][:, 0] for seed in first]]
    else:
        parts = [[scores_FR[:, 0] for scores_FR in runs.values()] for runs in (first, second)]
    variance = 0.0
    for by_seed in parts:
        spreads = [float(scores_F.var(ddof=1)) for scores_F in by_seed if len(scores_F) > 1]
        if not spreads:
            return None
        share = sum(1 / len(scores_F) for scores_F in by_seed) / len(by_seed) ** 2
        variance += statistics.fmean(spreads) * share
    return variance


def _layout(runs: Runs) -> dict[int, int]:
    return {seed: len(scores_FR) for seed, scores_FR in runs.items()}
