"""How much the seeds move a difference between arms.

Arms that ran with the same seeds are compared seed by seed, so luck that they share cancels. A few
seeds measure their own spread badly, so these arms also pool it, as in a randomized block design.
"""

import dataclasses
from collections.abc import Hashable, Mapping, Sequence

import numpy as np
from scipy import special

# An arm may be noisier than the rest without showing it, and a larger pool would hide it too well.
_MOST_ARMS_POOLED = 6
_OUTLIER_RATE = 0.01
_MOST_FREEDOM_TO_HEDGE = 2


@dataclasses.dataclass(frozen=True)
class Deviations:
    """One arm's seeds about their mean, scaled so that the squares add up to its variance."""

    rows_SR: np.ndarray
    freedom: float


@dataclasses.dataclass(frozen=True)
class Term:
    """A variance, and the degrees of freedom with which it is known."""

    variance: float
    freedom: float
    unpaired: "Term | None" = None
    """A second estimate, given where pairing leaves so little freedom that it may not pay."""


class SeedPool:
    """Arms with the same seeds. Those with one value in `pretrainings` fine-tune the same model."""

    def __init__(self, arms: Mapping[str, Deviations], pretrainings: Mapping[str, Hashable]):
        self._arms = arms
        self._pooled = _without_outliers({name: one.rows_SR[:, 0] for name, one in arms.items()})
        models = len({pretrainings.get(name, name) for name in self._pooled})
        freedom = min(arms[name].freedom for name in self._pooled)
        self._freedom = pooled_freedom(models if models > 1 else len(self._pooled), freedom)
        squares = _residual_squares(self._pooled).sum()
        self._variance = float(squares / max(len(self._pooled) - 1, 1))

    def deviations_SR(self, weights: Mapping[str, float]) -> np.ndarray:
        """Of a weighted sum of some of these arms."""
        return np.sum([weight * self._arms[name].rows_SR for name, weight in weights.items()], 0)

    def term(self, weights: Mapping[str, float]) -> Term:
        own = float(np.sum(self.deviations_SR(weights)[:, 0] ** 2))
        freedom = min(self._arms[name].freedom for name in weights)
        # Unless the weights cancel, the luck that the arms share stays in the sum.
        if abs(sum(weights.values())) > 1e-9 or not weights.keys() <= self._pooled.keys():
            return Term(own, freedom)
        size = sum(weight**2 for weight in weights.values())
        if len(self._arms) == 2 and freedom <= _MOST_FREEDOM_TO_HEDGE:
            apart = float(np.mean([np.sum(row_S**2) for row_S in self._pooled.values()]))
            return Term(own, freedom, Term(size * apart, 2 * freedom))
        # Quiet arms must not vouch for noisy ones.
        return Term(max(own, size * self._variance), self._freedom)


def pooled_freedom(arms: int, freedom_of_one: float) -> float:
    return (min(arms, _MOST_ARMS_POOLED) - 1) * freedom_of_one


def half_width(terms: Sequence[Term], error_rate: float) -> float:
    """Of a t interval on the sum of independent terms (Satterthwaite 1946)."""
    if len(terms) == 1 and terms[0].unpaired:
        # Either holds, so the narrower does if each is allowed half of the errors.
        both = dataclasses.replace(terms[0], unpaired=None), terms[0].unpaired
        return min(half_width([term], error_rate / 2) for term in both)
    total = summed(terms)
    return float(special.stdtrit(total.freedom, 1 - error_rate / 2) * np.sqrt(total.variance))


def summed(terms: Sequence[Term]) -> Term:
    variance = sum(term.variance for term in terms)
    if variance == 0:
        return Term(0.0, sum(term.freedom for term in terms) or 1)
    return Term(variance, 1 / sum((t.variance / variance) ** 2 / t.freedom for t in terms))


def _without_outliers(arms: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """An arm that is plainly noisier, as after a diverged seed, would widen every interval."""
    arms = dict(arms)
    while (count := len(arms)) > 2:
        squares_A = _residual_squares(arms)
        noisiest = list(arms)[squares_A.argmax()]
        own = squares_A.max() * count / (count - 1)
        others = max(squares_A.sum() - own, 1e-18) / (count - 2)
        freedom = len(arms[noisiest]) - 1
        if special.fdtrc(freedom, (count - 2) * freedom, own / others) > _OUTLIER_RATE / count:
            break
        del arms[noisiest]
    return arms


def _residual_squares(arms: Mapping[str, np.ndarray]) -> np.ndarray:
    """For each arm, once the luck that all of them share with a seed is taken out."""
    rows_AS = np.stack(list(arms.values()))
    return np.sum((rows_AS - rows_AS.mean(axis=0)) ** 2, axis=1)
