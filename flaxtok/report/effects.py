"""The section on a grid's factors: each one's effect, and a curve for a numeric one."""

from collections.abc import Iterator
from typing import Any

from flaxtok.config import RawSettings, flattened
from flaxtok.report import figures
from flaxtok.report.document import Block, Entry, Gallery, Picture, Row, Table, listed, number
from flaxtok.report.findings import Findings
from flaxtok.report.sentences import interval_text
from flaxtok.study.statistics.factors import Factor, factor_effects
from flaxtok.study.statistics.intervals import Interval, Scope
from flaxtok.study.statistics.verdict import outcome


def effect_blocks(findings: Findings) -> Iterator[Block]:
    factors = factor_effects(findings.verdict, _own_settings(findings))
    if not factors:
        return
    rows = [row for factor in factors for row in _rows(factor, findings.verdict.margin)]
    remarks = [
        f"{one.key} also changes {listed(one.tied_keys)}." for one in factors if one.tied_keys
    ]
    if findings.scope < Scope.RECIPES:
        remarks.append("With one pretraining seed, an effect may be no more than that seed's luck.")
    yield Table(
        "effects",
        "The effect of each setting",
        ["Setting", "Value", "Arms", "Mean", "Effect (95% interval)", "Outcome"],
        rows,
        "A mean is over the combinations of the other settings that were run at every value, so "
        "it can hide an effect that depends on them. An effect is the difference from the value "
        f"that has none. One setting's intervals hold together. {' '.join(remarks)}".strip(),
        text_columns=2,
    )
    curves = [factor for factor in factors if factor.is_curve]
    if curves:
        yield Gallery([_curve(place, factor) for place, factor in enumerate(curves, start=1)])


def _own_settings(findings: Findings) -> dict[str, RawSettings]:
    """What any arm sets itself, for every arm. A run's study.yaml has this, but not the grid."""
    names = {one.name for one in findings.candidates}
    arms = [arm for arm in findings.arms if arm.name in names]
    keys = dict.fromkeys(key for arm in arms for key in arm.own)
    found = {}
    for arm in arms:
        used = flattened(arm.settings)
        inherited = {key: used.get(key, used.get(f"tokenizer.{key}")) for key in keys}
        found[arm.name] = inherited | arm.own
    return found


def _rows(factor: Factor, margin: float) -> Iterator[Row]:
    for level in factor.levels:
        effect, word = Entry(""), ""
        if gap := level.effect:
            word = outcome(gap, margin)
            value = number(gap.value, 2, signed=True)
            effect = Entry(value, f"({interval_text(gap, 2)})", word == "better")
            word = "worse" if word == "better" and gap.value < 0 else word
        arms, mean = str(factor.combinations), number(level.mean, 2)
        yield [factor.key, _value(level.value), arms, mean, effect, word]


def _value(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_value, value)) or "none"
    if value is None or isinstance(value, bool):
        return {None: "not set", True: "true", False: "false"}[value]
    return str(value)


def _curve(place: int, factor: Factor) -> Picture:
    [origin] = [level.value for level in factor.levels if level.effect is None]
    points = {level.value: level.effect or Interval(0, 0, 0) for level in factor.levels}
    caption = (
        f"The mean score at each {factor.key}, minus that at {origin}, with 95% intervals that "
        "hold together."
    )
    return figures.trend(f"effect-{place}", caption, (factor.key, "Effect, in points"), points)
