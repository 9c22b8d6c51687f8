import dataclasses

import pytest

from flaxtok.study.extension import find_extensions
from flaxtok.study.folder import clear_outputs, first_seeds
from flaxtok.study.plan import Plan
from flaxtok.study.results import Extension, write_artifact_list, write_results
from flaxtok.study.spec.study import load_study
from tests.study.conftest import write_study
from tests.study.made_up import made_up_run, made_up_task


@pytest.fixture
def run(tmp_path):
    """Gives the results of a study with so many seeds, in one folder, and what they extend."""
    plan = Plan(load_study(write_study(tmp_path)), tmp_path / "run", {})
    plan.folder.mkdir()

    def run(pretrainings, finetunings=1, task="t", pending=0):
        clear_outputs(plan)
        tasks = [made_up_task(task, size=9)]
        results = made_up_run(plan.folder, {"a": 1}, tasks, pretrainings, finetunings)
        for place in range(pending):
            cell = results.cells[place]
            results.cells[place] = dataclasses.replace(cell, status="pending", folder=None)
        write_artifact_list(results)
        write_results(results)
        return find_extensions(first_seeds(plan.folder), results.cells)

    return run


def test_added_seeds_are_counted_from_the_first_scores_shown(run):
    assert run(2) == run(2) == []
    assert run(3) == run(3) == [Extension("pretraining", 2, 3)]
    assert set(run(5, 2)) == {Extension("pretraining", 2, 5), Extension("fine-tuning", 1, 2)}


def test_finishing_the_planned_seeds_is_no_extension(run):
    assert run(3, pending=2) == run(3) == []


def test_a_study_that_keeps_no_score_is_a_new_one(run):
    assert run(2) == run(3, task="other") == []
