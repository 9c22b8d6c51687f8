"""A host whose peers never come, and the settings and the cache that could keep them away."""

import threading
from types import SimpleNamespace

import jax
import pytest

from flaxtok.artifacts import Recipe
from flaxtok.cli import process
from flaxtok.errors import UserError
from flaxtok.pretraining.config import PretrainConfig
from flaxtok.pretraining.run import _require_hosts_agree
from flaxtok.train import hosts
from flaxtok.train.config import HardwareConfig


def test_a_wait_for_other_hosts_is_logged_and_then_given_up(monkeypatch, capfd):
    statuses, has_ended = [], threading.Event()
    monkeypatch.setattr(jax, "process_count", lambda: 2)
    monkeypatch.setattr(hosts, "_LOG_LINE_SECONDS", 0.001)
    monkeypatch.setattr(hosts.os, "_exit", lambda code: (statuses.append(code), has_ended.set()))
    monkeypatch.setattr(hosts.multihost_utils, "process_allgather", lambda _: [has_ended.wait(60)])
    hosts.gather(0)
    log = capfd.readouterr().err
    assert statuses == [1]
    assert log.count("Host 0 has waited") == 60 and "Error: Host 0 gives up" in log


@pytest.mark.parametrize(
    ("pretrain", "hardware"),
    [
        ({"checkpoint_every": 3}, {}),
        ({}, {"steps_per_call": 4}),
        ({}, {"attention": "auto"}),
        ({}, {"deterministic": True}),
    ],
)
def test_hosts_that_would_fall_out_of_step_are_refused(monkeypatch, pretrain, hardware):
    checksums, recipe = [], Recipe("pretrain", 1, {}, {})
    monkeypatch.setattr(hosts, "gather", lambda value: checksums.append(value) or checksums)
    _require_hosts_agree(recipe, PretrainConfig(), HardwareConfig())
    _require_hosts_agree(recipe, PretrainConfig(checkpoint_dir="x"), HardwareConfig(platform="cpu"))
    with pytest.raises(UserError, match="different settings"):
        _require_hosts_agree(recipe, PretrainConfig(**pretrain), HardwareConfig(**hardware))


@pytest.mark.parametrize(
    ("processes", "home", "is_cached"), [(1, "home", True), (2, "home", False), (1, "file", False)]
)
def test_steps_are_cached_only_by_a_lone_host_that_can_write(
    monkeypatch, tmp_path, processes, home, is_cached
):
    (tmp_path / "file").touch()
    updates = {}
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / home))
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(jax, "process_count", lambda: processes)
    unset = SimpleNamespace(values={"jax_compilation_cache_dir": None}, update=updates.__setitem__)
    monkeypatch.setattr(jax, "config", unset)
    process._tune_for_backend()
    assert list(updates.values()) == [str(tmp_path / "home/flaxtok/jax")] * is_cached
