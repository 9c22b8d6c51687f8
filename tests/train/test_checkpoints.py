"""What is saved, kept and refused, and what stops a run."""

import json
import math
import os
import shutil
import signal
import types
from pathlib import Path

import jax
import numpy as np
import pytest

from flaxtok.cli.main import main
from flaxtok.train import checkpoint_folder, checkpoints
from flaxtok.train.checkpoints import read_weights, saved_steps
from flaxtok.train.trainer import Trainer
from tests.train.runs import assert_same_weights, command, copy_as_if_stopped, series


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """A finished run with the checkpoints of steps 6 and 12."""
    out = tmp_path_factory.mktemp("whole")
    with pytest.raises(SystemExit, match="0"):
        main(list(map(str, command(out, checkpoint_every=6))))
    return out


@pytest.fixture
def after_step(monkeypatch):
    """Has `action(metrics)` run once the given step has been started."""

    def install(step, action):
        take_step = Trainer.step

        def watched(trainer, *call):
            metrics = take_step(trainer, *call)
            if trainer.step_count == step:
                monkeypatch.setattr(Trainer, "step", take_step)
                action(metrics)
            return metrics

        monkeypatch.setattr(Trainer, "step", watched)

    return install


def sigterm(metrics):
    os.kill(os.getpid(), signal.SIGTERM)


def test_the_newest_and_the_milestones_are_kept_for_good(cli, tmp_path, after_step):
    after_step(7, sigterm)
    assert cli(*command(tmp_path, milestone_every=3, keep_checkpoints=1)).status == 143
    assert saved_steps(tmp_path) == [3, 6, 7]
    assert cli(*command(tmp_path, checkpoint_every=5)).status == 0
    assert saved_steps(tmp_path) == [3, 6, 10, 12]
    early, late = (read_weights(tmp_path, step)[1] for step in (3, 12))
    assert not all(np.array_equal(early[path], late[path]) for path in early)
    missing = cli("export", tmp_path, "--out", tmp_path / "model", "--step", 4)
    assert "no checkpoint at step 4. It has: 3, 6, 10, 12." in missing.err


def test_saves_by_time_come_and_do_not_change_the_log(cli, tmp_path):
    keys = {"steps": 3, "log_every": 3, "keep_checkpoints": 9}
    cli(*command(tmp_path / "rarely", **keys))
    cli(*command(tmp_path / "often", **keys, checkpoint_minutes=1e-9))
    assert (saved_steps(tmp_path / "rarely"), saved_steps(tmp_path / "often")) == ([3], [1, 2, 3])
    assert series(tmp_path / "often") == series(tmp_path / "rarely")


@pytest.mark.parametrize("step", [5, 12])
def test_sigterm_saves_the_very_step_and_stops_even_in_the_last(cli, tmp_path, after_step, step):
    handler = signal.getsignal(signal.SIGTERM)
    after_step(step, sigterm)
    assert cli(*command(tmp_path)).status == 143
    assert (saved_steps(tmp_path), signal.getsignal(signal.SIGTERM)) == ([step], handler)
    assert cli(*command(tmp_path)).json["loss"] == series(tmp_path)[12]


@pytest.mark.parametrize(
    ("before", "presses", "status", "saved"),
    [
        (signal.default_int_handler, 1, 130, [5]),
        (signal.default_int_handler, 2, 130, []),
        (signal.SIG_IGN, 1, 0, [12]),
    ],
)
def test_ctrl_c_saves_too(cli, tmp_path, after_step, request, before, presses, status, saved):
    original = signal.signal(signal.SIGINT, before)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, original))
    after_step(5, lambda metrics: [signal.raise_signal(signal.SIGINT) for _ in range(presses)])
    stopped = cli(*command(tmp_path))
    assert (stopped.status, saved_steps(tmp_path)) == (status, saved)
    assert ("saved at step 5" in stopped.err) == (saved == [5])
    assert signal.getsignal(signal.SIGINT) == before


def test_a_non_finite_loss_names_its_step_and_keeps_the_last_good_checkpoint(
    cli, tmp_path, after_step
):
    after_step(7, lambda metrics: metrics.update(loss=np.float32(math.nan)))
    stopped = cli(*command(tmp_path, checkpoint_every=4, keep_checkpoints=1, log_every=50))
    assert (stopped.status, saved_steps(tmp_path)) == (1, [4])
    assert "stopped at step 7: loss is nan" in stopped.err
    assert "checkpoint of step 4 is kept" in stopped.err


def test_weights_that_blow_up_are_not_saved_although_their_step_s_loss_was_finite(cli, tmp_path):
    stopped = cli(*command(tmp_path, learning_rate=1e30, checkpoint_every=1, keep_checkpoints=1))
    assert (stopped.status, saved_steps(tmp_path)) == (1, [1])
    assert math.isfinite(series(tmp_path)[2])
    assert all(np.abs(array).max() < 10 for array in read_weights(tmp_path)[1].values())


