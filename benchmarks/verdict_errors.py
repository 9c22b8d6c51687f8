"""How often the verdict errs, in simulated studies that are judged by the report's own function.

python benchmarks/verdict_errors.py [--studies 1000] [--only accuracy|macro-F1|"entity F1"|hard]

Arrays end in axis letters: T tasks, A arms, S pretraining seeds, F fine-tuning seeds, N examples,
B blocks of examples, K tallied quantities and R resamples.
"""

import argparse
import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
from scipy import optimize

from flaxtok.finetuning.kinds import KINDS
from flaxtok.study.spec.config import VerdictConfig
from flaxtok.study.statistics.resampling import RESAMPLES, Resampler, least_macro_variance
from flaxtok.study.statistics.verdict import DevScores, TaskScores, Verdict, judge

Metric = Literal["accuracy", "macro-F1", "entity F1"]

BLOCKS = 200
_EXAMPLES: dict[Metric, int] = {"accuracy": 4000, "macro-F1": 1000, "entity F1": 4000}
# Rare classes make macro-F1 so noisy that within 2 points no pair would ever be called equivalent,
# rightly or wrongly.
MARGINS: dict[Metric, float] = {"accuracy": 2, "macro-F1": 8, "entity F1": 2}
_CLASS_SHARES = np.array([0.6, 0.27, 0.1, 0.02, 0.007, 0.003])
_CLASS_EASE = np.array([1.0, 0.7, 0.4, 0.1, 0.0, -0.2])
_POPULATION = 400_000


@dataclasses.dataclass(frozen=True)
class Design:
    """A run gets an example right if the example's ease plus all these noises is above zero.

    On that hidden scale, 0.03 is about a point of accuracy.
    """

    metric: Metric = "accuracy"
    arms: int = 2
    seeds: int = 3
    tasks: int = 1
    finetunings: int = 1
    correlation: float = 0
    """The share of every seed's noise that all arms have in common."""
    pretraining: float = 0.008
    """The same on all tasks."""
    pretraining_on_task: float = 0.005
    finetuning: float = 0.008
    arm_on_example: float = 0.1
    run_on_example: float = 0.2
    first_arm_noise: float = 1
    shared_pretrainings: int = 1
    """So many arms in a row fine-tune the same models."""
    own_seeds: bool = False
    one_test_set: bool = False
    failed_share: float = 0
    floor: float | None = None
    dev_share: float = 0
    """Dev's size beside test's. Without one, every task counts."""
    baseline: str | None = None


class _Examples(NamedTuple):
    ease_N: np.ndarray
    gold_N: np.ndarray
    mistake_N: np.ndarray
    """What a run predicts when it is wrong."""


class _Scored(NamedTuple):
    scores_ASFR: np.ndarray
    least_variance: float


def _examples(metric: Metric, count: int, random: np.random.Generator) -> _Examples:
    ease_N = random.standard_normal(count, dtype=np.float32)
    if metric == "macro-F1":
        gold_N, other_N = random.choice(len(_CLASS_SHARES), (2, count), p=_CLASS_SHARES)
        mistake_N = np.where(other_N == gold_N, np.where(gold_N == 0, 1, 0), other_N)
        return _Examples(ease_N + _CLASS_EASE[gold_N], gold_N, mistake_N)
    if metric == "entity F1":
        # Class 0 is no entity. An entity is either missed, or found with a wrong type or span.
        gold_N = (random.random(count) < 0.7).astype(int)
        return _Examples(
            ease_N + 0.6, gold_N, np.where(gold_N, 2 * random.integers(2, size=count), 2)
        )
    gold_N = random.integers(2, size=count)
    return _Examples(ease_N + 0.6, gold_N, 1 - gold_N)


def _tally_BK(metric: Metric, examples: _Examples, right_N: np.ndarray, blocks: int) -> np.ndarray:
    """The counts that a task's kind tallies, added up by block. Leading axes are kept."""
    classes = {"accuracy": 2, "macro-F1": len(_CLASS_SHARES), "entity F1": 3}[metric]
    gold_BMC, mistake_BMC = (
        np.eye(classes, dtype=np.float32)[labels_N].reshape(blocks, -1, classes)
        for labels_N in (examples.gold_N, examples.mistake_N)
    )
    right = np.moveaxis(right_N.reshape(-1, blocks, gold_BMC.shape[1]), 0, 1).astype(np.float32)
    correct = right @ gold_BMC
    predicted = correct + (1 - right) @ mistake_BMC
    parts = [correct, predicted, np.broadcast_to(gold_BMC.sum(1, keepdims=True), correct.shape)]
    if metric == "entity F1":
        parts = [part[..., 1:].sum(-1, keepdims=True) for part in parts]
        parts += [np.zeros_like(parts[0])] * 2  # Words, which F1 does not read.
    tally = np.moveaxis(np.concatenate(parts, -1), 0, 1).astype(float)
    return tally.reshape(*right_N.shape[:-1], blocks, -1)


