import subprocess
import sys

import pytest

from tests.release.interface import current_lines, recorded_lines


def test_nothing_released_is_gone_or_changed():
    assert not recorded_lines() - current_lines()


def test_all_that_is_offered_is_on_record():
    assert not current_lines() - recorded_lines(), "Run: python -m tests.release.interface"


def test_help_imports_nothing_heavy():
    code = "import sys, flaxtok.cli.main; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "typer" in modules
    assert not {"jax", "numpy", "pydantic", "tokenizers", "transformers"} & set(modules)


@pytest.mark.parametrize(
    ("command", "nearest"),
    [
        ("run quickstrat", "quickstart"),
        ("run quickstart --set pretrain.stpes=1", "steps"),
        ("run quickstart --only wordpeice", "wordpiece"),
        ("run quickstart --until pretrian", "pretrain"),
        ("data check anercrop", "anercorp"),
        ("data check corpos.txt --kind corpus", "corpus.txt"),
        ("tokenizer train wikipedia-ra --out t", "wikipedia-ar"),
        ("tokenizer train corpus.txt --algorithm unigarm --out t", "unigram"),
    ],
)
def test_a_typo_gets_one_line_with_the_nearest_name(cli, tmp_path, monkeypatch, command, nearest):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "corpus.txt").write_text("text")
    refused = cli(*command.split())
    assert (refused.status, refused.out) == (2, "")
    (line,) = refused.err.splitlines()
    assert f"Did you mean '{nearest}'" in line
