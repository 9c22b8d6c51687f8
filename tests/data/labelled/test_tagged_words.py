"""Tagged sentences in every layout and tagging scheme."""

import csv
import io
import json
import random
import re

import numpy as np
import pytest
from seqeval.metrics.sequence_labeling import get_entities

from flaxtok.data.formats.changes import Changes
from flaxtok.data.labelled.config import TaskConfig
from flaxtok.data.labelled.files import TaskFiles, read_task
from flaxtok.data.labelled.load import load_task
from flaxtok.data.labelled.unlabelled import read_unlabelled
from flaxtok.errors import UserError

CLEAN = 'Abu B-PER\nBakr I-PER\nAli B-PER\n" O\n\n# O\nRabat B-Population-Center\n'
SENTENCES = [
    (("Abu", "Bakr", "Ali", '"'), ("B-PER", "I-PER", "B-PER", "O")),
    (("#", "Rabat"), ("O", "B-Population-Center")),
]
ROWS = [(n, *pair) for n, one in enumerate(SENTENCES) for pair in zip(*one, strict=True)]
FIRST_ONLY = [(n if word in ("Abu", "#") else "", word, tag) for n, word, tag in ROWS]
NUMBERED = zip([1, 2, 3, 4, 0, 1, 2], CLEAN.splitlines(keepends=True), strict=True)


def table(names, rows):
    text = io.StringIO()
    csv.writer(text).writerows([names, *rows])
    return text.getvalue()


def read(path, **keys):
    task = TaskFiles(name="test", kind="tag", train=str(path), **keys)
    return [(item.words, item.tags) for item in read_task(task, Changes())["train"]]


def saved(folder, text, name="a.conll"):
    (folder / name).write_bytes(text.encode())
    return folder / name


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.conll", CLEAN),
        ("a.txt", "\ufeff" + CLEAN.replace("\n", " \r\n").rstrip()),
        ("a.tsv", "Word\tTag\n" + CLEAN.replace(" ", "\t").replace("\n\n", "\n\t\n\n")),
        ("a", "-DOCSTART- -X- O\n\n" + CLEAN.replace(" ", "  NN ")),
        ("a.conll", CLEAN.replace("Abu B", "Abu I").replace("Rabat B", "Rabat I")),
        ("a.conll", CLEAN.replace("I-", "E-").replace("Ali B", "Ali S").replace("at B", "at S")),
        ("a.conll", CLEAN.replace("I-", "L-").replace("Ali B", "Ali U")),
        ("a.conll", CLEAN.replace("I-PER", "i-per").replace(" O", " o")),
        ("a.conll", re.sub(r"([BI])-(.*)", r"\2-\1", CLEAN)),
        ("a.conll", re.sub(r"([BI])-(.*)", r"\2_\1", CLEAN).replace("Ali PER_B", "Ali PER_S")),
        ("a.conll", "# newdoc\n# text = Abu O\n" + CLEAN.replace("\n\n", "\n\n#Text=a b\n# 2\n")),
        ("a.conll", "# id 7 domain=ar\n" + CLEAN.replace(" ", " _ _ ")),
        ("a.conll", '# text = "Abu, Bakr"\n' + CLEAN.replace(" ", "\t")),
        ("a.conll", CLEAN.replace("I-PER", "I-PER B-KIN")),
        ("a.conll", CLEAN.replace("I-PER", "I-PER|B-KIN")),
        ("a.csv", table(("tokens", "tags"), [map(list, one) for one in SENTENCES])),
        ("a.csv", table(("tokens", "tags"), [map(np.array, one) for one in SENTENCES])),
        ("a.csv", "word;tag\n" + CLEAN.replace('"', '""""').replace(" ", ";")),
        ("a.jsonl", "\n".join(json.dumps({"tokens": a, "ner_tags": b}) for a, b in SENTENCES)),
        ("a.conll", "".join(f"{n} {line}" if line.strip() else line for n, line in NUMBERED)),
        ("a.tsv", "Tagged in 2024\n\ntoken\tlabel\n" + CLEAN.replace(" ", "\t")),
        ("a.tsv", "tag\tsentence\tword\n" + "".join(f"{t}\tno. {n}\t{w}\n" for n, w, t in ROWS)),
        ("a.csv", table(("Sentence #", "Word", "Tag"), [*ROWS[:2], (), *ROWS[2:]])),
        ("a.csv", table(("sent_id", "token", "ner"), FIRST_ONLY)),
        ("a.csv", table(("text", "labels"), [map(" ".join, one) for one in SENTENCES])),
        (
            "a.jsonl",
            "\n".join(json.dumps({"sentence": n, "word": w, "tag": t}) for n, w, t in ROWS),
        ),
    ],
)
def test_every_layout_gives_the_same_sentences(tmp_path, name, text):
    assert read(saved(tmp_path, text, name)) == SENTENCES


