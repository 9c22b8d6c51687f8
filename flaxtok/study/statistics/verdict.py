"""Which arms differ, which are as good as each other, and which the study cannot tell apart."""

import dataclasses
import itertools
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Literal

import numpy as np

from flaxtok.study.spec.config import VerdictConfig
from flaxtok.study.statistics.intervals import (
    Comparison,
    Estimate,
    Interval,
    Runs,
    Scope,
    estimate,
    mean_scores_R,
    minus,
    on_scale,
)

ERROR_RATE = 0.05
_FLOOR_STANDARD_ERRORS = 2

Outcome = Literal["better", "equivalent", "undecided"]


@dataclasses.dataclass(frozen=True)
class DevScores:
    """Observed and resampled. They make the choices that test labels must not."""

    runs: Mapping[str, Runs]
    floors_R: dict[str, np.ndarray]
    size_ratio: float | None = 1.0
    """Dev's examples for each of test's. None if dev is only a copy of another split."""


@dataclasses.dataclass(frozen=True)
class TaskScores:
    """One task's test scores, observed and resampled."""

    name: str
    corpus: str
    blocks: int
    runs: Mapping[str, Runs]
    """The contenders that have a score, by name."""
    dev: DevScores
    least_variance: float = 0.0
    """What the test examples give a difference, even if no resample shows it."""


@dataclasses.dataclass(frozen=True)
class UnclearedFloor:
    """The highest floor that a task's best arm did not clear, with the dev scores of both."""

    name: str
    score: float
    best_arm_score: float


@dataclasses.dataclass(frozen=True)
class Verdict:
    tasks: list[TaskScores]
    """The tasks that count."""
    at_floor: dict[str, UnclearedFloor]
    comparison: Comparison
    gaps: dict[tuple[str, str], Interval]
    """Higher minus lower mean for each pair, with simultaneous (Bonferroni) intervals."""
    margin: float
    baseline: str | None
    """If there is one, every pair holds it."""

    @property
    def estimates(self) -> Mapping[str, Estimate]:
        """The arms compared, highest mean first."""
        return self.comparison.estimates

    @property
    def pair_error_rate(self) -> float:
        return ERROR_RATE / max(len(self.gaps), 1)

    def scope(self, arms: Sequence[str] = ()) -> Scope:
        """Of a comparison of these arms, or of all."""
        scopes = (self.estimates[arm].scope for arm in arms or self.estimates)
        return min(scopes, default=Scope.RECIPES)

    def is_tested(self, first: str, second: str) -> bool:
        return (first, second) in self.gaps or (second, first) in self.gaps

    def gap(self, first: str, second: str) -> Interval:
        """For any two arms. Two that were each compared with the baseline are linked by it."""
        if (first, second) in self.gaps:
            return self.gaps[first, second]
        if (second, first) in self.gaps:
            return -self.gaps[second, first]
        assert self.baseline
        one, other = self.gap(first, self.baseline), self.gap(second, self.baseline)
        return on_scale(one.value - other.value, one.low - other.high, one.high - other.low)

    def outcome(self, first: str, second: str) -> Outcome:
        """`better` is said of whichever has the higher mean."""
        return outcome(self.gap(first, second), self.margin)

    def beats(self, first: str, second: str) -> bool:
        if first == second:
            return False
        gap = self.gap(first, second)
        return gap.value > 0 and outcome(gap, self.margin) == "better"

    @property
    def detected(self) -> list[tuple[str, str]]:
        """The (better, worse) pairs."""
        return [pair for pair in self.gaps if self.outcome(*pair) == "better"]

    @property
    def winner(self) -> str | None:
        """The arm that is better than every other."""
        if not self.gaps:
            return None
        best, *others = self.estimates
        return best if all(self.beats(best, other) for other in others) else None

    def on_task(self, task: TaskScores) -> Comparison:
        estimates = {arm: estimate([task.runs[arm]]) for arm in self.estimates}
        return compare([task], estimates, self.comparison.pretrainings)


