"""Labelled texts, in every format and as people really save them."""

import csv
import gzip
import io
import json
import zipfile

import openpyxl
import pyarrow
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from flaxtok.data.formats import limits
from flaxtok.data.formats.changes import Changes
from flaxtok.data.formats.delimited import starts_a_table
from flaxtok.data.formats.records import is_record_source, read_records
from flaxtok.data.labelled.config import TaskConfig
from flaxtok.data.labelled.files import TaskFiles, read_task
from flaxtok.data.labelled.load import load_task
from flaxtok.data.labelled.unlabelled import read_unlabelled
from flaxtok.errors import UserError

ROWS = [("الطعام لذيذ", "pos"), ("خدمة بطيئة", "neg"), ("007", "pos")]
BODY = "الطعام لذيذ,pos\nخدمة بطيئة,neg\n007,pos\n"


def read(path, changes=None, kind="classify", **keys):
    task = TaskFiles(name="test", kind=kind, train=str(path), **keys)
    return [(item.text, item.label) for item in read_task(task, changes or Changes())["train"]]


@pytest.fixture
def saved(tmp_path):
    def save(name, text):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return save


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "text,label\n" + BODY),
        ("a.CSV", "\ufeff" + ("text,label\n" + BODY).replace("\n", "\r\n").rstrip()),
        ("a.csv", ("text,label\n" + BODY).replace("\n", "\r")),
        ("a.csv", ("text,label\n" + BODY).replace(",", ";")),
        ("a.csv", ("text,label\n" + BODY).replace(",", "\t")),
        ("a.csv", ("text,label\n" + BODY).replace(",", ", ")),
        ("a.csv", ("text,label\n" + BODY).replace("\n", ",,\n")),
        ("a.csv", "sep=;\n" + ("text,label\n" + BODY).replace(",", ";")),
        ("a.csv", 'Reviews of "2024,\n,\ntext,label\n' + BODY),
        ("a.csv", "\n Text ,LABEL\u200f\n" + BODY.replace("\n", "\n,\n\n")),
        ("a.csv", "text,label\n" + BODY.replace("007", "text,label\n007")),
        ("a.csv", "text,label\n" + BODY.replace("007,pos", "007,pos \u200f")),
        ("a.tsv", ("text,label\n" + BODY).replace(",", "\t")),
        ("a.txt", ("text,label\n" + BODY).replace(",", "|")),
        ("a.jsonl", "\n\n".join(json.dumps({"Text": a, "label": b}) for a, b in ROWS)),
        ("a.json", "\n".join(json.dumps({"text": a, "label": b}) for a, b in ROWS)),
        ("a.json", json.dumps([{"text": a, "label": b} for a, b in ROWS], indent=1)),
        ("a.jsonl", json.dumps([{"text": a, "label": b} for a, b in ROWS])),
    ],
)
def test_a_file_saved_another_way_gives_the_clean_result(saved, name, text):
    assert read(saved(name, text)) == ROWS


def test_the_binary_formats_and_a_folder_per_class_give_the_same(tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(f"text,label\n{BODY}".encode()))
    table = pyarrow.table({"Label": [b for _, b in ROWS], "text": [a for a, _ in ROWS]})
    parquet.write_table(table, tmp_path / "a.parquet")
    workbook(
        tmp_path / "a.xlsx", notes=[["Read me"]], data=[["Title"], [], ["Text", "label"], *ROWS]
    )
    for name in ("a.csv.gz", "a.parquet", "a.xlsx"):
        assert read(tmp_path / name) == ROWS
    for number, (text, label) in enumerate(ROWS):
        (tmp_path / "classes" / label).mkdir(parents=True, exist_ok=True)
        (tmp_path / "classes" / label / f"{number}.txt").write_text(text + "\n", encoding="utf-8")
    (tmp_path / "classes" / "pos" / ".DS_Store").write_bytes(b"\0\xff")
    changes = Changes()
    assert sorted(read(tmp_path / "classes", changes)) == sorted(ROWS)
    assert changes.skipped == {"other_files": 1}
    (tmp_path / "classes").rename(tmp_path / "train")
    with pytest.raises(UserError, match="'train' is a split, not a class"):
        read(tmp_path)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.tuples(st.text('اب ,;"\t\n\u2028', max_size=6), st.text('xy,"', min_size=1))),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_whatever_a_csv_writer_wrote_is_read_back(tmp_path_factory, rows, separator, quoting):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([("text", "label"), *rows])
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(text.getvalue().encode())
    found = [record.values for record in read_records(path, ["text", "label"])]
    assert [(a.lstrip(" "), b) for a, b in found] == [(a.lstrip(" "), b) for a, b in rows]


def test_utf16_needs_its_encoding(cases):
    with pytest.raises(UserError, match=r"cls_excel_utf16\.tsv.*`encoding`"):
        read(cases / "cls_excel_utf16.tsv")
    labels = [label for _, label in read(cases / "cls_excel_utf16.tsv", encoding="utf-16")]
    assert sorted(labels) == ["إيجابي", "إيجابي", "سلبي"]