def test_iob2_has_the_entities_that_seqeval_finds_in_any_tags(tmp_path):
    draw = random.Random(0)
    choices = ["O", *(f"{role}-{kind}" for role in "BIES" for kind in "XY")]
    written = [draw.choices(choices, k=draw.randint(1, 9)) for _ in range(400)]
    text = "\n\n".join("\n".join(f"w {tag}" for tag in tags) for tags in written)
    for before, (_, after) in zip(written, read(saved(tmp_path, text)), strict=True):
        assert get_entities(list(after)) == get_entities(before)
        assert sum(tag.startswith("B-") for tag in after) == len(get_entities(before))


def test_the_tag_column_is_chosen_and_plain_tags_are_scored_by_accuracy(tmp_path):
    path = saved(tmp_path, "Ali NNP B-PER\nran VBD O\n")
    data = load_task(TaskConfig(name="pos", kind="tag", train=str(path), test=str(path), label=2))
    assert (data.labels, data.metric) == (("NNP", "VBD"), "accuracy")


def test_tags_without_prefixes_become_entities(tmp_path):
    assert read(saved(tmp_path, "a PER\nb PER\nc O\n"))[0][1] == ("B-PER", "I-PER", "O")


@pytest.mark.parametrize(
    ("name", "sentences", "words", "types"),
    [
        ("ner_suffix_tags.conll", 2, 11, ["PER", "LOC", "PER", "LOC"]),
        ("ner_comment_lines.iob2", 2, 6, ["PER", "LOC", "PER"]),
        ("ner_tab_spaced_type.conll", 2, 6, ["Person Name", "City", "Person Name"]),
        ("ner_doccano_spans.jsonl", 2, 6, ["PER", "LOC", "PER"]),
    ],
)
def test_files_from_other_tools(cases, name, sentences, words, types):
    found = read(cases / name)
    assert (len(found), sum(len(one) for one, _ in found)) == (sentences, words)
    assert [kind for _, tags in found for kind, _, _ in get_entities(list(tags))] == types


@pytest.mark.parametrize("tags", [("B-X", "O", "O"), ("HT", "#", "SYM")])
def test_hashtags_are_words(tmp_path, tags):
    words = ("#tag", "#", "#")
    text = "# newpar\n" + "".join(
        f"{word} {tag}\n\n" for word, tag in zip(words, tags, strict=True)
    )
    found = read(saved(tmp_path, f"{text}$ {tags[-1]}\n"))
    assert found[:3] == [((word,), (tag,)) for word, tag in zip(words, tags, strict=True)]


@pytest.mark.parametrize(
    "text",
    [
        "in -X- _ O\nNew -X- _ B-City Name\nYork -X- _ I-City Name\n",
        "in\tO\nNew\tCity Name-B\nYork\tCity Name-I\n",
        "in\tO\nNew\tB-City Name\tB-Other Name\nYork\tI-City Name\n",
    ],
)
def test_types_with_spaces(tmp_path, text):
    assert read(saved(tmp_path, text)) == [
        (("in", "New", "York"), ("O", "B-City Name", "I-City Name"))
    ]


def test_tabs_allow_a_word_with_spaces(tmp_path):
    assert read(saved(tmp_path, "in\tO\nHa Noi\tB-LOC\n")) == [(("in", "Ha Noi"), ("O", "B-LOC"))]


@pytest.mark.parametrize(
    ("text", "unchosen"),
    [
        ("at O\nRabat B-ORG B-LOC\nBank I-ORG\nFez B-LOC\n", 2),
        ("at O O\nRabat B-ORG B-LOC\nBank I-ORG\nFez B-LOC O\n", 2),
        ("at O O\nRabat B-ORG B-LOC\nBank I-ORG O\nFez B-LOC O\n", 3),
    ],
)
def test_nested_tags_are_read_from_one_column_and_the_choice_is_named(tmp_path, text, unchosen):
    path = str(saved(tmp_path, text))
    columns = {2: ("O", "B-ORG", "I-ORG", "B-LOC"), 3: ("O", "B-LOC", "O", "O")}
    for label in (None, 2, 3):
        data = load_task(TaskConfig(name="a", kind="tag", test=path, label=label))
        assert data.splits["test"][0].tags == columns[label or unchosen]
        said = ["nested tags" in one and "`label`" in one for one in data.notes["warnings"]]
        assert said == ([] if label else [True])