def _score(metric: Metric, totals_K: np.ndarray) -> np.ndarray:
    kind = KINDS["tag" if metric == "entity F1" else "classify"]
    return kind.score_totals(totals_K, "accuracy" if metric == "accuracy" else "f1")


@functools.cache
def _advantage(design: Design, gap: float) -> float:
    """What puts the first arm `gap` points above the others, over all examples and seeds."""
    if not gap and design.first_arm_noise == 1:
        return 0.0
    random = np.random.default_rng(0)
    examples, noise_N = (
        _examples(design.metric, _POPULATION, random),
        random.normal(size=_POPULATION),
    )
    of_seeds = math.hypot(design.pretraining, design.pretraining_on_task, design.finetuning)

    def score(shift: float, seed_factor: float) -> float:
        spread = math.hypot(design.arm_on_example, design.run_on_example, seed_factor * of_seeds)
        right_N = examples.ease_N + spread * noise_N + shift > 0
        return float(_score(design.metric, _tally_BK(design.metric, examples, right_N, 1)[0]))

    wanted = score(0, 1) + gap
    return optimize.brentq(lambda x: score(x, design.first_arm_noise) - wanted, -1, 1, xtol=1e-4)


def simulate(design: Design, studies: int, gap: float = 0, seed: int = 0) -> Iterator[Verdict]:
    """Verdicts of studies in which arm 0 is truly `gap` points better than the rest."""
    random = np.random.default_rng(seed)
    tasks, arms, seeds, finetunings = design.tasks, design.arms, design.seeds, design.finetunings
    sets, size = 1 if design.one_test_set else tasks, _EXAMPLES[design.metric]
    splits = [Resampler(range(BLOCKS), task).split(range(BLOCKS)) for task in range(sets)]
    config = VerdictConfig(margin=MARGINS[design.metric], baseline=design.baseline)
    models = np.arange(arms) // design.shared_pretrainings

    def normal(*shape: int) -> np.ndarray:
        return random.standard_normal(shape, dtype=np.float32)

    def luck(tasks: int, *shape: int) -> np.ndarray:
        own = math.sqrt(1 - design.correlation) * normal(tasks, arms, seeds, *shape)
        return own + math.sqrt(design.correlation) * normal(tasks, 1, seeds, *shape)

    def new_split(shift_TASFN: np.ndarray, count: int) -> list[_Scored]:
        drawn = [
            (_examples(design.metric, count, random), normal(arms, 1, 1, count)) for _ in splits
        ]
        scores = []
        for task in range(tasks):
            examples, of_arm = drawn[task % sets]
            of_run = design.run_on_example * luck(1, finetunings, count)[0]
            hidden = examples.ease_N + design.arm_on_example * of_arm + of_run + shift_TASFN[task]
            tally_BK = np.moveaxis(_tally_BK(design.metric, examples, hidden > 0, BLOCKS), -2, 0)
            totals_RK = splits[task % sets].totals_RK(tally_BK.reshape(BLOCKS, -1))
            totals_RK = totals_RK.reshape(-1, *tally_BK.shape[1:])
            is_macro = design.metric == "macro-F1"
            least = least_macro_variance(np.bincount(examples.gold_N)) if is_macro else 0.0
            scores.append(_Scored(np.moveaxis(_score(design.metric, totals_RK), 0, -1), least))
        return scores

    def finished_seeds(arm: int) -> dict[int, int]:
        places = list(range(seeds))
        if random.random() < design.failed_share * seeds:
            del places[random.integers(seeds)]
        return {place + seeds * arm * design.own_seeds: place for place in places}

    for _ in range(studies):
        shift_TASFN = design.finetuning * luck(tasks, finetunings, 1)
        shift_TASFN += design.pretraining * luck(1, 1, 1)[:, models]
        shift_TASFN += design.pretraining_on_task * luck(tasks, 1, 1)[:, models]
        shift_TASFN[:, 0] = shift_TASFN[:, 0] * design.first_arm_noise + _advantage(design, gap)
        test = dev = new_split(shift_TASFN, size)
        if design.dev_share:
            # A lucky seed is lucky on dev as on test, so choosing tasks on dev could raise alarms.
            dev = new_split(shift_TASFN, round(size * design.dev_share))
        floors_R = {"floor": np.full(RESAMPLES + 1, design.floor)} if design.floor else {}
        scored = []
        for task in range(tasks):
            finished = [finished_seeds(arm) for arm in range(arms)]
            test_runs, dev_runs = (
                {
                    str(arm): {
                        name: split[task].scores_ASFR[arm, place] for name, place in own.items()
                    }
                    for arm, own in enumerate(finished)
                }
                for split in (test, dev)
            )
            on_dev = DevScores(dev_runs, floors_R, design.dev_share or None)
            names, least = (str(task), str(task % sets)), test[task].least_variance
            scored.append(TaskScores(*names, BLOCKS, test_runs, on_dev, least))
        yield judge(scored, config, {str(arm): model for arm, model in enumerate(models.tolist())})


