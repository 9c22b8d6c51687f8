"""Real runs of the smallest study. Nearly all share one model shape, and so one compilation."""

import csv
import dataclasses
import json
import os
import shutil
import signal
import subprocess
import sys
import time

import pytest

from flaxtok import artifacts
from flaxtok.api import run_study
from flaxtok.errors import DiskFullError, PreemptedError
from flaxtok.finetuning import run as finetune
from flaxtok.pretraining import run as pretrain
from flaxtok.study import executors
from flaxtok.study.estimate import dry_run
from flaxtok.study.run import run_jobs
from flaxtok.study.spec.study import load_study
from flaxtok.train.checkpoints import saved_steps
from flaxtok.train.metrics import read_metrics
from tests.study.conftest import SMALLEST, TOPICS, skip_drawing, write_study

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("undrawn", "no_network")]
ARMS = SMALLEST["tokenizers"] | {"control": {"pretrain": {"steps": 0, "seeds": [0]}}}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """A finished run, in `run` beside its study."""
    folder = tmp_path_factory.mktemp("whole")
    with pytest.MonkeyPatch.context() as monkeypatch:
        skip_drawing(monkeypatch)
        assert not run_study(write_study(folder, tokenizers=ARMS), folder / "run").failures
    return folder


@pytest.fixture
def here(whole, tmp_path, monkeypatch):
    """The working folder is a copy of it: moving a run must redo nothing."""
    shutil.copytree(whole, tmp_path / "moved")
    monkeypatch.chdir(tmp_path / "moved")
    return tmp_path / "moved"


