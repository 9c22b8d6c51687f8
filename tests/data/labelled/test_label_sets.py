"""Several labels for a text, and that they are never taken for one class silently."""

import collections
import csv
import json

import numpy as np
import pandas as pd
import pytest

from flaxtok.data.labelled.config import TaskConfig
from flaxtok.data.labelled.load import load_task
from flaxtok.errors import UserError

SETS = [("a", "b c"), ("a",), (), ("b c",)]
NAMES = ("a", "b c")


def load(path, kind="multilabel", **keys):
    return load_task(TaskConfig.parse({"name": "a", "kind": kind, "test": str(path)} | keys))


def labels(data):
    return [example.label for example in data.splits["test"]]


def table(folder, rows, names=("text", "label")):
    with (folder / "a.csv").open("w", newline="") as file:
        csv.writer(file).writerows([names, *rows])
    return folder / "a.csv"


def cells(folder, values):
    return table(folder, [(f"text {number}", value) for number, value in enumerate(values)])


def records(folder, values):
    lines = (json.dumps({"text": f"text {number}"} | one) for number, one in enumerate(values))
    (folder / "a.jsonl").write_text("\n".join(lines))
    return folder / "a.jsonl"


def label_studio(chosen, name="topic"):
    return {"from_name": name, "type": "choices", "value": {"choices": chosen}}


@pytest.mark.parametrize(
    "cell",
    [
        *(mark.join for mark in ("#", "|", "; ", ",", "، ")),
        lambda one: "#".join(reversed(one * 2)),
        list,
        tuple,
        json.dumps,
        np.array,
        lambda one: repr(np.array(one, object)),
        lambda one: f"[{', '.join(one)}]",
        lambda one: json.dumps({"choices": one}) if one[1:] else "".join(one),
    ],
)
def test_every_way_to_fill_a_cell(tmp_path, cell):
    assert labels(load(cells(tmp_path, map(cell, SETS)))) == SETS


@pytest.mark.parametrize(
    "record",
    [
        lambda one: {"label": one},
        lambda one: {"labels": one},
        lambda one: {"accept": one, "answer": "accept"},
        lambda one: {"cats": {name: float(name in one) for name in NAMES}},
        lambda one: {"annotation_id": 1} | ({"label": {"choices": one}} if one else {}),
        lambda one: {"data": {"text": str(one)}, "annotations": [{"result": [label_studio(one)]}]},
    ],
)
def test_every_tools_records(tmp_path, record):
    assert labels(load(records(tmp_path, map(record, SETS)))) == SETS


def test_flags_in_columns_or_in_a_list(tmp_path):
    flags = [[int(name in one) for name in NAMES] for one in SETS]
    path = table(tmp_path, [(f"t{n}", *row) for n, row in enumerate(flags)], ("text", *NAMES))
    assert labels(load(path, label_columns=NAMES)) == SETS
    path = records(tmp_path, ({"labels": row} for row in flags))
    assert labels(load(path, label_map=dict(enumerate(NAMES)))) == SETS
    assert labels(load(cells(tmp_path, [[0, 1], [1], [0]]))) == [("0", "1"), ("1",), ("0",)]
    with pytest.raises(UserError, match=r"line 2: 'a' is '2'\. Write 0 or 1"):
        load(table(tmp_path, [("t", 2, 0)], ("text", *NAMES)), label_columns=NAMES)


@pytest.mark.parametrize("flag", [int, float, bool])
@pytest.mark.parametrize("gap", [None, [], ""])
def test_flags_in_a_list_beside_an_empty_cell(tmp_path, flag, gap):
    rows = [[flag(1), flag(0), flag(1)], gap, [flag(0), flag(1), None]]
    data = load(records(tmp_path, ({"label": row} for row in rows)))
    assert labels(data) == [("0", "2"), (), ("1",)]


