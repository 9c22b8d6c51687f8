"""The effect of each setting that a study varies, averaged over its other settings."""

import collections
import dataclasses
import json
from collections.abc import Mapping
from typing import Any

from flaxtok.config import RawSettings
from flaxtok.study.statistics.intervals import Interval
from flaxtok.study.statistics.verdict import ERROR_RATE, Verdict

_FEWEST_POINTS_OF_A_CURVE = 3


@dataclasses.dataclass(frozen=True)
class Level:
    value: Any
    mean: float
    effect: Interval | None
    """Its mean minus that of the level to compare with, which itself has none."""


@dataclasses.dataclass(frozen=True)
class Factor:
    key: str
    tied_keys: list[str]
    """Settings that change with it, so that the effect may be theirs."""
    levels: list[Level]
    combinations: int
    """How many combinations of the other settings were run at every level."""

    @property
    def is_curve(self) -> bool:
        is_numeric = all(_is_number(level.value) for level in self.levels)
        return is_numeric and len(self.levels) >= _FEWEST_POINTS_OF_A_CURVE


def factor_effects(
    verdict: Verdict, settings: Mapping[str, RawSettings], origin: str | None = None
) -> list[Factor]:
    """`settings` has the same dotted keys for each arm. A factor's intervals hold together.

    Effects are from the values of the arm `origin`, or else from the first. A factor is left out if
    it adds nothing to the table of pairs.
    """
    keys = next(iter(settings.values()), {})
    columns = {
        key: {arm: json.dumps(own[key], sort_keys=True) for arm, own in settings.items()}
        for key in keys
    }
    columns = {key: column for key, column in columns.items() if len(set(column.values())) > 1}
    factors: list[Factor] = []
    for key in columns:
        is_shown = any(key in factor.tied_keys for factor in factors)
        factor = None if is_shown else _factor(verdict, key, columns, origin)
        if factor and (factor.combinations > 1 or factor.is_curve):
            factors.append(factor)
    return factors


def _factor(
    verdict: Verdict, key: str, columns: dict[str, dict[str, str]], origin_arm: str | None
) -> Factor | None:
    column = columns[key]
    levels = list(dict.fromkeys(column.values()))
    if all(_is_number(json.loads(level)) for level in levels):
        levels.sort(key=json.loads)
    tied = [other for other in columns if other != key and _decides(column, columns[other])]
    held = [columns[other] for other in columns if other not in (key, *tied)]
    by_others: dict[tuple[str, ...], dict[str, str]] = collections.defaultdict(dict)
    for arm in column:
        if arm in verdict.estimates:
            by_others[tuple(other[arm] for other in held)].setdefault(column[arm], arm)
    # A level that lacked some combination would be averaged over easier or harder ones.
    complete = [arms for arms in by_others.values() if len(arms) == len(levels)]
    if not complete:
        return None
    shares = {level: {arms[level]: 1 / len(complete) for arms in complete} for level in levels}
    origin = column.get(origin_arm or "", levels[0])
    less_origin = {arm: -share for arm, share in shares[origin].items()}
    comparison, error_rate = verdict.comparison, ERROR_RATE / (len(levels) - 1)
    found = [
        Level(
            json.loads(level),
            comparison.value(own),
            None if level == origin else comparison.interval(own | less_origin, error_rate),
        )
        for level, own in shares.items()
    ]
    return Factor(key, tied, found, len(complete))


def _decides(column: dict[str, str], other: dict[str, str]) -> bool:
    return len({(column[arm], other[arm]) for arm in column}) == len(set(column.values()))


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
