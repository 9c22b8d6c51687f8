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
        return _is_curve([level.value for level in self.levels])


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
        if not is_shown and (factor := _factor(verdict, key, columns, origin)):
            factors.append(factor)
    return factors


def _factor(
    verdict: Verdict, key: str, columns: dict[str, dict[str, str]], origin_arm: str | None
) -> Factor | None:
    column = columns[key]
    tied = [other for other in columns if other != key and _decides(column, columns[other])]
    held = [columns[other] for other in columns if other not in (key, *tied)]
    by_others: dict[tuple[str, ...], dict[str, str]] = collections.defaultdict(dict)
    for arm in column:
        if arm in verdict.estimates:
            by_others[tuple(other[arm] for other in held)].setdefault(column[arm], arm)
    block = _complete_block(list(by_others.values()))
    if block is None:
        return None
    shared, complete = block
    levels = [level for level in dict.fromkeys(column.values()) if level in shared]
    if all(_is_number(json.loads(level)) for level in levels):
        levels.sort(key=json.loads)
    used = [arms[level] for arms in complete for level in levels]
    tied = [other for other in tied if len({columns[other][arm] for arm in used}) > 1]
    shares = {level: {arms[level]: 1 / len(complete) for arms in complete} for level in levels}
    origin = column[origin_arm] if origin_arm and column.get(origin_arm) in shared else levels[0]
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


def _complete_block(
    combinations: list[dict[str, str]],
) -> tuple[set[str], list[dict[str, str]]] | None:
    """As many levels as have the same combinations, and the arms of those, by level.

    A level that lacked some combination would be averaged over easier or harder ones. None if the
    block would add nothing to the table of pairs.
    """
    blocks = []
    for levels in (set(arms) for arms in combinations if len(arms) > 1):
        complete = [arms for arms in combinations if levels <= arms.keys()]
        if len(complete) > 1 or _is_curve([json.loads(level) for level in levels]):
            blocks.append((levels, complete))
    return max(blocks, key=lambda block: (len(block[0]), len(block[1])), default=None)


def _is_curve(values: list[Any]) -> bool:
    return len(values) >= _FEWEST_POINTS_OF_A_CURVE and all(map(_is_number, values))


def _decides(column: dict[str, str], other: dict[str, str]) -> bool:
    return len({(column[arm], other[arm]) for arm in column}) == len(set(column.values()))


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