@pytest.mark.parametrize("odd", [[1, 0], [1], [1, 0, 2], "n/a"])
def test_a_row_that_differs_from_the_others_flags_is_refused(tmp_path, odd):
    with pytest.raises(UserError, match="line 3: expected 3 flags"):
        load(cells(tmp_path, [[1, 0, 1], odd, [0, 1, 0]]))


@pytest.mark.parametrize(
    ("kind", "advice"), [("classify", "set `kind` to multilabel"), ("multilabel", "in one row")]
)
def test_rows_of_one_text_that_stay_apart_are_counted(tmp_path, kind, advice):
    rows = [("w", "a"), ("w", "a"), ("x", "a"), ("x", "b"), ("y y", "a"), ("y  y", "b")]
    data = load(table(tmp_path, [*rows, ("z", "a#b")]), kind)
    [warning] = [one for one in data.notes["warnings"] if "repeated" in one]
    assert "2 texts are repeated with different labels (first: test-3)" in warning
    assert advice in warning


@pytest.mark.parametrize(
    ("last", "marker", "expected"),
    [("revise", {}, "abc"), ("accept", {}, "ac"), ("revise", {"_task_hash": 7}, "ac")],
)
def test_an_answer_column_is_not_always_prodigys(tmp_path, last, marker, expected):
    answers = zip("abc", ["accept", "reject", last], strict=True)
    rows = [{"text": label, "label": label, "answer": answer} | marker for label, answer in answers]
    frame = pd.DataFrame(rows)
    frame.to_csv(tmp_path / "a.csv")
    frame.to_parquet(tmp_path / "a.parquet")
    for path in (records(tmp_path, rows), tmp_path / "a.csv", tmp_path / "a.parquet"):
        assert labels(load(path, "classify")) == list(expected)


def test_label_studios_flat_task_without_an_annotation_is_left_out(tmp_path):
    data = load(records(tmp_path, [{}, {"annotation_id": 1, "label": "a"}, {"annotation_id": 2}]))
    assert (labels(data), data.notes["dropped"]) == ([("a",), ()], {"no_annotation": 1})


def test_prodigys_records_saved_again_by_pandas(tmp_path):
    frame = pd.DataFrame({"text": list("vwxyz"), "accept": [*SETS, ["c"]], "answer": "accept"})
    frame.loc[4, "answer"] = "ignore"
    frame.assign(note="").to_parquet(tmp_path / "a.parquet")
    frame.to_csv(tmp_path / "a.csv")
    assert labels(load(tmp_path / "a.parquet")) == SETS
    assert labels(load(tmp_path / "a.csv", label="accept")) == SETS
    with pytest.raises(UserError, match="Columns found: text, accept, answer, note"):
        load(tmp_path / "a.parquet", label="topics")


def test_a_row_for_each_label(tmp_path):
    data = load(table(tmp_path, [("x", "b"), ("y", "a"), ("x", "a")]))
    assert (labels(data), data.notes["repaired"]) == ([("a", "b"), ("a",)], {"rows_merged": 1})


def test_an_ambiguous_or_unusual_separator_must_be_named(tmp_path):
    path = cells(tmp_path, ["arts, crafts#food", "food"])
    with pytest.raises(UserError, match=r"line 2: .*`label_separator`"):
        load(path)
    assert load(path, label_separator="#").labels == ("arts, crafts", "food")
    path = cells(tmp_path, ["a b", "c"])
    assert "`label_separator`" in load(path).notes["warnings"][0]
    assert load(path, label_separator=" ").labels == ("a", "b", "c")


def test_labels_are_cleaned_and_a_text_without_one_is_kept_aloud(tmp_path):
    path = cells(tmp_path, ["a#b", "A#a", "c", "", "a"])
    data = load(path, label_map={"c": None})
    assert labels(data) == [("a", "b"), ("a",), (), (), ("a",)]
    assert "without a label (2 of 5)" in data.notes["warnings"][0]
    assert len(labels(load(path, label_map={"": None}))) == 4


