"""How many seeds or test examples would settle an undecided pair, worked out from dev alone."""

import dataclasses
import math
from collections.abc import Iterator

from flaxtok.study.statistics.intervals import Comparison, Noise, Runs, Scope, estimate, minus
from flaxtok.study.statistics.seeds import Term, summed
from flaxtok.study.statistics.verdict import Verdict, compare

_MOST_SEEDS = 30
AFFORDABLE_SEEDS = 10
_EXAMPLE_FACTORS = (2, 3, 5, 10, 20, 50, 100)


@dataclasses.dataclass(frozen=True)
class Design:
    seeds: int
    """Pretraining seeds of each arm."""
    example_factor: int = 1
    """How many times today's size the test sets are."""


@dataclasses.dataclass(frozen=True)
class Remedy:
    dev_gap: float
    half_width: float
    """That of an interval which decides such a gap."""
    seeds_now: int
    design: Design | None
    """The least that gives it, or None if nothing within reason does."""


class Forecast:
    """A verdict's intervals under other designs. It reads no test score."""

    def __init__(self, verdict: Verdict):
        self._verdict = verdict
        self._has_dev = all(task.dev.size_ratio for task in verdict.tasks)
        self._on_dev = self._comparison([1.0] * len(verdict.tasks))
        self._at_test_size = self._comparison([task.dev.size_ratio or 1 for task in verdict.tasks])

    def remedy(self, first: str, second: str) -> Remedy | None:
        """None if an arm has one pretraining seed, or a task has no dev split of its own."""
        verdict, pair = self._verdict, (first, second)
        if not self._has_dev or verdict.scope(pair) < Scope.RECIPES:
            return None
        gap, seeds = self._on_dev.value(minus(*pair)), self._seeds(pair)
        noises = self._noises(pair)

        def reach(design: Design) -> float:
            return _projected(*noises, seeds, design).half_width(verdict.pair_error_rate)

        # Where dev expects today's design to decide its gap, the true gap is likely to be harder.
        # Half of the margin decides any.
        targets = max(abs(gap), verdict.margin - abs(gap)), verdict.margin, verdict.margin / 2
        today = reach(Design(seeds))
        target = next((one for one in targets if one < today), targets[-1])
        design = next((one for one in _designs(seeds) if reach(one) <= target), None)
        return Remedy(gap, target, seeds, design)

    def half_width(self, first: str, second: str, design: Design) -> float:
        pair = first, second
        noise = _projected(*self._noises(pair), self._seeds(pair), design)
        return noise.half_width(self._verdict.pair_error_rate)

    def _seeds(self, pair: tuple[str, str]) -> int:
        return min(len(task.dev.runs[arm]) for task in self._verdict.tasks for arm in pair)

    def _noises(self, pair: tuple[str, str]) -> tuple[Noise, Noise]:
        return self._on_dev.noise(minus(*pair)), self._at_test_size.noise(minus(*pair))

    def _comparison(self, size_ratios: list[float]) -> Comparison:
        verdict = self._verdict
        tasks = list(zip(verdict.tasks, size_ratios, strict=True))
        estimates = {
            arm: estimate([_resized(task.dev.runs[arm], ratio) for task, ratio in tasks])
            for arm in verdict.estimates
        }
        return compare(verdict.tasks, estimates, verdict.comparison.pretrainings)


def _designs(seeds: int) -> Iterator[Design]:
    """Seeds come first, since a user can always add them."""
    yield from (Design(count) for count in range(seeds + 1, _MOST_SEEDS + 1))
    for most in (AFFORDABLE_SEEDS, _MOST_SEEDS):
        for factor in _EXAMPLE_FACTORS:
            yield from (Design(count, factor) for count in range(seeds, max(seeds, most) + 1))


def _resized(runs: Runs, size_ratio: float) -> Runs:
    """With the resampled scores as far from the observed ones as test's size would put them."""
    return {
        seed: scores_FR[:, :1] + (scores_FR - scores_FR[:, :1]) * math.sqrt(size_ratio)
        for seed, scores_FR in runs.items()
    }


def _projected(on_dev: Noise, at_test_size: Noise, seeds: int, design: Design) -> Noise:
    """A run's luck on single examples shrinks with both more seeds and more examples."""
    spread = summed(on_dev.pretraining)
    luck = at_test_size.counted_twice / design.example_factor
    variance = (max(0.0, spread.variance - on_dev.counted_twice) + luck) * seeds / design.seeds
    freedom = spread.freedom * (design.seeds - 1) / (seeds - 1)
    examples = at_test_size.examples
    from_examples = Term(
        examples.variance / design.example_factor, examples.freedom * design.example_factor
    )
    return Noise([Term(variance, freedom)], [], from_examples, 0.0)
