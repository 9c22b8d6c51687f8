import pytest
import yaml

from flaxtok.errors import UserError
from flaxtok.study.spec.study import load_study
from tests.study.conftest import write_study
from tests.study.spec.conftest import by_name


def test_extends_merges_sections_and_keeps_each_files_paths(tmp_path, monkeypatch):
    base = write_study(tmp_path / "base [1]", grid={"vocab_size": [300, 500]}).parent
    (tmp_path / "other.txt").touch()
    child = {
        "extends": "base [1]/study.yaml",
        "tokenizers": {"chars": {"algorithm": "char"}},
        "grid": {"corpus.files": ["other.txt", "base [1]/corpus.txt"]},
        "pretrain": {"epochs": 2},
    }
    (tmp_path / "child.yaml").write_text(yaml.safe_dump(child))
    monkeypatch.chdir(base)
    study = load_study(tmp_path / "child.yaml")
    assert list(by_name(study)) == ["chars.files=other.txt", "chars.files=corpus.txt"]
    pretrain = study.arms[0].settings.pretrain
    assert (pretrain.steps, pretrain.epochs, pretrain.batch_size) == (None, 2, 4)
    assert study.arms[0].settings.corpus.files == (str(tmp_path / "other.txt"),)
    assert study.config.corpus.files == (str(base / "corpus.txt"),)
    assert study.config.tasks[0].train == (str(base / "topics.csv"),)


def test_extends_may_name_a_shipped_config_but_not_itself(tmp_path):
    (tmp_path / "a.yaml").write_text("extends: quickstart\nmodel: {layers: 3}")
    assert len(load_study(tmp_path / "a.yaml").arms) == 4
    (tmp_path / "a.yaml").write_text("extends: b.yaml")
    (tmp_path / "b.yaml").write_text("extends: a.yaml")
    with pytest.raises(UserError, match="leads back"):
        load_study(tmp_path / "a.yaml")


@pytest.mark.parametrize("key", ["tokenizers.wp.source", "pretrain.checkpoint_dir"])
def test_a_tilde_without_its_slash_is_a_mistake(tmp_path, key):
    with pytest.raises(UserError, match="~my-models/bert: no such home folder"):
        load_study(write_study(tmp_path), [f"{key}=~my-models/bert"])
