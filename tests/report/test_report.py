import csv
import dataclasses
import html.parser
import re

import numpy as np
import pytest
from markdown_it import MarkdownIt

from flaxtok.data.catalog import catalog
from flaxtok.finetuning import scoring
from flaxtok.report import render
from flaxtok.report.document import Document, Table, magnitude
from flaxtok.report.findings import Findings
from flaxtok.report.published import published_figures
from flaxtok.report.record import difference_blocks
from flaxtok.report.scores import group_blocks, overview
from flaxtok.report.tokens import token_blocks
from flaxtok.report.write import write_report
from flaxtok.study.results import ArmResults, Cell, Results
from tests.study.made_up import made_up_run, made_up_task, pretrained_arm

HOSTILE = "<script>alert(1)</script> [x](http://e.test) | **b** $x$ \\input{y} 5% & `c`"
RUN_FILES = ("results.csv", "baselines.csv", "verdict.json", "artifacts.csv", "study.yaml")


class Page(html.parser.HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def page_of(results):
    write_report(results)
    return Page((results.folder / "report.html").read_text("utf-8"))


def verdict_of(results):
    return " ".join(write_report(results).verdict)


def markdown_page(text):
    return Page(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text))


@pytest.mark.parametrize(
    ("skills", "seeds", "opening", "scope"),
    [
        ({"a": 0.5, "b": 0.9}, (3, 1), "Use b: it is better than a.", "3 pretraining seeds"),
        ({"a": 0.7, "b": 0.7}, (3, 1), "Use a: it scores highest of the 2", "undecided"),
        ({"a": 0.9, "b": 0.9, "c": 0.4}, (3, 1), "Use ", "It is better than c."),
        ({"a": 0.5, "b": 0.9}, (1, 3), "Use b: its checkpoint", "checkpoints, not tokenizers"),
        ({"a": 0.5, "b": 0.9}, (1, 1), "Use b: it scored higher than a in", "one fine-tuning seed"),
        ({"a": 0.5}, (3, 1), "No comparison: a is the only arm", "It scores"),
        ({"a": 0.0, "b": 0.0}, (3, 1), "No verdict: no task rose", "for a random guess"),
        ({"a": 0.5, "b": 0.5, "control": 0.9}, (3, 1), "No verdict", "without pretraining"),
        ({"a": 0.5, "b": 0.9, "control": 0.3}, (3, 1), "Use b: it is better", "control scores"),
        ({"control": 0.5}, (1, 1), "No verdict: every arm is a control", ""),
    ],
)
def test_the_verdict_says_what_was_shown(tmp_path, undrawn, skills, seeds, opening, scope):
    verdict = verdict_of(made_up_run(tmp_path, skills, [made_up_task("t")], *seeds))
    assert verdict.startswith(opening)
    assert scope in verdict


def test_the_table_and_the_statistics_agree_on_every_kind_of_task(tmp_path, undrawn):
    tasks = [made_up_task(kind, kind) for kind in ("classify", "regress", "tag", "span")]
    results = made_up_run(tmp_path, {"a": 0.6, "b": 0.8}, tasks, 2, 2)
    del results.cells[0]
    summary, verdict = write_report(results), Findings(results).verdict
    assert summary.columns == ["Arm", "classify", "regress", "tag", "span", "Mean"]
    assert [row[-1] for row in summary.rows[:2]] == [
        f"{verdict.estimates[arm].mean:.1f}" for arm in "ab"
    ]
    assert summary.rows[2][:4] == ["majority class", "16.7", "0.0", "0.0"]


def test_tasks_on_the_same_texts_get_the_same_resamples(tmp_path):
    tasks = [made_up_task(name, corpus=corpus) for name, corpus in zip("xyz", "AAB", strict=True)]
    tasks[1].splits["test"] = tasks[1].splits["test"][::-1]
    results = made_up_run(tmp_path, {"a": 0.5}, tasks, 1)
    for cell, data in zip(results.cells, tasks, strict=True):
        scoring.write_predictions(cell.folder, data, "test", ["neg"] * 200)
    x, y, z = (task.scores.runs["a"][0] for task in Findings(results).tasks.values())
    assert np.allclose(x, y)
    assert not np.allclose(x, z)


