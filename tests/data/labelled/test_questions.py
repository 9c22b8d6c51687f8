"""Questions, and answers checked against their contexts."""

import json

import pytest

from flaxtok.data.labelled.config import TaskConfig
from flaxtok.data.labelled.examples import Answer
from flaxtok.data.labelled.load import content_fingerprint, load_task
from flaxtok.data.labelled.unlabelled import read_unlabelled
from flaxtok.errors import UserError

CONTEXT = " Ibn  Sina was born near Bukhara."


def load(path, **keys):
    return load_task(TaskConfig(name="qa", kind="span", train=str(path), test=str(path), **keys))


def spans(data):
    return {
        question.id: (answer.start, answer.start + len(answer.text))
        for question in data.splits["test"]
        for answer in question.answers
        if answer.start is not None
    }


def squad(folder, *questions):
    document = {"data": [{"paragraphs": [{"context": CONTEXT, "qas": questions}]}]}
    (folder / "a.json").write_text(json.dumps(document))
    return folder / "a.json"


def test_shifted_offsets_are_moved_and_an_absent_answer_is_only_evaluated(cases):
    data = load(cases / "qa_shifted_offsets.json")
    expected = {"exact": (26, 30), "early": (42, 48), "zero": (68, 73), "repeated": (58, 63)}
    assert spans(data) == expected
    assert (len(data.splits["train"]), len(data.splits["test"])) == (4, 5)
    assert set(data.notes["places"]["answer_moved"]) == {"early", "zero", "repeated"}
    assert data.notes["places"]["answer_not_in_context"] == ["absent"]


def test_vowelled_answers_need_no_repair(cases):
    data = load(cases / "qa_diacritics.json")
    assert spans(data) == {"first": (0, 7), "middle": (23, 31), "last": (63, 75)}
    assert data.notes["repaired"] == data.notes["dropped"] == {}


def test_a_long_question_is_read_whole(cases):
    data = load(cases / "qa_long_question.json")
    assert [len(item.question.split()) for item in data.splits["test"]] == [3, 103]
    assert set(spans(data).values()) == {(23, 26)}


def test_squad_2_spacing_and_repeated_ids(tmp_path):
    plausible = [{"text": "Bukhara", "answer_start": 25}]
    path = squad(
        tmp_path,
        {"id": 1, "question": "Who?", "answers": [{"text": "Ibn Sina", "answer_start": 1}]},
        {"id": 1, "question": "Where?", "answers": [{"text": " Bukhara", "answer_start": 24}]},
        {"id": 3, "question": "Why?", "is_impossible": True, "plausible_answers": plausible},
    )
    questions = load(path).splits["train"]
    assert [item.answers for item in questions] == [
        (Answer("Ibn  Sina", 1),),
        (Answer("Bukhara", 25),),
        (),
    ]
    assert {item.context for item in questions} == {CONTEXT}
    assert len({item.id for item in questions}) == 3


def test_flat_layouts(tmp_path):
    answers = {"text": ["Paris", "Bukhara"], "answer_start": [0, 25]}
    record = {"question": "Where?", "context": CONTEXT, "answers": answers}
    (tmp_path / "a.jsonl").write_text(json.dumps(record))
    [question] = load(tmp_path / "a.jsonl").splits["train"]
    assert question.answers == (Answer("Bukhara", 25), Answer("Paris", None))
    (tmp_path / "a.csv").write_text(f'Question,Context,Answer\nWhere?,"{CONTEXT}",Bukhara\n')
    assert load(tmp_path / "a.csv").splits["train"][0].answers == (Answer("Bukhara", 25),)


@pytest.mark.parametrize(
    ("question", "message"),
    [
        ({"id": "q", "question": "?"}, "question 'q': no column 'answers'"),
        ({"answers": []}, "paragraph 1, question 1: no column 'question'"),
        ({"question": "?", "answers": [["Sina"]]}, "'answers' must be a list of objects"),
        ({"question": "?", "answers": [{"text": "a", "answer_start": "x"}]}, "not a whole number"),
        ({"question": "?", "answers": [{"text": "Paris"}]}, "no answer in the training data"),
        ("?", "'qas' must be a list of objects"),
    ],
)
def test_a_broken_question_is_located(tmp_path, question, message):
    with pytest.raises(UserError, match=message):
        load(squad(tmp_path, question))


def test_questions_to_predict_on_need_no_answers(tmp_path):
    [question] = read_unlabelled(squad(tmp_path, {"question": "Who?"}), "span")
    assert (question.id, question.context, question.answers) == ("1", CONTEXT, ())


