"""Real processes, real signals. FLAXTOK_FULL_KILLS=1 makes it ten kills, and the quickstart."""

import os
import random
import shutil
import signal
import subprocess
import sys
import time

import pytest
import yaml

from flaxtok import artifacts
from flaxtok.config import merged
from flaxtok.train.checkpoints import saved_steps
from tests.train.runs import SAMPLE, Process, assert_same_weights, command, last_logged, series

pytestmark = pytest.mark.slow

IS_FULL = bool(os.environ.get("FLAXTOK_FULL_KILLS"))
KILLS = 10 if IS_FULL else 3
STEPS = 1000 if IS_FULL else 400
RUN = {"steps": STEPS, "dropout": 0.1, "log_every": 7, "evaluate_every": 100}


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken")
    finished = Process(command(out, **RUN)).finish()
    assert finished.status == 0, finished.err
    return out


def assert_same_run(out, unbroken):
    assert_same_weights(out, unbroken)
    for name in ("loss", "held_out_loss", "tokens"):
        assert series(out, name) == series(unbroken, name)
    ours, theirs = (artifacts.read(folder, "pretrain").summary for folder in (out, unbroken))
    assert ours | {"train_seconds": 0} == theirs | {"train_seconds": 0}


def is_saving(out):
    return any(out.glob("checkpoints/*.orbax-checkpoint-tmp*"))