def among_equal_arms(design: Design, studies: int) -> tuple[float, float]:
    """How often any interval excludes zero, and how often arms 0 and 1 are called equivalent.

    The first is stricter than counting pairs called better, which must also exceed the margin.
    """
    outcomes = [
        (any(gap.excludes_zero for gap in verdict.gaps.values()), _outcome(verdict) == "equivalent")
        for verdict in simulate(design, studies)
    ]
    different, equivalent = np.mean(outcomes, axis=0)
    return different, equivalent


def a_margin_apart(design: Design, studies: int) -> tuple[float, float]:
    """How often arm 0 is called equivalent to any other, and how often better than arm 1."""
    outcomes = [
        (
            any("0" in pair and verdict.outcome(*pair) == "equivalent" for pair in verdict.gaps),
            bool(verdict.gaps) and verdict.beats("0", "1"),
        )
        for verdict in simulate(design, studies, MARGINS[design.metric], seed=1)
    ]
    equivalent, better = np.mean(outcomes, axis=0)
    return equivalent, better


def _outcome(verdict: Verdict) -> str:
    return verdict.outcome("0", "1") if verdict.gaps else "undecided"


USUAL = [
    Design(metric, arms, seeds, correlation=correlation)
    for metric, (arms, seeds), correlation in itertools.product(
        MARGINS, [(2, 3), (4, 3), (6, 2)], (0, 0.8)
    )
]
HARD = {
    "2 arms, 2 seeds": Design(seeds=2, pretraining=0.05),
    "2 arms, 10 seeds, noise mostly from examples": Design(seeds=10, arm_on_example=0.6),
    "2 arms, noise mostly from seeds": Design(pretraining=0.1),
    "2 arms with different seeds": Design(pretraining=0.05, own_seeds=True),
    "2 arms, 3 fine-tuning seeds": Design(finetunings=3, pretraining=0.05, correlation=0.5),
    "2 checkpoints, 3 fine-tuning seeds, 3 tasks": Design(
        seeds=1, tasks=3, finetunings=3, pretraining=0, pretraining_on_task=0, finetuning=0.03
    ),
    "2 arms, 4 tasks on one test set": Design(tasks=4, arm_on_example=0.6, one_test_set=True),
    "2 arms, 4 tasks near their floor": Design(
        tasks=4, pretraining_on_task=0.1, floor=70, dev_share=0.25
    ),
    "3 arms, 4 tasks, a tenth of the cells failed": Design(
        arms=3, tasks=4, pretraining=0.1, correlation=0.8, failed_share=0.1
    ),
    "4 arms, noise mostly from seeds": Design(arms=4, pretraining=0.1),
    "4 arms and a baseline": Design(arms=4, pretraining=0.05, baseline="1"),
    "8 arms on 2 shared pretrainings, 2 seeds": Design(
        arms=8, seeds=2, pretraining=0.05, shared_pretrainings=4
    ),
    **{
        f"{arms} arms, {seeds} seeds, one arm's four times as noisy": Design(
            arms=arms, seeds=seeds, pretraining=0.02, first_arm_noise=4
        )
        for arms, seeds in [(2, 3), (4, 3), (6, 2), (12, 2)]
    },
    "6 arms, 2 seeds, one arm's twenty times as noisy": Design(
        arms=6, seeds=2, pretraining=0.01, first_arm_noise=20
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=1000)
    parser.add_argument("--only", choices=[*MARGINS, "hard"])
    given = parser.parse_args()
    for design in [design for design in USUAL if given.only in (None, design.metric)]:
        different, rightly_equivalent = among_equal_arms(design, given.studies)
        equivalent, better = a_margin_apart(design, given.studies)
        print(
            f"{design.metric}, {design.arms} arms, {design.seeds} seeds, correlation "
            f"{design.correlation}. Equal: different {different:.1%}, equivalent "
            f"{rightly_equivalent:.0%}. A margin apart: equivalent {equivalent:.1%}, better "
            f"{better:.0%}.",
            flush=True,
        )
    for name, design in HARD.items() if given.only in (None, "hard") else []:
        print(
            f"{name}. Equal: different {among_equal_arms(design, given.studies)[0]:.1%}.",
            flush=True,
        )


if __name__ == "__main__":
    main()
