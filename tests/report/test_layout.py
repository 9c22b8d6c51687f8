import dataclasses
import re
import shutil
import subprocess

import pytest

from flaxtok.analysis import plotting
from flaxtok.report import figures, render
from flaxtok.report.arm_names import factors, without_keys
from flaxtok.report.document import Document, Entry, Folded, Section, Table
from flaxtok.report.examples import segmented_blocks
from flaxtok.report.findings import Findings
from flaxtok.report.fitting import panels, wrapped
from flaxtok.report.layout import arranged
from flaxtok.study.results import Results
from flaxtok.study.spec.study import load_study
from tests.study.made_up import LINES, pretrained_arm

GRID = [f"byte-bpe.vocab_size={size}.learning_rate=1e-05" for size in range(8000, 32000, 1000)]
LABELS = [*map(Entry, GRID[:2]), Entry("floor", "(control)")]


def laid_out(table, labels=LABELS):
    document = Document("", "", [], [Section("", [Folded("", [table])])])
    [found] = arranged(document, labels).sections[0].blocks[0].blocks
    return [list(map(str, row)) for row in (found.columns, *found.rows, *found.footer)]


def test_a_grids_names_give_its_factors_back():
    grid = {"vocab_size": [8000], "pretrain.learning_rate": [1e-3], "finetune.learning_rate": [0.5]}
    study = {"corpus": {"files": ["a.txt"]}, "tokenizers": {"v1.2": {}}, "grid": grid}
    [arm] = load_study(study).arms
    assert factors(arm.name) == ("v1.2", {key: str(value) for key, [value] in grid.items()})


def test_arms_become_rows_and_factors_columns():
    columns = ["Task", *map(str, LABELS), "Linear"]
    table = Table("", "", columns, [[Entry("t", "F1"), *"1234"]], footer=[["Mean", *"5678"]])
    assert laid_out(table) == [
        ["Arm", "vocab_size", "learning_rate", "t F1", "Mean"],
        ["byte-bpe", "8000", "1e-05", "1", "5"],
        ["byte-bpe", "9000", "1e-05", "2", "6"],
        ["floor (control)", "–", "–", "3", "7"],
        ["Linear", "", "", "4", "8"],
    ]


def test_a_grid_without_entries_has_only_factor_columns():
    names = ["vocab_size=1", "vocab_size=2"]
    table = Table("", "", ["Arm", "Score"], [[name, "5"] for name in names])
    assert laid_out(table, list(map(Entry, names))) == [
        ["vocab_size", "Score"],
        ["1", "5"],
        ["2", "5"],
    ]


def test_a_few_plain_arms_and_pairs_stay_as_they_are():
    table = Table("", "", ["Task", "a", "b"], [["t", "1", "2"]])
    assert laid_out(table, [Entry("a"), Entry("b")]) == [table.columns, *table.rows]
    pairs = Table("", "", ["Higher", "Lower", "Gap"], [[*GRID[:2], "1"]], text_columns=2)
    assert laid_out(pairs) == [pairs.columns, *pairs.rows]


@pytest.mark.parametrize("width", [4, 6, 9, 14])
def test_a_name_never_breaks_inside_a_number(width):
    lines = wrapped(GRID[8], width)
    assert "".join(lines) == GRID[8] and len(lines) > 1
    assert all(any(number in line for line in lines) for number in ("16000", "1e-05"))


def test_nor_does_a_name_in_a_sentence_and_it_stays_text():
    page = render.html(Document("", "", [f"Use {GRID[0]}.a=<b>"], []))
    assert 'byte-bpe.<wbr>vocab_size=8000.<wbr>learning_rate=<span class="whole">1e-05<' in page
    assert "<wbr>a=&lt;b&gt;" in page


def test_a_figures_labels_lose_their_keys_only_if_all_have_the_same():
    short = (["byte-bpe, 8000, 1e-05\nminus plain", "1, 2"], ["vocab_size", "learning_rate"])
    assert without_keys([f"{GRID[0]}\nminus plain", "vocab_size=1.learning_rate=2"]) == short
    mixed = [GRID[0], "old.learning_rate=1"]
    assert without_keys(mixed) == (mixed, [])