def test_nested_columns_need_share_no_type(tmp_path):
    path = str(saved(tmp_path, "1 at O O\n2 Fez B-ORG B-LOC\n3 Bank I-ORG O\n"))
    assert load_task(TaskConfig(name="a", kind="tag", test=path)).notes["repaired"] == {
        "nested_tags": 2
    }


def test_chunks_beside_entities_are_not_nested(tmp_path):
    text = "Ali NNP B-NP B-PER\nran VBD B-VP O\n. . O O\n"
    data = load_task(TaskConfig(name="a", kind="tag", test=str(saved(tmp_path, text))))
    assert (data.splits["test"][0].tags, data.notes["warnings"]) == (("B-PER", "O", "O"), [])
    with pytest.raises(UserError, match="line 4: 3 columns where 4"):
        read(saved(tmp_path, text + "Fez NNP B-NP\n"))


def test_conllu(tmp_path):
    rows = ["# text = don't", "1-2\tdon't\t_\t_", "1\tdo\tdo\tAUX", "2\tn't\tnot\tPART"]
    assert read(saved(tmp_path, "\n".join(rows), "a.conllu")) == [(("do", "n't"), ("AUX", "PART"))]


def test_words_that_normalization_erases_are_kept(cases):
    sentences = read(cases / "ner_vanishing_words.conll")
    assert [len(words) for words, _ in sentences] == [8, 7, 1]
    assert [get_entities(list(tags)) for _, tags in sentences] == [
        [("ORG", 4, 5)],
        [("LOC", 2, 4), ("LOC", 6, 6)],
        [],
    ]


def test_a_long_sentence_stays_whole(cases):
    [(words, tags)] = read(cases / "ner_long_sentence.conll")
    assert len(words) == 101
    assert get_entities(list(tags)) == [("LOC", 1, 1), ("LOC", 99, 100)]


def test_a_missing_tag_is_located(cases):
    with pytest.raises(UserError, match=r"ner_missing_tag\.conll, line 3: missing tag"):
        read(cases / "ner_missing_tag.conll")


def test_faults_are_located(tmp_path):
    with pytest.raises(UserError, match="line 8: 3 columns where 2"):
        read(saved(tmp_path, CLEAN + "New York B-LOC\n"))
    path = saved(tmp_path, CLEAN + "Omar BPER\n")
    with pytest.raises(UserError, match=r"line 8: 'BPER' .* Did you mean 'B-PER'.*`label_map`"):
        read(path)
    assert read(path, label_map={"BPER": "B-PER"})[1][1][-1] == "B-PER"
    with pytest.raises(UserError, match="line 1: expected a list of words and a list of as many"):
        read(saved(tmp_path, '{"tokens": ["a", "b"], "tags": ["O"]}', "a.jsonl"))


@pytest.mark.parametrize(
    ("name", "text", "message", "keys"),
    [
        ("a.txt", 'B-PER Ali\nO "\n', "tags come before the words", {"text": 2, "label": 1}),
        ("a.txt", 'Ali\tB-PER\n""""\tO\n', "line 2: .*`quoting`", {"quoting": "standard"}),
        ("a.csv", 'Ali,B-PER\n"""",O\n', "set `header` to false", {"header": False}),
        ("a.csv", 'x,y\nAli,B-PER\n"""",O\n', "Columns found: x, y", {"text": "x", "label": "y"}),
    ],
)
def test_another_layout_is_refused_until_it_is_described(tmp_path, name, text, message, keys):
    with pytest.raises(UserError, match=message):
        read(saved(tmp_path, text, name))
    assert read(tmp_path / name, **keys) == [(("Ali", '"'), ("B-PER", "O"))]


@pytest.mark.parametrize("between", ["", "Ali,B-PER\n"])
def test_two_bare_quotes_do_not_swallow_the_rows_between_them(tmp_path, between):
    path = saved(tmp_path, f'word,tag\n",O\n{between}",O\n', "a.csv")
    with pytest.raises(UserError, match=r"line 2: .*`quoting`"):
        read(path)
    assert read(path, quoting="none")[0][0] == ('"', *between.split(",")[:-1], '"')