def test_one_model_listed_under_several_seeds_is_one_checkpoint(tmp_path, undrawn):
    results = made_up_run(tmp_path, {"a": 0.5, "b": 0.9}, [made_up_task("t")], 1, 2)
    results.cells.extend([dataclasses.replace(cell, pretrain_seed=1) for cell in results.cells])
    assert "checkpoints, not tokenizers" in verdict_of(results)


def test_failed_and_pending_cells_are_shown(tmp_path, undrawn):
    results = made_up_run(tmp_path, {"a": 0.5, "b": 0.9}, [made_up_task("t")])
    results.arms.extend([ArmResults("c", {}, errors=("disk full",)), ArmResults("d", {})])
    results.cells[0] = Cell("a", 0, "t", 0, "failed", error="loss is nan")
    results.cells.extend([Cell("c", 0, "t", 0, "failed"), Cell("d", 0, "t", 0, "pending")])
    summary = write_report(results)
    assert summary.verdict[-2:] == [
        "The run is incomplete: 2 failed and 1 pending of 8 fine-tunings.",
        "Left out of the verdict for lack of scores: c and d.",
    ]
    assert summary.rows[0][1].endswith("(2/3 runs)")
    assert [row[1] for row in summary.rows[2:4]] == ["failed", "pending"]
    text = page_of(results).text
    assert "loss is nan" in text and "disk full" in text


def test_any_part_of_a_run_makes_a_report(tmp_path, undrawn):
    arms = [pretrained_arm(tmp_path, "a"), pretrained_arm(tmp_path, "b", "byte-bpe")]
    tasks = [made_up_task("x", size=40), made_up_task("y", "tag", size=40)]
    whole = made_up_run(tmp_path, {"a": 0.7, "b": 0.8}, tasks, 2, 2, arms, paper="prefix-free")
    random = np.random.default_rng(0)
    for kept in (0, 0.1, 0.2, 0.3, 0.6):
        cells = [
            cell
            if random.random() < kept
            else dataclasses.replace(cell, status="pending", folder=None)
            for cell in whole.cells
        ]
        some_arms = [arm if random.random() < 0.5 else ArmResults(arm.name, {}) for arm in arms]
        assert "incomplete" in verdict_of(dataclasses.replace(whole, arms=some_arms, cells=cells))
    for results in (
        Results(tmp_path, "", [], {}, [], list),
        Results(tmp_path, "", arms, {}, [], list),
    ):
        summary = write_report(results)
        assert "no tasks" in summary.verdict[0] and not summary.rows


def test_other_normalization_is_not_comparable_on_likelihood(tmp_path, undrawn):
    def text(**second):
        arms = [pretrained_arm(tmp_path, "a"), pretrained_arm(tmp_path, "b", **second)]
        skills = {"a": 0.7, "b": 0.7}
        return page_of(made_up_run(tmp_path, skills, [made_up_task("t")], arms=arms)).text

    for algorithm in ("unigram", "byte-bpe"):
        assert "not comparable" not in text(algorithm=algorithm)
    assert (tmp_path / "report/likelihood-against-tokens.svg").exists()
    (tmp_path / "report/mine.tex").touch()
    different = text(normalize=("nfkc", "invisible", "diacritics", "tatweel", "alef"))
    assert "not comparable on likelihood" in different and "normalize text differently" in different
    assert not (tmp_path / "report/likelihood-against-tokens.svg").exists()
    assert (tmp_path / "report/mine.tex").exists()


