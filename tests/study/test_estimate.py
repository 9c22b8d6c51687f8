import json

import pytest

from flaxtok.study.spec.files import shipped_configs
from tests.study.conftest import TOPICS, write_study

pytestmark = pytest.mark.usefixtures("no_network")


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_dry_run_counts_shared_work_once_and_writes_nothing(cli, tmp_path):
    def estimate(*flags, **changes):
        return cli("run", write_study(tmp_path, **changes), "--dry-run", "--json", *flags).json

    grid = {"finetune.learning_rate": [0.1, 0.2]}
    plain, crossed = estimate("--until", "pretrain"), estimate("--until", "pretrain", grid=grid)
    assert crossed["flops"] == plain["flops"] > 0
    assert crossed["disk_bytes"] == plain["disk_bytes"] > 0
    stages = estimate(grid=grid)["arms"][1]["stages"]
    assert stages["pretrain"] == {"jobs": 2, "cached": 0, "shared": 2}
    assert stages["finetune"] == {"jobs": 2, "cached": 0, "shared": 0}
    longer = estimate("--until", "pretrain", "--only", "wp", pretrain={"steps": 40})
    assert longer["flops"] == pytest.approx(5 * plain["flops"])
    assert longer["hours"] == pytest.approx(5 * plain["hours"])
    assert not (tmp_path / "runs").exists()


def test_a_dry_run_lists_what_is_missing(cli, tmp_path):
    study = write_study(
        tmp_path,
        corpus={"files": ["cc100-ar"]},
        tokenizers={"a": {"source": "nobody/tokenizer"}, "b": {"from": "nobody/model"}},
        tasks=["anercorp", "xnli-ar", "sanad", TOPICS | {"train": "absent.csv"}],
        missing_tasks="download-or-skip",
    )
    estimate = cli("run", study, "--dry-run", "--json").json
    assert set(estimate["missing"]) == {
        *("anercorp", "xnli-ar", "sanad", "topics"),
        *("cc100-ar", "nobody/tokenizer", "nobody/model"),
    }
    assert estimate["skipped"] == ["sanad"]
    assert estimate["arms"][0]["stages"]["finetune"]["jobs"] == 2 * 3
    assert "and skipped: sanad." in cli("run", study, "--dry-run").out


MBERT = {
    "model_type": "bert",
    "vocab_size": 119_547,
    "hidden_size": 768,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "intermediate_size": 3072,
    "max_position_embeddings": 512,
}


@pytest.fixture
def cached_config(tmp_path, monkeypatch):
    """Puts a config.json, and nothing else of the model, into an empty cache of the hub."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))

    def store(config):
        repository, commit = tmp_path / "hub/models--nobody--model", 40 * "a"
        files = {"refs/main": commit, f"snapshots/{commit}/config.json": json.dumps(config)}
        for path, text in files.items():
            (repository / path).parent.mkdir(parents=True, exist_ok=True)
            (repository / path).write_text(text)

    return store


def test_a_model_that_is_not_downloaded_has_its_configs_size_or_none(cli, tmp_path, cached_config):
    study = write_study(tmp_path, tokenizers={"theirs": {"model": "nobody/model"}})
    [arm] = cli("run", study, "--dry-run", "--json").json["arms"]
    assert (arm["parameters"], arm["flops"], arm["disk_bytes"]) == (None, None, None)
    shown = cli("run", study, "--dry-run").out
    assert "Of unknown cost, and not counted: theirs." in shown and "hours" not in shown

    cached_config(MBERT)
    estimate = cli("run", study, "--dry-run", "--json").json
    assert estimate["arms"][0]["parameters"] == pytest.approx(178e6, rel=0.01)
    assert estimate["missing"] == ["nobody/model"]


def test_a_dry_run_refuses_a_model_that_the_run_would(cli, tmp_path, cached_config):
    cached_config(MBERT | {"model_type": "gpt2"})
    (tmp_path / "no-weights").mkdir()
    (tmp_path / "no-weights/config.json").write_text(json.dumps(MBERT))
    for model, cause in (("nobody/model", "gpt2"), ("no-weights", "model.safetensors")):
        refused = cli("run", write_study(tmp_path, tokenizers={"a": {"model": model}}), "--dry-run")
        assert refused.status == 2
        assert cause in refused.err


@pytest.mark.parametrize(
    "name", [name for name in shipped_configs() if not name.startswith("fast-")]
)
def test_every_shipped_config_passes_a_dry_run(cli, tmp_path, name):
    estimate = cli("run", name, "--dry-run", "--json").json
    assert len(estimate["arms"]) > 1
    assert all(arm["flops"] is None or arm["flops"] > 0 for arm in estimate["arms"])
    has_only_downloaded_arms = name in ("paper-prefix-free", "adapt-arabic")
    assert estimate["flops"] > 0 or has_only_downloaded_arms
    assert bool(estimate["missing"]) == (name != "quickstart")
    assert not list(tmp_path.iterdir())
    if name != "quickstart":
        assert f"flaxtok run {name}" in shipped_configs()[name].read_text("utf-8")[:800]