def test_kills_leave_the_weights_bit_identical(unbroken, tmp_path):
    draw, run = random.Random(0), command(tmp_path, **RUN, checkpoint_every=50)
    during_saves = 0
    for number, step in enumerate(sorted(draw.sample(range(STEPS // 2), KILLS))):
        process = Process(run)
        # Opening the log starts a new event file, and only then do its steps speak of this process.
        process.wait_for(lambda earlier=number: len(list(tmp_path.glob("tensorboard/*"))) > earlier)
        process.wait_for(lambda step=step: last_logged(tmp_path) >= step)
        if number % 2:
            process.wait_for(lambda: is_saving(tmp_path))
        else:
            time.sleep(draw.uniform(0, 0.2))
        assert process.send(signal.SIGKILL).finish().status == -signal.SIGKILL
        during_saves += is_saving(tmp_path)
        print(f"Killed at step {last_logged(tmp_path)}, {during_saves} so far during a save.")
    finished = Process(run).finish()
    assert finished.status == 0, finished.err
    assert "Resuming from step" in finished.err
    assert during_saves
    assert {path.name for path in tmp_path.glob("checkpoints/*")} == {f"{STEPS - 50}", f"{STEPS}"}
    assert_same_run(tmp_path, unbroken)


def test_sigterm_loses_no_step_however_often_it_comes(unbroken, tmp_path):
    process = Process(command(tmp_path, **RUN)).wait_for(lambda: last_logged(tmp_path))
    process.wait_for(lambda: process.send(signal.SIGTERM) and is_saving(tmp_path))
    stopped = process.send(signal.SIGTERM).finish()
    (step,) = saved_steps(tmp_path)
    assert last_logged(tmp_path) <= step < STEPS
    assert stopped.status == 143
    assert f"saved at step {step}. Run the same command again" in stopped.err
    assert f"Resuming from step {step}." in Process(command(tmp_path, **RUN)).finish().err
    assert_same_run(tmp_path, unbroken)


def test_two_processes_in_one_folder_take_turns(unbroken, tmp_path):
    first = Process(command(tmp_path, **RUN)).wait_for(lambda: last_logged(tmp_path))
    first.send(signal.SIGSTOP)
    try:
        second = Process(command(tmp_path, **RUN))
        second.wait_for(lambda: "Another process is writing" in second.err)
    finally:
        first.send(signal.SIGCONT)
    assert first.finish().json == second.finish().json
    assert_same_run(tmp_path, unbroken)


@pytest.mark.privileged
def test_a_full_disk_is_explained_and_the_run_goes_on_afterwards(unbroken, tmp_path):
    private = ["unshare", "--map-root-user", "--mount", "sh", "-ec"]
    mount = 'mount -t tmpfs -o size=800k tmpfs "$0"'
    disk, out = tmp_path / "disk", tmp_path / "out"
    disk.mkdir()
    if not shutil.which("unshare") or subprocess.run([*private, mount, disk]).returncode:
        pytest.skip("needs to mount a small disk in a namespace of its own")
    program = "import sys; sys.modules['torch'] = None; from flaxtok.cli.main import main; main()"
    run = [sys.executable, "-c", program, *command(disk, **RUN, checkpoint_every=20)]
    script = f'{mount}; "$@" || echo $?; cp -r "$0" out'
    full = subprocess.run([*private, script, disk, *run], cwd=tmp_path, capture_output=True)
    assert full.stdout == b"1\n"
    assert full.stderr.splitlines()[-1].startswith(b"Error: The disk is full.")
    assert b"Traceback" not in full.stderr, full.stderr.decode()
    step = saved_steps(out)[-1]
    assert f"Resuming from step {step}." in Process(command(out, **RUN)).finish().err
    assert_same_run(out, unbroken)


TWO_ARMS = {"tokenizers": {"wordpiece": {}, "prefix-free": {"prefix": False}}}
MODERN = {
    "model": {
        "architecture": "modernbert",
        "layers": 2,
        "local_window": 8,
        "word_vectors": "cooccurrence",
    },
    "pretrain": {"optimizer": "muon", "decay": "wsd"},
    "tokenizers": {"wordpiece": {}},
}


def small_study(path, changes):
    study = {
        "corpus": {"files": [str(SAMPLE / "corpus.txt")], "held_out": 0.1},
        "tokenizer": {"vocab_size": 400},
        "model": {"layers": 1, "width": 32, "heads": 2, "max_length": 32},
        "pretrain": {"steps": 30, "batch_size": 8, "learning_rate": 3e-3, "checkpoint_every": 10},
        "finetune": {"epochs": 3, "batch_size": 8, "learning_rate": 3e-3},
        "tasks": [{"name": "entities", "kind": "tag", "train": str(SAMPLE / "entities.conll")}],
    }
    path.write_text(yaml.safe_dump(merged(study, changes)))
    return path


@pytest.mark.parametrize("changes", [TWO_ARMS, MODERN], ids=["bert", "modernbert"])
def test_kills_during_a_study_leave_the_same_results(tmp_path, changes):
    def file_count(folder):
        return sum(len(files) for _, _, files in os.walk(folder))

    def start(folder):
        study = (
            "quickstart"
            if IS_FULL and changes is TWO_ARMS
            else small_study(tmp_path / "study.yaml", changes)
        )
        return Process(["run", study, "--out", folder, "--set", "pretrain.checkpoint_every=10"])

    whole, killed, draw = tmp_path / "whole", tmp_path / "killed", random.Random(0)
    finished = start(whole).finish()
    assert finished.status == 0, finished.err
    # One kill in each stretch of the study, measured by the files that it has written.
    stretch = file_count(whole) * 0.95 / KILLS
    for number in range(KILLS):
        files = stretch * (number + draw.random())
        process = start(killed).wait_for(lambda files=files: file_count(killed) >= files)
        assert process.send(signal.SIGKILL).finish().status == -signal.SIGKILL
        print(f"Killed at {file_count(killed)} files, after: {process.err.splitlines()[-1:]}")
    finished = start(killed).finish()
    assert finished.status == 0, finished.err
    for pattern in ("results.csv", "models/*/model.safetensors", "artifacts/*/*/predictions/*"):
        paths = [path.relative_to(whole) for path in whole.glob(pattern)]
        assert paths
        assert all((killed / path).read_bytes() == (whole / path).read_bytes() for path in paths)
