"""Tests across datasets (Demšar 2006): Friedman, then Wilcoxon with Holm's correction."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence

import numpy as np
from scipy import stats

FEWEST_CORPORA = 6
"""With fewer, an arm that wins everywhere still cannot reach p < 0.05."""


@dataclasses.dataclass(frozen=True)
class PairTest:
    first: str
    second: str
    wins: int
    ties: int
    losses: int
    p: float
    holm_p: float


@dataclasses.dataclass(frozen=True)
class RankTests:
    corpora: int
    mean_ranks: dict[str, float]
    friedman_p: float | None
    """None for two arms, where the Wilcoxon test is the whole answer."""
    pairs: list[PairTest]


def rank_tests(scores: Mapping[str, Sequence[float]], corpora: Sequence[str]) -> RankTests | None:
    """`scores` has each arm's score on each task, and `corpora` each task's source.

    Tasks of one corpus are averaged first, as they are not independent evidence.
    """
    arms, sources = list(scores), list(dict.fromkeys(corpora))
    if len(arms) < 2 or len(sources) < FEWEST_CORPORA:
        return None
    by_task = np.array([scores[arm] for arm in arms])
    means = [by_task[:, np.equal(corpora, source)].mean(axis=1) for source in sources]
    # Rounded, so that equal scores and equal gaps tie although their last bits differ.
    table = np.round(means, 9).T
    pairs = list(itertools.combinations(range(len(arms)), 2))
    gaps = [np.round(table[first] - table[second], 9) for first, second in pairs]
    p_values = [_wilcoxon(gap) for gap in gaps]
    tests = [
        PairTest(arms[i], arms[j], *_wins_ties_losses(gap), p, corrected)
        for (i, j), gap, p, corrected in zip(pairs, gaps, p_values, holm(p_values), strict=True)
    ]
    mean_ranks = stats.rankdata(-table, axis=0).mean(axis=1).tolist()
    return RankTests(
        len(sources), dict(zip(arms, mean_ranks, strict=True)), _friedman(table), tests
    )


def holm(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values)
    scaled = np.asarray(p_values)[order] * np.arange(len(order), 0, -1)
    return np.minimum(np.maximum.accumulate(scaled), 1)[np.argsort(order)].tolist()


def _friedman(table: np.ndarray) -> float | None:
    if len(table) < 3:
        return None
    return float(stats.friedmanchisquare(*table).pvalue) if np.ptp(table, axis=0).any() else 1.0


def _wilcoxon(gaps: np.ndarray) -> float:
    """Two-sided. Ties between the arms are dropped first, which lets SciPy use its exact test."""
    return float(stats.wilcoxon(gaps[gaps != 0]).pvalue) if gaps.any() else 1.0


def _wins_ties_losses(gaps: np.ndarray) -> tuple[int, int, int]:
    return int(np.sum(gaps > 0)), int(np.sum(gaps == 0)), int(np.sum(gaps < 0))
