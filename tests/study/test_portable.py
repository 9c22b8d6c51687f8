import shutil
from pathlib import Path

import yaml

from flaxtok import run_study
from flaxtok.study import executors
from flaxtok.study.portable import with_paths_from, with_plain_paths
from flaxtok.study.spec.study import load_study
from tests.study.conftest import TOPICS, write_study


def test_a_runs_study_works_in_a_copy_of_the_project(tmp_path, monkeypatch):
    mine, theirs = tmp_path / "mine [1]", tmp_path / "elsewhere/theirs"
    (mine / "dataset").mkdir(parents=True)
    words = {"corpus": {"files": ["corp*.txt"]}, "tokenizers": {"wp": {}}}
    run_study(write_study(mine, **words), mine / "first", until="tokenizer")
    [trained] = mine.glob("first/artifacts/tokenizer/*")
    arms = {"wp": {"corpus": {"files": ["corpus.txt"]}}, "old": {"source": str(trained)}}
    study = write_study(
        mine,
        **words | {"tokenizers": arms},
        tasks=[TOPICS | {"test": "hf:dataset:name", "label_map": {"train": str(mine)}}],
        pretrain={"checkpoint_dir": "checkpoints"},
        analysis={"morphology": ["topics.csv"]},
    )
    run_study(study, mine / "runs/a", until="tokenizer")
    text = (mine / "runs/a/study.yaml").read_text("utf-8")
    assert text.count(str(tmp_path)) == 1  # The label.
    assert yaml.safe_load(text)["tasks"][0]["test"] == ["hf:../../dataset:name"]
    again = load_study(mine / "runs/a/study.yaml").resolved()
    assert with_plain_paths(again) == load_study(study).resolved()

    shutil.move(mine, theirs)
    monkeypatch.setattr(executors, "run_job", None)
    assert not run_study(
        theirs / "runs/a/study.yaml", theirs / "runs/a", until="tokenizer"
    ).failures
    assert (theirs / "runs/a/study.yaml").read_text("utf-8") == text


def test_names_and_far_paths_stay_and_a_link_is_followed_before_going_up(tmp_path):
    kept = {"files": ["wikipedia-ar", "hf:a/b", "/far/a.txt"], "from": "google-bert/bert"}
    assert with_paths_from(tmp_path, kept) == kept
    (tmp_path / "deep/target").mkdir(parents=True)
    Path(tmp_path, "link").symlink_to(tmp_path / "deep/target")
    tree = {"train": [f"{tmp_path}/link/../t.csv"]}
    assert with_paths_from(tmp_path / "run", tree) == {"train": ["../deep/t.csv"]}
