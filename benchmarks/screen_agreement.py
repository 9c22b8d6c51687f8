"""Measure how well a screen's ranking agrees with a finished run of the same study.

flaxtok screen STUDY --out RUN --json > screen.json
python benchmarks/screen_agreement.py screen.json RUN

The run's test scores are the truth here, since the screen has read its train and dev examples.
"""

import argparse
import collections
import csv
import json
import math
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from scipy import stats

from flaxtok.study.results import as_text

FEWEST_ARMS = 4
ENOUGH_ARMS = 8


def run_means(results: Path, arms: Sequence[str], metrics: Mapping[str, str]) -> dict[str, float]:
    """Each arm's mean test score over the tasks. Every pretraining seed weighs the same."""
    scores: dict[tuple[str, str], dict[str, list[float]]] = collections.defaultdict(dict)
    names = {as_text(task): task for task in metrics}
    with results.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            if row["arm"] not in arms or (task := names.get(row["task"])) is None:
                continue
            if row["status"] != "ok":
                raise SystemExit(f"{results}: {row['arm']} on {task} is {row['status']}.")
            if row["split"] == "test" and row["metric"] == metrics[task]:
                by_seed = scores[row["arm"], task]
                by_seed.setdefault(row["pretrain_seed"], []).append(float(row["value"]))
    if lacking := [(arm, task) for arm in arms for task in metrics if not scores[arm, task]]:
        raise SystemExit(f"{results} has no score of {' on '.join(lacking[0])}.")
    return {
        arm: statistics.fmean(
            statistics.fmean(map(statistics.fmean, scores[arm, task].values())) for task in metrics
        )
        for arm in arms
    }


def rank_correlation(first: Sequence[float], second: Sequence[float]) -> tuple[float, float, float]:
    """Spearman's correlation, and its 95% interval by Bonett and Wright's (2000) formula."""
    if len(set(first)) == 1 or len(set(second)) == 1:
        raise SystemExit("All arms have the same score, so there is no ranking to compare.")
    count, correlation = len(first), float(stats.spearmanr(first, second).statistic)
    # Full agreement would get an interval of no width, so it counts as half a swap short of that.
    most = 1 - 6 / (count * (count**2 - 1))
    centre = math.atanh(max(-most, min(most, correlation)))
    half_width = stats.norm.ppf(0.975) * math.sqrt((1 + correlation**2 / 2) / (count - 3))
    low, high = math.tanh(centre - half_width), math.tanh(centre + half_width)
    return correlation, min(low, correlation), max(high, correlation)


def agreement(screen: Mapping[str, Any], run: Path) -> list[str]:
    arms = {name: arm for name, arm in screen["arms"].items() if not arm["is_reference"]}
    if len(arms) < FEWEST_ARMS:
        raise SystemExit(f"An interval needs {FEWEST_ARMS} pretrained arms. There are {len(arms)}.")
    truth = run_means(run / "results.csv", list(arms), screen["metrics"])
    correlation, low, high = rank_correlation(
        [arm["mean"] for arm in arms.values()], list(truth.values())
    )
    best, first = max(truth.values()), screen["first_choice"]
    shortest = min(arms, key=lambda name: arms[name]["tokens_per_word"])
    lines = [
        f"{len(arms)} arms, on {', '.join(screen['metrics'])}.",
        f"Spearman's rank correlation: {correlation:.2f} (95% interval {low:.2f} to {high:.2f}).",
        f"Points lost by the screen's first choice, {first}: {best - truth[first]:.2f}.",
        f"By the fewest tokens per word, {shortest}: {best - truth[shortest]:.2f}.",
        f"By a choice at random: {best - statistics.fmean(truth.values()):.2f}.",
    ]
    if low <= 0:
        lines.append("These arms do not show that the screen predicts a run's ranking.")
    if len(arms) < ENOUGH_ARMS:
        lines.append(f"With fewer than {ENOUGH_ARMS} arms, the interval is only a rough one.")
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("screen", type=Path, help="What `flaxtok screen --json` printed.")
    parser.add_argument("run", type=Path, help="The finished run's folder.")
    options = parser.parse_args()
    print("\n".join(agreement(json.loads(options.screen.read_bytes()), options.run)))


if __name__ == "__main__":
    main()
