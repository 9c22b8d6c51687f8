"""An arm's mean score, and intervals that allow for both seeds and test examples.

Runs and test examples are crossed, so the variance of a difference between arms has three terms:
the spread between seeds, plus the spread over resampled test sets, minus the part that is in both
(a run's luck on single examples). A plain bootstrap over seeds and examples counts that part more
than once, and with few seeds is too narrow all the same, because it takes their spread as known.
Here each term carries its degrees of freedom into a t interval.
"""

import collections
import dataclasses
import enum
import math
import statistics
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from flaxtok.study.statistics.resampling import RESAMPLES
from flaxtok.study.statistics.seeds import Deviations, SeedPool, Term, half_width, summed

SCALE = 100.0
"""The points between the lowest score and the highest."""

Runs = Mapping[int, np.ndarray]
"""One arm on one task: by pretraining seed, the scores [F, R] of its fine-tunings."""
Weights = Mapping[str, float]
"""A difference between arms, or between means of arms, as each arm's part in it."""


class Scope(enum.IntEnum):
    """What an interval generalizes to, which depends on which seeds were varied."""

    FINETUNED_MODELS = 0
    CHECKPOINTS = 1
    RECIPES = 2


class SeedSet(NamedTuple):
    """Names the seeds behind some deviations. Arms with equal sets are paired."""

    pretraining: tuple[int, ...]
    task: int | None = None
    finetunings: int = 0
    """The last two are given for the fine-tunings of a single pretraining."""


@dataclasses.dataclass(frozen=True)
class Estimate:
    scores_R: np.ndarray
    deviations: dict[SeedSet, Deviations]
    """Independent of each other."""
    scope: Scope

    @property
    def mean(self) -> float:
        return float(self.scores_R[0])


@dataclasses.dataclass(frozen=True)
class Interval:
    value: float
    low: float
    high: float

    @property
    def excludes_zero(self) -> bool:
        return self.low > 0 or self.high < 0

    @property
    def half_width(self) -> float:
        """The longer side, since the other may end where the scale does."""
        return max(self.high - self.value, self.value - self.low)

    def __neg__(self) -> "Interval":
        return Interval(-self.value, -self.high, -self.low)


def on_scale(value: float, low: float, high: float) -> Interval:
    """Only a negative correlation can take a difference beyond the scale."""
    limit = max(SCALE, abs(value))
    return Interval(value, max(low, -limit), min(high, limit))


def mean_scores_R(runs: Runs) -> np.ndarray:
    """Each pretraining seed weighs the same, however many of its fine-tunings finished."""
    return np.mean([scores_FR.mean(axis=0) for scores_FR in runs.values()], axis=0)


def estimate(tasks: Sequence[Runs]) -> Estimate:
    """One arm's mean over tasks.

    The spread between pretraining seeds already holds the noise of the fine-tunings under them.
    A seed's deviations are added over tasks before squaring, since they are correlated.
    """
    by_seed: dict[int, np.ndarray] = {}
    found: dict[SeedSet, Deviations] = {}
    freedoms, scope = [], Scope.RECIPES
    for place, runs in enumerate(tasks):
        first_seed_FR = next(iter(runs.values()))
        if len(runs) > 1:
            means = np.stack([scores_FR.mean(axis=0) for scores_FR in runs.values()])
            for seed, deviation_R in zip(runs, _deviations(means) / len(tasks), strict=True):
                by_seed[seed] = by_seed.get(seed, 0) + deviation_R
            freedoms.append(len(runs) - 1)
        elif (count := len(first_seed_FR)) > 1:
            rows_FR = _deviations(first_seed_FR) / len(tasks)
            found[SeedSet(tuple(runs), place, count)] = Deviations(rows_FR, count - 1)
            scope = min(scope, Scope.CHECKPOINTS)
        else:
            scope = Scope.FINETUNED_MODELS
    if seeds := tuple(sorted(by_seed)):
        # Failed cells leave tasks with unequal numbers of seeds.
        freedom = statistics.harmonic_mean(freedoms)
        found[SeedSet(seeds)] = Deviations(np.stack([by_seed[seed] for seed in seeds]), freedom)
    return Estimate(np.mean([mean_scores_R(runs) for runs in tasks], axis=0), found, scope)