def test_a_split_keeps_a_rare_labels_share(tmp_path):
    rows = [f"n{number % 7}#m{number % 11}" + "#rare" * (number < 5) for number in range(300)]
    data = load_task(TaskConfig(name="a", kind="multilabel", train=str(cells(tmp_path, rows))))
    assert len(data.splits["test"]) == 60
    assert sum("rare" in one.label for one in data.splits["test"]) == 1


def test_doccanos_files(cases):
    data = load(cases / "cls_doccano_one_label_list.jsonl", "classify")
    assert collections.Counter(labels(data)) == {"pos": 2, "neg": 2}
    data = load(cases / "cls_doccano_multi.csv")
    assert labels(data) == [("price", "service")] * 2 + [("service",), ("price",)]
    [warning] = load(cases / "cls_doccano_multi.csv", "classify").notes["warnings"]
    assert "multi-label" in warning


@pytest.mark.parametrize(
    ("values", "is_doubted"),
    [
        (["a|b", "c"], True),
        (["a b", "a", "b"], True),
        (["a+b", "b+a"], True),
        (["a", "a b", "a c", "b c"], True),
        (["a b", "a c", "b c"], True),
        (["very positive", "very negative", "positive", "negative"], False),
        (["strongly agree", "slightly agree", "strongly disagree", "slightly disagree"], False),
        (["18-25", "25-35", "35-45"], False),
        (["very bad", "bad", "C#", "-1", "1", "N/A", "[URL]"], False),
    ],
)
def test_a_class_that_may_be_several_labels_is_pointed_out(tmp_path, values, is_doubted):
    data = load(cells(tmp_path, values), "classify")
    assert labels(data) == values
    assert any("multi-label" in one for one in data.notes["warnings"]) == is_doubted


@pytest.mark.parametrize("cell", ["['a' 'b']", '{"choices": ["a", "b"]}', [0, 1]])
def test_a_list_of_several_is_refused_as_a_class(tmp_path, cell):
    with pytest.raises(UserError, match=r"line 3: 2 labels .* multi-label"):
        load(cells(tmp_path, ["['a']", cell]), "classify")
    named = load(tmp_path / "a.csv", "classify", label_map={str(cell): "both"})
    assert labels(named) == ["a", "both"]


def test_label_studios_several_questions_must_be_chosen_from(tmp_path):
    results = [label_studio(["a"]), label_studio(["good"], "mood")]
    path = records(tmp_path, [{"data": {"text": "t"}, "annotations": [{"result": results}]}])
    with pytest.raises(UserError, match=r"\(topic, mood\)\. Set `label`"):
        load(path, "classify")
    assert labels(load(path, "classify", label="mood")) == ["good"]
    with pytest.raises(UserError, match=r"no column 'label'\. Columns found: text, annotation_id"):
        load(records(tmp_path, [{"annotation_id": 1, "mood": "good"}]), "classify")


def test_digits_that_cannot_be_flags_are_names(tmp_path):
    assert labels(load(cells(tmp_path, ["[3, 7]", "10"]))) == [("3", "7"), ("10",)]
    assert labels(load(cells(tmp_path, ["101", "102"]))) == [("101",), ("102",)]
    assert labels(load(cells(tmp_path, ["0", "1"]))) == [("0",), ("1",)]


@pytest.mark.parametrize("values", [["101", "10", "1"], ["101", "010"], ["101.0", "0.0"]])
def test_digits_that_may_be_flags_or_names_are_refused(tmp_path, values):
    with pytest.raises(UserError, match=r"line 2: '101.* Write flags as"):
        load(cells(tmp_path, values))
    assert labels(load(tmp_path / "a.csv", label_separator=";")) == [(one,) for one in values]


def test_label_studios_single_choice_is_not_split_at_its_comma(tmp_path):
    path = cells(tmp_path, ["arts, crafts", json.dumps({"choices": ["arts, crafts", "food"]})])
    assert labels(load(path)) == [("arts, crafts",), ("arts, crafts", "food")]
