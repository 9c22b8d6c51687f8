"""What a screen found. Its sentences and its table know a screen through these types alone."""

import dataclasses
import statistics
from pathlib import Path

from flaxtok.data.labelled.examples import TaskData
from flaxtok.study.screening.ranking import Ranking
from flaxtok.study.screening.trials import TrialSummary


@dataclasses.dataclass(frozen=True)
class ScreenedArm:
    name: str
    is_reference: bool
    """A control, or a published model that is used as it is."""
    parameters: int
    trials: dict[str, TrialSummary]
    """By task."""
    keys: tuple[str, ...]
    """Of those artifacts. Arms that differ only in what a screen cannot see have the same."""

    @property
    def tokens_per_word(self) -> float:
        """Each task weighs the same, as in the mean score."""
        return statistics.fmean(t["tokens"] / max(1, t["words"]) for t in self.trials.values())

    @property
    def unknown_rate(self) -> float:
        trials = self.trials.values()
        return statistics.fmean(t["unknown_tokens"] / max(1, t["tokens"]) for t in trials)

    @property
    def scores(self) -> dict[str, float]:
        return {task: t["score"] for task, t in self.trials.items() if "score" in t}

    @property
    def cut_shares(self) -> dict[str, float]:
        return {task: t["cut_share"] for task, t in self.trials.items() if "cut_share" in t}

    @property
    def best_possible(self) -> dict[str, float]:
        return {task: t["best_possible"] for task, t in self.trials.items() if "best_possible" in t}


@dataclasses.dataclass(frozen=True)
class Screen:
    folder: Path
    arms: list[ScreenedArm]
    """Highest mean first."""
    tasks: dict[str, TaskData]
    """Each with its pool as its dev split."""
    ranking: Ranking
    failures: dict[str, Exception]
    """By the arm whose tokenizer could not be made."""
    skipped_tasks: list[str]

    @property
    def contenders(self) -> list[ScreenedArm]:
        """A study of published models alone is a choice among those."""
        return [arm for arm in self.arms if not arm.is_reference] or self.arms

    @property
    def first_choice(self) -> ScreenedArm:
        return self.contenders[0]

    @property
    def shortlist(self) -> list[ScreenedArm]:
        """The contenders that no other is clearly above."""
        names = [arm.name for arm in self.contenders]
        return [
            arm
            for arm in self.contenders
            if not any(self.ranking.is_clearly_above(other, arm.name) for other in names)
        ]