@pytest.mark.slow
def test_a_whole_report_is_offline_repeatable_and_keeps_text_as_text(tmp_path):
    arms = [pretrained_arm(tmp_path, HOSTILE), pretrained_arm(tmp_path, "_عربي", "byte-bpe")]
    tasks = [made_up_task(HOSTILE, labels=(HOSTILE, "b"), group=f"../{HOSTILE}"), made_up_task("t")]
    results = made_up_run(tmp_path, {HOSTILE: 0.9, "_عربي": 0.5}, tasks, arms=arms)
    results = dataclasses.replace(results, name=HOSTILE, read_sentences=lambda: [HOSTILE])
    page = page_of(results)
    assert HOSTILE in page.text and "script" not in page.tags
    linked = {link for link in page.links if not link.startswith(("#", "data:"))}
    written = {f"report/{file.name}" for file in (tmp_path / "report").iterdir()}
    assert linked == written | set(RUN_FILES)
    assert page.text.index("is better than") < page.text.index("Settings that differ")

    markdown = markdown_page((tmp_path / "report.md").read_text("utf-8"))
    assert HOSTILE in markdown.text and "script" not in markdown.tags
    assert set(markdown.links) == linked

    files = [tmp_path / "report.html", *(tmp_path / "report").iterdir()]
    assert {".tex", ".svg", ".pdf"} < {file.suffix for file in files}
    first = [file.read_bytes() for file in files]
    write_report(results)
    assert [file.read_bytes() for file in files] == first


@pytest.mark.slow
def test_many_arms_get_a_short_opening_and_every_pair_in_the_tables(tmp_path, undrawn):
    skills = {f"arm{number}": 0.3 + number / 50 for number in range(20)}
    results = made_up_run(tmp_path, skills, [made_up_task(t, size=60) for t in "uvwxyz"], 2)
    summary = write_report(results)
    opening = " ".join(summary.verdict)
    assert len(opening) < 1500
    assert len(set(re.findall(r"arm\d+", opening))) <= 8
    assert (tmp_path / "report/rank-tests.tex").read_text().count("(rank ") == 2 * 190


@pytest.mark.parametrize(
    "text",
    [
        "# a",
        "- a",
        "+ a",
        "12. a",
        "1) a",
        "> a",
        "---",
        "===",
        "~~a~~",
        "_a_ b_c",
        "![a](b)",
        "&lt;",
    ],
)
def test_markdown_shows_text_as_it_is(text):
    page = markdown_page(render.markdown(Document("t", "s", [text], [])))
    assert page.tags == {"h1", "h2", "p"}
    assert page.text.splitlines()[-1] == text


def test_latex_escapes_every_special_character():
    table = render.latex(Table("t", "T", ["a", "b"], [["[x] \\input{y}", "5% & $_#~^\n\nz"]]))
    assert (
        r"{[}x] \textbackslash{}input\{y\} & 5\% \& \$\_\#\textasciitilde{}\textasciicircum{} z \\"
        in table
    )


def test_magnitudes():
    assert list(map(magnitude, [0, 999, 999_999, 4_386_000, 2.7e13])) == [
        "0", "999", "1 M", "4.39 M", "27 T",
    ]  # fmt: skip


def test_published_figures_stand_beside_the_runs_own(tmp_path, undrawn):
    tasks = [made_up_task("ner", "tag", paper_name="ANERCorp"), made_up_task("glue-sst2")]
    results = made_up_run(tmp_path, {"a": 1.0}, tasks, 1, paper="arabic-tokenizers")
    assert "not entity F1" in page_of(results).text
    assert "| ner F1 | 100.00 | 81.11 | 83.59 | 81.17 |" in (tmp_path / "report.md").read_text(
        "utf-8"
    )
    write_report(dataclasses.replace(results, paper="prefix-free"))
    assert "| glue-sst2 F1 | 100.00 | 92.84 |" in (tmp_path / "report.md").read_text("utf-8")


def test_the_catalog_names_every_published_row():
    named = {entry.paper_name for entry in catalog.tasks().values()} - {None}
    assert named == set(published_figures()["arabic-tokenizers"]["scores"])


