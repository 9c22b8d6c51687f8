"""Entities as spans of characters, in the layouts of doccano, Label Studio, Prodigy and spaCy."""

import csv
import json
import unicodedata

import pandas as pd
import pytest

from flaxtok.data.labelled.config import TaskConfig
from flaxtok.data.labelled.load import load_task
from flaxtok.data.labelled.unlabelled import read_unlabelled
from flaxtok.errors import UserError

TEXTS = {"No names.": [], "Abu Bakr saw (Fez).": [(0, 8, "PER"), (14, 17, "Old Town")]}
SENTENCES = [
    (("No", "names", "."), ("O", "O", "O")),
    (
        ("Abu", "Bakr", "saw", "(", "Fez", ")", "."),
        ("B-PER", "I-PER", "O", "O", "B-Old Town", "O", "O"),
    ),
]


def objects(spans, *keys):
    return [dict(zip(keys, span, strict=True)) for span in spans]


def values(text, spans):
    return [{"start": a, "end": b, "text": text[a:b], "labels": [kind]} for a, b, kind in spans]


def annotation(text, spans, **keys):
    results = [{"from_name": "ner", "type": "labels", "value": one} for one in values(text, spans)]
    return {"result": results, "was_cancelled": False} | keys


LAYOUTS = {
    "doccano": lambda text, spans: {"text": text, "label": spans, "Comments": []},
    "doccano 1.5": lambda text, spans: {"data": text, "label": spans},
    "doccano with relations": lambda text, spans: {
        "text": text,
        "entities": objects(spans, "start_offset", "end_offset", "label"),
        "relations": [],
        "label": [],
    },
    "Label Studio": lambda text, spans: {
        "data": {"body": text},
        "annotations": [annotation(text, spans)],
        "predictions": [annotation(text, [(0, 2, "WRONG")])],
    },
    "Label Studio's JSON-MIN": lambda text, spans: (
        {"text": text, "annotation_id": 1} | ({"label": values(text, spans)} if spans else {})
    ),
    "Prodigy": lambda text, spans: (
        {"text": text, "answer": "accept"}
        | ({"spans": objects(spans, "start", "end", "label")} if spans else {})
    ),
    "spaCy": lambda text, spans: {"text": text, "label": {"entities": spans}},
}


def load(path, **keys):
    return load_task(TaskConfig(name="a", kind="tag", test=str(path), **keys))


def saved(folder, *records):
    (folder / "a.jsonl").write_text("\n".join(map(json.dumps, records)))
    return folder / "a.jsonl"


def sentences(data):
    return [(one.words, one.tags) for one in data.splits["test"]]


def entities(data):
    pairs = (pair for one in sentences(data) for pair in zip(*one, strict=True))
    return [(word, tag) for word, tag in pairs if tag != "O"]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_sentences(tmp_path, layout):
    records = [LAYOUTS[layout](*item) for item in TEXTS.items()]
    (tmp_path / "a.json").write_text(json.dumps(records, indent=1))
    for path in (saved(tmp_path, *records), tmp_path / "a.json"):
        data = load(path)
        assert (sentences(data), data.notes["repaired"]) == (SENTENCES, {})


@pytest.mark.parametrize(
    "cell",
    [lambda text, spans: json.dumps(values(text, spans)) if spans else "", lambda _, spans: spans],
)
def test_spans_in_a_tables_cell(tmp_path, cell):
    with (tmp_path / "a.csv").open("w", newline="") as file:
        rows = [(text, cell(text, spans)) for text, spans in TEXTS.items()]
        csv.writer(file).writerows([("text", "label"), *rows])
    assert sentences(load(tmp_path / "a.csv")) == SENTENCES


def test_prodigys_records_saved_again_by_pandas(tmp_path):
    records = [LAYOUTS["Prodigy"](*item) for item in TEXTS.items()]
    pd.DataFrame([*records, records[1] | {"answer": "reject"}]).to_parquet(tmp_path / "a.parquet")
    pd.read_parquet(tmp_path / "a.parquet").to_csv(tmp_path / "a.csv")
    for name in ("a.parquet", "a.csv"):
        assert sentences(load(tmp_path / name)) == SENTENCES


def test_a_span_that_cuts_a_word_takes_all_of_it_and_is_counted(tmp_path):
    data = load(
        saved(tmp_path, {"text": "زار وسمير عمان ", "label": [[5, 9, "PER"], [9, 15, "LOC"]]})
    )
    assert entities(data) == [("وسمير", "B-PER"), ("عمان", "B-LOC")]
    assert data.notes["repaired"] == {"entity_cuts_a_word": 1}
    assert "1 spans start or end inside a word" in data.notes["warnings"][0]


