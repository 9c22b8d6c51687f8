"""The arms in order of their mean out-of-fold score, and how far that order can be trusted.

Arrays end in axis letters: A arms, and R for the pool as it is followed by its resampled copies.
"""

import collections
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import special

from flaxtok.finetuning import scoring
from flaxtok.finetuning.kinds import KINDS
from flaxtok.study.screening.folds import Pool
from flaxtok.study.statistics.resampling import Resampler

_ERROR_RATE = 0.05
_FLOOR_STANDARD_ERRORS = 2
# Each example also trains the other folds' models, which resampling the predictions cannot see.
# Without this factor, benchmarks/screen_false_alarms.py finds up to 14% of false alarms.
_VARIANCE_FACTOR = 2


@dataclasses.dataclass(frozen=True)
class Ranking:
    means: dict[str, float]
    """Highest first. Equals keep the study's order."""
    half_widths: dict[tuple[str, str], float]
    """Of the gap between any two arms. The 95% intervals of all pairs hold together."""
    at_floor: list[str]
    """The tasks on which no arm is clearly above what can be had without reading the text."""

    def gap(self, first: str, second: str) -> tuple[float, float, float]:
        """`first` minus `second`, and the ends of its interval."""
        gap, half_width = self.means[first] - self.means[second], self.half_widths[first, second]
        return gap, max(gap - half_width, -100.0), min(gap + half_width, 100.0)

    def is_clearly_above(self, first: str, second: str) -> bool:
        return round(self.gap(first, second)[1], 9) > 0

    def places(self, arm: str) -> tuple[int, int]:
        """The best and the worst rank that the intervals leave open."""
        above = sum(self.is_clearly_above(other, arm) for other in self.means)
        below = sum(self.is_clearly_above(arm, other) for other in self.means)
        return 1 + above, len(self.means) - below


def rank(
    pools: Mapping[str, Pool], arms: Sequence[str], predictions: Callable[[str, str], list[Any]]
) -> Ranking:
    """`predictions` gives an arm's out-of-fold predictions on a task."""
    by_corpus = collections.defaultdict(list)
    for task, pool in pools.items():
        by_corpus[pool.data.corpus or task].append(task)
    scores_AR, at_floor, blocks = {}, set(), []
    for seed, (_, tasks) in enumerate(sorted(by_corpus.items())):
        # Tasks on the same texts rise and fall together, and so are resampled together.
        resampler = Resampler([unit for task in tasks for unit in pools[task].units_N], seed)
        for task in tasks:
            data, copies = pools[task].data, resampler.split(pools[task].units_N)
            tallies = (scoring.tally(data, "dev", predictions(arm, task)) for arm in arms)
            scores_AR[task] = np.stack(
                [scoring.score_totals(data, copies.totals_RK(tally)) for tally in tallies]
            )
            floors = KINDS[data.kind].floors(data, "dev").values()
            floors_R = [floor.score_totals(copies.totals_RK(floor.tally_NK)) for floor in floors]
            if not np.all([_is_clear_A(scores_AR[task] - one) for one in floors_R], axis=0).any():
                at_floor.add(task)
            blocks.append(copies.blocks)
    means_AR = np.mean([scores_AR[task] for task in pools], axis=0)
    half_widths_AA = _half_widths_AA(means_AR, min(blocks))
    order = np.argsort(-means_AR[:, 0].round(9), kind="stable")
    return Ranking(
        means={arms[place]: float(means_AR[place, 0]) for place in order},
        half_widths={(arms[a], arms[b]): float(w) for (a, b), w in np.ndenumerate(half_widths_AA)},
        at_floor=[task for task in pools if task in at_floor],
    )


def _is_clear_A(leads_AR: np.ndarray) -> np.ndarray:
    errors_A = np.sqrt(_VARIANCE_FACTOR * leads_AR[:, 1:].var(axis=1))
    return leads_AR[:, 0] > _FLOOR_STANDARD_ERRORS * errors_A + 1e-9


def _half_widths_AA(means_AR: np.ndarray, blocks: int) -> np.ndarray:
    """Bonferroni's correction counts arms with the very same predictions once."""
    distinct = len(np.unique(means_AR, axis=0))
    pairs = max(1, distinct * (distinct - 1) // 2)
    quantile = special.stdtrit(max(1, blocks - 1), 1 - _ERROR_RATE / pairs / 2)
    variances_AA = np.stack([(means_AR - one_R)[:, 1:].var(axis=1, ddof=1) for one_R in means_AR])
    return quantile * np.sqrt(_VARIANCE_FACTOR * variances_AA)