def rows(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


def statuses(run):
    return {(r["arm"], int(r["pretrain_seed"])): r["status"] for r in rows(run / "results.csv")}


def summaries(run, stage):
    return {
        (row["arm"], row["pretrain_seed"]): artifacts.read(run / row["folder"], stage).summary
        for row in rows(run / "artifacts.csv")
        if row["stage"] == stage
    }


def times(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path: path.stat().st_mtime_ns for path in files}


def test_a_run_leaves_scores_models_and_a_report(whole):
    run = whole / "run"
    assert statuses(run) == dict.fromkeys(
        [("wp", 0), ("wp", 1), ("bytes", 0), ("bytes", 1), ("control", 0)], "ok"
    )
    stored = summaries(run, "finetune")
    for row in rows(run / "results.csv"):
        scores = stored[row["arm"], row["pretrain_seed"]]["scores"]
        assert float(row["value"]) == pytest.approx(scores[row["split"]][row["metric"]], abs=1e-6)
    assert sorted(path.name for path in (run / "models").iterdir()) == sorted(ARMS)
    assert "topics, test f1" in (run / "models/wp/README.md").read_text("utf-8")
    report = (run / "report.md").read_text("utf-8")
    assert "Bits per character" in report and "never as a contender: control" in report
    assert json.loads((run / "verdict.json").read_text("utf-8"))["recommended"] == "wp"
    assert "tokens a word and" in report
    assert len(list(run.glob("artifacts/tokenizer/*"))) == 2
    assert len(list(run.glob("artifacts/pack/*"))) == 2
    assert not list(run.glob("artifacts/finetune/*/model"))


def test_each_contender_has_a_linear_baseline_outside_the_results(whole):
    found = rows(whole / "run/baselines.csv")
    assert {(row["baseline"], row["arm"]) for row in found} == {
        ("majority class", ""),
        ("random guess", ""),
        ("linear", "wp"),
        ("linear", "bytes"),
    }
    assert {row["arm"] for row in rows(whole / "run/results.csv")} == set(ARMS)
    first_paragraph = (whole / "run/report.md").read_text("utf-8").split("\n\n")[3]
    assert "A linear model on the same tokens beats" in first_paragraph


def test_seeds_give_other_models_and_a_control_takes_no_step(whole):
    found = summaries(whole / "run", "pretrain")
    assert found["wp", "0"]["held_out_loss"] != found["wp", "1"]["held_out_loss"]
    assert (found["control", "0"]["steps"], found["control", "0"]["tokens"]) == (0, 0)


def test_a_second_run_redoes_nothing(cli, here):
    before = times(here / "run/artifacts")
    first = cli("run", "study.yaml", "--out", "run")
    assert times(here / "run/artifacts") == before
    before = times(here)
    second = cli("run", "study.yaml", "--out", "run")
    assert times(here) == before
    assert (second.status, second.out) == (0, first.out)
    assert second.out.split()[:2] == ["Arm", "topics"] and "finetune: 5 cached" in second.err
    assert cli("run", "study.yaml", "--out", "run", "--until", "pack").status == 0
    assert times(here) == before
    as_json = cli("run", "run/study.yaml", "--out", "run", "--json").json
    assert as_json["verdict"][0] in second.out and times(here) == before


@pytest.mark.parametrize(
    ("override", "left"),
    [
        ("pretrain.checkpoint_every=2", [0, 0, 0, 0, 0]),
        ("pretrain.log_every=1", [0, 0, 0, 0, 0]),
        ("hardware.remat=true", [0, 0, 0, 0, 0]),
        ("tasks.topics.name=renamed", [0, 0, 0, 0, 0]),
        ("analysis.likelihood_characters=200", [0, 0, 0, 0, 5]),
        ("finetune.epochs=2", [0, 0, 0, 5, 0]),
        ("finetune.seeds=[0, 1]", [0, 0, 0, 5, 0]),
        ("finetune.keep_model=true", [0, 0, 0, 5, 0]),
        ("tasks.topics.split_seed=1", [0, 0, 0, 5, 2]),
        ("pretrain.seeds=[0, 1, 2]", [0, 0, 2, 2, 2]),
        ("pretrain.steps=5", [0, 0, 4, 4, 4]),
        ("model.max_length=32", [0, 2, 5, 5, 5]),
        ("tokenizers.bytes.vocab_size=500", [1, 1, 2, 2, 4]),
        ("normalize=[nfkc]", [2, 2, 5, 5, 9]),
        ("finetune.max_length=24", [0, 0, 0, 5, 2]),
    ],
)
def test_a_change_redoes_only_what_depends_on_it(whole, override, left):
    assert jobs_left(whole, override) == left


def jobs_left(folder, *overrides):
    arms = dry_run(folder / "study.yaml", folder / "run", overrides=overrides)["arms"]
    by_stage = zip(*(arm["stages"].values() for arm in arms), strict=True)
    return [sum(c["jobs"] - c["cached"] - c["shared"] for c in counts) for counts in by_stage]


def test_the_dry_run_calls_shared_just_the_jobs_that_resolve_to_one_folder(here):
    overrides = ["tokenizers.twin={algorithm: wordpiece}"]
    plan = run_jobs(load_study("study.yaml", overrides), "run", "report", []).plan
    folders = [plan.output(job).folder for job in plan.graph]
    shared = [folder in folders[:place] for place, folder in enumerate(folders)]
    jobs = dry_run("study.yaml", "new", overrides=overrides)["jobs"]
    assert [job["status"] == "shared" for job in jobs] == shared
    assert 0 < sum(shared) < len(shared)


def test_a_task_whose_source_failed_leaves_nothing_to_submit(here, monkeypatch):
    monkeypatch.setattr("flaxtok.study.run.load_tasks", lambda config: {})
    monkeypatch.delattr("flaxtok.study.run.submit_jobs")
    run = run_jobs(load_study("study.yaml", ["executor=slurm"]), "run", "report", [])
    assert run.stages[-1] == "report" and not run.failures


def test_changed_data_is_noticed(here):
    assert dry_run("study.yaml", "run")["flops"] == 0
    with (here / "topics.csv").open("a", encoding="utf-8") as file:
        file.write("جملة جديدة,food\n")
    assert jobs_left(here) == [0, 0, 0, 5, 2]
    with (here / "corpus.txt").open("a", encoding="utf-8") as file:
        file.write("سطر جديد\n")
    assert jobs_left(here) == [2, 2, 5, 5, 9]


def test_no_output_outlives_the_study_that_it_describes(here):
    run, results = here / "run", (here / "run/results.csv").read_bytes()
    run_study("study.yaml", run, overrides=["pretrain.steps=5"], until="pack")
    assert not (run / "report.html").exists() and not (run / "results.csv").exists()
    assert not list(run.glob("report/*.tex"))
    run_study("study.yaml", run, overrides=["pretrain.steps=5"], only=["wp"])
    assert statuses(run)["bytes", 0] == "pending"
    changed = (run / "models/wp/model.safetensors").read_bytes()
    before = times(run / "artifacts")
    run_study("study.yaml", run)
    assert (run / "results.csv").read_bytes() == results and times(run / "artifacts") == before
    assert (run / "models/wp/model.safetensors").read_bytes() != changed


def test_asking_for_the_models_later_makes_them(here):
    run_study("study.yaml", "run", overrides=["finetune.keep_model=true"], only=["control"])
    assert len(list(here.glob("run/artifacts/finetune/*/model/config.json"))) == 1


def test_arms_from_several_machines_merge_into_the_same_report(cli, whole, tmp_path):
    for machine, arms in (("a", ["wp", "control"]), ("b", ["bytes"])):
        study = write_study(tmp_path / machine, tokenizers=ARMS)
        result = run_study(study, tmp_path / machine / "run", only=arms)
        assert "incomplete" in " ".join(result.verdict)
        shutil.copytree(result.folder / "artifacts", tmp_path / "all/artifacts", dirs_exist_ok=True)
    assert statuses(tmp_path / "b/run")["wp", 0] == "pending"
    before = times(tmp_path / "all/artifacts")
    merged = run_study(study, tmp_path / "all")
    assert times(tmp_path / "all/artifacts") == before
    assert (merged.folder / "results.csv").read_bytes() == (whole / "run/results.csv").read_bytes()
    assert merged.verdict == run_study(whole / "study.yaml", whole / "run").verdict


def test_a_study_whose_seeds_were_added_later_says_so(here):
    for _ in range(2):
        result = run_study(
            "study.yaml", "run", overrides=["finetune.seeds=[0, 1]"], only=["control"]
        )
        assert "extended from 1 to 2 fine-tuning seeds" in " ".join(result.verdict)


def test_only_needs_nothing_of_the_other_arms(here):
    others = ["tokenizers.old={model: nobody/model}", "tokenizers.far={corpus: {files: far.txt}}"]
    assert not run_study("study.yaml", "run", overrides=others, only=["wp"]).failures
    found = statuses(here / "run")
    assert [found[arm, 0] for arm in ("bytes", "old", "far")] == ["ok", "pending", "pending"]


def test_a_diverged_arm_is_shown_as_failed_and_the_rest_goes_on(cli, here):
    wild = {"pretrain": {"learning_rate": 1e38, "seeds": [0]}}
    write_study(here, tokenizers={"wild": wild} | ARMS)
    finished = cli("run", "study.yaml", "--out", "run")
    assert finished.status == 1 and "Traceback" not in finished.err
    assert "wild: pretrain, seed 0 failed" in finished.err and "1 failed" in finished.out
    assert list(statuses(here / "run").values()) == ["failed", *["ok"] * 5]
    assert "wild: pretrain, seed 0" in (here / "run/report.md").read_text("utf-8")


def test_a_failed_cell_is_tried_again_by_the_next_run(here, monkeypatch):
    def fails_once(*arguments, **options):
        monkeypatch.setattr(finetune, "finetune", real)
        raise RuntimeError("the device fell over")

    real = finetune.finetune
    monkeypatch.setattr(finetune, "finetune", fails_once)
    options = {"overrides": ["finetune.learning_rate=0.01"], "only": ["wp"]}
    [failure] = run_study("study.yaml", "run", **options).failures
    assert "the device fell over" in str(failure)
    assert [statuses(here / "run")["wp", seed] for seed in (0, 1)] == ["failed", "ok"]
    assert not run_study("study.yaml", "run", **options).failures
    assert statuses(here / "run")["wp", 0] == "ok"


@pytest.mark.parametrize("error", [PreemptedError("stopped"), DiskFullError()])
def test_a_signal_or_a_full_disk_stops_the_whole_run(here, monkeypatch, error):
    def stop(*arguments, **options):
        raise error

    monkeypatch.setattr(pretrain, "pretrain", stop)
    with pytest.raises(type(error)):
        run_study("study.yaml", "run", overrides=["pretrain.steps=5"])


@pytest.mark.parametrize(
    ("budget", "equal", "unequal"),
    [
        ("epochs=2", "characters", "tokens"),
        ("steps=40", "steps", "characters"),
        ("flops=4e8", "flops", "characters"),
    ],
)
def test_each_budget_makes_its_own_quantity_equal(here, budget, equal, unequal):
    entries = {"wp": {}, "bytes": {"algorithm": "byte-bpe", "normalize": []}}
    study = write_study(here, tokenizers=entries, pretrain={"seeds": [0]})
    options = {"overrides": [f"pretrain.{budget}"], "until": "pretrain"}
    run_study(study, "budget", **options)
    found = list(summaries(here / "budget", "pretrain").values())
    first, second = found
    assert first[equal] == pytest.approx(second[equal], rel=0.03)
    assert first[unequal] != pytest.approx(second[unequal], rel=0.08)
    name, value = budget.split("=")
    assert first[name] == pytest.approx(float(value), rel=0.03)
    planned = dry_run(study, "budget", **options)["arms"]
    assert [arm["steps"] for arm in planned] == [summary["steps"] for summary in found]


def test_existing_models_join_as_they_are_without_their_prefix_or_trained_further(here):
    shutil.copytree(here / "run/models/wp", here / "theirs")
    (here / "theirs/manifest.json").unlink()
    entries = {
        "as-is": {"model": "theirs"},
        "cut": {"model": "theirs", "prefix": False},
        "further": {"from": "theirs", "prefix": False, "pretrain": {"seeds": [0]}},
        "vocabulary": {"source": "theirs", "pretrain": {"seeds": [0]}},
    }
    changes = {"tasks": [TOPICS, "sanad", "xnli-ar"], "missing_tasks": "skip"}
    study = write_study(here, tokenizers=entries, analysis={"likelihood_characters": 0}, **changes)
    result = run_study(study, "run")
    assert not result.failures
    assert statuses(here / "run") == {(name, 0): "ok" for name in entries}
    assert "sanad and xnli-ar" in result.verdict[-1]
    sizes = [
        json.loads((here / "run/models" / name / "config.json").read_text())["vocab_size"]
        for name in entries
    ]
    assert sizes[0] == sizes[3] == 400 > sizes[1] == sizes[2]
    weights = [(here / f"run/models/{name}/model.safetensors").read_bytes() for name in entries]
    assert weights[0] == weights[3] == (here / "theirs/model.safetensors").read_bytes()
    assert weights[1] != weights[2]
    assert [arm for arm, _ in summaries(here / "run", "pretrain")] == ["further", "vocabulary"]


def test_status_tells_done_running_pending_and_failed_jobs_apart(here, cli):
    def counts():
        found = cli("status", "run", "--json").json
        return [found[state] for state in ("done", "running", "pending", "failed")], found

    (total, *others), found = counts()
    assert (total, others, found["seconds_left"]) == (len(found["jobs"]), [0, 0, 0], 0)
    listed = [row for row in rows(here / "run/artifacts.csv") if row["arm"] == "bytes"]
    [pretraining] = [r for r in listed if (r["stage"], r["pretrain_seed"]) == ("pretrain", "1")]
    folder = here / "run" / pretraining["folder"]
    manifest = artifacts.peek(folder)
    artifacts.write_manifest(folder, dataclasses.replace(manifest, finished=False))
    (folder / "metrics.jsonl").unlink()
    # The pretraining, its fine-tuning and its pseudo-likelihood.
    assert counts()[0] == [total - 3, 0, 3, 0] and counts()[1]["seconds_left"] > 0
    with artifacts.locked(folder):
        assert counts()[0] == [total - 3, 1, 2, 0]
        assert "Running: bytes: pretrain, seed 1" in cli("status", "run").out
    artifacts.record_failure(folder, manifest.recipe, "no memory")
    assert counts()[0] == [total - 3, 0, 0, 3]
    assert "Failed: bytes: pretrain, seed 1: no memory" in cli("status", "run").out
    for command in ("status", "clean"):
        assert "not the folder of a study's run" in cli(command, "run/models").err


def test_clean_removes_what_the_study_no_longer_uses_and_nothing_of_the_users(here, cli):
    assert cli("clean", "run", "--json").json == {"folders": [], "bytes": 0}
    dropped = [here / "run" / r["folder"] for r in rows(here / "run/artifacts.csv")]
    study = write_study(here, tokenizers={"wp": ARMS["wp"]})
    run_study(study, "run")
    dropped = set(dropped) - {here / "run" / r["folder"] for r in rows(here / "run/artifacts.csv")}
    notes = min(one for one in dropped if one.parent.name == "pretrain") / "checkpoints/notes.txt"
    notes.write_text("mine")
    before = times(here)
    planned = cli("clean", "run", "--dry-run", "--json").json
    assert times(here) == before and dropped < {here / one for one in planned["folders"]}
    assert cli("clean", "run", "--json").json["bytes"] == planned["bytes"] - len("mine")
    assert [path for one in dropped for path in one.rglob("*") if path.is_file()] == [notes]
    assert {job["status"] for job in dry_run(study, "run")["jobs"]} == {"cached"}


def test_clean_leaves_what_is_behind_a_link(here, cli):
    shutil.move(here / "run/artifacts/tokenizer", here / "shared")
    (here / "run/artifacts/tokenizer").symlink_to(here / "shared")
    run_study(write_study(here, tokenizers={"wp": ARMS["wp"]}), "run")
    before = sorted((here / "shared").rglob("*"))
    assert cli("clean", "run", "--json").json["folders"]
    assert sorted((here / "shared").rglob("*")) == before


def test_clean_keeps_what_a_job_without_its_inputs_may_turn_out_to_need(here, cli):
    tokenizer = next(r for r in rows(here / "run/artifacts.csv") if r["stage"] == "tokenizer")
    shutil.rmtree(here / "run" / tokenizer["folder"])
    finished = cli("clean", "run", "--json")
    assert not finished.json["folders"] and "Finish the run first" in finished.err


def test_two_jobs_give_the_serial_results_also_after_a_kill(here):
    command = [sys.executable, "-m", "flaxtok", "run", "study.yaml", "--out", "two", "--jobs", "2"]
    with subprocess.Popen(command) as process:
        while not list(here.glob("two/artifacts/pretrain/*/metrics.jsonl")):
            assert process.poll() is None
            time.sleep(0.05)
        process.kill()
    assert not run_study("study.yaml", "two", jobs=2).failures
    for name in ("results.csv", "models/wp/model.safetensors"):
        assert (here / "two" / name).read_bytes() == (here / "run" / name).read_bytes()


def test_ctrl_c_and_sigterm_save_both_of_two_pretrainings(here, request):
    def logged_steps():
        found = sorted(set(here.glob("run/artifacts/pretrain/*")) - finished)
        return {
            folder: records[-1]["step"] for folder in found if (records := read_metrics(folder))
        }

    # A shell's background job, as this test may be, ignores Ctrl-C and so would its children.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous))
    finished, saved = set(here.glob("run/artifacts/pretrain/*")), {}
    command = [sys.executable, "-m", "flaxtok", "run", "study.yaml", "--out=run", "--jobs=2"]
    command += ["--set=pretrain.steps=1000000", "--set=pretrain.log_every=1"]
    command += ["--until=pretrain", "--only=wp"]
    for number, status in ((signal.SIGINT, 130), (signal.SIGTERM, 143)):
        options = {"stderr": subprocess.PIPE, "text": True, "start_new_session": True}
        with subprocess.Popen(command, **options) as process:
            while sum(step > saved.get(one, 0) for one, step in logged_steps().items()) < 2:
                assert process.poll() is None
                time.sleep(0.1)
            os.killpg(process.pid, number)  # As a terminal does.
            process.wait()
            assert not any(map(artifacts.is_locked, logged_steps()))
            log = process.stderr.read()
        assert process.returncode == status and "Traceback" not in log, log
        assert all(f"Resuming from step {step:,}." in log for step in saved.values())
        saved = {folder: saved_steps(folder)[-1] for folder in logged_steps()}
        assert saved == logged_steps()
        assert not any(artifacts.peek(folder).error for folder in saved)


def test_the_report_and_the_cards_name_the_model_that_got_another_vocabulary(here):
    shutil.copytree(here / "run/models/wp", here / "theirs")
    (here / "theirs/manifest.json").unlink()
    (here / "theirs/README.md").write_text("---\nlicense: mit\n---\n")
    (here / "cuts.txt").write_text("ال+مدرس+ة و+ال+كتاب ال+ذي", encoding="utf-8")
    entries = {
        "untouched": {"model": "theirs"},
        "replaced": {"from": "theirs", "algorithm": "unigram", "segmenter": "cuts.txt"},
        "extended": {"from": "theirs", "extend": "theirs", "vocab_size": 800, "new_entries": 20},
    }
    changes = {"pretrain": {"seeds": [0]}, "analysis": {"likelihood_characters": 0}}
    assert not run_study(write_study(here, tokenizers=entries, **changes), "run").failures
    report = (here / "run/report.md").read_text("utf-8")
    assert "is theirs (licence: mit), with no further pretraining" in report
    assert "the rows of 400 entries. The other 20 start from their old pieces" in report
    assert report.count("starts from theirs (licence: mit), with another vocabulary") == 2
    assert "tokenizer.segmenter" in report and "pretrain.adam" not in report
    for name in ("replaced", "extended"):
        card = (here / "run/models" / name / "README.md").read_text("utf-8")
        assert "| theirs |" in card and "| mit |" in card


@pytest.mark.parametrize("options", [{}, {"only": ["twin"], "until": "pretrain"}])
def test_the_run_does_exactly_the_jobs_that_the_dry_run_lists(here, monkeypatch, options):
    def recorded(plan, job):
        done.append(job.name)
        run_job(plan, job)

    done, run_job = [], executors.run_job
    monkeypatch.setattr(executors, "run_job", recorded)
    new = {"prefix": False, "pretrain": {"seeds": [0]}}
    study = write_study(here, tokenizers={"wp": {}, "new": new, "twin": new})
    planned = dry_run(study, "run", **options)["jobs"]
    assert not run_study(study, "run", **options).failures
    assert done == [job["name"] for job in planned if job["status"] == "pending"]
    assert "twin: export" in done and ("twin: pack" in done) == bool(options)
    after = dry_run(study, "run", **options)["jobs"]
    assert [(job["name"], job["status"]) for job in after] == [
        (job["name"], "cached") for job in planned
    ]
