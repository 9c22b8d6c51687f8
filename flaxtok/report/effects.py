"""The section on a grid's factors: each one's effect, and a curve for a numeric one."""

from collections.abc import Iterator

from flaxtok.report import figures
from flaxtok.report.document import Block, Entry, Gallery, Picture, Row, Table, listed, number
from flaxtok.report.findings import Findings, value_text
from flaxtok.report.sentences import interval_text
from flaxtok.study.statistics.factors import Factor
from flaxtok.study.statistics.intervals import Interval, Scope
from flaxtok.study.statistics.verdict import outcome


def effect_blocks(findings: Findings) -> Iterator[Block]:
    factors = findings.factors(findings.verdict.baseline)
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


def _rows(factor: Factor, margin: float) -> Iterator[Row]:
    for level in factor.levels:
        effect, word = Entry(""), ""
        if gap := level.effect:
            word = outcome(gap, margin)
            value = number(gap.value, 2, signed=True)
            effect = Entry(value, f"({interval_text(gap, 2)})", word == "better")
            word = "worse" if word == "better" and gap.value < 0 else word
        arms, mean = str(factor.combinations), number(level.mean, 2)
        yield [factor.key, value_text(level.value), arms, mean, effect, word]


def _curve(place: int, factor: Factor) -> Picture:
    [origin] = [level.value for level in factor.levels if level.effect is None]
    points = {level.value: level.effect or Interval(0, 0, 0) for level in factor.levels}
    caption = (
        f"The mean score at each {factor.key}, minus that at {origin}, with 95% intervals that "
        "hold together."
    )
    return figures.trend(f"effect-{place}", caption, (factor.key, "Effect, in points"), points)
