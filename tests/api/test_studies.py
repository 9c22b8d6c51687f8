import json
import pickle
import shutil
import tarfile

import pandas as pd
import pytest

import flaxtok
from tests.api.conftest import TOPICS, TOY
from tests.release.store_example import STORED

TASK = "<b>عربي"


def study(frame, tokenizer):
    return TOY | {
        "corpus": {"files": frame, "held_out": 0.1},
        "tokenizers": {"None": tokenizer, "same": {"source": tokenizer}},
        "analysis": {"characters": 0, "likelihood_characters": 0},
        "tasks": [{"name": TASK, "kind": "classify", "train": frame}],
    }


@pytest.fixture(scope="module")
def run(trained_tokenizer, tmp_path_factory):
    keys = study(pd.read_csv(TOPICS), trained_tokenizer)
    return flaxtok.run_study(keys, tmp_path_factory.mktemp("project") / "run")


def test_a_run_gives_what_its_files_hold(run):
    assert not run.failures
    stored = pd.read_csv(run.folder / "results.csv", keep_default_na=False)
    assert run.scores.to_dict("records") == stored.to_dict("records")
    assert set(run.scores["arm"]) == {"None", "same"}
    verdict = json.loads((run.folder / "verdict.json").read_bytes())
    del verdict["format_version"]
    assert vars(run.verdict) == verdict
    drawn = {path.stem: path.read_text("utf-8") for path in run.folder.glob("report/*.svg")}
    assert {name: figure._repr_svg_() for name, figure in run.figures.items()} == drawn != {}


def test_the_verdict_is_still_a_list_of_sentences(run):
    assert json.loads(json.dumps(run.verdict)) == run.verdict != []
    assert vars(pickle.loads(pickle.dumps(run)).verdict) == vars(run.verdict)


def test_a_notebook_shows_names_as_text(run):
    assert "&lt;b&gt;عربي" in run._repr_html_()
    assert "<b>عربي" not in run._repr_html_() + run.verdict._repr_html_()


def test_a_loaded_run_is_the_same_and_outlives_its_folder(run, tmp_path):
    copy = shutil.copytree(run.folder, tmp_path / "copy")
    (copy / "results.csv").write_text("cut")
    loaded = flaxtok.load_run(copy)
    shutil.rmtree(copy)
    assert (loaded.verdict, loaded.rows, loaded.figures) == (run.verdict, run.rows, run.figures)
    assert loaded.scores.equals(run.scores)


def test_the_command_finds_the_data_in_the_runs_folder(run, cli):
    planned = cli("run", run.folder / "study.yaml", "--out", run.folder, "--dry-run", "--json").json
    assert {job["status"] for job in planned["jobs"]} <= {"cached", "shared"}
    assert cli("clean", run.folder, "--json").json["folders"] == []
    assert len(list(run.folder.glob("artifacts/data/*"))) == 2


@pytest.mark.slow
def test_a_worker_process_reads_data_that_was_in_memory(frame, trained_tokenizer, tmp_path, capfd):
    rows = []
    for jobs in (1, 2):
        keys, out = study(frame, trained_tokenizer), tmp_path / str(jobs)
        assert not flaxtok.run_study(keys, out, until="pack", jobs=jobs).failures
        assert ("side by side" in capfd.readouterr().err) == (jobs == 2)
        rows += [path.read_bytes() for path in out.glob("artifacts/pack/*/train.rows")]
    serial, by_worker = rows
    assert by_worker == serial


def test_a_run_that_stops_early_has_no_scores(frame, trained_tokenizer, tmp_path):
    keys = study(frame, trained_tokenizer) | {"corpus": frame["text"].tolist()}
    found = flaxtok.run_study(keys, tmp_path, until="tokenizer")
    assert keys["tasks"][0]["train"] is frame
    for result in (found, flaxtok.load_run(tmp_path)):
        assert (len(result.scores), result.verdict, result.figures) == (0, [], {})
        assert result.verdict.recommended is None


def test_nothing_is_written_for_a_faulty_study_or_into_a_users_folder(frame, tmp_path):
    (tmp_path / "notes.txt").touch()
    for keys, out, cause in [
        ({"corpus": frame, "pretrian": {}}, tmp_path / "run", "Did you mean 'pretrain'"),
        ({"corpus": frame, "normalize": frame}, tmp_path / "run", "DataFrame cannot be a setting"),
        ({"corpus": frame}, tmp_path, "did not write"),
    ]:
        with pytest.raises(flaxtok.UserError, match=cause):
            flaxtok.run_study(keys, out)
    with pytest.raises(flaxtok.UserError, match="not the folder of a study's run"):
        flaxtok.load_run(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize("version", [1, 2])
def test_stored_runs_load(version, tmp_path):
    with tarfile.open(STORED / f"version-{version}.tar.xz") as tar:
        tar.extractall(tmp_path, filter="data")
    loaded = flaxtok.load_run(tmp_path / "run")
    assert loaded.scores["value"].equals(pd.read_csv(tmp_path / "run/results.csv")["value"])
    assert loaded.figures.keys() == {path.stem for path in tmp_path.glob("run/report/*.svg")}
    assert loaded.verdict[0] in (tmp_path / "run/report.md").read_text("utf-8")


def test_a_loaded_run_names_its_failed_fine_tunings(tmp_path):
    with tarfile.open(STORED / "version-1.tar.xz") as tar:
        tar.extractall(tmp_path, filter="data")
    with (tmp_path / "run/results.csv").open("a") as file:
        file.write("bytes,0,topics,0,test,f1,,failed\n")
    loaded = flaxtok.load_run(tmp_path / "run")
    (failure,) = loaded.failures
    assert str(failure).startswith("bytes has no score on topics.")
    assert loaded.scores["value"].isna().sum() == 1
