"""Real compilations for an H100, each in a process of its own, since it loads CUDA's plugin."""

import json
import subprocess
import sys
from types import SimpleNamespace

import pytest

from flaxtok.diagnostics import compile_for
from flaxtok.model.config import ModelConfig
from flaxtok.pretraining.config import PretrainConfig
from flaxtok.train.config import HardwareConfig

SMALL = ["--size=tiny", "--set=tokenizer.vocab_size=4001", "--compile-for=h100", "--json"]
needs_extra = pytest.mark.skipif(not compile_for.is_installed(), reason="needs the [h100] extra")


def flaxtok(*arguments):
    done = subprocess.run(
        [sys.executable, "-m", "flaxtok", *arguments], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout), done.stderr


def test_without_the_extra_the_message_names_it(cli, monkeypatch):
    monkeypatch.setattr(compile_for, "is_installed", lambda: False)
    finished = cli("bench", *SMALL)
    assert finished.status == 2 and "[h100] extra" in finished.err


def test_arms_with_the_same_step_are_compiled_once(monkeypatch, request):
    def compiled(step):
        steps.append(step)
        memory = SimpleNamespace(temp_size_in_bytes=step.batch_size, argument_size_in_bytes=100)
        return SimpleNamespace(memory_analysis=lambda: memory)

    steps, shape = [], ModelConfig().shape(400)
    request.addfinalizer(compile_for._bytes_needed.cache_clear)
    monkeypatch.setattr(compile_for, "is_installed", lambda: True)
    monkeypatch.setattr(compile_for, "_absent_mesh", lambda devices, fsdp: None)
    monkeypatch.setattr(compile_for, "_compiled", compiled)
    arms = {"batch_size": 8}, {"batch_size": 8, "learning_rate": 1, "steps": 5}, {"batch_size": 9}
    configs = map(PretrainConfig.parse, arms)
    needed = [compile_for.check_fit("arm", shape, one, HardwareConfig()) for one in configs]
    assert (needed, len(steps)) == ([108, 108, 109], 2)


@needs_extra
@pytest.mark.h100
@pytest.mark.slow
def test_devices_exchange_each_weight_s_gradient_once_a_step_and_never_their_rows():
    options = "--devices=4", "--batch-size=2048", "--set=pretrain.accumulate=4"
    step, _ = flaxtok("bench", *SMALL, *options, "--set=model.architecture=modernbert")
    assert step["attention"] == "triton" and step["fits"]
    assert "attention_backward" in [group["name"] for group in step["costliest_kernels"]]
    assert 0 < step["estimated_mfu"] < 1
    # The state is three copies of the weights, and an exchange reads and writes one.
    assert 0 < sum(group["bytes"] for group in step["collectives"]) < 1.5 * step["state_bytes"]


@needs_extra
@pytest.mark.h100
@pytest.mark.slow
def test_a_dry_run_says_that_a_batch_does_not_fit(tmp_path):
    options = "--only=wordpiece", "--set=pretrain.batch_size=1000000", f"--out={tmp_path}"
    planned, err = flaxtok("run", "quickstart", "--dry-run", "--json", *options)
    assert planned["arms"][0]["h100_bytes"] > compile_for.USABLE_BYTES
    assert "does not fit 1 x H100" in " ".join(err.split())