def _deviations(scores_FR: np.ndarray) -> np.ndarray:
    """Scaled so that their squares add up to the variance of the mean."""
    count = len(scores_FR)
    return (scores_FR - scores_FR.mean(axis=0)) / np.sqrt(count * (count - 1))


@dataclasses.dataclass(frozen=True)
class Noise:
    """The variances of a difference."""

    pretraining: list[Term]
    """Each holds the noise of the fine-tunings under those pretrainings."""
    finetuning: list[Term]
    """Where there is one pretraining."""
    examples: Term
    counted_twice: float
    """The part of the seeds' terms that resampling finds as well. `examples` is without it."""

    def half_width(self, error_rate: float) -> float:
        # Seeds that happen to agree must not hide the luck that resampling shows them to have.
        unseen = max(0.0, self.counted_twice - summed(self.pretraining + self.finetuning).variance)
        examples = Term(self.examples.variance + unseen, self.examples.freedom)
        # Each kind gets its own t quantile (Banerjee 1961). Pooled degrees of freedom would be
        # too many, and the interval too narrow, whenever a few seeds happened to agree.
        kinds = self.pretraining, self.finetuning, [examples]
        return math.hypot(*(half_width(terms, error_rate) for terms in kinds))


class Comparison:
    """Arms on the same tasks, whose test sets have at least `blocks` independent parts.

    Resampling is taken to give the difference of two arms a variance of `least_variance` or more.
    """

    def __init__(
        self,
        estimates: Mapping[str, Estimate],
        blocks: int,
        pretrainings: Mapping[str, Hashable] | None = None,
        least_variance: float = 0.0,
    ):
        self._least_variance = least_variance
        self.estimates, self.pretrainings = estimates, pretrainings or {}
        self._example_freedom = 1 / (1 / max(blocks - 1, 1) + 1 / RESAMPLES)
        by_seeds: dict[SeedSet, dict[str, Deviations]] = collections.defaultdict(dict)
        for arm, found in estimates.items():
            for seeds, deviations in found.deviations.items():
                by_seeds[seeds][arm] = deviations
        self._pools = {seeds: SeedPool(arms, self.pretrainings) for seeds, arms in by_seeds.items()}

    def value(self, weights: Weights) -> float:
        return round(float(self._scores_R(weights)[0]), 9)

    def noise(self, weights: Weights) -> Noise:
        by_seeds: dict[SeedSet, dict[str, float]] = collections.defaultdict(dict)
        for arm, weight in weights.items():
            for seeds in self.estimates[arm].deviations:
                by_seeds[seeds][arm] = weight
        pretraining: list[Term] = []
        finetuning: list[Term] = []
        counted_twice = 0.0
        for seeds, part in by_seeds.items():
            pool = self._pools[seeds]
            (pretraining if seeds.task is None else finetuning).append(pool.term(part))
            counted_twice += float(pool.deviations_SR(part)[:, 1:].var(axis=1, ddof=1).sum())
        least = self._least_variance * sum(weight**2 for weight in weights.values()) / 2
        resampled = max(least, float(self._scores_R(weights)[1:].var(ddof=1)))
        examples = Term(max(0.0, resampled - counted_twice), self._example_freedom)
        return Noise(pretraining, finetuning, examples, counted_twice)

    def interval(self, weights: Weights, error_rate: float) -> Interval:
        value, reach = self.value(weights), self.noise(weights).half_width(error_rate)
        return on_scale(value, value - reach, value + reach)

    def _scores_R(self, weights: Weights) -> np.ndarray:
        return np.sum([weight * self.estimates[arm].scores_R for arm, weight in weights.items()], 0)


def minus(first: str, second: str) -> Weights:
    return {first: 1, second: -1}
