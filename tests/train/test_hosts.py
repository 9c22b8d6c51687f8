"""Several simulated devices, and several real processes over loopback."""

import json
import shutil
import signal
import socket

import numpy as np
import pytest

from flaxtok.train.checkpoints import read_weights, saved_steps
from tests.train.runs import Process, command, copy_as_if_stopped, last_logged, packed, series

pytestmark = pytest.mark.slow

RUN = {"steps": 40, "evaluate_every": 10, "checkpoint_every": 30}


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    out = tmp_path_factory.mktemp("alone")
    finished = Process(command(out, **RUN)).finish()
    assert finished.status == 0, finished.err
    return out


def assert_same_losses(out, alone, tolerance=1e-4):
    for name in ("loss", "held_out_loss"):
        ours, theirs = series(out, name), series(alone, name)
        assert ours.keys() == theirs.keys()
        gap = max(abs(ours[step] - theirs[step]) for step in ours)
        print(f"{name}: at most {gap:.1e} apart at {len(ours)} steps")
        assert gap < tolerance
    assert series(out, "tokens") == series(alone, "tokens")
    ours, theirs = read_weights(out)[1], read_weights(alone)[1]
    table = max(ours, key=lambda path: ours[path].size)
    np.testing.assert_allclose(ours[table], theirs[table], atol=10 * tolerance)


def start_hosts(*runs, devices=2, fsdp=1):
    """A process for each (folder, keys)."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    hardware = {"coordinator": address, "processes": len(runs), "fsdp": fsdp}
    return [
        Process(command(out, hardware=hardware | {"process_id": index}, **keys), devices, False)
        for index, (out, keys) in enumerate(runs)
    ]


@pytest.mark.parametrize(
    ("hardware", "accumulate"), [({"fsdp": 1}, 2), ({"fsdp": 4, "remat": True}, 3)]
)
def test_four_devices_give_one_device_s_losses(alone, tmp_path, hardware, accumulate):
    run = command(tmp_path, hardware=hardware, accumulate=accumulate, **RUN)
    assert Process(run, devices=4).finish().json["devices"].startswith("4 x cpu")
    assert_same_losses(tmp_path, alone)


def test_modernbert_and_muon_give_the_same_losses_when_sharded(tmp_path):
    model = {"architecture": "modernbert", "width": 32, "heads": 2, "local_window": 4}
    keys = {"model": model | {"word_vectors": "cooccurrence"}, "optimizer": "muon", **RUN}
    alone = Process(command(tmp_path / "alone", **keys))
    sharded = command(tmp_path / "sharded", hardware={"fsdp": 4, "remat": True}, **keys)
    assert Process(sharded, devices=4).finish().json["devices"].startswith("4 x cpu")
    assert alone.finish().status == 0
    # Muon rounds to bfloat16, which magnifies the last bits of a sum taken in another order.
    assert_same_losses(tmp_path / "sharded", tmp_path / "alone", tolerance=2e-3)


def test_two_hosts_match_one_and_their_checkpoint_resumes_on_one_device(alone, tmp_path):
    """They share only the checkpoint folder, like a pod's hosts, and one of them is preempted."""
    out, second_out = tmp_path / "first", tmp_path / "second"
    keys = RUN | {"checkpoint_dir": tmp_path / "shared", "checkpoint_every": 10}
    copy = shutil.copytree(packed(), tmp_path / "copy")
    first, second = start_hosts((out, keys), (second_out, keys | {"store": copy}), fsdp=4)
    first.wait_for(lambda: last_logged(out) >= 11)
    second.send(signal.SIGTERM)
    for stopped in (first.finish(), second.finish()):
        assert (stopped.status, stopped.out) == (143, ""), stopped.err
        assert "4 x cpu on 2 hosts" in stopped.err
    step = saved_steps(out)[-1]
    assert 20 <= step == last_logged(out) < 40
    assert not second_out.exists()

    assert f"Resuming from step {step}." in Process(command(out, **keys)).finish().err
    assert_same_losses(out, alone)


def test_two_hosts_finish_one_device_s_run_and_then_redo_nothing(alone, tmp_path):
    copy_as_if_stopped(alone, tmp_path, 30)
    first, second = (host.finish() for host in start_hosts(*[(tmp_path, RUN)] * 2))
    assert (second.status, second.out) == (0, ""), second.err
    assert first.json == json.loads((tmp_path / "manifest.json").read_text())["summary"]
    assert "Resuming from step 30." in first.err
    assert_same_losses(tmp_path, alone)
    again = [host.finish() for host in start_hosts(*[(tmp_path, RUN)] * 2)]
    assert (again[0].json, again[1].status) == (first.json, 0)
    assert "Resuming" not in again[0].err + again[1].err


@pytest.mark.parametrize(
    ("second_out", "second_keys", "messages"),
    [
        ("other", {}, ["Host 1 does not see host 0's checkpoint folder"] * 2),
        ("out", {"learning_rate": 0.5}, ["different settings"] * 2),
        ("out", {"store": "none"}, ["Host 1 cannot go on", "none: no such file"]),
    ],
)
def test_hosts_that_cannot_work_together_both_stop(tmp_path, second_out, second_keys, messages):
    hosts = start_hosts((tmp_path / "out", {}), (tmp_path / second_out, second_keys), devices=1)
    for host, message in zip(hosts, messages, strict=True):
        finished = host.finish()
        assert finished.status == 2, finished.err
        assert message in finished.err


def test_the_first_host_s_refusal_reaches_the_other(alone):
    first, second = (host.finish() for host in start_hosts(*[(alone, {"steps": 7})] * 2))
    assert (first.status, second.status) == (2, 2)
    assert "pretrain.steps was 40 and is now 7" in first.err
    assert "Host 0 cannot use" in second.err
