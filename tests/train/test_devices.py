import json
import os
import subprocess
import sys
import types

import jax
import pytest

from flaxtok.errors import UserError
from flaxtok.train import devices, hosts
from flaxtok.train.config import HardwareConfig

HELD_BY_EACH_DEVICE = """
import collections, json, sys
import jax, numpy as np
from flaxtok.model.shape import Head
from flaxtok.model.config import ModelConfig
from flaxtok.model.initial import initial_weights
from flaxtok.pretraining.loss import masked_lm_loss
from flaxtok.train.config import HardwareConfig, TrainConfig
from flaxtok.train.trainer import Trainer

shape = ModelConfig().shape(8191)
trainer = Trainer(shape, Head(), initial_weights(shape, Head(), 0), masked_lm_loss,
                  TrainConfig(dropout=0), HardwareConfig(fsdp=4), steps=1, seed=0)

def shares():
    held, arrays = collections.Counter(), jax.tree.leaves(trainer.state)
    for shard in (shard for array in arrays for shard in array.addressable_shards):
        held[shard.device] += shard.data.nbytes
    return [size / sum(array.nbytes for array in arrays) for size in held.values()]

before = shares()
names = "ids_BT", "segments_BT", "positions_BT", "picks_BP", "targets_BP"
batch = {name: np.ones((4, 8), np.int32) for name in names}
trainer.step(trainer.place(batch | {"weights_BP": np.ones((4, 8), np.float32)}))
print(json.dumps(before + shares()))
"""


def start(**keys):
    devices.start.__wrapped__(HardwareConfig(**keys))


@pytest.mark.slow
def test_fsdp_leaves_each_of_four_devices_at_most_30_percent_before_and_after_a_step():
    finished = subprocess.run(
        [sys.executable, "-c", HELD_BY_EACH_DEVICE],
        env=os.environ | {"JAX_NUM_CPU_DEVICES": "4"},
        capture_output=True,
        text=True,
    )
    assert finished.returncode == 0, finished.stderr
    shares = json.loads(finished.stdout)
    print(f"at most {max(shares):.1%}")
    assert len(shares) == 8
    assert 0.25 <= min(shares) <= max(shares) <= 0.30


def test_the_devices_are_printed(capfd):
    start(platform="cpu")
    assert capfd.readouterr().err.startswith(f"Devices: {jax.device_count()} x cpu")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"platform": "gpu"}, r"is gpu, but JAX runs on cpu\. Install flaxtok's \[cuda\] extra"),
        ({"fsdp": 1009}, "does not divide"),
        ({"coordinator": "127.0.0.1", "processes": 2, "process_id": 0}, "HOST:PORT"),
    ],
)
def test_hardware_that_is_not_there_stops_the_run(keys, message):
    with pytest.raises(UserError, match=message):
        start(**keys)


def test_a_backend_that_cannot_start_is_one_message(monkeypatch):
    def fail():
        raise RuntimeError("Unable to initialize backend 'cuda'\nand much more")

    monkeypatch.setattr(jax, "default_backend", fail)
    with pytest.raises(UserError, match=r"backend 'cuda'\)\. Check JAX_PLATFORMS"):
        start()


@pytest.mark.parametrize(
    ("address", "bound"), [("127.0.0.1:9", "127.0.0.1:9"), ("node.invalid:9", None)]
)
def test_a_loopback_coordinator_listens_on_loopback_only(monkeypatch, address, bound):
    given = {}
    monkeypatch.setattr(jax.distributed, "initialize", lambda **options: given.update(options))
    hosts.join(HardwareConfig(coordinator=address, processes=2, process_id=1))
    assert given["coordinator_bind_address"] == bound
    assert given["cluster_detection_method"] == "deactivate"


def test_outside_a_cluster_distributed_says_what_to_set(monkeypatch):
    def find_nothing(**options):
        raise ValueError("coordinator_address should be defined.")

    monkeypatch.setattr(jax.distributed, "initialize", find_nothing)
    with pytest.raises(UserError, match=r"Set hardware\.coordinator"):
        start(distributed=True)


@pytest.mark.parametrize(
    ("kind", "teraflops"),
    [
        ("NVIDIA A100-SXM4-80GB", 312),
        ("NVIDIA H100 PCIe", 756),
        ("NVIDIA L4", 121),
        ("TPU v5p", 459),
        ("NVIDIA RTX A1000", None),
        ("NVIDIA GeForce RTX 4090 Laptop GPU", None),
    ],
)
def test_a_peak_rate_is_that_of_the_very_device(monkeypatch, kind, teraflops):
    monkeypatch.setattr(jax, "devices", lambda: [types.SimpleNamespace(device_kind=kind)])
    assert devices.peak_flops_per_second() == (teraflops and teraflops * 1e12)
