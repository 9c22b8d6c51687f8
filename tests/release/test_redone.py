"""A user is told why a job of the first release is done again."""

import tarfile
from pathlib import Path

import pytest

from flaxtok.errors import FlaxtokError
from flaxtok.study import executors
from tests.data.loopback import only_loopback, server, waits
from tests.release.store_example import STORED

__all__ = ["only_loopback", "server", "waits"]

RUN = ("run", "study.yaml", "--out", "run")


@pytest.fixture(autouse=True)
def example(tmp_path, monkeypatch):
    with tarfile.open(STORED / "version-1.tar.xz") as tar:
        tar.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def test_a_remote_corpus_is_named_as_the_reason(cli, server):
    lines = Path("corpus.txt").read_text("utf-8").splitlines(keepends=True)
    (server.folder / "corpus.txt").write_text("".join(lines[1:]), "utf-8")
    said = cli(
        *RUN, f"--set=corpus.files=[hf:{server.address}/corpus.txt]", "--until=tokenizer"
    ).err
    assert "Redoing wordpiece: tokenizer" in said and "a remote corpus is now known by" in said


@pytest.mark.parametrize("is_staged", [False, True])
def test_a_pair_task_is_named_as_the_reason(cli, monkeypatch, is_staged):
    def not_run(*_):
        raise FlaxtokError("This test needs no scores.")

    monkeypatch.setattr(executors, "_finetune", not_run)
    _, *rows = Path("topics.csv").read_text("utf-8").splitlines()
    Path("topics.csv").write_text(
        "\n".join(["a,b,label", *(f"x{n},{row}" for n, row in enumerate(rows))]), "utf-8"
    )
    command = (*RUN, "--set=tasks.topics.text=a", "--set=tasks.topics.pair=b")
    if is_staged:
        assert cli(*command, "--until=pack").status == 0
    said = cli(*command, "--until=finetune").err
    assert "the task changed (pairs that share their first text now stay on one side" in said


def test_a_lone_tokenizer_json_is_named_as_the_reason(cli):
    [stored] = Path("run/artifacts").glob("tokenizer*/*/tokenizer.json")
    Path("other.json").write_text(stored.read_text("utf-8").replace("[UNK]", "<UNK>"), "utf-8")
    study = Path("study.yaml").read_text("utf-8")
    own = study.replace("algorithm: wordpiece, vocab_size: 150", "source: other.json")
    Path("study.yaml").write_text(own, "utf-8")
    assert "unknown token is now the one that its model names" in cli(*RUN, "--until=tokenizer").err