def test_a_table_keeps_its_ids_and_the_occurrence_that_it_points_to(tmp_path):
    rows = ["q1;Which?;a cat, cat or cat;cat;7.0", "q2;Why?;a cat;;", "q3;What?;scatter a cat;cat;"]
    path = tmp_path / "a.csv"
    path.write_text("\n".join(["ID;question;context;answer_text;answer start", *rows]))
    assert {item.id: item.answers for item in load(path).splits["test"]} == {
        "q1": (Answer("cat", 7),),
        "q2": (),
        "q3": (Answer("cat", 10),),
    }


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "asked,passage,reply\nWho?,Ibn Sina,Sina\n"),
        ("a.jsonl", '{"asked": "Who?", "Passage": "Ibn Sina", "reply": ["Sina"]}'),
    ],
)
def test_columns_with_other_names(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    [found] = load(tmp_path / name, text="passage", pair="asked", label="reply").splits["test"]
    assert (found.question, found.answers) == ("Who?", (Answer("Sina", 4),))
    [found] = read_unlabelled(tmp_path / name, "span", text="passage", pair="asked")
    assert (found.question, found.context) == ("Who?", "Ibn Sina")


def test_a_table_from_datasets_has_its_answers_in_every_split(cases):
    data = load(cases / "qa_datasets_to_csv.csv")
    answers = [question.answers for question in data.splits["test"]]
    assert answers == [(Answer("جنوب الأردن", 15),), (Answer("1951", 17),)]
    assert not data.notes["repaired"]


@pytest.mark.parametrize("flatten", [False, True])
def test_what_datasets_writes_as_csv_reads_as_what_it_held(tmp_path, flatten):
    import datasets

    context = 'It\'s [1], "near" Bukhara (array).'
    texts = [["It's", '"near" Bukhara (array)'], [], ["[1]"]]
    rows = [
        {
            "question": "Where?",
            "context": context,
            "answers": {"text": one, "answer_start": [context.index(text) for text in one]},
        }
        for one in texts
    ]
    dataset = datasets.Dataset.from_list(rows)
    (dataset.flatten() if flatten else dataset).to_csv(tmp_path / "a.csv")
    data = load(tmp_path / "a.csv")
    assert [[answer.text for answer in one.answers] for one in data.splits["test"]] == texts
    assert not data.notes["repaired"]


def test_a_cell_is_an_answer_if_the_passage_has_it_and_is_never_run(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("question,context,answer\nWhich?,See [1].,[1]\n")
    assert spans(load(path)) == {"test-1": (4, 7)}
    path.write_text(f"question,context,answer\nWhich?,a,{{'text': open('{path}x' 'w')}}\n")
    with pytest.raises(UserError, match=r"line 2: .* cut short or altered"):
        load(path)


def test_a_test_file_whose_answers_are_mostly_absent_is_pointed_out(tmp_path):
    (tmp_path / "a.csv").write_text("question,context,answer\nWhich?,See Fez.,B\n")
    [warning] = load_task(TaskConfig(name="a", kind="span", test=str(tmp_path / "a.csv"))).notes[
        "warnings"
    ]
    assert "1 of 1 answers are not in their passages" in warning


def test_a_test_file_with_hidden_answers_is_pointed_out(tmp_path):
    path = squad(tmp_path, {"question": "Who?", "answers": []})
    [warning] = load_task(TaskConfig(name="a", kind="span", test=str(path))).notes["warnings"]
    assert warning.startswith("in test, no question has an answer")


@pytest.mark.parametrize("also_in", [None, "train", "dev"])
def test_unanswerable_questions_in_test_alone_are_pointed_out_and_scored_anew(tmp_path, also_in):
    answered = {"question": "Where?", "answers": [{"text": "Bukhara", "answer_start": 25}]}
    unanswerable = {"question": "When?", "answers": []}
    files = {}
    for split in ("train", "dev", "test"):
        (tmp_path / split).mkdir()
        second = unanswerable if split in ("test", also_in) else answered
        files[split] = str(squad(tmp_path / split, answered, second))
    data = load_task(TaskConfig(name="qa", kind="span", **files))
    is_warned_of = any(one.startswith("only test has") for one in data.notes["warnings"])
    first_release = content_fingerprint(["span", data.labels, *data.splits.values()])
    assert is_warned_of == (data.fingerprint != first_release) == (also_in is None)
