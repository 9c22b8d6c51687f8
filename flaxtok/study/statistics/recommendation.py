"""The arm to use: the cheapest to serve of those that were not found worse."""

import dataclasses
from collections.abc import Sequence
from typing import Literal

from flaxtok.study.statistics.verdict import Verdict

Criterion = Literal["cost", "score", "order"]


@dataclasses.dataclass(frozen=True)
class ServingCost:
    tokens_per_word: float
    parameters: int | None = None
    parameters_per_token: int | None = None
    """Those outside the word table, of which a token reads only one row."""


@dataclasses.dataclass(frozen=True)
class Candidate:
    name: str
    cost: ServingCost | None = None
    has_diverged: bool = False


@dataclasses.dataclass(frozen=True)
class Recommendation:
    arm: str
    shortlist: list[str]
    """The arms that it was chosen from, in order of preference."""
    criterion: Criterion
    """What ordered the shortlist: the first of these that is known for all of its arms."""
    rivals: list[str]
    """The other candidates that it was compared with, by how much better each could be."""
    could_lose: float | None
    """In points, against the first rival. None without one."""
    too_noisy: list[str]
    """Passed over, since they trail and only their own seeds keep that from being decided."""


def recommend(verdict: Verdict, candidates: Sequence[Candidate]) -> Recommendation:
    """Candidates without scores are passed over, unless none has any."""
    scored = [one for one in candidates if one.name in verdict.estimates]
    shortlist = _not_worse(verdict, scored) if scored else list(candidates)
    # A diverged seed widens an arm's intervals so far that it is never found worse.
    shortlist = [one for one in shortlist if not one.has_diverged] or shortlist
    too_noisy = _behind_in_own_noise(verdict, [one.name for one in shortlist]) if scored else []
    shortlist = [one for one in shortlist if one.name not in too_noisy]
    criterion: Criterion = "order"
    if scored:
        criterion = "score"
        shortlist.sort(key=lambda one: -verdict.estimates[one.name].mean)
    if len(costs := {one.name: one.cost for one in shortlist if one.cost}) == len(shortlist):
        criterion = "cost"
        has_sizes = all(cost.parameters_per_token for cost in costs.values())
        shortlist.sort(key=lambda one: _expense(costs[one.name], has_sizes))
    arm = shortlist[0].name
    losses = {one.name: verdict.gap(one.name, arm).high for one in scored if one.name != arm}
    return Recommendation(
        arm,
        [one.name for one in shortlist],
        criterion,
        sorted(losses, key=lambda rival: -losses[rival]),
        max(0.0, *losses.values()) if losses else None,
        too_noisy,
    )


def _not_worse(verdict: Verdict, arms: list[Candidate]) -> list[Candidate]:
    kept = [one for one in arms if not any(verdict.beats(other.name, one.name) for other in arms)]
    if baseline := verdict.baseline:
        # Only a pair with the baseline is tested, so most arms are "not worse" for want of a test.
        means = {one.name: verdict.estimates[one.name].mean for one in kept}
        proven = [arm for arm in means if verdict.beats(arm, baseline)] or list(means)
        best = max(proven, key=means.__getitem__)
        kept = [one for one in kept if one.name in proven or means[one.name] >= means[best]]
        return [one for one in kept if not _trails_untested(verdict, one.name, best)]
    return kept


def _behind_in_own_noise(verdict: Verdict, arms: list[str]) -> list[str]:
    """An arm with a lost or a stalled seed has intervals so wide that it is never found worse."""
    best = max(arms, key=lambda arm: verdict.estimates[arm].mean)
    found = []
    for arm in arms:
        reaches = [gap.half_width for pair, gap in verdict.gaps.items() if arm not in pair]
        behind = verdict.estimates[best].mean - verdict.estimates[arm].mean
        if reaches and behind > max(verdict.margin, *reaches):
            found.append(arm)
    return found


def _trails_untested(verdict: Verdict, arm: str, best: str) -> bool:
    behind = verdict.estimates[best].mean - verdict.estimates[arm].mean
    return behind > verdict.margin and not verdict.is_tested(arm, best)


def _expense(cost: ServingCost, has_sizes: bool) -> tuple[float, int]:
    """The arithmetic that a word takes, and then the memory."""
    if not has_sizes:
        return cost.tokens_per_word, 0
    return cost.tokens_per_word * (cost.parameters_per_token or 0), cost.parameters or 0