def test_of_nested_spans_the_outer_is_kept_unless_its_type_is_left_out(tmp_path):
    path = saved(tmp_path, {"text": "Fez Bank", "label": [[0, 3, "LOC"], [0, 8, "ORG"]]})
    assert entities(load(path)) == [("Fez", "B-ORG"), ("Bank", "I-ORG")]
    assert load(path).notes["repaired"] == {"entity_overlaps": 1}
    assert entities(load(path, label_map={"ORG": None, "LOC": "CITY"})) == [("Fez", "B-CITY")]


@pytest.mark.parametrize(
    ("before", "start"),
    [
        ("😀😀 ", 3),
        ("😀😀 ", 5),
        ("a\r\nb\r\n", 6),
        ("a\r\nb\r\n", 4),
        (unicodedata.normalize("NFD", "أَأ "), 4),
        ("بَبَ ", 3),
    ],
)
def test_positions_are_counted_as_the_tool_counted_them(tmp_path, before, start):
    record = {"text": f"{before}Fez is old", "label": [[start, start + 3, "LOC"]]}
    data = load(saved(tmp_path, record))
    assert entities(data) == [("Fez", "B-LOC")]
    assert data.notes["repaired"] == ({} if start == len(before) else {"entity_moved": 1})


def test_spans_that_omit_a_case_ending_move_no_others(tmp_path):
    short = {"text": "جاء محمدٌ اليوم", "label": [[4, 8, "PER"]]}
    right = {"text": "ذَهَبَ الوَلَدُ إلى مصر ثم عاد", "label": [[20, 23, "LOC"]]}
    data = load(saved(tmp_path, *[short] * 60, right))
    assert set(entities(data)) == {("محمدٌ", "B-PER"), ("مصر", "B-LOC")}
    assert data.notes["repaired"] == {"entity_cuts_a_word": 60}


@pytest.mark.parametrize(
    ("mended", "cause"), [(3, "entity_position_unclear"), (50, "entity_moved")]
)
def test_a_recount_that_breaks_a_span_must_mend_very_many(tmp_path, mended, cause):
    shifted = {"text": "😀 Fez is old", "label": [[3, 6, "LOC"]]}
    fitting = {"text": "😀 in Rabat now", "label": [[5, 10, "LOC"]]}
    data = load(saved(tmp_path, *[shifted] * mended, fitting))
    assert data.notes["repaired"].keys() == {cause, "entity_cuts_a_word"}
    assert data.notes["repaired"][cause] == mended + 1


@pytest.mark.parametrize(("before", "start"), [("😀", 4), ("𠮷", 4), ("你\r\n", 4)])
def test_positions_that_unspaced_text_cannot_confirm_are_warned_of(tmp_path, before, start):
    text = f"{before}我在北京工作很久"
    early = {"text": f"北京{before}", "label": [[0, 2, "LOC"]]}
    data = load(saved(tmp_path, early, {"text": text, "label": [[start, start + 2, "LOC"]]}))
    [warning] = data.notes["warnings"]
    assert warning.startswith("1 spans may be misplaced")
    assert "line 2" in warning
    span = {"start": start, "end": start + 2, "text": "北京", "label": "LOC"}
    data = load(saved(tmp_path, {"text": text, "label": [span]}))
    assert entities(data) == [("北", "B-LOC"), ("京", "I-LOC")]
    [warning] = data.notes["warnings"]
    assert warning.startswith("1 spans did not fit the text at their positions, and were moved")


def saved_three_ways(folder, *records):
    frame = pd.DataFrame(records)
    frame.to_csv(folder / "a.csv")
    frame.to_parquet(folder / "a.parquet")
    return saved(folder, *records), folder / "a.csv", folder / "a.parquet"


def test_label_studios_flat_task_without_an_annotation_is_left_out(tmp_path):
    records = [LAYOUTS["Label Studio's JSON-MIN"](*item) for item in TEXTS.items()]
    for path in saved_three_ways(tmp_path, {"text": "Omar left."}, *records):
        data = load(path)
        assert (sentences(data), data.notes["dropped"]) == (SENTENCES, {"no_annotation": 1})
        assert not data.notes["repaired"]