def test_the_published_scores_average_to_the_printed_means():
    rows = published_figures()["prefix-free"]["scores"].values()
    main = [row.get("main") or row.get("squad_f1") or row["f1"] for row in rows]
    assert np.mean(main, axis=0) == pytest.approx([85.45, 85.33, 85.51], abs=0.01)


def test_the_published_scores_match_a_transcription(shared):
    scores = published_figures()["arabic-tokenizers"]["scores"]
    with (shared / "reference" / "paper-results.csv").open(encoding="utf-8") as file:
        rows = [r for r in csv.DictReader(file) if r["dataset"] != "Avg" and r["table"] != "8"]
    for row in rows:
        own = {re.sub("^squad_", "", key): value for key, value in scores[row["dataset"]].items()}
        place = ["WP", "SP", "BBPE"].index(row["tokenizer"])
        assert own[row["metric"]][place] == float(row["value"])


@pytest.mark.parametrize(("pretrainings", "is_promised"), [(3, True), (1, False)])
def test_an_error_rate_is_promised_only_with_seeds(tmp_path, undrawn, pretrainings, is_promised):
    results = made_up_run(tmp_path, {"a": 0.5, "b": 0.9}, [made_up_task("t")], pretrainings)
    assert ("one study in twenty" in page_of(results).text) == is_promised


def test_a_key_of_another_algorithm_is_left_blank(tmp_path):
    used = {"a": ("wordpiece", True), "b": ("wordpiece", False), "c": ("unigram", True)}
    arms = [
        ArmResults(name, {"tokenizer": {"algorithm": algorithm, "prefix": prefix}})
        for name, (algorithm, prefix) in used.items()
    ]
    [table] = difference_blocks(Findings(Results(tmp_path, "study", arms, {}, [], list)))
    assert [row[-1] for row in table.rows] == ["true", "false", "–"]


def test_a_group_table_agrees_with_its_caption_and_with_the_first_table(tmp_path, undrawn):
    skills = {"a": 0.6, "b": 0.8, "control": {"x": 0.1, "y": 0.1, "floored": 1.0}}
    tasks = [made_up_task(name) for name in ("x", "y", "floored")]
    findings = Findings(made_up_run(tmp_path, skills, tasks))
    _, table = group_blocks(findings)
    for _, *entries, _, _ in (*table.rows, *table.footer):
        means = [float(entry.text) for entry in entries]
        assert [entry.strong for entry in entries] == [mean == max(means) for mean in means]
    assert [row[0].text for row in table.rows[::2]] == ["x", "y", "floored †"]
    first_table = [float(row[-1].text) for row in overview(findings).rows]
    assert [float(e.text) for e in table.footer[0][1:4]] == pytest.approx(first_table, abs=0.055)


def test_the_robustness_table_shows_kept_cuts(tmp_path, undrawn):
    arm = pretrained_arm(tmp_path, "a")
    table = list(token_blocks(Findings(Results(tmp_path, "", [arm], {}, [], list))))[-1]
    scores = arm.analyses["robustness"]["variants"]["hamza"]
    assert scores["same_tokens"] == 0 < scores["same_cuts"]
    assert dict(table.rows)["hamza"].text == f"{scores['same_cuts']:.0%}"


def test_the_floor_is_judged_on_dev_predictions(tmp_path):
    data = made_up_task("t")
    results = made_up_run(tmp_path, {"a": 0.9, "b": 0.9}, [data])
    for split, is_at_floor in (("test", False), ("dev", True)):
        for cell in results.cells:
            scoring.write_predictions(cell.folder, data, split, ["neg"] * 200)
        assert bool(Findings(results).verdict.at_floor) == is_at_floor


def test_an_address_is_shown_without_its_signature(tmp_path):
    arms = [
        ArmResults(name, {"corpus": {"files": [f"hf:https://127.0.0.1/{name}.txt?sig=secret"]}})
        for name in "ab"
    ]
    write_report(Results(tmp_path, "study", arms, {}, [], list))
    written = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert (tmp_path / "report.md").read_text("utf-8").count("a.txt") == 2
    assert not any(b"secret" in content for content in written)
