"""The metadata at the top of a card: only what is known."""

import shutil

import pytest
from huggingface_hub import ModelCard

from flaxtok.hub.card import trained_metadata
from flaxtok.hub.export import export_model

pytestmark = pytest.mark.usefixtures("without_torch")


def metadata_of(source, out):
    export_model(source, out)
    found = ModelCard.load(out / "README.md").data.to_dict()
    return {key: found[key] for key in ("language", "license", "base_model") if key in found}


def test_a_copy_of_a_hub_model_names_it_and_keeps_its_language_and_licence(hub, saved, tmp_path):
    hub.files["owner/base"] = {path.name: path.read_bytes() for path in saved.iterdir()}
    hub.files["owner/base"]["README.md"] = b"---\r\nlanguage: ar\r\nlicense: mit\r\n---\r\n# A"
    expected = {"language": ["ar"], "license": "mit", "base_model": "owner/base"}
    assert metadata_of("owner/base", tmp_path / "out") == expected


@pytest.mark.parametrize("top", [None, "license: other", "license: [", "- mit", "language: {a: b}"])
def test_nothing_is_guessed(saved, tmp_path, top):
    source = shutil.copytree(saved, tmp_path / "source")
    if top:
        (source / "README.md").write_text(f"---\n{top}\n---\nlicense: mit\n")
    assert metadata_of(source, tmp_path / "out") == {}


def test_a_trained_model_has_the_languages_of_catalog_corpora_and_no_licence(tmp_path):
    assert trained_metadata(["cc100-ar", "wikipedia-arz", "wikipedia-ar"], "owner/base@v1") == {
        "language": ["ar", "arz"],
        "base_model": "owner/base",
    }
    for local in (tmp_path, tmp_path / "since moved"):
        assert trained_metadata(["cc100-ar", "mine.txt"], str(local)) == {}