def test_joined_exports_that_name_their_spans_differently_are_refused(tmp_path):
    spans = values("Fez", [(0, 3, "LOC")])
    first, second = {"text": "Fez", "label": spans}, {"text": "Fez", "entities": spans}
    for path in saved_three_ways(tmp_path, first, second):
        with pytest.raises(UserError, match="under 'entities' here, and under 'label' elsewhere"):
            load(path)
    with pytest.raises(UserError, match="line 2: the spans are under 'entities'"):
        load(saved(tmp_path, first, second), label="label")
    data = load(saved(tmp_path, first, second | {"label": []}), label="label")
    assert [tags for _, tags in sentences(data)] == [("B-LOC",), ("O",)]


def test_a_span_is_moved_to_the_text_that_it_states(tmp_path):
    span = {"start": 6, "end": 9, "text": "Fez", "labels": ["LOC"]}
    data = load(saved(tmp_path, {"text": "Fez or in Fez", "label": [span]}))
    assert sentences(data)[0][1] == ("O", "O", "O", "B-LOC")
    with pytest.raises(UserError, match="line 1: the entity 'Fez' is not in the text"):
        load(saved(tmp_path, {"text": "/upload/1.txt", "label": [span]}))


def test_unspaced_text_has_a_tag_for_each_character(tmp_path):
    data = load(saved(tmp_path, {"text": "在北京，ที่ 12", "label": [[1, 3, "LOC"]]}))
    assert sentences(data) == [
        (("在", "北", "京", "，", "ที่", "12"), ("O", "B-LOC", "I-LOC", "O", "O", "O"))
    ]


def test_prodigys_own_words_are_used_and_only_accepted_texts(tmp_path):
    tokens = objects([("Fez", 0, 3), ("'s", 3, 5)], "text", "start", "end")
    record = LAYOUTS["Prodigy"]("Fez's", [(0, 3, "LOC")]) | {"tokens": tokens}
    path = saved(tmp_path, record, record | {"answer": "reject"}, record | {"answer": "ignore"})
    data = load(path)
    assert sentences(data) == [(("Fez", "'s"), ("B-LOC", "O"))]
    assert data.notes["dropped"] == {"rejection_or_skip": 2}
    assert read_unlabelled(path, "tag")[0].text == "Fez's"
    with pytest.raises(UserError, match="other entities are unknown"):
        load(saved(tmp_path, record | {"_is_binary": True}))


def test_label_studios_skipped_unlabelled_and_twice_labelled_tasks(tmp_path):
    place, person = [(0, 3, "LOC")], [(0, 3, "PER")]
    tasks = [
        [],
        [annotation("Fez", [], was_cancelled=True)],
        [annotation("Fez", person), annotation("Fez", place, ground_truth=True)],
        [annotation("Fez", person), annotation("Fez", place)],
    ]
    data = load(saved(tmp_path, *({"data": {"text": "Fez"}, "annotations": one} for one in tasks)))
    assert [tag for _, tag in entities(data)] == ["B-LOC", "B-PER", "B-LOC"]
    assert data.notes["dropped"] == {"no_annotation": 1, "rejection_or_skip": 1}
    assert data.notes["repaired"] == {"several_annotations": 1}


@pytest.mark.parametrize(
    ("spans", "message"),
    [
        ([[0, 99, "X"]], "from 0 to 99 in a text of 21 characters"),
        ([[0, 3, "X"], [4, "X"]], "is not a span"),
        ([{"start": 0, "end": 3}], "is not a span"),
        ([[1, 2, "X"]] * 10, "not its words or bytes"),
    ],
)
def test_faults_are_located(tmp_path, spans, message):
    with pytest.raises(UserError, match=f"line 1: .*{message}"):
        load(saved(tmp_path, {"text": "Marrakesh and Tangier", "label": spans}))


def test_a_text_without_a_list_of_spans_is_pointed_out_and_can_be_left_out(tmp_path):
    records = [{"text": "Fez", "label": values("Fez", [(0, 3, "LOC")])}]
    records += [{"text": "No", "label": []}, {"text": "Ali", "label": None}, {"text": "Omar"}]
    for path in saved_three_ways(tmp_path, *records):
        data = load(path)
        assert (len(sentences(data)), data.notes["repaired"]) == (4, {"spans_missing": 2})
        [warning] = data.notes["warnings"]
        assert warning.startswith("2 texts have no list of spans")
        data = load(path, label_map={"": None})
        assert [words for words, _ in sentences(data)] == [("Fez",), ("No",)]
        assert data.notes["dropped"] == {"label_mapped_to_null": 2}