def test_exhausted_device_memory_names_the_remedies(cli, tmp_path, after_step):
    after_step(1, lambda metrics: jax.numpy.ones(2**50, np.int8).block_until_ready())
    stopped = cli(*command(tmp_path))
    assert stopped.status == 1
    assert "ran out of memory. Raise `accumulate`" in stopped.err


@pytest.mark.parametrize("part", ["about/metadata", "state/manifest.ocdbt"])
def test_a_damaged_checkpoint_is_named_and_the_one_before_it_serves(cli, whole, tmp_path, part):
    out = tmp_path / "out"
    (copy_as_if_stopped(whole, out, 12) / "checkpoints" / "12" / part).write_bytes(b"")
    refused = cli(*command(out))
    assert refused.status == 2
    assert "checkpoints/12 cannot be read" in refused.err
    shutil.move(out / "checkpoints" / "12", tmp_path / "damaged")
    assert "Resuming from step 6." in cli(*command(out)).err
    assert_same_weights(out, whole)


def test_a_half_deleted_checkpoint_is_removed(cli, whole, tmp_path):
    out = copy_as_if_stopped(whole, tmp_path / "out", 12)
    (out / "checkpoints" / "3" / "state").mkdir(parents=True)
    assert cli(*command(out)).status == 0
    assert {path.name for path in out.glob("checkpoints/*")} == {"6", "12"}


def test_a_checkpoint_reaches_the_disk_before_it_counts(cli, tmp_path, after_step, monkeypatch):
    flushed, flush = [], os.fsync

    def noted(descriptor):
        flushed.append(os.fstat(descriptor).st_ino)
        flush(descriptor)

    monkeypatch.setattr(os, "fsync", noted)
    after_step(1, sigterm)
    cli(*command(tmp_path))
    assert (tmp_path / "checkpoints/1/about/metadata").stat().st_ino in flushed


def test_a_newer_format_is_refused(cli, whole, tmp_path):
    shutil.copytree(whole, tmp_path, dirs_exist_ok=True)
    about = tmp_path / "checkpoints/12/about/metadata"
    about.write_text(json.dumps(json.loads(about.read_text()) | {"format_version": 99}))
    assert "Upgrade flaxtok" in cli("export", tmp_path, "--out", tmp_path / "model").err


def test_a_checkpoint_folder_alone_resumes_its_own_run_and_no_other(
    cli, tmp_path, after_step, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    after_step(5, sigterm)
    cli(*command("lost", checkpoint_dir="kept"))
    assert f"checkpoints are in {tmp_path / 'kept'}" in cli(*command("lost")).err
    other = cli(*command("other", checkpoint_dir="kept", learning_rate=0.5))
    assert "learning_rate was 0.003 and is now 0.5" in other.err
    assert "Resuming from step 5." in cli(*command("new", checkpoint_dir="kept")).err
    assert saved_steps(Path("new")) == [5, 12]


@pytest.mark.parametrize(
    ("place", "message"),
    [
        ("mine", "holds photos, which is not a checkpoint"),
        ("out", "which is not a checkpoint"),
        ("mine/photos/file", "cannot be used"),
        ("ftp://host/folder", "gs://BUCKET/FOLDER"),
    ],
)
def test_an_unfit_checkpoint_folder_is_refused(cli, tmp_path, monkeypatch, place, message):
    monkeypatch.chdir(tmp_path)
    Path("mine/photos").mkdir(parents=True)
    Path("mine/photos/file").touch()
    refused = cli(*command("out", checkpoint_dir=place))
    assert refused.status == 2
    assert message in refused.err


def test_a_bucket_is_handed_to_orbax_unchanged(cli, tmp_path, monkeypatch):
    """Nothing here can reach a bucket: the path, the listing and the manager are all mocks."""

    class MockPath(str):
        def exists(self):
            return False

    def manager(directory, options):
        handed.append(directory)
        raise SystemExit(99)

    handed, url = [], "gs://bucket/My Run/checkpoints"
    monkeypatch.setattr(checkpoint_folder, "epath", types.SimpleNamespace(Path=MockPath))
    monkeypatch.setattr(checkpoint_folder, "steps_in", lambda directory: [])
    monkeypatch.setattr(checkpoints.ocp, "CheckpointManager", manager)
    monkeypatch.chdir(tmp_path)
    assert cli(*command("out", checkpoint_dir=url)).status == 99
    assert handed == [url] == [checkpoint_folder.recorded(Path("out"))]
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_a_folder_that_cannot_give_a_checkpoint_back_stops_the_run_at_the_first(
    cli, tmp_path, monkeypatch
):
    out = tmp_path / "thesis [v2]" / "bert"
    refused = cli(*command(out, checkpoint_every=2))
    assert refused.status == 2 and "misreads the '[v2]'" in refused.err
    assert not series(out)
    monkeypatch.setattr(checkpoint_folder.layout, "require_plain_path", lambda directory: None)
    stopped = cli(*command(out, checkpoint_every=2))
    assert stopped.status == 2 and "checkpoints/2 cannot be read" in stopped.err
    assert max(series(out)) == 2
