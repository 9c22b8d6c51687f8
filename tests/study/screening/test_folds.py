import collections
import dataclasses

import numpy as np
import pytest

from flaxtok.data.labelled.config import TaskConfig
from flaxtok.data.labelled.examples import TaskData, TextExample
from flaxtok.data.labelled.load import load_task
from flaxtok.study.screening.folds import FOLDS, pool_of
from flaxtok.study.spec.files import SAMPLE


def task_of(train, dev=(), test=(), **fields):
    splits = {"train": list(train), "dev": list(dev), "test": list(test)}
    return TaskData("t", "classify", ("a", "b"), splits, "f1", **fields)


def texts(count, start=0):
    places = range(start, start + count)
    return [TextExample(str(n), f"text {n}", None, "ab"[n % 10 == 0]) for n in places]


def folds_by(pool, key):
    found = collections.defaultdict(set)
    for example, fold in zip(pool.examples, pool.folds_N, strict=True):
        found[key(example)].add(fold)
    return found


def test_folds_share_each_class_evenly_whatever_the_order():
    pool = pool_of(task_of(texts(80), texts(10, 80)))
    counts = collections.Counter(zip(pool.folds_N, (e.label for e in pool.examples), strict=True))
    assert counts == {(fold, c): n for fold in range(FOLDS) for c, n in (("a", 27), ("b", 3))}
    reordered = pool_of(task_of(texts(80, 10)[::-1], texts(10)))
    assert folds_by(reordered, lambda e: e.text) == folds_by(pool, lambda e: e.text)


def test_pairs_with_one_first_text_stay_together_across_train_and_dev():
    pairs = [TextExample("", f"premise {n % 12}", f"claim {n}", "ab"[n % 5 > 0]) for n in range(96)]
    pool = pool_of(task_of(pairs[:70], pairs[70:]))
    assert {len(folds) for folds in folds_by(pool, lambda e: e.text).values()} == {1}
    assert len(set(pool.units_N)) == 12


def test_a_few_topics_are_not_units():
    pairs = [TextExample("", f"topic {n % 3}", f"claim {n}", "ab"[n % 2]) for n in range(90)]
    pool = pool_of(task_of(pairs))
    assert {len(folds) for folds in folds_by(pool, lambda e: e.text).values()} == {FOLDS}


def test_tagged_sentences_are_cut_into_unbroken_parts_of_their_file(tmp_path):
    numbers = [*range(300), 0]
    (tmp_path / "t.conll").write_text("".join(f"w{n} B-X\nand O\n\n" for n in numbers))
    (tmp_path / "test.conll").write_text("other B-X\n")
    files = {"train": str(tmp_path / "t.conll"), "test": str(tmp_path / "test.conll")}
    task = load_task(TaskConfig(name="t", kind="tag", **files))
    pool = pool_of(task)
    assert len(task.splits["dev"]) > 20
    assert [sentence.words[0] for sentence in pool.examples] == [f"w{n}" for n in numbers]
    assert pool.folds_N.tolist() == [n // 100 for n in numbers]
    assert pool.units_N == [n // 10 for n in numbers]


def test_the_test_split_has_no_part_in_the_pool():
    first, second = (pool_of(task_of(texts(30), texts(9, 30), texts(n, 50))) for n in (5, 20))
    assert first.data == second.data and np.array_equal(first.folds_N, second.folds_N)
    assert len(first.examples) == 39 and "test" not in first.data.splits
    relabelled = [dataclasses.replace(example, label="b") for example in texts(9, 30)]
    assert pool_of(task_of(texts(30), relabelled)).data.fingerprint != first.data.fingerprint


@pytest.mark.parametrize("origin", ["same as test", "same as train"])
def test_a_borrowed_dev_split_is_left_out(origin):
    task = task_of(texts(30), texts(9, 30), notes={"origins": {"dev": origin}})
    assert pool_of(task).examples == texts(30)


def test_so_is_a_dev_file_that_is_the_test_file():
    topics = str(SAMPLE / "topics.csv")
    task = load_task(TaskConfig(name="t", kind="classify", train=topics, dev=topics, test=topics))
    assert pool_of(task).examples == task.splits["train"]