def test_labels_that_look_missing_are_classes(cases):
    rows = read(cases / "cls_na_labels.csv")
    assert sorted(label for _, label in rows) == ["N/A", "NA", "None", "None", "Offensive"]
    assert rows[2][0] == "null"


def test_stray_quotes_in_tsv_are_text(cases):
    rows = read(cases / "cls_stray_quotes.tsv")
    assert [label for _, label in rows] == ["pos", "neg", "neg", "pos"]
    assert rows[0][0].startswith('"')
    assert rows[2][0].endswith('"')


def test_an_extra_field_is_located(cases):
    with pytest.raises(UserError, match=r"cls_extra_field\.csv, line 2: 3 fields where 2 were"):
        read(cases / "cls_extra_field.csv")


def test_marks_around_a_label_make_no_new_class(cases):
    changes = Changes()
    labels = [label for _, label in read(cases / "cls_label_marks.csv", changes)]
    assert sorted(labels) == ["إيجابي"] * 3 + ["سلبي"] * 2
    assert changes.repaired == {"label_trimmed": 3}


@pytest.mark.parametrize(
    ("body", "first"),
    [
        ('"say ""hi"""\tpos\nplain\tneg\n', 'say "hi"'),
        ('"one, two"\tpos\nplain\tneg\n', "one, two"),
        ('"one"\tpos\n"two"\tneg\n', "one"),
        ('"two\nlines"\tpos\nplain\tneg\n', "two\nlines"),
    ],
)
def test_a_tsv_quoted_by_a_spreadsheet_asks_for_the_setting(saved, body, first):
    path = saved("a.tsv", "text\tlabel\n" + body)
    with pytest.raises(UserError, match=r"line 2.*`quoting`"):
        read(path)
    assert read(path, quoting="standard")[0] == (first, "pos")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "text,label\n", "no labelled examples"),
        ("a.csv", "text,label\na,\n", "no labelled examples. Dropped: no_label 1"),
        ("a.csv", "Title\ntexts;label\na;b\n", "Columns found: texts, label. Did you mean 'texts'"),
        ("a.csv", "text,label,label\na,b,c\n", "2 columns are named 'label'"),
        ("a.csv", 'text,label\n"a\nb",x\n"open,x\nc,y\n', "line 4: a quote is not closed"),
        ("a.csv", "text,label\na,x\nb\n", "line 3: 1 field where 2"),
        ("a.jsonl", '{"text": "a", "label": 1}\n\n{"text": "b', "line 3: invalid JSON"),
        ("a.jsonl", '{"text": "a", "label": 1}\n{"text": "b"}', "line 2: no column 'label'"),
        ("a.jsonl", '{"text": "\\ud83d", "label": 1}', "line 1: 'text' is not valid Unicode"),
        ("a.jsonl", '{"text": "a", "label": [1, 2]}', "line 1: 2 labels (1, 2) where one class"),
        ("a.jsonl", '"a"\n', "expected a JSON object"),
        ("a.jsonl", '{"a": ' + "[" * 101 + "]" * 101 + "}", "limit of 100 levels"),
        ("a.json", "[" * 200_000, "limit of 100 levels"),
        ("a.xlsx", "text,label\n", "not a readable xlsx"),
        ("a.xls", "", "Save it as .xlsx"),
        ("a.tar.gz", "", "Unpack it"),
        ("a.parquet", "text,label\n", "not a readable Parquet"),
    ],
    ids=lambda value: value[:20],
)
def test_a_broken_file_gets_one_line_that_names_it(saved, name, text, message):
    with pytest.raises(UserError) as error:
        read(saved(name, text))
    assert name in str(error.value)
    assert message in str(error.value)
    assert "\n" not in str(error.value)


def test_what_is_dropped_or_merged_is_counted(saved):
    path = saved("a.csv", "Title\ntext,label\na,x\nb,x\nc,X\n,x\nd,\ne,spam\nf,1\ng,01\n")
    changes = Changes()
    rows = read(path, changes, label_map={"spam": None, "1": "one"})
    assert [label for _, label in rows] == ["x", "x", "x", "one", "01"]
    assert changes.dropped == {"empty_text": 1, "no_label": 1, "label_mapped_to_null": 1}
    assert changes.repaired == {"label_case": 1}
    assert changes.skipped == {"rows_above_header": 1}
    assert changes.places["no_label"] == ["a.csv, line 7"]
    assert ("c", "X") in read(path, label_map={"x": "x", "X": "X"})


def test_columns_by_number(saved):
    assert read(saved("a.csv", BODY.replace(",", ";")), header=False) == ROWS
    with pytest.raises(UserError, match="numbers from 1 to 2"):
        read(saved("a.csv", BODY), header=False, label="3")


def test_numbers(saved):
    path = saved("a.csv", "text;label\na;0\nb;3,5\nc;٢٫٥\nd;-1e2\n")
    assert [label for _, label in read(path, kind="regress")] == [0, 3.5, 2.5, -100]
    for unclear in ("1,234", "nan", "high"):
        with pytest.raises(UserError, match=f"line 2: the label '{unclear}'"):
            read(saved("a.csv", f"text;label\na;{unclear}\n"), kind="regress")


