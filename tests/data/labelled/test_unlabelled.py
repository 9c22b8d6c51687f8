"""Inputs to predict on: their ids, and their empty texts."""

import json

import pyarrow
import pytest
from pyarrow import parquet

from flaxtok.data.labelled.unlabelled import is_empty, read_unlabelled
from flaxtok.errors import UserError

ROWS = [{"ID": "007", "text": "good"}, {"ID": "b", "text": " "}, {"ID": None, "text": "bad"}]


def saved(path, rows):
    if path.suffix == ".parquet":
        parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    elif path.suffix == ".jsonl":
        path.write_text("\n".join(map(json.dumps, rows)))
    else:
        lines = [rows[0], *(row.values() for row in rows)]
        path.write_text("".join(",".join(cell or "" for cell in line) + "\n" for line in lines))
    return path


def ids(path, kind="classify", **keys):
    return [example.id for example in read_unlabelled(path, kind, **keys)]


@pytest.mark.parametrize("kind", ["classify", "tag"])
@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.parquet"])
def test_the_users_ids_are_kept_and_empty_texts_are_named(tmp_path, capfd, name, kind):
    examples = read_unlabelled(saved(tmp_path / name, ROWS), kind)
    assert [example.id for example in examples] == ["007", "b", "row-3"]
    assert list(map(is_empty, examples)) == [False, True, False]
    assert "1 of 3 texts are empty (first: id b)" in capfd.readouterr().err


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.parquet"])
def test_ids_in_another_column_must_be_asked_for(tmp_path, name):
    path = saved(tmp_path / name, [{"user_id": user, "text": "good"} for user in "xy"])
    assert (ids(path), ids(path, id="user_id")) == (["1", "2"], ["x", "y"])
    with pytest.raises(UserError, match="tweet"):
        ids(path, id="tweet")


def test_a_table_named_as_plain_text_is_pointed_out(tmp_path, capfd):
    assert len(read_unlabelled(saved(tmp_path / "reviews", ROWS), "classify")) == 4
    assert "looks like a table" in capfd.readouterr().err
