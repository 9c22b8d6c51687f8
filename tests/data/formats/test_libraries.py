"""`hf:` and `tfds:` sources: the real libraries, on local data or over loopback."""

import json
import shutil
import sys

import pytest

from flaxtok.data.corpus.corpus import Corpus, CorpusConfig
from flaxtok.data.formats.libraries import dataset_objects
from flaxtok.data.formats.records import read_records
from flaxtok.data.labelled.config import task_config
from flaxtok.data.labelled.examples import Answer
from flaxtok.data.labelled.load import load_task
from flaxtok.errors import UserError
from tests.data.loopback import only_loopback, same_library_settings

__all__ = ["only_loopback", "same_library_settings"]

TEXTS = [f"نص {number}" for number in range(20)]


@pytest.fixture
def datasets(monkeypatch, tmp_path):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "hf")
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    return datasets


@pytest.mark.slow
def test_a_hub_layout_with_configurations_splits_and_class_names(datasets, tmp_path):
    names = datasets.ClassLabel(names=["bad", "good"])
    features = datasets.Features({"text": datasets.Value("string"), "label": names})
    labels = {"train": [0, 1] * 10, "validation": [1] * 20, "test": [-1] * 20}
    for split, numbers in labels.items():
        rows = datasets.Dataset.from_dict({"text": TEXTS, "label": numbers}, features)
        rows.to_parquet(tmp_path / "set" / "ar" / f"{split}.parquet")
    files = [{"split": split, "path": f"ar/{split}.parquet"} for split in labels]
    card = {"configs": [{"config_name": "ar", "data_files": files}]}
    (tmp_path / "set" / "README.md").write_text(f"---\n{json.dumps(card)}\n---\n")

    def load(**sources):
        return load_task(task_config({"name": "a", "kind": "classify"} | sources, tmp_path))

    data = load(train="hf:set:ar", dev="hf:set:ar")
    assert data.labels == ("bad", "good")
    assert [(item.text, item.label) for item in data.splits["test"]] == [(t, "good") for t in TEXTS]
    assert load(train="set/ar/train.parquet", dev="set/ar/validation.parquet").splits == data.splits
    streamed = read_records(f"hf:{tmp_path}/set:ar@validation", ["Text", "label"])
    assert next(streamed).values == (TEXTS[0], "good")
    with pytest.raises(UserError, match="no labelled examples"):
        load(train="hf:set:ar", test="hf:set:ar")
    with pytest.raises(UserError, match=r"could not be loaded.*validation"):
        load(train="hf:set:ar@dev")


@pytest.mark.slow
def test_sources_that_overlap_are_each_read_without_the_librarys_retries(datasets):
    class Tries:
        features = None

        def __iter__(self):
            while True:
                yield {"tries": datasets.config.STREAMING_READ_MAX_RETRIES}

    usual = datasets.config.STREAMING_READ_MAX_RETRIES
    first, second = dataset_objects("a", Tries()), dataset_objects("b", Tries())
    assert next(first)[1] == next(second)[1] == {"tries": 1}
    first.close()
    assert next(second)[1] == {"tries": 1}
    assert datasets.config.STREAMING_READ_MAX_RETRIES == usual > 1


@pytest.mark.slow
def test_saved_datasets_of_tags_and_questions(datasets, tmp_path):
    tags = datasets.List(datasets.ClassLabel(names=["O", "B-LOC"]))
    rows = {
        "tokens": [["في", "عمان"]],
        "ner_tags": [[0, 1]],
        "question": ["أين؟"],
        "context": ["في عمان"],
        "answers": [{"text": ["عمان"], "answer_start": [3]}],
    }
    datasets.Dataset.from_dict(rows).cast_column("ner_tags", tags).save_to_disk(tmp_path / "set")

    def only_example(kind):
        config = task_config({"name": "a", "kind": kind, "test": "hf:set"}, tmp_path)
        return load_task(config).splits["test"][0]

    assert only_example("tag").tags == ("O", "B-LOC")
    assert only_example("span").answers == (Answer("عمان", 3),)


@pytest.mark.slow
def test_tfds_by_name_and_by_folder(tmp_path, monkeypatch):
    tfds = pytest.importorskip("tensorflow_datasets", reason="needs the tfds extra")
    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)
    tfds.core.visibility.set_availables([tfds.core.visibility.DatasetType.TFDS_PUBLIC])
    monkeypatch.setattr(tfds.core.constants, "DATA_DIR", str(tmp_path))

    class FlaxtokSample(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")
        pkg_dir_path = tmp_path

        def _info(self):
            label = tfds.features.ClassLabel(names=["bad", "good"])
            features = tfds.features.FeaturesDict({"text": tfds.features.Text(), "label": label})
            return tfds.core.DatasetInfo(builder=self, features=features)

        def _split_generators(self, dl_manager):
            return {"train": self._generate_examples()}

        def _generate_examples(self):
            for number, text in enumerate(TEXTS):
                yield number, {"text": text, "label": number % 2}

    expected = {(text, ["bad", "good"][number % 2]) for number, text in enumerate(TEXTS)}
    for source in ("tfds:flaxtok_sample:1.0.0", "tfds:flaxtok_sample/1.0.0@train"):
        data = load_task(task_config({"name": "a", "kind": "classify", "train": source}, tmp_path))
        assert {
            (item.text, item.label) for part in data.splits.values() for item in part
        } == expected
    corpus = Corpus(CorpusConfig(files="tfds:flaxtok_sample"))
    assert corpus.unfetched() == ["tfds:flaxtok_sample"]
    assert sorted(passage.text for passage in corpus.passages()) == sorted(TEXTS)
    assert not corpus.unfetched()

    class FlaxtokBeamSample(FlaxtokSample):
        def _generate_examples(self):
            return tfds.core.lazy_imports.apache_beam.Create([])

    class FlaxtokArchiveSample(FlaxtokSample):
        def _split_generators(self, dl_manager):
            return dl_manager.extract(shutil.make_archive(tmp_path / "a", "tar", tmp_path / "in"))

    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "a.txt").touch()
    for package in ("apache_beam", "tensorflow"):
        monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(UserError, match="needs tensorflow to be prepared"):
        list(read_records("tfds:flaxtok_archive_sample", ["text"]))
    with pytest.raises(UserError, match=r"needs apache_beam to be prepared\. Install that"):
        list(read_records("tfds:flaxtok_beam_sample", ["text"]))
    with pytest.raises(UserError, match="could not be loaded"):
        list(read_records(f"tfds:{tmp_path}/flaxtok_sample/1.0.0@absent", ["text"]))
