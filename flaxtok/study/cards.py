"""Adds to each exported model's card what only the study knows: its corpus and its scores."""

import statistics
from pathlib import Path

from flaxtok.hub.card import trained_metadata
from flaxtok.hub.export import update_card
from flaxtok.hub.source import Metadata
from flaxtok.study.plan import Plan
from flaxtok.study.results import Results
from flaxtok.study.spec.arms import Arm


def extend_cards(plan: Plan, results: Results) -> None:
    for arm_results in results.arms:
        if arm_results.exported is None:
            continue
        arm = plan.arms[arm_results.name]
        sections: dict[str, dict] = {}
        metadata = Metadata()
        if arm.pretrains:
            metadata = trained_metadata(arm.settings.corpus.files, arm.existing_model)
            files = plan.corpus(arm.settings.corpus).files
            sections["Data"] = {"corpus": [Path(file.name).name for file in files]}
        if arm.pretrain_seeds[0] in arm_results.diverged_seeds():
            sections["Model"] = {"pretraining": "diverged: its loss is worse than a uniform guess"}
        if scores := _test_scores(results, arm):
            sections["Scores"] = scores
        update_card(arm_results.exported, sections, metadata)


def _test_scores(results: Results, arm: Arm) -> dict[str, float]:
    """Those of the exported model, which is the first pretraining seed's."""
    cells = [
        cell
        for cell in results.cells
        if cell.status == "ok"
        and (cell.arm, cell.pretrain_seed) == (arm.name, arm.pretrain_seeds[0])
    ]
    scores = {}
    for name, data in results.tasks.items():
        values = [cell.read_scores()["test"][data.metric] for cell in cells if cell.task == name]
        if values:
            label = f"{name}, test {data.metric}, mean of {len(values)} fine-tuning(s)"
            scores[label] = round(statistics.fmean(values), 2)
    return scores