def test_of_a_sections_long_tables_only_the_first_is_unfolded():
    long = Table("", "T", ["Arm", "Score"], [[name, "1"] for name in GRID])
    blocks = [long, Table("", "", ["a"], [["1"]]), long]
    [section] = arranged(Document("", "", [], [Section("", blocks)]), LABELS).sections
    assert [type(block) for block in section.blocks] == [Table, Table, Folded]


def wide_table(rows, columns, text_columns=1):
    cells = [
        [*GRID[row % 20 :][:text_columns]]
        + [Entry(f"{row}.{column}", "(−12.34 to 56.78)", row % 2 == 1) for column in range(columns)]
        for row in range(rows)
    ]
    heads = ["Arm"] * text_columns + [f"arsarcasm-v2:sarcasm {n} †" for n in range(columns)]
    return Table(
        "wide", "A table", heads, cells, f"Of {GRID[0] * 2}. " + "Long. " * 80, text_columns
    )


def test_panels_keep_every_cell_beside_its_rows_name():
    table = wide_table(3, 30)
    parts = [panel.table for panel in panels(table, 60, 1)]
    assert 1 < len(parts) < 15
    for place, row in enumerate(table.rows):
        assert {part.rows[place][0] for part in parts} == {row[0]}
        assert [cell for part in parts for cell in part.rows[place][1:]] == row[1:]
    page = render.html(Document("", "", [], [Section("", [table])]))
    assert page.count("<table") > 1 and page.count("56.78") == 3 * 30


@pytest.mark.parametrize("size", ["10pt", "12pt"])
@pytest.mark.latex
def test_tables_fit_a_plain_article(tmp_path, size):
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex")
    odd = Table("odd", "Odd", ["W" * 90, "[b]"], [["m" * 200, "* 5% & " * 30]], text_columns=2)
    tables = [wide_table(24, 9), wide_table(276, 2, text_columns=2), odd]
    body = "".join(map(render.latex, tables))
    start = rf"\documentclass[{size}]{{article}}\usepackage{{booktabs}}\begin{{document}}"
    (tmp_path / "paper.tex").write_text(start + body + r"\end{document}", "utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    assert not re.findall("Overfull.*|Float too large.*", done.stdout)
    assert body.count("56.78") == 24 * 9 + 276 * 2


def test_a_figure_has_no_type_3_font_and_its_arms_differ_without_colour():
    looks = [plotting.look(place) for place in range(plotting.DISTINCT_LOOKS)]
    assert len({(look["marker"], look["fillstyle"]) for look in looks}) == len(looks)
    picture = figures.curves("", "", "Loss", {"عربي": [([1, 2], [3, 4])]})
    assert b"/Type3" not in picture.pdf and b"/CIDFontType2" in picture.pdf


@pytest.mark.parametrize("algorithm", ["unigram", "byte-bpe", "wordpiece"])
def test_every_token_is_drawn_and_a_cut_sentence_says_so(tmp_path, algorithm):
    lines = [f"qz ☃  ظ ({LINES[1][:30]}) ", " ".join(LINES[:5])]
    results = Results(tmp_path, "", [pretrained_arm(tmp_path, "a", algorithm)], {}, [], list)
    _, *cards = segmented_blocks(
        Findings(dataclasses.replace(results, read_sentences=lambda: lines))
    )
    assert [card.sentence.endswith(" …") for card in cards] == [False, True]
    for card in cards:
        [(_, tokens, words)] = card.arms
        boxes = [box for word in words for box in word]
        assert sum(int(box.note.partition("×")[2] or 1) for box in boxes) == tokens
        assert "…" not in [box.text for box in boxes]
    spaces = [box for word in cards[0].arms[0][2] for box in word if box.text == "␣"]
    assert bool(spaces) == (algorithm != "wordpiece")
