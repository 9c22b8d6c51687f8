import csv

import pytest

from flaxtok.report.baselines import linear_blocks
from flaxtok.report.findings import Findings
from flaxtok.report.sentences import verdict_sentences
from flaxtok.report.write import write_report
from tests.study.made_up import finished, made_up_run, made_up_task

BEATS = "Use b: it is better than a. A linear model on the same tokens beats"


def run_with_linear_scores(folder, x, y):
    """On both tasks the encoder of a scores about 67, and that of b about 93."""
    results = made_up_run(folder, {"a": 0.5, "b": 0.9}, [made_up_task("x"), made_up_task("y")])
    for arm in results.arms:
        for task, score in (("x", x), ("y", y)):
            summary = {"scores": {"dev": {"f1": 1.0}, "test": {"f1": score}}}
            arm.baselines[task] = finished(folder / "linear" / task, "analysis", summary)
    return results


@pytest.mark.parametrize(
    ("x", "y", "paragraph"),
    [
        (50, 50, "Use b: it is better than a."),
        (80, 50, f"{BEATS} a on x."),
        (99, 99, f"{BEATS} every encoder on x and y."),
        (99, 80, f"{BEATS} some encoders on x and y."),
    ],
)
def test_the_first_paragraph_says_when_an_encoder_is_below_it(tmp_path, x, y, paragraph):
    assert verdict_sentences(Findings(run_with_linear_scores(tmp_path, x, y)))[0] == paragraph


def test_baselines_are_in_the_tables_and_their_own_file(tmp_path, undrawn):
    results = run_with_linear_scores(tmp_path, 80, 50)
    assert write_report(results).rows[-1] == ["linear model", "80.0", "50.0", ""]
    findings = Findings(results)
    [table] = linear_blocks(findings)
    lead = findings.scores("b", "x").mean - 80
    assert str(table.rows[0][2]) == f"80.0 (+{lead:.1f})"
    assert [[entry.strong for entry in row[1:]] for row in table.rows] == [[1, 0], [0, 0]]

    header, *rows = csv.reader((tmp_path / "baselines.csv").read_text("utf-8").splitlines())
    assert header == ["baseline", "arm", "task", "split", "metric", "value"]
    values = {tuple(row[:-1]): float(row[-1]) for row in rows}
    assert len(values) == len(rows) == 2 * 2 * 4
    assert values["linear", "b", "x", "test", "f1"] == 80
    # 67 of 200 are of the commonest class, and the two other classes score 0.
    assert values["majority class", "", "y", "dev", "f1"] == pytest.approx(100 * 2 * 67 / 267 / 3)