def test_a_row_without_a_word_ends_a_sentence_unless_it_has_an_entity_tag(tmp_path):
    assert len(read(saved(tmp_path, "word,tag\na,B-X\n,O\nb,O\n", "a.csv"))) == 2
    with pytest.raises(UserError, match="line 3: missing word for the tag 'I-X'"):
        read(saved(tmp_path, "word,tag\na,B-X\n,I-X\n", "a.csv"))


def test_numbered_tags_must_be_named(tmp_path):
    path = str(saved(tmp_path, '{"tokens": ["a", "b"], "ner_tags": [0, 1]}', "a.jsonl"))
    with pytest.raises(UserError, match="the tags are numbers"):
        load_task(TaskConfig(name="a", kind="tag", train=path, test=path))
    assert read(path, label_map={0: "O", 1: "B-PER"}) == [(("a", "b"), ("O", "B-PER"))]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "word tag\n" + CLEAN),
        ("a.tsv", "word\ttag\n" + CLEAN.replace(" ", "\t")),
        ("a.csv", table(("sentence", "token"), [row[:2] for row in ROWS])),
        ("a.txt", CLEAN),
        ("a.txt", "# sent_id = 1\n" + CLEAN.replace("-Center", " Center")),
        ("a.conll", 'Abu\nBakr\nAli\n"\n\n#\nRabat\n'),
        ("a.jsonl", "\n".join(json.dumps({"tokens": words}) for words, _ in SENTENCES)),
    ],
)
def test_sentences_to_predict_on(tmp_path, name, text):
    found = read_unlabelled(saved(tmp_path, text, name), "tag")
    assert [(item.words, item.tags) for item in found] == [(words, None) for words, _ in SENTENCES]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "word\nSee  Rabat.\n"),
        ("a.csv", "text,word\nword,a\nSee  Rabat.,b\n"),
        ("a.jsonl", '{"text": "word"}\n{"Text": "See  Rabat."}'),
    ],
)
def test_running_text_to_tag_stays_as_written(tmp_path, name, text):
    found = read_unlabelled(saved(tmp_path, text, name), "tag")
    assert [item.text for item in found] == ["word", "See  Rabat."]


def warnings_of(path, **keys):
    return load_task(TaskConfig(name="a", kind="tag", test=str(path), **keys)).notes["warnings"]


@pytest.mark.parametrize("name", ["a.conll", "a.csv"])
@pytest.mark.parametrize("gap", ["\n", "  \n"])
def test_an_empty_row_inside_an_entity_is_pointed_out(tmp_path, name, gap):
    text = f"word tag\nAbu B-PER\n{gap}Bakr I-PER\nleft O\n"
    text = text.replace(" ", ",") if name == "a.csv" else text
    [warning] = warnings_of(saved(tmp_path, text, name))
    assert warning.startswith("1 sentences start inside the entity")
    assert "first: test-2" in warning


def test_iob1_may_open_a_sentence_with_an_inside_tag(tmp_path):
    assert not warnings_of(saved(tmp_path, "saw O\nAli I-PER\nOmar B-PER\n\nSami I-PER\n"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        # As Python's csv module writes on Windows, into a file opened without newline="".
        ("word,tag\r\r\n" + "Fez,B-LOC\r\r\nis,O\r\r\n" * 5, "every sentence has one word"),
        ("line,word,tag\n" + "1,Fez,B-LOC\n2,is,O\n" * 1001, "2,002 words on average"),
        ("word,tag\nFez,O\nis,O\n", "no word is in an entity"),
    ],
    ids=["double spaced", "unknown sentence column", "hidden labels"],
)
def test_sentences_that_are_unlikely_to_be_meant_are_pointed_out(tmp_path, text, message):
    [warning] = warnings_of(saved(tmp_path, text, "a.csv"))
    assert message in warning


def test_a_label_map_that_names_a_type_and_not_its_tags_is_pointed_out(tmp_path):
    [warning] = warnings_of(saved(tmp_path, CLEAN), label_map={"PER": None})
    assert "does not change the type PER" in warning
    assert not warnings_of(saved(tmp_path, "a PER\nb O\n"), label_map={"PER": "B-PER"})


@pytest.mark.parametrize("form", ["{}:PER", "{}PER", "PER.{}"])
def test_positions_in_an_unknown_form_do_not_become_types(tmp_path, form):
    begin, inside = form.format("B"), form.format("I")
    path = saved(tmp_path, f"Abu {begin}\nBakr {inside}\nleft O\n")
    with pytest.raises(UserError, match=r"line 1: .* two types of entity"):
        read(path)
    assert read(path, label_map={begin: "B-PER", inside: "I-PER"})[0][1] == ("B-PER", "I-PER", "O")