def compare(
    tasks: Sequence[TaskScores],
    estimates: Mapping[str, Estimate],
    pretrainings: Mapping[str, Hashable] | None = None,
) -> Comparison:
    """Of arms' means over these tasks."""
    blocks = min((task.blocks for task in tasks), default=0)
    least_variance = sum(task.least_variance / len(tasks) ** 2 for task in tasks)
    return Comparison(estimates, blocks, pretrainings, least_variance)


def outcome(gap: Interval, margin: float) -> Outcome:
    if -margin <= gap.low and gap.high <= margin:
        return "equivalent"
    return "better" if gap.excludes_zero else "undecided"


def judge(
    tasks: Sequence[TaskScores],
    config: VerdictConfig | None = None,
    pretrainings: Mapping[str, Hashable] | None = None,
    references: Collection[str] = (),
) -> Verdict:
    """Compare the arms on their mean score over the tasks on which one cleared the floors.

    Arms with one value in `pretrainings` fine-tune the same models. A baseline that has no scores
    is passed over. `references` have no say in the tasks on which the other arms are compared.
    """
    config = config or VerdictConfig()
    scored = list(dict.fromkeys(arm for task in tasks for arm in task.runs))
    candidates = [arm for arm in scored if arm not in references]
    deciding = candidates if len(candidates) > 1 else scored
    at_floor = {
        task.name: floor for task in tasks if (floor := _uncleared_floor(task.dev, deciding))
    }
    counted = _shared_tasks([task for task in tasks if task.name not in at_floor], deciding)
    arms = [arm for arm in scored if counted and all(arm in task.runs for task in counted)]
    estimates = {arm: estimate([task.runs[arm] for task in counted]) for arm in arms}
    ranked = sorted(arms, key=lambda arm: -estimates[arm].mean)
    comparison = compare(counted, {arm: estimates[arm] for arm in ranked}, pretrainings)
    baseline = config.baseline if config.baseline in arms else None
    pairs = [pair for pair in itertools.combinations(ranked, 2) if baseline in (None, *pair)]
    gaps = {pair: comparison.interval(minus(*pair), ERROR_RATE / len(pairs)) for pair in pairs}
    return Verdict(counted, at_floor, comparison, gaps, config.margin, baseline)


def _uncleared_floor(dev: DevScores, arms: Sequence[str]) -> UnclearedFloor | None:
    """None if any arm clears every floor: an arm that fails a task is a result, not a reason to
    drop it. The spread between seeds is left out of the test, since the verdict uses it again.
    """
    floors = sorted(dev.floors_R.items(), key=lambda floor: -floor[1][0])
    means = [mean_scores_R(dev.runs[arm]) for arm in arms if arm in dev.runs]
    by_arm = [
        [
            UnclearedFloor(name, float(floor_R[0]), float(arm_R[0]))
            for name, floor_R in floors
            if not _is_clear(arm_R - floor_R)
        ]
        for arm_R in sorted(means, key=lambda arm_R: -arm_R[0])
    ]
    return by_arm[0][0] if by_arm and all(by_arm) else None


def _is_clear(lead_R: np.ndarray) -> bool:
    return bool(lead_R[0] > _FLOOR_STANDARD_ERRORS * lead_R[1:].std() + 1e-9)


def _shared_tasks(tasks: list[TaskScores], arms: Sequence[str]) -> list[TaskScores]:
    """The tasks of the largest table found in which every arm has every task.

    It looks at which cells finished, never at their scores.
    """
    arms = [arm for arm in arms if any(arm in task.runs for task in tasks)]
    done = {arm: frozenset(task.name for task in tasks if arm in task.runs) for arm in arms}
    distinct = list(dict.fromkeys(done.values()))
    if not distinct:
        return []
    choices = [frozenset.intersection(*distinct)]
    choices += [a & b for a, b in itertools.combinations_with_replacement(distinct, 2)]

    def table_size(names: frozenset[str]) -> tuple[bool, int, int]:
        """Having two arms to compare counts first, then the number of cells, then that of arms."""
        arm_count = sum(names <= finished for finished in done.values())
        return arm_count > 1, arm_count * len(names), arm_count

    names = max((choice for choice in choices if choice), key=table_size)
    return [task for task in tasks if task.name in names]
