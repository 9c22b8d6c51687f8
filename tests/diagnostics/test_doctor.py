import importlib.metadata
import shutil

import jax

from flaxtok.diagnostics import doctor
from flaxtok.train import attention_choice


def test_the_report_describes_this_machine(cli):
    report = cli("doctor", "--json").json
    assert report["devices"]["platform"] == "cpu"
    assert report["devices"]["count"] == jax.local_device_count()
    assert report["versions"]["flax"] == importlib.metadata.version("flax")
    assert abs(report["free_disk_gb"] - shutil.disk_usage(".").free / 1e9) < 5
    assert report["attention"] == {
        "route": "xla",
        "auto": "xla",
        "xla": "works",
        "triton": "not for this device",
        "cudnn": "not for this device",
        "splash": "not for this device",
    }
    assert report["problems"] == []


def test_an_unused_gpu_and_a_full_disk_are_warned_of(cli, monkeypatch):
    usage = shutil.disk_usage(".")._replace(free=10**9)
    monkeypatch.setattr(shutil, "which", lambda name: f"/bin/{name}")
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: usage)
    finished = cli("doctor")
    assert finished.status == 0
    assert "versions.jax" in finished.out
    assert "JAX uses the CPU. Unset JAX_PLATFORMS" in finished.err
    assert "Only 1.0 GB" in finished.err


def test_a_broken_jax_is_reported_beside_the_versions(cli, monkeypatch):
    def fail():
        raise RuntimeError("Unable to initialize backend 'cuda'\nlong details")

    monkeypatch.setattr(jax, "local_devices", fail)
    monkeypatch.setattr(doctor, "_LIBRARIES", ("jax", "no-such-library"))
    finished = cli("doctor")
    assert finished.status == 1
    assert jax.__version__ in finished.out
    assert "no-such-library is not installed" in finished.err
    assert finished.err.endswith("Unable to initialize backend 'cuda'\n")


def test_a_device_that_computes_wrongly_is_a_problem(cli, monkeypatch):
    monkeypatch.setattr(attention_choice, "failure", lambda *_: "gives wrong results (off by 9%).")
    finished = cli("doctor")
    assert finished.status == 1
    assert "Plain attention gives wrong results" in finished.err