def test_a_workbook_gives_numbers_as_typed_and_asks_which_sheet(tmp_path):
    rows = [["text", "label"], ["a_x000D_\nb", 5.0], [12, 4]]
    path = workbook(tmp_path / "a.xlsx", one=rows, two=[*rows, ["c", "#REF!"]])
    with pytest.raises(UserError, match=r"several sheets fit \(one, two\)"):
        read(path)
    assert read(path, sheet="One") == [("a\nb", "5"), ("12", "4")]
    with pytest.raises(UserError, match="sheet 'two', row 4: 'label' holds the error #REF!"):
        read(path, sheet="two")


def test_input_past_a_limit_is_refused(saved, tmp_path, monkeypatch):
    with pytest.raises(UserError, match="line 10002: more than the limit of 10,000"):
        read(saved("a.csv", "text,label\n" + "".join(f"a,{n}\n" for n in range(10_001))))
    for name, separator in (("a.csv", ","), ("a.tsv", "\t")):
        long = f"text{separator}label\n{'a' * (limits.FIELD_CHARACTERS + 1)}{separator}x\n"
        with pytest.raises(UserError, match=r"line 2: .* limit of 16,000,000"):
            read(saved(name, long))
    path = workbook(tmp_path / "a.xlsx", one=[["text", "label"], *ROWS])
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", bytes(2_000_000))
    monkeypatch.setattr(limits, "XLSX_BYTES", 1_000_000)
    with pytest.raises(UserError, match="over the limit of 1,000,000"):
        read(path)


def test_which_sources_have_columns():
    assert all(map(is_record_source, ["a.JSONL.gz", "a.xlsx", "hf:a/b", "tfds:a"]))
    assert not any(map(is_record_source, ["a.txt.gz", "a"]))


@pytest.mark.parametrize(
    ("start", "is_table"),
    [
        ("Reviews\n\ntext,label\ngood,pos", True),
        ("Reviews\ntext,label\n" + BODY * 2, True),
        ("Prose.\nCall, text, or write.", False),
        ("Prose.\nCall, text, or write.\nRed, green, blue.\nThe end.\n", False),
        ("Prose.\n" * 49 + "Call, text, or write.\nRed, green, blue.\nThe end.\n", False),
    ],
    ids=range(5),
)
def test_a_table_is_told_from_prose_however_few_its_rows(start, is_table):
    assert starts_a_table(start, "text") == is_table


def test_inputs_to_predict_on_keep_their_empty_lines(saved):
    found = read_unlabelled(saved("a.txt", "one\n\nthree\n\n"), "classify")
    assert [(item.id, item.text) for item in found] == [("1", "one"), ("2", ""), ("3", "three")]
    [found] = read_unlabelled(saved("a.csv", "A;B\nx;y\n"), "regress", text="a", pair="b")
    assert (found.text, found.pair, found.label) == ("x", "y", None)


@pytest.mark.parametrize(
    ("usual", "other", "is_warned_of"),
    [
        ("1", "1.0", True),
        ("sport", "sport.", True),
        ("sport", "ｓｐｏｒｔ", True),
        ("not sure", "not_sure", True),
        ("إيجابي", "ايجابى", True),
        ("رياضة", "رِياضـه", True),
        ("1", "-1", False),
        ("1-2", "12", False),
        ("A", "A-", False),
        ("C", "C++", False),
    ],
)
def test_labels_that_look_alike_stay_apart_with_a_warning(saved, cli, usual, other, is_warned_of):
    path = saved("a.csv", f"text,label\none,{usual}\ntwo,{other}\n")
    checked = cli("data", "check", path, "--kind", "classify", "--json")
    assert checked.json["labels"] == {usual: 1, other: 1}
    assert ("are two classes" in checked.err) == is_warned_of


def test_a_total_row_is_no_example(saved):
    rows = [f"text {number},{number / 4}\n" for number in range(6)]
    with pytest.raises(UserError, match=r"line 8: .* total row"):
        read(saved("a.csv", "".join(["text,label\n", *rows, "Total,3.75\n"])), kind="regress")
    moved_up = saved("b.csv", "".join(["text,label\n", "Total,3.75\n", *rows]))
    assert read(moved_up, kind="regress")[0] == ("Total", 3.75)


def test_class_folders_that_are_linked_nested_or_hold_documents(tmp_path):
    for name in ("top/classes/a/1.txt", "top/classes/a/2.docx", "elsewhere/3.txt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    classes = tmp_path / "top" / "classes"
    (classes / "b").symlink_to(tmp_path / "elsewhere")
    data = load_task(TaskConfig(name="a", kind="classify", test=str(classes)))
    assert (data.labels, data.notes["dropped"]) == (("a", "b"), {"not_being_plain_text": 1})
    (classes / "b").unlink()
    (tmp_path / "elsewhere").rename(classes / "b")
    with pytest.raises(UserError, match="one level further down"):
        load_task(TaskConfig(name="a", kind="classify", test=str(classes.parent)))
